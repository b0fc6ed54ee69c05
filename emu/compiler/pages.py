"""Makes the host hand out a new array's pages on all threads at once.

Cores that write interleaved parts of a tensor would otherwise fault on the same huge pages, and each thread would
wait for every page to be cleared.
"""

from __future__ import annotations

import mmap
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from emu.compiler import threads

_WORTH_IT_BYTES = 2**25
_PAGE_BYTES = mmap.PAGESIZE


@threads.Parallel
def _touch(data: NDArray[np.uint8]) -> None:
    for page in numba.prange(data.size // _PAGE_BYTES):
        data[page * _PAGE_BYTES] = 0


def commit(array: NDArray[Any]) -> None:
    """The array's content must not matter yet."""
    if array.nbytes >= _WORTH_IT_BYTES and threads.available() > 1:
        _touch(array.reshape(-1).view(np.uint8))
