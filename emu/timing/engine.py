"""The event engine: replays each core's log against the DMA queues and the memories that they share.

A core runs ahead until it waits for a DMA. A DMA sets up, then flows. Flows in one memory slow down together when
their load passes 1, so each memory keeps a clock of its own, on which every flow takes just the time that it would
take alone. Time moves from one DMA's start or end to the next.
"""

from __future__ import annotations

import math
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from emu.core.elements import wide
from emu.events import CHARGE, COMPUTE, DDR, L2, SMC, STORE, WAIT
from emu.jit import threads
from emu.jit.decorators import inlined, routine
from emu.jit.pointers import address_of, view
from emu.timing import ddr
from emu.timing.rates import RATES

ACTUAL, CONTIGUOUS, ALONE = range(3)
"""What to time: the run; the run if no DMA wasted a burst or a page; and that, if no DMA had to share a memory."""

_IDLE, _SETUP, _FLOWING = range(3)
_NEVER = math.inf
_EPSILON = 1e-6

# A flow's loads, as shares of its time alone. A memory holds their sums.
_LOADS = ("bus", "collision", "opening", "bank", "bank_spread", "bank_own", "rate")
LANE = np.dtype(
    [(name, np.int64) for name in ("clock", "first", "next", "stop", "queued", "current", "state", "memory", "store")]
    + [(name, np.float64) for name in ("due", "alone", *_LOADS)]
    # Totals.
    + [(name, np.int64) for name in ("compute_cycles", "dma_wait_cycles", "barrier_cycles", "dma_bytes")]
    + [(name, np.int64) for name in ("ddr_read_bytes", "ddr_write_bytes", "loads", "stores", "worst_event")]
    + [(name, np.float64) for name in ("channel_cycles", "worst_waste")]
)
"""One core and its DMA queue."""
SIDE = np.dtype([("flows", np.int64), ("banked", np.int64)] + [(name, np.float64) for name in _LOADS])
"""The reads, or the writes, that flow in one memory."""
MEMORY = np.dtype([(name, np.float64) for name in ("clock", "stretch", "load", "busy_cycles")])
_LANE_BYTES, _SIDES_BYTES = LANE.itemsize, 6 * SIDE.itemsize
_APART_BYTES = 256  # between the states that two threads write


@inlined
def _whole(cycles: float) -> int:
    return wide(np.ceil(cycles - _EPSILON))


@inlined
def _run_ahead(rates: Any, events: Any, lane: Any, times: Any) -> None:
    """Runs the core until it waits for a DMA that is not done, or has no events left."""
    clock, at = lane["clock"], lane["next"]
    while at < lane["stop"]:
        event = events[at]
        times[at, 0] = clock
        if event["kind"] == WAIT:
            awaited = lane["first"] + event["count"] - 1
            if awaited >= lane["current"]:
                break
            stall = max(times[awaited, 1] - clock, 0)
            lane["dma_wait_cycles"] += stall
            clock += stall
        elif event["kind"] == COMPUTE:
            cycles = _whole(
                rates["core_call_cycles"]
                + event["read_bytes"] / rates["core_vector_bytes"]
                + event["written_bytes"] / rates["core_fill_bytes_per_cycle"]
                + event["count"] * rates["core_scalar_cycles"]
            )
            lane["compute_cycles"] += cycles
            clock += cycles
        elif event["kind"] == CHARGE:
            lane["compute_cycles"] += event["count"]
            clock += event["count"]
        times[at, 1] = clock
        at += 1
    lane["clock"], lane["next"] = clock, at


@inlined
def _advance(rates: Any, events: Any, lane: Any, times: Any) -> None:
    """With the queue free from `lane.queued` on: lets the core go on, and sets up its next DMA."""
    at = lane["current"]
    while at < lane["stop"] and events[at]["kind"] > STORE:
        at += 1
    lane["current"] = at
    _run_ahead(rates, events, lane, times)
    lane["memory"] = L2  # whose clock is the real one
    if at == lane["stop"]:
        lane["state"], lane["due"] = _IDLE, _NEVER
    else:
        times[at, 0] = max(times[at, 0], lane["queued"])
        lane["state"], lane["due"] = _SETUP, times[at, 0] + rates["dma_setup_cycles"]


