"""matmul: NumPy's, with a bias and an activation."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emu
from emu.library import CFunction, VendorCall, in_high_precision, summing, whole, widened
from kernels.products.adapters import PRODUCTS
from kernels.products.blocking import Setting, StepSizes, cuts, quickest
from kernels.products.finishing import activated, bounds_of, finish, result_dtype


@emu.kernel
def multiply_blocks(core: emu.Core, blocks: Any, bounds: tuple[Any, Any], finishes: bool) -> None:
    """The sums are the output's own block, or for a narrower output one more."""
    for found in core.blocks(blocks):
        (step, a, b, bias, out), sums = found[:5], found[-1]
        for batch in range(len(out)):
            core.product(sums[batch], a[batch], b[batch], not step.first)
            if step.last and finishes:
                finish(core, out, sums, bias, batch, bounds)


def multiply(
    job: emu.Job, a: Any, b: Any, bias: Any, out: Any, activation: str | None, knobs: dict[str, int | None]
) -> tuple[int, ...]:
    """All have two axes or more. `knobs` are rows, columns and depth, under any names: it returns what it used."""
    given = tuple(None if value is None else whole(value, name) for name, value in knobs.items())
    if small := [name for name, value in zip(knobs, given, strict=True) if value is not None and value < 1]:
        raise emu.EmuError(f"{small[0]} is {knobs[small[0]]}. Use 1 or more.")
    tile_bytes = job.requested.tile_bytes if None in given else None
    setting = Setting(job.chip, len(job.cores), job.l2_free_bytes, tile_bytes, a.dtype)
    whole_bias = bias is not None and min(bias.shape[-2:]) > 1
    sizes = _blocks(setting, math.prod(out.shape[:-2]), *out.shape[-2:], a.shape[-1], given, whole_bias)
    biased = "... m n" if bias is None else f"... {'m' if bias.shape[-2] > 1 else 0} {'n' if bias.shape[-1] > 1 else 0}"
    wider = [np.int32 if out.dtype.kind == "i" else np.float32] * (out.itemsize < 4)
    spec = f"... m k, ... k n, {biased} -> ... m n{', ... m n' * len(wider)}"
    blocks = job.blocks(spec, a, b, bias, out, *wider, sizes=dict(zip("mnk", sizes, strict=True)))
    job.phase(multiply_blocks, blocks, bounds_of(activation, out.dtype), bool(wider or activation or bias is not None))
    return sizes


