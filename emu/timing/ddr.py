"""What DDR does to concurrent 2-D DMA streams, in closed form. docs/timing.md gives each term.

It is an average over where the tensors lie: it sees row length, stride, alignment and the distances between cores in
one tensor, never a base address.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from emu.compiler.decorators import inlined, routine
from emu.core.elements import wide

_SLIGHT = 0.1
"""Beside the bus's load, a bank's that is this small adds under a part in 3,000, and is not worth a cube root."""


class Demand(NamedTuple):
    """What one DMA asks of DDR, in core cycles."""

    bus: float
    """Time on the data bus, part-used bursts counted whole."""
    opening: float
    """Time at the limit on page openings."""
    bank: float
    """Busy time of each bank that it uses, if its stride keeps it to a few. Else 0."""
    busiest_bank: float
    """What it adds to the busiest bank when another stream is there first, on average over placements."""
    dwell: float
    """The share of a page that it holds open in one go."""


class Dram(NamedTuple):
    """What every DMA needs of the rates, worked out once."""

    burst_bytes: int
    burst_cycles: float
    pages_per_burst: float
    opening_cycles: float
    """Between page openings, at their limit."""
    cycles_per_ns: float
    turnaround: float
    """Bus time lost for each unit spent writing while others read: the bus turns twice for each batch of writes."""


@routine
def dram_of(rates: Any) -> Dram:
    # A refresh closes all pages, and they must be opened again.
    refresh_ns = rates["ddr_t_rp_ns"] + rates["ddr_t_rfc_ns"] + rates["ddr_t_rcd_ns"]
    scale = rates["core_clock_ghz"] / max(1 - refresh_ns / rates["ddr_t_refi_ns"], 0.01)
    burst_ns = rates["ddr_burst_bytes"] / rates["ddr_peak_gbps"]
    turn_ns = rates["ddr_t_wtr_ns"] + rates["ddr_t_cl_ns"] + burst_ns / 2
    return Dram(
        wide(rates["ddr_burst_bytes"]),
        burst_ns * scale,
        rates["ddr_burst_bytes"] / rates["ddr_page_bytes"],
        max(rates["ddr_t_rrd_ns"], rates["ddr_t_faw_ns"] / 4) * scale,
        scale,
        turn_ns / (rates["ddr_write_batch_bursts"] * burst_ns),
    )


@inlined
def useful_cycles(dram: Dram, nbytes: int) -> float:
    """The bus time of these bytes if no burst were part-used."""
    return nbytes / dram.burst_bytes * dram.burst_cycles


@inlined
def bursts_per_row(offset: int, row_bytes: int, stride: int, burst_bytes: int) -> float:
    """Rows start evenly at the places in a burst that lie gcd(stride, burst) apart, one of which is `offset`."""
    grain, rest = burst_bytes, stride % burst_bytes
    while rest:
        grain, rest = rest, grain % rest
    return (np.ceil((offset % grain + row_bytes) / grain) * grain + burst_bytes - grain) / burst_bytes


@routine
def banks_in_reach(rates: Any, stride: int, bursts: float) -> float:
    """How many banks a stream can use at once: those that its rows reach within the controller's queue."""
    page, banks = rates["ddr_page_bytes"], rates["ddr_banks"]
    span = page * banks
    rows_queued = max(1.0, rates["ddr_queue_bursts"] / bursts)
    reach = banks
    for period in range(1, wide(banks)):
        # After `period` rows the stream is back in the same bank, `drift` bytes along, but in another page.
        laps = np.floor(period * stride / span + 0.5)
        drift = abs(period * stride - laps * span)
        if laps:
            # The stream starts on its next banks while this share of its visit to the last is still queued.
            early = drift * rows_queued / (period * page)
            reach = min(reach, period * (1 + early) * (1 + early * early))
    return reach


@inlined
def _bank_cycle_ns(rates: Any, bursts: float, store: bool) -> float:
    """From opening a page until the same bank can open the next."""
    burst_ns = rates["ddr_burst_bytes"] / rates["ddr_peak_gbps"]
    if store:
        tail = rates["ddr_t_cwl_ns"] + bursts * burst_ns + rates["ddr_t_wr_ns"]
    else:
        tail = (bursts - 1) * burst_ns + rates["ddr_t_rtp_ns"]
    return max(rates["ddr_t_ras_ns"], rates["ddr_t_rcd_ns"] + tail) + rates["ddr_t_rp_ns"]


@inlined
def bank_delays_ns(rates: Any) -> tuple[float, float]:
    """The least that a bank's cycle takes, and the sum of all the delays that can enter it."""
    least = rates["ddr_t_ras_ns"] + rates["ddr_t_rp_ns"]
    return least, least + rates["ddr_t_rcd_ns"] + rates["ddr_t_rtp_ns"] + rates["ddr_t_cwl_ns"] + rates["ddr_t_wr_ns"]


