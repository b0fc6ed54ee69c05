"""A closed-form guess at a phase's cycles, from the chip's figures. Every default tiling is chosen with it.

It only ranks choices before a run. No report holds its numbers: those come from the event log.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from emu.chips import Chip
from emu.log.counts import OP
from emu.timing import compute

_NOT_HIDDEN = 0.1
"""Of two activities that overlap, this share of the shorter one still shows."""
_WASTED_BURSTS = 2
"""A row in DDR costs about this many bursts more than its bytes, for its ends and for opening its page."""
_EVEN_SIZES = 16
_MOST_TILE_BYTES = 224 * 1024
"""Larger tiles save well under 1% of the cycles, and two of them fall out of the host's caches."""


class Traffic(NamedTuple):
    """The blocks of one operand that a phase moves."""

    block_bytes: float
    row_bytes: float
    """Of one contiguous run in the tensor."""
    dmas_per_block: int = 1
    busiest_core_blocks: float = 1
    all_cores_blocks: float = 1


class Estimator(NamedTuple):
    chip: Chip
    cores: int
    """How many are at work."""

    def compute_cycles(self, dtype: DTypeLike = np.float32, **counts: float) -> float:
        """Of work that is counted as a run counts it: in operations of `emu.OP` on `dtype`, and in bytes and steps."""
        busy: dict[int, float] = defaultdict(float)
        for name, amount in counts.items():
            measure = f"{_arithmetic_of(np.dtype(dtype))}_{name}" if name in OP._fields else name
            busy[compute.PRICES[measure].resource] += amount * compute.cost(measure, self.chip.values)
        arithmetic = busy[compute.FUNCTION] + max(busy[compute.MULTIPLIER], busy[compute.ADDER])
        serial = sum(cycles for resource, cycles in busy.items() if resource > compute.FUNCTION)
        return max(arithmetic, busy[compute.MEMORY]) + serial

    def copy_cycles(self, nbytes: float) -> float:
        """From one place in L2 to another."""
        return self.compute_cycles(read_bytes=nbytes, written_bytes=nbytes)

    def channel_cycles(self, nbytes: float, dmas: float = 1) -> float:
        """For which transfers occupy one core's DMA channel."""
        return dmas * self.chip["dma.setup_cycles"] + nbytes / self.chip["dma.bytes_per_cycle"]

    def bus_cycles(self, nbytes: float, row_bytes: float) -> float:
        """For which transfers occupy DDR, which all cores share."""
        waste = _WASTED_BURSTS * self.chip["ddr.burst_bytes"] / max(row_bytes, 1)
        return nbytes * (1 + waste) * self.chip["core.clock_ghz"] / self.chip["ddr.peak_gbps"]

    def dma_cycles(self, traffic: Sequence[Traffic]) -> tuple[float, float]:
        """Of a phase's DMA alone; and of its first loads and last stores, which no compute can hide."""
        channel = bus = exposed = 0.0
        for each in traffic:
            setup, own = self.channel_cycles(0, each.dmas_per_block), self.channel_cycles(each.block_bytes, 0)
            shared = self.bus_cycles(each.block_bytes, each.row_bytes)
            channel += each.busiest_core_blocks * (setup + own)
            bus += each.all_cores_blocks * shared
            exposed += setup + max(own, self.cores * shared)
        return _overlapped(channel, bus), exposed

    def phase_cycles(self, traffic: Sequence[Traffic], compute_cycles: float) -> float:
        """Of a double-buffered phase whose busiest core computes for that long, and of the barrier that ends it."""
        dma, exposed = self.dma_cycles(traffic)
        barrier = self.chip["sync.barrier_cycles"] if self.cores > 1 else 0
        return exposed + _overlapped(compute_cycles, max(dma - exposed, 0)) + barrier

    def best_tile_bytes(self, share_bytes: float, exposed_cycles_per_byte: float, dmas_per_tile: float) -> float:
        """For a core that streams `share_bytes`. Each tile costs DMA set-up, and one tile's work overlaps nothing.

        The sum of the two is least where they are equal.
        """
        setup = max(self.channel_cycles(0), 1) * dmas_per_tile
        return math.sqrt(share_bytes * setup / max(exposed_cycles_per_byte, 1e-3))


def _arithmetic_of(dtype: np.dtype[np.generic]) -> str:
    if dtype.kind in "fc":
        return "fp64" if np.finfo(dtype.name).bits == 64 else "fp32"
    return f"int{8 * dtype.itemsize}"


def _overlapped(one: float, other: float) -> float:
    return max(one, other) + _NOT_HIDDEN * min(one, other)


def even_sizes_from(share_bytes: float, about_bytes: float, most_bytes: float = math.inf) -> Iterator[int]:
    """Tile sizes that cut a core's share evenly: one near `about_bytes`, then a few that are each a tenth smaller."""
    tiles = max(round(share_bytes / about_bytes), math.ceil(share_bytes / _MOST_TILE_BYTES), 1)
    size = int(min(math.ceil(share_bytes / tiles), most_bytes))
    for _ in range(_EVEN_SIZES):
        yield size
        size = math.ceil(share_bytes / math.ceil(share_bytes / (0.9 * size)))
