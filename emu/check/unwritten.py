"""Which bytes of a job's outputs and scratch have been written, by a store or by the host."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.check import bits
from emu.compiler.decorators import compiled
from emu.core.elements import wide
from emu.log.events import LOAD, STORE

POISON = 0xA5
"""A checked job fills its new tensors with this byte."""


class Written:
    def __init__(self, array: NDArray[Any]) -> None:
        self._bits, self._itemsize = bits.new_bits(array.nbytes), array.itemsize

    def note_host_writes(self, array: NDArray[Any]) -> None:
        _mark_changed(array.reshape(-1).view(np.uint8), self._bits.view(np.uint8))

    def follow(self, events: NDArray[np.void], offsets: NDArray[np.int64]) -> tuple[int, int]:
        """Marks one core's stores. Returns the first load of an unwritten element and that element, or -1 for both.

        `offsets` says by tensor where it begins in this one, or is -1.
        """
        event, byte = _follow(events, offsets, self._bits)
        return event, byte // self._itemsize

    def gaps(self, array: NDArray[Any]) -> tuple[int, int]:
        """The number of unwritten elements, and the first."""
        self.note_host_writes(array)
        missing = array.nbytes - int(np.bitwise_count(self._bits.view(np.uint8)).sum(dtype=np.int64))
        word = int((self._bits != -1).argmax())
        low = ~int(self._bits[word])
        return -(-missing // self._itemsize), (64 * word + (low & -low).bit_length() - 1) // self._itemsize


@compiled
def _mark_changed(data: Any, marks: Any) -> None:
    """By groups of 8 bytes, since the host may have written a byte that equals the poison."""
    for group in range((data.size + 7) >> 3):
        if marks[group] != 0xFF:
            count = min(data.size - 8 * group, 8)
            for i in range(count):
                if data[8 * group + i] != POISON and not marks[group] >> i & 1:
                    marks[group] = (1 << count) - 1


@compiled
def _follow(events: Any, offsets: Any, written: Any) -> tuple[int, int]:
    first_event = first_byte = -1
    for at in range(len(events)):
        event = events[at]
        if event["kind"] <= STORE and offsets[event["tensor"]] >= 0:
            for row in range(event["rows"]):
                start = offsets[event["tensor"]] + event["offset"] + row * event["stride"]
                stop = start + wide(event["row_bytes"])
                if event["kind"] != LOAD:
                    bits.set_range(written, start, stop)
                elif first_event < 0 and (found := bits.find(written, start, stop, 0)) < stop:
                    first_event, first_byte = at, found
    return first_event, first_byte
