"""Compares a run's cycles with those of an earlier `--json` result."""

from __future__ import annotations

import re
from dataclasses import replace
from fractions import Fraction
from typing import Any

from pydantic import Field

from emu.cases.results import SCHEMA, Outcome
from emu.cases.schema import Object, checked
from emu.chips import Chip
from emu.errors import EmuError
from emu.files.streams import StrPath
from emu.files.text import read_json


class _Outcome(Object):
    id: str
    status: str
    core_mask: int | None
    cycles: int | None = Field(ge=0)


class _Results(Object):
    op: str
    chip: str
    chip_digest: str
    cases: list[_Outcome]


class Baseline:
    def __init__(self, path: StrPath, max_slowdown: str | float) -> None:
        self._path, self._limit = path, 1 + _share(max_slowdown)
        document = read_json(path)
        if not (isinstance(document, dict) and isinstance(document.get("schema"), int) and "passed" in document):
            raise EmuError(f"{path} is not a result of `emu cases run --json`. Save one, and give it as the baseline.")
        if document["schema"] > SCHEMA:
            raise EmuError(f"{path} has schema {document['schema']}, and this emu reads up to {SCHEMA}. Upgrade emu.")
        self._earlier = checked(_Results, document, str(path))
        # A wrong result's cycles are no measure.
        self._cycles = {(c.id, c.core_mask): c.cycles for c in self._earlier.cases if c.status == "passed"}

    def require_any(self, runs: set[tuple[str, int | None]]) -> None:
        """A baseline that holds none of the cases would let any slowdown through."""
        if runs and runs.isdisjoint(self._cycles):
            raise EmuError(
                f"None of these cases passed on the same mask in {self._path}, so there is nothing to compare. "
                "Save a baseline with the same suite, --chip and --mask."
            )

    def judge(self, outcome: Outcome) -> Outcome:
        before = self._cycles.get((outcome.id, outcome.core_mask))
        if before is None or outcome.status != "passed":
            return outcome
        return replace(outcome, baseline_cycles=before, slower=(outcome.cycles or 0) > before * self._limit)

    def warnings(self, op: str, chip: Chip, judged: list[Outcome]) -> list[str]:
        earlier, found = self._earlier, []
        if (earlier.op, earlier.chip) != (op, chip.name):
            found.append(f"{self._path} is of {earlier.op} on {earlier.chip}, and this run is of {op} on {chip.name}.")
        elif earlier.chip_digest != chip.digest:
            found.append(f"{self._path} was timed with other figures for {chip.name}.")
        if new := sum(case.status == "passed" and case.baseline_cycles is None for case in judged):
            found.append(f"{self._path} has no cycles for {new:,} of the cases, which are not compared.")
        return found


def _share(slowdown: Any) -> Fraction:
    """Exact, so that a case right at the limit is within it. A bare `2` as text could mean 2% or 200%."""
    if isinstance(slowdown, str):
        if found := re.fullmatch(r"\s*(?:([0-9]{1,9}(?:\.[0-9]{1,9})?|\.[0-9]{1,9})\s*%|0)\s*", slowdown):
            return Fraction(found[1] or 0) / 100
    elif isinstance(slowdown, int | float) and 0 <= slowdown < float("inf"):
        return Fraction(str(float(slowdown)))
    raise EmuError(f"{slowdown!r} is not a slowdown. Write a percentage, as in --max-slowdown 2%.")
