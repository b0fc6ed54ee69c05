"""One core and its DMA queue, as the engine replays them: the core runs ahead until it waits for a DMA."""

from __future__ import annotations

from typing import Any

import numpy as np

from emu.compiler.decorators import inlined, routine
from emu.core.elements import wide
from emu.log.events import CHARGE, COMPUTE, DDR, L2, SMC, STORE, WAIT, WAIT_SIGNAL
from emu.timing import ddr
from emu.timing.compute import event_cycles
from emu.timing.event_queue import NEVER

ACTUAL, APART, CONTIGUOUS, ALONE = range(4)
"""What to time. Each takes one more cost away: cores that collide in a bank; wasted bursts and pages; all sharing."""

EPSILON = 1e-6
LOADS = ("bus", "collision", "opening", "bank", "bank_spread", "bank_own", "clash", "rate")
"""What a flowing DMA asks of its memory, as shares of its time alone."""
TIMES = ("compute_cycles", "dma_wait_cycles", "barrier_cycles")
RUNNING, READY, AT_SIGNAL, AT_MISSES, MISSING = range(5)
"""A core's `hold`. But for the first, the engine must let it go on: at once, or when the signal that it waits for has
come, or when its accesses to DDR have been served. Those are a flow of their own, beside its DMA."""
CORE_TIMELINE = np.dtype(
    # Indices. Unsigned, they spare each access Numba's test for a negative one.
    [(name, np.uint32) for name in ("first", "next", "current", "stop", "memory", "store", "hold", "is_idle")]
    + [(name, np.int64) for name in ("clock", "queued")]
    + [(name, np.float64) for name in ("alone", *LOADS)]
    + [(name, np.int64) for name in TIMES]
)
PRICE = np.dtype([(name, np.float64) for name in ("cycles", "nbytes", *ddr.Demand._fields)])
"""Of an event, under one set of figures. A DMA's `cycles` are how long it flows if no other does."""


@inlined
def round_up(cycles: float) -> int:
    return wide(np.ceil(cycles - EPSILON))


@inlined
def smc_cycles(rates: Any, nbytes: float) -> float:
    return nbytes / rates["smc_peak_gbps"] * rates["core_clock_ghz"]


@inlined
def demand_of(rates: Any, dram: ddr.Dram, event: Any) -> ddr.Demand:
    """What a DMA asks of its memory. The SMC has only a bus, and L2 no limit."""
    rows, row_bytes = wide(event["rows"]), wide(event["row_bytes"])
    if event["region"] == DDR:
        return ddr.demand(rates, dram, event["offset"], rows, row_bytes, abs(event["stride"]), event["kind"] == STORE)
    return ddr.Demand(smc_cycles(rates, rows * row_bytes) if event["region"] == SMC else 0.0, 0.0, 0.0, 0.0, 0.0)


@inlined
def alone_cycles(rates: Any, nbytes: int, need: ddr.Demand) -> float:
    """How long a DMA flows if no other does."""
    return max(nbytes / rates["dma_bytes_per_cycle"], need.bus, need.opening, need.bank)


@routine
def price_all(rates: Any, events: Any, tallies: Any, mode: int, prices: Any) -> None:
    dram = ddr.dram_of(rates)
    for at in range(len(events)):
        event, price = events[at], prices[at]
        if event["kind"] > STORE:
            price["cycles"] = event_cycles(rates, tallies, event)
            continue
        nbytes, need = wide(event["rows"]) * event["row_bytes"], demand_of(rates, dram, event)
        if mode >= CONTIGUOUS and event["region"] == DDR:
            need = ddr.Demand(ddr.useful_cycles(dram, nbytes), 0.0, 0.0, 0.0, need.dwell)
        price["cycles"], price["nbytes"] = alone_cycles(rates, nbytes, need), nbytes
        price["bus"], price["opening"], price["bank"], price["busiest_bank"], price["dwell"] = need


@inlined
def demand_in(price: Any) -> ddr.Demand:
    return ddr.Demand(price["bus"], price["opening"], price["bank"], price["busiest_bank"], price["dwell"])


