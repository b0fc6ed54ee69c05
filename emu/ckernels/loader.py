"""What the C kernels of one job keep from call to call: arrays' addresses, and each library's variables and heap."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.ckernels.context import CONTEXT
from emu.ckernels.heap import Heap
from emu.ckernels.libc.streams import Streams
from emu.ckernels.unit import Unit
from emu.compiler.pointers import host_address, plain_view
from emu.errors import Unsupported
from emu.machine.cache_control import Caches
from emu.machine.caches import L2_CACHE
from emu.machine.machine import Machine
from emu.machine.memory import ALIGN_BYTES, Allocation, Named, Placed
from emu.machine.pages import zero_pages
from emu.machine.port import GUARD_BYTES, OBJECT, VARIABLE
from emu.machine.registers import Registers
from emu.timing.clock import Clock
from emu.values.units import exact_bytes


class Objects:
    """A sorted table of OBJECTs, as a port points to it."""

    def __init__(self, most: int) -> None:
        self._rows = zero_pages((most + 1) * OBJECT.itemsize).view(np.int64).reshape(most + 1, -1)
        self.address = host_address(self._rows)

    def put(self, start: int, stop: int, kind: int, site: int = 0) -> None:
        """It takes the place of those that it overlaps."""
        count = int(self._rows[0, 0])
        rows = self._rows[1:]
        first = min(np.searchsorted(rows[:count, 1], start, "right"), np.searchsorted(rows[:count, 0], start))
        last = np.searchsorted(rows[:count, 0], max(stop, start + 1))
        rows[first + 1 : count + first + 1 - last] = rows[last:count]
        rows[first], self._rows[0, 0] = (start, stop, kind, site), count + first + 1 - last

    def holding(self, host: int) -> list[list[int]]:
        """The one object that has that byte, or none."""
        rows = self._rows[1 : 1 + self._rows[0, 0]]
        return rows[(rows[:, 0] <= host) & (host < rows[:, 1])].tolist()


class Image:
    """One library in the memory of a job's cores."""

    def __init__(self, machine: Machine, unit: Unit, objects: Objects) -> None:
        self._machine, self._layout = machine, unit.layout
        private = unit.layout.private
        self._pages = {core: zero_pages(len(private)) for core in machine.cores}
        self.private = {
            core: Named(host_address(pages), host_address(pages) + len(private), private.start, "the core's variables")
            for core, pages in self._pages.items()
        }
        machine.names += self.private.values()
        for named in self.private.values() if machine.checker else ():
            machine.checker.cover(named.start, named.stop)  # type: ignore[union-attr]
        heaps: dict[int, Heap] = {}
        self.heaps = {
            core: heaps.setdefault(self.host(core, unit.layout.heap), Heap(unit.layout.heap, 2 * unit.pointer_bytes))
            for core in machine.cores
        }
        """Cores share a heap that lies in shared memory."""
        for name, addresses in unit.layout.variables.items():
            for host in {self.host(core, addresses) for core in machine.cores} if addresses else ():
                objects.put(host, host + len(addresses), VARIABLE)
                machine.names.append(Named(host, host + len(addresses), addresses.start, f"the variable {name}"))
                if addresses.start not in private:
                    plain_view(host, len(addresses), np.uint8)[:] = 0
                    if machine.checker:
                        machine.checker.declare(host, host + len(addresses), unset=False)
        self._is_fresh = True

    def host(self, core: int, addresses: range) -> int:
        """Gives the host address of the start of that range, as that core sees it."""
        if addresses.start in self._layout.private:
            return self.private[core].start + addresses.start - self._layout.private.start
        memory = self._machine.memory
        return host_address(memory.bytes_at(addresses.start, len(addresses), core, "A section", by_host=False))

    def load(self, values: Sequence[tuple[int, NDArray[np.uint8]]]) -> None:
        """Gives the variables their first values, once. Each function has tables of its own."""
        for address, data in values:
            if self._is_fresh or address in self._layout.tables:
                for host in {self.host(core, range(address, address + len(data))) for core in self._machine.cores}:
                    plain_view(host, len(data), np.uint8)[:] = data
        self._is_fresh = False


