"""The shadow memory of a checked run: for each byte, whether it has a value, and which accesses may still matter.

It is found by the host's address, so two names for the same bytes share it. Each line of 64 bytes has a list of marks,
and a mark is a mask of bytes with the record of the access that touched them. Two accesses to a byte clash if one
writes, and no wait, signal or barrier orders them. Order is kept by vector clocks: a core's epoch advances with each
signal and barrier, and each core knows the last epoch of every other that is ordered before it.
"""

from __future__ import annotations

import numpy as np

from emu.compiler.decorators import inlined, routine
from emu.compiler.pointers import reallocate, view, wide
from emu.compiler.vector import lowest_one
from emu.limits import MAX_CORES
from emu.machine.faults import FAULT
from emu.machine.state import Record, State, Stop, fail, words

LINE_BYTES = 64
CHUNK_BITS = 24
"""The directory has an entry for each chunk of the host's addresses: where its shadow lies.

That has a word for each line, with a bit for each byte without a value, and after those a LINE for each.
"""
CHANNELS = 64
"""A core's DMAs are waited for by channel. A Python kernel has only the first, and each EdmaMgr handle is another."""
MOST_WARNINGS = 32
_SITE_SLOTS = 256

LINE = np.dtype([("first", np.uint32), ("call", np.uint32)])
"""The list that starts at `first` holds only for that call."""
MARK = np.dtype([("bytes", np.int64), ("record", np.uint32), ("next", np.uint32)])
RECORD = np.dtype(
    [(name, np.uint32) for name in ("site", "started", "done", "ticket", "next")]
    + [("core", np.uint16), ("write", np.uint16)]
)
"""One side of a DMA, or a source line's plain reads or writes in one epoch. The first is none.

`started` and `done` are epochs of the core; `done` is 0 while the DMA is in flight. `next` is the channel's next DMA.
"""
SHADOW = np.dtype(
    [
        *words("directory", "call", "has_aliases", "use_dma", "settle", "touch", "keep_input"),
        *words("marks", "marks_used", "marks_capacity", "free_mark", "records", "records_used", "records_capacity"),
        ("at_barrier", np.int64, MAX_CORES),  # each core's epoch as the last barrier opened
    ]
)
"""A job's. `call` counts its kernels, and `has_aliases` says that a read-only tensor shares bytes with a writable one.
The next four are addresses of code, so that an unchecked kernel need not hold any of this."""
WATCH = np.dtype(
    [
        ("epochs", np.int64, MAX_CORES),  # its vector clock
        ("oldest", np.int64, CHANNELS),  # by channel, the record of the first DMA in flight
        ("newest", np.int64, CHANNELS),
        ("by_site", np.int64, _SITE_SLOTS),  # recent records of plain accesses
        *words("dma", "warned"),  # the record of the read side of its last DMA; the write side's is the next
        ("warnings", np.int64, (MOST_WARNINGS, 5)),  # each a Finding
    ]
)
"""The checker's state for one core."""

_STATE = np.dtype(words("unset"))
_MARK_BYTES, _RECORD_BYTES = MARK.itemsize, RECORD.itemsize
CHUNK_LINES = 2**CHUNK_BITS // LINE_BYTES


@inlined
def shadow_of(core: State) -> Record:
    return view(core._shadow, 1, SHADOW)[0]


@inlined
def watch_of(core: State) -> Record:
    return view(core._watch, 1, WATCH)[0]


@inlined
def record_at(shadow: Record, number: int) -> Record:
    return view(shadow["records"] + _RECORD_BYTES * wide(number), 1, RECORD)[0]


@inlined
def _mark_at(shadow: Record, number: int) -> Record:
    return view(shadow["marks"] + _MARK_BYTES * wide(number), 1, MARK)[0]


@inlined
def _word_of(shadow: Record, host: int) -> int:
    return view(shadow["directory"] + 8 * (host >> CHUNK_BITS), 1, np.int64)[0] + 8 * (host >> 6 & (CHUNK_LINES - 1))


@inlined
def _state_at(shadow: Record, host: int) -> Record:
    return view(_word_of(shadow, host), 1, _STATE)[0]


@inlined
def _line_at(shadow: Record, host: int) -> Record:
    return view(_word_of(shadow, host) + 8 * CHUNK_LINES, 1, LINE)[0]


