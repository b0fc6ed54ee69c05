"""What the steps of the case pipeline did, for the terminal."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from rich.console import Group
from rich.table import Table
from rich.text import Text

from emu.render.tables import add_row, new_table
from emu.render.text import counted, printable

if TYPE_CHECKING:
    from emu.cases.expanding import Expanded
    from emu.cases.merging import Merged
    from emu.cases.results import Outcome, Results

_IDS_SHOWN = 3


def merged_summary(merged: Merged) -> Group:
    total = merged.path_cases + merged.network_cases + len(merged.added)
    return _lines(
        f"Kept {merged.path_cases:,} path and {counted(merged.network_cases, 'network case')}.",
        f"Dropped {counted(len(merged.dropped), 'case')}{':' if merged.dropped else '.'}",
        *(f"  {case_id}: {reason}" for case_id, reason in merged.dropped.items()),
        f"Added {counted(len(merged.added), 'empty variant')}{f' of {merged.template}:' if merged.added else '.'}",
        *(f"  {case_id}" for case_id in merged.added),
        f"Wrote {counted(total, 'case')} to {merged.file}.",
    )


def expanded_summary(expanded: Expanded) -> Group:
    low, high = expanded.low, expanded.high
    return _lines(
        *(f"Expanded {counted(low[kind], f'{kind} case')} into {high[kind]:,}." for kind in ("path", "network")),
        f"Kept {counted(low['empty'], 'empty case')} unchanged.",
        f"Dropped {counted(expanded.barred, 'label')} that an input's domain does not allow.",
        f"Added {counted(sum(high.values()) - sum(low.values()), 'case')}.",
        f"Wrote {counted(sum(high.values()), 'case')} to {expanded.file}.",
    )


def results_summary(results: Results) -> Group:
    """The verdict comes last, where a long log leaves it in view."""
    counts = f"{results.passed:,} passed, {results.failed:,} failed, {results.unsupported:,} unsupported"
    tables = [_totals("Group", results.by("group")), "", _totals("Label", results.by("label")), ""]
    return Group(
        *(tables if results.cases else ()),
        *_unsupported(results.cases),
        *_faults(results.cases),
        Text.assemble((f"{results.op} on {results.chip}: ", "bold"), counts, ". Cycles are estimates."),
        Text("OK", "bold green") if results.ok else Text(f"Not OK: {', '.join(results.problems)}.", "bold red"),
    )


def _totals(heading: str, parts: dict[str, dict[str, Any]]) -> Table:
    table = new_table(heading, ">Passed", ">Failed", ">Unsupported", ">Cycles", ">DDR GB/s")
    for name, part in parts.items():
        counts = (f"{part[key]:,}" for key in ("passed", "failed", "unsupported", "cycles"))
        style = "red" if part["failed"] else None
        add_row(table, printable(name) or "(none)", *counts, f"{part['bandwidth_gbps']:.2f}", style=style)
    return table


def _unsupported(cases: list[Outcome]) -> Iterator[Any]:
    reasons: dict[str, dict[str, None]] = {}
    for case in cases:
        if case.status == "unsupported":
            reasons.setdefault(case.reason or "", {})[case.id] = None
    for reason, distinct in reasons.items():
        ids = list(distinct)
        more = f" and {len(ids) - _IDS_SHOWN:,} more" if len(ids) > _IDS_SHOWN else ""
        yield Text.assemble(("UNSUPPORTED ", "bold yellow"), printable(", ".join(ids[:_IDS_SHOWN]) + more))
        yield _lines(f"  {reason}", "")


def _faults(cases: list[Outcome]) -> Iterator[Any]:
    for case in cases:
        if case.status == "failed" or case.slower:
            yield Text.assemble(("SLOWER " if case.slower else "FAILED ", "bold red"), printable(case.name))
            why = case.slowdown if case.slower else case.reason or ""
            yield _lines(*(f"  {line}" for line in (*why.splitlines(), case.command)), "")


def _lines(*lines: str) -> Group:
    return Group(*(Text(printable(line)) for line in lines))
