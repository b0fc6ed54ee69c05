"""Why a loop takes as long as it does, in words that name its lines."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from emu.log import sites
from emu.log.loops import ENTRIES, TRIPS, Dependence, Operation
from emu.timing.loops import LoopRun
from emu.timing.schedule import AS_WRITTEN
from emu.timing.scheduler import Interval

_ASSIGNED = re.compile(
    r"(?:([A-Za-z_][\w.]*(?:->[\w.]+)*)\s*(?:\[[^=;]*?\]\s*)+[\w.]*|\*[\s(]*([A-Za-z_]\w*)[^=;,*]*?)"
    r"\s*(?:(?:[-+*/%&|^]|<<|>>)?=(?!=)|\+\+\s*;|--\s*;)"
)
"""An element or a pointer's target that is assigned to. One of the two groups is the array's name."""
_UNITS = {"memory": "the loads and stores", "multiplier": "the multiplications", "adder": "the other operations"}
_WORTH_A_WORD = 0.2
"""The share of a loop's cycles from which its starts, or its accesses outside L2, are named too."""


class LoopSummary(NamedTuple):
    """An entry of a report's `loops`."""

    file: str
    line: int
    trips: int
    cycles_per_trip: float
    tuned_cycles_per_trip: float
    limit: str
    reason: str


def summaries(runs: Iterable[LoopRun]) -> Iterator[LoopSummary]:
    for run in runs:
        if run.graph.obstacle != "no loop" and run.count(TRIPS) and (where := sites.decode(run.graph.site)):
            per_trip = round(run.cycles_per_trip, 3), round(run.tuned_cycles_per_trip, 3)
            yield LoopSummary(*where, round(run.count(TRIPS)), *per_trip, run.limit, reason(run))


def reason(run: LoopRun) -> str:
    parts, cycles = [cause(run)], run.cycles_with(AS_WRITTEN)
    starting = cycles - run.cycles_per_trip * run.count(TRIPS)
    if run.count(ENTRIES) > 1 and starting > _WORTH_A_WORD * cycles:
        each, trips = starting / run.count(ENTRIES), run.count(TRIPS) / run.count(ENTRIES)
        parts.append(f"each start of the loop takes {each:.0f} cycles more, for only {trips:.3g} trips")
    if run.stall_cycles > _WORTH_A_WORD * cycles:
        parts.append(f"accesses outside the core's L2 add {run.stall_cycles / run.count(TRIPS):,.1f} cycles a trip")
    return "; ".join(parts)


def cause(run: LoopRun) -> str:
    graph, interval = run.graph, run.interval
    if not interval:
        return _obstacle(run)
    if run.is_as_quick_as_tuned and run.limit == "memory":
        accesses = [each for each in graph.operations if each.units == "D" and not each.hoistable]
        return f"L2 takes that long to move the data of {lines(run, accesses)}"
    if interval.dependence:
        return _dependence(run, interval, interval.dependence)
    busy = [graph.operations[step.operation] for step in interval.steps]
    if not busy:
        return "a trip takes at least a cycle"
    words = f"{_UNITS[run.limit if run.limit in _UNITS else 'adder']} of {lines(run, busy)} keep their units busiest"
    if interval.unroll > 1:
        words += f", with the loop unrolled {interval.unroll} times"
    if run.schedule.interval_when_close:
        words += "; the compiler is taken to test that the pointers lie far apart, which it does for some loops only"
    return words


def _obstacle(run: LoopRun) -> str:
    graph = run.graph
    if graph.obstacle == "call":
        call = costliest_call(run)
        return f"{call.name} on {lines(run, [call])} keeps the loop from being pipelined"
    if graph.obstacle == "inner loop":
        return "only an innermost loop is pipelined, so this one runs its own code step by step"
    if graph.obstacle == "branches":
        branches = [each for each in graph.operations if each.kind == "branch"]
        return f"too much lies behind the branches of {lines(run, branches)} for the loop to be pipelined"
    return "the loop is too large to be pipelined"


def costliest_call(run: LoopRun) -> Operation:
    operations, spent = run.graph.operations, dict[int, float]()
    for counter, steps in run.schedule.steps.items():
        spent |= {step.operation: step.cycles * run.count(counter) for step in steps}
    calls = [index for index, each in enumerate(operations) if each.kind == "call"]
    return operations[max(calls, key=lambda index: spent.get(index, 0))]


def _dependence(run: LoopRun, interval: Interval, dependence: Dependence) -> str:
    operations = run.graph.operations
    source, target = operations[dependence.source], operations[dependence.target]
    chain = lines(run, [operations[step.operation] for step in interval.steps])
    store, loads = f"the store{_to(source)} on {lines(run, [source])}", f"what {lines(run, [target])} loads"
    return {
        "alias": f"{store} may change {loads}",
        "index": f"{store} may be at the index of {loads}",
        "volatile": f"{store} is volatile, so {lines(run, [target])} must load it again",
        "memory": f"{store} is {loads}, so each trip waits for {chain} of an earlier one",
        "value": f"each trip waits for the result of {chain} in an earlier one",
        "sum": f"each trip waits for the running result of {chain}",
        "exit": f"a trip cannot start before the test on {lines(run, [source])} has said that it runs",
    }[dependence.kind]


def _to(store: Operation) -> str:
    return f" to {name}" if (name := array_of(store)) else ""


@lru_cache(maxsize=1024)
def array_of(store: Operation) -> str | None:
    """Its name in the source, which the optimiser has lost. A store's column is that of its `=`."""
    where = sites.decode(store.site)
    text = sites.source_lines(where.file).get(where.line, "") if where else ""
    found = next((each for each in _ASSIGNED.finditer(text) if each.end() >= store.column), None)
    return found and (found[1] or found[2])


def lines(run: LoopRun, operations: Iterable[Operation]) -> str:
    """As `line 7` or `lines 6 to 9`. One in another file than the loop's has its file's name."""
    return _lines(run.graph.site, frozenset([each.site for each in operations]))


@lru_cache(maxsize=1024)
def _lines(loop_site: int, named: frozenset[int]) -> str:
    loop = sites.decode(loop_site)
    found = sorted({where for site in named if (where := sites.decode(site) or loop)})
    own = [where.line for where in found if loop and where.file == loop.file]
    if not own:
        return f"line {found[0].line} of {os.path.basename(found[0].file)}" if found else "its body"
    if len(own) == 1:
        return f"line {own[0]}"
    return f"lines {own[0]} {'and' if len(own) == 2 else 'to'} {own[-1]}"
