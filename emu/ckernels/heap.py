"""`malloc` and `free`."""

from __future__ import annotations

_HEADER_BYTES = 8
"""A header comes before each block, as on a board. It lets the checker tell one block from the next."""


class Heap:
    """A freed block is not given out again while there is plenty of room, so that a use after free can be told."""

    def __init__(self, addresses: range, alignment: int) -> None:
        self.addresses, self._alignment = addresses, alignment
        self.blocks: dict[int, int] = {}
        """It maps the address of each block in use to its bytes."""
        self._top = addresses.start
        self.peak_bytes = self._used_bytes = 0

    def allocate(self, nbytes: int, alignment: int) -> int:
        """Gives the address of a new block, or 0 if there is no room."""
        if nbytes < 0:
            return 0
        alignment, start = max(alignment, self._alignment), self.addresses.start
        address = self._after(self._top, alignment)
        has_plenty = address + nbytes <= start + len(self.addresses) // 4
        if not has_plenty and self._top - start - self._used_bytes >= nbytes:
            address = self._after(start, alignment)
            for other, size in sorted(self.blocks.items()):
                if address + nbytes + _HEADER_BYTES > other:
                    address = max(address, self._after(other + size, alignment))
        if address + nbytes > self.addresses.stop:
            return 0
        self.blocks[address], self._top = nbytes, max(self._top, address + nbytes)
        self._used_bytes += self._taken(nbytes)
        self.peak_bytes = max(self.peak_bytes, self._used_bytes)
        return address

    def release(self, address: int) -> int | None:
        """Gives the block's bytes, or None if that was no block's address."""
        if (nbytes := self.blocks.pop(address, None)) is not None:
            self._used_bytes -= self._taken(nbytes)
            if address + nbytes == self._top > self.addresses.start + len(self.addresses) // 4:
                self._top = max((start + size for start, size in self.blocks.items()), default=self.addresses.start)
        return nbytes

    def _taken(self, nbytes: int) -> int:
        return self._after(nbytes, self._alignment)

    @staticmethod
    def _after(address: int, alignment: int) -> int:
        return address + _HEADER_BYTES + -(address + _HEADER_BYTES) % alignment
