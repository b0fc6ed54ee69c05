"""One core during a call of a C kernel, and the services that it asks of Python."""

from __future__ import annotations

import ctypes
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.ckernels import symbols
from emu.ckernels.addresses import STACK_BYTES
from emu.ckernels.board import Board
from emu.ckernels.calls import Service
from emu.ckernels.context import FAULT, HANDLES
from emu.ckernels.printing import formatted
from emu.ckernels.turns import Turn
from emu.ckernels.unit import Unit
from emu.ckernels.windows import Windows
from emu.compiler.pointers import host_address, plain_view
from emu.runtime.group import Group

_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 4)
_TICKS = 1000
"""What `TSCL` gains at each read, so that a loop which waits for it ends."""
_LONGEST_STRING = 2**20

SERVICE_FAULTS = 200
"""A fault that Python finds is this plus its `Service`."""


class _Fault(Exception):
    """With the fault and its numbers."""


class CCore:
    def __init__(self, group: Group, board: Board, unit: Unit, windows: Windows, place: int) -> None:
        """`place` is among the job's cores."""
        self.place, self.id = place, group.cores[place]
        self.state, self.address = group.states[place], host_address(group.states[place:])
        self.context, self.private = board.contexts[place], board.private(unit, self.id)
        self.table = windows.of_core(self.id)
        self.barrier: tuple[int, int] | None = None
        """While it waits at one: the cores and the rank that it named."""
        self.clock_sites: dict[int, None] = {}
        self.error: BaseException | None = None
        self.result = np.zeros(2, np.int32)
        self._ticks = 0

        context, l2 = self.context, windows.l2_of(self.id)
        context["l2_host"], context["l2_global"], context["l2_fast_bytes"] = l2.host, l2.start, windows.plain_l2_bytes
        context["private_host"], context["fresh"] = host_address(self.private.pages), self.private.fresh
        context["stack"] = context["stack_low"] = unit.map.private + STACK_BYTES
        context["windows"], context["window_count"] = host_address(self.table), len(self.table)
        context["acts"], context["place"] = 0 if board.acts is None else host_address(board.acts), place
        context["stop"] = context["unwritten_count"] = 0
        context["handles"]["open"][0], self.private.fresh = 1, False
        self.state["_context"] = host_address(board.contexts[place:])

    def prepare(self, entry: int, block: NDArray[np.int64]) -> None:
        def work() -> None:
            symbols.servers[self.address] = self._serve
            try:
                raised = np.zeros(1, np.int64)
                _ENTRY(entry)(host_address(self.result), host_address(raised), self.address, host_address(block))
            finally:
                del symbols.servers[self.address]

        self.turn = Turn(work)

    def window_at(self, address: int) -> Any:
        window = self.table[max(int(np.searchsorted(self.table["start"], address, "right")) - 1, 0)]
        return window if window["start"] <= address < window["stop"] else None

    def _serve(self, service: int, a: int, b: int) -> int:
        """No exception can cross the kernel's frames, so the core is told to stop."""
        try:
            return self._answer(Service(service), a, b)
        except _Fault as fault:
            state = self.state
            state["_fault"], state["_fault_a"], state["_fault_b"] = fault.args
            state["_fault_site"] = a if service >= Service.DIVIDED else state["_site"]
        except BaseException as error:
            self.error = error
        self.context["stop"] = 1
        return 0

    def _answer(self, service: Service, a: int, b: int) -> int:
        if service == Service.BARRIER:
            if a != 1:
                self.barrier = a, b
                self.turn.pause()
        elif service == Service.CLOCK:
            self.clock_sites[int(self.state["_site"])] = None
            self._ticks += _TICKS
            return self._ticks
        elif service == Service.OPEN_HANDLE:
            if (handle := int((is_open := self.context["handles"]["open"]).argmin())) != 0:
                is_open[handle] = 1
            return handle
        elif service == Service.CLOSE_HANDLE:
            if not (0 < a < HANDLES and self.context["handles"]["open"][a]):
                raise _Fault(FAULT.no_handle, 0, 0)
            self.context["handles"]["open"][a] = 0
        elif service == Service.ALLOCATE:
            return self.private.heap.allocate(a, b)
        elif service == Service.RELEASE:
            if a and not self.private.heap.release(a):
                raise _Fault(SERVICE_FAULTS + service, a, 0)
        elif service == Service.EXIT:
            self.result[0], self.context["stop"] = a, 1
        elif service == Service.PRINT:
            stream, pattern, *values = plain_view(a, b, np.int64).tolist()
            text = formatted(self._string(pattern, None), iter(values), self._string)
            (sys.stderr if stream == 2 else sys.stdout).write(text.encode("latin-1").decode(errors="replace"))
            return len(text)
        else:
            raise _Fault(SERVICE_FAULTS + service, 0, 0)
        return 0

    def _string(self, address: int, most: int | None) -> str:
        if (window := self.window_at(address)) is None:
            raise _Fault(FAULT.wild, address, 1)
        start = window["host"] + address - window["start"]
        room = min(window["stop"] - address, _LONGEST_STRING if most is None else most)
        length = min(room, 256)
        while b"\0" not in (data := ctypes.string_at(int(start), int(length))) and length < room:
            length = min(room, 16 * length)
        return data.partition(b"\0")[0].decode("latin-1")
