"""Whether cores at even distances collide in a bank of DDR: what a planner asks before there is a log.

It is plain Python, so that planning never waits for the engine to compile.
"""

from __future__ import annotations

from collections import Counter
from functools import lru_cache

from emu.chips import Chip
from emu.timing.bank_conflicts import SLIDES

_BEARABLE = 0.2
"""Further pages in the busiest bank, for each core. Up to this, the bus hides all but about a tenth of their cost."""


@lru_cache(maxsize=4096)
def collides(chip: Chip, distance_bytes: int, cores: int) -> bool:
    """Whether so many cores, each that far from the next in one tensor, keep closing each other's pages.

    The distance is a tile under the cyclic schedule, and a core's whole share of the tiles under block.
    """
    page, banks = chip["ddr.page_bytes"], chip["ddr.banks"]
    busiest = 0
    for slide in range(SLIDES):
        start = (2 * slide + 1) * page // (2 * SLIDES)
        pages = {(start + rank * abs(distance_bytes)) // page for rank in range(cores)}
        busiest += max(Counter(number % banks for number in pages).values(), default=1)
    return busiest / SLIDES - 1 > _BEARABLE * cores
