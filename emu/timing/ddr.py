"""What DDR does to concurrent 2-D DMA streams, in closed form. docs/timing.md derives each term.

It is an average over placements: it sees row length, stride and alignment, never a base address.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from emu.jit.decorators import inlined, routine


class Demand(NamedTuple):
    """What one DMA asks of DDR, in core cycles."""

    bus: float
    """Time on the data bus, part-used bursts counted whole."""
    opening: float
    """Time at the limit on page openings."""
    bank: float
    """Busy time of each bank that it uses, if its stride keeps it to a few. Else 0."""
    bank_share: float
    """The share of all banks that it uses."""
    dwell: float
    """The share of a page that it holds open in one go."""


@inlined
def bursts_per_row(row_bytes: int, stride: int, burst_bytes: int) -> float:
    """From an aligned base, rows start evenly at the multiples of gcd(stride, burst) within a burst."""
    grain = math.gcd(stride, burst_bytes)
    return (-(-row_bytes // grain) * grain + burst_bytes - grain) / burst_bytes


@routine
def banks_in_reach(rates: Any, stride: int, bursts: float) -> float:
    """How many banks a stream can use at once: those that its rows reach within the controller's queue."""
    page, banks = rates["ddr_page_bytes"], rates["ddr_banks"]
    span = page * banks
    rows_queued = max(1.0, rates["ddr_queue_bursts"] / bursts)
    reach = banks
    for period in range(1, int(banks)):
        # After `period` rows the stream is back in the same bank, `drift` bytes along, but in another page.
        laps = math.floor(period * stride / span + 0.5)
        drift = abs(period * stride - laps * span)
        if laps:
            reach = min(reach, period + drift * rows_queued / page)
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
def cycles_per_ns(rates: Any) -> float:
    """Core cycles for each nanosecond of DRAM work. A refresh closes all pages, and they must be opened again."""
    refresh_ns = rates["ddr_t_rp_ns"] + rates["ddr_t_rfc_ns"] + rates["ddr_t_rcd_ns"]
    return rates["core_clock_ghz"] / max(1 - refresh_ns / rates["ddr_t_refi_ns"], 0.01)


@routine
def demand(rates: Any, rows: int, row_bytes: int, stride: int, store: bool) -> Demand:
    burst_bytes, page = int(rates["ddr_burst_bytes"]), rates["ddr_page_bytes"]
    scale = cycles_per_ns(rates)
    bursts = math.ceil(row_bytes / burst_bytes) if rows == 1 else bursts_per_row(row_bytes, stride, burst_bytes)
    bus = rows * bursts * burst_bytes / rates["ddr_peak_gbps"] * scale

    # Far apart, each row opens its own pages; close together, rows share them.
    pages_per_row = 1 + (bursts - 1) * burst_bytes / page
    openings = min(rows * pages_per_row, pages_per_row + (rows - 1) * stride / page)
    opening = openings * max(rates["ddr_t_rrd_ns"], rates["ddr_t_faw_ns"] / 4) * scale

    banks = rates["ddr_banks"]
    used = banks if rows == 1 else min(banks, banks_in_reach(rates, stride, bursts) * pages_per_row)
    bank = 0.0
    if used < banks:
        bank = openings * _bank_cycle_ns(rates, bursts / pages_per_row, store) * scale / used
    return Demand(bus, opening, bank, used / banks, min(1.0, row_bytes / page))


@inlined
def turnaround_share(rates: Any) -> float:
    """Bus time lost for each unit spent writing while others read: the bus turns twice for each batch of writes."""
    burst_ns = rates["ddr_burst_bytes"] / rates["ddr_peak_gbps"]
    turn_ns = rates["ddr_t_wtr_ns"] + rates["ddr_t_cl_ns"] + burst_ns / 2
    return turn_ns / (rates["ddr_write_batch_bursts"] * burst_ns)


@inlined
def crowding(bank_share: float) -> float:
    """What each further stream adds to the busiest bank, on average over placements.

    For streams that each keep to 1, 2 or 4 of 8 banks, the exact expectations give 0.22, 0.36 and 0.58.
    """
    root = math.sqrt(bank_share)
    return root * math.sqrt(root)


@inlined
def combine(bus: float, opening: float, bank: float, streams: int) -> float:
    """The load on DDR, where 1 is all that it can serve, from the load on each of its three limits."""
    shared = max(bus, opening)
    if streams == 1 or bank == 0:
        return max(shared, bank)
    # A queue that waits for one bank also leaves the bus idle, so these two limits cost more than the larger.
    return (shared**3 + bank**3) ** (1 / 3)
