"""Host memory for the chip's memories and for a job's tensors. It costs the host only where it is touched."""

from __future__ import annotations

import ctypes
import math
import mmap
import sys
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.compiler.pointers import host_address
from emu.compiler.vector import LINE_BYTES
from emu.errors import EmuError
from emu.values.units import exact_bytes

_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)
_FENCE_BYTES = 2**24


def zero_pages(nbytes: int) -> NDArray[np.uint8]:
    try:
        return np.frombuffer(mmap.mmap(-1, nbytes, flags=mmap.MAP_PRIVATE | _NO_RESERVE), np.uint8)
    except OSError as error:
        raise EmuError(f"The host refuses to map {exact_bytes(nbytes)} ({error}). Raise `ulimit -v`.") from None


def fenced_pages(nbytes: int) -> NDArray[np.uint8]:
    """An index that runs off either end crashes there, while Python can still say why."""
    pages = zero_pages(nbytes + -nbytes % mmap.PAGESIZE + 2 * _FENCE_BYTES)
    if sys.platform == "linux":
        libc, start = ctypes.PyDLL(None), host_address(pages)
        libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(len(pages)), mmap.MADV_HUGEPAGE)
        for fence in (start, start + len(pages) - _FENCE_BYTES):
            libc.mprotect(ctypes.c_void_p(fence), ctypes.c_size_t(_FENCE_BYTES), 0)
    return pages[_FENCE_BYTES : _FENCE_BYTES + nbytes]


class PagePool:
    """Makes arrays in the memory of arrays that have died, since the host takes longer to clear a page than to fill it.

    It takes no lock, because an array may die in any thread and at any time. Each step on its dictionary is atomic.
    """

    def __init__(self, least_bytes: int, most_idle_bytes: int) -> None:
        """An array of less than `least_bytes` is left to NumPy."""
        self._least_bytes, self._most_idle_bytes = least_bytes, most_idle_bytes
        self._idle: dict[int, NDArray[np.uint8]] = {}
        """The blocks that no array uses, by address. The one that has been idle longest comes first."""

    @property
    def idle_bytes(self) -> int:
        return sum(block.size for block in self._idle.copy().values())

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        """As `np.empty`."""
        nbytes = math.prod(shape) * dtype.itemsize
        if nbytes < self._least_bytes:
            return np.empty(shape, dtype)
        block = self._take(nbytes + LINE_BYTES)
        # Through a memoryview, so that views refer to `owner` and not to the block.
        owner = np.frombuffer(block.data, np.uint8, nbytes, -host_address(block) % LINE_BYTES)
        weakref.finalize(owner, self._give_back, block)
        return owner.view(dtype).reshape(shape)

    def _take(self, nbytes: int) -> NDArray[np.uint8]:
        """Prefers the block that was used last, which the host's caches may still hold."""
        for address, block in reversed(self._idle.copy().items()):
            if nbytes <= block.size <= 2 * nbytes and self._idle.pop(address, None) is not None:
                return block
        self._shrink_to(self._most_idle_bytes - nbytes)
        return np.empty(nbytes, np.uint8)

    def _give_back(self, block: NDArray[np.uint8]) -> None:
        if block.size <= self._most_idle_bytes:
            self._idle[host_address(block)] = block
            self._shrink_to(self._most_idle_bytes)

    def _shrink_to(self, nbytes: int) -> None:
        surplus = self.idle_bytes - nbytes
        for address, block in self._idle.copy().items():
            if surplus > 0:
                self._idle.pop(address, None)
                surplus -= block.size


TENSORS = PagePool(least_bytes=2**17, most_idle_bytes=2**28)
