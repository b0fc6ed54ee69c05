"""How int8 factors are laid out for a host that multiplies four pairs of bytes, a quad, in each lane of a vector.

That instruction takes one factor unsigned. So 128 is added to each byte of `a`, and what this adds to the sums, which
is 128 times each column's sum of `b`, is taken off again.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from emu.compiler.decorators import routine
from emu.compiler.microkernel import QUAD
from emu.core.elements import unsigned
from emu.machine.state import unchecked

_OFFSET = 128


@unchecked
@routine
def add_offset(raised: NDArray[np.uint8], a: NDArray[np.int8]) -> None:
    """Rows of `raised` are whole quads. What lies past a row of `a` meets zeros, so it may be anything."""
    for i in range(len(a)):
        for j in range(a.shape[1]):
            raised[i, j] = a[i, j] + _OFFSET


@unchecked
@routine
def remove_offset(sums: NDArray[np.int32], b: NDArray[np.int8], column_sums: NDArray[np.int32]) -> None:
    for j in range(b.shape[1]):
        column_sums[j] = 0
    for i in range(len(b)):
        for j in range(b.shape[1]):
            column_sums[j] += b[i, j]
    for i in range(len(sums)):
        for j in range(b.shape[1]):
            sums[i, j] -= _OFFSET * column_sums[j]


def pack_quads(panel: NDArray[np.uint32], b: NDArray[np.int8], first: int, column: int, width: int, parts: int) -> None:
    """A row of the panel holds four rows of `b`."""
    for i in range(len(panel)):
        for j in range(panel.shape[1]):
            panel[i, j] = 0
        row = 4 * (first + i)
        for byte in range(min(4, len(b) - row)):
            source = b[unsigned(row + byte)]
            for j in range(width):
                panel[i, j] |= QUAD(np.uint8(source[unsigned(column + j)]) << 8 * byte)
