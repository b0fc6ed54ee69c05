"""The product of int8 matrices on a host that multiplies four pairs of bytes in each lane of a vector.

That instruction takes one factor unsigned. So 128 is added to each byte of `a`, and what this adds to the sums, which
is the product of a row of zeros treated alike, is taken off again.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from emu.compiler.decorators import inlined, routine
from emu.compiler.microkernel import PANEL_BYTES, QUAD, ROWS, tile_product
from emu.compiler.pointers import address_of, view
from emu.core.elements import host_scratch, unsigned
from emu.machine.state import State, unchecked

_COLUMNS = PANEL_BYTES // 4
_DEPTH = 128
"""Of a panel, in quads."""


@unchecked
@routine
def multiply_bytes(core: State, sums: Any, a: Any, b: Any, accumulate: bool) -> None:
    (m, k), n, quads = a.shape, b.shape[1], (a.shape[1] + 3) // 4
    scratch = host_scratch(core, (_DEPTH + 2 * ROWS + 1) * PANEL_BYTES + 4 * (m + 1) * quads) + 63 & -64
    panel = view(scratch, (_DEPTH, _COLUMNS), QUAD)
    tiles = view(scratch + _DEPTH * PANEL_BYTES, (2, ROWS, _COLUMNS), np.int32)
    left = view(scratch + (_DEPTH + 2 * ROWS) * PANEL_BYTES, (m + 1, quads), QUAD)
    raised = view(address_of(left), (m + 1, 4 * quads), np.uint8)
    for i in range(m + 1):
        for j in range(k if i < m else 0):
            raised[i, j] = a[i, j] + 128
        for j in range(k if i < m else 0, 4 * quads):
            raised[i, unsigned(j)] = 128
    for first in range(0, max(quads, 1), _DEPTH):
        used, adds = panel[: quads - first], accumulate or first > 0
        for column in range(0, n, _COLUMNS):
            width = min(_COLUMNS, n - column)
            _pack(used, b, 4 * first, column, width)
            tile_product(tiles[1], left, m, first, used, 0)
            for row in range(0, m, ROWS):
                tile_product(tiles[0], left, row, first, used, 0)
                for i in range(min(ROWS, m - row)):
                    target = sums[unsigned(row + i)]
                    for j in range(width):
                        at = unsigned(column + j)
                        target[at] = tiles[0, i, j] - tiles[1, 0, j] + (target[at] if adds else 0)


@inlined
def _pack(panel: Any, b: Any, first: int, column: int, width: int) -> None:
    for i in range(len(panel)):
        for j in range(_COLUMNS):
            panel[i, j] = 0
        for byte in range(min(4, len(b) - first - 4 * i)):
            source = b[unsigned(first + 4 * i + byte)]
            for j in range(width):
                panel[i, j] |= QUAD(np.uint8(source[unsigned(column + j)]) << 8 * byte)
