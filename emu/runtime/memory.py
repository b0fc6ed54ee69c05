"""Where a job's tensors go in the chip's memory, and how large they may be."""

from __future__ import annotations

import bisect
import math
from typing import Any

import numpy as np

from emu.chips import Chip
from emu.errors import EmuError, Unsupported
from emu.limits import MAX_RANK, MAX_TENSOR_BYTES
from emu.machine.memory import ALIGN_BYTES
from emu.machine.memory import Bank as Bank
from emu.machine.memory import DeviceMemory as DeviceMemory
from emu.machine.memory import owner_of as owner_of
from emu.values.units import exact_bytes

_WAYS_OUT = {
    "l2": "of L2 free on a core. Use shared memory",
    "ddr": "of DDR. Use a narrower dtype",
    "smc": "of SMC. Leave it in DDR, drop a tensor that is no longer needed",
}


class Allocator:
    """First fit within one window, for the length of one job."""

    def __init__(self, chip: Chip, region: str) -> None:
        self._chip, self.region = chip, region
        start, nbytes = chip[f"{region}.address"], chip.l2_memory_bytes if region == "l2" else chip[f"{region}.bytes"]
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
        padding = -nbytes % ALIGN_BYTES if address in self._padded else 0
        self._mark(address, address + nbytes + padding, True)

    def fits(self, nbytes: int) -> bool:
        return self.used_bytes + nbytes <= self.capacity_bytes and self._find(nbytes) is not None

    def _find(self, nbytes: int) -> int | None:
        downwards = self.region == "l2"  # kernels' buffers grow from the bottom of L2
        gaps = range(0, len(self._edges), 2)
        for index in reversed(gaps) if downwards else gaps:
            start, stop = self._edges[index : index + 2]
            address = stop - nbytes if downwards else start + -start % ALIGN_BYTES
            if start <= address <= stop - nbytes:
                return address
        return None if nbytes else self._chip[f"{self.region}.address"]

    def _mark(self, start: int, stop: int, free: bool) -> None:
        if start < stop:
            first, last = bisect.bisect_left(self._edges, start), bisect.bisect_right(self._edges, stop)
            # An odd index lies inside a gap. An edge is needed only where the state differs from the neighbour's.
            self._edges[first:last] = [edge for edge, index in ((start, first), (stop, last)) if index % 2 != free]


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
