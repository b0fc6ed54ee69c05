"""What a C kernel asks of Python. Each takes the core and two integers, gives an integer, and may raise `Faulted`."""

from __future__ import annotations

from collections.abc import Callable

from emu.ckernels.calls import Service
from emu.ckernels.context import HANDLES
from emu.ckernels.core import CCore
from emu.compiler.pointers import host_address
from emu.machine.cache_control import EVERYTHING
from emu.machine.faults import FAULT, Faulted
from emu.machine.tallies import log_delay

_DELAY_STEPS = 256
"""A delay loop skips this share of the time that it has waited, so it ends that little too late."""
_LONGEST_DELAY_TRIP = 1000


def _return(core: CCore, bits: int, _: int) -> int:
    core.result = bits
    return 0


def _exit(core: CCore, status: int, _: int) -> int:
    core.exit_status, core.state["_stop"] = status, 1
    return 0


def _clock(core: CCore, _: int, is_delay: int) -> int:
    """It `is_delay` if the loop that reads it only waits."""
    clock = core.machine.programs.clock
    now, (since, last) = clock.cycles(core.index), core.delay
    if not is_delay or now - last > _LONGEST_DELAY_TRIP:
        since = now
    elif skipped := (now - since) // _DELAY_STEPS:
        log_delay(host_address(core.machine.states[core.index :]), skipped)
        now = clock.cycles(core.index)
    core.delay = since, now
    return now


def _cache_range(core: CCore, operation: int, block: int) -> int:
    nbytes, start = divmod(block % 2**64, 2**32)
    return _operate(core, operation, start, start + nbytes)


def _operate(core: CCore, operation: int, start: int, stop: int) -> int:
    if caches := core.machine.programs.caches:
        caches.operate(core.index, operation, start, stop)
    return 0


def _open_handle(core: CCore, *_: int) -> int:
    """Gives a free handle, or 0 if all are taken."""
    is_open = core.context["handles"]["open"]
    is_open[handle := int(is_open.argmin())] = 1
    return handle


def _close_handle(core: CCore, handle: int, _: int) -> int:
    if not (0 < handle < HANDLES and core.context["handles"]["open"][handle]):
        raise Faulted(FAULT.no_handle, HANDLES - 1)
    core.context["handles"]["open"][handle] = 0
    return 0


def _release(core: CCore, address: int, _: int) -> int:
    if address:
        core.release(address)
    return 0


def _block_bytes(core: CCore, address: int, _: int) -> int:
    if address not in core.heap.blocks:
        raise Faulted(FAULT.bad_free, address)
    return core.heap.blocks[address]


SERVICES: dict[Service, Callable[[CCore, int, int], int]] = {
    Service.RETURN: _return,
    Service.EXIT: _exit,
    Service.CLOCK: _clock,
    Service.NOTHING: lambda *_: 0,
    Service.CACHE_RANGE: _cache_range,
    Service.CACHE_ALL: lambda core, operation, _: _operate(core, operation, *EVERYTHING),
    Service.CACHE_SET: lambda core, offset, value: core.machine.programs.registers.write_caches(
        core.index, offset, value
    ),
    Service.CACHE_GET: lambda core, offset, _: core.machine.programs.registers.read_caches(core.index, offset),
    Service.OPEN_HANDLE: _open_handle,
    Service.CLOSE_HANDLE: _close_handle,
    Service.ALLOCATE: CCore.allocate,
    Service.RELEASE: _release,
    Service.BLOCK_BYTES: _block_bytes,
}