@inlined
def run_ahead(events: Any, likes: Any, prices: Any, core: Any, times: Any, mode: int) -> None:
    """Runs the core until it waits for a DMA that is not done or for the engine, or has no events left."""
    clock, at = core["clock"], core["next"]
    while at < core["stop"] and core["hold"] == RUNNING:
        event = events[at]
        times[at, 0] = clock
        if event["kind"] == WAIT:
            awaited = core["first"] + event["count"] - 1
            if awaited >= core["current"]:
                break
            stall = max(times[awaited, 1] - clock, 0)
            core["dma_wait_cycles"] += stall
            clock += stall
        elif event["kind"] == WAIT_SIGNAL or (event["kind"] == COMPUTE and event["region"] == DDR and mode != ALONE):
            core["hold"] = AT_SIGNAL if event["kind"] == WAIT_SIGNAL else AT_MISSES
            break
        elif event["kind"] == COMPUTE or event["kind"] == CHARGE:
            cycles = round_up(prices[likes[at]]["cycles"])
            core["compute_cycles"] += cycles
            clock += cycles
        times[at, 1] = clock
        at += 1
    core["clock"], core["next"] = clock, at


@inlined
def _set_loads(rates: Any, dram: ddr.Dram, event: Any, price: Any, conflict: Any, core: Any, mode: int) -> None:
    """Works out the loads that a DMA puts on its memory while it flows alone."""
    need, speed, store = demand_in(price), 1 / price["cycles"], event["kind"] == STORE
    # As far as its peers' places are known, they replace the average over placements.
    by_chance = 1.0 - conflict["in_step"]
    bus, bank, spread = need.bus * speed, need.bank * speed, need.busiest_bank * speed * by_chance
    core["clash"] = ddr.clash_cycles(rates, dram, need, conflict, store) * speed if mode == ACTUAL else 0.0
    core["memory"], core["store"] = event["region"], store
    core["rate"], core["bus"], core["collision"] = price["nbytes"] * speed, bus, bus * need.dwell * by_chance
    core["opening"], core["bank"] = need.opening * speed, bank
    core["bank_spread"], core["bank_own"] = spread, bank * (bank - spread)


@inlined
def price_misses(dram: ddr.Dram, event: Any, price: Any, flow: Any) -> None:
    """A core's own accesses to DDR flow for as long as they would stall it if it were alone."""
    bus = ddr.useful_cycles(dram, event["stride"])
    flow["alone"] = alone = max(price["cycles"], bus, 1.0)
    flow["memory"], flow["store"], flow["rate"], flow["bus"] = DDR, 0, event["stride"] / alone, bus / alone
    flow["collision"] = flow["opening"] = flow["bank"] = flow["bank_spread"] = flow["bank_own"] = flow["clash"] = 0.0


@inlined
def advance(
    rates: Any, dram: ddr.Dram, events: Any, likes: Any, prices: Any, conflicts: Any, core: Any, times: Any, mode: int
) -> float:
    """With the queue free from `core.queued` on, goes to the next DMA that shares a memory, and prices it.

    Returns the cycle at which that DMA is set up, or NEVER if the core has started no more.
    """
    at = core["current"]
    while True:
        while at < core["stop"] and events[at]["kind"] > STORE:
            at += 1
        core["current"] = at
        run_ahead(events, likes, prices, core, times, mode)
        core["is_idle"] = at >= core["next"]
        if core["is_idle"]:
            return NEVER
        event, price = events[at], prices[likes[at]]
        start = times[at, 0] = max(times[at, 0], core["queued"])
        ready, alone = start + rates["dma_setup_cycles"], price["cycles"]
        if event["count"]:  # a batch spends all its set-ups first, and then flows once
            ready += event["count"] * (round_up(rates["dma_setup_cycles"] + alone) - alone)
            alone *= 1 + event["count"]
        if event["region"] != L2 and mode != ALONE:
            core["alone"] = alone
            _set_loads(rates, dram, event, price, conflicts[at], core, mode)
            return ready
        times[at, 1] = core["queued"] = round_up(ready + alone)
        at += 1
