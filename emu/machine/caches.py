"""A core's L1D, its L2 cache, its write buffer and its prefetcher, for plain accesses outside its own L2.

They hold no data, so values are those of coherent memory. They count what an access meets, and keep for each line the
bytes that are dirty and those that are stale, by which emu.machine.coherence names what a board would get wrong.
"""

from __future__ import annotations

import numpy as np

from emu.compiler.decorators import inlined, routine
from emu.compiler.pointers import view
from emu.log.counts import ACROSS, COLD, CONFLICT, FULL, STALL
from emu.log.events import DDR, SMC
from emu.machine.faults import FAULT
from emu.machine.port import port_of
from emu.machine.shadow import byte_mask, warn
from emu.machine.state import Counts, Record, State, fail, words

L1D, L2_CACHE, LOST = range(3)
"""The levels. The last is the checker's: its dirty bytes are those that an invalidate has dropped."""
MOST_LINE_BYTES, MOST_SLOTS, MOST_ENTRIES, REGIONS = 128, 32, 16, 1024
HISTORY_BITS = 15
_BURST_MISSES = 4
"""After this many read misses in a row, further ones overlap."""
_WIDEST_ACCESS_BYTES = 8
_BLOCK_STORE_CYCLES = 3
"""That `memset` and `memcpy` take to fill an entry of the write buffer. A single store is taken to take one."""

WAY = np.dtype([*words("tag", "used", "dirty_site", "stale_by"), ("dirty", np.int64, 2), ("stale", np.int64, 2)])
"""`tag` is the line's address plus one, or 0. A mask has a bit for each byte, by its address's remainder."""
FILL = np.dtype(words("tag", "number"))
LEVEL = np.dtype(words("ways_at", "history_at", "sets", "ways", "line_bytes", "line_shift", "fills"))
"""It is off if it has no sets. Its history is a hash table of FILLs: when each line was last brought in."""
CACHES = np.dtype(
    [
        ("levels", LEVEL, 3),
        *words("first", "time", "misses_in_a_row", "is_turned_on", "region_shift"),
        *words("slots", "slot_shift", "entries", "entry_shift", "credit", "changes"),
        ("no_way", WAY),
        ("drain_cycles", np.int64, 4),  # of an entry of the write buffer: by region, and then into the L2 cache
        ("streams", np.int64, (MOST_SLOTS, 3)),  # the prefetcher's: each one's last block, direction and last use
        ("buffered", np.int64, MOST_ENTRIES),  # the write buffer's entries, the newest first
        ("cacheable", np.uint8, REGIONS),  # by attribute register
    ]
)
"""One core's. `first` is the address of the job's first core's. `credit` is the write buffer's room, in cycles.
`changes` counts the lines and entries that have come in."""
_WAY_BYTES, _FILL_BYTES, _CACHES_BYTES = WAY.itemsize, FILL.itemsize, CACHES.itemsize
_INTO_L2 = 3


@inlined
def caches_of(core: State) -> Record:
    return view(port_of(core)["caches"], 1, CACHES)[0]


@inlined
def caches_at(core: State, index: int) -> Record:
    """Gives the caches of any of the job's cores, by its index."""
    return view(caches_of(core)["first"] + _CACHES_BYTES * index, 1, CACHES)[0]


@inlined
def way_at(address: int) -> Record:
    return view(address, 1, WAY)[0]


@inlined
def half(address: int) -> int:
    """Which word of a mask has that byte's bit."""
    return address >> 6 & 1


@inlined
def _set_of(level: Record, address: int) -> int:
    return level["ways_at"] + _WAY_BYTES * level["ways"] * (address >> level["line_shift"] & (level["sets"] - 1))


@inlined
def holding(level: Record, address: int) -> int:
    """The host's address of the way that holds that byte, or 0."""
    if level["sets"]:
        first, tag = _set_of(level, address), (address & -level["line_bytes"]) + 1
        for way in range(first, first + _WAY_BYTES * level["ways"], _WAY_BYTES):
            if way_at(way)["tag"] == tag:
                return way
    return 0


@inlined
def is_dirty(way: Record) -> bool:
    return way["dirty"][0] | way["dirty"][1] != 0


@inlined
def is_cacheable(caches: Record, region: int, address: int) -> bool:
    if region == DDR:
        return caches["cacheable"][address >> caches["region_shift"] & (REGIONS - 1)] != 0
    return region == SMC


@inlined
def party(core: State, caches: Record, region: int, site: int) -> int:
    """A side of a fault, in one integer: its line, whether its calls must be those of the L2 cache, and its core."""
    return site | (region == DDR and caches["levels"][L2_CACHE]["sets"] != 0) << 32 | core.id << 33


@routine
def name_fault(core: State, fault: int, region: int, address: int, other: int) -> None:
    """How the vendor's run-time sets L1D is unknown, so in the SMC it is only a warning until caching is turned on."""
    if region == DDR or caches_of(core)["is_turned_on"]:
        fail(core, fault, address, 0, other)
    warn(core, fault, core._site, address, 0, other)


