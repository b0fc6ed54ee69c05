"""Host memory for the chip's memories. It starts zeroed, and costs the host only where it is touched."""

from __future__ import annotations

import ctypes
import mmap
import sys

import numpy as np
from numpy.typing import NDArray

from emu.compiler.pointers import host_address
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
