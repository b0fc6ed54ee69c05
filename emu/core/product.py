"""The matrix product of two L2 buffers: the host's code for it, and the work that tuned DSP code would do."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import NDArray

from emu.compiler.decorators import INTERNAL, Misuse, inlined, routine
from emu.compiler.marks import touches
from emu.compiler.microkernel import HAS_QUADS, PANEL_BYTES, QUAD, ROWS, VECTOR_BYTES, tile_product
from emu.compiler.pointers import address_of, flat, view
from emu.compiler.vector import LINE_BYTES
from emu.core.byte_product import add_offset, pack_quads, remove_offset
from emu.core.counting import add_tally, count, dtype_code, record
from emu.core.elements import get, host_scratch, require_contiguous, unsigned
from emu.core.tensor import type_name
from emu.log.counts import MEASURE, OP
from emu.log.events import PRIMITIVE
from emu.machine.state import FAULT, State, fail, unchecked, writes

Buffer = NDArray[Any]
Pair = tuple[int, int]


class _HostTypes(NamedTuple):
    """How the host multiplies factors of one dtype. A complex number is two real parts to it."""

    sums: type[np.generic]
    working: type[np.generic]
    factor_part: type[np.generic]
    sum_part: type[np.generic]


_HOST_TYPES = {
    "int8": _HostTypes(np.int32, QUAD if HAS_QUADS else np.float32, np.int8, np.int32),
    "int16": _HostTypes(np.int32, np.int32, np.int16, np.int32),
    "int32": _HostTypes(np.int32, np.int32, np.int32, np.int32),
    "float16": _HostTypes(np.float32, np.float32, np.float16, np.float32),
    "float32": _HostTypes(np.float32, np.float32, np.float32, np.float32),
    "float64": _HostTypes(np.float64, np.float64, np.float64, np.float64),
    "complex64": _HostTypes(np.complex64, np.float32, np.float32, np.float32),
    "complex128": _HostTypes(np.complex128, np.float64, np.float64, np.float64),
}
_DEPTH = 256
"""Of a panel, which then stays in the host's nearest caches. So many int8 products also add up exactly in fp32."""
_PACKED_BYTES = _DEPTH * PANEL_BYTES
_WORTH_PACKING_ROWS = 96
_TILE_ROWS, _TILE_VECTORS = 4, 2
"""The sums that the DSP's code keeps in registers, as in TI's BLAS for the C66x."""
_LOOP_BYTES = MEASURE.loop_lane_bytes
_MISUSE = "core.product takes 2-D buffers: two of one dtype, whose sums are int32 for integers and fp32 for fp16."


class Product(State):
    @writes("out")
    def product(self, out: Buffer, a: Buffer, b: Buffer, accumulate: bool = False) -> None:
        """`out[:] = a @ b`, or with `accumulate`, `out += a @ b`. `out` is int32 for integers, and fp32 for fp16.

        Either factor may be the transpose of a buffer, as in `core.product(scores, q, k.T)`.
        """
        require_contiguous(self, out=out)
        transposed = _is_transposed(self, a, FAULT.strided_a), _is_transposed(self, b, FAULT.strided_b)
        itemsizes, codes = (a.itemsize, out.itemsize), (dtype_code(a.dtype), dtype_code(out.dtype))
        _log(self, (out.shape, a.shape, b.shape), transposed, itemsizes, codes, accumulate)
        first, nbytes = address_of(flat(out)), out.size * out.itemsize
        for start, length in ((address_of(a), a.size * a.itemsize), (address_of(b), b.size * b.itemsize)):
            touches(start, length, 0)
            if first - length < start < first + nbytes and nbytes and length:
                fail(self, FAULT.overlap, 0, 0, 0)
        touches(first, nbytes * accumulate, 0)
        touches(first, nbytes, 1)
        _on_host(self, out, a, b, transposed, accumulate)


