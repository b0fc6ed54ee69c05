"""Primitives that go from offsets to elements."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from emu.compiler.decorators import inlined, routine
from emu.compiler.pointers import flat
from emu.core.counting import add_tally, record
from emu.core.elements import apart, bytes_of, copied, like, put, require_contiguous, unsigned, wide
from emu.log.counts import MEASURE
from emu.log.events import PRIMITIVE
from emu.machine.state import FAULT, State, fail, writes

Buffer = NDArray[Any]
_LONE_ACCESS = MEASURE.lone_access


class Indexing(State):
    @writes("out")
    def scatter(self, out: Buffer, offsets: Buffer, value: Any) -> None:
        """`out[offsets] = value`, for a scalar value."""
        require_contiguous(self, out=out, offsets=offsets)
        _scatter(self, flat(out), copied(self, flat(offsets), flat(out), 0), like(value, out))

    @writes("out")
    def gather(self, out: Buffer, source: Buffer, offsets: Buffer) -> None:
        """`out[:] = source[offsets]`"""
        require_contiguous(self, out=out, source=source, offsets=offsets)
        values = copied(self, like(flat(source), out), flat(out), 0)
        _gather(self, flat(out), values, apart(self, flat(offsets), flat(out), 1))


@inlined
def _inside(index: int, extent: int) -> bool:
    return unsigned(wide(index)) < unsigned(extent)  # a negative index becomes a huge one


@routine
def _scatter(core: State, out: Buffer, offsets: Buffer, value: Any) -> None:
    record(core, PRIMITIVE.scatter, offsets.size * offsets.itemsize, offsets.size * out.itemsize, 0)
    add_tally(core, _LONE_ACCESS, offsets.size)
    for i in range(offsets.size):
        if not _inside(offsets[i], out.size):
            fail(core, FAULT.outside_buffer, offsets[i], out.size, 0)
        put(out, unsigned(offsets[i]), value)


@routine
def _gather(core: State, out: Buffer, source: Buffer, offsets: Buffer) -> None:
    nbytes = out.size * out.itemsize
    record(core, PRIMITIVE.gather, bytes_of(core, offsets, out.size), nbytes, 0)
    add_tally(core, _LONE_ACCESS, out.size)
    for i in range(out.size):
        if not _inside(offsets[i], source.size):
            fail(core, FAULT.outside_buffer, offsets[i], source.size, 0)
        out[i] = source[offsets[i]]
