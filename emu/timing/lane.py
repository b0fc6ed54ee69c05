"""One core and its DMA queue, as the engine replays them: the core runs ahead until it waits for a DMA."""

from __future__ import annotations

from typing import Any

import numpy as np

from emu.core.elements import wide
from emu.events import CHARGE, COMPUTE, DDR, L2, SMC, STORE, WAIT
from emu.jit.decorators import inlined
from emu.timing import ddr
from emu.timing.agenda import NEVER

ACTUAL, CONTIGUOUS, ALONE = range(3)
"""What to time: the run; the run if no DMA wasted a burst or a page; and that, if no DMA had to share a memory."""

EPSILON = 1e-6
LOADS = ("bus", "collision", "opening", "bank", "bank_spread", "bank_own", "rate")
"""What a flowing DMA asks of its memory, as shares of its time alone."""
LANE = np.dtype(
    # Indices. Unsigned, they spare each access Numba's test for a negative one.
    [(name, np.uint32) for name in ("first", "next", "current", "stop", "memory", "store")]
    + [(name, np.int64) for name in ("clock", "queued")]
    + [(name, np.float64) for name in ("alone", *LOADS)]
    # Totals.
    + [(name, np.int64) for name in ("compute_cycles", "dma_wait_cycles", "barrier_cycles", "dma_bytes")]
    + [(name, np.int64) for name in ("ddr_read_bytes", "ddr_write_bytes", "loads", "stores", "worst_event")]
    + [(name, np.float64) for name in ("channel_cycles", "worst_waste")]
)


@inlined
def whole(cycles: float) -> int:
    return wide(np.ceil(cycles - EPSILON))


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
            cycles = whole(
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
def advance(rates: Any, dram: ddr.Dram, events: Any, lane: Any, times: Any, mode: int) -> float:
    """With the queue free from `lane.queued` on, goes to the next DMA that shares a memory, and prices it.

    Returns the cycle at which that DMA is set up, or NEVER if the phase has no more.
    """
    at = lane["current"]
    while True:
        while at < lane["stop"] and events[at]["kind"] > STORE:
            at += 1
        lane["current"] = at
        _run_ahead(rates, events, lane, times)
        if at == lane["stop"]:
            return NEVER
        _price(rates, dram, events[at], lane, mode)
        start = times[at, 0] = max(times[at, 0], lane["queued"])
        ready = start + rates["dma_setup_cycles"]
        if lane["memory"] != L2 and mode != ALONE:
            return ready
        times[at, 1] = lane["queued"] = whole(ready + lane["alone"])
        at += 1
