"""The manual's list of intrinsics: `python -m emu.ckernels.intrinsics.listing`."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from emu.ckernels.intrinsics.table import ACCESS, COMPOSED, FREE, REFUSED, Intrinsic, intrinsics, with_those_used


def markdown() -> str:
    """A table of costs, and one of the results that are open or refused."""
    rows = intrinsics().values()
    lines = ["| Group | Unit and latency | Intrinsics |", "|---|---|---|"]
    for group, members in itertools.groupby(rows, lambda row: row.group):
        by_cost: dict[str, list[Intrinsic]] = {}
        for row in members:
            by_cost.setdefault(_cost(row), []).append(row)
        for index, (cost, alike) in enumerate(by_cost.items()):
            lines.append(f"| {'' if index else group} | {cost} | {_names(alike)} |")
    lines += ["", "| Intrinsics | What is open |", "|---|---|"]
    for caveat, alike_rows in itertools.groupby(rows, _caveat):
        if caveat:
            lines.append(f"| {_names(alike_rows)} | {caveat} |")
    return "\n".join(lines)


def _cost(row: Intrinsic) -> str:
    if row.cost == REFUSED:
        return "refused"
    if row.cost == ACCESS:
        return "both .D units" if "unaligned" in row.meaning else ".D"
    parts = with_those_used([row.name], only_composed=True)
    costs = []
    for instruction in (part.instruction for part in parts if part.cost not in (COMPOSED, FREE)):
        held = f" (holds it for {instruction.slots})" if instruction.slots > 1 else ""
        costs.append(f"{'/'.join(f'.{unit}' for unit in instruction.units)} {instruction.latency}{held}")
    return " and ".join(costs) or "free"


def _caveat(row: Intrinsic) -> str:
    if row.cost == REFUSED:
        return f"It is refused: {row.meaning}."
    return f"{row.caveat} A run warns of it." if row.warns else row.caveat


def _names(rows: Iterable[Intrinsic]) -> str:
    return " ".join(f"`{row.name}`" for row in rows)


if __name__ == "__main__":
    print(markdown())
