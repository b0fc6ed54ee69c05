"""Tile sizes for an operator that deals out its tiles by hand."""

import math
from collections.abc import Iterator

_STEPS = 16
_MOST_TILE_BYTES = 224 * 1024
"""Larger tiles save well under 1% of the cycles, and two of them fall out of the host's caches."""


def _even_tile_bytes(share_bytes: float, about_bytes: float) -> int:
    """A tile size near `about_bytes` that gives each core the same number of tiles."""
    turns = max(round(share_bytes / about_bytes), math.ceil(share_bytes / _MOST_TILE_BYTES), 1)
    return math.ceil(share_bytes / turns)


def even_sizes_from(share_bytes: float, about_bytes: float, most_bytes: float = math.inf) -> Iterator[int]:
    """The even tile size near `about_bytes`, and then a few smaller ones, each by a tenth or more."""
    size = int(min(_even_tile_bytes(share_bytes, about_bytes), most_bytes))
    for _ in range(_STEPS):
        yield size
        size = math.ceil(share_bytes / math.ceil(share_bytes / (0.9 * size)))
