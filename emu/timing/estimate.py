"""An estimate that explains itself, by timing the same log again under other assumptions."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.chips import Chip
from emu.log.events import Log
from emu.log.loops import LoopGraph
from emu.timing import compute
from emu.timing.cache_advice import CacheUse
from emu.timing.compute import C_AS_WRITTEN, PYTHON_AS_WRITTEN
from emu.timing.condensed import condense
from emu.timing.core_timeline import ACTUAL, ALONE, CONTIGUOUS, TIMES
from emu.timing.profile import Work
from emu.timing.rates import Rates, rates_at, rates_with, uncertain
from emu.timing.schedule import with_schedules
from emu.timing.scheduler import Change
from emu.timing.timeline import Timings
from emu.timing.totals import COUNTS, CYCLES, tally
from emu.timing.usage import COMPUTE_CYCLES, TRAFFIC, RunningTotals


class Estimate:
    def __init__(self, log: Log, chip: Chip, background_gbps: float) -> None:
        self.log, self.chip, self.background_gbps = log, chip, background_gbps
        self._background_share = background_gbps / chip["ddr.peak_gbps"]
        self.condensed = condensed = condense(log, rates_at(chip))
        self.work = Work(condensed, chip)
        self.caches = CacheUse(log, chip, self.work.amounts)
        rates, usage = with_schedules(condensed.distinct, rates_at(chip)[np.newaxis])[0], self.work.usage.copy()
        totals, reach, self.sync_cycles = tally(condensed, rates, _single_ends(chip), self._background_share, usage)
        """By count of cores, what launch and barriers would cost."""
        self._spans: dict[str, tuple[int, int]] = {}
        timed = self._explain(reach)
        self.totals = self._running_totals(usage, timed)
        [self.whole] = self.totals.parts([(0, len(log.phases))])
        self.limits, self.bound = self.whole.limits, self.whole.bound
        self.ddr_bytes = self.whole.traffic["ddr_read_bytes"] + self.whole.traffic["ddr_write_bytes"]

        timelines, traffic = timed.timelines(0), self.totals.usage[-1].T.round().astype(np.int64).tolist()
        self.by_core = {name: timelines[name].tolist() for name in TIMES}
        """Each core's times and totals, by rank."""
        self.by_core |= {name: totals[name].tolist() for name in COUNTS + CYCLES}
        self.by_core |= zip(TRAFFIC, traffic, strict=False)

    def _running_totals(self, usage: NDArray[np.float64], timed: Timings) -> RunningTotals:
        edges, running = timed.edges[0], np.zeros((len(usage) + 1, *usage.shape[1:]))
        np.cumsum(usage, axis=0, out=running[1:])
        running[1:, :, COMPUTE_CYCLES] = edges[:, :, 3]
        launch_cycles = int(edges[0, 0, 0]) if len(edges) else self.cycles
        barrier_cycles = (self.sync_cycles[len(self.log.cores)] - launch_cycles) // max(len(edges) - 1, 1)
        ends = [0, *edges[:, :, 2].max(axis=1).tolist()]
        return RunningTotals(running, ends, timed.ddr_busy_cycles[0].tolist(), launch_cycles, barrier_cycles)

    def _explain(self, reach: list[float]) -> Timings:
        chip = self.chip
        self.reach = dict(zip(_of_transfers(chip), reach, strict=True)) | self.work.reach()
        """By uncertain figure, how far its range can be expected to move the cycles at most."""
        self._suspects = tuple(sorted(self.reach, key=self.reach.__getitem__, reverse=True))

        batch = _batch(chip, self._suspects[:1], whole_report=True)
        timed = self._timings(batch.rates, batch.modes)
        self.cycles, contiguous, *_, alone = timed.cycles
        contiguous = min(contiguous, self.cycles)
        self.low_and_high, *spans = self._enclosing(timed, batch)
        self._spans.update(zip(self._suspects, spans, strict=False))
        self.losses = self.cycles - contiguous, max(contiguous - alone, 0)
        """The cycles lost to inefficient access, and then those lost to sharing a memory."""
        return timed

    def _timings(self, rates: NDArray[np.float64], modes: NDArray[np.int64]) -> Timings:
        return Timings(self.condensed, rates, modes, self._background_share)

    def saved_by(self, changes: Mapping[str, float], mode: int = ACTUAL) -> int:
        """The cycles that the run gains with some figures changed, or in another mode."""
        rates = rates_with(self.chip, changes) if changes else rates_at(self.chip)
        return self.cycles - self._timings(rates[np.newaxis], np.array([mode], np.int64)).cycles[0]

    def saved_by_changing(self, loop: LoopGraph, change: Change) -> int:
        """The cycles that the run gains if a loop's source says something else."""
        rates = with_schedules(self.condensed.distinct, rates_at(self.chip)[np.newaxis], {loop: change})
        return self.cycles - self._timings(rates, np.array([ACTUAL], np.int64)).cycles[0]

    def saved_by_counting(self, tallies: NDArray[np.void]) -> int:
        """The cycles that the run gains if the tallies of its distinct events are these."""
        changed = self.condensed._replace(distinct=replace(self.condensed.distinct, tallies=tallies))
        rates = with_schedules(self.condensed.distinct, rates_at(self.chip)[np.newaxis])
        return self.cycles - Timings(changed, rates, np.array([ACTUAL], np.int64), self._background_share).cycles[0]

    @property
    def cycles_as_written(self) -> int:
        if "python_schedule" not in self.work.amounts or self.chip[PYTHON_AS_WRITTEN] == 1:
            return self.cycles
        if uncertain(self.chip).get(PYTHON_AS_WRITTEN) == (0, 1):  # the search for the least sure figure times that
            return self.span(PYTHON_AS_WRITTEN)[1]
        return self.cycles - self.saved_by({PYTHON_AS_WRITTEN: 1})

    @property
    def cycles_tuned(self) -> int:
        figures = {"c_schedule": C_AS_WRITTEN, "python_schedule": PYTHON_AS_WRITTEN}
        changes = {name: 0 for measure, name in figures.items() if measure in self.work.amounts and self.chip[name]}
        return self.cycles - self.saved_by(changes) if changes else self.cycles

    @property
    def floor_cycles(self) -> int:
        chip = self.chip
        at_peak = self.ddr_bytes / chip["ddr.peak_gbps"] * chip["core.clock_ghz"]
        at_channels = sum(self.by_core["dma_bytes"]) / (len(self.log.cores) * chip["dma.bytes_per_cycle"])
        return math.ceil(max(at_peak, at_channels, self.work.arithmetic_cycles) - 1e-6)

    def span(self, figure: str) -> tuple[int, int]:
        """The cycles with one figure at its best and at its worst."""
        if figure not in self._spans:
            batch = _batch(self.chip, (figure,), whole_report=False)
            self._spans[figure] = self._enclosing(self._timings(batch.rates, batch.modes), batch)[0]
        return self._spans[figure]

    def most_uncertain(self) -> tuple[str, int, int] | None:
        """The figure whose own range moves the cycles most, with the cycles at its two ends.

        Figures are timed in order of reach, until none that is left could move them more.
        """
        if self.low_and_high[0] == self.low_and_high[1]:
            return None
        widest, (low, high) = self._suspects[0], self.span(self._suspects[0])
        for figure in self._suspects[1:]:
            if self.reach[figure] <= high - low:
                break
            span = self.span(figure)
            if span[1] - span[0] > high - low:
                widest, (low, high) = figure, span
        return widest, low, high

    def _enclosing(self, timed: Timings, batch: _Batch) -> list[tuple[int, int]]:
        """Faster parts can line up worse, so two ends need not enclose the estimate by themselves."""
        ends = [(self.cycles, *timed.cycles[cases]) for cases in batch.ends]
        return [(min(cycles), max(cycles)) for cycles in ends]


