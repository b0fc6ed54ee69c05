"""Which DMAs meet in a bank of DDR, from the log's offsets alone.

Cores that work in one tensor lie at fixed distances, wherever the tensor is. In a phase, each core's n-th load from a
tensor is taken to flow beside the others' n-th, and so for stores. No rate or delay enters, so this is worked out once
for a log, and a slower figure cannot shake cores out of a bank.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.chips.figures import SPECS
from emu.compiler.decorators import compiled, inlined, routine
from emu.compiler.pointers import address_of, view
from emu.core.elements import wide
from emu.log.events import DDR, STORE, Log
from emu.timing import ddr
from emu.timing.rates import RATES, Rates

CONFLICT = np.dtype([(name, np.float32) for name in ("peers", "in_step", "pages", "streams")])
"""For a DMA: how many flow side by side with it in its tensor, itself included, or 0 if none does; how far they can be
counted on to keep their distances, from 0 to 1; and how many pages, and how many DMAs, their busiest bank holds."""
SLIDES = 8
"""The places in a page at which the first core is tried."""

_PEER = np.dtype([(name, np.int64) for name in ("at", "offset", "distance", "page", "within", "bank")])
_BANK = np.dtype([(name, np.int64) for name in ("pages", "streams")])
_MOST_BANKS = int(SPECS["ddr.banks"].most)
_NO_STREAM = 2**62


def find_conflicts(log: Log, rates: Rates) -> NDArray[np.void]:
    """A CONFLICT for each event. A batch of DMAs has that of its first."""
    conflicts = np.zeros(len(log.events), CONFLICT)
    if len(log.cores) > 1:
        words = len(log.cores) * _PEER.itemsize // 8 + _MOST_BANKS * _BANK.itemsize // 8
        _find(rates, log.events, log.bounds, np.empty(words, np.int64), conflicts)
    return conflicts


@inlined
def _stream_of(rates: Any, event: Any) -> int:
    """A number for the loads, or the stores, of a tensor. A DMA of one burst holds no page open, so it has none."""
    if event["kind"] > STORE or event["region"] != DDR:
        return _NO_STREAM
    if event["rows"] <= 1 and event["row_bytes"] <= rates["ddr_burst_bytes"]:
        return _NO_STREAM
    return 2 * wide(event["tensor"]) + wide(event["kind"])


@compiled
def _find(figures: Any, events: Any, bounds: Any, scratch: Any, conflicts: Any) -> None:
    rates, cores = view(address_of(figures), 1, RATES)[0], bounds.shape[1]
    peers = view(address_of(scratch), cores, _PEER)
    banks = view(address_of(scratch) + cores * peers.itemsize, wide(rates["ddr_banks"]), _BANK)
    for phase in range(len(bounds) - 1):
        stream, starts, stops = -_NO_STREAM, bounds[phase], bounds[phase + 1]
        while True:
            stream, share = _next_stream(rates, events, starts, stops, stream)
            if stream == _NO_STREAM:
                break
            _follow(rates, events, starts, stops, stream, share, peers, banks, conflicts)


@routine
def _next_stream(rates: Any, events: Any, starts: Any, stops: Any, after: int) -> tuple[int, float]:
    """The phase's next stream in order of their numbers, and its share of the bytes of all."""
    found, own_bytes, all_bytes = _NO_STREAM, 0, 0
    for rank in range(len(starts)):
        for at in range(starts[rank], stops[rank]):
            stream = _stream_of(rates, events[at])
            if stream != _NO_STREAM:
                nbytes = wide(events[at]["rows"]) * events[at]["row_bytes"] * (1 + events[at]["count"])
                all_bytes += nbytes
                if after < stream < found:
                    found, own_bytes = stream, 0
                own_bytes += nbytes * (stream == found)
    return found, own_bytes / max(all_bytes, 1)


