"""A log timed on one set of rates, or on several at once."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.compiler import threads
from emu.log.events import DDR, Log
from emu.timing import engine
from emu.timing.condensed import Condensed, condense, unbatched_times
from emu.timing.core_timeline import ACTUAL, CORE_TIMELINE, PRICE
from emu.timing.rates import RATES, Rates
from emu.timing.schedule import with_schedules

_NO_CURVE = np.empty((0, 2))
_WORTH_THREADS_EVENTS = 500
_MOST_THREADS_EVENTS = 2**25
"""Each thread keeps two times for each event."""


class Timeline(NamedTuple):
    cycles: int
    times: NDArray[np.int64]
    """By event, its first cycle and one past its last. A DMA's span starts with its set-up; a wait's is the stall."""
    edges: NDArray[np.int64]
    """By phase and rank: when the core started, when it ran out of events, and when its last DMA was done.

    Between the last two it waits on DMA. After them it is at the barrier until the next phase starts, or idle.
    """
    curve: NDArray[np.float64]
    """If asked for: rows of a cycle, and the bytes a cycle that this run moves in DDR from then to the next row."""


class Timings:
    """One log, timed for each row of `rates` in that row's mode."""

    def __init__(
        self,
        condensed: Condensed,
        rates: NDArray[np.float64],
        modes: NDArray[np.int64],
        background_share: float,
        curve: NDArray[np.float64] = _NO_CURVE,
    ) -> None:
        """`background_share` is of DDR's peak: a slower DDR slows the other cores too."""
        log, distinct, likes, conflicts = condensed
        events, cores, cases, workers = log.events, len(log.cores), len(modes), 1
        if len(events) >= _WORTH_THREADS_EVENTS:
            workers = min(threads.available(), cases, _MOST_THREADS_EVENTS // len(events))
        self._state = np.zeros((cases, engine.state_words(cores)), np.int64)
        self._cores = cores
        self.times = np.empty((workers, len(events), 2), np.int64)
        self.edges = np.empty((cases, len(log.phases), cores, 4), np.int64)
        """By case, those of a `Timeline`, and then how long the core has computed up to the end of that phase."""
        self.ddr_busy_cycles = np.zeros((cases, len(log.bounds)))
        """By case, up to the start of each phase and up to the end of the last."""
        cycles, prices = np.empty(cases, np.int64), np.empty((workers, len(distinct.events)), PRICE)
        engine.replay(
            with_schedules(distinct, rates), modes, events, likes, distinct.events, distinct.tallies, conflicts,
            log.bounds, log.launched, 1 - background_share,
            self._state, prices, self.times, self.edges, curve, cycles, self.ddr_busy_cycles,
        )  # fmt: skip
        self.cycles: list[int] = cycles.tolist()

    def timelines(self, case: int) -> NDArray[np.void]:
        return np.frombuffer(self._state[case], CORE_TIMELINE, self._cores)


def time_log(log: Log, rates: Rates, background_gbps: float = 0.0, *, with_curve: bool = False) -> Timeline:
    condensed, curve = condense(log, rates), _NO_CURVE
    if with_curve:
        curve = np.empty((2 * np.count_nonzero(condensed.log.events["region"] == DDR), 2))
    figures = rates.view(RATES)[0]
    share = background_gbps / figures["ddr_peak_gbps"]
    timed = Timings(condensed, rates[np.newaxis], np.array([ACTUAL], np.int64), share, curve)
    if len(curve):
        _to_rates(curve, (figures["ddr_peak_gbps"] - background_gbps) / figures["core_clock_ghz"])
    times = unbatched_times(condensed, timed.times[0], len(log.events))
    return Timeline(timed.cycles[0], times, timed.edges[0, :, :, :3], curve)


def _to_rates(curve: NDArray[np.float64], peak_bytes_per_cycle: float) -> None:
    """From the bytes before each point to the rate after it. What flows moved on credit, DDR had moved earlier."""
    cycle, spells = curve[:, 0], np.diff(curve[:, 0])
    ahead = np.cumsum(curve[:, 1]) - peak_bytes_per_cycle * cycle
    early = np.maximum.accumulate(ahead[::-1])[::-1] - ahead
    rates = np.divide(curve[1:, 1] + np.diff(early), spells, out=np.zeros_like(spells), where=spells > 0)
    curve[:, 1] = np.append(rates.clip(0, peak_bytes_per_cycle), 0)
