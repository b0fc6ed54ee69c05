"""What the C kernels of one job share from call to call: arrays' addresses, each core's globals, and the stamps."""

from __future__ import annotations

import mmap
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.chips import Chip
from emu.ckernels.context import ACT, CONTEXT, MOST_ACTS
from emu.ckernels.heap import Heap
from emu.ckernels.stamps import STAMPS_BYTES
from emu.ckernels.unit import Unit
from emu.compiler.pointers import host_address
from emu.errors import EmuError, Unsupported
from emu.runtime.memory import ALIGN_BYTES, DeviceMemory
from emu.runtime.operands import Allocation, Placed
from emu.values.units import exact_bytes

GUARD_BYTES = 4096
"""Nothing lies just before and after a host array, so that most overruns fault without the checker."""
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 * (sys.platform == "linux"))


def zero_pages(nbytes: int) -> NDArray[np.uint8]:
    """They cost the host only where touched."""
    try:
        return np.frombuffer(mmap.mmap(-1, nbytes, flags=mmap.MAP_PRIVATE | _NO_RESERVE), np.uint8)
    except OSError as error:
        raise EmuError(
            f"The host refuses to map {exact_bytes(nbytes)} for a C kernel ({error}). Raise `ulimit -v`."
        ) from None


class Private:
    """One core's stack, globals and heap, for one library."""

    def __init__(self, unit: Unit) -> None:
        self.pages = zero_pages(unit.private_bytes)
        self.heap = Heap(unit.heap, unit.map.private + unit.private_bytes)
        self.fresh = True


class Board:
    def __init__(self, chip: Chip, memory: DeviceMemory, cores: int, checked: bool) -> None:
        self._chip, self._memory = chip, memory
        self.contexts = zero_pages(cores * CONTEXT.itemsize).view(CONTEXT)
        self.acts = zero_pages(MOST_ACTS * ACT.itemsize).view(ACT) if checked else None
        self.tensors: dict[str, int] = {}
        """By name, the place among the job's tensors of each memory that a DMA has reached outside any argument."""
        self._addresses: dict[Allocation, tuple[int, int]] = {}
        self._privates: dict[tuple[str, int], Private] = {}
        self._shadows: dict[Any, NDArray[np.uint8]] = {}

    def private(self, unit: Unit, core: int) -> Private:
        if (key := (unit.digest, core)) not in self._privates:
            self._privates[key] = Private(unit)
        return self._privates[key]

    def shadow(self, key: Any, nbytes: int) -> int:
        """The host address of the stamps of a memory of that size."""
        if self.acts is not None and key not in self._shadows:
            self._shadows[key] = zero_pages(nbytes * STAMPS_BYTES)
        return 0 if self.acts is None else host_address(self._shadows[key])

    def place(self, tensors: Sequence[Placed]) -> list[tuple[int, int]]:
        """Each one's device address and guard bytes.

        A host array goes to the top of its region, since programs keep their own data from the bottom up.
        """
        self._addresses = {room: at for room, at in self._addresses.items() if room.watch and room.watch() is not None}
        rooms = [tensor.allocation for tensor in tensors]
        for room in rooms:
            if room.region == "l2" or self._memory.locate(room.host):
                self._addresses[room] = room.address, 0
        for room in rooms:
            if room not in self._addresses:
                self._addresses[room] = self._highest_gap(room)
        found = ((tensor, *self._addresses[tensor.allocation]) for tensor in tensors)
        return [(address + tensor.host - tensor.allocation.host, guard) for tensor, address, guard in found]

    def _highest_gap(self, room: Allocation) -> tuple[int, int]:
        bottom, nbytes = self._chip[f"{room.region}.address"], self._chip[f"{room.region}.bytes"]
        others = [
            (at, other.nbytes, guard) for other, (at, guard) in self._addresses.items() if other.region == room.region
        ]
        taken = sorted(((at - guard, at + size + guard) for at, size, guard in others), reverse=True)
        for guard in (GUARD_BYTES, 0):
            top = bottom + nbytes - 2 * guard  # a pointer to an array's end must fit in 32 bits too
            for start, stop in [*taken, (bottom, bottom)]:
                if (address := (top - guard - room.nbytes) // ALIGN_BYTES * ALIGN_BYTES) - guard >= stop:
                    return address, guard
                top = min(top, start)
        raise Unsupported(
            f"No gap of {exact_bytes(room.nbytes)} is left for {room.name}. Place the operands closer together."
        )
