"""What a run's plain accesses met in the caches, by source line, and what would spare their stalls."""

from __future__ import annotations

import os
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.chips import Chip
from emu.log import sites
from emu.log.counts import ACROSS, CONFLICT, FULL, MEASURE, MEASURES, STALLS
from emu.log.events import REGIONS, Log
from emu.timing import compute
from emu.timing.remedy import Remedy

COUNTS = ("l1d_hits", "l1d_misses", "l2_hits", "l2_misses", "uncached_accesses")
_FIRST = MEASURES.index(STALLS[0])


class CacheLine(NamedTuple):
    """A source line's accesses, over all cores."""

    file: str
    line: int
    l1d_hits: int
    l1d_misses: int
    l2_hits: int
    l2_misses: int
    uncached_accesses: int
    stall_cycles: int


class CacheUse:
    def __init__(self, log: Log, chip: Chip, amounts: dict[str, float]) -> None:
        self._log, self._chip = log, chip
        is_used = any(name in amounts for name in COUNTS)
        self._tallies = log.tallies[:0]
        if is_used:
            self._tallies = log.tallies[(log.tallies["measure"] >= _FIRST) & (log.tallies["measure"] != MEASURE.delay)]

    @cached_property
    def _cycles(self) -> NDArray[np.float64]:
        """Of each tally."""
        return self._tallies["amount"] * compute.costs(self._chip.values)[self._tallies["measure"]]

    def _is(self, *measures: str) -> NDArray[np.bool_]:
        return np.isin(self._tallies["measure"], [MEASURES.index(name) for name in measures])

    def _sum(self, *measures: str) -> float:
        return float(self._tallies["amount"][self._is(*measures)].sum())

    def totals(self) -> dict[str, int] | None:
        if not len(self._tallies):
            return None
        return {name: round(self._sum(name)) for name in COUNTS} | {"stall_cycles": round(self._cycles.sum())}

    def lines(self) -> list[CacheLine]:
        """The most stalled first."""
        if not len(self._tallies):
            return []
        found, index = np.unique(self._tallies["site"], return_inverse=True)
        columns = [self._tallies["amount"] * self._is(name) for name in COUNTS] + [self._cycles]
        sums: Any = np.transpose([np.bincount(index, column) for column in columns]).round().astype(int).tolist()
        lines = [CacheLine(*site, *row) for key, row in zip(found, sums, strict=True) if (site := sites.decode(key))]
        return sorted(lines, key=lambda line: (-line.stall_cycles, line))

    def remedy(self) -> Remedy:
        """The change that saves most. The cores are taken to share the saving evenly."""
        if not len(self._tallies):
            return Remedy("", 0)
        kinds = self._tallies["piece"]
        options = [self._padding(kinds == CONFLICT), self._swapping(kinds == ACROSS), self._caching()]
        best = max(options, key=lambda remedy: remedy.saved_cycles)
        if best.saved_cycles < self._cycles.sum() / 2:
            best = max(best, self._tiling(kinds == FULL), key=lambda remedy: remedy.saved_cycles)
        moved = [self._log.far_bytes(region, way) for region in REGIONS for way in ("read", "write")]
        return best._replace(saved_cycles=best.saved_cycles / max(int(np.any(moved, axis=0).sum()), 1))

    def _worst(self, chosen: NDArray[np.bool_]) -> tuple[str, NDArray[np.bool_]]:
        """The line that stalls most in those tallies, and its own among them."""
        found, index = np.unique(self._tallies["site"], return_inverse=True)
        key = found[np.bincount(index, self._cycles * chosen).argmax()]
        site = sites.decode(key) or sites.Site("the kernel", 0)
        return f"{os.path.basename(site.file)}:{site.line}", chosen & (self._tallies["site"] == key)

    def _padding(self, conflicts: NDArray[np.bool_]) -> Remedy:
        where, own = self._worst(conflicts)
        pitches = self._tallies["amount"][own & (self._tallies["measure"] == MEASURE.pitch_bytes)]
        pitch = int(np.median(pitches)) if len(pitches) else 0
        line_bytes = self._chip.values.get("cache.l2_line_bytes", 0)
        if pitch > line_bytes:
            words = f"its rows, {pitch:,} bytes apart, conflict in a few sets: padding that pitch by {line_bytes} bytes"
        else:
            words = f"its arrays conflict in the same sets: moving them {line_bytes} bytes further apart"
            own = conflicts
        return Remedy(f"{where} misses a cache that is not full, since {words}", self._cycles[own].sum())

    def _swapping(self, across: NDArray[np.bool_]) -> Remedy:
        where, own = self._worst(across)
        words = (
            f"{where} uses one element of each line, and the cache is full before it comes back for the next: "
            "swapping its loops, so that the inner one walks along a row,"
        )
        return Remedy(words, self._cycles[own].sum())

    def _caching(self) -> Remedy:
        uncached, values = self._is("ddr_uncached"), self._chip.values
        left = sum(self._sum(would) * compute.cost(stall, values) for would, stall in _IF_CACHED.items())
        words = (
            f"{self._worst(uncached)[0]} reads DDR uncached, and waits for each word: bringing the data to L2 by DMA, "
            "or caching DDR (l2_cache_bytes, --l2-cache or CACHE_enableCaching),"
        )
        return Remedy(words, self._cycles[uncached].sum() - left)

    def _tiling(self, refetched: NDArray[np.bool_]) -> Remedy:
        """The data that is missed for the first time would still have to come, at DMA's rate."""
        where, chip = self._worst(np.ones_like(refetched))[0], self._chip
        moved = self._is(*(name for name in STALLS if name.startswith("line_"))) & (self._tallies["piece"] == 0)
        by_dma = self._tallies["amount"][moved].sum() / chip["dma.bytes_per_cycle"] + chip["dma.setup_cycles"]
        is_full = self._cycles[refetched].sum() > self._cycles.sum() / 2
        cause = "reads more than the cache holds before it comes back" if is_full else "stalls outside the core's L2"
        return Remedy(f"{where} {cause}: bringing each tile to L2 by DMA", self._cycles.sum() - by_dma)


_IF_CACHED = {"would_miss": "ddr_miss", "would_prefetch": "ddr_prefetched"}