@inlined
def byte_mask(line_start: int, start: int, stop: int) -> int:
    """A bit for each byte of the line that lies in that range, which must reach into it."""
    low, high = max(start - line_start, 0), min(stop - line_start, LINE_BYTES)
    return (wide(-1) << low) & ~(wide(-2) << (high - 1))


@routine
def warn(core: State, fault: int, site: int, a: int, b: int, c: int) -> None:
    """Keeps the first of each warning on each line."""
    watch = watch_of(core)
    warnings, count = watch["warnings"], watch["warned"]
    for i in range(count):
        if warnings[i, 0] == fault and warnings[i, 1] == site:
            return
    if count < MOST_WARNINGS:
        warnings[count, 0], warnings[count, 1] = fault, site
        warnings[count, 2], warnings[count, 3], warnings[count, 4] = a, b, c
        watch["warned"] += 1


@routine
def _grown(core: State, block: int, nbytes: int) -> int:
    grown = reallocate(block, nbytes)
    if not grown:
        fail(core, FAULT.host_memory, 0, 0, 0)
    return grown


@routine
def new_record(core: State, site: int, write: int, ticket: int) -> int:
    """Makes the record of an access, and gives its number. With a ticket, the access is a DMA in flight."""
    shadow = shadow_of(core)
    number = shadow["records_used"] + 1
    if number >= shadow["records_capacity"]:
        shadow["records"] = _grown(core, shadow["records"], (2 * number + 64) * _RECORD_BYTES)
        shadow["records_capacity"] = 2 * number + 64
    shadow["records_used"], record, epoch = number, record_at(shadow, number), watch_of(core)["epochs"][core._index]
    record["site"], record["write"], record["ticket"], record["next"] = site, write, ticket, 0
    record["core"], record["started"], record["done"] = core._index, epoch, 0 if ticket else epoch
    return number


@inlined
def plain_record(core: State, site: int, write: int) -> int:
    watch, slot = watch_of(core), (2 * site + write + (site >> 18)) & (_SITE_SLOTS - 1)
    if watch["by_site"][slot]:
        record = record_at(shadow_of(core), watch["by_site"][slot])
        if record["site"] == site and record["write"] == write and record["done"] == watch["epochs"][core._index]:
            return watch["by_site"][slot]
    watch["by_site"][slot] = new_record(core, site, write, 0)
    return watch["by_site"][slot]


@inlined
def _new_mark(core: State, shadow: Record) -> int:
    number = shadow["free_mark"]
    if number:
        shadow["free_mark"] = _mark_at(shadow, number)["next"]
        return number
    shadow["marks_used"] = number = shadow["marks_used"] + 1
    if number >= shadow["marks_capacity"]:
        capacity = number + number // 8 + 1024
        shadow["marks"], shadow["marks_capacity"] = _grown(core, shadow["marks"], capacity * _MARK_BYTES), capacity
    return number


@routine
def _clash(core: State, site: int, write: int, other: int, line_start: int, shared: int) -> None:
    """The source line runs on while it clashes with the same access, so that the fault names all of its elements."""
    start = stop = line_start + lowest_one(shared)
    while stop < line_start + LINE_BYTES and shared >> (stop - line_start) & 1:
        stop += 1
    record = record_at(shadow_of(core), other)
    if not core._fault:
        if record["started"] <= watch_of(core)["epochs"][record["core"]]:
            core._fault = FAULT.written_in_flight if write else FAULT.read_in_flight
        else:
            core._fault = FAULT.write_race if write else FAULT.read_race
        core._fault_site, core._fault_a, core._fault_b, core._fault_c = site, start, stop, other
    elif site != core._fault_site or other != core._fault_c or not core._fault_a <= start <= core._fault_b:
        raise Stop
    core._fault_b = max(core._fault_b, stop)


@inlined
def _is_ordered(core: State, record: Record) -> bool:
    """Whether that access is known to have ended before what the core does now."""
    return 0 < record["done"] <= watch_of(core)["epochs"][record["core"]]


@inlined
def _are_alike(one: Record, other: Record) -> bool:
    same_source = one["core"] == other["core"] and one["site"] == other["site"] and one["write"] == other["write"]
    return same_source and one["done"] != 0 and one["done"] == other["done"] and one["started"] == other["started"]


