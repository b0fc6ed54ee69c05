"""The event engine: replays each core's log against the memories that the cores share.

A DMA sets up, then flows. Time moves from one flow's start or end to the next.
"""

from __future__ import annotations

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from emu.compiler import threads
from emu.compiler.decorators import inlined, routine
from emu.compiler.pointers import address_of, end_of, view
from emu.core.elements import wide
from emu.log.events import DDR, L2, REGIONS, SMC, STORE
from emu.timing import ddr, event_queue, sync
from emu.timing.core_timeline import (
    AT_MISSES,
    AT_SIGNAL,
    CORE_TIMELINE,
    MISSING,
    READY,
    RUNNING,
    advance,
    price_all,
    price_misses,
    round_up,
    run_ahead,
)
from emu.timing.event_queue import ENDS, NEVER, NODE
from emu.timing.rates import RATES
from emu.timing.sharing import MEMORY, SIDE, count_in, ddr_load, due_of, pass_time, start_phase, take_load

_REGIONS = len(REGIONS)
_SETTING_UP = L2
"""Each shared memory has a queue of its flows. L2 needs none, so its place holds the DMAs that are setting up."""
_APART_BYTES = 256  # between the states that two threads write


@inlined
def _rebalance(
    rates: Any, dram: ddr.Dram, memory: Any, sides: Any, flows: Any, core: Any, sign: int, now: float, slowdown: float
) -> None:
    """After the core's DMA has joined a memory's flows (`sign` 1) or left them (-1)."""
    reads, writes = sides[0], sides[1]
    count_in(sides[core["store"]], core, sign)
    if core["memory"] == DDR:
        load = ddr_load(rates, reads, writes, dram.turnaround) * slowdown
    else:
        load = reads["bus"] + writes["bus"]
    take_load(memory, now, load, event_queue.first_due(flows))


@inlined
def _take_signal(rates: Any, events: Any, timelines: Any, core: Any, times: Any) -> bool:
    """Ends the core's wait if the time of its signal is known."""
    event = events[core["next"]]
    sender = timelines[event["tensor"]]
    sent = sender["first"] + event["count"] - 1
    if sent >= sender["next"] or (events[sent]["kind"] <= STORE and sent >= sender["current"]):
        return False
    arrival = max(times[sent, 1] + round_up(rates["sync_signal_cycles"]), core["clock"])
    core["barrier_cycles"] += arrival - core["clock"]
    core["clock"] = times[core["next"], 1] = arrival
    core["next"] += 1
    return True


@routine
def _let_go(
    rates: Any, events: Any, likes: Any, prices: Any, conflicts: Any, timelines: Any, setting_up: Any, times: Any,
    mode: int,
) -> bool:  # fmt: skip
    """Lets each core that the engine holds go on, as far as it can. Returns whether any still waits for a signal."""
    dram, cores, has_moved, waits = ddr.dram_of(rates), len(timelines) // 2, True, False
    while has_moved:
        has_moved = waits = False
        for rank in range(cores):
            core = timelines[rank]
            if core["hold"] == AT_MISSES:
                price_misses(dram, events[core["next"]], prices[likes[core["next"]]], timelines[cores + rank])
                event_queue.add(setting_up, cores + rank, float(core["clock"]))
                core["hold"] = MISSING
            elif core["hold"] == AT_SIGNAL and _take_signal(rates, events, timelines, core, times):
                core["hold"] = READY
            if core["hold"] == READY:
                core["hold"], has_moved = RUNNING, True
                if core["is_idle"]:
                    ready = advance(rates, dram, events, likes, prices, conflicts, core, times, mode)
                    event_queue.add(setting_up, rank, ready)
                else:
                    run_ahead(events, likes, prices, core, times, mode)
            waits |= core["hold"] == AT_SIGNAL
    return waits