class Loader:
    def __init__(self, machine: Machine, launched: bool) -> None:
        self._chip, self._memory, self._states = machine.chip, machine.memory, machine.states
        self.contexts: NDArray[Any] = zero_pages(len(machine.cores) * CONTEXT.itemsize).view(CONTEXT)
        self.clock = Clock(machine, launched)
        self.caches = Caches(machine) if machine.chip.has_caches else None
        self.registers = Registers(machine, self.caches, self.size_l2)
        self.contexts["port"]["ddr_start"] = machine.chip["ddr.address"]
        if self.caches:
            self.contexts["port"]["caches"] = [self.caches.address(core) for core in range(len(machine.cores))]
        self.phases = machine.phases
        """How many had ended when the last C kernel did."""
        self.objects = Objects(2**24)
        self.streams = Streams()
        self.images: dict[str, Image] = {}
        """It holds each loaded program, by its unit's digest."""
        self.memories: dict[str, int] = {}
        """It maps each memory that a DMA has reached outside any argument to its index among the job's tensors."""
        self._addresses: dict[Allocation, tuple[int, int]] = {}

    def size_l2(self, core: int) -> None:
        """What is cache is not memory."""
        port, chip = self.contexts[core]["port"], self._chip
        port["l2_cache_bytes"] = self.caches.size(core, L2_CACHE) if self.caches else 0
        port["l2_memory_bytes"] = chip["l2.bytes"] - port["l2_cache_bytes"]
        port["l2_bytes"] = min(port["l2_bytes"], port["l2_memory_bytes"])
        free_bytes = port["l2_memory_bytes"] - chip["l2.reserved_bytes"]
        self._states[core]["_l2_free"] = min(max(free_bytes, 0), chip.l2_free_bytes)

    def addresses_of(self, tensors: Sequence[Placed], taken: Sequence[range]) -> list[tuple[int, int]]:
        """Each one's device address and guard bytes. The program's own sections have `taken` some addresses.

        A host array goes to the top of its region, since programs keep their own data from the bottom up.
        """
        self._addresses = {each: at for each, at in self._addresses.items() if each.watch and each.watch() is not None}
        allocations = [tensor.allocation for tensor in tensors]
        for each in allocations:
            if each.region == "l2" or self._memory.locate(each.host):
                self._addresses[each] = each.address, 0
        for each in allocations:
            if each not in self._addresses:
                self._addresses[each] = self._highest_gap(each, taken)
        found = ((tensor, *self._addresses[tensor.allocation]) for tensor in tensors)
        return [(address + tensor.host - tensor.allocation.host, guard) for tensor, address, guard in found]

    def _highest_gap(self, array: Allocation, sections: Sequence[range]) -> tuple[int, int]:
        bottom, nbytes = self._chip[f"{array.region}.address"], self._chip[f"{array.region}.bytes"]
        taken = [(at - guard, at + other.nbytes + guard) for other, (at, guard) in self._addresses.items()]
        taken += [(each.start, each.stop) for each in sections]
        taken = sorted((span for span in taken if span[1] > bottom and span[0] < bottom + nbytes), reverse=True)
        for guard in (GUARD_BYTES, 0):
            top = bottom + nbytes - 2 * guard  # a pointer to an array's end must fit in 32 bits too
            for start, stop in [*taken, (bottom, bottom)]:
                if (address := (top - guard - array.nbytes) // ALIGN_BYTES * ALIGN_BYTES) - guard >= stop:
                    return address, guard
                top = min(top, start)
        raise Unsupported(
            f"No gap of {exact_bytes(array.nbytes)} is left for {array.name}. Place the operands closer together."
        )
