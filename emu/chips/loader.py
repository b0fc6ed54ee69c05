"""Finds a chip by name or by path."""

from __future__ import annotations

import os
from pathlib import Path

from emu.chips.chip import Chip, shipped_chips
from emu.errors import EmuError


def load_chip(chip: str | os.PathLike[str] | Chip | None = None) -> Chip:
    """A shipped chip by its name in any letter case, or the chip in a user's file."""
    if chip is None:
        return shipped_chips()[0]
    if isinstance(chip, Chip):
        return chip
    if isinstance(chip, str):
        for shipped in shipped_chips():
            if shipped.name.lower() == chip.strip().lower():
                return shipped
    if isinstance(chip, str | os.PathLike) and os.path.exists(chip):
        from emu.chips.file import read_chip

        return read_chip(Path(chip))
    names = ", ".join(shipped.name for shipped in shipped_chips())
    raise EmuError(f"{str(chip)!r} is neither a chip nor a file. Use one of {names}, or the path of a chip file.")
