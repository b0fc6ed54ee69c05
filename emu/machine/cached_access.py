"""The way of one plain access through a core's caches."""

from __future__ import annotations

from emu.compiler.decorators import inlined, routine
from emu.compiler.pointers import view
from emu.log.counts import COLD, STALL
from emu.log.events import EVENT
from emu.machine import coherence, repeats
from emu.machine.caches import (
    CACHES,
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
from emu.machine.port import BLOCK_MOVE, FLAG, WRITE, port_of
from emu.machine.shadow import byte_mask
from emu.machine.state import STATE, Record, State, core_at
from emu.machine.tallies import last_event

_STATE_BYTES = STATE.itemsize
_NO_WAY_AT = CACHES.fields["no_way"][1]  # type: ignore[index]


@inlined
def through_caches(core: State, access: Record, window: Record, address: int, nbytes: int, how: int, site: int) -> None:
    """It is one access to each line of L1D that it touches."""
    caches, core._site = caches_of(core), site
    l1d, stop = caches["levels"][L1D], address + nbytes
    may_repeat = not (core._shadow or how & (BLOCK_MOVE | FLAG)) and address ^ (stop - 1) < l1d["line_bytes"]
    while address < stop:
        line = address & -l1d["line_bytes"]
        end, at = min(line + l1d["line_bytes"], stop), holding(l1d, address)
        # In lines, since a repeat leaves no trace of its address.
        stride, access["last_address"] = line - access["last_address"], line
        caches["time"] += 1
        if at:
            way_at(at)["used"] = caches["time"]
            access["counts"][COLD, STALL.l1d_hits] += 1
        if how & WRITE:
            taker = _write(core, access, window, address, end, at, stride)
            if may_repeat and not at:
                _allow_buffered(core, access, window["region"], address, nbytes, taker)
        elif at and not core._shadow:
            caches["misses_in_a_row"] = 0
        else:
            _read(core, access, window["region"], address, end, at, stride)
            at = holding(l1d, address)
            if may_repeat and not is_cacheable(caches, window["region"], address):
                repeats.allow(access, repeats.UNCACHED_READ, line, line + l1d["line_bytes"], nbytes, 0, 0)
        if may_repeat and at:
            repeats.allow(access, repeats.L1D_HIT, line, line + l1d["line_bytes"], nbytes, at, line + 1)
        address = end


@inlined
def _allow_buffered(core: State, access: Record, region: int, address: int, nbytes: int, in_l2: int) -> None:
    caches = caches_of(core)
    kind = repeats.TO_MEMORY if is_cacheable(caches, region, address) else repeats.UNCACHED_WRITE
    entry = address >> caches["entry_shift"] << caches["entry_shift"]
    stop = min(entry + (1 << caches["entry_shift"]), (address | (caches["levels"][L1D]["line_bytes"] - 1)) + 1)
    way = in_l2 or port_of(core)["caches"] + _NO_WAY_AT
    repeats.allow(access, repeats.TO_L2_CACHE if in_l2 else kind, address, stop, nbytes, way, caches["changes"])


@routine
def _read(core: State, access: Record, region: int, address: int, stop: int, at: int, stride: int) -> None:
    caches = caches_of(core)
    if at:
        caches["misses_in_a_row"] = 0
    elif not is_cacheable(caches, region, address):
        read_uncached(core, access["counts"], region, address, stop - address, stride != 0)
    else:
        fetched_into = read_miss(core, access["counts"], region, address, stride)
        if core._shadow:
            if fetched_into >= 0:
                coherence.check_fetch(core, fetched_into, address)
            at = holding(caches["levels"][L1D], address) or holding(caches["levels"][L2_CACHE], address)
    if core._shadow:
        coherence.check_read(core, region, address, byte_mask(address & -64, address, stop), at, False)


@routine
def _write(core: State, access: Record, window: Record, address: int, stop: int, at: int, stride: int) -> int:
    """Gives the way that takes it, or 0."""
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
    return at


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
