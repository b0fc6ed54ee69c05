"""What a core holds beside its state while it runs C, in records that Python, routines and the kernel all read."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from emu.check.shadow import MOST_SITES
from emu.compiler.decorators import inlined
from emu.compiler.pointers import view
from emu.machine.state import State

HANDLES = 64
"""Of EdmaMgr, on each core. The first is the blocking DMA's."""
SLOTS = 2048
RECENTS = 256
MOST_ACTS = 2**26


def _record(*names: str) -> list[tuple[str, Any]]:
    return [(name, np.int64) for name in names]


WINDOW = np.dtype(_record("start", "stop", "host", "shadow", "tensor", "origin", "region", "l2", "flags"))
"""A range of device addresses, and the host's for its bytes and for their stamps.

A DMA's event names `tensor`, which begins at `origin`. If it is the core's own L2, `l2` is where the free part begins.
"""
NEAR, ARGUMENT, READ_ONLY, SCRATCH = 1, 2, 4, 8
"""A window's flags. What is near costs as the core's own L2. Scratch is L2 that must be written before it is read."""

SLOT = np.dtype(_record("key", "value"))
RECENT = np.dtype(_record("key", "start", "extent", "host", "counter", "shadow", "before", "after"))
"""What a load or store of the code last found: its window, and the host address of the count of its bytes.

In a checked run it also found it safe to turn a byte's stamps from `before` to `after`. All this holds for one stretch.
"""
STRETCH = 2**20
"""What `stretch` gains at each DMA, wait and turn. A recent's key is that plus the number of its load or store."""
HANDLE = np.dtype(_record("open", "ticket", "act"))
CONTEXT = np.dtype(
    [
        *_record("l2_host", "l2_global", "l2_fast_bytes", "private_host"),
        *_record("stack", "stack_low", "host_stack", "stop", "fresh", "stretch", "near_bytes"),
        *_record("windows", "window_count", "acts", "place", "l2_reach", "far_count", "unwritten_count"),
        ("handles", HANDLE, HANDLES),
        ("unwritten", np.int64, MOST_SITES),  # the sites that read L2 which nothing had written
        ("far", SLOT, SLOTS),  # by site and measure, the bytes of plain accesses that are not yet logged
        ("far_order", np.int64, SLOTS),
        ("recents", RECENT, RECENTS),  # by the remainder of the key
        ("site_acts", SLOT, SLOTS),
    ]
)
"""`acts` is the host address of the job's ACTs in a checked run. `fresh` says that the globals have no values yet."""

ACT = np.dtype([(name, np.uint32) for name in ("phase", "place", "site", "pending", "earlier", "joined")])
"""A DMA, or a line's plain accesses on one core in one phase. `earlier` is the last DMA of the same handle.
One that has `joined` only stands for two readers in flight together: that DMA, and the stamp `earlier`.

A stamp is a place among the acts. The first is none, and holds their number as its `earlier`.
"""


class CFaults(NamedTuple):
    """They follow those of emu.machine.state. The first two of `fail`'s numbers are an address and bytes."""

    wild: int = 101  # and whether it is a DMA
    off_window: int = 102  # and an address in the window that it should keep to
    off_object: int = 103  # the address is from the object's start, and then come the object's bytes
    read_only: int = 104
    race: int = 105  # and twice the other act, plus one if that wrote; the bytes are 1 for a write and 0 for a read
    in_flight: int = 106  # the same
    pitch: int = 107  # only the pitch
    negative: int = 108  # only the size
    no_handle: int = 109


FAULT = CFaults()


def offset_of(name: str) -> int:
    assert CONTEXT.fields
    return CONTEXT.fields[name][1]


@inlined
def context_of(core: State) -> Any:
    return view(core._context, 1, CONTEXT)[0]


@inlined
def slot_of(slots: Any, key: int) -> int:
    """In a hash table that keeps no key of 0. If it is full, a new key shares the slot of another."""
    place = (key ^ key >> 11 ^ key >> 21) & (SLOTS - 1)
    for _ in range(SLOTS):
        if slots[place]["key"] == key or not slots[place]["key"]:
            break
        place = (place + 1) & (SLOTS - 1)
    return place
