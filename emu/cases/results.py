"""What running a suite gives: plain data. docs/cases.md defines each key."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from emu.values.display import Displayable

SCHEMA = 1
STATUSES = ("passed", "failed", "unsupported")


@dataclass(frozen=True)
class Outcome:
    """One case on one mask."""

    id: str
    group: str
    label: str
    status: Literal["passed", "failed", "unsupported"]
    core_mask: int | None = None
    reason: str | None = None
    cycles: int | None = None
    seconds: float | None = None
    ddr_bytes: int | None = None
    bandwidth_gbps: float | None = None
    baseline_cycles: int | None = None
    slower: bool = False
    """Whether it took more cycles than the baseline allows."""
    command: str | None = None
    """The command that runs this case alone. It is set only if the case did not pass, or is slower."""

    @property
    def name(self) -> str:
        return self.id if self.core_mask is None else f"{self.id}, mask {self.core_mask:#x}"

    @property
    def slowdown(self) -> str:
        cycles, before = self.cycles or 0, self.baseline_cycles or 0
        share = f"{cycles / before - 1:.2%} " if before else ""
        return f"{cycles:,} cycles, {share}more than the baseline's {before:,}"


@dataclass(frozen=True, repr=False)
class Results(Displayable):
    file: str
    op: str
    chip: str
    chip_digest: str
    emu_version: str
    strict: bool
    warnings: list[str]
    cases: list[Outcome]

    @property
    def passed(self) -> int:
        return totals(self.cases)["passed"]

    @property
    def failed(self) -> int:
        return totals(self.cases)["failed"]

    @property
    def unsupported(self) -> int:
        return totals(self.cases)["unsupported"]

    @property
    def slower(self) -> int:
        return sum(case.slower for case in self.cases)

    @property
    def problems(self) -> list[str]:
        """Why the run as a whole did not succeed."""
        found = {
            f"{self.failed:,} failed": self.failed,
            "no case ran": not self.passed + self.failed,
            f"{self.unsupported:,} unsupported under --strict": self.strict and self.unsupported,
            f"{self.slower:,} slower than the baseline": self.slower,
        }
        return [problem for problem, applies in found.items() if applies]

    @property
    def ok(self) -> bool:
        return not self.problems

    def by(self, key: Literal["group", "label"]) -> dict[str, dict[str, Any]]:
        """The totals of each group or label."""
        parts: dict[str, list[Outcome]] = {}
        for case in self.cases:
            parts.setdefault(getattr(case, key), []).append(case)
        return {name: totals(cases) for name, cases in parts.items()}

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it, and as a baseline holds it."""
        head = {"schema": SCHEMA, "ok": self.ok, **totals(self.cases), "slower": self.slower}
        about = {key: value for key, value in vars(self).items() if key != "cases"}
        cases = [dict(vars(case)) for case in self.cases]
        return head | about | {"groups": self.by("group"), "labels": self.by("label"), "cases": cases}

    def __repr__(self) -> str:
        counts = f"{self.passed} passed, {self.failed} failed, {self.unsupported} unsupported"
        return f"<Results of {self.op} on {self.chip}: {counts}>"


def totals(cases: Sequence[Outcome]) -> dict[str, Any]:
    counts = Counter[str](case.status for case in cases)
    seconds = sum(case.seconds or 0 for case in cases)
    return {status: counts[status] for status in STATUSES} | {
        "cycles": sum(case.cycles or 0 for case in cases),
        "bandwidth_gbps": sum(case.ddr_bytes or 0 for case in cases) / seconds / 1e9 if seconds else 0.0,
    }
