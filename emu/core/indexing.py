"""Primitives that go from indices to elements."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from emu.compiler.decorators import inlined, routine
from emu.compiler.pointers import flat
from emu.core.counting import record
from emu.core.elements import apart, bytes_of, copied, like, put, unsigned, wide
from emu.core.state import FAULT, State, fail, writes
from emu.log.events import PRIMITIVE

Buffer = NDArray[Any]


class Indexing(State):
    """A block is an `(outer, count, inner)` box. Its `indices` are `(outer, inner)`: one for each line along the
    middle axis, on which the block holds the places `first` to `first + count - 1`.
    """

    @writes("indices")
    def wrap(self, indices: Buffer, extent: int) -> None:
        """Adds `extent` to each negative index."""
        _wrap(self, flat(indices), extent)

    @writes("offsets")
    def ravel(self, offsets: Buffer, indices: Buffer, block: tuple[int, int, int], first: int) -> int:
        """Writes the flat offset of each element of the block that an index names, and returns their number."""
        return _ravel(self, flat(offsets), copied(self, flat(indices), flat(offsets), 0), block, first)

    @writes("out")
    def select_equal(
        self, out: Buffer, indices: Buffer, block: tuple[int, int, int], first: int, on: Any, off: Any
    ) -> None:
        """Compares every element's place with its line's index, and writes `on` where they are equal, else `off`."""
        _select_equal(
            self, flat(out), copied(self, flat(indices), flat(out), 0), block, first, like(on, out), like(off, out)
        )

    @writes("out")
    def scatter(self, out: Buffer, offsets: Buffer, value: Any) -> None:
        """`out[offsets] = value`, for a scalar value."""
        _scatter(self, flat(out), copied(self, flat(offsets), flat(out), 0), like(value, out))

    @writes("out")
    def gather(self, out: Buffer, source: Buffer, offsets: Buffer) -> None:
        """`out[:] = source[offsets]`"""
        values = copied(self, like(flat(source), out), flat(out), 0)
        _gather(self, flat(out), values, apart(self, flat(offsets), flat(out), 1))


@routine
def _wrap(core: State, values: Buffer, extent: int) -> None:
    for i in range(values.size):
        put(values, i, wide(values[i]) + (extent if values[i] < 0 else 0))
    record(core, PRIMITIVE.wrap, values.size * values.itemsize, values.size * values.itemsize, 0)


@inlined
def _inside(place: int, extent: int) -> bool:
    return unsigned(wide(place)) < unsigned(extent)  # a negative place becomes a huge one


@inlined
def _extents(core: State, block: tuple[int, int, int]) -> tuple[int, int, int]:
    if block[0] | block[1] | block[2] < 0:
        fail(core, FAULT.negative, -1, 0, 0)
    return block


@routine
def _ravel(core: State, offsets: Buffer, indices: Buffer, block: tuple[int, int, int], first: int) -> int:
    outer, count, inner = _extents(core, block)
    read_bytes = bytes_of(core, indices, outer * inner)
    if offsets.size < indices.size:
        fail(core, FAULT.sizes_differ, indices.size, offsets.size, 0)
    found = line = corner = 0
    for i in range(indices.size):
        place = wide(indices[i]) - first
        hit = _inside(place, count)
        put(offsets, unsigned(found), corner + line + (place if hit else 0) * inner)  # kept only on a hit: no branch
        found += hit
        line += 1
        if line == inner:
            line, corner = 0, corner + count * inner
    record(core, PRIMITIVE.ravel, read_bytes, found * offsets.itemsize, found)
    return found


@routine
def _select_equal(
    core: State, out: Buffer, indices: Buffer, block: tuple[int, int, int], first: int, on: Any, off: Any
) -> None:
    outer, count, inner = _extents(core, block)
    read_bytes = bytes_of(core, indices, outer * inner) * count
    record(core, PRIMITIVE.select_equal, read_bytes, bytes_of(core, out, outer * count * inner), 0)
    # The host gets the same values sooner by a fill and one write for each line.
    for i in range(out.size):
        put(out, i, off)
    if inner == 1:
        for slab in range(outer):
            _set_named(out, slab * count, 1, wide(indices[slab]) - first, count, on)
    else:
        for slab in range(outer):
            for line in range(inner):
                place = wide(indices[unsigned(slab * inner + line)]) - first
                _set_named(out, slab * count * inner + line, inner, place, count, on)


@inlined
def _set_named(out: Buffer, start: int, stride: int, place: int, count: int, value: Any) -> None:
    if _inside(place, count):
        put(out, unsigned(start + place * stride), value)


@routine
def _scatter(core: State, out: Buffer, offsets: Buffer, value: Any) -> None:
    record(core, PRIMITIVE.scatter, offsets.size * offsets.itemsize, offsets.size * out.itemsize, offsets.size)
    for i in range(offsets.size):
        if not _inside(offsets[i], out.size):
            fail(core, FAULT.outside_buffer, offsets[i], out.size, 0)
        put(out, unsigned(offsets[i]), value)


@routine
def _gather(core: State, out: Buffer, source: Buffer, offsets: Buffer) -> None:
    nbytes = out.size * out.itemsize
    record(core, PRIMITIVE.gather, bytes_of(core, offsets, out.size) + nbytes, nbytes, out.size)
    for i in range(out.size):
        if not _inside(offsets[i], source.size):
            fail(core, FAULT.outside_buffer, offsets[i], source.size, 0)
        out[i] = source[offsets[i]]
