"""Shadow memory: for each byte of L2, the last DMAs that touched it, and whether anything has written it."""

from __future__ import annotations

from typing import Any

import llvmlite.binding
import numpy as np
from numba.core import cgutils
from numpy.typing import NDArray

from emu.compiler.decorators import routine, twin_of
from emu.compiler.pointers import view
from emu.core.elements import wide
from emu.core.state import CORE, FAULT, State, fail
from emu.log.events import EVENT, LOAD

SHADOW_BYTES = 9
"""For each byte of L2: a load's ticket, a store's ticket and a flag."""

WATCHED = np.zeros(1, np.int64)
"""The address of the running core's state. A kernel's helpers get buffers but no core, so they find it here.

Checked cores run one at a time, under the launcher's lock.
"""
_SYMBOL = "ft_emu_watched_core"
llvmlite.binding.add_symbol(_SYMBOL, WATCHED.ctypes.data)


def _plain_watched() -> State:
    return State(int(WATCHED[0]))


@twin_of(_plain_watched)
def watched(typingctx: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cell = builder.module.globals.get(_SYMBOL) or cgutils.add_global_variable(
            builder.module, cgutils.intp_t, _SYMBOL
        )
        return builder.inttoptr(builder.load(cell), context.get_value_type(CORE))

    return CORE(), lower


@routine
def _last_ticket(tickets: NDArray[np.int32]) -> int:
    last = 0
    for i in range(tickets.size):
        last = max(last, tickets[i])
    return last


@routine
def touch_bytes(address: int, nbytes: int, write: bool) -> None:
    """Faults if a DMA in flight makes this read or write unsafe."""
    core = watched()
    size, first = core._l2_free, address - core._l2
    if nbytes <= 0 or first < 0 or first + nbytes > size:
        return
    if core._issued > core._waited:
        ticket = _last_ticket(view(core._shadow + 4 * first, nbytes, np.int32))
        if write:
            ticket = max(ticket, _last_ticket(view(core._shadow + 4 * (size + first), nbytes, np.int32)))
        if ticket > core._waited:
            fail(core, FAULT.written_in_flight if write else FAULT.read_in_flight, ticket, first, first + nbytes)
    if write:
        written = view(core._shadow + 8 * size + first, nbytes, np.uint8)
        for i in range(nbytes):
            written[i] = 1


@routine
def note_plain_write(address: int) -> None:
    core = watched()
    if not core._plain_write_site and 0 <= address - core._l2 < core._l2_free:
        core._plain_write_site = core._site


@routine
def after_dma(ticket: int) -> None:
    """A load writes its buffer and a store reads it, from now until the ticket is waited for."""
    if not ticket:
        return
    core = watched()
    event = view(core._log, core._logged, EVENT)[ticket - 1]
    size, first, nbytes = core._l2_free, wide(event["l2_offset"]), wide(event["rows"] * event["row_bytes"])
    loading = event["kind"] == LOAD
    touch_bytes(core._l2 + first, nbytes, loading)
    tickets = view(core._shadow + 4 * (first if loading else size + first), nbytes, np.int32)
    written = view(core._shadow + 8 * size + first, nbytes, np.uint8)
    all_written = 1
    for i in range(nbytes):
        tickets[i] = ticket
        all_written &= written[i]
    if not all_written and not core._unwritten_site:
        core._unwritten_site = core._site
