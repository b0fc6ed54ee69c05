"""A change to a run, and the saving that is expected of it."""

from __future__ import annotations

from typing import NamedTuple


class Remedy(NamedTuple):
    words: str
    """The cause, and then the change. The saving follows them."""
    saved_cycles: float
    qualifier: str = "about "
    """`about `, `at most `, or nothing if the log was timed with just this change."""

    def line(self, run_cycles: int) -> str:
        saved = max(round(self.saved_cycles), 0)
        return f"{self.words} would save {self.qualifier}{saved / run_cycles:.0%} of the run ({saved:,} cycles)."
