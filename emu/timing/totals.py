"""What a log asks of each resource, in whatever order: the totals of a report, and the reach of each figure.

A figure's reach is how far its range would move the run if none of the work that it prices were overlapped. That
takes no replay, and leaves few figures that are worth one.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.compiler.decorators import compiled, inlined, routine
from emu.compiler.pointers import address_of, view
from emu.core.elements import wide
from emu.limits import MAX_CORES
from emu.log.events import DDR, SMC, STORE
from emu.timing import ddr
from emu.timing.condensed import Condensed
from emu.timing.core_timeline import ACTUAL, EPSILON, PRICE, demand_in, price_all, smc_cycles
from emu.timing.rates import RATES, Rates
from emu.timing.sync import sync_cycles
from emu.timing.usage import CHANNEL_CYCLES, DDR_READ, DDR_WRITE, SMC_READ, SMC_WRITE

COUNTS = ("loads", "stores", "dma_bytes", "worst_event", "clash_event")
CYCLES = ("channel_cycles", "worst_waste", "smc_cycles", "worst_clash")
_OF_MEMORIES = ("smc_bytes", "bursts", "colliding_bursts", "written_bursts", "read_spell", "openings")
_OF_BANKS = ("bank_openings", "turn_openings")
_OF_THE_PHASE = ("dmas", "channel_bytes")
TOTALS = np.dtype(
    [(name, np.int64) for name in (*COUNTS, *_OF_THE_PHASE)]
    + [(name, np.float64) for name in (*CYCLES, *_OF_MEMORIES, *_OF_BANKS)]
)
"""One core's. `worst_event` is the DMA that wastes most of DDR's time, and `worst_waste` that time.