@unchecked
@routine
def _is_transposed(core: State, factor: Buffer, fault: int) -> bool:
    """It faults if neither the factor nor its transpose is contiguous."""
    (rows, columns), (row_step, step), size = factor.shape, factor.strides, factor.itemsize
    if not factor.size or ((columns == 1 or step == size) and (rows == 1 or row_step == columns * size)):
        return False
    if not ((rows == 1 or row_step == size) and (columns == 1 or step == rows * size)):
        fail(core, fault, 0, 0, 0)
    return True


@routine
def _log(
    core: State, shapes: tuple[Pair, Pair, Pair], transposed: Pair, itemsizes: Pair, codes: Pair, accumulate: bool
) -> None:
    """A factor that is used again, or is transposed, is first packed. Then a loop runs for each tile of sums."""
    (m, n), a, b = shapes
    k, (itemsize, sum_size) = a[1], itemsizes
    if a[0] != m or b[0] != k or b[1] != n:
        fail(core, FAULT.shapes_differ, a[0] << 32 | a[1], b[0] << 32 | b[1], m << 32 | n)
    tile_columns = _TILE_VECTORS * max(core._vector_bytes // sum_size, 1)
    down, across = -(-m // _TILE_ROWS), -(-n // tile_columns)
    packed_bytes = 0
    if across > 1 or transposed[0]:
        packed_bytes += m * k * itemsize
    if down > 1 or transposed[1]:
        packed_bytes += k * n * itemsize
    if packed_bytes:
        record(core, PRIMITIVE.copy, packed_bytes, packed_bytes, 0)
    read_bytes = (m * across + n * down) * k * itemsize + m * n * sum_size * accumulate
    record(core, PRIMITIVE.product, read_bytes, m * n * sum_size, 0)
    add_tally(core, _LOOP_BYTES, m * n * sum_size)  # each vector of sums pays, as in plain code and in TI's DSPLIB
    count(core, OP.multiply, m * n * k, codes[0])
    count(core, OP.add, m * n * k, codes[1])


def _host_types(a: str, b: str, out: str) -> _HostTypes | None:
    """By the names of the buffers' dtypes. None if they do not go together."""
    found = _HOST_TYPES.get(a)
    return found if found and a == b and np.dtype(found.sums).name == out else None


def _on_host(core: State, out: Buffer, a: Buffer, b: Buffer, transposed: Pair, accumulate: bool) -> None:
    if not _host_types(a.dtype.name, b.dtype.name, out.dtype.name):
        raise TypeError(_MISUSE)
    out[...] = a.astype(out.dtype) @ b.astype(out.dtype) + (out if accumulate else 0)


@overload(_on_host, strict=False, jit_options=INTERNAL)
def _compiled_on_host(core: Any, out: Any, a: Any, b: Any, transposed: Any, accumulate: Any) -> Any:
    if not (found := _host_types(type_name(a.dtype), type_name(b.dtype), type_name(out.dtype))):
        raise Misuse(_MISUSE)
    _, working, factor_part, sum_part = found
    parts = 2 if isinstance(a.dtype, types.Complex) else 1
    columns, is_widened = PANEL_BYTES // np.dtype(working).itemsize, factor_part != working

    def by_numbers(core: State, out: Buffer, a: Buffer, b: Buffer, transposed: Pair, accumulate: bool) -> None:
        (m, k), n = a.shape, b.shape[1]
        scratch, at_a, at_b, spare = _lay_out(core, a, b, transposed, 4 * m * k if is_widened else 0)
        panel = view(scratch, (_DEPTH, columns), working)
        left = view(spare if is_widened else at_a, (m, parts * k), working)
        if is_widened:
            _widen(view(spare, m * k, working), view(at_a, m * k, factor_part))
        sums, right = view(address_of(out), (m, parts * n), sum_part), view(at_b, (k, parts * n), factor_part)
        _multiply(sums, left, right, panel, parts, accumulate)

    def by_quads(core: State, out: Buffer, a: Buffer, b: Buffer, transposed: Pair, accumulate: bool) -> None:
        (m, k), n, quads = a.shape, b.shape[1], (a.shape[1] + 3) // 4
        scratch, at_a, at_b, spare = _lay_out(core, a, b, transposed, 4 * (m * quads + n))
        panel = view(scratch, (_DEPTH, columns), QUAD)
        sums, right = view(address_of(out), (m, n), np.int32), view(at_b, (k, n), np.int8)
        add_offset(view(spare, (m, 4 * quads), np.uint8), view(at_a, (m, k), np.int8))
        _multiply(sums, view(spare, (m, quads), QUAD), right, panel, 1, accumulate)
        remove_offset(sums, right, view(spare + 4 * m * quads, n, np.int32))

    return by_quads if working == QUAD else by_numbers


@unchecked
@routine
def _lay_out(core: State, a: Buffer, b: Buffer, transposed: Pair, spare_bytes: int) -> tuple[int, int, int, int]:
    """The host addresses of room for a panel, of each factor in row-major order, and of the spare bytes."""
    a_bytes, b_bytes = _in_lines(a.size * a.itemsize * transposed[0]), _in_lines(b.size * b.itemsize * transposed[1])
    scratch = _in_lines(host_scratch(core, LINE_BYTES + _PACKED_BYTES + a_bytes + b_bytes + spare_bytes))
    copies, at_a, at_b = scratch + _PACKED_BYTES, address_of(a), address_of(b)
    if transposed[0]:
        at_a = _transpose(view(copies, a.shape, a.dtype), view(at_a, a.shape[::-1], a.dtype))
    if transposed[1]:
        at_b = _transpose(view(copies + a_bytes, b.shape, b.dtype), view(at_b, b.shape[::-1], b.dtype))
    return scratch, at_a, at_b, copies + a_bytes + b_bytes


@inlined
def _in_lines(nbytes: int) -> int:
    return nbytes + -nbytes % LINE_BYTES


@unchecked
@routine
def _transpose(target: Buffer, source: Buffer) -> int:
    for i in range(target.shape[0]):
        for j in range(target.shape[1]):
            target[i, j] = source[j, i]
    return address_of(target)


@unchecked
@routine
def _widen(target: Buffer, source: Buffer) -> None:
    for i in range(source.size):
        target[i] = get(source, i)


@unchecked
@routine
def _multiply(sums: Buffer, a: Buffer, b: Buffer, panel: Buffer, parts: int, accumulate: bool) -> None:
    """The tile loop. `a` is in the working dtype, and `b` is brought into it a panel at a time."""
    is_ready = parts == 1 and b.itemsize == panel.itemsize and len(sums) < _WORTH_PACKING_ROWS
    for first in range(0, max(a.shape[1], 1), _DEPTH):
        used, adds = panel[: a.shape[1] - first], accumulate or first > 0
        for column in range(0, sums.shape[1], panel.shape[1]):
            width = min(panel.shape[1], sums.shape[1] - column)
            if is_ready and width * panel.itemsize % VECTOR_BYTES == 0:
                factor = view(address_of(b), b.shape, a.dtype)[first : first + _DEPTH, column:]
            else:
                _pack(used, b, first, column, width, parts)
                factor = used
            for row in range(0, len(sums), ROWS):
                tile_product(sums[row:, column:], a[row:, first:], factor, width, adds)


def _pack(panel: Buffer, b: Buffer, first: int, column: int, width: int, parts: int) -> None:
    for i in range(len(panel)):
        source = b[unsigned((first + i) >> (parts - 1))]
        if parts == 2 and i & 1:  # this row meets the imaginary parts, so it is the one before times the unit
            for j in range(width):
                panel[i, j] = panel[i - 1, j ^ 1] if j & 1 else -panel[i - 1, j ^ 1]
        else:
            for j in range(width):
                panel[i, j] = get(source, unsigned(column + j))
        for j in range(width, panel.shape[1]):
            panel[i, unsigned(j)] = 0


@overload(_pack, strict=False, jit_options={**INTERNAL, "_nrt": False, "forceinline": True})
def _compiled_pack(panel: Any, b: Any, first: Any, column: Any, width: Any, parts: Any) -> Any:
    return pack_quads if panel.dtype == types.uint32 else _pack
