"""Methods of the core that are an operator's own primitives. The entry-point group `emu.primitives` says whose."""

from __future__ import annotations

from functools import cache
from typing import Any

from emu.errors import EmuError
from emu.machine.state import State


@cache
def primitive(name: str) -> Any:
    from importlib.metadata import entry_points

    for entry in entry_points(group="emu.primitives", name=name):
        return entry.load()
    raise EmuError(f"No installed package has the primitive core.{name}. Install ft-emu again.")


class PluginPrimitives(State):
    """A block is an `(outer, count, inner)` box, with an index for each line along its middle axis."""

    def wrap(self, indices: Any, extent: int) -> None:
        """Adds `extent` to each negative index."""
        primitive("wrap")(self, indices, extent)

    def ravel(self, offsets: Any, indices: Any, block: Any, first: int) -> int:
        """Writes the flat offset of each element of the block that an index names, and returns their number."""
        return primitive("ravel")(self, offsets, indices, block, first)

    def select_equal(self, out: Any, indices: Any, block: Any, first: int, on: Any, off: Any) -> None:
        """Writes `on` where an element's position, from `first` on, is its line's index, and else `off`."""
        primitive("select_equal")(self, out, indices, block, first, on, off)

    def mark_nonzero(self, marks: Any, buffer: Any, position: int) -> tuple[int, int]:
        """Writes a position and 32 bits for each group with a non-zero. Returns the numbers of marks and non-zeros."""
        return primitive("mark_nonzero")(self, marks, buffer, position)

    def unravel(self, coordinates: Any, marks: Any, shape: Any) -> tuple[int, int]:
        """Writes the marked elements' coordinates while they fit. Returns the numbers of marks used and of rows."""
        return primitive("unravel")(self, coordinates, marks, shape)


NAMES = tuple(
    name for name in vars(PluginPrimitives) if not name.startswith("_") and callable(vars(PluginPrimitives)[name])
)
