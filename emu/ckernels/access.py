"""A plain load or store that the kernel's own fast path does not cover: all of them, in a checked run."""

from __future__ import annotations

from typing import Any

import numpy as np

from emu.ckernels.context import (
    ARGUMENT,
    FAULT,
    NEAR,
    READ_ONLY,
    RECENTS,
    SLOT,
    STRETCH,
    WINDOW,
    context_of,
    offset_of,
    slot_of,
)
from emu.ckernels.stamps import STAMPS_BYTES, plain_act, stamp
from emu.compiler.decorators import compiled, inlined, routine
from emu.compiler.pointers import view
from emu.core.counting import add_stall
from emu.log.counts import FAR_BYTES, MEASURES
from emu.machine.state import State, core_at, fail

_FIRST_FAR = MEASURES.index(FAR_BYTES[0])
_NEAR_COUNT, _FAR_COUNTS, _SLOT_BYTES = offset_of("near_bytes"), offset_of("far") + 8, SLOT.itemsize


@inlined
def window_at(core: State, place: int) -> Any:
    return view(context_of(core)["windows"], place + 1, WINDOW)[place]


@inlined
def _place_of(core: State, address: int) -> int:
    """Of the window that holds it, or -1."""
    low, high = 0, context_of(core)["window_count"]
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if window_at(core, middle)["start"] <= address else (low, middle)
    return low if window_at(core, low)["start"] <= address < window_at(core, low)["stop"] else -1


@routine
def find(core: State, address: int, nbytes: int, write: int, root: int, extent: int, by_dma: int) -> int:
    """The place of the window that holds all these bytes.

    `root` is the pointer that the address was worked out from, and `extent` the bytes of its variable, if known.
    """
    if nbytes < 0:
        fail(core, FAULT.negative, nbytes, 0, 0)
    if extent and not (0 <= address - root <= extent - nbytes):
        fail(core, FAULT.off_object, address - root, nbytes, extent)
    place = _place_of(core, address)
    window = window_at(core, max(place, 0))
    # A pointer to an argument's end may also be one to the start of the next.
    is_own = window["start"] <= root < window["stop"] + (window["flags"] & ARGUMENT != 0)
    if place < 0 or (context_of(core)["acts"] and not is_own):
        home = _place_of(core, root)
        if home >= 0 and window_at(core, home)["flags"] & ARGUMENT:
            fail(core, FAULT.off_window, address, nbytes, root)
    if place < 0:
        fail(core, FAULT.wild, address, nbytes, by_dma)
    if nbytes > window["stop"] - address:
        fail(core, FAULT.off_window, address, nbytes, address)
    if write and window["flags"] & READ_ONLY:
        fail(core, FAULT.read_only, address, nbytes, 0)
    return place


@inlined
def _counter(core: State, window: Any, write: int) -> int:
    """The host address at which this line's bytes in that window are added up."""
    if window["flags"] & NEAR:
        return core._context + _NEAR_COUNT
    context, key = context_of(core), core._site << 3 | 2 * window["region"] + write + 1
    place = slot_of(context["far"], key)
    if not context["far"][place]["key"]:
        context["far"][place]["key"], context["far_order"][context["far_count"]] = key, place
        context["far_count"] += 1
    return core._context + _FAR_COUNTS + _SLOT_BYTES * place


def access(core: State, address: int, nbytes: int, root: int, extent: int, number: int, write: int, site: int) -> int:
    """Gives the host's address. `number` tells the code's loads and stores apart."""
    if not nbytes:
        return core._context
    core._site, context = site, context_of(core)
    window = window_at(core, find(core, address, nbytes, write, root, extent, 0))
    offset, recent = address - window["start"], context["recents"][number % RECENTS]
    recent["key"], recent["counter"], recent["shadow"] = context["stretch"] + number, _counter(core, window, write), 0
    recent["start"], recent["extent"], recent["host"] = (
        window["start"],
        window["stop"] - window["start"],
        window["host"],
    )
    view(recent["counter"], 1, np.int64)[0] += nbytes
    if context["acts"]:
        stamps = view(window["shadow"] + STAMPS_BYTES * offset, 1, np.int64)
        recent["shadow"], recent["before"] = window["shadow"], stamps[0]
        stamp(core, window, address, nbytes, write, plain_act(core))
        recent["after"] = stamps[0]
    return window["host"] + offset


@routine
def log_far_bytes(core: State) -> None:
    """Comes before each DMA, wait and barrier."""
    context = context_of(core)
    for order in range(context["far_count"]):
        slot = context["far"][context["far_order"][order]]
        add_stall(core, _FIRST_FAR + (slot["key"] & 7) - 1, slot["value"], slot["key"] >> 3)
        slot["key"] = slot["value"] = 0
    context["far_count"] = 0
    context["stretch"] += STRETCH


@compiled
def end_stretch(address: int) -> None:
    log_far_bytes(core_at(address))
