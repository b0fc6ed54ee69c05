"""Device addresses: the memory that lies at them, and where a job's tensors go."""

from __future__ import annotations

import bisect
import math
import mmap
import weakref
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.chips import Chip
from emu.chips.chip import Window
from emu.errors import EmuError, Unsupported
from emu.limits import MAX_RANK, MAX_TENSOR_BYTES
from emu.values.units import exact_bytes

ALIGN_BYTES = 64
_WAYS_OUT = {
    "l2": "of L2 free on a core. Use shared memory",
    "ddr": "of DDR. Use a narrower dtype",
    "smc": "of SMC. Leave it in DDR, drop a tensor that is no longer needed",
}


class Bank(NamedTuple):
    """One physical memory. Several windows may show it."""

    region: str
    core: int | None


def _file_layout(chip: Chip) -> tuple[dict[Bank, int], int]:
    """Where each bank starts if all lie in one file, and the file's size."""
    offsets, size = {}, 0
    shared = [Bank(window.region, None) for window in chip.windows if window.region != "l2"]
    for bank in (*shared, *(Bank("l2", core) for core in range(chip.cores))):
        offsets[bank] = size
        size += -(-chip[f"{bank.region}.bytes"] // mmap.ALLOCATIONGRANULARITY) * mmap.ALLOCATIONGRANULARITY
    return offsets, size


class DeviceMemory:
    """The bytes that a user keeps at device addresses. They start zeroed, and cost the host only where touched.

    Kernels' buffers and operators' scratch lie elsewhere on the host, so a run changes nothing here but its output.
    """

    def __init__(self, chip: Chip, file: int | None = None) -> None:
        """`file` is the descriptor of a file of `nbytes` to keep the bytes in, so that another process can map it."""
        self._chip, self._file = chip, file
        self._mapped: dict[Bank, tuple[int, NDArray[np.uint8]]] = {}
        self._in_smc: weakref.WeakValueDictionary[int, NDArray[Any]] = weakref.WeakValueDictionary()
        self._offsets, self.nbytes = _file_layout(chip)

    def file_offset(self, window: Window, core: int = 0) -> int:
        """Where in the file a window's bytes lie, as `core` sees it."""
        return self._offsets[self._bank(window, core)]

    def describe(self) -> str:
        return ", ".join(span_of(window) for window in self._chip.windows if window.core is None)

    def bytes_at(self, address: int, nbytes: int, core: int, name: str) -> NDArray[np.uint8]:
        window = self._chip.window_at(address)
        if window is None:
            raise EmuError(f"{name} at {address:#x} is not in {self._chip.name}'s memory, which has {self.describe()}.")
        if address + nbytes > window.end:
            raise EmuError(
                f"{name} at {address:#x} runs off the end of {window.label}: it needs {exact_bytes(nbytes)}, "
                f"and there are {exact_bytes(window.end - address)} up to {window.end:#x}. Use a lower address."
            )
        bank = self._bank(window, core)
        if bank not in self._mapped:
            if self._file is None:
                pages = mmap.mmap(-1, window.nbytes, access=mmap.ACCESS_COPY)
            else:
                pages = mmap.mmap(self._file, window.nbytes, offset=self._offsets[bank])
            data = np.frombuffer(pages, np.uint8)
            self._mapped.setdefault(bank, (data.ctypes.data, data))
        return self._mapped[bank][1][address - window.address :][:nbytes]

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


class Allocator:
    """First fit within one window, for the length of one job."""

    def __init__(self, chip: Chip, region: str) -> None:
        self._chip, self.region = chip, region
        start, nbytes = chip[f"{region}.address"], chip[f"{region}.bytes"]
        self._edges = [start, start + nbytes]
        """Where each gap starts and stops."""
        self._padded: set[int] = set()
        self.capacity_bytes = chip.l2_free_bytes if region == "l2" else nbytes
        self.used_bytes = self.peak_bytes = 0

    def require(self, nbytes: int, name: str) -> None:
        if self.used_bytes + nbytes > self.capacity_bytes:
            beside = f", {exact_bytes(self.used_bytes + nbytes)} with the other operands" if self.used_bytes else ""
            raise Unsupported(
                f"{name} needs {exact_bytes(nbytes)}{beside}; {self._chip.name} has {exact_bytes(self.capacity_bytes)} "
                f"{_WAYS_OUT[self.region]}, or split the work."
            )

    def claim(self, address: int, nbytes: int, name: str) -> None:
        """Takes the place of an operand that is already there."""
        self.require(nbytes, name)
        self._mark(address, address + nbytes, False)
        self.used_bytes += nbytes
        self.peak_bytes = max(self.peak_bytes, self.used_bytes)

    def allocate(self, nbytes: int, name: str) -> int:
        self.require(nbytes, name)
        if (address := self._find(nbytes)) is None:
            raise Unsupported(
                f"No gap of {exact_bytes(nbytes)} is left for {name}. Place the operands closer together."
            )
        self.claim(address, nbytes, name)
        if self.region != "l2":  # the rest of its last line would be a gap that nothing can use
            self._mark(address + nbytes, address + nbytes + -nbytes % ALIGN_BYTES, False)
            self._padded.add(address)
        return address

    def free(self, address: int, nbytes: int) -> None:
        self.used_bytes -= nbytes
        self._mark(address, address + nbytes + -nbytes % ALIGN_BYTES * (address in self._padded), True)

    def fits(self, nbytes: int) -> bool:
        return self.used_bytes + nbytes <= self.capacity_bytes and self._find(nbytes) is not None

    def _find(self, nbytes: int) -> int | None:
        downwards = self.region == "l2"  # kernels' buffers grow from the bottom of L2
        for place in range(0, len(self._edges), 2)[:: -1 if downwards else 1]:
            start, stop = self._edges[place : place + 2]
            if start <= (address := stop - nbytes if downwards else start + -start % ALIGN_BYTES) <= stop - nbytes:
                return address
        return None if nbytes else self._chip[f"{self.region}.address"]

    def _mark(self, start: int, stop: int, free: bool) -> None:
        if start < stop:
            first, last = bisect.bisect_left(self._edges, start), bisect.bisect_right(self._edges, stop)
            self._edges[first:last] = [start] * (first % 2 != free) + [stop] * (last % 2 != free)


def span_of(window: Window) -> str:
    return f"{window.label} ({window.address:#x} to {window.end - 1:#x})"


def tensor_bytes(shape: tuple[int, ...], dtype: np.dtype[Any], name: str) -> int:
    """The size of a tensor that does not exist yet, if its shape is one that emu can make."""
    if len(shape) > MAX_RANK:
        raise EmuError(f"{name} has rank {len(shape)}, and emu's limit is {MAX_RANK}. Merge some axes.")
    if shape and min(shape) < 0:
        raise EmuError(f"{name} has the shape {shape}. No dimension may be negative.")
    if 0 in shape and math.prod(filter(None, shape)) * dtype.itemsize >= 2**63:
        raise EmuError(f"{name} has the shape {shape}, whose strides overflow 64 bits. Use smaller dimensions.")
    return math.prod(shape) * dtype.itemsize


def require_tensor_limit(nbytes: int, name: str) -> None:
    if nbytes > MAX_TENSOR_BYTES:
        raise Unsupported(
            f"{name} needs {exact_bytes(nbytes)}, and emu's limit is {MAX_TENSOR_BYTES:,}. Split the work."
        )
