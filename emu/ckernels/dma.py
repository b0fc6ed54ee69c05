"""The dialect's DMA, between any two memories: `dma_trans` and EdmaMgr."""

from __future__ import annotations

from typing import NamedTuple

from emu.ckernels.calls import PACKED
from emu.ckernels.context import HANDLES, context_of
from emu.compiler.decorators import inlined, routine
from emu.compiler.prebuilt import Prebuilt
from emu.log.events import LOAD, STORE
from emu.machine import services
from emu.machine.access import device_address, find, log_counts
from emu.machine.coherence import check_dma
from emu.machine.dma import log_dma, move, wait_for
from emu.machine.faults import FAULT
from emu.machine.objects import require_no_object
from emu.machine.port import FIXED, NEAR, READ_ONLY, port_of, window_at
from emu.machine.shadow import forget
from emu.machine.state import CORE, Record, State, fail

_MOST_PITCH, _MOST_COUNT = 2**15 - 1, 2**16 - 1
_MOST_FLAG_BYTES = 64
"""In a kernel that polls, a DMA no longer than this may be what sets a flag."""


class _End(NamedTuple):
    window: int
    address: int
    host: int
    pitch: int


@inlined
def _handle(core: State, number: int) -> Record:
    if not (0 <= number < HANDLES and context_of(core)["handles"][number]["open"]):
        fail(core, FAULT.no_handle, HANDLES - 1, 0, 0)
    return context_of(core)["handles"][number]


@inlined
def _pitch(core: State, pitch: int, nbytes: int) -> int:
    if pitch != PACKED and not -_MOST_PITCH - 1 <= pitch <= _MOST_PITCH:
        fail(core, FAULT.wide_pitch, pitch, 0, 0)
    return nbytes if pitch == PACKED else pitch


@routine
def _end(core: State, pointer: int, nbytes: int, lines: int, pitch: int, write: int, root: int, extent: int) -> _End:
    address, reach = device_address(pointer), (lines - 1) * pitch
    lowest, span = address + min(reach, 0), abs(reach) + nbytes
    index = find(core, lowest, span, write, device_address(root), extent, 1)[0]
    shift = window_at(core, index)["host"] - window_at(core, index)["start"]
    if write and extent == FIXED:
        require_no_object(core, lowest + shift, lowest + shift + span)
    return _End(index, address, address + shift, pitch)


@routine
def _log(core: State, kind: int, nbytes: int, lines: int, far: _End, near: _End) -> None:
    window = window_at(core, far.window)
    offset = far.address - window["origin"]
    event = log_dma(core, kind, window["tensor"], window["region"], offset, lines, nbytes, far.pitch)
    free_l2, context = window_at(core, near.window)["l2"], context_of(core)
    event["l2_offset"] = -1
    if free_l2 and near.address >= free_l2:
        event["l2_offset"], event["l2_gap"] = near.address - free_l2, near.pitch - nbytes
        reach = near.address - free_l2 + max((lines - 1) * near.pitch, 0) + nbytes
        context["l2_reach"] = max(context["l2_reach"], reach)


@routine
def _wait_on(core: State, number: int) -> None:
    handle = _handle(core, number)
    log_counts(core)
    wait_for(core, handle["ticket"], number)
    handle["ticket"] = 0


def _wait(core: State, handle: int) -> int:
    _wait_on(core, handle)
    return 0


def _dma(
    core: State, number: int, source_at: int, target_at: int, nbytes: int, lines: int, source_pitch: int,
    target_pitch: int, source_root: int, source_extent: int, target_root: int, target_extent: int, is_polled: int,
) -> int:  # fmt: skip
    """`number` is the handle. If it `is_polled`, a loop repeats this DMA until what it brings has changed."""
    handle, port = _handle(core, number), port_of(core)
    source_pitch, target_pitch = _pitch(core, source_pitch, nbytes), _pitch(core, target_pitch, nbytes)
    if min(nbytes, lines) < 0:
        fail(core, FAULT.negative, min(nbytes, lines), 0, 0)
    if core._shadow and handle["ticket"]:
        fail(core, FAULT.busy_handle, handle["site"], 0, 0)
    if core._shadow and lines > 1 and max(nbytes, lines) > _MOST_COUNT:  # EdmaMgr splits only a copy of one line
        fail(core, FAULT.wide_count, lines, nbytes, 0)
    if not (nbytes and lines):
        return 0
    if lines == 1 or (source_pitch == target_pitch == nbytes and nbytes * lines < 2**31):
        nbytes = source_pitch = target_pitch = nbytes * lines
        lines = 1
    source = _end(core, source_at, nbytes, lines, source_pitch, 0, source_root, source_extent)
    target = _end(core, target_at, nbytes, lines, target_pitch, 1, target_root, target_extent)
    source_flags, target_flags = window_at(core, source.window)["flags"], window_at(core, target.window)["flags"]
    log_counts(core)

    may_be_flag = port["polls"] != 0 and lines == 1 and nbytes <= _MOST_FLAG_BYTES
    reads_flag = may_be_flag and is_polled != 0
    while reads_flag and services.receive(core, services.READ_FLAG, source.host, nbytes):
        pass
    if reads_flag and core._shadow:
        forget(core, source.host, nbytes, 0)
    if target_flags & NEAR or not source_flags & NEAR:
        _log(core, LOAD, nbytes, lines, source, target)
    if not target_flags & NEAR:
        _log(core, STORE, nbytes, lines, target, source)
    may_change = 0 if reads_flag or source_flags & READ_ONLY else 1
    for line in range(lines):
        from_host, to_host = source.host + line * source_pitch, target.host + line * target_pitch
        if core._shadow and port["caches"]:
            check_dma(core, window_at(core, source.window)["region"], source.address + line * source_pitch, nbytes, 0)
            check_dma(core, window_at(core, target.window)["region"], target.address + line * target_pitch, nbytes, 1)
        move(core, number, to_host, from_host, nbytes, may_change, port["padding_bytes"])
    if may_be_flag and not target_flags & NEAR:
        services.ask(core, services.SET_FLAG, target.host, nbytes)
    handle["ticket"], handle["site"] = core._issued, core._site
    if not number:
        _wait_on(core, 0)
    return 0


DMA, WAIT = Prebuilt(_dma, CORE), Prebuilt(_wait, CORE)
