"""Takes the hints out of a kernel that has been counted. A checked run first tests `_nassert` and MUST_ITERATE."""

from __future__ import annotations

import re

from emu.ckernels.pragmas import ENTER, HOLDS, LEAVE
from emu.compiler.decorators import inlined
from emu.compiler.ir import Function, Instruction
from emu.compiler.program import Program
from emu.counter.hints import PREFIX, TRIP
from emu.machine.faults import FAULT
from emu.machine.state import State, fail_at

_OUTSIDE = -1
"""The trips of a loop that is not running. A `break` passes two of its ways out, and only the first is tested."""


def lower(program: Program, checked: bool) -> None:
    program.kernel.rest = re.sub(r"^(attributes .*) optsize\b", r"\1", program.kernel.rest, flags=re.MULTILINE)
    for function in program.kernel.functions:
        tests = _Tests(program, function)
        for hint in [each for each in function if (each.callee or "").startswith(PREFIX)]:
            hint.replace(tests.lines_for(hint) if checked else [])


class _Tests:
    def __init__(self, program: Program, function: Function) -> None:
        self._program, self._function = program, function
        self._counters: dict[int, str] = {}
        """It holds the counter of each pragma's trips, by the pragma's site."""

    def lines_for(self, hint: Instruction) -> list[str]:
        program, values = self._program, [value for _, value in hint.args]
        old, new = program.fresh(), program.fresh()
        if hint.callee == HOLDS:
            return [f"{new} = zext i32 {values[0]} to i64", program.call(_assert, new, hint.site)]
        if hint.callee not in (ENTER, TRIP, LEAVE):
            return []
        counter = self._counter(hint)
        if hint.callee == ENTER:
            return [f"store i64 0, ptr {counter}"]
        read = f"{old} = load i64, ptr {counter}"
        if hint.callee == TRIP:
            return [read, f"{new} = add i64 {old}, 1", f"store i64 {new}, ptr {counter}"]
        return [read, program.call(_test_trips, old, *values, hint.site), f"store i64 {_OUTSIDE}, ptr {counter}"]

    def _counter(self, hint: Instruction) -> str:
        if hint.site not in self._counters:
            self._counters[hint.site] = name = self._program.fresh()
            self._function.prologue += [f"{name} = alloca i64", f"store i64 {_OUTSIDE}, ptr {name}"]
        return self._counters[hint.site]


@inlined
def _assert(core: State, holds: int, site: int) -> None:
    if not holds:
        fail_at(core, site, FAULT.false_nassert, 0, 0, 0)


@inlined
def _test_trips(core: State, trips: int, least: int, most: int, factor: int, site: int) -> None:
    """A number that the pragma leaves out is 0."""
    if trips == _OUTSIDE:
        return
    if trips < least:
        fail_at(core, site, FAULT.too_few_trips, trips, least, 0)
    if most and trips > most:
        fail_at(core, site, FAULT.too_many_trips, trips, most, 0)
    if factor and trips % factor:
        fail_at(core, site, FAULT.uneven_trips, trips, factor, 0)