@inlined
def _price(rates: Any, dram: ddr.Dram, event: Any, lane: Any, mode: int) -> None:
    """Works out how long the DMA would flow alone, and the loads that it would put on its memory meanwhile."""
    rows, row_bytes, store = wide(event["rows"]), wide(event["row_bytes"]), event["kind"] == STORE
    nbytes = rows * row_bytes
    need = ddr.Demand(0.0, 0.0, 0.0, 0.0, 0.0)
    if event["region"] == SMC:
        need = ddr.Demand(nbytes / rates["smc_peak_gbps"] * rates["core_clock_ghz"], 0.0, 0.0, 0.0, 0.0)
    elif event["region"] == DDR:
        useful = nbytes / dram.burst_bytes * dram.burst_cycles
        need = ddr.demand(rates, dram, event["offset"], rows, row_bytes, abs(event["stride"]), store)
        if mode != ACTUAL:
            need = ddr.Demand(useful, 0.0, 0.0, 0.0, need.dwell)
        waste = max(need.bus, need.opening, need.bank) - useful
        if waste > lane["worst_waste"]:
            lane["worst_waste"], lane["worst_event"] = waste, lane["current"]
        lane["ddr_write_bytes"] += nbytes if store else 0
        lane["ddr_read_bytes"] += 0 if store else nbytes

    alone = max(nbytes / rates["dma_bytes_per_cycle"], need.bus, need.opening, need.bank)
    speed = 1 / alone
    bank, spread = need.bank * speed, need.crowded_bank * speed
    lane["alone"], lane["memory"], lane["store"], lane["rate"] = alone, event["region"], store, nbytes * speed
    lane["bus"], lane["opening"], lane["collision"] = (
        need.bus * speed,
        need.opening * speed,
        need.bus * speed * need.dwell,
    )
    lane["bank"], lane["bank_spread"], lane["bank_own"] = bank, spread, bank * (bank - spread)
    lane["dma_bytes"] += nbytes
    lane["stores"] += store
    lane["loads"] += not store
    lane["channel_cycles"] += rates["dma_setup_cycles"] + alone


@inlined
def _count_in(side: Any, lane: Any, sign: int) -> None:
    side["flows"] += sign
    keep = 1.0 if side["flows"] else 0.0  # no rounding error outlives the last flow
    side["bus"] = keep * (side["bus"] + sign * lane["bus"])
    side["collision"] = keep * (side["collision"] + sign * lane["collision"])
    side["opening"] = keep * (side["opening"] + sign * lane["opening"])
    side["rate"] = keep * (side["rate"] + sign * lane["rate"])
    if lane["bank"]:
        side["banked"] += sign
        keep = 1.0 if side["banked"] else 0.0
        side["bank"] = keep * (side["bank"] + sign * lane["bank"])
        side["bank_spread"] = keep * (side["bank_spread"] + sign * lane["bank_spread"])
        side["bank_own"] = keep * (side["bank_own"] + sign * lane["bank_own"])


@inlined
def _busiest_bank(side: Any) -> float:
    """One flow's whole load, and what each of the others adds. The heavier a flow, the likelier it is that one."""
    return side["bank_spread"] + side["bank_own"] / side["bank"] if side["bank"] > _EPSILON else 0.0


@inlined
def _ddr_load(rates: Any, reads: Any, writes: Any, turnaround: float) -> float:
    flows = reads["flows"] + writes["flows"]
    bus = reads["bus"] + writes["bus"]
    if flows > 1:
        bus += rates["ddr_collision_share"] * (reads["collision"] + writes["collision"])
    if reads["flows"]:
        bus += turnaround * writes["bus"]
    # Writes go in batches of their own, so their time in a bank does not overlap the reads'.
    return ddr.combine(bus, reads["opening"] + writes["opening"], _busiest_bank(reads) + _busiest_bank(writes), flows)


