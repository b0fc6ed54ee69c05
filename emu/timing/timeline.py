"""A log timed on one set of rates."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.events import DDR, STORE, Log
from emu.timing import engine
from emu.timing.rates import Rates

_NO_CURVE = np.empty((0, 2))


class Timeline(NamedTuple):
    cycles: int
    lanes: NDArray[np.void]
    """By rank, each core's totals: see `engine.LANE`."""
    ddr_busy_cycles: float
    times: NDArray[np.int64]
    """By event, its first cycle and one past its last. A DMA's span starts with its set-up; a wait's is the stall."""
    edges: NDArray[np.int64]
    """By phase and rank: when the core started, when it ran out of events, and when its last DMA was done.

    Between the last two it waits on DMA. After them it is at the barrier until the next phase starts, or idle.
    """
    curve: NDArray[np.float64]
    """If asked for: rows of a cycle, and the bytes a cycle that this run moves in DDR from then to the next row."""


def time_log(
    log: Log,
    rates: Rates,
    background_gbps: float = 0.0,
    mode: int = engine.ACTUAL,
    *,
    with_curve: bool = False,
    times: NDArray[np.int64] | None = None,
) -> Timeline:
    """`times` may be an earlier timeline's, to be overwritten."""
    events, count = log.events, len(log.cores)
    lanes, sides, memories = np.zeros(count, engine.LANE), np.zeros(6, engine.SIDE), np.zeros(3, engine.MEMORY)
    times = np.empty((len(events), 2), np.int64) if times is None else times
    edges = np.empty((len(log.phases), count, 3), np.int64)
    curve = _NO_CURVE
    if with_curve:
        curve = np.empty((2 * np.count_nonzero((events["kind"] <= STORE) & (events["region"] == DDR)), 2))
    cycles = engine.replay(
        rates, events, log.bounds, log.launched, background_gbps, mode, lanes, sides, memories, times, edges, curve
    )
    return Timeline(int(cycles), lanes, float(memories[DDR]["busy_cycles"]), times, edges, curve)
