"""What each loop of a run cost, as written and tuned, and to which lines that is due."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.chips import Chip
from emu.log.events import Log
from emu.log.loops import CLOSE_TRIPS, ENTRIES, TRIPS, LoopGraph
from emu.timing import compute
from emu.timing.rates import Rates, rates_at, uncertain
from emu.timing.schedule import AS_WRITTEN, Schedule, compiler_of, schedule_of
from emu.timing.scheduler import Change, Compiler, Interval

COUNTER_SUMS = np.dtype(
    [(name, np.float64) for name in ("count", "billed_cycles", "tuned_cycles")]
    + [(name, np.int64) for name in ("tuned_limit", "is_c")]
)
_OF_OBSTACLES = {"call": "call", "inner loop": "overhead", "branches": "branch", "size": "scalar", "no loop": "scalar"}
_OF_DEPENDENCES = {"alias": "alias", "exit": "branch"}


class CounterSums(NamedTuple):
    """Of one of a graph's counters, over all cores."""

    count: float  # type: ignore[assignment]
    billed_cycles: float
    """Its schedule's, where those were the price."""
    tuned_cycles: float
    """Those of the piece that it counts."""
    tuned_limit: int
    is_c: int


@dataclass(eq=False)
class LoopRun:
    """All the trips of one loop. Its cycles leave out its inner loops, and functions that count their own."""

    graph: LoopGraph
    chip: Chip
    counters: dict[int, CounterSums]
    stall_cycles: float = 0
    """Of its accesses outside L2."""

    def count(self, counter: int) -> float:
        return self.counters[counter].count if counter in self.counters else 0

    @cached_property
    def is_c(self) -> bool:
        return any(each.is_c for each in self.counters.values())

    @cached_property
    def schedule(self) -> Schedule:
        return schedule_of(self.graph, _compiler_for(self.chip), AS_WRITTEN)

    @cached_property
    def cycles(self) -> float:
        """What the run pays for it."""
        return sum(max(each.billed_cycles, each.tuned_cycles) for each in self.counters.values())

    def cycles_with(self, change: Change, rates: Rates | None = None, starts: bool = True) -> float:
        """As written, or as it would be after a change. Unless it loses work, it is no quicker than tuned."""
        schedule = schedule_of(self.graph, _compiler_for(self.chip) if rates is None else compiler_of(rates), change)
        factor = self.chip[compute.C_AS_WRITTEN] if self.is_c else 1
        scheduled, tuned = defaultdict[int, float](float), defaultdict[int, float](float)
        for counter, sums in self.counters.items():
            piece = ENTRIES if counter == ENTRIES else TRIPS
            scheduled[piece] += sums.count * schedule.cycles.get(counter, 0) * factor
            tuned[piece] += 0 if change.without_calls else sums.tuned_cycles
        return sum(max(scheduled[piece], tuned[piece]) for piece in ((TRIPS, ENTRIES) if starts else (TRIPS,)))

    @cached_property
    def cycles_per_trip(self) -> float:
        return self.cycles_with(AS_WRITTEN, starts=False) / self.count(TRIPS)

    @cached_property
    def tuned_cycles_per_trip(self) -> float:
        return sum(sums.tuned_cycles for each, sums in self.counters.items() if each != ENTRIES) / self.count(TRIPS)

    @cached_property
    def interval(self) -> Interval | None:
        """Of the copy that ran most trips, if it has two."""
        ran_close = self.count(CLOSE_TRIPS) > self.count(TRIPS) / 2
        return (self.schedule.interval_when_close if ran_close else None) or self.schedule.interval

    @cached_property
    def is_as_quick_as_tuned(self) -> bool:
        """Then it is not its schedule that bounds it."""
        return self.interval is not None and self.interval.cycles < 0.99 * self.tuned_cycles_per_trip

    @cached_property
    def limit(self) -> str:
        if self.is_as_quick_as_tuned:
            return compute.LIMITS[self.counters[TRIPS].tuned_limit]
        return self._limit_of(self.interval)

    def _limit_of(self, interval: Interval | None) -> str:
        if not interval:
            return _OF_OBSTACLES[self.graph.obstacle]
        if interval.dependence:
            return _OF_DEPENDENCES.get(interval.dependence.kind, "recurrence")
        return {"D": "memory", "M": "multiplier"}.get(interval.units, "adder")

    def blame(self) -> Iterator[tuple[int, str, float]]:
        """Shares out the cycles that its schedule was billed, as a site, a limit and cycles."""
        schedule, operations = self.schedule, self.graph.operations
        for counter, sums in self.counters.items():
            if not sums.billed_cycles:
                continue
            steps = schedule.steps.get(counter, [])
            limit = self._limit_of(schedule.interval_when_close if counter == CLOSE_TRIPS else schedule.interval)
            if not (total := sum(step.cycles for step in steps)):
                yield self.graph.site, "overhead", sums.billed_cycles
            for index, cycles in steps if total else ():
                operation = operations[index]
                own_limit = "scalar" if operation.kind == "call" else limit
                yield operation.site or self.graph.site, own_limit, sums.billed_cycles * cycles / total

    def spreads(self) -> Iterator[tuple[str, float]]:
        """The uncertain figures that its schedule reads, each with the cycles between its two ends."""
        measures = {each for operation in self.graph.operations for each in (operation.latency, operation.work)}
        prices = [compute.PRICES[each] for each in ("lone_access", *measures) if each in compute.PRICES]
        read = {figure for price in prices for figure in price[1:]} | set(compute.RULES)
        for figure in filter(read.__contains__, uncertain(self.chip)) if self.is_c else ():
            best, worst = (self.cycles_with(AS_WRITTEN, rates_at(self.chip, (figure,), end)) for end in (False, True))
            yield figure, abs(worst - best)


@lru_cache(maxsize=64)
def _compiler_for(chip: Chip) -> Compiler:
    return compiler_of(rates_at(chip))


def runs_of(log: Log, chip: Chip, sums: NDArray[np.void], stalls: Mapping[int, float]) -> list[LoopRun]:
    """The costliest first. `sums` are in the order of the log's counters, and `stalls` are cycles by site."""
    runs: dict[LoopGraph, LoopRun] = {}
    for (graph, counter), summed in zip(log.loop_counters.values(), sums.tolist(), strict=True):
        if graph not in runs:
            runs[graph] = LoopRun(graph, chip, {})
        runs[graph].counters[counter] = CounterSums(*summed)
    unclaimed = dict(stalls)
    for run in sorted(runs.values(), key=lambda run: -run.count(TRIPS)) if stalls else ():
        run.stall_cycles = sum(unclaimed.pop(each.site, 0) for each in run.graph.operations if each.units == "D")
    return sorted(runs.values(), key=lambda run: -run.cycles - run.stall_cycles)
