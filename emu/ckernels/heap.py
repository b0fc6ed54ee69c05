"""`malloc` and `free`: first fit, in a core's private window."""

from __future__ import annotations


class Heap:
    def __init__(self, start: int, stop: int) -> None:
        self._start, self._stop = start, stop
        self._blocks: dict[int, int] = {}
        """By address, where each ends."""
        self._top = start
        self.peak_bytes = self._used_bytes = 0

    def allocate(self, nbytes: int, alignment: int) -> int:
        """0 if there is no room."""
        nbytes, alignment = nbytes or 1, max(alignment, 16)
        if nbytes < 0:
            return 0
        if (address := self._top + -self._top % alignment) + nbytes > self._stop:
            address = self._start + -self._start % alignment
            for start, stop in sorted(self._blocks.items()):
                if address + nbytes > start:
                    address = max(address, stop + -stop % alignment)
            if address + nbytes > self._stop:
                return 0
        self._blocks[address], self._top = address + nbytes, max(self._top, address + nbytes)
        self._used_bytes += nbytes
        self.peak_bytes = max(self.peak_bytes, self._used_bytes)
        return address

    def release(self, address: int) -> bool:
        """Whether that was a block's address."""
        if (stop := self._blocks.pop(address, None)) is not None:
            self._used_bytes -= stop - address
            self._top = address if stop == self._top else self._top
        return stop is not None
