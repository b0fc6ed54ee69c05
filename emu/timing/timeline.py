"""A log timed on one set of rates, or on several at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.events import DDR, STORE, Log
from emu.jit import threads
from emu.timing import engine
from emu.timing.lane import ACTUAL, LANE
from emu.timing.rates import RATES, Rates

_NO_CURVE = np.empty((0, 2))
_WORTH_THREADS_EVENTS = 500
_MOST_THREADS_EVENTS = 2**25
"""Each thread keeps two times for each event."""


class Timeline(NamedTuple):
    cycles: int
    lanes: NDArray[np.void]
    """By rank, each core's totals: see `LANE`."""
    ddr_busy_cycles: float
    times: NDArray[np.int64]
    """By event, its first cycle and one past its last. A DMA's span starts with its set-up; a wait's is the stall."""
    edges: NDArray[np.int64]
    """By phase and rank: when the core started, when it ran out of events, and when its last DMA was done.

    Between the last two it waits on DMA. After them it is at the barrier until the next phase starts, or idle.
    """
    curve: NDArray[np.float64]
    """If asked for: rows of a cycle, and the bytes a cycle that this run moves in DDR from then to the next row."""


class Timings:
    """One log, timed for each pair of rates and mode."""

    def __init__(
        self,
        log: Log,
        cases: Sequence[tuple[Rates, int]],
        background_share: float,
        curve: NDArray[np.float64] = _NO_CURVE,
    ) -> None:
        """`background_share` is of DDR's peak: a slower DDR slows the other cores too."""
        events, cores, workers = log.events, len(log.cores), 1
        if len(events) >= _WORTH_THREADS_EVENTS:
            workers = min(threads.available(), len(cases), _MOST_THREADS_EVENTS // len(events))
        figures = np.array([rates for rates, _ in cases])
        modes = np.array([mode for _, mode in cases], np.int64)
        self._state = np.zeros((len(cases), engine.state_words(cores)), np.int64)
        self._cores = cores
        self.times = np.empty((workers, len(events), 2), np.int64)
        self.edges = np.empty((workers, len(log.phases), cores, 3), np.int64)
        cycles, busy = np.empty(len(cases), np.int64), np.empty(len(cases))
        run = events, log.bounds, log.launched, 1 - background_share
        engine.replay(figures, modes, *run, self._state, self.times, self.edges, curve, cycles, busy)
        self.cycles: list[int] = cycles.tolist()
        self.ddr_busy_cycles: list[float] = busy.tolist()

    def lanes(self, case: int) -> NDArray[np.void]:
        return np.frombuffer(self._state[case], LANE, self._cores)


def time_log(log: Log, rates: Rates, background_gbps: float = 0.0, *, with_curve: bool = False) -> Timeline:
    curve = _NO_CURVE
    if with_curve:
        curve = np.empty((2 * np.count_nonzero((log.events["kind"] <= STORE) & (log.events["region"] == DDR)), 2))
    share = background_gbps / rates.view(RATES)[0]["ddr_peak_gbps"]
    timed = Timings(log, [(rates, ACTUAL)], share, curve)
    return Timeline(timed.cycles[0], timed.lanes(0), timed.ddr_busy_cycles[0], timed.times[0], timed.edges[0], curve)
