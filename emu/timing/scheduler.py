"""The rules by which TI's compiler is taken to schedule a loop. docs/timing.md gives them, and their evidence.

A pipelined loop starts a trip every so many cycles: its interval. That is the longer of what its busiest units need
and its longest cycle of dependences. Any other code runs one basic block after another.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from emu.log.loops import Dependence, LoopGraph, Operation

_FROM_STORES = ("memory", "volatile", "index", "alias")
_MOST_RECURRENCES = 48
"""Of a loop's carried results, so many are followed."""


@dataclass(frozen=True, eq=False)
class Compiler:
    """A chip's figures, as a schedule reads them."""

    costs: Mapping[str, float]
    """By measure: a latency, or the cycles that one operation takes of its kind of unit."""
    units: Mapping[str, float]
    """By letter, how many there are."""
    assumes_aliasing: bool
    tests_pointers: float
    packed_bytes: int
    partial_sums: int
    loop_start_cycles: float


class Change(NamedTuple):
    """What a loop's source might say instead."""

    restrict: bool = False
    aligned_trips: int = 0
    """Its pointers are declared aligned, and its trips a multiple of this."""
    partial_sums: int = 0
    without_calls: bool = False


class Step(NamedTuple):
    """An operation that makes a trip as long as it is."""

    operation: int
    cycles: float


class Interval(NamedTuple):
    cycles: float
    """For one trip of the source's loop."""
    units: str
    """The letters of those that bound it; or nothing, and then a cycle of dependences does."""
    dependence: Dependence | None
    """The one that closes that cycle."""
    steps: list[Step]
    unroll: int
    trip_cycles: float
    """From the start of one trip to its end."""


class _Wait(NamedTuple):
    source: int
    cycles: float
    dependence: Dependence | None = None


class _Issue(NamedTuple):
    cycle: float
    waited_for: _Wait | None


class _Recurrence(NamedTuple):
    cycles: float = 0
    """For each trip."""
    dependence: Dependence | None = None
    steps: tuple[Step, ...] = ()


