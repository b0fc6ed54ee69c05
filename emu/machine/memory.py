"""The chip's address map: the memory that lies at each address, and the tensors that lie in it."""

from __future__ import annotations

import mmap
import weakref
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.chips import Chip
from emu.chips.chip import Window
from emu.errors import EmuError
from emu.log.events import Placement
from emu.values.units import exact_bytes

ALIGN_BYTES = 64


@dataclass(eq=False, slots=True)
class Allocation:
    """What an array takes of a region. Its views lie in it too."""

    name: str
    region: str
    address: int
    nbytes: int
    host: int
    made: bool
    """Whether the job made the array."""
    watch: Any = None
    keys: list[Any] = field(default_factory=list)


class Placed(NamedTuple):
    """A tensor during a job."""

    index: int  # type: ignore[assignment]
    placement: Placement
    allocation: Allocation
    host: int
    extents: tuple[int, ...]
    """Its shape and then its strides, if the host does not hold it in row-major order."""
    span: tuple[int, int]
    """The range of host addresses that it covers."""

    def element_at(self, host: int) -> int:
        """The number, in row-major order, of the element that the host keeps at that address."""
        rank = len(self.extents) // 2
        shape, strides = self.extents[:rank], self.extents[rank:]
        rest, index = host - self.span[0], [0] * rank
        for axis in sorted(range(rank), key=lambda axis: -abs(strides[axis])):
            steps = min(rest // abs(strides[axis]), shape[axis] - 1) if strides[axis] else 0
            rest -= steps * abs(strides[axis])
            index[axis] = steps if strides[axis] >= 0 else shape[axis] - 1 - steps
        return int(np.ravel_multi_index(index, shape)) if rank else rest // self.placement.itemsize


class Named(NamedTuple):
    """A range of the host's addresses, as a message speaks of it."""

    start: int
    stop: int
    address: int
    """The chip's address of its start."""
    name: str


class Bank(NamedTuple):
    """One physical memory. Several windows may show it."""

    region: str
    core: int | None

    @property
    def label(self) -> str:
        return self.region.upper() if self.core is None else f"core {self.core}'s L2"


def _file_layout(chip: Chip) -> tuple[dict[Bank, int], int]:
    """Gives each bank's offset if all lie in one file, and the file's size."""
    offsets, size = {}, 0
    shared = [Bank(window.region, None) for window in chip.windows if window.region != "l2"]
    for bank in (*shared, *(Bank("l2", core) for core in range(chip.cores))):
        offsets[bank] = size
        size += -(-chip[f"{bank.region}.bytes"] // mmap.ALLOCATIONGRANULARITY) * mmap.ALLOCATIONGRANULARITY
    return offsets, size


class DeviceMemory:
    """The bytes that a user keeps at device addresses. They start zeroed, and cost the host only where touched.

    Operators' buffers and scratch lie elsewhere on the host, so an operator changes nothing here but its output.
    """

    def __init__(self, chip: Chip, file: int | None = None) -> None:
        """`file` is the descriptor of a file of `nbytes` to keep the bytes in, so that another process can map it."""
        self._chip, self._file = chip, file
        self._mapped: dict[Bank, tuple[int, NDArray[np.uint8]]] = {}
        self._in_smc: weakref.WeakValueDictionary[int, NDArray[Any]] = weakref.WeakValueDictionary()
        self._offsets, self.nbytes = _file_layout(chip)
        self._names: dict[Bank, Named] = {}
        self.banks = list(self._offsets)
        self.given: defaultdict[Bank, set[tuple[int, int]]] = defaultdict(set)
        """The host's addresses of the on-chip memory that the host has had views of, and so may have written."""
        self.spare_l2: list[NDArray[np.uint8]] = []
        """Pages that jobs have used for their cores' L2, and that later jobs may use."""

    def file_offset(self, window: Window, core: int = 0) -> int:
        """Gives the offset in the file of a window's bytes, as `core` sees them."""
        return self._offsets[self._bank(window, core)]

    def describe(self) -> str:
        return ", ".join(span_of(window) for window in self._chip.windows if window.core is None)

    def bytes_at(self, address: int, nbytes: int, core: int, name: str, by_host: bool = True) -> NDArray[np.uint8]:
        window = self._chip.window_at(address)
        if window is None:
            raise EmuError(f"{name} at {address:#x} is not in {self._chip.name}'s memory, which has {self.describe()}.")
        if address + nbytes > window.end:
            raise EmuError(
                f"{name} at {address:#x} runs off the end of {window.label}: it needs {exact_bytes(nbytes)}, "
                f"and there are {exact_bytes(window.end - address)} up to {window.end:#x}. Use a lower address."
            )
        if (
            by_host
            and window.region == "l2"
            and address + nbytes > (end := window.address + self._chip.l2_memory_bytes)
        ):
            raise EmuError(
                f"{name} at {address:#x} reaches into L2 that is cache, from {end:#x} on. Use a lower address."
            )
        bank = self._bank(window, core)
        if bank not in self._mapped:
            if self._file is None:
                pages = mmap.mmap(-1, window.nbytes, access=mmap.ACCESS_COPY)
            else:
                pages = mmap.mmap(self._file, window.nbytes, offset=self._offsets[bank])
            data = np.frombuffer(pages, np.uint8)
            self._mapped.setdefault(bank, (data.ctypes.data, data))
        start, data = self._mapped[bank]
        if by_host and bank.region != "ddr":
            self.given[bank].add((start + address - window.address, start + address - window.address + nbytes))
        return data[address - window.address :][:nbytes]

    def named(self, bank: Bank) -> Named:
        if bank not in self._names:
            self._names[bank] = self._named(bank)
        return self._names[bank]

    def _named(self, bank: Bank) -> Named:
        """A core's L2 is named by its global address, if the chip has those."""
        chip, core = self._chip, bank.core or 0
        address, nbytes = chip[f"{bank.region}.address"], chip[f"{bank.region}.bytes"]
        start = self.bytes_at(address, nbytes, core, bank.label, by_host=False).ctypes.data
        if bank.region == "l2" and "l2.global_address" in chip.figures:
            address = chip["l2.global_address"] + core * chip["l2.global_stride"]
        return Named(start, start + nbytes, address, bank.label)

    def locate(self, host: int) -> tuple[Bank, int] | None:
        """The bank and the device address of a host address, if it lies here."""
        for bank, (start, data) in tuple(self._mapped.items()):  # another thread may map a bank meanwhile
            if start <= host < start + data.size:
                return bank, self._chip[f"{bank.region}.address"] + host - start
        return None

    def keep_in_smc(self, array: NDArray[Any]) -> None:
        """A result that a run left there is still there for the next."""
        self._in_smc[id(owner_of(array))] = owner_of(array)

    def region_of(self, array: NDArray[Any]) -> str | None:
        return "smc" if self._in_smc and id(owner_of(array)) in self._in_smc else None

    @staticmethod
    def _bank(window: Window, core: int) -> Bank:
        return Bank(window.region, (core if window.core is None else window.core) if window.region == "l2" else None)


def owner_of(array: NDArray[Any]) -> NDArray[Any]:
    """The array that keeps this one's bytes alive."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def span_of(window: Window) -> str:
    return f"{window.label} ({window.address:#x} to {window.end - 1:#x})"
