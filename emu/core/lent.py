"""Methods of the core that are an operator's own primitives. The entry-point group `emu.primitives` says whose."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from emu.errors import EmuError

NAMES = ("wrap", "ravel", "select_equal", "mark_nonzero", "unravel")


@cache
def primitive(name: str) -> Any:
    from importlib.metadata import entry_points

    for entry in entry_points(group="emu.primitives", name=name):
        return entry.load()
    raise EmuError(f"No installed package has the primitive core.{name}. Install ft-emu again.")


def method(name: str) -> Callable[..., Any]:
    """For plain Python."""
    return lambda core, *args, **kwargs: primitive(name)(core, *args, **kwargs)