@routine
def _flow(
    rates: Any, events: Any, likes: Any, prices: Any, conflicts: Any, timelines: Any, memories: Any, sides: Any,
    queues: Any, times: Any, curve: Any, points: int, ddr_share: float, mode: int,
) -> int:  # fmt: skip
    """Runs one phase's DMA queues dry. Returns how many points of `curve` are written.

    A point is a cycle, and the bytes that DMAs moved in DDR since the point before.
    """
    dram, setting_up = ddr.dram_of(rates), queues[_SETTING_UP]
    slowdown, rate = 1 / ddr_share, 0.0
    start_phase(memories[DDR], rates["ddr_queue_bursts"] * dram.burst_cycles)
    start_phase(memories[SMC], 0.0)
    cores, holds = len(timelines) // 2, True
    while True:
        if holds:
            holds = _let_go(rates, events, likes, prices, conflicts, timelines, setting_up, times, mode)
        region = SMC if memories[SMC]["next_end"] < memories[DDR]["next_end"] else DDR
        now = memories[region]["next_end"]
        if event_queue.first_due(setting_up) < now:
            now, starting = event_queue.first_due(setting_up), event_queue.take_first(setting_up)
            core = timelines[starting]
            region = core["memory"]
            memory, flows = memories[region], queues[region]
            progress = pass_time(memory, now)
            event_queue.add(flows, starting, due_of(memory, core, event_queue.last_due(flows)))
            _rebalance(rates, dram, memory, sides[region], flows, core, 1, now, slowdown)
        elif now < NEVER:
            memory, flows = memories[region], queues[region]
            progress = pass_time(memory, now)
            memory["clock"], ending = event_queue.first_due(flows), event_queue.take_first(flows)
            core = timelines[ending]
            _rebalance(rates, dram, memory, sides[region], flows, core, -1, now, slowdown)
            if ending < cores:
                times[core["current"], 1] = core["queued"] = round_up(now)
                core["current"] += 1
                ready = advance(rates, dram, events, likes, prices, conflicts, core, times, mode)
                event_queue.add(setting_up, ending, ready)
            else:
                core = timelines[ending - cores]
                core["compute_cycles"] += round_up(now) - core["clock"]
                core["clock"] = times[core["next"], 1] = round_up(now)
                core["next"], core["hold"] = core["next"] + 1, READY
            holds |= core["hold"] != RUNNING
        else:
            return points
        if points < len(curve) and region == DDR:
            curve[points, 0], curve[points, 1] = now, rate * progress
            rate = sides[DDR, 0]["rate"] + sides[DDR, 1]["rate"]
            points += 1


def state_words(cores: int) -> int:
    """After the cores' timelines comes one more for each, which is the flow of its own accesses to DDR."""
    shared = MEMORY.itemsize + 2 * SIDE.itemsize + (2 * cores + ENDS) * NODE.itemsize
    return (2 * cores * CORE_TIMELINE.itemsize + _REGIONS * shared + _APART_BYTES) // 8


@routine
def _replay_one(
    rates: Any, mode: int, events: Any, likes: Any, prices: Any, conflicts: Any, bounds: Any, launched: bool,
    ddr_share: float, state: Any, times: Any, edges: Any, ddr_busy_cycles: Any, curve: Any,
) -> int:  # fmt: skip
    count = bounds.shape[1]
    timelines = view(address_of(state), 2 * count, CORE_TIMELINE)
    memories = view(end_of(timelines), _REGIONS, MEMORY)
    sides = view(end_of(memories), (_REGIONS, 2), SIDE)
    queues = view(end_of(sides), (_REGIONS, 2 * count + ENDS), NODE)
    for region in range(_REGIONS):
        memories[region]["next_end"], memories[region]["speed"] = NEVER, 1.0
        event_queue.clear(queues[region])
    now = sync.launch_cycles(rates, count, launched)
    points = 0
    for phase in range(len(bounds) - 1):
        if phase:
            now += sync.barrier_cycles(rates, count)
        for rank in range(count):
            core = timelines[rank]
            core["barrier_cycles"] += now - core["clock"] if phase else 0
            core["clock"] = core["queued"] = edges[phase, rank, 0] = now
            core["first"], core["stop"] = bounds[0, rank], bounds[phase + 1, rank]
            core["next"] = core["current"] = bounds[phase, rank]
            core["hold"], core["is_idle"] = READY, True
        points = _flow(
            rates, events, likes, prices, conflicts, timelines, memories, sides, queues, times, curve, points,
            ddr_share, mode,
        )  # fmt: skip
        ddr_busy_cycles[phase + 1] = memories[DDR]["busy_cycles"]
        for rank in range(count):
            core = timelines[rank]
            done = max(core["clock"], core["queued"])  # a phase's end waits for the core's DMA
            edges[phase, rank, 1], edges[phase, rank, 2] = core["clock"], done
            edges[phase, rank, 3] = core["compute_cycles"]
            core["dma_wait_cycles"] += done - core["clock"]
            core["clock"] = done
            now = max(now, done)
    return now


@threads.Parallel
def replay(
    figures: NDArray[np.float64],
    modes: NDArray[np.int64],
    events: NDArray[np.void],
    likes: NDArray[np.uint32],
    distinct: NDArray[np.void],
    tallies: NDArray[np.void],
    conflicts: NDArray[np.void],
    bounds: NDArray[np.int64],
    launched: bool,
    ddr_share: float,
    states: NDArray[np.int64],
    prices: NDArray[np.void],
    times: NDArray[np.int64],
    edges: NDArray[np.int64],
    curve: NDArray[np.float64],
    cycles: NDArray[np.int64],
    ddr_busy_cycles: NDArray[np.float64],
) -> None:
    """Times the log for each row of `figures` and `modes`. Each worker has one row of `prices` and of `times`."""
    before = threads.limit(len(times))
    for worker in numba.prange(len(times)):
        for case in range(wide(worker), len(modes), len(times)):
            rates = view(address_of(figures[case]), 1, RATES)[0]
            price_all(rates, distinct, tallies, modes[case], prices[worker])
            cycles[case] = _replay_one(
                rates, modes[case], events, likes, prices[worker], conflicts, bounds, launched, ddr_share,
                states[case], times[worker], edges[case], ddr_busy_cycles[case], curve,
            )  # fmt: skip
    threads.restore(before)
