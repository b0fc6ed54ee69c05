"""What each core finds at each device address during one call."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.ckernels.board import Board
from emu.ckernels.context import ARGUMENT, NEAR, READ_ONLY, SCRATCH, WINDOW
from emu.ckernels.stamps import STAMPS_BYTES
from emu.ckernels.unit import Unit
from emu.compiler.pointers import host_address
from emu.log.events import L2, REGIONS, STORE, Placement
from emu.runtime.foreign import Launch
from emu.runtime.operands import Allocation, Placed


class Mapped(NamedTuple):
    """As WINDOW. A `tensor` below 0 is the complement of a place in `Windows.memories`."""

    start: int
    stop: int
    host: int
    shadow: int
    tensor: int
    origin: int
    region: int
    l2: int
    flags: int

    def part(self, start: int, stop: int) -> Mapped:
        shift = start - self.start
        return self._replace(start=start, stop=stop, host=self.host + shift, shadow=self.shadow + STAMPS_BYTES * shift)


class _Argument(NamedTuple):
    start: int
    stop: int
    guard: int
    tensor: Placed
    writable: bool


class Windows:
    def __init__(self, launch: Launch, board: Board, unit: Unit) -> None:
        self._launch, self._board, self._unit = launch, board, unit
        self.memories: list[Placement] = []
        tensors = launch.arguments.tensors
        arrays = [value for value in launch.arguments.values if isinstance(value, np.ndarray)]
        placed = board.place(tensors)
        self.addresses = [address for address, _ in placed]
        """Of the array arguments, in order."""
        for tensor, address in zip(tensors, self.addresses, strict=True):
            launch.operands.tensors[tensor.index] = tensor._replace(
                placement=tensor.placement._replace(address=address)
            )
        given = [
            _Argument(address, address + array.nbytes, guard, tensor, array.flags.writeable)
            for (address, guard), tensor, array in zip(placed, tensors, arrays, strict=True)
        ]
        self._arguments = _merged(given)
        self._shared = [
            part
            for each in launch.chip.windows
            if each.region != "l2"
            for part in self._with_arguments(self._of_device(each.address, each.nbytes, each.region, None), 0)
        ]
        unit_map = unit.map
        self._l2 = {
            core: self._of_device(unit_map.global_l2 + core * unit_map.stride, unit_map.l2_bytes, "l2", core)
            for core in (range(unit_map.cores) if unit_map.stride else launch.group.cores)
        }
        in_l2 = [each.start for each in self._arguments if each.tensor.allocation.region == "l2"]
        self.plain_l2_bytes = min([unit_map.l2_bytes, *(start - unit_map.l2 for start in in_l2)])
        """From the start of a core's L2 to its first private operand."""

    def _named(self, name: str, region: str, address: int, nbytes: int) -> int:
        if (placement := Placement(name, region, address, nbytes, 1)) not in self.memories:
            self.memories.append(placement)
        return ~self.memories.index(placement)

    def _of_device(self, address: int, nbytes: int, region: str, core: int | None) -> Mapped:
        name = region.upper() if core is None else f"core {core}'s L2"
        host = host_address(self._launch.memory.bytes_at(address, nbytes, core or 0, name))
        shadow, tensor = self._board.shadow(name, nbytes), self._named(name, region, address, nbytes)
        flags = SCRATCH * (region == "l2")
        return Mapped(address, address + nbytes, host, shadow, tensor, address, REGIONS.index(region), 0, flags)

    def _with_arguments(self, window: Mapped, shift: int) -> list[Mapped]:
        """`shift` is from an argument's own address to the one at which this window shows it."""
        parts, at = [], window.start
        for start, stop, guard, tensor, writable in self._arguments:
            start, stop = start + shift, stop + shift
            if REGIONS.index(tensor.allocation.region) == window.region:
                flags = window.flags & NEAR | ARGUMENT | READ_ONLY * (not writable)
                own = window.part(start, stop)._replace(
                    host=tensor.host, tensor=tensor.index, origin=start, flags=flags
                )
                parts += [window.part(at, start - guard), own]
                at = max(at, stop + guard)
        return [part for part in (*parts, window.part(at, window.stop)) if part.start < part.stop]

    def l2_of(self, core: int) -> Mapped:
        return self._l2[core]

    def of_core(self, core: int) -> NDArray[np.void]:
        unit, own, start = self._unit, self._l2[core], self._unit.map.private
        found = self._shared + [window for other, window in self._l2.items() if other != core and unit.map.stride]
        for at in {own.start, unit.map.l2}:
            l2 = at + unit.map.reserved_bytes
            shown = own._replace(start=at, stop=at + unit.map.l2_bytes, origin=at, l2=l2, flags=NEAR | SCRATCH)
            found += self._with_arguments(shown, at - unit.map.l2)
        host, nbytes = host_address(self._board.private(unit, core).pages), unit.private_bytes
        shadow = self._board.shadow((unit.digest, core), nbytes)
        tensor = self._named("the core's variables", "l2", start, nbytes)
        found.append(Mapped(start, start + nbytes, host, shadow, tensor, start, L2, 0, NEAR))
        return np.array(sorted(found), np.int64).view(WINDOW)[:, 0]

    def placement(self, tensor: int) -> Placement:
        return self.memories[~tensor] if tensor < 0 else self._launch.operands.tensors[tensor].placement

    def name_memories(self, logs: list[NDArray[np.void]]) -> None:
        """Each memory that these events reach outside any argument becomes a tensor of the job."""
        tensors, known = self._launch.operands.tensors, self._board.tensors
        for events in logs:
            for number in np.unique(events["tensor"][(events["kind"] <= STORE) & (events["tensor"] < 0)]).tolist():
                name, region, address, nbytes, *_ = placement = self.memories[~number]
                if name not in known:
                    known[name] = len(tensors)
                    tensors.append(
                        Placed(
                            len(tensors), placement, Allocation(name, region, address, nbytes, 0, False), 0, (), (0, 0)
                        )
                    )
                events["tensor"][events["tensor"] == number] = known[name]


def _merged(arguments: list[_Argument]) -> list[_Argument]:
    """Views that overlap are one window, named after the first."""
    merged: list[_Argument] = []
    for each in sorted(arguments, key=lambda each: (each.start, -each.stop)):
        if merged and each.start < (last := merged[-1]).stop:
            merged[-1] = last._replace(stop=max(last.stop, each.stop), writable=last.writable or each.writable)
        else:
            merged.append(each)
    return merged
