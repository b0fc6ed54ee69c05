"""An estimate that explains itself, by timing the same log again under other assumptions."""

from __future__ import annotations

import heapq
import math
from functools import cached_property

from emu.chips import Chip
from emu.events import Log
from emu.timing import engine
from emu.timing.rates import Rates, rates_at, uncertain
from emu.timing.timeline import time_log

_SUSPECTS = {
    "ddr": ("ddr.collision_share", "ddr.peak_gbps", "ddr."),
    "dma": ("dma.bytes_per_cycle", "dma.setup_cycles"),
    "compute": ("core.",),
    "sync": ("sync.",),
}


class Estimate:
    """Each figure is worked out when it is first read."""

    def __init__(self, log: Log, chip: Chip, background_gbps: float) -> None:
        self.log, self.chip, self.background_gbps = log, chip, background_gbps
        self._rates = rates_at(chip)
        timeline = time_log(log, self._rates, background_gbps)
        self.cycles, self.ddr_busy_cycles, self._times = timeline.cycles, timeline.ddr_busy_cycles, timeline.times
        self.lanes = dict(zip(engine.LANE.names or (), zip(*timeline.lanes.tolist(), strict=True), strict=True))
        """Each field of `engine.LANE`, by rank."""
        self.ddr_bytes = sum(self.lanes["ddr_read_bytes"]) + sum(self.lanes["ddr_write_bytes"])

    def _retime(self, rates: Rates, mode: int = engine.ACTUAL) -> int:
        # A slower DDR slows the other cores too: they keep their share of it, which never grows to all of it.
        background = self.background_gbps and (
            self.background_gbps * float(rates["ddr_peak_gbps"][0]) / self.chip["ddr.peak_gbps"]
        )
        return time_log(self.log, rates, background, mode, times=self._times).cycles

    def sync_cycles(self, cores: int) -> float:
        """What launch and barriers cost on that many cores."""
        barriers = max(len(self.log.phases) - 1, 0) * (cores > 1)
        return self.chip["sync.launch_cycles"] * cores * self.log.launched + self.chip["sync.barrier_cycles"] * barriers

    @cached_property
    def floor_cycles(self) -> int:
        chip = self.chip
        at_peak = self.ddr_bytes / chip["ddr.peak_gbps"] * chip["core.clock_ghz"]
        at_channels = sum(self.lanes["dma_bytes"]) / (len(self.log.cores) * chip["dma.bytes_per_cycle"])
        return math.ceil(max(at_peak, at_channels) - 1e-6)

    @cached_property
    def limits(self) -> dict[str, float]:
        """The cycles that each resource needs. The largest bounds the run."""
        return {
            "ddr": self.ddr_busy_cycles,
            "dma": max(self.lanes["channel_cycles"]),
            "compute": max(self.lanes["compute_cycles"]),
            "sync": self.sync_cycles(len(self.log.cores)),
        }

    @property
    def bound(self) -> str:
        return max(self.limits, key=self.limits.__getitem__) if self.cycles else "sync"

    def span(self, names: tuple[str, ...]) -> tuple[int, int]:
        """The cycles with the named figures at their best and at their worst."""
        ends = []
        for worst in (False, True):
            moved = any(uncertain(self.chip)[name][worst] != self.chip[name] for name in names)
            ends.append(self._retime(rates_at(self.chip, names, worst)) if moved else self.cycles)
        # Faster parts can line up worse, so the ends need not enclose the estimate by themselves.
        return min(self.cycles, *ends), max(self.cycles, *ends)

    @cached_property
    def low_and_high(self) -> tuple[int, int]:
        return self.span(tuple(uncertain(self.chip)))

    @cached_property
    def most_uncertain(self) -> tuple[str, int, int] | None:
        """The figure whose own range moves the cycles most, with the cycles at its two ends.

        A group of figures moves them at least as much as any one member, so a best-first search that starts with
        the likeliest figure seldom has to try the others singly.
        """
        if self.low_and_high[0] == self.low_and_high[1]:
            return None
        names = uncertain(self.chip)
        by_need = sorted(self.limits, key=self.limits.__getitem__, reverse=True)
        prefixes = [prefix for resource in by_need for prefix in _SUSPECTS[resource]]
        order = tuple(dict.fromkeys(name for prefix in (*prefixes, "") for name in names if name.startswith(prefix)))
        heap: list[tuple[int, int, tuple[str, ...], int, int]] = []
        groups = [order[:1], order[1:2], order[2:]]
        while True:
            for group in filter(None, groups):
                low, high = self.span(group)
                heapq.heappush(heap, (low - high, len(group), group, low, high))
            _, size, group, low, high = heapq.heappop(heap)
            if size == 1:
                return group[0], low, high
            groups = [group[: size // 2], group[size // 2 :]]

    @cached_property
    def losses(self) -> tuple[int, int]:
        """The cycles lost to inefficient access, and then those lost to sharing a memory."""
        contiguous = min(self._retime(self._rates, engine.CONTIGUOUS), self.cycles)
        if len(self.log.cores) == 1 and not self.background_gbps:
            return self.cycles - contiguous, 0
        return self.cycles - contiguous, max(contiguous - self._retime(self._rates, engine.ALONE), 0)
