"""The host's side of the shadow memory: it gives the shadow its pages, its first state, and the order of the cores."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from emu.compiler.pointers import host_address, plain_release, plain_view
from emu.machine import buffers, dma
from emu.machine.faults import FAULT, Finding
from emu.machine.pages import zero_pages
from emu.machine.shadow import CHUNK_BITS, CHUNK_LINES, LINE, LINE_BYTES, RECORD, SHADOW, WATCH
from emu.machine.state import Record

POISON = 0xA5
"""A checked job fills its new tensors with this byte, so that it can tell where the host has written since."""
_HOST_ADDRESS_BITS = 48
_CHUNK_SHADOW_BYTES = CHUNK_LINES * (8 + LINE.itemsize)

Epochs = NDArray[np.int64]


class Checker:
    def __init__(self, states: NDArray[np.void]) -> None:
        self._cores = len(states)
        self._shadow, self._watches = np.zeros(1, SHADOW), np.zeros(len(states), WATCH)
        self._directory = zero_pages(8 * 2 ** (_HOST_ADDRESS_BITS - CHUNK_BITS)).view(np.int64)
        self._pages: list[NDArray[np.uint8]] = []
        self._shadow["directory"] = host_address(self._directory)
        self._shadow["use_dma"], self._shadow["settle"] = dma.USE_DMA.address, dma.SETTLE.address
        self._shadow["touch"], self._shadow["keep_input"] = buffers.TOUCH.address, buffers.KEEP_INPUT.address
        states["_shadow"] = host_address(self._shadow)
        states["_watch"] = host_address(self._watches) + WATCH.itemsize * np.arange(len(states))

    def __del__(self) -> None:
        for pool in ("marks", "records"):
            plain_release(self._shadow[0][pool])

    def cover(self, start: int, stop: int) -> None:
        """Must come before any use of those host addresses."""
        entries = self._directory[start >> CHUNK_BITS : (stop >> CHUNK_BITS) + 1]
        if missing := np.count_nonzero(entries == 0):
            self._pages.append(pages := zero_pages(missing * _CHUNK_SHADOW_BYTES))
            entries[entries == 0] = host_address(pages) + _CHUNK_SHADOW_BYTES * np.arange(missing)

    def _bits(self, start: int, stop: int) -> Iterator[tuple[NDArray[np.int64], int, int, int]]:
        """Yields each chunk's words of `unset` bits, the range of bits to use, and the first bit's address."""
        self.cover(start, stop)
        while start < stop:
            end = min(stop, ((start >> CHUNK_BITS) + 1) << CHUNK_BITS)
            skipped = start % 2**CHUNK_BITS // LINE_BYTES * 8
            count = (end - 1) // LINE_BYTES - start // LINE_BYTES + 1
            lines = plain_view(self._directory[start >> CHUNK_BITS] + skipped, count, np.int64)
            yield lines, start % LINE_BYTES, start % LINE_BYTES + end - start, start
            start = end

    def declare(self, start: int, stop: int, *, unset: bool) -> None:
        """Says that those bytes have no value, or have one."""
        for lines, first, last, _ in self._bits(start, stop):
            if unset or lines.any():
                mask = np.full(len(lines), -1, np.int64)
                mask[0] <<= first
                mask[-1] &= ~(np.int64(-2) << (last - 1) % LINE_BYTES)
                lines[:] = lines | mask if unset else lines & ~mask

    def unset_bytes(self, start: int, stop: int) -> Iterator[tuple[int, NDArray[np.bool_]]]:
        """Yields each part of the range that has unset bytes: its address, and whether each byte lacks a value."""
        for lines, first, last, address in self._bits(start, stop):
            if lines.any():
                bits = np.unpackbits(lines.view(np.uint8), bitorder="little")
                yield address, bits[first:last].view(np.bool_)

    def keep_unset(self, start: int, unset: NDArray[np.bool_]) -> None:
        """Gives a value to the bytes from there on for which `unset` is false."""
        for lines, first, last, address in self._bits(start, start + len(unset)):
            bits = np.ones(len(lines) * LINE_BYTES, np.bool_)
            bits[first:last] = unset[address - start :][: last - first]
            lines &= np.packbits(bits, bitorder="little").view(np.int64)

    def begin_call(self, has_aliases: bool) -> None:
        """The end of a kernel orders everything, so no mark or record outlasts it."""
        shadow = self._shadow[0]
        shadow["call"] += 1
        shadow["has_aliases"] = has_aliases
        shadow["marks_used"] = shadow["free_mark"] = shadow["records_used"] = shadow["at_barrier"] = 0
        self._watches.view(np.uint8).fill(0)
        self._watches["epochs"][:, : self._cores] = np.eye(self._cores)

    def release(self, core: int) -> Epochs:
        """What a signal from that core orders before whoever waits for it."""
        epochs = self._watches[core]["epochs"]
        released = epochs.copy()
        epochs[core] += 1
        return released

    def acquire(self, core: int, released: Epochs) -> None:
        epochs = self._watches[core]["epochs"]
        np.maximum(epochs, released, out=epochs)

    def open_barrier(self) -> None:
        self._shadow[0]["at_barrier"] = released = np.max([self.release(core) for core in range(self._cores)], axis=0)
        np.maximum(self._watches["epochs"], released, out=self._watches["epochs"])

    def record(self, number: int) -> Record:
        return plain_view(self._shadow[0]["records"] + number * RECORD.itemsize, 1, RECORD)[0]

    def warnings(self, core: int) -> Iterator[Finding]:
        """Yields the core's warnings from the last call."""
        watch = self._watches[core]
        yield from (Finding(*row) for row in watch["warnings"][: watch["warned"]].tolist())
        for newest in watch["newest"][watch["oldest"] != 0].tolist():
            yield Finding(FAULT.never_waited, int(self.record(newest)["site"]))
