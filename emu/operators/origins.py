"""Where operators come from. Importing this does not import Numba."""

from __future__ import annotations

from importlib.metadata import EntryPoint, entry_points

from emu.errors import EmuError

USER_PREFIX = "emu_user_"
"""Starts the name of the module that a user's file is run as."""


def installed() -> dict[str, EntryPoint]:
    """By name. An entry point names one operator, or a module whose `__all__` lists some. The first kind prevails."""
    found: dict[str, EntryPoint] = {}
    # Ours come first, so that another package's take their place.
    entries = sorted(entry_points(group="emu.operators"), key=lambda entry: getattr(entry.dist, "name", "") != "ft-emu")
    for entry in (each for each in entries if not each.attr):
        try:
            names = entry.load().__all__
        except Exception as error:
            raise EmuError(f"The operators in {entry.value} failed to load: {type(error).__name__}: {error}") from error
        found |= {name: EntryPoint(name, f"{entry.module}:{name}", entry.group) for name in names}
    return found | {entry.name: entry for entry in entries if entry.attr}
