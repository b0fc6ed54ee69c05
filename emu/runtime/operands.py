"""A job's tensors: each NumPy array that a kernel is given gets a region and a device address, with no copy.

An array has its allocation for as long as anything refers to it.
"""

from __future__ import annotations

import bisect
import weakref
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from emu.chips import Chip
from emu.compiler.pointers import host_address
from emu.errors import EmuError, Unsupported
from emu.log.events import Placement
from emu.machine.memory import Allocation, DeviceMemory, Placed, owner_of
from emu.runtime.memory import Allocator, require_tensor_limit, tensor_bytes
from emu.values import dtypes


class Operands:
    def __init__(self, chip: Chip, memory: DeviceMemory, private_core: int | None) -> None:
        self._chip, self._memory, self._core = chip, memory, private_core
        self.home = Allocator(chip, "ddr" if private_core is None else "l2")
        self.allocators = {self.home.region: self.home}
        self.tensors: list[Placed] = []
        self.total_bytes = 0
        self._known: dict[Any, Placed] = {}
        self._starts: list[int] = []
        self._allocations: list[Allocation] = []
        """Of contiguous arrays, by host address. None lies within another."""
        self._dead: list[Allocation] = []

    @property
    def l2_bytes(self) -> int:
        return 0 if self._core is None else self.used_bytes

    @property
    def lie_in_the_devices_l2(self) -> bool:
        return self._core is not None and any(self._memory.locate(each.host) for each in self._allocations)

    @property
    def used_bytes(self) -> int:
        self._sweep()
        return self.home.used_bytes

    def require(self, shape: tuple[int, ...], dtype: np.dtype[Any], name: str, region: str | None = None) -> int:
        """Refuses a tensor that would not fit, before the host spends memory on it."""
        self._require_dtype(dtype, name)
        self.allocator(region).require(nbytes := tensor_bytes(shape, dtype, name), name)
        require_tensor_limit(nbytes, name)
        return nbytes

    def allocator(self, region: str | None) -> Allocator:
        self._sweep()
        if region is not None and region not in self.allocators:
            if region not in ("ddr", "smc", "l2"):
                raise EmuError(f"Unknown region {region!r}. Use ddr or smc.")
            if region != "smc" or self._core is not None:
                raise EmuError(f"No tensor can go to {region.upper()}: {self._expected()}.")
            if "smc.bytes" not in self._chip.figures:
                raise Unsupported(f"{self._chip.name} has no SMC, as far as is known. Leave the region out.")
            self.allocators[region] = Allocator(self._chip, region)
        return self.allocators[region or self.home.region]

    def place(self, array: NDArray[Any], name: str, region: str | None = None, made: bool = False) -> Placed:
        """The tensor for an array. A view of one that is already placed shares its name and its addresses."""
        self._sweep()
        host, nbytes = host_address(array), array.nbytes
        extents = () if array.flags.c_contiguous else array.shape + array.strides
        if known := self._known.get(key := (host, nbytes, array.dtype, extents)):
            return known
        self._require_dtype(dtype := dtypes.parse(array.dtype), name)
        span = byte_bounds(array) if extents else (host, host + nbytes)
        allocation = self.allocation_at(*span)
        if allocation is None or (extents and nbytes > allocation.nbytes):
            allocation = self._new_allocation(array, name, region, made)
        address = allocation.address + (0 if extents else host - allocation.host)
        placement = Placement(
            allocation.name, allocation.region, address, nbytes, array.itemsize, dtypes.name_of(dtype)
        )
        self._known[key] = placed = Placed(len(self.tensors), placement, allocation, host, extents, span)
        self.tensors.append(placed)
        allocation.keys.append(key)
        return placed

    def allocation_at(self, start: int, stop: int) -> Allocation | None:
        """The one that holds these host addresses."""
        index = bisect.bisect_right(self._starts, start) - 1
        if index >= 0 and stop <= self._starts[index] + self._allocations[index].nbytes:
            return self._allocations[index]
        return None

    def overlapping(self, start: int, stop: int) -> Allocation | None:
        self._sweep()
        return next((each for each in self._allocations if each.host < stop and start < each.host + each.nbytes), None)

    def _new_allocation(self, array: NDArray[Any], name: str, region: str | None, made: bool) -> Allocation:
        host, nbytes, packed = host_address(array), array.nbytes, array.flags.c_contiguous
        if packed and (located := self._memory.locate(host)):
            bank, address = located
            if bank.core != self._core:
                raise EmuError(f"{name} at {address:#x} lies in {bank.label}, but {self._expected()}.")
            (allocator := self.allocator(bank.region)).claim(address, nbytes, name)
        else:
            if region is None and self._core is None:
                region = self._memory.region_of(array)
            self.require(array.shape, dtypes.parse(array.dtype), name, region)
            address = (allocator := self.allocator(region)).allocate(nbytes, name)
        allocation, dead = Allocation(name, allocator.region, address, nbytes, host, made), self._dead
        allocation.watch = weakref.ref(owner_of(array), lambda _: dead.append(allocation))
        self.total_bytes += nbytes
        if packed and nbytes:
            first = stop = bisect.bisect_left(self._starts, host)
            while (
                stop < len(self._allocations) and self._starts[stop] + self._allocations[stop].nbytes <= host + nbytes
            ):
                stop += 1
            self._starts[first:stop], self._allocations[first:stop] = [host], [allocation]
        return allocation

    def _sweep(self) -> None:
        """Comes before each look-up, since the host gives a dead array's addresses to a new one."""
        while self._dead:
            allocation = self._dead.pop()
            self.allocators[allocation.region].free(allocation.address, allocation.nbytes)
            for key in allocation.keys:
                del self._known[key]
            index = bisect.bisect_left(self._starts, allocation.host)
            if index < len(self._allocations) and self._allocations[index] is allocation:
                del self._starts[index], self._allocations[index]

    def close(self) -> None:
        """Lets go of the arrays' watches, each of which refers to its own allocation."""
        for tensor in self.tensors:
            tensor.allocation.watch = None

    def _require_dtype(self, dtype: np.dtype[Any], name: str) -> None:
        if dtype in dtypes.NAMES:
            self._chip.require(dtype, f"Convert {name} with astype.")
        elif dtype.kind not in "biu":
            raise EmuError(f"{name} is {dtype}, which no chip has. Use one of {', '.join(self._chip.dtypes)}.")

    def _expected(self) -> str:
        if self._core is None:
            return "the shared form takes operands in DDR or SMC. Move it, or use the private form"
        return f"the private form takes operands in core {self._core}'s L2. Move it, or use the shared form"
