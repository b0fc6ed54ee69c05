"""The way of one plain access through a core's caches."""

from __future__ import annotations

from typing import Any

from emu.compiler.decorators import inlined, routine
from emu.compiler.pointers import view
from emu.log.counts import COLD, STALL
from emu.log.events import EVENT
from emu.machine import coherence
from emu.machine.caches import (
    L1D,
    L2_CACHE,
    caches_of,
    half,
    holding,
    is_cacheable,
    is_dirty,
    name_fault,
    party,
    read_miss,
    read_uncached,
    way_at,
    write_miss,
)
from emu.machine.faults import FAULT
from emu.machine.shadow import byte_mask
from emu.machine.state import STATE, State, core_at
from emu.machine.tallies import last_event

_STATE_BYTES = STATE.itemsize


@inlined
def through_caches(core: State, access: Any, window: Any, address: int, nbytes: int, write: int, site: int) -> None:
    """It is one access to each line of L1D that it touches."""
    caches, core._site = caches_of(core), site
    l1d, stop = caches["levels"][L1D], address + nbytes
    stride, access["last_address"] = address - access["last_address"], address
    while address < stop:
        end = min((address | (l1d["line_bytes"] - 1)) + 1, stop)
        at = holding(l1d, address)
        caches["time"] += 1
        if at:
            way_at(at)["used"] = caches["time"]
            access["counts"][COLD, STALL.l1d_hits] += 1
        if write:
            _write(core, access, window, address, end, at, stride)
        elif at and not core._shadow:
            caches["misses_in_a_row"] = 0
        else:
            _read(core, access, window["region"], address, end, at, stride)
        address, stride = end, 0


@routine
def _read(core: State, access: Any, region: int, address: int, stop: int, at: int, stride: int) -> None:
    caches = caches_of(core)
    if at:
        caches["misses_in_a_row"] = 0
    elif not is_cacheable(caches, region, address):
        read_uncached(core, access["counts"], region, address, stop - address)
    else:
        fetched_into = read_miss(core, access["counts"], region, address, stride)
        if core._shadow:
            if fetched_into >= 0:
                coherence.check_fetch(core, fetched_into, address)
            at = holding(caches["levels"][L1D], address) or holding(caches["levels"][L2_CACHE], address)
    if core._shadow:
        coherence.check_read(core, region, address, byte_mask(address & -64, address, stop), at, False)


@routine
def _write(core: State, access: Any, window: Any, address: int, stop: int, at: int, stride: int) -> None:
    caches, region, number, is_new = caches_of(core), window["region"], L1D, False
    if not at:
        number = L2_CACHE
        at, is_new = write_miss(core, access["counts"], region, address, stop - address, stride)
    mask = byte_mask(address & -64, address, stop)
    if core._shadow:
        if is_new:
            coherence.check_fetch(core, L2_CACHE, address)
        coherence.check_write(core, region, address, mask, False)
        if at and not is_dirty(way_at(at)):
            line, shift = way_at(at)["tag"] - 1, access["shift"]
            end = min(line + caches["levels"][number]["line_bytes"], window["stop"])
            coherence.check_dirtying(core, region, address, max(line, window["start"]) + shift, end + shift)
    if at:
        way = way_at(at)
        way["used"], way["dirty_site"] = caches["time"], party(core, caches, region, core._site)
        way["dirty"][half(address)] |= mask


@routine
def check_polling(core: State, region: int, address: int) -> None:
    """A loop that never invalidates has just been released by another core. Had it come first, it would spin on."""
    caches, wait = caches_of(core), last_event(core)
    if is_cacheable(caches, region, address) and caches["levels"][L1D]["sets"]:
        setter = core_at(core._group + _STATE_BYTES * wait["tensor"])
        site = view(setter._log, setter._logged, EVENT)[wait["count"] - 1]["site"]
        name_fault(core, FAULT.stale_flag, region, address, party(setter, caches, region, site))
        at = holding(caches["levels"][L1D], address)
        if at:  # once is enough
            way_at(at)["stale"][half(address)] = 0
