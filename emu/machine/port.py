"""What a core holds while it runs a kernel that uses the chip's addresses, in records that Python reads too."""

from __future__ import annotations

import numpy as np

from emu.compiler.decorators import inlined
from emu.compiler.pointers import view
from emu.log.counts import MISS_KINDS, STALLS
from emu.machine.state import Record, State, words

WINDOW = np.dtype(words("start", "stop", "host", "tensor", "origin", "itemsize", "region", "l2", "flags"))
"""A range of the chip's addresses, and the host's address of its start.

A DMA's event names `tensor`, which begins at `origin`. If it is the core's own L2, `l2` is where the free part begins.
"""
NEAR, ARGUMENT, READ_ONLY, FOREIGN, REGISTERS = 1, 2, 4, 8, 16
"""A window's flags. What is near costs as the core's own L2. A foreign one is the L2 of a core outside the mask."""
GUARD_BYTES = 4096
"""Nothing lies just before and after a host array, so that most overruns fault without the checker."""

OBJECT = np.dtype(words("start", "stop", "kind", "site"))
"""A variable or a block of the heap, by the host's addresses. Tables of them are sorted. `site` is that of `free`."""
VARIABLE, BLOCK, FREED = range(3)

WRITE, VOLATILE, FLAG, BLOCK_MOVE, ONLY_MOVED, MAY_BE_PADDING, BARE = (1 << bit for bit in range(7))
"""The low bits of an access's `how`. A FLAG is a load that a loop polls, or a store that may be what one waits for.
A load that is ONLY_MOVED has its value stored and not used. A BARE flag is polled by a loop that calls nothing."""
ALIGNMENT_SHIFT, NUMBER_SHIFT = 12, 16
"""Above those lie the logarithm of the alignment that the access needs, and its number among the kernel's."""
FIXED = -1
"""This stands for the extent where an address was written as a number, and so comes from no variable."""

ACCESSES = 1024
ACCESS = np.dtype(
    [
        *words("key", "root", "start", "stop", "shift", "window", "site", "is_listed", "last_address"),
        *words("repeat_start", "repeat_stop", "repeat_kind", "repeat_way", "repeat_tag", "repeats", "repeat_bytes"),
        *words("flag", "flag_time", "flags_in_a_row"),  # the last flag that it touched, and when
        ("counts", np.int64, (MISS_KINDS, len(STALLS))),
    ]
)
"""What is kept for one load or store of the code. From `start` to `stop` it needs no look-up, and finds the host's
address by adding `shift`. `counts` are of the measures that it has not yet logged.
Between the ends of `repeat` it would do to the caches just what it did last: see emu.machine.repeats."""
GENERATION = 2**40
"""What `generation` gains when a window or an object changes. A key is that plus `how`."""

PORT = np.dtype(
    [
        *words("access", "generation", "windows", "window_count", "padding_bytes", "polls"),
        *words("l2_host", "l2_local", "l2_global", "l2_bytes", "private_host"),  # for the fast path
        *words("caches", "ddr_start", "l2_memory_bytes", "l2_cache_bytes", "register", "has_plain_registers"),
        *words("objects", "locals", "heap_start", "heap_stop", "stack_start", "stack_stop"),
        *words("copies_unset", "listed_count"),  # whether the source of the copy under way has bytes without a value
        ("listed", np.int64, ACCESSES),  # the accesses that have counts
        ("accesses", ACCESS, ACCESSES),  # by the remainder of their numbers
    ]
)
"""`access` is the address of the hook, and `polls` says whether the kernel polls any flag. `objects` and `locals` are
tables, each after one OBJECT whose `start` is their number. The heap's and the stack's ends are the host's.
`caches` is 0 on a chip without them. `register` holds what a device gives to a load. Unless the port
`has_plain_registers`, only a volatile access reaches one."""

_WINDOW_BYTES = WINDOW.itemsize


@inlined
def port_of(core: State) -> Record:
    return view(core._port, 1, PORT)[0]


@inlined
def window_at(core: State, index: int) -> Record:
    return view(port_of(core)["windows"] + _WINDOW_BYTES * index, 1, WINDOW)[0]
