"""What a C kernel asks of Python. Each takes the core and two integers, gives an integer, and may raise `Faulted`."""

from __future__ import annotations

from collections.abc import Callable

from emu.ckernels.calls import Service
from emu.ckernels.context import HANDLES
from emu.ckernels.core import CCore
from emu.machine.faults import FAULT, Faulted

_TICKS = 1000
"""What `TSCL` gains at each read, so that a loop which waits for it ends."""


def _return(core: CCore, bits: int, _: int) -> int:
    core.result = bits
    return 0


def _exit(core: CCore, status: int, _: int) -> int:
    core.exit_status, core.state["_stop"] = status, 1
    return 0


def _clock(core: CCore, *_: int) -> int:
    core.warn(FAULT.no_clock)
    core.ticks += _TICKS
    return core.ticks


def _open_handle(core: CCore, *_: int) -> int:
    """0 if all are taken."""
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
    Service.OPEN_HANDLE: _open_handle,
    Service.CLOSE_HANDLE: _close_handle,
    Service.ALLOCATE: CCore.allocate,
    Service.RELEASE: _release,
    Service.BLOCK_BYTES: _block_bytes,
}