@routine
def write_back(core: State, counts: Counts, kind: int, number: int, at: int) -> None:
    """Makes a way of that level clean. L1D's bytes go to the L2 cache if that holds their line, and else to memory."""
    caches, way = caches_of(core), way_at(at)
    address, line_bytes = way["tag"] - 1, caches["levels"][number]["line_bytes"]
    region = DDR if address >= port_of(core)["ddr_start"] else SMC
    below = holding(caches["levels"][L2_CACHE], address) if number == L1D else 0
    if below:
        own = byte_mask(address & -64, address, address + line_bytes)
        way_at(below)["dirty"][half(address)] |= way["dirty"][half(address)]
        way_at(below)["stale"][half(address)] &= ~own | way["stale"][half(address)]
        way_at(below)["dirty_site"] = way["dirty_site"]
    else:
        counts[kind, STALL.line_ddr_write_bytes if region == DDR else STALL.line_smc_write_bytes] += line_bytes
        if way["stale"][0] | way["stale"][1]:
            core._site, site = way["dirty_site"] & (2**32 - 1), core._site
            name_fault(core, FAULT.overwrites_line, region, address, way["stale_by"])
            core._site = site
    way["dirty"][0] = way["dirty"][1] = 0


@inlined
def empty(way: Record) -> None:
    way["tag"] = way["used"] = way["dirty"][0] = way["dirty"][1] = way["stale"][0] = way["stale"][1] = 0


@inlined
def least_used(level: Record, address: int) -> int:
    """The way that a line at that address would take."""
    first = oldest = _set_of(level, address)
    for way in range(first, first + _WAY_BYTES * level["ways"], _WAY_BYTES):
        if way_at(way)["used"] < way_at(oldest)["used"]:
            oldest = way
    return oldest


@inlined
def _kind_of_miss(level: Record, address: int, stride: int) -> int:
    """A line that has gone after fewer fills than the level has lines was pushed out by a conflict."""
    tag = (address & -level["line_bytes"]) + 1
    line = address >> level["line_shift"]
    slot = (line + ((line >> 6) * 0x61C8864680B583EB >> 40)) & (2**HISTORY_BITS - 1)  # neighbours stay neighbours
    last, kind = view(level["history_at"] + _FILL_BYTES * slot, 1, FILL)[0], COLD
    if last["tag"] == tag:
        kind = ACROSS if abs(stride) >= level["line_bytes"] else FULL
        if level["fills"] - last["number"] < level["sets"] * level["ways"]:
            kind = CONFLICT
    level["fills"] += 1
    last["tag"], last["number"] = tag, level["fills"]
    return kind


@inlined
def _is_prefetched(caches: Record, address: int) -> bool:
    """Misses in two neighbouring blocks start a stream, which then keeps ahead of the core."""
    block, streams, oldest = address >> caches["slot_shift"], caches["streams"], 0
    for slot in range(caches["slots"]):
        step = block - streams[slot, 0]
        if -1 <= step <= 1:
            is_ahead = streams[slot, 1] != 0 and step * streams[slot, 1] >= 0
            streams[slot, 0], streams[slot, 1], streams[slot, 2] = block, step or streams[slot, 1], caches["time"]
            return is_ahead
        if streams[slot, 2] < streams[oldest, 2]:
            oldest = slot
    streams[oldest, 0], streams[oldest, 1], streams[oldest, 2] = block, 0, caches["time"]
    return False


@inlined
def _take_way(core: State, counts: Counts, kind: int, number: int, address: int, victim_stall: int) -> int:
    caches = caches_of(core)
    level = caches["levels"][number]
    at = least_used(level, address)
    if is_dirty(way_at(at)):
        if victim_stall >= 0:
            counts[kind, victim_stall] += 1
        write_back(core, counts, kind, number, at)
    empty(way_at(at))
    caches["changes"] += 1
    way_at(at)["tag"], way_at(at)["used"] = (address & -level["line_bytes"]) + 1, caches["time"]
    return at


@inlined
def _fetch(caches: Record, counts: Counts, kind: int, region: int, address: int, line_bytes: int) -> None:
    is_burst, is_prefetched = caches["misses_in_a_row"] >= _BURST_MISSES, _is_prefetched(caches, address)
    if region == SMC:
        stall = STALL.smc_prefetched if is_prefetched else STALL.smc_burst if is_burst else STALL.smc_miss
    elif is_prefetched:
        stall = STALL.ddr_prefetched_burst if is_burst else STALL.ddr_prefetched
    else:
        stall = STALL.ddr_burst if is_burst else STALL.ddr_miss
    counts[kind, stall] += 1
    counts[kind, STALL.line_ddr_read_bytes if region == DDR else STALL.line_smc_read_bytes] += line_bytes


