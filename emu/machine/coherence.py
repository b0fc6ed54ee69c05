"""What a board's caches would get wrong: only a core's own accesses and calls keep them up to date.

In a checked run each write makes all other copies of its bytes stale, and each read looks for a newer copy.
"""

from __future__ import annotations

from emu.compiler.decorators import inlined, routine
from emu.compiler.vector import lowest_one
from emu.log.counts import COLD, STALL
from emu.log.events import DDR, L2, SMC
from emu.machine.caches import (
    L1D,
    L2_CACHE,
    LOST,
    WAY,
    caches_at,
    caches_of,
    empty,
    half,
    holding,
    is_dirty,
    least_used,
    name_fault,
    party,
    way_at,
    write_back,
)
from emu.machine.faults import FAULT
from emu.machine.port import port_of
from emu.machine.shadow import byte_mask, find_write, record_at, shadow_of
from emu.machine.state import STATE, Counts, Record, State, core_at

WRITE_BACK, INVALIDATE, OF_L2 = 1, 2, 4
"""The bits of an operation on a range. One on the L2 cache covers L1D too."""
_WAY_BYTES, _STATE_BYTES = WAY.itemsize, STATE.itemsize
_BY_DMA = 1 << 40


@routine
def _newer_bytes(core: State, address: int, mask: int, by_dma: bool) -> tuple[int, int, bool]:
    """Gives the mask's bytes that memory lacks, who wrote them, and whether they are lost and not only dirty."""
    for index in range(core._group_cores):
        for number in range(LOST + 1):
            if by_dma or index != core._index or number == LOST:
                at = holding(caches_at(core, index)["levels"][number], address)
                if at and way_at(at)["dirty"][half(address)] & mask:
                    return way_at(at)["dirty"][half(address)] & mask, way_at(at)["dirty_site"], number == LOST
    return 0, 0, False


@routine
def check_read(core: State, region: int, address: int, mask: int, at: int, by_dma: bool) -> None:
    """`at` is the way that serves it, or 0 if memory does."""
    if at and not way_at(at)["stale"][half(address)] & mask:
        return
    newer, writer, is_lost = _newer_bytes(core, address, mask, by_dma)
    if newer:
        fault = FAULT.lost_write if is_lost else FAULT.dma_of_dirty if by_dma else FAULT.not_written_back
        name_fault(core, fault, region, (address & -64) + lowest_one(newer), writer)
    elif at:
        first = (address & -64) + lowest_one(way_at(at)["stale"][half(address)] & mask)
        name_fault(core, FAULT.stale_line, region, first, way_at(at)["stale_by"])


@routine
def check_fetch(core: State, number: int, address: int) -> None:
    """A line has come from memory into that level. Its bytes that are newer elsewhere are stale from the start."""
    levels = caches_of(core)["levels"]
    line_bytes = levels[number]["line_bytes"]
    for part in range(address & -line_bytes, (address & -line_bytes) + line_bytes, levels[L1D]["line_bytes"]):
        mask = byte_mask(part & -64, part, part + levels[L1D]["line_bytes"])
        newer, writer, _ = _newer_bytes(core, part, mask, False)
        for level in range(number + 1 if newer else 0):
            at = holding(levels[level], part)
            if at:
                way_at(at)["stale"][half(part)] |= newer
                way_at(at)["stale_by"] = writer


@routine
def check_write(core: State, region: int, address: int, mask: int, by_dma: bool) -> None:
    writer = party(core, caches_of(core), region, core._site) | (_BY_DMA if by_dma else 0)
    for index in range(core._group_cores):
        for number in range(LOST + 1):
            at = holding(caches_at(core, index)["levels"][number], address)
            if not at:
                continue
            way = way_at(at)
            if number == LOST:
                way["dirty"][half(address)] &= ~mask
            elif index == core._index and not by_dma:
                way["stale"][half(address)] &= ~mask
            elif is_dirty(way) and not by_dma:
                name_fault(core, FAULT.shared_line, region, address, way["dirty_site"])
            else:
                way["stale"][half(address)] |= mask
                way["stale_by"] = writer


