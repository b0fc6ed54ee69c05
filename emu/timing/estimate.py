"""An estimate that explains itself, by timing the same log again under other assumptions."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice

from emu.chips import Chip
from emu.events import Log
from emu.timing.lane import ACTUAL, ALONE, CONTIGUOUS, LANE
from emu.timing.rates import Rates, rates_at, uncertain
from emu.timing.timeline import Timings

_SUSPECTS = {
    "ddr": ("ddr.collision_share", "ddr.peak_gbps", "ddr."),
    "dma": ("dma.bytes_per_cycle", "dma.setup_cycles"),
    "compute": ("core.",),
    "sync": ("sync.",),
}


Group = tuple[str, ...]


class Estimate:
    def __init__(self, log: Log, chip: Chip, background_gbps: float) -> None:
        self.log, self.chip, self.background_gbps = log, chip, background_gbps
        rates, every = rates_at(chip), tuple(uncertain(chip))
        ends = _ends(chip, every)
        timed = self._time([(rates, ACTUAL), *ends, (rates, CONTIGUOUS), (rates, ALONE)])
        self.cycles, *at_ends, contiguous, alone = timed.cycles
        self.ddr_busy_cycles = timed.ddr_busy_cycles[0]
        self._launch_cycles = chip["sync.launch_cycles"] * log.launched
        self._barrier_cycles = chip["sync.barrier_cycles"] * max(len(log.phases) - 1, 0)
        self.lanes = dict(zip(LANE.names or (), zip(*timed.lanes(0).tolist(), strict=True), strict=True))
        """Each field of `LANE`, by rank."""
        self.ddr_bytes = sum(self.lanes["ddr_read_bytes"]) + sum(self.lanes["ddr_write_bytes"])
        self.low_and_high = self._enclosing(at_ends)
        contiguous = min(contiguous, self.cycles)
        self.losses = self.cycles - contiguous, max(contiguous - alone, 0)
        """The cycles lost to inefficient access, and then those lost to sharing a memory."""
        self.limits = {
            "ddr": self.ddr_busy_cycles,
            "dma": max(self.lanes["channel_cycles"]),
            "compute": max(self.lanes["compute_cycles"]),
            "sync": self.sync_cycles(len(log.cores)),
        }
        """The cycles that each resource needs. The largest bounds the run."""

    def _time(self, cases: Sequence[tuple[Rates, int]]) -> Timings:
        return Timings(self.log, cases, self.background_gbps / self.chip["ddr.peak_gbps"])

    def _enclosing(self, ends: Iterable[int]) -> tuple[int, int]:
        """Faster parts can line up worse, so the ends need not enclose the estimate by themselves."""
        every = self.cycles, *ends
        return min(every), max(every)

    def sync_cycles(self, cores: int) -> float:
        """What launch and barriers cost on that many cores."""
        return self._launch_cycles * cores + self._barrier_cycles * (cores > 1)

    @property
    def floor_cycles(self) -> int:
        chip = self.chip
        at_peak = self.ddr_bytes / chip["ddr.peak_gbps"] * chip["core.clock_ghz"]
        at_channels = sum(self.lanes["dma_bytes"]) / (len(self.log.cores) * chip["dma.bytes_per_cycle"])
        return math.ceil(max(at_peak, at_channels) - 1e-6)

    @property
    def bound(self) -> str:
        return max(self.limits, key=self.limits.__getitem__) if self.cycles else "sync"

    def spans(self, groups: Sequence[Group]) -> list[tuple[int, int]]:
        """For each group of figures, the cycles with them at their best and at their worst."""
        ends = [_ends(self.chip, group) for group in groups]
        cycles = iter(self._time([case for cases in ends for case in cases]).cycles)
        return [self._enclosing(islice(cycles, len(cases))) for cases in ends]

    def most_uncertain(self) -> tuple[str, int, int] | None:
        """The figure whose own range moves the cycles most, with the cycles at its two ends.

        A group of figures moves them at least as much as any one member, so a best-first search that starts with
        the likeliest figures seldom has to try the others singly.
        """
        if self.low_and_high[0] == self.low_and_high[1]:
            return None
        order = _suspects(self.chip, tuple(sorted(self.limits, key=self.limits.__getitem__, reverse=True)))
        heap: list[tuple[int, int, Group, int, int]] = []
        groups = [group for group in (order[:1], order[1:2], order[2:]) if group]
        while True:
            for group, (low, high) in zip(groups, self.spans(groups), strict=True):
                heapq.heappush(heap, (low - high, len(group), group, low, high))
            _, size, group, low, high = heapq.heappop(heap)
            if size == 1:
                return group[0], low, high
            groups = [group[:1], group[1 : size // 2 + 1], group[size // 2 + 1 :]][: min(size, 3)]


@lru_cache(maxsize=1024)
def _ends(chip: Chip, group: Group) -> list[tuple[Rates, int]]:
    """The group's best and worst rates, less an end at which the chip already is."""
    moved = [worst for worst in (False, True) if any(uncertain(chip)[name][worst] != chip[name] for name in group)]
    return [(rates_at(chip, group, worst), ACTUAL) for worst in moved]


@lru_cache(maxsize=256)
def _suspects(chip: Chip, resources: Group) -> Group:
    """The uncertain figures, those of the busiest resource first."""
    prefixes = [prefix for resource in resources for prefix in _SUSPECTS[resource]]
    return tuple(
        dict.fromkeys(name for prefix in (*prefixes, "") for name in uncertain(chip) if name.startswith(prefix))
    )
