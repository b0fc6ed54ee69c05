"""Buffer sizes that both operators work out in the same way."""

import math
from collections.abc import Callable, Iterator
from typing import TypeVar

from emu.chips import Chip

T = TypeVar("T")

_STEPS = 16
_MOST_TILE_BYTES = 224 * 1024
"""Larger tiles save well under 1% of the cycles, and two of them fall out of the host's caches."""


def aligned(*buffer_bytes: int) -> int:
    """The L2 that these buffers take, when allocated in this order."""
    return sum(nbytes + -nbytes % 64 for nbytes in buffer_bytes[:-1]) + buffer_bytes[-1]


def cheapest_tile_bytes(chip: Chip, share_bytes: float, exposed_cycles_per_byte: float, dmas_per_tile: float) -> float:
    """Each tile costs DMA set-up, and one tile's work on each core overlaps nothing.

    The sum of the two is least where they are equal. `share_bytes` is what falls to one core.
    """
    setup = max(chip["dma.setup_cycles"], 1) * dmas_per_tile
    return math.sqrt(share_bytes * setup / max(exposed_cycles_per_byte, 1e-3))


def even_tile_bytes(share_bytes: float, about_bytes: float) -> int:
    """A tile size near `about_bytes` that gives each core the same number of tiles."""
    turns = max(round(share_bytes / about_bytes), math.ceil(share_bytes / _MOST_TILE_BYTES), 1)
    return math.ceil(share_bytes / turns)


def even_sizes_from(share_bytes: float, about_bytes: float, most_bytes: float = math.inf) -> Iterator[int]:
    """The even tile size near `about_bytes`, and then a few smaller ones, each by a tenth or more."""
    size = int(min(even_tile_bytes(share_bytes, about_bytes), most_bytes))
    for _ in range(_STEPS):
        yield size
        size = math.ceil(share_bytes / math.ceil(share_bytes / (0.9 * size)))


def first_sound(choices: Iterator[T], flawed: Callable[[T], bool]) -> T:
    """The first choice that is not flawed, or else the first of all."""
    first = next(choices)
    return next((choice for choice in choices if not flawed(choice)), first) if flawed(first) else first
