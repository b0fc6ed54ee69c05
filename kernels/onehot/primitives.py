"""one_hot's inner loops.

A block is an `(outer, count, inner)` box. Its `indices` are `(outer, inner)`: one for each line along the middle axis,
on which the block holds the positions `first` to `first + count - 1`.
"""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

import emu
from emu.library.primitives import bytes_of, copied, flat, like, require_room, require_size, unsigned, wide
from emu.math import put

Buffer = NDArray[Any]
Block = tuple[int, int, int]


@emu.primitive
def wrap(core: emu.Core, indices: Buffer, extent: int) -> None:
    """Adds `extent` to each negative index."""
    values = flat(indices)
    for i in range(values.size):
        put(values, i, wide(values[i]) + (extent if values[i] < 0 else 0))
    core.record(values.size * values.itemsize, values.size * values.itemsize, 0)


@emu.primitive
def ravel(core: emu.Core, offsets: Buffer, indices: Buffer, block: Block, first: int) -> int:
    """Writes the flat offset of each element of the block that an index names, and returns their number."""
    (outer, count, inner), target = block, flat(offsets)
    values = copied(core, flat(indices), target, 0)
    require_size(core, min(outer, count, inner), 0)
    read_bytes = bytes_of(core, values, outer * inner)
    require_room(core, target.size, values.size)
    found = line = corner = 0
    for i in range(values.size):
        position = wide(values[i]) - first
        hit = _inside(position, count)
        put(target, unsigned(found), corner + line + (position if hit else 0) * inner)  # kept only on a hit: no branch
        found += hit
        line += 1
        if line == inner:
            line, corner = 0, corner + count * inner
    core.record(read_bytes, found * target.itemsize)
    core.count(emu.OP.compare, values.size, target.dtype)
    core.count(emu.OP.add, 2 * found, target.dtype)
    return found


@emu.primitive
def select_equal(core: emu.Core, out: Buffer, indices: Buffer, block: Block, first: int, on: Any, off: Any) -> None:
    """Compares every element's position with its line's index, and writes `on` where they are equal, else `off`."""
    (outer, count, inner), target = block, flat(out)
    values, named, other = copied(core, flat(indices), target, 0), like(on, out), like(off, out)
    require_size(core, min(outer, count, inner), 0)
    core.record(bytes_of(core, values, outer * inner) * count, bytes_of(core, target, outer * count * inner), 0)
    # The host gets the same values sooner by a fill and one write for each line.
    for i in range(target.size):
        put(target, i, other)
    if inner == 1:
        for slab in range(outer):
            if _inside(wide(values[slab]) - first, count):
                put(target, unsigned(slab * count + wide(values[slab]) - first), named)
    else:
        for slab in range(outer):
            for line in range(inner):
                position = wide(values[unsigned(slab * inner + line)]) - first
                if _inside(position, count):
                    put(target, unsigned((slab * count + position) * inner + line), named)


@emu.kernel
def _inside(position: int, extent: int) -> bool:
    return unsigned(position) < unsigned(extent)  # a negative position becomes a huge one