class _Batch(NamedTuple):
    rates: NDArray[np.float64]
    modes: NDArray[np.int64]
    ends: list[slice]
    """For each group of figures, its cases."""


@lru_cache(maxsize=1024)
def _batch(chip: Chip, figures: tuple[str, ...], whole_report: bool) -> _Batch:
    """Each figure at its best and at its worst, less an end at which the chip already is.

    For a whole report, these follow the run itself, CONTIGUOUS and the ends of all figures together. ALONE comes last.
    """
    ranges, nominal = uncertain(chip), rates_at(chip)
    cases: list[tuple[Rates, int]] = []
    groups, ends = [(figure,) for figure in figures], list[slice]()
    if whole_report:
        cases += [(nominal, ACTUAL), (nominal, CONTIGUOUS)]
    for group in [tuple(ranges), *groups] if whole_report else groups:
        moved = [worst for worst in (False, True) if any(ranges[name][worst] != chip[name] for name in group)]
        ends.append(slice(len(cases), len(cases) + len(moved)))
        cases += [(rates_at(chip, group, worst), ACTUAL) for worst in moved]
    if whole_report:
        cases.append((nominal, ALONE))
    rates, modes = zip(*cases, strict=True)
    return _Batch(np.array(rates), np.array(modes, np.int64), ends)


@lru_cache(maxsize=64)
def _of_transfers(chip: Chip) -> list[str]:
    return [figure for figure in uncertain(chip) if figure not in compute.FIGURES]


@lru_cache(maxsize=64)
def _single_ends(chip: Chip) -> NDArray[np.float64]:
    ends = [[rates_at(chip, (figure,), worst) for worst in (False, True)] for figure in _of_transfers(chip)]
    return np.array(ends).reshape(len(ends), 2, len(rates_at(chip)))