@routine
def check_dirtying(core: State, region: int, address: int, start: int, stop: int) -> None:
    """The core's line, between those addresses of the host, becomes dirty. Another core may have done with it here,
    but if nothing orders the two, on a board both may hold it at once."""
    record = find_write(core, start, stop - start, 0, 0)
    if record:
        theirs = record_at(shadow_of(core), record)
        other = core_at(core._group + _STATE_BYTES * theirs["core"])
        name_fault(core, FAULT.shared_line, region, address, party(other, caches_of(core), region, theirs["site"]))


@routine
def check_dma(core: State, region: int, address: int, nbytes: int, write: int) -> None:
    step, is_in_use = caches_of(core)["levels"][L1D]["line_bytes"], False
    for index in range(core._group_cores):
        is_in_use |= caches_at(core, index)["time"] != 0
    for part in range(address & -step, address + nbytes if is_in_use and region != L2 else 0, step):
        mask = byte_mask(part & -64, max(part, address), min(part + step, address + nbytes))
        if write:
            check_write(core, region, part, mask, True)
        else:
            check_read(core, region, part, mask, 0, True)


@inlined
def _check_drop(core: State, way: Record, start: int, stop: int) -> None:
    """Dirty bytes inside the range may be meant to go, so they are named only when they are read."""
    line, lost = way["tag"] - 1, caches_of(core)["levels"][LOST]
    for word in range(2):
        base, dirty = (line & -128) + 64 * word, way["dirty"][word] & ~way["stale"][word]
        inside = byte_mask(base, start, stop) if start < base + 64 and stop > base else 0
        if dirty & ~inside:
            region = DDR if line >= port_of(core)["ddr_start"] else SMC
            name_fault(core, FAULT.drops_neighbour, region, base + lowest_one(dirty & ~inside), way["dirty_site"])
        if dirty & inside:
            at = holding(lost, base)
            if not at:
                at = least_used(lost, base)
                empty(way_at(at))
            way_at(at)["tag"], way_at(at)["dirty_site"] = (base & -128) + 1, way["dirty_site"]
            way_at(at)["dirty"][word] |= dirty & inside


@routine
def _operate_on(core: State, counts: Counts, operation: int, number: int, at: int, start: int, stop: int) -> None:
    way = way_at(at)
    if operation & WRITE_BACK and is_dirty(way):
        write_back(core, counts, COLD, number, at)
    if operation & INVALIDATE:
        if core._shadow and is_dirty(way):
            _check_drop(core, way, start, stop)
        empty(way)


@routine
def operate(core: State, counts: Counts, operation: int, start: int, stop: int) -> None:
    """Acts on each line that the range touches. One longer than the cache takes as long as going through the cache."""
    counts[COLD, STALL.operation] += 1
    for number in range(L2_CACHE + 1 if operation & OF_L2 and start < stop else L1D + (start < stop)):
        level = caches_of(core)["levels"][number]
        # The L2 cache acts on whole lines of its own, in L1D too.
        line_bytes = caches_of(core)["levels"][L2_CACHE if operation & OF_L2 else L1D]["line_bytes"]
        first, last, held = start & -line_bytes, (stop - 1) | (line_bytes - 1), level["sets"] * level["ways"]
        lines = (last + 1 - first) >> level["line_shift"]
        counts[COLD, STALL.operation_line] += min(lines, held)
        for index in range(min(lines, held)):
            at = level["ways_at"] + _WAY_BYTES * index
            if lines <= held:
                at = holding(level, first + (index << level["line_shift"]))
            if at and first <= way_at(at)["tag"] - 1 <= last:
                _operate_on(core, counts, operation, number, at, start, stop)
