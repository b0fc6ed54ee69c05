"""where's inner loops.

A mark is two uint32: the flat position of a group of 32 elements, and a bit for each that is non-zero. Groups of zeros
get none, so marks are few for sparse data and at most two bits an element for dense data.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

import emu
from emu.library.primitives import (
    GROUP,
    count_chain,
    count_ones,
    flat,
    lowest_one,
    nonzero_bits,
    require_room,
    require_size,
    unsigned,
    wide,
)

Buffer = NDArray[Any]


@emu.primitive
def mark_nonzero(core: emu.Core, marks: Buffer, buffer: Buffer, position: int) -> tuple[int, int]:
    """Marks `buffer`, whose first element is at `position`. Returns the numbers of marks and of non-zeros.

    `marks` is `(n, 2)`, with room for a mark for every group.
    """
    words, values = flat(marks), flat(buffer)
    whole, rest = values.size // GROUP, values.size % GROUP
    require_room(core, words.size, 2 * (whole + (rest > 0)))
    found = hits = 0
    for group in range(whole):
        bits = nonzero_bits(values, group * GROUP, GROUP)
        found, hits = _keep(words, found, position + group * GROUP, bits), hits + count_ones(bits)
    if rest:
        bits = nonzero_bits(values, whole * GROUP, rest)
        found, hits = _keep(words, found, position + whole * GROUP, bits), hits + count_ones(bits)
    core.record(values.size * values.itemsize, 2 * found * words.itemsize, found)
    return found, hits


@emu.kernel
def _keep(marks: Buffer, found: int, position: int, bits: int) -> int:
    """Always writes the mark, and keeps it only if it has a bit: a branch here would be mispredicted."""
    marks[unsigned(2 * found)], marks[unsigned(2 * found + 1)] = position, bits
    return found + (bits != 0)


@emu.primitive
def unravel(core: emu.Core, coordinates: Buffer, marks: Buffer, shape: Buffer) -> tuple[int, int]:
    """Writes a row of coordinates in `shape` for each marked element, up to the first mark that does not fit.

    Returns the numbers of marks used and of rows written. The rows after those are left undefined.
    """
    return _unravel(core, flat(coordinates), flat(marks), flat(shape))


@emu.kernel
def _unravel(core: emu.Core, coordinates: Buffer, marks: Buffer, shape: Buffer) -> tuple[int, int]:
    rank = shape.size
    for axis in range(rank or 1):
        require_size(core, wide(shape[axis]) if rank else 0, 1)
    width = wide(shape[rank - 1])
    line, (a, b, c) = -width, (0, 0, 0)  # where the last whole group's line starts, and its first three coordinates
    used = at = 0
    while 2 * used + 1 < marks.size:
        first, bits = wide(marks[unsigned(2 * used)]), wide(marks[unsigned(2 * used + 1)])
        stop = at + count_ones(bits) * rank
        if stop > coordinates.size:
            break
        if not line <= first < line + width:
            line, a, b, c = _locate(first, shape)
        if rank <= 4 and first + GROUP <= line + width and stop + 3 * rank <= coordinates.size:
            if rank == 2:  # a constant rank makes a tighter loop
                _write_in_line(coordinates, at, 2, a, b, c, first - line, bits)
            elif rank == 1:
                _write_in_line(coordinates, at, 1, a, b, c, first - line, bits)
            else:
                _write_in_line(coordinates, at, rank, a, b, c, first - line, bits)
        else:
            _write_anywhere(coordinates, at, shape, first, bits)
        used, at = used + 1, stop
    core.record(2 * used * marks.itemsize, at * coordinates.itemsize)
    count_chain(core, 2 * (at // rank))  # each hit clears its bit
    core.count(emu.OP.multiply, 2 * (at - at // rank), marks.dtype)  # each axis divides by multiplying
    return used, at // rank


@emu.kernel
def _locate(position: int, shape: Buffer) -> tuple[int, int, int, int]:
    """Where the position's line starts, and the first three of the coordinates that the whole line shares."""
    rest = _quotient(position, shape[shape.size - 1])
    line, a, b, c = rest * wide(shape[shape.size - 1]), rest, 0, 0
    for axis in range(shape.size - 2, 0, -1):
        rest = _quotient(a, shape[axis])
        a, b, c = rest, a - rest * wide(shape[axis]), b
    return line, a, b, c


@emu.kernel
def _quotient(position: int, extent: int) -> int:
    return wide(np.uint32(position) // np.uint32(extent))  # hosts divide much faster in 32 bits


@emu.kernel
def _write_in_line(coordinates: Buffer, at: int, rank: int, a: int, b: int, c: int, column: int, bits: int) -> None:
    """Four rows at a time, needed or not, so that the host has few branches to guess.

    What is not needed lands past the last row, or under a later write.
    """
    while bits:
        for _ in range(4):
            coordinates[unsigned(at)] = a
            if rank > 2:
                coordinates[unsigned(at + 1)], coordinates[unsigned(at + 2)] = b, c
            coordinates[unsigned(at + rank - 1)] = column + lowest_one(bits | 1 << GROUP)
            bits &= bits - 1
            at += rank


@emu.kernel
def _write_anywhere(coordinates: Buffer, at: int, shape: Buffer, first: int, bits: int) -> None:
    while bits:
        rest = first + lowest_one(bits)
        for axis in range(shape.size - 1, 0, -1):
            quotient = _quotient(rest, shape[unsigned(axis)])
            coordinates[unsigned(at + axis)], rest = rest - quotient * wide(shape[unsigned(axis)]), quotient
        coordinates[unsigned(at)] = rest
        bits &= bits - 1
        at += shape.size
