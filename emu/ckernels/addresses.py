"""Where things lie for a C kernel, as far as its compiled code depends on it."""

from __future__ import annotations

import itertools
from typing import NamedTuple

from emu.chips import Chip

PRIVATE_BYTES = 2**28
"""Each core has a window of its own outside the chip's map, of at most this size."""


class Map(NamedTuple):
    cores: int
    l2: int
    global_l2: int
    """Core 0's. A chip without global windows has the local one here, and no stride."""
    stride: int
    l2_bytes: int
    reserved_bytes: int
    private: int
    memories: tuple[range, ...]
    """A core's own L2 comes first."""
    clock_hz: int

    @classmethod
    def of(cls, chip: Chip) -> Map:
        private = next(
            start
            for start in itertools.count(0x40000000, PRIVATE_BYTES)
            if all(window.end <= start or start + 2 * PRIVATE_BYTES <= window.address for window in chip.windows)
        )
        local = chip["l2.address"]
        shared = chip.values.get("l2.global_address", local), chip.values.get("l2.global_stride", 0)
        windows = sorted(chip.windows, key=lambda window: window.address != local)
        memories, clock_hz = (
            tuple(range(each.address, each.end) for each in windows),
            round(chip["core.clock_ghz"] * 1e9),
        )
        return cls(
            chip.cores, local, *shared, chip.l2_memory_bytes, chip["l2.reserved_bytes"], private, memories, clock_hz
        )

    def macros(self) -> dict[str, object]:
        return {
            "EMU_L2_BASE": hex(self.global_l2 + self.reserved_bytes),
            "EMU_L2_STRIDE": hex(self.stride),
            "EMU_L2_FREE_BYTES": self.l2_bytes - self.reserved_bytes,
            "EMU_CLOCK_HZ": self.clock_hz,
            "EMU_ALL_CORES": hex(2 ** min(self.cores, 32) - 1),
        }
