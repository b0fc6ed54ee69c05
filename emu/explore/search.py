"""Looks for the quickest tiling on one mask, with a bounded amount of work."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from emu.errors import EmuError, KernelFault
from emu.explore.grid import Choices
from emu.explore.study import Bench, Knobs
from emu.explore.timing_job import BufferPool, TimingJob
from emu.runtime.report import Report
from emu.runtime.tiling import SCHEDULES, Tiling

# Work is counted, not timed, so that every host finds the same tiling. Its unit is a byte moved.
_RUN_WORK = 3_000_000
_EVENT_WORK = 2_000
_MOST_EVENTS = 2**18
_LEAST_TILE_BYTES = 64
_CLOSE = 1.02
_HOPELESS = 1.5
"""Once smaller tiles are this much slower than the best, and getting slower, their set-up has taken over."""


class Trial(NamedTuple):
    asked: Tiling
    report: Report
    knobs: Knobs = ()

    @property
    def tiling(self) -> Tiling:
        """The tiling that ran, with the fields that the operator chose."""
        return Tiling(**self.report.tiling) if self.report.tiling else self.asked


@dataclass
class RunCounter:
    """Counts the runs of all the searches of one tuning."""

    progress: Callable[[int, int | None], None] | None = None
    runs: int = 0

    def tick(self) -> None:
        self.runs += 1
        if self.progress:
            self.progress(self.runs, None)


class Search:
    """Best first: it tries what differs in one field from the quickest tiling whose neighbours it has not tried."""

    def __init__(self, bench: Bench, core_mask: int, choices: Choices, counter: RunCounter) -> None:
        self.trials: dict[Tiling, Trial] = {}
        """The trials, keyed by the tiling that ran."""
        self.refusal: EmuError | None = None
        self.work = 0
        self._bench, self._core_mask, self._counter = bench, core_mask, counter
        self._seen: dict[Tiling, Trial | None] = {}
        self._ignored: dict[str, Any] = {}
        self._expanded: set[Tiling] = set()
        self._pool = BufferPool(bench.spare_arrays)
        self._given_sizes = sorted(filter(None, choices.tile_bytes))
        self._open = Choices(
            choices.tile_bytes,
            _or_else(choices.schedule, SCHEDULES[: core_mask.bit_count()]),  # one core has one order
            _or_else(choices.buffers, (2, 1)),
            _or_else(choices.algorithm, bench.operator.algorithms or (None,)),
        )
        self._start = choices.first

    @property
    def best(self) -> Trial:
        """The fastest trial. Among equals, it is the one that was tried first."""
        return min(self.trials.values(), key=_cycles)

    def attempt(self, tiling: Tiling) -> Trial | None:
        """Runs a tiling once. Returns None if it is refused or overflows L2. Any other fault ends the search."""
        if tiling not in self._seen and (heeded := replace(tiling, **self._ignored)) != tiling:
            self._seen[tiling] = self.attempt(heeded)
        if tiling not in self._seen:
            self._seen[tiling] = None
            try:
                run = self._bench.run(self._core_mask, tiling, partial(TimingJob, self._pool))
            except EmuError as error:
                if isinstance(error, KernelFault) and error.kind != "l2-overflow":
                    raise
                self.refusal = self.refusal or error
                return None
            moved = run.report.ddr_read_bytes + run.report.ddr_write_bytes
            self.work += _RUN_WORK + moved + _EVENT_WORK * len(run.log.events)
            self._counter.tick()
            if ignored := [name for name in run.ignored if not vars(self._start)[name]]:
                self._ignored |= dict.fromkeys(ignored)  # the search set these, so the user needs no warning of them
                run.report.warnings = [
                    each for each in run.report.warnings if each not in map(run.ignored.get, ignored)
                ]
            trial = Trial(replace(tiling, **self._ignored), run.report, self._bench.knobs)
            trial = self.trials.setdefault(trial.tiling, trial)
            self._seen |= dict.fromkeys((tiling, replace(tiling, **self._ignored), trial.tiling), trial)
        return self._seen[tiling]

    def explore(self, budget: float) -> None:
        """With a budget of infinity, it tries every tiling of the grid."""
        if self.attempt(self._start) and budget < math.inf:
            self._pool.most_events = min(self._pool.most_events, _MOST_EVENTS + 2 * self._pool.declared_events)
        if self.trials and self.best.report.tiling is None:
            return  # the operator takes no tiling
        for algorithm in self._open.algorithm:
            self.attempt(replace(self._start, algorithm=algorithm))
        if budget == math.inf or not self.trials:
            for tiling in replace(self._open, tile_bytes=list(self._sizes(2))).tilings():
                self.attempt(tiling)
            return
        for tiling in self._steps(budget):
            if self.work >= budget:
                break
            self.attempt(tiling)

    def try_schedules(self) -> None:
        """Tries the other schedules on the best tiling so far."""
        best = self.best
        for schedule in self._open.schedule:
            if best.report.tiling and schedule != best.tiling.schedule:
                self.attempt(replace(best.asked, schedule=schedule))

    def _steps(self, budget: float) -> Iterator[Tiling]:
        yield from self._variations(self.best.tiling)
        # Of near equals, the operator's own choice is the likeliest to hold up at other sizes.
        leader = next(t for t, trial in self.trials.items() if _cycles(trial) <= _CLOSE * _cycles(self.best))
        for schedule in sorted(self._open.schedule, key=lambda schedule: schedule != leader.schedule):
            for buffers in self._open.buffers:  # one buffer has a best size of its own, often far smaller
                yield from self._all_sizes(replace(leader, schedule=schedule, buffers=buffers))
        while self.work < 0.75 * budget and (fresh := self.trials.keys() - self._expanded):
            tiling = min((t for t in self.trials if t in fresh), key=lambda t: _cycles(self.trials[t]))
            self._expanded.add(tiling)
            yield from self._variations(tiling)
            yield from _near(tiling, self._sizes(2), 2)
        polished = None
        while (
            polished != self.best.tiling
        ):  # a size between those of the coarse scan may share the tiles out more evenly
            polished = self.best.tiling
            yield from self._variations(polished)
            yield from _near(polished, self._sizes(8), 4)

    def _variations(self, tiling: Tiling) -> Iterator[Tiling]:
        for name in ("schedule", "buffers", "algorithm"):
            yield from (replace(tiling, **{name: value}) for value in getattr(self._open, name))

    def _all_sizes(self, tiling: Tiling) -> Iterator[Tiling]:
        """Yields the tiling at each size from the largest down, since a plateau can hide a better size beyond it."""
        last = math.inf
        for size in reversed(self._sizes(1)):
            yield (sized := replace(tiling, tile_bytes=size))
            if trial := self._seen[sized]:
                if _cycles(trial) > max(last, _HOPELESS * _cycles(self.best)) and size < (tiling.tile_bytes or 0):
                    return
                last = _cycles(trial)

    def _sizes(self, per_octave: int) -> list[int]:
        if self._given_sizes:
            return self._given_sizes
        octaves = (_LEAST_TILE_BYTES << shift for shift in range(self._bench.chip.l2_free_bytes.bit_length()))
        sizes = (low + low * step // per_octave for low, step in itertools.product(octaves, range(per_octave)))
        moved = max((_moved_bytes(trial.report) for trial in self.trials.values()), default=math.inf)
        return [size for size in sizes if size <= min(self._bench.chip.l2_free_bytes, 2 * max(moved, 64))]


def _or_else(given: list[Any], everything: Any) -> list[Any]:
    return list(everything) if None in given else given


def _cycles(trial: Trial) -> int:
    return trial.report.cycles


def _moved_bytes(report: Report) -> float:
    return max(report.effective_gbps, report.bandwidth_gbps) * report.seconds * 1e9


def _near(tiling: Tiling, sizes: list[int], reach: int) -> Iterator[Tiling]:
    own = tiling.tile_bytes or 0
    larger, smaller = [size for size in sizes if size > own], [size for size in reversed(sizes) if size < own]
    for pair in itertools.zip_longest(larger[:reach], smaller[:reach]):
        yield from (replace(tiling, tile_bytes=size) for size in pair if size)
