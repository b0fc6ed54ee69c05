"""Where operators come from. Importing this does not import Numba."""

from __future__ import annotations

import shlex
from importlib.metadata import EntryPoint, entry_points

from emu.errors import EmuError

USER_PREFIX = "emu_user_"
"""Starts the name of the module that a user's file is run as."""


def command_for_file(word: str) -> str | None:
    """Says which command runs the file `word`, for a user who gave it to another. None if it is no such file."""
    file = shlex.quote(word)
    if word.endswith((".c", ".cmd")):
        return f"To run a C program on the cores, write `emu cc --mask 0x1 {file}`."
    if word.endswith(".onnx"):
        return f"To run an ONNX model, write `emu model {file}`."
    if word.endswith(".py"):
        return f"To run an operator in that file, write `emu run {file}:NAME`."
    return None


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
