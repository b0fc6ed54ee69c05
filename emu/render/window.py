"""How much of a trace to show. The CLI checks these before it starts a run, so nothing here is slow to import."""

from __future__ import annotations

import re
from fractions import Fraction

from emu.errors import EmuError
from emu.values.units import whole

EVENT_LIMIT = 200
SVG_COLUMNS = 120

_CYCLE = re.compile(r"([0-9]{1,18}(?:\.[0-9]{1,9})?)([kmg]?)")
_SCALES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}


def parse_window(text: str) -> tuple[int | None, int | None]:
    """The cycles in `20000:35000`, `20k:35k` or `1.5M:`. As on the axis, k is 1,000."""
    words = re.sub(r"[\s,_]", "", text.lower()).split(":")
    matches = [_CYCLE.fullmatch(word) for word in words]
    if len(words) != 2 or any(word and not match for word, match in zip(words, matches, strict=True)):
        raise EmuError(f"{text!r} is not a window of cycles. Write START:STOP, as in 20000:35000, 20k:35k or 1.5M:.")
    start, stop = (int(Fraction(match[1]) * _SCALES[match[2]]) if match else None for match in matches)
    check_window(start or 0, stop)
    return start, stop


def check_window(start: int, stop: int | None) -> None:
    if start < 0 or (stop is not None and stop <= start):
        span = f"from {start:,}" + ("" if stop is None else f" to {stop:,}")
        raise EmuError(f"The window {span} is no range of a run's cycles. Start at 0 or later, and stop after that.")


def check_columns(width: int) -> int:
    if not 60 <= (width := whole(width, "The width")) <= 1000:
        raise EmuError(f"A trace cannot be {width} columns wide. Use 60 to 1000.")
    return width


def check_limit(limit: int) -> int:
    if (limit := whole(limit, "The limit on events")) < 1:
        raise EmuError(f"The limit on events is {limit}, which would list none. Use 1 or more.")
    return limit
