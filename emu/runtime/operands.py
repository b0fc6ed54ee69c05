"""A job's tensors: each NumPy array that a kernel is given gets a region and a device address, with no copy."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.chips import Chip
from emu.compiler.pointers import host_address
from emu.errors import EmuError
from emu.log.events import Placement
from emu.runtime.memory import Allocator, Bank, DeviceMemory, Placed, require_tensor_limit, tensor_bytes
from emu.values import dtypes


class Operands:
    def __init__(self, chip: Chip, memory: DeviceMemory, private_core: int | None) -> None:
        self._chip, self._memory, self._core = chip, memory, private_core
        self.allocator = Allocator(chip, "ddr" if private_core is None else "l2")
        self.tensors: list[Placed] = []
        self._by_identity: dict[int, Placed] = {}
        self._copies: dict[int, tuple[NDArray[Any], NDArray[Any]]] = {}

    @property
    def l2_bytes(self) -> int:
        return 0 if self._core is None else self.allocator.used_bytes

    def require(self, shape: tuple[int, ...], dtype: np.dtype[Any], name: str) -> int:
        """Refuses a tensor that would not fit, before the host spends memory on it."""
        nbytes = tensor_bytes(shape, dtype, name)
        self.allocator.require(nbytes, name)
        require_tensor_limit(nbytes, name)
        return nbytes

    def place(self, array: NDArray[Any], name: str) -> Placed:
        """The tensor for an array. A view of one that is already placed shares its name and its addresses."""
        if known := self._by_identity.get(id(array)):
            return known
        if not (array.flags.c_contiguous and array.dtype.isnative):
            array = self._packed(array, name)
        host = host_address(array)
        for known in self.tensors:  # a view that is made anew for each phase stays one tensor
            if known.host == host and _looks(known.array) == _looks(array):
                return known
        self._require_dtype(array.dtype, name)
        return self._add(array, host, *self._inside_known(host, array.nbytes) or self._find_room(host, array, name))

    def create(self, shape: tuple[int, ...], dtype: np.dtype[Any], name: str, spare: Any = None) -> NDArray[Any]:
        """A new array, already placed. It is `spare` if that is such an array."""
        self._require_dtype(dtype, name)
        address = self.allocator.allocate(nbytes := tensor_bytes(shape, dtype, name), name)
        require_tensor_limit(nbytes, name)
        try:
            fits = spare is not None and (spare.shape, spare.dtype, spare.flags.writeable) == (shape, dtype, True)
            array = spare if fits else np.empty(shape, dtype)
        except MemoryError:
            raise EmuError(f"The host has no memory left for {name}. Free some, or split the work.") from None
        return self._add(array, host_address(array), name, self.allocator.region, address).array

    def _add(self, array: NDArray[Any], host: int, name: str, region: str, address: int) -> Placed:
        placement = Placement(name, region, address, array.nbytes, array.itemsize, dtypes.name_of(array.dtype))
        self._by_identity[id(array)] = placed = Placed(len(self.tensors), placement, array, host)
        self.tensors.append(placed)
        return placed

    def _require_dtype(self, dtype: np.dtype[Any], name: str) -> None:
        if dtype in dtypes.NAMES:
            self._chip.require(dtype, f"Convert {name} with astype.")
        elif dtype.kind not in "biu":
            raise EmuError(f"{name} is {dtype}, which no chip has. Use one of {', '.join(self._chip.dtypes)}.")

    def refresh_copies(self) -> None:
        """Before a phase: the host may have changed an array that had to be copied."""
        for original, copy in self._copies.values():
            if copy.flags.writeable:
                copy[...] = original

    def write_back(self, stored: set[int]) -> None:
        """After a phase: the copies that were stored to, named by tensor index, go back to their arrays."""
        targets = {id(self.tensors[index].array) for index in stored}
        for original, copy in self._copies.values():
            if id(copy) in targets:
                original[...] = copy

    @property
    def has_copies(self) -> bool:
        return bool(self._copies) and any(copy.flags.writeable for _, copy in self._copies.values())

    def _packed(self, array: NDArray[Any], name: str) -> NDArray[Any]:
        """The device holds the logical array: row-major, in its own byte order."""
        if id(array) not in self._copies:
            self.require(array.shape, array.dtype, name)
            copy = np.array(array, array.dtype.newbyteorder("="), order="C")
            copy.flags.writeable = array.flags.writeable
            self._copies[id(array)] = array, copy
        return self._copies[id(array)][1]

    def _inside_known(self, host: int, nbytes: int) -> tuple[str, str, int] | None:
        for _, placement, _, start in self.tensors:
            if placement.nbytes and start <= host and host + nbytes <= start + placement.nbytes:
                return placement.name, placement.region, placement.address + host - start
        return None

    def _find_room(self, host: int, array: NDArray[Any], name: str) -> tuple[str, str, int]:
        home = self.allocator.region
        located = self._memory.locate(host)
        if located is None:
            return name, home, self.allocator.allocate(self.require(array.shape, array.dtype, name), name)
        bank, address = located
        if bank.core != self._core:
            raise EmuError(f"{name} at {address:#x} lies in {_describe(bank)}, but {self._expected()}.")
        if bank.region == home:
            self.allocator.claim(address, array.nbytes, name)
        return name, bank.region, address

    def _expected(self) -> str:
        if self._core is None:
            return "the shared form takes operands in DDR or SMC. Move it, or use the private form"
        return f"the private form takes operands in core {self._core}'s L2. Move it, or use the shared form"


def _looks(array: NDArray[Any]) -> tuple[int, np.dtype[Any], bool]:
    return array.nbytes, array.dtype, array.flags.writeable


def _describe(bank: Bank) -> str:
    return bank.region.upper() if bank.core is None else f"core {bank.core}'s L2"
