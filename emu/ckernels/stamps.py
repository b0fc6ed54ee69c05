"""The checker of C kernels. Each byte of memory has two stamps: of its last write, and of a read.

Cores run in turn, so a phase's first reader of a byte is the only one that a later core's write needs to meet.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from emu.check.shadow import add_site
from emu.ckernels.context import ACT, FAULT, MOST_ACTS, SCRATCH, context_of, slot_of
from emu.compiler.decorators import inlined, routine
from emu.compiler.pointers import view
from emu.core.elements import wide
from emu.machine.state import FAULT as CORE_FAULT
from emu.machine.state import State, fail

STAMPS = np.dtype([("write", np.uint32), ("read", np.uint32)])
STAMPS_BYTES = STAMPS.itemsize


@inlined
def _act(core: State, number: int) -> Any:
    return view(context_of(core)["acts"], MOST_ACTS, ACT)[number]


@routine
def new_act(core: State, pending: int, earlier: int) -> int:
    number = wide(_act(core, 0)["earlier"]) + 1
    if number == MOST_ACTS:
        fail(core, CORE_FAULT.host_memory, 0, 0, 0)
    _act(core, 0)["earlier"], act = number, _act(core, number)
    act["phase"], act["place"], act["site"] = core._phase, context_of(core)["place"], core._site
    act["pending"], act["earlier"] = pending, earlier
    return number


@inlined
def plain_act(core: State) -> int:
    slots = context_of(core)["site_acts"]
    slot = slots[slot_of(slots, core._site + 1)]
    if not slot["key"] or _act(core, slot["value"])["phase"] != core._phase:
        slot["key"], slot["value"] = core._site + 1, new_act(core, 0, 0)
    return slot["value"]


@routine
def settle(core: State, act: int) -> None:
    """A handle's DMAs are done. They may have run until now, whatever barriers came since their start."""
    while act:
        _act(core, act)["pending"], _act(core, act)["phase"] = 0, core._phase
        act = wide(_act(core, act)["earlier"])


@inlined
def _is_rival(core: State, act: Any) -> bool:
    return act["phase"] == core._phase and act["place"] != context_of(core)["place"]


@inlined
def _meet(core: State, other: int, wrote: int, address: int, write: int) -> None:
    act = _act(core, other)
    if other and (act["pending"] or _is_rival(core, act)):
        fail(core, FAULT.race if _is_rival(core, act) else FAULT.in_flight, address, write, 2 * other + wrote)


@inlined
def _trimmed(core: State, reader: int) -> int:
    """The stamp without those of its last readers that have been waited for."""
    while _act(core, reader)["joined"] and not _act(core, _act(core, reader)["joined"])["pending"]:
        reader = wide(_act(core, reader)["earlier"])
    return reader


@inlined
def _standing(core: State, reader: int) -> int:
    """Of the readers that a stamp stands for, one that is in flight, if any is."""
    reader = _trimmed(core, reader)
    return wide(_act(core, reader)["joined"]) or reader


@inlined
def _reader(core: State, last: int, act: int) -> int:
    """The stamp of a byte that `act` reads after `last` did."""
    standing = _standing(core, last)
    if standing == act or (standing and _is_rival(core, _act(core, standing))):
        return last
    if not _act(core, standing)["pending"]:
        return act
    if not _act(core, act)["pending"]:
        return last
    both = new_act(core, 0, _trimmed(core, last))  # either handle may be waited for first
    _act(core, both)["joined"] = act
    return both


@routine
def _note_unwritten(core: State) -> None:
    context = context_of(core)
    context["unwritten_count"] = add_site(context["unwritten"], context["unwritten_count"], core._site)


@routine
def stamp(core: State, window: Any, address: int, nbytes: int, write: int, act: int) -> None:
    """Faults if another core or a DMA in flight makes this read or write unsafe."""
    stamps = view(window["shadow"] + STAMPS_BYTES * (address - window["start"]), nbytes, STAMPS)
    last_write = last_read = -1
    reader = act
    for offset in range(nbytes):
        byte = stamps[np.uint64(offset)]
        if byte["write"] != last_write:
            last_write = wide(byte["write"])
            if last_write != act:
                _meet(core, last_write, 1, address + offset, write)
            if not (last_write or write) and window["flags"] & SCRATCH:
                _note_unwritten(core)
        if byte["read"] != last_read:
            last_read = wide(byte["read"])
            if not write:
                reader = _reader(core, last_read, act)
            elif _standing(core, last_read) != act:
                _meet(core, _standing(core, last_read), 0, address + offset, write)
        if write:
            byte["write"] = act
        else:
            byte["read"] = reader
