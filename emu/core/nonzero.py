"""Primitives that go from non-zero elements to their coordinates."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.core.elements import bytes_of, unsigned, wide
from emu.core.state import FAULT, State, fail, record, writes
from emu.events import PRIMITIVE
from emu.jit.decorators import inlined, routine
from emu.jit.pointers import flat
from emu.jit.vector import GROUP, count_ones, lowest_one, nonzero_bits

Buffer = NDArray[Any]


class Nonzero(State):
    """NaN, infinities and subnormals are non-zero; -0.0 is zero; a complex value is non-zero if either part is.

    A mark is two uint32: the flat position of a group of 32 elements, and a bit for each that is non-zero. Groups
    of zeros get none, so marks are few for sparse data and at most two bits an element for dense data.
    """

    def count_nonzero(self, buffer: Buffer) -> int:
        return _count(self, flat(buffer))

    @writes("marks")
    def mark_nonzero(self, marks: Buffer, buffer: Buffer, position: int) -> tuple[int, int]:
        """Marks `buffer`, whose first element is at `position`. Returns the numbers of marks and of non-zeros.

        `marks` is `(n, 2)`, with room for a mark for every group.
        """
        return _mark(self, flat(marks), flat(buffer), position)

    @writes("coordinates")
    def unravel(self, coordinates: Buffer, marks: Buffer, shape: Buffer) -> tuple[int, int]:
        """Writes a row of coordinates in `shape` for each marked element, up to the first mark that does not fit.

        Returns the numbers of marks used and of rows written.
        """
        return _unravel(self, flat(coordinates), flat(marks), flat(shape))


@routine
def _count(core: State, buffer: Buffer) -> int:
    record(core, PRIMITIVE.count_nonzero, buffer.size * buffer.itemsize, 0, 0)
    whole = buffer.size // GROUP
    hits = count_ones(nonzero_bits(buffer, whole * GROUP, buffer.size - whole * GROUP))
    for group in range(whole):
        hits += count_ones(nonzero_bits(buffer, group * GROUP, GROUP))
    return hits


@inlined
def _keep(marks: Buffer, found: int, position: int, bits: int) -> int:
    """Always writes the mark, and keeps it only if it has a bit: a branch here would be mispredicted."""
    marks[unsigned(2 * found)], marks[unsigned(2 * found + 1)] = position, bits
    return found + (bits != 0)


@routine
def _mark(core: State, marks: Buffer, buffer: Buffer, position: int) -> tuple[int, int]:
    whole, rest = buffer.size // GROUP, buffer.size % GROUP
    if marks.size < 2 * (whole + (rest > 0)):
        fail(core, FAULT.sizes_differ, 2 * (whole + (rest > 0)), marks.size, 0)
    found = hits = 0
    for group in range(whole):
        bits = nonzero_bits(buffer, group * GROUP, GROUP)
        found, hits = _keep(marks, found, position + group * GROUP, bits), hits + count_ones(bits)
    if rest:
        bits = nonzero_bits(buffer, whole * GROUP, rest)
        found, hits = _keep(marks, found, position + whole * GROUP, bits), hits + count_ones(bits)
    record(core, PRIMITIVE.mark_nonzero, buffer.size * buffer.itemsize, 2 * found * marks.itemsize, found)
    return found, hits


@routine
def _unravel(core: State, coordinates: Buffer, marks: Buffer, shape: Buffer) -> tuple[int, int]:
    rank = shape.size
    for axis in range(max(rank, 1)):
        if rank == 0 or shape[axis] < 1:
            fail(core, FAULT.negative, 0, 0, 0)
    # With a constant rank the host unrolls the loops over axes.
    if rank == 1:
        used, rows = _write_rows(coordinates, marks, shape, 1)
    elif rank == 2:
        used, rows = _write_rows(coordinates, marks, shape, 2)
    else:
        used, rows = _write_rows(coordinates, marks, shape, rank)
    read_bytes = bytes_of(core, marks[: 2 * used], 2 * used)
    record(core, PRIMITIVE.unravel, read_bytes, rows * rank * coordinates.itemsize, rows)
    return used, rows


@inlined
def _write_rows(coordinates: Buffer, marks: Buffer, shape: Buffer, rank: int) -> tuple[int, int]:
    width = wide(shape[rank - 1])
    line = -width  # the flat position at which the last hit's line starts
    used = at = 0
    while 2 * used + 1 < marks.size:
        first, bits = wide(marks[unsigned(2 * used)]), wide(marks[unsigned(2 * used + 1)])
        if at + count_ones(bits) * rank > coordinates.size:
            break
        while bits:
            position = first + lowest_one(bits)
            bits &= bits - 1
            if line <= position < line + width:
                for axis in range(rank - 1):
                    coordinates[unsigned(at + axis)] = coordinates[unsigned(at + axis - rank)]
            else:
                rest = np.uint32(position) // np.uint32(width)
                line = wide(rest) * width
                for back in range(2, rank + 1):
                    extent = np.uint32(shape[unsigned(rank - back)])
                    coordinates[unsigned(at + rank - back)], rest = rest % extent, rest // extent
            coordinates[unsigned(at + rank - 1)] = position - line
            at += rank
        used += 1
    return used, at // rank
