"""The trace's marks and colours. A mark's shape says what it means; its colour only repeats that."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.render.text import printable

# Mid-tones, which stand out from black and from white, and differ in lightness for those who confuse red and green.
COLOURS = {
    "compute": "#10a040",
    "dma_wait": "#d78700",
    "barrier": "#af5fd7",
    "idle": "#808080",
    "load": "#0087d7",
    "store": "#e0508c",
    "both": "#8778d7",
    "ddr": "#4f93a8",
    "smc": "#a88a4f",
}
FILLS = {"dma_wait": " on #ffc83c", "barrier": " on #d7afff"}
"""Behind a bar of compute, the state that takes most of the rest of its column."""
NOISE = 1e-9
"""A share below this is rounding error."""


class Glyphs(NamedTuple):
    """A string of several marks is a ramp, from a small share of a column to all of it."""

    compute: str
    dma_wait: str
    barrier: str
    idle: str
    load: str
    store: str
    both: str
    ddr: str
    peak: str
    rule: str
    tick: str
    phase: str
    callout: str
    short_stages: str
    ascii_only: bool

    def text(self, name: str) -> str:
        """A user's name as it can be shown here: a control code or a missing letter would break the columns."""
        return printable(name, self.ascii_only)


BARS = "▁▂▃▄▅▆▇█"
UNICODE = Glyphs(BARS, "░", "═", "·", "‹«◄", "›»►", "◇◈◆", BARS, "▁", "─", "┴", "├", "┌", "┄", False)  # noqa: RUF001
ASCII = Glyphs(":+*#", "~", "=", ".", "(<L", ")>S", "^xX", ",o#", "_", "-", "+", "|", "/", '"', True)


def shade(ramp: str, shares: NDArray[np.float64]) -> list[str]:
    """The nearest mark for each share, and a space for none. No share is too small to show."""
    levels = np.clip(np.rint(shares * len(ramp)), shares > NOISE, len(ramp)).astype(int)
    return [f" {ramp}"[level] for level in levels]