@routine
def _follow(
    rates: Any, events: Any, starts: Any, stops: Any, stream: int, share: float, peers: Any, banks: Any, conflicts: Any
) -> None:
    """Goes through a stream's DMAs, one of each core at a time."""
    for rank in range(len(peers)):
        peers[rank]["at"] = starts[rank] - 1
    taken, known, shape = 0, (0, 0), (0, 0, 0)
    groups, grip, pages, streams = 0, 0.0, 0.0, 0.0
    while True:
        count, first = _step(rates, events, stops, stream, peers)
        if count < 2:
            return
        dma = events[first]
        if shape != (wide(dma["rows"]), wide(dma["row_bytes"]), abs(dma["stride"])):
            shape = wide(dma["rows"]), wide(dma["row_bytes"]), abs(dma["stride"])
            groups, grip = _footprint(rates, shape[0], shape[1], shape[2])
        if _moved(peers, count) or known != (count, groups):
            known = count, groups
            pages, streams = _busiest(peers, count, wide(rates["ddr_page_bytes"]), banks, groups)
        taken += 1 + dma["count"]
        # Cores start in step. As they drift, a peer is in this stream only for the stream's share of its time.
        in_step = grip * (share + (1 - share) / taken)
        for rank in range(len(peers)):
            if peers[rank]["at"] < stops[rank]:
                conflict = conflicts[peers[rank]["at"]]
                conflict["peers"], conflict["in_step"] = count, in_step
                conflict["pages"], conflict["streams"] = pages, streams


@inlined
def _step(rates: Any, events: Any, stops: Any, stream: int, peers: Any) -> tuple[int, int]:
    """Moves each core to its next DMA of the stream, and sorts their offsets. Returns their count, and the first."""
    count, first = 0, -1
    for rank in range(len(peers)):
        at = peers[rank]["at"] + 1
        while at < stops[rank] and _stream_of(rates, events[at]) != stream:
            at += 1
        peers[rank]["at"] = at
        if at < stops[rank]:
            index, offset = count, events[at]["offset"]
            while index and peers[index - 1]["offset"] > offset:
                peers[index]["offset"] = peers[index - 1]["offset"]
                index -= 1
            peers[index]["offset"] = offset
            count, first = count + 1, first if count else at
    return count, first


@inlined
def _moved(peers: Any, count: int) -> bool:
    moved = False
    for index in range(count):
        distance = peers[index]["offset"] - peers[0]["offset"]
        moved |= distance != peers[index]["distance"]
        peers[index]["distance"] = distance
    return moved


@inlined
def _footprint(rates: Any, rows: int, row_bytes: int, stride: int) -> tuple[int, float]:
    """Into how many groups such DMAs part the banks, and how firmly they hold one, from 0 to 1.

    The controller's queue hides a short visit to a bank. Short rows whose stride keeps them to a few banks are queued
    in all of those at once, so these count as one.
    """
    banks, queue, page = rates["ddr_banks"], rates["ddr_queue_bursts"], rates["ddr_page_bytes"]
    row_bursts = max(row_bytes / rates["ddr_burst_bytes"], 1.0)
    visit = row_bursts
    if rows > 1:
        reach = ddr.banks_in_reach(rates, stride, row_bursts)
        if reach < banks:
            return wide(banks / reach + 0.5 if row_bursts < queue else banks), 1.0
        visit *= min(max(page / max(stride, 1), 1.0), rows)
    visit = min(visit, page / rates["ddr_burst_bytes"])
    return wide(banks), visit / (visit + queue / banks)


@routine
def _busiest(peers: Any, count: int, page_bytes: int, banks: Any, groups: int) -> tuple[float, float]:
    """The pages and the DMAs in the busiest bank, on average as the peers slide through a page together."""
    for index in range(count):
        peer = peers[index]
        peer["page"], peer["within"] = divmod(peer["distance"], page_bytes)
        peer["bank"] = peer["page"] % groups
    pages = streams = 0
    for slide in range(SLIDES):
        for group in range(groups):
            banks[group]["pages"] = banks[group]["streams"] = 0
        edge, last, most = page_bytes - (2 * slide + 1) * page_bytes // (2 * SLIDES), -1, (0, 0)
        for index in range(count):
            peer = peers[index]
            over = peer["within"] >= edge
            bank = banks[peer["bank"] + over if peer["bank"] + over < groups else 0]
            bank["pages"] += peer["page"] + over != last
            bank["streams"] += 1
            last = peer["page"] + over
            if bank["pages"] >= most[0]:
                most = bank["pages"], bank["streams"]
        pages, streams = pages + most[0], streams + most[1]
    return pages / SLIDES, streams / SLIDES * groups / len(banks)
