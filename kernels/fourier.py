"""fft and ifft. A transform that fits in L2 takes one phase.

A longer one, or one that would leave cores idle, takes the four-step algorithm. The signal is a matrix, whose columns
all cores transform. Each result is multiplied by a twiddle factor and stored transposed, and a second phase transforms
those columns.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import emu
from emu.library import CFunction, Estimator, Traffic, VendorCall, as_axis, in_high_precision, rounding, seeded
from emu.math import get
from kernels import movement
from kernels.movement import transpose

_LANES = 32
"""The host runs this many short transforms side by side."""
_LONG_ROW = 256
"""From this length on, the host runs one transform at a time."""
_SPARE_L2_BYTES = 512
"""For the alignment of the buffers."""


class Pass(NamedTuple):
    """What one phase does to each matrix."""

    length: int
    """Of each transform."""
    reads_columns: bool = False
    writes_columns: bool = False
    other_length: int = 0
    """Of the transforms in the phase that follows. If there is one, this phase applies the twiddle factors."""


@emu.primitive
def _transform(core: emu.Core, out: Any, x: Any, roots: Any, how: Pass, first: int, scale: Any) -> None:
    """Transforms each row or column of a flat block. `first` is the index in the whole matrix of the first of them.

    The host's `work` has two sides, which the stages read and write in turn. Each has real and imaginary parts.
    """
    n, width = how.length, x.size // how.length
    _log_work(core, n, width, out, how.other_length > 0)
    work = np.empty((2, 2, n * min(width, _LANES) + 16), type(scale))  # padded, so that its rows share no cache sets
    if not how.reads_columns and n >= _LONG_ROW:
        for row in range(0, x.size, n):
            _transform_row(out[row : row + n], x[row : row + n], work, roots, scale)
        return
    read_step, read_gap = (width, 1) if how.reads_columns else (1, n)
    write_step, write_gap = (width, 1) if how.writes_columns else (1, n)
    for lane in range(0, width, _LANES):
        lanes = min(_LANES, width - lane)
        for j in range(n):
            for i in range(lanes):
                at, value = np.uint64(j * lanes + i), get(x, np.uint64(j * read_step + (lane + i) * read_gap))
                work[0, 0, at], work[0, 1, at] = value.real, value.imag
        side = _stages(work, 0, roots, n, lanes, 1)
        for j in range(n):
            for i in range(lanes):
                at = np.uint64(j * lanes + i)
                result = complex(work[side, 0, at] * scale, work[side, 1, at] * scale)
                if how.other_length:
                    coarse, fine = divmod(j * (first + lane + i), n)
                    result *= roots[n + coarse] * roots[n + how.other_length + fine]
                out[np.uint64(j * write_step + (lane + i) * write_gap)] = result


@emu.kernel
def _transform_row(out: Any, x: Any, work: Any, roots: Any, scale: Any) -> None:
    """The host uses the four-step algorithm for a long row too, so that one transform fills its vectors."""
    rows = columns = 1
    while rows * columns < x.size:
        rows, columns = columns, 2 * rows
    for i in range(x.size):
        work[0, 0, i], work[0, 1, i] = get(x, i).real, get(x, i).imag
    side = _stages(work, 0, roots, rows, columns, columns)
    source, target = work[side], work[1 - side]
    for i in range(columns):
        for j in range(rows):
            at, to = np.uint64(j * columns + i), np.uint64(i * rows + j)
            twiddled = complex(source[0, at], source[1, at]) * roots[np.uint64(i * j)]
            target[0, to], target[1, to] = twiddled.real, twiddled.imag
    result = work[_stages(work, 1 - side, roots, columns, rows, rows)]
    for i in range(x.size):
        out[i] = complex(result[0, i] * scale, result[1, i] * scale)


@emu.kernel
def _stages(work: Any, side: int, roots: Any, n: int, lanes: int, root_step: int) -> int:
    """Transforms the columns of an n by `lanes` matrix on one side of `work`. Returns the side that has the result."""
    half, run = n // 2, lanes
    while half:
        _butterflies(work[1 - side], work[side], roots, half, run, root_step)
        side, half, run, root_step = 1 - side, half // 2, 2 * run, 2 * root_step
    return side


@emu.kernel
def _butterflies(target: Any, source: Any, roots: Any, half: int, run: int, root_step: int) -> None:
    """A stage of Stockham's radix-2 transform, on real and imaginary parts apart.

    Sums and differences have a loop each: with four stores in one, LLVM gives up on proving them apart.
    """
    real, imag, new_real, new_imag = source[0], source[1], target[0], target[1]
    for p in range(half):
        for i in range(run):
            a, b, c = np.uint64(p * run + i), np.uint64((p + half) * run + i), np.uint64(2 * p * run + i)
            new_real[c], new_imag[c] = real[a] + real[b], imag[a] + imag[b]
    for p in range(half):
        cosine, sine = roots[p * root_step].real, roots[p * root_step].imag
        for i in range(run):
            a, b, c = np.uint64(p * run + i), np.uint64((p + half) * run + i), np.uint64((2 * p + 1) * run + i)
            x, y = real[a] - real[b], imag[a] - imag[b]
            new_real[c], new_imag[c] = x * cosine - y * sine, x * sine + y * cosine


@emu.kernel
def _log_work(core: emu.Core, n: int, width: int, out: Any, applies_twiddles: bool) -> None:
    """Logs `width` transforms of length `n` as the DSP would run them, which is in radix 4, as TI's library does.

    Each stage reads and writes every element. A butterfly of 4 takes 8 sums, and 3 products in all stages but the last.
    """
    size, nbytes, left = n * width, n * width * out.itemsize, n
    while left > 4:
        products = size * 3 // 4
        core.record(nbytes + products * out.itemsize, nbytes)
        core.count(emu.OP.add, 2 * size, out.dtype)
        core.count(emu.OP.multiply, products, out.dtype)
        left //= 4
    core.record(nbytes, nbytes)
    core.count(emu.OP.add, size * (left // 2), out.dtype)  # the last stage has radix 4 or 2
    if applies_twiddles:
        core.record(3 * nbytes, nbytes)
        core.count(emu.OP.multiply, 2 * size, out.dtype)


@emu.kernel
def transform(core: emu.Core, blocks: Any, how: Pass, scale: Any) -> None:
    for step, x, roots, out in core.blocks(blocks):
        for batch in range(len(x)):
            _transform(core, out[batch], x[batch], roots, how, step.start[2], scale)


@lru_cache(maxsize=32)
def _roots(length: int, other_length: int, sign: int) -> NDArray[np.complex128]:
    """The table that the host prepares. It begins with a pass's own roots of unity.

    If another pass follows, coarse and fine roots come next. Each twiddle factor is the product of one of each.
    """
    shares = [np.arange(length) / length]
    if other_length:
        shares += [np.arange(other_length) / other_length, np.arange(length) / (length * other_length)]
    return np.exp(sign * 2j * np.pi * np.concatenate(shares))


def _phase(job: emu.Job, spec: str, x: NDArray[Any], out: NDArray[Any], how: Pass, sign: int) -> None:
    table = _roots(how.length, how.other_length, sign)
    roots = job.scratch(table.size, out.dtype, "roots")
    roots[:] = table
    blocks = job.blocks(spec, x, roots, out, sizes={"n": how.length, "t": table.size})
    job.phase(transform, blocks, how, np.finfo(out.dtype).dtype.type(1 / how.length if sign > 0 else 1))


def _is_worth_sharing(job: emu.Job, rows: int, n: int, itemsize: int) -> bool:
    """True if there are fewer rows than cores, and splitting each row over two phases is faster."""
    cores, row_bytes = len(job.cores), n * itemsize
    if not 0 < rows < cores:
        return False
    few, every = Estimator(job.chip, rows), Estimator(job.chip, cores)
    stage, stages = few.copy_cycles(row_bytes), n.bit_length() // 2
    whole_row = Traffic(row_bytes, row_bytes, all_cores_blocks=rows)
    alone = few.phase_cycles([whole_row] * 3, stages * stage)  # the roots are as long as a row
    share = Traffic(rows * row_bytes / cores, row_bytes, all_cores_blocks=cores)
    return 2 * every.phase_cycles([share] * 2, rows * (stages + 1) * stage / (2 * cores)) < alone


def _column_tiling(job: emu.Job, rows: int, signal_bytes: int, itemsize: int) -> emu.Tiling:
    """Blocks of columns are dealt in turn, so that the cores share DDR's open pages. A strip is one burst wide.

    Together the cores take eight strips at a time, or more where each would still have five blocks to overlap.
    """
    cores, free_bytes = len(job.cores), job.l2_free_bytes
    column_bytes, strip_bytes = rows * itemsize, rows * job.chip["ddr.burst_bytes"]
    roots_bytes = (7 if job.memory == "private" else 3) * column_bytes
    fitting_bytes = max(min(free_bytes // 5, (free_bytes - roots_bytes - _SPARE_L2_BYTES) // 4), column_bytes)
    strips = max(8 // cores, signal_bytes // (5 * cores * strip_bytes), 1)
    return emu.Tiling(min(strips * strip_bytes, signal_bytes // cores, fitting_bytes), "cyclic", 2)


def _takes_one_phase(job: emu.Job, signals: int, n: int, itemsize: int) -> bool:
    if n < 4:
        return True
    if 5 * n * itemsize + _SPARE_L2_BYTES > job.l2_free_bytes:  # two buffers in, two out, and the roots
        return False
    if job.requested.tile_bytes:
        return n * itemsize <= job.requested.tile_bytes
    return not _is_worth_sharing(job, signals, n, itemsize)


def _run(job: emu.Job, x: NDArray[Any], sign: int) -> NDArray[Any]:
    """`sign` is that of the exponent: -1 for the forward transform."""
    out, n = job.output(), x.shape[-1]
    if _takes_one_phase(job, x.size // n, n, out.itemsize):
        _phase(job, "b (w n), t -> b (w n)", x.reshape(1, -1, n), out.reshape(1, -1, n), Pass(n), sign)
        return out
    rows = 2 ** (n.bit_length() // 2)
    columns = n // rows
    middle = job.scratch((x.size // n, columns, rows), out.dtype, "columns")
    if not job.requested.tile_bytes:
        job.tiling(_column_tiling(job, rows, n * out.itemsize, out.itemsize))
    first = Pass(rows, reads_columns=True, other_length=columns)
    second = Pass(columns, reads_columns=True, writes_columns=True)
    _phase(job, "b (n w), t -> b (w n)", x.reshape(-1, rows, columns), middle, first, sign)
    _phase(job, "b (n w), t -> b (n w)", middle, out.reshape(middle.shape), second, sign)
    return out


def _output(x: NDArray[Any]) -> Any:
    if not x.ndim or x.shape[-1].bit_count() != 1:
        raise emu.EmuError(f"The length of the last axis of {x.shape} is no power of two. Pad it with zeros to one.")
    return x.shape, np.complex128 if x.dtype in (np.float64, np.complex128) else np.complex64


def _tolerance(expected: NDArray[Any], x: NDArray[Any]) -> Any:
    return rounding(expected, scale=float(np.abs(expected).max(initial=0, where=np.isfinite(expected))))


_SHARED: dict[str, Any] = {
    "inputs": ["x"],
    "output": _output,
    "tolerance": _tolerance,
    "kinds": "ifc",
    "example": lambda rng, dtype=None, shape=(256, 1024): {"x": seeded(rng, shape, dtype or "cplx64")},
}


@emu.kernel
def _turn(core: emu.Core, blocks: Any, angle: float) -> None:
    for step, out in core.blocks(blocks):
        for i in range(out.size):
            radians = np.float32(angle * (step.start[0] + i))
            out[i] = complex(np.cos(radians), np.sin(radians))


@emu.operator(inputs=[], reference=lambda n: _roots(n, 0, -1), output=lambda n: (n, np.complex64))
def _roots_of_unity(job: emu.Job, n: int) -> NDArray[Any]:
    out = job.output()
    job.phase(_turn, job.blocks("-> i", out), -2 * np.pi / n)
    return out


def _c_shape_of_w(call: VendorCall, n: int) -> tuple[int]:
    if call.within("n", n, 1, 1 << 16).bit_count() != 1:
        raise emu.EmuError(f"n is {n}, which is no power of two. Pad the input with zeros to {1 << n.bit_length()}.")
    return (n + 48,)


def _c_getw(call: VendorCall, w: Any, n: int) -> emu.Run:
    """Fills the device address `w`, which has room for n + 48 values, for an fft of length `n`."""
    call.output("w", w, _c_shape_of_w(call, n))
    return call.run(variant=_roots_of_unity, n=n)


def _c_fft(call: VendorCall, input: Any, w: Any, out: Any, n: int) -> emu.Run:
    """Forward, unscaled and in natural order. `input`, `w` and `out` are device addresses, and getw fills `w`."""
    table_shape = _c_shape_of_w(call, n)
    x, roots = call.operand("input", input, (n,)), call.operand("w", w, table_shape)
    call.output("out", out, (n,))
    if not np.allclose(roots[:n], _roots(n, 0, -1), 0, 1e-5):  # a board would give a wrong result in silence
        raise emu.EmuError(f"w at {w:#x} is not the table for n = {n}. Fill it first, with c64_getw and the same n.")
    return call.run(x)


_C_FFT = [
    CFunction("getw", "T *w, int n", _c_getw, "inferred", "c64", "FT78NE"),
    CFunction("fft", "T *input, T *w, T *out, int n", _c_fft, "inferred", "c64", "FT78NE"),
]


def _dft_node(job: emu.Job, x: Any, length: Any = None, axis: Any = None, *, inverse: int, onesided: int) -> Any:
    """ONNX has a complex number's parts along a last axis."""
    if x.dtype not in (np.float32, np.float64):
        raise emu.EmuError(f"No complex dtype has parts of {x.dtype}. Cast the signal to fp32.")
    if inverse and onesided:
        raise emu.EmuError("inverse and onesided are both set, and ifft takes a whole spectrum. Give it one.")
    dtype, rank = np.result_type(x.dtype, np.complex64), x.ndim - 1
    axis = as_axis(-2 if axis is None else np.asarray(axis).item(), x.ndim)
    order = [*(each for each in range(rank) if each != axis), axis]
    signal = (x.view(dtype) if x.shape[-1] == 2 else x)[..., 0]
    if axis != rank - 1:
        signal = transpose(job, signal, order)
    given = signal.shape[-1]
    n = given if length is None else length.item()
    if n < given:
        signal = movement.slice(job, signal, 0, n, -1)
    elif n > given:
        zeros = movement.expand(job, signal.dtype.type(0), (*signal.shape[:-1], n - given))
        signal = movement.concat(job, [signal, zeros], -1)
    found = (ifft if inverse else fft)(job, signal)
    if onesided:
        found = movement.slice(job, found, 0, n // 2 + 1, -1)
    if axis != rank - 1:
        found = transpose(job, found, np.argsort(order).tolist())
    return found[..., None].view(x.dtype)


@emu.operator(reference=in_high_precision(np.fft.fft, _output), onnx={"DFT": _dft_node}, c=_C_FFT, **_SHARED)
def fft(job: emu.Job, x: NDArray[Any]) -> NDArray[Any]:
    """The discrete Fourier transform along the last axis, whose length is a power of two."""
    return _run(job, x, -1)


@emu.operator(reference=in_high_precision(np.fft.ifft, _output), **_SHARED)
def ifft(job: emu.Job, x: NDArray[Any]) -> NDArray[Any]:
    """The inverse of fft, which divides by the length."""
    return _run(job, x, 1)
