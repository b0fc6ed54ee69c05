"""What a C kernel asks of Python. Each takes the core and two integers, gives an integer, and may raise `Faulted`."""

from __future__ import annotations

import sys
from collections.abc import Callable

import numpy as np

from emu.ckernels.calls import Service
from emu.ckernels.context import HANDLES
from emu.ckernels.core import CCore
from emu.ckernels.printing import formatted
from emu.compiler.pointers import plain_view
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


def _print(core: CCore, words: int, count: int) -> int:
    def string_at(address: int, most: int | None) -> str:
        return core.string(address, most).decode("latin-1")

    stream, pattern, *values = plain_view(words, count, np.int64).tolist()
    text = formatted(string_at(pattern, None), iter(values), string_at)
    (sys.stderr if stream == 2 else sys.stdout).write(text.encode("latin-1").decode(errors="replace"))
    return len(text)


SERVICES: dict[Service, Callable[[CCore, int, int], int]] = {
    Service.RETURN: _return,
    Service.EXIT: _exit,
    Service.CLOCK: _clock,
    Service.OPEN_HANDLE: _open_handle,
    Service.CLOSE_HANDLE: _close_handle,
    Service.ALLOCATE: CCore.allocate,
    Service.RELEASE: _release,
    Service.PRINT: _print,
}
