"""How an operator's work is cut into tiles and dealt to the cores."""

from __future__ import annotations

from dataclasses import dataclass

from emu.errors import EmuError
from emu.values.units import parse_size, size_flag, whole

SCHEDULES = ("block", "cyclic")


@dataclass(frozen=True)
class Tiling:
    """A field left out is chosen by the operator, from shape and chip."""

    tile_bytes: int | None = None
    """An upper bound on a tile's main L2 buffer, rounded down to whole elements."""
    schedule: str | None = None
    """`block` gives each core one run of tiles; `cyclic` deals them out in turn."""
    buffers: int | None = None
    """1, or 2 to overlap DMA with compute."""
    algorithm: str | None = None
    """One of the operator's own."""

    def __post_init__(self) -> None:
        if (size := self.tile_bytes) is not None:
            size = parse_size(size) if isinstance(size, str) else whole(size, "tile_bytes")
            if not 0 < size < 2**63:
                raise EmuError(f"tile_bytes must be positive and under 2^63, not {size}. Try 64K.")
            object.__setattr__(self, "tile_bytes", size)
        if self.schedule is not None and self.schedule not in SCHEDULES:
            raise EmuError(f"Unknown schedule {self.schedule!r}. Use {' or '.join(SCHEDULES)}.")
        if self.buffers is not None:
            object.__setattr__(self, "buffers", whole(self.buffers, "buffers"))
            if self.buffers not in (1, 2):
                raise EmuError(f"buffers must be 1, or 2 to overlap DMA with compute, not {self.buffers}.")
        if self.algorithm is not None and not isinstance(self.algorithm, str):
            raise EmuError(f"algorithm must be a name, not {self.algorithm!r}.")

    def over(self, default: Tiling) -> Tiling:
        """This tiling, with the fields that it leaves out taken from `default`."""
        if all(vars(self).values()) or not any(vars(default).values()):
            return self
        if not any(vars(self).values()):
            return default
        return Tiling(
            self.tile_bytes or default.tile_bytes,
            self.schedule or default.schedule,
            self.buffers or default.buffers,
            self.algorithm or default.algorithm,
        )

    def flags(self) -> str:
        """The command-line flags that ask for this tiling."""
        fields = vars(self) | {"tile_bytes": self.tile_bytes and size_flag(self.tile_bytes)}
        return " ".join(f"--{name.replace('_', '-')} {value}" for name, value in fields.items() if value)


FALLBACK = Tiling(tile_bytes=32 * 1024, schedule="block", buffers=2)
"""For operators that state no default of their own."""
