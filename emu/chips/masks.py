"""Core masks: bit n selects core n."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from emu.errors import EmuError
from emu.limits import MAX_CORES
from emu.values.units import whole

if TYPE_CHECKING:
    from emu.chips import Chip


@lru_cache(maxsize=1024)
def cores_of(mask: int) -> tuple[int, ...]:
    return tuple(core for core in range(mask.bit_length()) if mask >> core & 1)


def require_memory_form(memory: str) -> None:
    if memory not in ("shared", "private"):
        raise EmuError(f"Unknown memory form {memory!r}. Use shared or private.")


def resolve(chip: Chip, mask: Any, memory: str = "shared") -> tuple[int, list[str]]:
    """The mask that runs, after defaults and clipping, and the warnings about it."""
    every = (1 << chip.cores) - 1
    if mask is None:
        return (1 if memory == "private" else every), []
    mask = whole(mask, "core_mask")
    if mask < 0:
        raise EmuError(f"The core mask {mask} is negative. Bit n selects core n; {every:#x} selects all.")
    clipped = mask & every
    if not clipped:
        raise EmuError(
            f"The core mask {mask:#x} selects no core: {chip.name} has cores 0 to {chip.cores - 1}. "
            f"Use a mask from 0x1 to {every:#x}."
        )
    if memory == "private" and clipped.bit_count() > 1:
        raise EmuError(
            f"The private form runs on one core, but the mask {mask:#x} selects {clipped.bit_count()}. "
            f"Name one, as in {clipped & -clipped:#x}, or use shared memory."
        )
    if clipped == mask:
        return mask, []
    warning = f"{chip.name} has {chip.cores} cores, so the mask {mask:#x} was clipped to {clipped:#x}. {chip.mask_note}"
    return clipped, [warning.strip()]


def parse_mask(text: str) -> int | None:
    """A mask typed as `0xff`, `0b1010` or `255`; None for `all`."""
    word = text.strip().lower()
    if word == "all":
        return None
    if re.fullmatch(r"-?(0x[0-9a-f_]{1,64}|0b[01_]{1,256}|0|[1-9][0-9]{0,64})", word):
        try:
            return int(word, 0)
        except ValueError:
            pass
    raise EmuError(f"{text!r} is not a core mask. Write it as in 0xff, 0b1010, 255 or all.")


def parse_cores(text: str) -> int:
    """The mask of cores typed by number, as in `0,2-3`."""
    mask = 0
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,3})\s*(?:-\s*([0-9]{1,3})\s*)?", part)
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (1, 0)
        if not first <= last < MAX_CORES:
            raise EmuError(f"{text!r} is not a list of cores. Use numbers under {MAX_CORES}, as in 0,2-3.")
        mask |= (2 << last) - (1 << first)
    return mask
