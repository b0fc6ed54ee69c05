"""The price as written of each loop in a log, in the form that the compiled engine reads."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.log.counts import MEASURES
from emu.log.events import Log
from emu.log.loops import CLOSE_TRIPS, COUNTERS, ENTRIES, TRIPS, LoopGraph
from emu.timing.compute import RULES
from emu.timing.rates import RATES, Rates
from emu.timing.scheduler import Change, Compiler, Interval, Scheduler, Step

AS_WRITTEN = Change()
_RATES = RATES.itemsize // 8
_TABLE, _COUNT, _COSTS = (RATES.fields[name][1] // 8 for name in ("schedule_table", "schedule_counters", "costs"))  # type: ignore[index]
_READ = np.array([*(RATES.fields[name.replace(".", "_")][1] // 8 for name in RULES), *range(_COSTS, _RATES)])  # type: ignore[index]


class Schedule(NamedTuple):
    cycles: dict[int, float]
    """By counter of the graph, for one count."""
    steps: dict[int, list[Step]]
    """By counter, the operations to which those cycles are due."""
    interval: Interval | None
    """None if it is not pipelined."""
    interval_when_close: Interval | None = None
    """If it tests its pointers, and finds them close."""


def compiler_of(rates: Rates) -> Compiler:
    return _compiler(rates[_READ].tobytes())


@lru_cache(maxsize=256)
def _compiler(figures: bytes) -> Compiler:
    values = np.frombuffer(figures).tolist()
    rules, costs = dict(zip(RULES, values, strict=False)), dict(zip(MEASURES, values[len(RULES) :], strict=True))
    half = rules["core.alus"] / 2
    return Compiler(
        costs=costs,
        units={"D": 1 / costs["lone_access"], "M": rules["core.multipliers"], "L": half, "S": half},
        assumes_aliasing=bool(rules["compiler.assumes_aliasing"]),
        tests_pointers=rules["compiler.tests_pointers"],
        packed_bytes=int(rules["compiler.packed_bytes"]),
        partial_sums=int(rules["compiler.partial_sums"]),
        loop_start_cycles=rules["compiler.loop_start_cycles"],
    )


@lru_cache(maxsize=8192)
def schedule_of(graph: LoopGraph, compiler: Compiler, change: Change) -> Schedule:
    if graph.obstacle and not (graph.obstacle == "call" and change.without_calls):
        scheduler = Scheduler(graph, compiler, change)
        steps = {TRIPS + block: scheduler.basic_block(block) for block in range(len(graph.copies))}
        cycles = {each: sum(step.cycles for step in steps[each]) / graph.copies[each - TRIPS] for each in steps}
        return Schedule(cycles, steps, None)
    interval, when_close = Scheduler(graph, compiler, change).interval(), None
    cycles, steps = {TRIPS: interval.cycles}, {TRIPS: interval.steps}
    starting = compiler.loop_start_cycles
    if graph.tests_pointers and compiler.tests_pointers and not change.restrict:
        interval, when_close = Scheduler(graph, compiler, Change(restrict=True)).interval(), interval
        saved = (when_close.cycles - interval.cycles) * compiler.tests_pointers
        cycles = {TRIPS: when_close.cycles - saved, CLOSE_TRIPS: saved}
        steps = {TRIPS: interval.steps, CLOSE_TRIPS: when_close.steps}
        starting += compiler.costs["branch"]
    cycles[ENTRIES] = starting + max(interval.trip_cycles - interval.cycles, 0)
    return Schedule(cycles, steps, interval, when_close)


def with_schedules(
    log: Log, rates: NDArray[np.float64], changes: Mapping[LoopGraph, Change] | None = None
) -> NDArray[np.float64]:
    """Each row of rates with a table behind it: the keys of the log's loops, and then the cycles of each.

    `changes` says what some loops' sources would say instead. Rows that have their tables are left alone.
    """
    counters = log.loop_counters
    if not counters or rates.shape[1] > _RATES:
        return rates
    changed = tuple(changes.items()) if changes else ()
    tables = [_table(tuple(counters), figures.tobytes(), changed) for figures in rates[:, _READ]]
    extended = np.concatenate([rates, tables], axis=1)
    first, row_bytes = extended.ctypes.data + RATES.itemsize, extended.strides[0]
    extended[:, _TABLE], extended[:, _COUNT] = range(first, first + extended.nbytes, row_bytes), len(counters)
    return extended


@lru_cache(maxsize=4096)
def _table(keys: tuple[int, ...], figures: bytes, changes: tuple[tuple[LoopGraph, Change], ...]) -> NDArray[np.float64]:
    compiler, changed = _compiler(figures), dict(changes)
    cycles = [
        schedule_of(graph, compiler, changed.get(graph, AS_WRITTEN)).cycles.get(counter, 0)
        for graph, counter in map(COUNTERS.__getitem__, keys)
    ]
    return np.array([*keys, *cycles], np.float64)
