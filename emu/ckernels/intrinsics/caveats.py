"""What a run must say of the intrinsics that its kernel uses."""

from __future__ import annotations

from functools import lru_cache

from emu.chips import Chip
from emu.ckernels.intrinsics.source import instructions_in
from emu.ckernels.intrinsics.table import FREE, Intrinsic
from emu.compiler.flow import reachable
from emu.compiler.ir import Module

_NAMED = 3


def warnings(module: Module, entry: str, chip: Chip) -> list[str]:
    rows = [row for row in _reached(module, entry) if row.cost != FREE]
    found = [f"The result of {row.name} is uncertain. {row.caveat}" for row in rows if row.warns]
    # A chip whose pipeline is known, if only from a related chip, has a source for its latencies.
    if rows and chip.figures["core.load_latency_cycles"].standing == "assumed":
        names = ", ".join(row.name for row in rows[:_NAMED]) + (" and others" if len(rows) > _NAMED else "")
        found.append(
            f"The {chip.name}'s real instructions are unknown, and its compiler may lack TI's intrinsics. "
            f"These have the meanings and the units that they have on TI's C66x: {names}."
        )
    return found


@lru_cache(maxsize=256)
def _reached(module: Module, entry: str) -> list[Intrinsic]:
    if not instructions_in(module.rest):
        return []
    functions = {function.name: function for function in module.functions}
    called = reachable([entry], lambda name: (each.callee for each in functions.get(name, ()) if each.callee))
    return instructions_in(" ".join(called))
