"""Which bytes of a job's outputs and scratch have been written, by a store or by the host."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.check import bits
from emu.check.layouts import Layouts, run_at
from emu.compiler.decorators import compiled
from emu.log.events import LOAD

POISON = 0xA5
"""A checked job fills its new tensors with this byte."""


class Written:
    def __init__(self, array: NDArray[Any]) -> None:
        self._bits, self._nbytes, self._itemsize = bits.new_bits(array.nbytes), array.nbytes, array.itemsize

    def note_host_writes(self, array: NDArray[Any]) -> None:
        _mark_changed(array.reshape(-1).view(np.uint8), self._itemsize, self._bits)

    def follow(self, events: NDArray[np.void], layouts: Layouts) -> tuple[int, int]:
        """Marks one core's stores. Returns the first load of an unwritten element and that element, or -1 for both."""
        event, byte = _follow(events, layouts.rows_of(events), layouts.table, self._bits)
        return event, byte // self._itemsize

    def gaps(self) -> tuple[int, int]:
        """The number of unwritten elements, and the first."""
        missing = self._nbytes - int(np.bitwise_count(self._bits.view(np.uint64)).sum(dtype=np.int64))
        word = int((self._bits != -1).argmax())
        low = ~int(self._bits[word])
        return -(-missing // self._itemsize), (64 * word + (low & -low).bit_length() - 1) // self._itemsize


@compiled
def _mark_changed(data: Any, itemsize: int, written: Any) -> None:
    """A byte that the host wrote may equal the poison, so a lone one between two others counts as written."""
    for start in range(0, data.size, itemsize):
        if not written[start >> 6] >> (start & 63) & 1:
            changed = itemsize == 1 and start > 0 and start + 1 < data.size
            changed = changed and data[start - 1] != POISON and data[start + 1] != POISON
            for byte in range(start, start + itemsize):
                changed |= data[byte] != POISON
            if changed:
                bits.set_range(written, start, start + itemsize)


@compiled
def _follow(events: Any, rows: Any, table: Any, written: Any) -> tuple[int, int]:
    first_event = first_byte = -1
    for at in range(len(events)):
        event = events[at]
        for row in range(event["rows"] if rows[at] >= 0 else 0):
            offset = event["offset"] + row * event["stride"]
            end = offset + event["row_bytes"]
            while offset < end:
                start, nbytes = run_at(table[rows[at]], offset, end)
                offset, found = offset + nbytes, bits.find(written, start, start + nbytes, 0)
                if event["kind"] != LOAD:
                    bits.set_range(written, start, start + nbytes)
                elif first_event < 0 and found < start + nbytes:
                    first_event, first_byte = at, found
    return first_event, first_byte
