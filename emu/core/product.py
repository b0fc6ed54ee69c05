"""The matrix product of two L2 buffers: the host's code for it, and the work that tuned DSP code would do."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import NDArray

from emu.compiler.decorators import INTERNAL, Misuse, inlined, routine
from emu.compiler.marks import touches
from emu.compiler.microkernel import HAS_QUADS, PANEL_BYTES, ROWS, tile_product
from emu.compiler.pointers import HALF, address_of, flat, view
from emu.core.byte_product import multiply_bytes
from emu.core.counting import add_tally, count, dtype_code, record
from emu.core.elements import get, host_scratch, unsigned
from emu.log.counts import MEASURE, OP
from emu.log.events import PRIMITIVE
from emu.machine.state import FAULT, State, fail, unchecked, writes

Buffer = NDArray[Any]

_DTYPES = {
    "int8": (np.int32, np.float32, np.int8, np.int32),
    "int16": (np.int32, np.int32, np.int16, np.int32),
    "int32": (np.int32, np.int32, np.int32, np.int32),
    "float16": (np.float32, np.float32, np.float16, np.float32),
    "float32": (np.float32, np.float32, np.float32, np.float32),
    "float64": (np.float64, np.float64, np.float64, np.float64),
    "complex64": (np.complex64, np.float32, np.float32, np.float32),
    "complex128": (np.complex128, np.float64, np.float64, np.float64),
}
"""By the factors' dtype: the sums', the one that the host multiplies in, and those of a factor's and a sum's parts."""
_DEPTH = 256
"""Of a panel, which then stays in the host's nearest caches. So many int8 products also add up exactly in fp32."""
_WORTH_PACKING_ROWS = 96
_TILE_ROWS, _TILE_VECTORS = 4, 2
"""The sums that the DSP's code keeps in registers, as in TI's BLAS for the C66x."""
_LOOP_BYTES = MEASURE.loop_lane_bytes
_MISUSE = "core.product takes 2-D buffers: two of one dtype, whose sums are int32 for integers and fp32 for fp16."


class Product(State):
    @writes("out")
    def product(self, out: Buffer, a: Buffer, b: Buffer, accumulate: bool = False) -> None:
        """`out[:] = a @ b`, or with `accumulate`, `out += a @ b`. `out` is int32 for integers, and fp32 for fp16."""
        _log(
            self,
            out.shape,
            a.shape,
            b.shape,
            (a.itemsize, out.itemsize),
            (dtype_code(a.dtype), dtype_code(out.dtype)),
            accumulate,
        )
        first, nbytes = address_of(flat(out)), out.size * out.itemsize
        for factor in (flat(a), flat(b)):
            start = address_of(factor)
            touches(start, factor.size * factor.itemsize, 0)
            if first - factor.size * factor.itemsize < start < first + nbytes and nbytes and factor.size:
                fail(self, FAULT.overlap, 0, 0, 0)
        touches(first, nbytes * accumulate, 0)
        touches(first, nbytes, 1)
        _on_host(self, out, a, b, accumulate)