`clash_event` and `worst_clash` are the same for the time in a bank where cores collide. `turn_openings` are the page
openings that longer turns would spare, times the bytes of a turn.
`read_spell` is how long its reads of DDR would flow alone, in bursts' times.
"""


def tally(
    condensed: Condensed, rates: Rates, ends: NDArray[np.float64], background_share: float, usage: NDArray[np.float64]
) -> tuple[NDArray[np.void], list[float], list[int]]:
    """Each rank's TOTALS, each figure's reach in cycles, and what launch and barriers cost on each count of cores.

    `ends[f]` are the rates with the figure f at its best and at its worst. The DMAs are added to `usage`.
    """
    log, distinct, likes, conflicts = condensed
    prices = np.empty(len(distinct.events), PRICE)
    totals, reach, syncs = np.zeros(len(log.cores), TOTALS), np.zeros(len(ends)), np.empty(MAX_CORES + 1, np.int64)
    _tally(
        rates, ends, log.events, likes, distinct.events, distinct.tallies, conflicts, log.bounds, log.launched,
        1 - background_share, prices, totals, usage, reach, syncs,
    )  # fmt: skip
    return totals, reach.tolist(), syncs.tolist()


@compiled
def _tally(
    figures: Any, ends: Any, events: Any, likes: Any, distinct: Any, tallies: Any, conflicts: Any, bounds: Any,
    launched: bool, ddr_share: float, prices: Any, totals: Any, usage: Any, reach: Any, syncs: Any,
) -> None:  # fmt: skip
    rates, cores, phases = view(address_of(figures), 1, RATES)[0], len(totals), len(bounds) - 1
    dram, ranges = ddr.dram_of(rates), view(address_of(ends), (len(ends), 2), RATES)
    price_all(rates, distinct, tallies, ACTUAL, prices)
    for phase in range(phases):
        for rank in range(cores):
            total = totals[rank]
            total["dmas"] = total["channel_bytes"] = 0
            for at in range(bounds[phase, rank], bounds[phase + 1, rank]):
                if events[at]["kind"] <= STORE:
                    _count_dma(rates, dram, events[at], prices[likes[at]], conflicts[at], at, total, usage[phase, rank])
            total["dma_bytes"] += total["channel_bytes"]
        for figure in range(len(ranges)):
            reach[figure] += _most_on_a_core(ranges[figure, 0], ranges[figure, 1], totals)
    for figure in range(len(ranges)):
        for end in range(2):
            at_end = ranges[figure, end]
            cycles = sync_cycles(at_end, cores, launched, phases) + _memory_cycles(at_end, totals, ddr_share)
            reach[figure] += (2 * end - 1) * cycles
    for count in range(len(syncs)):
        syncs[count] = sync_cycles(rates, count, launched, phases)


@inlined
def _count_dma(
    rates: Any, dram: ddr.Dram, event: Any, price: Any, conflict: Any, at: int, total: Any, usage: Any
) -> None:
    """Of a batch, it counts every DMA."""
    count, store, need = 1 + event["count"], event["kind"] == STORE, demand_in(price)
    nbytes, channel_cycles = count * wide(price["nbytes"]), count * (rates["dma_setup_cycles"] + price["cycles"])
    total["dmas"] += count
    total["stores"] += count * store
    total["loads"] += count * (not store)
    total["channel_bytes"] += nbytes
    total["channel_cycles"] += channel_cycles
    usage[CHANNEL_CYCLES] += channel_cycles
    if event["region"] == SMC:
        usage[SMC_WRITE if store else SMC_READ] += nbytes
        total["smc_bytes"] += nbytes
        total["smc_cycles"] += count * need.bus
    elif event["region"] == DDR:
        usage[DDR_WRITE if store else DDR_READ] += nbytes
        bursts = count * need.bus / dram.burst_cycles
        total["bursts"] += bursts
        total["colliding_bursts"] += bursts * need.dwell
        total["written_bursts"] += bursts * store
        total["read_spell"] += count * price["cycles"] / dram.burst_cycles * (not store)
        total["openings"] += count * need.opening / max(dram.opening_cycles, EPSILON)
        clash = ddr.clash_cycles(rates, dram, need, conflict, store)
        if need.bank or clash:
            quickest = max(ddr.bank_delays_ns(rates)[0] * dram.cycles_per_ns, EPSILON)
            total["bank_openings"] += count * need.bank / quickest
            # By `ddr.combine`, a bank that is less busy than the bus weighs by the square of their ratio.
            felt = clash * min(2 * (clash / need.bus) ** 2, 1.0) if clash else 0.0
            total["turn_openings"] += count * (need.busiest_bank + felt) / quickest * rates["ddr_turn_bytes"]
            if clash > total["worst_clash"]:
                total["worst_clash"], total["clash_event"] = clash, at
        waste = max(need.bus, need.opening, need.bank) - ddr.useful_cycles(dram, wide(price["nbytes"]))
        if waste > total["worst_waste"]:
            total["worst_waste"], total["worst_event"] = waste, at


@routine
def _most_on_a_core(best: Any, worst: Any, totals: Any) -> float:
    most = 0.0
    for rank in range(len(totals)):
        total = totals[rank]
        if total["dmas"]:
            most = max(most, _core_cycles(worst, total) - _core_cycles(best, total))
    return most


@inlined
def _core_cycles(rates: Any, total: Any) -> float:
    return total["dmas"] * rates["dma_setup_cycles"] + total["channel_bytes"] / rates["dma_bytes_per_cycle"]


@routine
def _memory_cycles(rates: Any, totals: Any, ddr_share: float) -> float:
    dram, others = ddr.dram_of(rates), len(totals) - 1
    collision = rates["ddr_collision_share"] * (others > 0)
    bank_cycles = ddr.bank_delays_ns(rates)[1] * dram.cycles_per_ns
    in_ddr = written = read_spell = smc_bytes = 0.0
    for rank in range(len(totals)):
        total = totals[rank]
        in_ddr += (total["bursts"] + collision * total["colliding_bursts"]) * dram.burst_cycles
        in_ddr += total["openings"] * dram.opening_cycles
        in_ddr += (total["bank_openings"] + total["turn_openings"] / rates["ddr_turn_bytes"]) * bank_cycles
        written += total["written_bursts"]
        read_spell += total["read_spell"]
        smc_bytes += total["smc_bytes"]
    # The bus turns only for what other cores write while one reads.
    in_ddr += min(written, others * read_spell) * dram.turnaround * dram.burst_cycles
    return in_ddr / ddr_share + (smc_cycles(rates, smc_bytes) if smc_bytes else 0.0)