@routine
def _flow(
    rates: Any, events: Any, lanes: Any, sides: Any, memories: Any, times: Any, curve: Any, points: int, now: float,
    ddr_share: float, mode: int,
) -> int:  # fmt: skip
    """Runs one phase's DMA queues dry. Returns how many points of `curve` are written."""
    dram = ddr.dram_of(rates)
    memories[L2]["clock"] = now
    while True:
        soonest, step = 0, _NEVER
        for rank in range(lanes.size):
            memory = memories[lanes[rank]["memory"]]
            left = (lanes[rank]["due"] - memory["clock"]) * memory["stretch"]
            soonest, step = rank if left < step else soonest, left if left < step else step
        if step == _NEVER:
            return points
        step = max(step, 0.0)
        for region in range(3):
            memories[region]["clock"] += step / memories[region]["stretch"]
        memories[DDR]["busy_cycles"] += step * min(memories[DDR]["load"], 1.0)
        now = memories[L2]["clock"]

        lane = lanes[soonest]
        starting = lane["state"] == _SETUP
        if starting:
            _price(rates, dram, events[lane["current"]], lane, mode)
            lane["state"], lane["due"] = _FLOWING, memories[lane["memory"]]["clock"] + lane["alone"]
        region = lane["memory"]
        if region != L2:
            memory, reads, writes = memories[region], sides[2 * region], sides[2 * region + 1]
            _count_in(writes if lane["store"] else reads, lane, 1 if starting else -1)
            if region == DDR:
                memory["load"] = _ddr_load(rates, reads, writes, dram.turnaround) / ddr_share
            else:
                memory["load"] = reads["bus"] + writes["bus"]
            memory["stretch"] = 1.0 if mode == ALONE else max(memory["load"], 1.0)
            if region == DDR and points < len(curve):
                curve[points, 0], curve[points, 1] = now, (reads["rate"] + writes["rate"]) / memory["stretch"]
                points += 1
        if not starting:
            times[lane["current"], 1] = lane["queued"] = _whole(now)
            lane["current"] += 1
            _advance(rates, events, lane, times)


def state_words(cores: int) -> int:
    return (cores * _LANE_BYTES + _SIDES_BYTES + 3 * MEMORY.itemsize + _APART_BYTES) // 8


@routine
def _replay_one(
    figures: Any, mode: int, events: Any, bounds: Any, launched: bool, ddr_share: float, state: Any, times: Any,
    edges: Any, curve: Any,
) -> tuple[int, float]:  # fmt: skip
    rates, count = view(address_of(figures), 1, RATES)[0], bounds.shape[1]
    lanes = view(address_of(state), count, LANE)
    sides = view(address_of(state) + count * _LANE_BYTES, 6, SIDE)
    memories = view(address_of(sides) + _SIDES_BYTES, 3, MEMORY)
    for region in range(3):
        memories[region]["stretch"] = 1.0
    now = _whole(rates["sync_launch_cycles"] * count) if launched else 0
    points = 0
    for phase in range(len(bounds) - 1):
        if phase:
            now += _whole(rates["sync_barrier_cycles"]) if count > 1 else 0
        for rank in range(count):
            lane = lanes[rank]
            lane["barrier_cycles"] += now - lane["clock"] if phase else 0
            lane["clock"] = lane["queued"] = edges[phase, rank, 0] = now
            lane["first"], lane["stop"] = bounds[0, rank], bounds[phase + 1, rank]
            lane["next"] = lane["current"] = bounds[phase, rank]
            _advance(rates, events, lane, times)
        points = _flow(rates, events, lanes, sides, memories, times, curve, points, float(now), ddr_share, mode)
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
                bounds,
                launched,
                ddr_share,
                states[case],
                times[worker],
                edges[worker],
                curve,
            )
    threads.restore(before)
