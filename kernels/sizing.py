"""Buffer sizes that both operators work out in the same way."""

import math

import emu

_MOST_TILE_BYTES = 192 * 1024


def aligned(*buffer_bytes: int) -> int:
    """The L2 that these buffers take, when allocated in this order."""
    return sum(nbytes + -nbytes % 64 for nbytes in buffer_bytes[:-1]) + buffer_bytes[-1]


def even_tile_bytes(job: emu.Job, total_bytes: int, exposed_cycles_per_byte: float, dmas_per_tile: float) -> int:
    """A tile size that gives each core the same number of tiles.

    Each tile costs DMA set-up, and one tile's work on each core overlaps nothing. The sum of the two is least where
    they are equal.
    """
    cores = len(job.cores)
    share = total_bytes / cores
    setup = max(job.chip["dma.setup_cycles"], 1) * dmas_per_tile
    best = math.sqrt(share * setup / max(exposed_cycles_per_byte, 1e-3))
    turns = max(round(share / best), math.ceil(share / _MOST_TILE_BYTES), 1)
    return math.ceil(share / turns)
