"""Buffer sizes that both operators work out in the same way."""

import math
from collections.abc import Callable, Iterator
from typing import TypeVar

from emu.library import Chip

T = TypeVar("T")


def aligned(*buffer_bytes: int) -> int:
    """The L2 that these buffers take, when allocated in this order."""
    return sum(nbytes + -nbytes % 64 for nbytes in buffer_bytes[:-1]) + buffer_bytes[-1]


def cheapest_tile_bytes(chip: Chip, share_bytes: float, exposed_cycles_per_byte: float, dmas_per_tile: float) -> float:
    """Each tile costs DMA set-up, and one tile's work on each core overlaps nothing.

    The sum of the two is least where they are equal. `share_bytes` is what falls to one core.
    """
    setup = max(chip["dma.setup_cycles"], 1) * dmas_per_tile
    return math.sqrt(share_bytes * setup / max(exposed_cycles_per_byte, 1e-3))


def first_sound(choices: Iterator[T], flawed: Callable[[T], bool]) -> T:
    """The first choice that is not flawed, or else the first of all."""
    first = next(choices)
    return next((choice for choice in choices if not flawed(choice)), first) if flawed(first) else first