@routine
def read_miss(core: State, counts: Counts, region: int, address: int, stride: int) -> int:
    """Brings in a line that L1D lacks. Gives the highest level that now holds it, if it came from memory, or -1."""
    caches = caches_of(core)
    l1d, l2 = caches["levels"][L1D], caches["levels"][L2_CACHE]
    kind, has_l2 = _kind_of_miss(l1d, address, stride), region == DDR and l2["sets"] != 0
    below, fetched_into = holding(l2, address) if has_l2 else 0, L1D if l1d["sets"] else -1
    caches["misses_in_a_row"] += 1
    if below:
        counts[kind, STALL.l2_burst if caches["misses_in_a_row"] >= _BURST_MISSES else STALL.l2_read] += 1
        counts[COLD, STALL.l2_hits] += 1
        way_at(below)["used"], fetched_into = caches["time"], -1
    elif has_l2:
        kind, fetched_into = _kind_of_miss(l2, address, stride), L2_CACHE
        below = _take_way(core, counts, kind, L2_CACHE, address, STALL.read_victim)
        counts[COLD, STALL.l2_misses] += 1
        _fetch(caches, counts, kind, region, address, l2["line_bytes"])
    else:
        _fetch(caches, counts, kind, region, address, l1d["line_bytes"])
    if l1d["sets"]:
        counts[kind, STALL.l1d_misses] += 1
        victim_stall = STALL.read_victim if region == DDR and not has_l2 else -1
        way = way_at(_take_way(core, counts, kind, L1D, address, victim_stall))
        if below:
            own = byte_mask(address & -64, way["tag"] - 1, way["tag"] - 1 + l1d["line_bytes"])
            way["stale"][half(address)] = way_at(below)["stale"][half(address)] & own
            way["stale_by"] = way_at(below)["stale_by"]
    if kind == CONFLICT:
        counts[CONFLICT, STALL.pitch_bytes] = abs(stride)
    return fetched_into


@routine
def read_uncached(core: State, counts: Counts, region: int, address: int, nbytes: int, is_new_line: bool) -> None:
    """It also counts the misses that are left if DDR is cached, for the advice."""
    caches, accesses = caches_of(core), -(-nbytes // _WIDEST_ACCESS_BYTES)
    counts[COLD, STALL.uncached_accesses] += accesses
    counts[COLD, STALL.ddr_uncached if region == DDR else STALL.remote_read] += accesses
    counts[COLD, STALL.line_l2_read_bytes + 2 * region] += nbytes
    if region == DDR and is_new_line and _kind_of_miss(caches["levels"][L2_CACHE], address, 0) == COLD:
        counts[COLD, STALL.would_prefetch if _is_prefetched(caches, address) else STALL.would_miss] += 1


@inlined
def _buffer(caches: Record, counts: Counts, target: int, address: int, nbytes: int) -> None:
    """The write buffer drains as the core goes on, and stalls it only when it is full."""
    buffered, drain = caches["buffered"], caches["drain_cycles"][target]
    for entry in range(address >> caches["entry_shift"], ((address + nbytes - 1) >> caches["entry_shift"]) + 1):
        elapsed = _BLOCK_STORE_CYCLES if nbytes > _WIDEST_ACCESS_BYTES else 1
        caches["credit"] = min(caches["credit"] + elapsed, caches["entries"] * drain)
        position = 0
        while position < caches["entries"] and buffered[position] != entry:
            position += 1
        if position == caches["entries"]:
            for older in range(position - 1, 0, -1):
                buffered[older] = buffered[older - 1]
            buffered[0], caches["changes"] = entry, caches["changes"] + 1
            counts[COLD, STALL.buffer_full] += max(drain - caches["credit"], 0)
            caches["credit"] = max(caches["credit"] - drain, 0)


@routine
def write_miss(core: State, counts: Counts, region: int, address: int, nbytes: int, stride: int) -> tuple[int, bool]:
    """Handles a store that L1D does not take. Gives the L2 cache's way that does, or 0, and whether it is new."""
    caches = caches_of(core)
    l2, cacheable = caches["levels"][L2_CACHE], is_cacheable(caches, region, address)
    if not cacheable:
        counts[COLD, STALL.uncached_accesses] += -(-nbytes // _WIDEST_ACCESS_BYTES)
    elif caches["levels"][L1D]["sets"]:
        counts[COLD, STALL.l1d_misses] += 1
    if not (cacheable and region == DDR and l2["sets"]):
        counts[COLD, STALL.line_l2_write_bytes + 2 * region] += nbytes
        _buffer(caches, counts, region, address, nbytes)
        return 0, False
    _buffer(caches, counts, _INTO_L2, address, nbytes)
    way = holding(l2, address)
    if way:
        counts[COLD, STALL.l2_hits] += 1
        return way, False
    kind = _kind_of_miss(l2, address, stride)
    counts[COLD, STALL.l2_misses] += 1
    counts[kind, STALL.write_miss] += 1
    counts[kind, STALL.line_ddr_read_bytes] += l2["line_bytes"]
    if kind == CONFLICT:
        counts[CONFLICT, STALL.pitch_bytes] = abs(stride)
    return _take_way(core, counts, kind, L2_CACHE, address, STALL.write_victim), True
