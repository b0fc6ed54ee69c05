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
from emu.log.events import DDR, L2, REGIONS, SMC
from emu.timing import agenda, ddr, sync
from emu.timing.agenda import ENDS, NEVER, NODE
from emu.timing.lane import LANE, advance, round_up
from emu.timing.rates import RATES
from emu.timing.sharing import MEMORY, SIDE, count_in, ddr_load, due_of, pass_time, start_phase, take_load

_REGIONS = len(REGIONS)
_SETTING_UP = L2
"""Each shared memory has an agenda of its flows. L2 needs none, so its place holds the DMAs that are setting up."""
_APART_BYTES = 256  # between the states that two threads write


@inlined
def _rebalance(
    rates: Any, dram: ddr.Dram, memory: Any, sides: Any, flows: Any, lane: Any, sign: int, now: float, crowding: float
) -> None:
    """After the lane's DMA has joined a memory's flows (`sign` 1) or left them (-1)."""
    reads, writes = sides[0], sides[1]
    count_in(sides[lane["store"]], lane, sign)
    if lane["memory"] == DDR:
        load = ddr_load(rates, reads, writes, dram.turnaround) * crowding
    else:
        load = reads["bus"] + writes["bus"]
    take_load(memory, now, load, agenda.first_due(flows))


@routine
def _flow(
    rates: Any, events: Any, tallies: Any, crowds: Any, lanes: Any, memories: Any, sides: Any, agendas: Any, times: Any,
    curve: Any, points: int, ddr_share: float, mode: int,
) -> int:  # fmt: skip
    """Runs one phase's DMA queues dry. Returns how many points of `curve` are written.

    A point is a cycle, and the bytes that DMAs moved in DDR since the point before.
    """
    dram, setting_up = ddr.dram_of(rates), agendas[_SETTING_UP]
    crowding, rate = 1 / ddr_share, 0.0
    start_phase(memories[DDR], rates["ddr_queue_bursts"] * dram.burst_cycles)
    start_phase(memories[SMC], 0.0)
    for rank in range(lanes.size):
        agenda.add(setting_up, rank, advance(rates, dram, events, tallies, crowds, lanes[rank], times, mode))
    while True:
        region = SMC if memories[SMC]["next_end"] < memories[DDR]["next_end"] else DDR
        now = memories[region]["next_end"]
        if agenda.first_due(setting_up) < now:
            now, starting = agenda.first_due(setting_up), agenda.take_first(setting_up)
            lane = lanes[starting]
            region = lane["memory"]
            memory, flows = memories[region], agendas[region]
            progress = pass_time(memory, now)
            agenda.add(flows, starting, due_of(memory, lane, agenda.last_due(flows)))
            _rebalance(rates, dram, memory, sides[region], flows, lane, 1, now, crowding)
        elif now < NEVER:
            memory, flows = memories[region], agendas[region]
            progress = pass_time(memory, now)
            memory["clock"], ending = agenda.first_due(flows), agenda.take_first(flows)
            lane = lanes[ending]
            _rebalance(rates, dram, memory, sides[region], flows, lane, -1, now, crowding)
            times[lane["current"], 1] = lane["queued"] = round_up(now)
            lane["current"] += 1
            agenda.add(setting_up, ending, advance(rates, dram, events, tallies, crowds, lane, times, mode))
        else:
            return points
        if points < len(curve) and region == DDR:
            curve[points, 0], curve[points, 1] = now, rate * progress
            rate = sides[DDR, 0]["rate"] + sides[DDR, 1]["rate"]
            points += 1


def state_words(cores: int) -> int:
    shared = MEMORY.itemsize + 2 * SIDE.itemsize + (cores + ENDS) * NODE.itemsize
    return (cores * LANE.itemsize + _REGIONS * shared + _APART_BYTES) // 8


@routine
def _replay_one(
    figures: Any, mode: int, events: Any, tallies: Any, crowds: Any, bounds: Any, launched: bool, ddr_share: float,
    state: Any, times: Any, edges: Any, curve: Any,
) -> tuple[int, float]:  # fmt: skip
    rates, count = view(address_of(figures), 1, RATES)[0], bounds.shape[1]
    lanes = view(address_of(state), count, LANE)
    memories = view(end_of(lanes), _REGIONS, MEMORY)
    sides = view(end_of(memories), (_REGIONS, 2), SIDE)
    agendas = view(end_of(sides), (_REGIONS, count + ENDS), NODE)
    for region in range(_REGIONS):
        memories[region]["next_end"], memories[region]["speed"] = NEVER, 1.0
        agenda.clear(agendas[region])
    now = sync.launch_cycles(rates, count, launched)
    points = 0
    for phase in range(len(bounds) - 1):
        if phase:
            now += sync.barrier_cycles(rates, count)
        for rank in range(count):
            lane = lanes[rank]
            lane["barrier_cycles"] += now - lane["clock"] if phase else 0
            lane["clock"] = lane["queued"] = edges[phase, rank, 0] = now
            lane["first"], lane["stop"] = bounds[0, rank], bounds[phase + 1, rank]
            lane["next"] = lane["current"] = bounds[phase, rank]
        points = _flow(
            rates, events, tallies, crowds, lanes, memories, sides, agendas, times, curve, points, ddr_share, mode
        )
        for rank in range(count):
            lane = lanes[rank]
            done = max(lane["clock"], lane["queued"])  # a phase's end waits for the core's DMA
            edges[phase, rank, 1], edges[phase, rank, 2] = lane["clock"], done
            lane["dma_wait_cycles"] += done - lane["clock"]
            lane["clock"] = done
            now = max(now, done)
    return now, memories[DDR]["busy_cycles"]


@threads.Parallel
def replay(
    figures: NDArray[np.float64],
    modes: NDArray[np.int64],
    events: NDArray[np.void],
    tallies: NDArray[np.void],
    crowds: NDArray[np.void],
    bounds: NDArray[np.int64],
    launched: bool,
    ddr_share: float,
    states: NDArray[np.int64],
    times: NDArray[np.int64],
    edges: NDArray[np.int64],
    curve: NDArray[np.float64],
    cycles: NDArray[np.int64],
    ddr_busy_cycles: NDArray[np.float64],
) -> None:
    """Times the log for each row of `figures` and `modes`. Each worker has one of `times` and of `edges`."""
    before = threads.limit(len(times))
    for worker in numba.prange(len(times)):
        for case in range(wide(worker), len(modes), len(times)):
            cycles[case], ddr_busy_cycles[case] = _replay_one(
                figures[case],
                modes[case],
                events,
                tallies,
                crowds,
                bounds,
                launched,
                ddr_share,
                states[case],
                times[worker],
                edges[worker],
                curve,
            )
    threads.restore(before)