@inlined
def _busiest_share(bank_share: float) -> float:
    """The share of its own load that each further stream adds to the busiest bank, on average over placements.

    For eight streams that each keep to 1, 2 or 4 of 8 banks, the exact expectations are 0.23, 0.36 and 0.58.
    """
    root = math.sqrt(bank_share)
    return root * math.sqrt(root)


@inlined
def demand(rates: Any, dram: Dram, offset: int, rows: int, row_bytes: int, stride: int, store: bool) -> Demand:
    """`offset` is from the tensor's start, which is taken to be the start of a burst."""
    if rows > 1:
        return _strided_demand(rates, dram, offset, rows, row_bytes, stride, store)
    bursts = np.ceil((offset + row_bytes) / dram.burst_bytes) - np.floor(offset / dram.burst_bytes)
    pages = 1 + (bursts - 1) * dram.pages_per_burst
    return Demand(
        bursts * dram.burst_cycles, pages * dram.opening_cycles, 0.0, 0.0, bursts * dram.pages_per_burst / pages
    )


@routine
def _strided_demand(rates: Any, dram: Dram, offset: int, rows: int, row_bytes: int, stride: int, store: bool) -> Demand:
    burst_bytes, page, scale = dram.burst_bytes, rates["ddr_page_bytes"], dram.cycles_per_ns
    bursts = bursts_per_row(offset, row_bytes, stride, burst_bytes)
    # Rows that lie in one burst share it. Rows that overlap each other still carry all their bytes.
    spanned = bursts + (rows - 1) * max(stride, row_bytes) / burst_bytes
    all_bursts = min(rows * bursts, spanned)
    bus = all_bursts * dram.burst_cycles

    # Far apart, each row opens its own pages; close together, rows share them.
    pages_per_row = 1 + (bursts - 1) * dram.pages_per_burst
    openings = min(rows * pages_per_row, pages_per_row + (rows - 1) * stride / page)
    opening = openings * dram.opening_cycles

    banks = rates["ddr_banks"]
    used = min(banks, banks_in_reach(rates, stride, bursts) * pages_per_row)
    run = all_bursts / openings
    bank = busiest_bank = 0.0
    if used < banks:
        bank = openings * _bank_cycle_ns(rates, run, store) * scale / used
        # Streams that meet in a bank close each other's pages, so each opening serves only a short run.
        cut = min(run, max(rates["ddr_page_run_bursts"], rates["ddr_turn_bytes"] / burst_bytes))
        busiest_bank = (
            all_bursts / cut * _bank_cycle_ns(rates, cut, store) * scale / used * _busiest_share(used / banks)
        )
    return Demand(bus, opening, bank, busiest_bank, min(1.0, run * dram.pages_per_burst))


@inlined
def clash_cycles(rates: Any, dram: Dram, need: Demand, conflict: Any, store: bool) -> float:
    """What a DMA adds to the time of the bank in which its peers meet, each in a page of its own."""
    others = (conflict["pages"] - 1.0) * conflict["in_step"]
    if others <= 0:
        return 0.0
    # The controller picks an open page's bursts out of its queue. The more pages wait there, the fewer it finds.
    run = max(rates["ddr_queue_bursts"] / 2 / others, rates["ddr_turn_bytes"] / dram.burst_bytes)
    run = max(min(run, need.dwell / dram.pages_per_burst), 1.0)
    there = conflict["streams"] * (1 + others) / (conflict["pages"] * conflict["peers"])
    return need.bus * there * _bank_cycle_ns(rates, run, store) * dram.cycles_per_ns / (run * dram.burst_cycles)


@inlined
def combine(bus: float, opening: float, bank: float, streams: int) -> float:
    """The load on DDR, where 1 is all that it can serve, from the load on each of its three limits."""
    shared = max(bus, opening)
    if streams == 1 or bank < _SLIGHT * shared:
        return max(shared, bank)
    # A queue that waits for one bank also leaves the bus idle, so these two limits cost more than the larger.
    return _cubic_sum(max(shared, bank), min(shared, bank))


@inlined
def _cubic_sum(larger: float, smaller: float) -> float:
    """The cube root of the sum of their cubes, to 3 parts in 100,000. The C library's took a third of a replay."""
    ratio = smaller / larger if larger else 0.0
    cube = ratio * ratio * ratio
    return larger + larger * cube * ((0.332864 - 0.106112 * cube) + cube * cube * (0.043762 - 0.010603 * cube))
