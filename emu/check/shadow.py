"""Shadow memory: for each byte of L2, the last DMAs that touched it, and whether this job has written it."""

from __future__ import annotations

from typing import Any

import numpy as np

from emu.compiler.decorators import compiled, inlined, routine
from emu.compiler.pointers import view
from emu.core.elements import wide
from emu.log.events import EVENT, LOAD, STORE, WAIT
from emu.machine.state import FAULT, State, Stop, core_at, fail

BYTE = np.dtype([("load", np.int32), ("store", np.int32), ("written", np.uint8)])
"""The shadow of one byte. The DMAs are tickets."""
MOST_SITES = 32
"""Of reads of unwritten L2, kept for each core and phase. They lie before the shadow."""
_SITES_BYTES = 8 * MOST_SITES


def new_shadow(l2_bytes: int) -> np.ndarray[tuple[int], np.dtype[np.uint8]]:
    return np.zeros(_SITES_BYTES + BYTE.itemsize * l2_bytes, np.uint8)


@inlined
def add_site(sites: Any, count: int, site: int) -> int:
    """Keeps it after the first `count`, if it is new and there is room. Returns the new count."""
    for place in range(count):
        if sites[place] == site:
            return count
    if count == MOST_SITES:
        return count
    sites[count] = site
    return count + 1


@routine
def _note_unwritten(core: State, site: int) -> None:
    core._unwritten_sites = add_site(view(core._shadow, MOST_SITES, np.int64), core._unwritten_sites, site)


@routine
def _in_flight(core: State, fault: int, ticket: int, first: int, nbytes: int, site: int) -> None:
    """The line runs on, so that the fault of an array expression names all of its elements and not just the first."""
    if not core._fault:
        core._fault, core._fault_site, core._fault_a = fault, site, ticket
        core._fault_b, core._fault_c = first, first + nbytes
    elif (site, ticket) != (core._fault_site, core._fault_a) or not core._fault_b <= first <= core._fault_c:
        raise Stop
    core._fault_c = max(core._fault_c, first + nbytes)


@inlined
def _stop(core: State, fault: int, a: int, b: int, site: int) -> None:
    if not core._fault:
        core._fault_site = site
    fail(core, fault, a, b, 0)


@inlined
def _use(core: State, first: int, nbytes: int, write: int, site: int) -> None:
    """Faults if a DMA in flight makes this read or write unsafe."""
    shadow = view(core._shadow + _SITES_BYTES, core._l2_free, BYTE)
    ticket, written = 0, 1
    for i in range(first, first + nbytes):
        byte = shadow[np.uint64(i)]
        ticket = max(ticket, wide(byte["load"]), wide(byte["store"]) * write)
        written &= byte["written"]
        byte["written"] |= write
    if ticket > core._seen_waited:
        _in_flight(core, FAULT.written_in_flight if write else FAULT.read_in_flight, ticket, first, nbytes, site)
    if not (write or written):
        _note_unwritten(core, site)


@routine
def follow_log(core: State) -> None:
    """Catches up with the core's DMAs. A load writes its buffer and a store reads it, until it is waited for."""
    shadow = view(core._shadow + _SITES_BYTES, core._l2_free, BYTE)
    while core._seen < core._logged:
        event = view(core._log, core._logged, EVENT)[core._seen]
        core._seen += 1
        if event["kind"] == WAIT:
            core._seen_waited = event["count"]
        elif event["kind"] <= STORE and event["l2_offset"] >= 0:
            rows, nbytes = wide(event["rows"]), wide(event["row_bytes"])
            if not event["l2_gap"]:
                rows, nbytes = 1, rows * nbytes
            for row in range(rows):
                first = event["l2_offset"] + row * (nbytes + event["l2_gap"])
                _use(core, first, nbytes, wide(event["kind"] == LOAD), wide(event["site"]))
                for i in range(first, first + nbytes):
                    if event["kind"] == LOAD:
                        shadow[i]["load"] = core._seen
                    else:
                        shadow[i]["store"] = core._seen


@routine
def touch(core: State, address: int, nbytes: int, write: int, site: int) -> None:
    """Comes before each read or write of memory. A `site` of 0 stands for the line that called the core."""
    first = address - core._l2
    if nbytes <= 0 or not -core._l2_free <= first < 2 * core._l2_free:
        return
    if core._seen < core._logged:
        follow_log(core)
    if first < 0 or first + nbytes > core._l2_used:
        _stop(core, FAULT.outside_buffers, first, core._l2_used, site)
    _use(core, first, nbytes, write, site or core._site)


@routine
def check_index(core: State, place: int, extent: int, site: int) -> None:
    """`place` is the index, plus the extent if it was negative."""
    if not 0 <= place < extent or (core._fault and site == core._fault_site):
        _stop(core, FAULT.outside_buffer, place - extent if place < 0 else place, extent, site)


@compiled
def end_phase(address: int) -> None:
    """One of the last DMAs may be at fault, which can raise `Stop`."""
    follow_log(core_at(address))
