"""The short way through the caches in an unchecked run: most accesses do just what the same load or store did last.

Such a repeat is only counted. It is added to the access's other counts when the access next takes the long way.
"""

from __future__ import annotations

from emu.compiler.decorators import inlined
from emu.compiler.pointers import view
from emu.log.counts import COLD, STALL
from emu.log.events import DDR
from emu.machine.caches import L1D, WAY, caches_of
from emu.machine.port import ACCESS, ACCESSES, NUMBER_SHIFT, PORT, WRITE, port_of, window_at
from emu.machine.state import Record, State

BY_THE_BYTE, UNCACHED_READ, UNCACHED_WRITE, L1D_HIT, TO_L2_CACHE, TO_MEMORY = range(6)
"""The first is for a chip without caches. The last two are stores that miss L1D and join the write buffer's newest
entry. A hit holds while its way has the same tag, and a buffered store while no line or entry has come in."""
_ACCESSES_AT, _ACCESS_BYTES = PORT.fields["accesses"][1], ACCESS.itemsize  # type: ignore[index]


@inlined
def repeat(core: State, address: int, nbytes: int, how: int) -> int:
    """The host's address if this is a repeat, and else 0."""
    access = view(core._port + _ACCESSES_AT + _ACCESS_BYTES * (how >> NUMBER_SHIFT & (ACCESSES - 1)), 1, ACCESS)[0]
    is_inside = access["repeat_start"] <= address <= access["repeat_stop"] - nbytes
    if not (is_inside and access["key"] == port_of(core)["generation"] + how):
        return 0
    kind = access["repeat_kind"]
    if kind > UNCACHED_READ:
        caches, way = caches_of(core), view(access["repeat_way"], 1, WAY)[0]
        if access["repeat_tag"] != (way["tag"] if kind == L1D_HIT else caches["changes"]):
            return 0
        caches["time"] += 1
        way["used"] = caches["time"]
        if kind != L1D_HIT:
            caches["credit"] += 1
        elif not how & WRITE:
            caches["misses_in_a_row"] = 0
    access["repeats"] += 1
    return address + access["shift"]


@inlined
def allow(access: Record, kind: int, start: int, stop: int, nbytes: int, way: int, tag: int) -> None:
    """An access that is not a block move may repeat itself between those addresses."""
    access["repeat_start"], access["repeat_stop"] = max(start, access["start"]), min(stop, access["stop"])
    access["repeat_kind"], access["repeat_bytes"], access["repeat_way"], access["repeat_tag"] = kind, nbytes, way, tag


@inlined
def count_repeats(core: State, access: Record) -> None:
    """Counts the repeats of an access so far, and allows no more of them."""
    repeats, kind, counts = access["repeats"], access["repeat_kind"], access["counts"]
    access["repeats"] = access["repeat_stop"] = 0
    if not repeats:
        return
    region, nbytes = window_at(core, access["window"])["region"], repeats * access["repeat_bytes"]
    if kind == BY_THE_BYTE:
        counts[COLD, STALL.far_l2_read_bytes + 2 * region + (access["key"] & WRITE)] += nbytes
    elif kind == L1D_HIT:
        counts[COLD, STALL.l1d_hits] += repeats
    elif kind == UNCACHED_READ:
        counts[COLD, STALL.uncached_accesses] += repeats
        counts[COLD, STALL.ddr_uncached if region == DDR else STALL.remote_read] += repeats
        counts[COLD, STALL.line_l2_read_bytes + 2 * region] += nbytes
    else:
        if kind == UNCACHED_WRITE:
            counts[COLD, STALL.uncached_accesses] += repeats
        elif caches_of(core)["levels"][L1D]["sets"]:
            counts[COLD, STALL.l1d_misses] += repeats
        if kind == TO_L2_CACHE:
            counts[COLD, STALL.l2_hits] += repeats
        else:
            counts[COLD, STALL.line_l2_write_bytes + 2 * region] += nbytes
