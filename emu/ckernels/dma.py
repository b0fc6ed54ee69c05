"""The dialect's DMA, between any two memories."""

from __future__ import annotations

from typing import Any

from emu.ckernels.access import find, log_far_bytes, window_at
from emu.ckernels.calls import PACKED
from emu.ckernels.context import FAULT, HANDLES, NEAR, context_of
from emu.ckernels.stamps import new_act, settle, stamp
from emu.compiler.decorators import inlined, routine
from emu.compiler.pointers import copy_bytes
from emu.core.dma import wait_for
from emu.core.transfer import log_dma
from emu.log.events import LOAD, STORE
from emu.machine.state import State, fail

MOST_PITCH = 2**15 - 1


@inlined
def _handle(core: State, number: int) -> Any:
    if not (0 <= number < HANDLES and context_of(core)["handles"][number]["open"]):
        fail(core, FAULT.no_handle, 0, 0, 0)
    return context_of(core)["handles"][number]


@inlined
def _pitch(core: State, pitch: int, nbytes: int) -> int:
    if pitch != PACKED and not -MOST_PITCH - 1 <= pitch <= MOST_PITCH:
        fail(core, FAULT.pitch, pitch, 0, 0)
    return nbytes if pitch == PACKED else pitch


@inlined
def _end(core: State, address: int, nbytes: int, lines: int, pitch: int, write: int, root: int, extent: int) -> Any:
    reach = (lines - 1) * pitch
    return window_at(core, find(core, address + min(reach, 0), abs(reach) + nbytes, write, root, extent, 1))


@routine
def _log(core: State, kind: int, nbytes: int, lines: int, far: Any, near: Any) -> None:
    """Each end is a window, an address and a pitch."""
    window, address, pitch = far
    event = log_dma(core, kind, window["tensor"], window["region"], address - window["origin"], lines, nbytes, pitch)
    window, address, pitch = near
    event["l2_offset"], event["l2_gap"] = -1, 0
    if window["l2"] and address >= window["l2"]:
        event["l2_offset"], event["l2_gap"] = address - window["l2"], pitch - nbytes
        context = context_of(core)
        context["l2_reach"] = max(context["l2_reach"], address - window["l2"] + max((lines - 1) * pitch, 0) + nbytes)


@routine
def _wait(core: State, number: int) -> None:
    handle = _handle(core, number)
    log_far_bytes(core)
    wait_for(core, handle["ticket"])
    settle(core, handle["act"])
    handle["ticket"] = handle["act"] = 0


def wait(core: State, handle: int) -> int:
    _wait(core, handle)
    return 0


def dma(
    core: State,
    number: int,
    source: int,
    target: int,
    nbytes: int,
    lines: int,
    source_pitch: int,
    target_pitch: int,
    source_root: int,
    source_extent: int,
    target_root: int,
    target_extent: int,
) -> int:
    """The bytes move at once, as a Python kernel's do. `number` is the handle."""
    handle = _handle(core, number)
    source_pitch, target_pitch = _pitch(core, source_pitch, nbytes), _pitch(core, target_pitch, nbytes)
    if min(nbytes, lines) < 0:
        fail(core, FAULT.negative, min(nbytes, lines), 0, 0)
    if not (nbytes and lines):
        return 0
    if lines == 1 or (source_pitch == target_pitch == nbytes and nbytes * lines < 2**31):
        nbytes = source_pitch = target_pitch = nbytes * lines
        lines = 1
    read = _end(core, source, nbytes, lines, source_pitch, 0, source_root, source_extent)
    written = _end(core, target, nbytes, lines, target_pitch, 1, target_root, target_extent)
    if context_of(core)["acts"]:
        handle["act"] = new_act(core, 1, handle["act"])
    for line in range(lines):
        start, place = source + line * source_pitch, target + line * target_pitch
        if handle["act"]:
            stamp(core, read, start, nbytes, 0, handle["act"])
            stamp(core, written, place, nbytes, 1, handle["act"])
        copy_bytes(written["host"] + place - written["start"], read["host"] + start - read["start"], nbytes)

    log_far_bytes(core)
    ends = (read, source, source_pitch), (written, target, target_pitch)
    if written["flags"] & NEAR or not read["flags"] & NEAR:
        _log(core, LOAD, nbytes, lines, ends[0], ends[1])
    if not written["flags"] & NEAR:
        _log(core, STORE, nbytes, lines, ends[1], ends[0])
    handle["ticket"] = core._issued
    if not number:
        _wait(core, 0)
    return 0