class Scheduler:
    def __init__(self, graph: LoopGraph, compiler: Compiler, change: Change) -> None:
        self._graph, self._compiler, self._change = graph, compiler, change
        self._operations = operations = graph.operations
        may_alias = compiler.assumes_aliasing and not change.restrict
        dependences = [each for each in graph.dependences if each.kind != "alias" or may_alias]
        self._is_aliased = any(each.kind in ("alias", "index") for each in dependences)
        self._hoisted, self._in_registers = self._find_free(dependences)
        self._waits: dict[int, list[_Wait]] = {
            index: [_Wait(each, self._latency(each)) for each in operation.inputs if each not in self._hoisted]
            for index, operation in enumerate(operations)
            if index not in self._hoisted
        }
        """Within one trip, for each operation that stays in the loop."""
        self._carried: list[Dependence] = []
        for each in dependences:
            if each.source in self._waits and each.target in self._waits:
                if each.trips:
                    self._carried.append(each)
                else:
                    self._waits[each.target].append(_Wait(each.source, self._delay(each), each))

    def _find_free(self, dependences: list[Dependence]) -> tuple[set[int], set[int]]:
        """The operations that leave the loop, and the accesses for which a register can stand."""
        kinds: defaultdict[int, set[str]] = defaultdict(set)
        for each in dependences:
            if each.kind in _FROM_STORES:
                kinds[each.source].add(each.kind)
                kinds[each.target].add(each.kind)
        hoisted, in_registers = set[int](), set[int]()
        for index, operation in enumerate(self._operations):
            if operation.kind == "store":
                if operation.hoistable and kinds[index] <= {"memory"} and not self._graph.obstacle:
                    in_registers.add(index)
            elif kinds[index] == {"memory"}:
                in_registers.add(index)
            elif operation.hoistable and not kinds[index] and hoisted.issuperset(operation.inputs):
                hoisted.add(index)
        return hoisted, in_registers

    def _latency(self, index: int) -> float:
        operation = self._operations[index]
        if index in self._in_registers or (operation.kind == "call" and self._change.without_calls):
            return 0
        return self._compiler.costs[operation.latency] if isinstance(operation.latency, str) else operation.latency

    def _delay(self, dependence: Dependence) -> float:
        """A register hands a stored value on at once. An access waits for an exit's test, not for its branch."""
        is_forwarded = dependence.kind == "memory" and dependence.target in self._in_registers
        is_predicated = dependence.kind == "exit" and dependence.target != dependence.source
        return 0 if is_forwarded or is_predicated else self._latency(dependence.source)

    def _count_of(self, units: str) -> float:
        return sum(self._compiler.units[letter] for letter in units)

    def _slots(self, index: int, lanes: int = 1) -> float:
        """The cycles for which it holds a unit, if one instruction may serve so many trips."""
        operation = self._operations[index]
        if index in self._in_registers or not operation.units:
            return 0
        if operation.work:
            return math.ceil(lanes * self._compiler.costs[operation.work] * self._count_of(operation.units) - 1e-9)
        return lanes * operation.slots

    def _list_schedule(self, members: Iterable[int], first: Mapping[int, _Wait] | None = None) -> dict[int, _Issue]:
        """Starts each operation as soon as its inputs and a unit are ready.

        With `first`, only those operations and what depends on them. They wait for something that started at cycle 0.
        """
        issued: dict[int, _Issue] = {}
        busy: defaultdict[tuple[str, float], float] = defaultdict(float)
        for index in members:
            ready = [(issued[w.source].cycle + w.cycles, w) for w in self._waits[index] if w.source in issued]
            if first and index in first:
                ready.append((first[index].cycles, first[index]))
            if ready or first is None:
                cycle, wait = max(ready, key=lambda pair: pair[0], default=(0, None))
                units, slots = self._operations[index].units, self._slots(index)
                while slots and busy[units, cycle] >= self._count_of(units):
                    cycle += 1
                busy[units, cycle] += slots
                issued[index] = _Issue(cycle, wait)
        return issued

    def _path_to(self, index: int, issued: dict[int, _Issue]) -> list[Step]:
        """What it waited for, and so on back. Each step has the time from its own start to the next one's."""
        steps = []
        while wait := issued[index].waited_for:
            is_earlier_trip = wait.dependence is not None and wait.dependence.trips > 0
            steps.append(Step(wait.source, issued[index].cycle - (0 if is_earlier_trip else issued[wait.source].cycle)))
            if is_earlier_trip:
                break
            index = wait.source
        return steps

    def basic_block(self, block: int) -> list[Step]:
        """Without a pipeline, a block takes its longest path. Nothing runs beside a call."""
        members = [index for index in self._waits if self._operations[index].block == block]
        calls = [index for index in members if self._operations[index].kind == "call"]
        issued = self._list_schedule(members)
        steps = []
        if issued:
            last = max(issued, key=lambda index: issued[index].cycle + self._latency(index))
            path = self._path_to(last, issued)
            first = path[-1].operation if path else last
            steps = [Step(last, self._latency(last)), *path, Step(first, issued[first].cycle)]
        on_path = {step.operation for step in steps}
        steps += [Step(index, self._latency(index)) for index in calls if index not in on_path]
        for index, operation in enumerate(self._operations):
            if operation.block == block and _is_branch(operation) and index in self._hoisted:
                # Its test is known early, so the block's work fills its delay slots.
                work = sum(step.cycles for step in steps if step.operation not in calls)
                steps.append(Step(index, max(self._latency(index) - work, 0)))
        return [step for step in steps if step.cycles]

    def interval(self) -> Interval:
        """A pipelined loop has no inner branches: what lies behind one is done under its condition."""
        waits = self._waits = {i: each for i, each in self._waits.items() if self._operations[i].kind != "branch"}
        sums = self._longest_recurrence([each for each in self._carried if each.kind == "sum"])
        others = self._longest_recurrence([each for each in self._carried if each.kind != "sum"])
        issued = self._list_schedule(waits)
        trip_cycles = max((issue.cycle + self._latency(index) for index, issue in issued.items()), default=0)
        unrolled = (self._unrolled(unroll, sums, others, trip_cycles) for unroll in self._unroll_factors())
        return min(unrolled, key=lambda interval: interval.cycles)

    def _unroll_factors(self) -> list[int]:
        """The compiler unrolls only where it is told to, or knows a factor of the trips."""
        graph, compiler, change = self._graph, self._compiler, self._change
        if told := change.partial_sums or graph.unroll:
            return [told]
        strides = [each.stride_bytes for each in self._operations if self._is_packed(each)]
        most = max([compiler.partial_sums, *(compiler.packed_bytes // stride for stride in strides)])
        factor = math.lcm(graph.trip_factor, change.aligned_trips or 1)
        return [2**power for power in range(most.bit_length()) if factor % 2**power == 0]

    def _is_packed(self, operation: Operation) -> bool:
        is_aligned = self._change.aligned_trips or operation.alignment >= self._compiler.packed_bytes
        return bool(operation.stride_bytes and is_aligned) and not self._is_aliased

    def _unrolled(self, unroll: int, sums: _Recurrence, others: _Recurrence, trip_cycles: float) -> Interval:
        """The interval of the unrolled loop is a whole number of cycles. Each copy of a sum has its own register."""
        slots = self._slots_unrolled(unroll)
        demands = {}
        for count in (1, 2, 3):
            for letters in itertools.combinations("DMLS", count):
                confined = [index for index in slots if set(self._operations[index].units) <= set(letters)]
                demands["".join(letters)] = sum(slots[index] for index in confined) / self._count_of("".join(letters))
        units = max(demands, key=demands.__getitem__)
        chain = max(sums, others._replace(cycles=others.cycles * unroll), key=lambda each: each.cycles)
        cycles = max(math.ceil(max(demands[units], chain.cycles) - 1e-9), 1) / unroll
        if chain.cycles > demands[units] and chain.cycles > 1:
            return Interval(cycles, "", chain.dependence, list(chain.steps), unroll, trip_cycles)
        steps = [Step(index, slots[index]) for index in slots if set(self._operations[index].units) <= set(units)]
        return Interval(cycles, units, None, steps, unroll, trip_cycles)

    def _slots_unrolled(self, unroll: int) -> dict[int, float]:
        """Arithmetic is packed only if all its operands arrive packed, and its results leave so."""
        running = [index for index in self._waits if self._slots(index)]
        accesses = [self._operations[index] for index in running if self._operations[index].kind in ("load", "store")]
        all_packed = bool(accesses) and all(map(self._is_packed, accesses))
        slots = {}
        for index in running:
            operation = self._operations[index]
            if self._is_packed(operation) and operation.nbytes < self._compiler.packed_bytes:
                slots[index] = (
                    unroll * operation.nbytes / min(self._compiler.packed_bytes, unroll * operation.stride_bytes)
                )
            else:
                slots[index] = self._slots(index, unroll) if all_packed else unroll * self._slots(index)
        return slots

    def _longest_recurrence(self, carried: list[Dependence]) -> _Recurrence:
        """Of the cycles that cross from one trip to a later one once or twice."""
        released: defaultdict[tuple[int, int], dict[int, _Wait]] = defaultdict(dict)
        for each in carried:
            released[each.source, each.trips][each.target] = _Wait(each.source, self._delay(each), each)
        reached = {
            start: self._list_schedule(self._waits, released[start]) for start in list(released)[-_MOST_RECURRENCES:]
        }
        cycles = [(start,) for start in reached] + list(itertools.combinations(reached, 2))
        longest, legs = 0.0, []
        for starts in cycles:
            ways = [(reached[start], end[0]) for start, end in zip(starts, reversed(starts), strict=True)]
            if all(end in issued for issued, end in ways):
                length = sum(issued[end].cycle for issued, end in ways) / sum(trips for _, trips in starts)
                if length > longest:
                    longest, legs = length, ways
        if not legs:
            return _Recurrence()
        steps = [step for issued, end in legs for step in self._path_to(end, issued)]
        return _Recurrence(longest, self._cause(legs), tuple(steps))

    def _cause(self, legs: list[tuple[dict[int, _Issue], int]]) -> Dependence:
        """The dependence on a cycle that is most worth naming: one through pointers, or else the one that closes it."""
        found = []
        for issued, index in legs:
            while wait := issued[index].waited_for:
                found += [wait.dependence] if wait.dependence else []
                if wait.dependence and wait.dependence.trips:
                    break
                index = wait.source
        return next((each for each in reversed(found) if each.kind == "alias"), found[-1])


def _is_branch(operation: Operation) -> bool:
    return operation.kind in ("branch", "exit")
