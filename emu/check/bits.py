"""A bit for each byte of a tensor, in words of 64."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.compiler.decorators import inlined
from emu.compiler.vector import lowest_one
from emu.core.elements import wide


def new_bits(count: int) -> NDArray[np.int64]:
    return np.zeros(count // 64 + 1, np.int64)


@inlined
def _mask(word: int, start: int, stop: int) -> int:
    low, high = max(start - 64 * word, 0), min(stop - 64 * word, 64)
    return (wide(-1) << low) & ~(wide(-2) << (high - 1))


@inlined
def set_range(bits: Any, start: int, stop: int) -> None:
    for word in range(start >> 6, (stop + 63) >> 6):
        bits[word] |= _mask(word, start, stop)


@inlined
def find(bits: Any, start: int, stop: int, value: int) -> int:
    """The first place from `start` whose bit is `value`, or `stop`."""
    for word in range(start >> 6, (stop + 63) >> 6):
        found = (bits[word] if value else ~bits[word]) & _mask(word, start, stop)
        if found:
            return 64 * word + lowest_one(found)
    return stop