@lru_cache(maxsize=1024)
def _blocks(setting: Setting, batch: int, m: int, n: int, k: int, given: Any, whole_bias: bool) -> tuple[int, ...]:
    def step_of(rows: int, columns: int, depth: int) -> StepSizes:
        across, inner = max(-(-n // columns), 1), max(-(-k // depth), 1)
        left = 1 / across if inner == 1 else 1, rows * depth, rows * depth if depth >= k else depth
        right = (
            0 if inner == across == 1 == batch else 1,
            depth * columns,
            depth * columns if across == 1 else columns,
        )
        bias = [(1 / inner, 4 * rows * columns // min(setting.dtype.itemsize, 4), columns)] * whole_bias
        return StepSizes(
            rows,
            columns,
            depth,
            batch * -(-m // rows) * across,
            inner,
            (left, right, *bias),
            columns * (rows if across == 1 else 1),
        )

    return quickest(setting, map(cuts, (m, n, k), given, (8, 16, 16)), step_of)


def _output(a: NDArray[Any], b: NDArray[Any], bias: NDArray[Any] | None, activation: str | None) -> Any:
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise emu.EmuError(
            f"The shapes {a.shape} and {b.shape} have no product. a needs as many columns as b has rows."
        )
    try:
        shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *b.shape[-1:][: b.ndim - 1])
        if bias is not None:
            np.broadcast_to(bias, shape)
    except ValueError:
        shapes = " and ".join(str(each.shape) for each in (a, b, bias) if each is not None)
        raise emu.EmuError(
            f"The shapes {shapes} do not broadcast. Batch axes, and the bias's, must be equal or 1."
        ) from None
    return shape, result_dtype(a, b, bias, activation)


def _expected(a: NDArray[Any], b: NDArray[Any], bias: NDArray[Any] | None, activation: str | None) -> Any:
    return activated(exact_product(a, b) + (0 if bias is None else bias), activation)


def exact_product(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    """NumPy's product of integers is slow, and that of floats is exact while the sums stay small."""
    small = a.dtype.kind == "i" and float(np.abs(a).max(initial=0)) * np.abs(b).max(initial=0) * a.shape[-1] < 2**53
    return np.asarray(np.matmul(a, b, dtype=float).astype(np.int64) if small else a @ b)


def _tolerance(expected: NDArray[Any], a: NDArray[Any], b: NDArray[Any], bias: NDArray[Any] | None) -> Any:
    if expected.dtype.kind == "i":
        return None
    magnitudes = np.abs(widened(a)) @ np.abs(widened(b)) + (0 if bias is None else np.abs(bias))
    return summing(expected, a.shape[-1], magnitudes)


@emu.operator(inputs=["a", "b", "bias"], reference=_expected)
def _saturating(job: emu.Job, a: Any, b: Any, bias: Any, activation: str | None) -> NDArray[Any]:
    """The product of two matrices of narrow integers, in their own dtype."""
    out = job.output((len(a), b.shape[1]), a.dtype)
    multiply(job, a, b, bias, out, activation, dict.fromkeys(("rows", "columns", "depth")))
    return out


def _c_fused(call: VendorCall, a: Any, b: Any, c: Any, bias: Any, *numbers: Any) -> emu.Run:
    """C = act(A @ B + bias), at device addresses. `bias` is M by N, or 0. `params` is M, N, K and act."""
    m, n, k, act = numbers if len(numbers) > 1 else call.fields("params", numbers[0], 4, np.int32)[1]
    m, n, k = map(call.within, "MNK", (m, n, k))
    activation = (None, "relu", "relu6")[call.within("act", act, 0, 2)]
    factors = call.operand("A", a, (m, k)), call.operand("B", b, (k, n))
    added = None if bias is None or (np.ndim(bias) == 0 and bias == 0) else call.operand("bias", bias, (m, n))
    call.output("C", c, (m, n))
    narrow = call.dtype in (np.int8, np.int16)
    return call.run(*factors, added, variant=_saturating if narrow else None, activation=activation)


_C_FUSED = [
    CFunction("matmulfusion", f"T *A, T *B, T *C, T *bias, {sizes}", _c_fused, "inferred", chip=chip)
    for chip, sizes in (("FT78NE", "int *params"), ("MT7004", "int M, int N, int K, int act"))
]


@emu.operator(
    inputs=["a", "b", "bias"],
    reference=in_high_precision(_expected, _output),
    output=_output,
    tolerance=_tolerance,
    kinds="ifc",
    example=lambda shape=(256, 256): {"a": shape, "b": shape[-1:] * 2},
    knobs={"rows": (16, 32, 64, 128, 256), "columns": (32, 64, 128, 256, 512), "depth": (32, 64, 128, 256, 512)},
    c=_C_FUSED,
    onnx=PRODUCTS,
)
def matmul(
    job: emu.Job,
    a: NDArray[Any],
    b: NDArray[Any],
    bias: NDArray[Any] | None = None,
    activation: str | None = None,
    rows: int | None = None,
    columns: int | None = None,
    depth: int | None = None,
) -> NDArray[Any]:
    """a @ b + bias, batched, and then relu or relu6 on the real part. Integers give int32."""
    out = job.output()
    shape = (
        *np.broadcast_shapes(a.shape[:-2], b.shape[:-2]),
        a.shape[-2] if a.ndim > 1 else 1,
        b.shape[-1] if b.ndim > 1 else 1,
    )
    if bias is not None:
        bias = bias.reshape((1,) * (out.ndim - bias.ndim) + bias.shape)
        bias = bias[..., None] if b.ndim == 1 else bias
        bias = np.expand_dims(bias, -2) if a.ndim == 1 else bias
    a, b = np.atleast_2d(a), b[:, None] if b.ndim == 1 else b
    if b.ndim == 2 and (bias is None or bias.size == bias.shape[-1]):  # one b serves all: the batch is more rows
        shape = math.prod(shape[:-1]), shape[-1]
        a, bias = a.reshape(shape[0], a.shape[-1]), None if bias is None else bias.reshape(1, bias.size)
    knobs = {"rows": rows, "columns": columns, "depth": depth}
    used = multiply(job, a, b, bias, out.reshape(shape), activation, knobs)
    job.settle(**{name: knobs[name] or size for name, size in zip(knobs, used, strict=True)})
    return out
