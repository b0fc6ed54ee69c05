"""A core's DMA. It logs an event and moves the bytes at once; the engine and the checker say when they would arrive."""

from __future__ import annotations

from emu.compiler.decorators import inlined, routine
from emu.compiler.pointers import copy_bytes, view, wide
from emu.compiler.prebuilt import Prebuilt, call_at
from emu.log.events import EVENT, STORE, WAIT
from emu.machine.faults import FAULT
from emu.machine.shadow import check_values, new_record, record_at, shadow_of, use, watch_of
from emu.machine.state import CORE, Record, State, append, fail, unchecked


@inlined
def log_dma(
    core: State, kind: int, tensor: int, region: int, offset: int, rows: int, row_bytes: int, stride: int
) -> Record:
    """The event, whose end in L2 is the caller's to fill in."""
    event = append(core, kind)
    event["tensor"], event["region"], event["offset"] = tensor, region, offset
    event["rows"], event["row_bytes"], event["stride"] = rows, row_bytes, stride
    core._issued = core._logged
    return event


@inlined
def move(core: State, channel: int, target: int, source: int, nbytes: int, may_change: int, padding: int) -> None:
    """Moves a row of the DMA that was last logged, between host addresses.

    Unless the source `may_change`, the checker need not remember the read. It takes runs of up to `padding` bytes
    without a value for a struct's padding.
    """
    if core._shadow:
        call_at(shadow_of(core)["use_dma"], core, (channel, target, source, nbytes, may_change, padding))
    copy_bytes(target, source, nbytes)


@unchecked
@routine
def wait_for(core: State, ticket: int, channel: int) -> None:
    """The timing has one queue, served in order. For the checker, only the DMAs of that channel are done."""
    if ticket > core._waited:
        if ticket > core._issued or view(core._log, core._logged, EVENT)[ticket - 1]["kind"] > STORE:
            fail(core, FAULT.unknown_ticket, ticket, 0, 0)
        append(core, WAIT)["count"] = ticket
        core._waited = ticket
    if core._shadow:
        call_at(shadow_of(core)["settle"], core, (ticket, channel))


def _use_dma(core: State, channel: int, target: int, source: int, nbytes: int, may_change: int, padding: int) -> int:
    shadow, watch, site = shadow_of(core), watch_of(core), core._site
    if not watch["dma"] or record_at(shadow, watch["dma"])["ticket"] != core._issued:
        watch["dma"] = new_record(core, site, 0, core._issued)
        new_record(core, site, 1, core._issued)
        if watch["oldest"][channel]:
            record_at(shadow, watch["newest"][channel])["next"] = watch["dma"]
        else:
            watch["oldest"][channel] = watch["dma"]
        watch["newest"][channel] = watch["dma"]
    unset = use(core, source, nbytes, 0, watch["dma"] if may_change or shadow["has_aliases"] else 0, site)
    if unset:
        check_values(core, unset, source + nbytes, padding, site)
    use(core, target, nbytes, 1, watch["dma"] + 1, site)
    return 0


def _settle(core: State, ticket: int, channel: int) -> int:
    shadow, watch = shadow_of(core), watch_of(core)
    number, epoch = watch["oldest"][channel], watch["epochs"][core._index]
    while number and record_at(shadow, number)["ticket"] <= ticket:
        record_at(shadow, number)["done"] = record_at(shadow, number + 1)["done"] = epoch
        number = wide(record_at(shadow, number)["next"])
    watch["oldest"][channel] = number
    return 0


USE_DMA, SETTLE = Prebuilt(_use_dma, CORE), Prebuilt(_settle, CORE)