@routine
def _log(core: State, out: Any, a: Any, b: Any, sizes: Any, codes: Any, accumulate: bool) -> None:
    """Factors that are used again are first packed, side by side. Then a loop runs for each tile of sums."""
    (m, n), k, (itemsize, sum_size) = out, a[1], sizes
    if a[0] != m or b[0] != k or b[1] != n:
        fail(core, FAULT.shapes_differ, a[0] << 32 | a[1], b[0] << 32 | b[1], m << 32 | n)
    tile_columns = _TILE_VECTORS * max(core._vector_bytes // sum_size, 1)
    down, across = -(-m // _TILE_ROWS), -(-n // tile_columns)
    packed = (m * k * (across > 1) + k * n * (down > 1)) * itemsize
    if packed:
        record(core, PRIMITIVE.copy, packed, packed, 0)
    read_bytes = (m * across + n * down) * k * itemsize + m * n * sum_size * accumulate
    record(core, PRIMITIVE.product, read_bytes, m * n * sum_size, 0)
    add_tally(core, _LOOP_BYTES, m * n * sum_size)  # each vector of sums pays, as in plain code and in TI's DSPLIB
    count(core, OP.multiply, m * n * k, codes[0])
    count(core, OP.add, m * n * k, codes[1])


def _on_host(core: State, out: Buffer, a: Buffer, b: Buffer, accumulate: bool) -> None:
    if a.dtype != b.dtype or _DTYPES.get(a.dtype.name, [None])[0] != out.dtype:
        raise TypeError(_MISUSE)
    out[...] = a.astype(out.dtype) @ b.astype(out.dtype) + (out if accumulate else 0)


@overload(_on_host, strict=False, jit_options=INTERNAL)
def _compiled_on_host(core: Any, out: Any, a: Any, b: Any, accumulate: Any) -> Any:
    name = "float16" if a.dtype == HALF else str(a.dtype)
    if a.dtype != b.dtype or name not in _DTYPES or np.dtype(_DTYPES[name][0]).name != str(out.dtype):
        raise Misuse(_MISUSE)
    if name == "int8" and HAS_QUADS:
        return lambda core, out, a, b, accumulate: multiply_bytes(core, out, a, b, accumulate)
    (_, working, part, sum_part), parts = _DTYPES[name], 1 + isinstance(a.dtype, types.Complex)
    converts = part != working
    columns, itemsize = PANEL_BYTES // np.dtype(working).itemsize, np.dtype(working).itemsize

    def on_host(core: State, out: Buffer, a: Buffer, b: Buffer, accumulate: bool) -> None:
        (m, k), n = a.shape, b.shape[1]
        scratch = host_scratch(core, (_DEPTH + ROWS + 1) * PANEL_BYTES + converts * m * k * itemsize) + 63 & -64
        panel, tile = (
            view(scratch, (_DEPTH, columns), working),
            view(scratch + _DEPTH * PANEL_BYTES, (ROWS, columns), working),
        )
        left = view(scratch + (_DEPTH + ROWS) * PANEL_BYTES if converts else address_of(a), (m, parts * k), working)
        sums, right = view(address_of(out), (m, parts * n), sum_part), view(address_of(b), (k, parts * n), part)
        _multiply(sums, left, view(address_of(a), converts * m * k, part), right, panel, tile, accumulate)

    return on_host


@unchecked
@routine
def _multiply(sums: Any, a: Any, narrow: Any, b: Any, panel: Any, tile: Any, accumulate: bool) -> None:
    """All are real. If `a` is twice as wide as `b` is high, they hold the parts of complex numbers."""
    converted = view(address_of(a), narrow.size, a.dtype)
    for i in range(narrow.size):
        converted[i] = get(narrow, i)
    is_complex = a.shape[1] > len(b)
    in_place = not (is_complex or narrow.size) and len(sums) < _WORTH_PACKING_ROWS
    for first in range(0, max(a.shape[1], 1), _DEPTH):
        used, adds = panel[: a.shape[1] - first], accumulate or first > 0
        for column in range(0, sums.shape[1], panel.shape[1]):
            width = min(panel.shape[1], sums.shape[1] - column)
            if in_place and width == panel.shape[1]:
                factor, start = view(address_of(b), b.shape, a.dtype)[first : first + _DEPTH], column
            else:
                _pack(used, b, first, column, width, is_complex)
                factor, start = used, 0
            for row in range(0, len(sums), ROWS):
                tile_product(tile, a, row, first, factor, start)
                rows, full = min(ROWS, len(sums) - row), PANEL_BYTES // tile.itemsize
                if width == full:  # a constant width makes whole vectors
                    _deliver(sums, row, column, tile, rows, full, adds)
                else:
                    _deliver(sums, row, column, tile, rows, width, adds)


@inlined
def _pack(panel: Any, b: Any, first: int, column: int, width: int, is_complex: bool) -> None:
    for i in range(len(panel)):
        source = b[unsigned((first + i) >> is_complex)]
        if is_complex and i & 1:  # this row meets the imaginary parts, so it is the one before times the unit
            for j in range(width):
                panel[i, j] = panel[i - 1, j ^ 1] if j & 1 else -panel[i - 1, j ^ 1]
        else:
            for j in range(width):
                panel[i, j] = get(source, unsigned(column + j))
        for j in range(width, panel.shape[1]):
            panel[i, unsigned(j)] = 0


@inlined
def _deliver(sums: Any, row: int, column: int, tile: Any, rows: int, width: int, adds: bool) -> None:
    for i in range(rows):
        target, kind = sums[unsigned(row + i)], sums.dtype.type
        for j in range(width):
            at = unsigned(column + j)
            target[at] = kind(tile[i, j]) + (target[at] if adds else kind(0))