@inlined
def _use_line(core: State, line: Record, line_start: int, mask: int, write: int, record: int, site: int) -> None:
    shadow = shadow_of(core)
    number, previous = wide(line["first"]) if line["call"] == shadow["call"] else 0, 0
    while number:
        mark = _mark_at(shadow, number)
        other, following = record_at(shadow, mark["record"]), wide(mark["next"])
        if mark["record"] == record:
            mark["bytes"] |= mask
            record = 0
        elif not _is_ordered(core, other):
            if mark["bytes"] & mask and (write or other["write"]):
                _clash(core, site, write, wide(mark["record"]), line_start, mark["bytes"] & mask)
        elif other["done"] <= shadow["at_barrier"][other["core"]]:
            mark["bytes"] = 0
        elif write or (record and not other["write"]):  # whatever clashes with that one clashes with this one too
            mark["bytes"] &= ~mask
        if previous and _are_alike(record_at(shadow, _mark_at(shadow, previous)["record"]), other):
            _mark_at(shadow, previous)["bytes"] |= mark["bytes"]
            mark["bytes"] = 0
        if mark["bytes"]:
            previous = number
        else:
            if previous:
                _mark_at(shadow, previous)["next"] = following
            else:
                line["first"] = following
            mark["next"], shadow["free_mark"] = shadow["free_mark"], number
        number = following
    if record:
        number = _new_mark(core, shadow)
        mark = _mark_at(shadow, number)
        mark["bytes"], mark["record"] = mask, record
        mark["next"] = line["first"] if line["call"] == shadow["call"] else 0
        line["first"], line["call"] = number, shadow["call"]


@routine
def use(core: State, host: int, nbytes: int, write: int, record: int, site: int) -> int:
    """Faults if the access clashes with another, and marks it unless `record` is 0. A write gives its bytes a value.

    Returns the address of the first byte that is read without a value, or 0.
    """
    shadow, first_unset = shadow_of(core), 0
    for line_start in range(host & -LINE_BYTES, host + nbytes, LINE_BYTES):
        line, mask = _line_at(shadow, line_start), byte_mask(line_start, host, host + nbytes)
        _use_line(core, line, line_start, mask, write, record, site)
        state = _state_at(shadow, line_start)
        if state["unset"] & mask:
            if write:
                state["unset"] &= ~mask
            elif not first_unset:
                first_unset = line_start + lowest_one(state["unset"] & mask)
    return first_unset


@routine
def forget(core: State, host: int, nbytes: int, unset: int) -> None:
    """The bytes start a new life, as a new object's or a flag's do: no earlier access matters."""
    shadow = shadow_of(core)
    for line_start in range(host & -LINE_BYTES, host + nbytes, LINE_BYTES):
        line, mask = _line_at(shadow, line_start), byte_mask(line_start, host, host + nbytes)
        state = _state_at(shadow, line_start)
        state["unset"] = state["unset"] | mask if unset else state["unset"] & ~mask
        number = line["first"] if line["call"] == shadow["call"] else 0
        while number:
            _mark_at(shadow, number)["bytes"] &= ~mask
            number = _mark_at(shadow, number)["next"]


@inlined
def is_unset(core: State, host: int) -> bool:
    return _state_at(shadow_of(core), host)["unset"] >> (host & (LINE_BYTES - 1)) & 1 != 0


@inlined
def make_unset(core: State, host: int) -> None:
    _state_at(shadow_of(core), host)["unset"] |= wide(1) << (host & (LINE_BYTES - 1))


@routine
def check_values(core: State, first_unset: int, stop: int, padding_bytes: int, site: int) -> None:
    """Warns of the bytes without a value from there on, unless each run of them could be a struct's padding."""
    run = 0
    for host in range(first_unset, stop):
        run = run + 1 if is_unset(core, host) else 0
        if run > padding_bytes:
            warn(core, FAULT.unset, site, host + 1 - run, host + 1, 0)
            return


@routine
def find_write(core: State, host: int, nbytes: int, own: int, other_than_site: int) -> int:
    """The record of a plain write to those bytes, or 0: the core's `own`, or else one that is not ordered before it."""
    shadow = shadow_of(core)
    for line_start in range(host & -LINE_BYTES, host + nbytes, LINE_BYTES):
        line, mask = _line_at(shadow, line_start), byte_mask(line_start, host, host + nbytes)
        number = line["first"] if line["call"] == shadow["call"] else 0
        while number:
            mark = _mark_at(shadow, number)
            record, number = record_at(shadow, mark["record"]), mark["next"]
            is_plain_write = record["write"] and not record["ticket"] and record["site"] != other_than_site
            if is_plain_write and mark["bytes"] & mask and _is_ordered(core, record) == (own != 0):
                return wide(mark["record"])
    return 0
