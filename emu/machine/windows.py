"""What each core finds at each of the chip's addresses during one call of a kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.log.events import L2, REGIONS, Placement
from emu.machine.machine import Machine
from emu.machine.memory import Bank, Named, Placed
from emu.machine.port import ARGUMENT, FOREIGN, NEAR, READ_ONLY, REGISTERS, WINDOW


class Mapped(NamedTuple):
    """A row of WINDOW. A `tensor` below 0 is the complement of an index in `Windows.memories`."""

    start: int
    stop: int
    host: int
    tensor: int
    origin: int
    itemsize: int
    region: int
    l2: int
    flags: int

    def part(self, start: int, stop: int) -> Mapped:
        return self._replace(start=start, stop=stop, host=self.host + start - self.start)


class Argument(NamedTuple):
    """A tensor that is shown at an address, over whatever lies there."""

    start: int
    stop: int
    guard_bytes: int
    tensor: Placed
    writable: bool


class Windows:
    def __init__(self, machine: Machine, arguments: Sequence[Argument], registers: Sequence[Named]) -> None:
        self._chip, self._arguments = machine.chip, _merged(arguments)
        self.memories: list[Placement] = []
        self._banks = {bank: self._whole(machine.memory.named(bank), bank.region) for bank in machine.memory.banks}
        self._shared = [
            part
            for bank, window in self._banks.items()
            if bank.core is None
            for part in self._with_arguments(window, 0)
        ]
        self._shared += [self._whole(named, REGIONS[L2])._replace(flags=REGISTERS) for named in registers]
        self._global_l2 = []
        """These windows show each core's L2 as the other cores see it."""
        for core in range(self._chip.cores if "l2.global_address" in self._chip.figures else 0):
            l2, flags = self.l2_of(core), 0 if core in machine.cores else FOREIGN
            self._global_l2.append(l2._replace(stop=l2.start + self._chip.l2_memory_bytes, flags=flags))
        in_l2 = [each.start for each in self._arguments if each.tensor.allocation.region == "l2"]
        self.plain_l2_bytes: int = min([self._chip.l2_memory_bytes, *(at - self._chip["l2.address"] for at in in_l2)])
        """The bytes from the start of a core's L2 to its first private operand."""

    def _whole(self, named: Named, region: str) -> Mapped:
        nbytes = named.stop - named.start
        self.memories.append(Placement(named.name, region, named.address, nbytes, 1))
        start, tensor = named.address, ~(len(self.memories) - 1)
        return Mapped(start, start + nbytes, named.start, tensor, start, 1, REGIONS.index(region), 0, 0)

    def _with_arguments(self, window: Mapped, shift: int) -> list[Mapped]:
        """`shift` is from an argument's own address to the one at which this window shows it."""
        parts, at = [], window.start
        for start, stop, guard_bytes, tensor, writable in self._arguments:
            start, stop = start + shift, stop + shift
            if REGIONS.index(tensor.allocation.region) == window.region:
                flags = window.flags & NEAR | ARGUMENT | (0 if writable else READ_ONLY)
                itemsize = tensor.placement.itemsize
                own = Mapped(start, stop, tensor.host, tensor.index, start, itemsize, window.region, window.l2, flags)
                parts += [window.part(at, start - guard_bytes), own]
                at = max(at, stop + guard_bytes)
        return [part for part in (*parts, window.part(at, window.stop)) if part.start < part.stop]

    def l2_of(self, core: int) -> Mapped:
        return self._banks[Bank("l2", core)]

    def of_core(self, core: int, private: Named) -> NDArray[np.void]:
        """`private` is memory of its own outside the chip's map, which costs as its L2."""
        chip, own = self._chip, self.l2_of(core)
        found = self._shared + [window for other, window in enumerate(self._global_l2) if other != core]
        for at in {own.start, chip["l2.address"]}:
            free = at + chip["l2.reserved_bytes"]
            shown = own._replace(start=at, stop=at + chip["l2.bytes"], origin=at, l2=free, flags=NEAR)
            found += self._with_arguments(shown, at - chip["l2.address"])
        found.append(self._whole(private, REGIONS[L2])._replace(flags=NEAR))
        return np.array(sorted(found), np.int64).view(WINDOW)[:, 0]


def _merged(arguments: Sequence[Argument]) -> list[Argument]:
    """Views that overlap are one window, named after the first."""
    merged: list[Argument] = []
    for each in sorted(arguments, key=lambda each: (each.start, -each.stop)):
        if merged and each.start < (last := merged[-1]).stop:
            merged[-1] = last._replace(stop=max(last.stop, each.stop), writable=last.writable or each.writable)
        else:
            merged.append(each)
    return merged
