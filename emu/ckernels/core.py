"""One core during a call of a C kernel: its context, and its memory as Python's services see it."""

from __future__ import annotations

import ctypes

import numpy as np

from emu.ckernels import dma, support
from emu.ckernels.loader import Image, Loader, Objects
from emu.ckernels.unit import Unit
from emu.compiler.pointers import host_address
from emu.machine.access import ACCESS_HOOK
from emu.machine.faults import FAULT, Faulted, Finding
from emu.machine.machine import Machine
from emu.machine.port import ARGUMENT, BLOCK, FREED, GENERATION, READ_ONLY, VARIABLE
from emu.machine.state import Record
from emu.machine.windows import Windows

_LONGEST_STRING = 2**20


class CCore:
    def __init__(self, machine: Machine, unit: Unit, image: Image, windows: Windows, index: int) -> None:
        """`index` is among the job's cores."""
        loader: Loader = machine.programs
        self.machine, self.unit, self.index, self.id = machine, unit, index, machine.cores[index]
        self.state, self.context = machine.states[index], loader.contexts[index]
        self.heap, self._objects = image.heaps[self.id], loader.objects
        self.result: int | None = None
        """The bits of what its function returned."""
        self.exit_status = 0
        self.delay = 0, 0
        """Its clock when its last delay loop began, and at the last reading."""
        layout, l2, private = unit.layout, windows.l2_of(self.id), image.private[self.id]
        self._windows = windows.of_core(self.id, private)
        self._locals = Objects(len(layout.stack) // 8)
        self._heap_shift = image.host(self.id, layout.heap) - layout.heap.start
        stack_host = image.host(self.id, layout.stack)

        context, port = self.context, self.context["port"]
        port["access"], port["generation"] = ACCESS_HOOK.address, port["generation"] + GENERATION
        port["windows"], port["window_count"] = host_address(self._windows), len(self._windows)
        port["l2_host"], port["l2_global"], port["l2_local"] = l2.host, l2.start, machine.chip["l2.address"]
        port["l2_bytes"], port["private_host"] = windows.plain_l2_bytes, private.start
        port["has_plain_registers"] = unit.board
        loader.size_l2(index)
        port["objects"], port["locals"] = loader.objects.address, self._locals.address
        port["heap_start"] = layout.heap.start + self._heap_shift
        port["heap_stop"] = layout.heap.stop + self._heap_shift
        port["stack_start"], port["stack_stop"] = stack_host, stack_host + len(layout.stack)
        port["padding_bytes"] = unit.padding_bytes
        context["dma"], context["wait"], context["host"] = dma.DMA.address, dma.WAIT.address, support.HOST.address
        context["stack"] = context["stack_low"] = context["stack_stop"] = layout.stack.stop
        context["stack_start"], context["stack_shift"] = layout.stack.start, stack_host - layout.stack.start
        context["host_stack"] = context["handles"]["ticket"] = 0  # the end of the last call waited for all DMA
        context["handles"]["open"][0] = 1
        self.state["_port"] = host_address(loader.contexts[index:])

    def warn(self, fault: int, *numbers: int) -> None:
        """Warns on the line of the call that is being served."""
        self.machine.warn(self.index, Finding(fault, int(self.state["_site"]), *numbers))

    def _window_at(self, address: int) -> Record:
        window = self._windows[max(int(np.searchsorted(self._windows["start"], address, "right")) - 1, 0)]
        if not window["start"] <= address < window["stop"]:
            raise Faulted(FAULT.wild, address, 1)
        return window

    def _host(self, address: int, nbytes: int, write: bool) -> int:
        window = self._window_at(address)
        host = int(window["host"] + address - window["start"])
        if address + nbytes > window["stop"] or (write and window["flags"] & READ_ONLY):
            if not window["flags"] & ARGUMENT:
                raise Faulted(FAULT.off_memory, host, host + nbytes, int(window["stop"]))
            first, stop = (int((end - window["origin"]) // window["itemsize"]) for end in (address, address + nbytes))
            fault = FAULT.outside_tensor if address + nbytes > window["stop"] else FAULT.read_only
            raise Faulted(fault, int(window["tensor"]), first, stop)
        return host

    def read(self, address: int, nbytes: int) -> bytes:
        """Reads at no cost in cycles. The only check is against the ends of memories and arguments."""
        return ctypes.string_at(self._host(address, nbytes, False), nbytes) if nbytes else b""

    def write(self, address: int, data: bytes) -> None:
        """Writes as `read` reads. A checked run also holds it to the variable or the block in which it starts."""
        if not data:
            return
        host = self._host(address, len(data), True)
        if self.machine.checker:
            for start, stop, kind, _ in (*self._locals.holding(host), *self._objects.holding(host)):
                if host + len(data) > stop:
                    fault = FAULT.off_variable if kind == VARIABLE else FAULT.off_block
                    raise Faulted(fault, host - start, len(data), stop - start)
            self.machine.checker.declare(host, host + len(data), unset=False)
        ctypes.memmove(host, data, len(data))

    def string(self, address: int, most: int | None = None) -> bytes:
        room = min(int(self._window_at(address)["stop"]) - address, _LONGEST_STRING if most is None else most)
        length = min(room, 256)
        while b"\0" not in (data := self.read(address, length)) and length < room:
            length = min(room, 16 * length)
        return data.partition(b"\0")[0]

    def allocate(self, nbytes: int, alignment: int = 0) -> int:
        address = self.heap.allocate(nbytes, alignment)
        if address and self.machine.checker:
            self._note_block(address, nbytes, BLOCK)
            self.machine.checker.declare(address + self._heap_shift, address + self._heap_shift + nbytes, unset=True)
        return address

    def release(self, address: int) -> None:
        if (nbytes := self.heap.release(address)) is None:
            raise Faulted(FAULT.bad_free, address)
        if self.machine.checker:
            self._note_block(address, nbytes, FREED)

    def _note_block(self, address: int, nbytes: int, kind: int) -> None:
        host = address + self._heap_shift
        self._objects.put(host, host + nbytes, kind, int(self.state["_site"]))
        self.machine.programs.contexts["port"]["generation"] += GENERATION
