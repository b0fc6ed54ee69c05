"""Builds the graph of a loop as it is written, from which emu.timing.schedule finds how often its trips can start."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from emu.compiler.flow import Loop, reachable
from emu.compiler.ir import Block, Instruction
from emu.counter import aliasing, calls
from emu.counter.addresses import Addresses, Polynomial, at_trip, constant, plus, size_of, step_in
from emu.counter.aliasing import Access, Target
from emu.counter.distances import Distances
from emu.counter.hints import Promises
from emu.counter.recurrences import Chains
from emu.counter.selection import select
from emu.counter.structure import Structure
from emu.counter.work import DataWork
from emu.log.loops import Dependence, LoopGraph, Obstacle, Operation

_MOST_OPERATIONS = 400
"""A larger loop is not pipelined."""
_MOST_PREDICATED = 32
"""A loop with more operations than this under conditions is not pipelined."""

INVARIANT, LINEAR, VARYING = range(3)
"""How a value changes from trip to trip. A compiler keeps a linear one in a register that it steps."""


class _Value(NamedTuple):
    sources: frozenset[int | Instruction] = frozenset()
    """The operations that it comes from, by index, and the phis through which it comes from the trip before."""
    change: int = INVARIANT


def _joined(values: Iterable[_Value]) -> _Value:
    listed = list(values)
    sources = frozenset[int | Instruction]().union(*(each.sources for each in listed))
    return _Value(sources, max((each.change for each in listed), default=INVARIANT))


class Built(NamedTuple):
    graph: LoopGraph
    starts: list[Instruction]
    """The first instruction of each of its basic blocks."""
    is_close: str | None
    """The value that says whether the loop's pointers fail the test of their distance."""


@dataclass
class Analyses:
    """What is known of one function."""

    structure: Structure
    work: DataWork
    addresses: Addresses
    chains: Chains
    distances: Distances
    is_call: Callable[[Instruction], bool]
    """Tells a call into the core, or of a function that is not inlined."""


def graphs_of(known: Analyses, loops: Iterable[Loop | None]) -> dict[Loop | None, Built]:
    """None stands for the code outside all loops."""
    needed, promises = _needed(known), Promises(known.structure, known.addresses)
    return {loop: _Builder(known, needed, promises, loop).build() for loop in loops}


def _needed(known: Analyses) -> set[Instruction]:
    """Gives the instructions that serve more than a hint, the emulator's checks or Numba's counting of references."""
    structure = known.structure

    def has_effect(each: Instruction) -> bool:
        if each.opcode == "call":
            is_hidden_call = (each.callee or "").startswith(calls.OUTSIDE_CALL)
            return is_hidden_call or known.is_call(each) or bool(calls.block_move(each)) or not calls.is_no_work(each)
        if each.opcode in ("br", "switch"):
            return len(structure.ways_on(each.block)) > 1
        return each.opcode in ("store", "ret") or (each.opcode == "load" and each.is_volatile)

    effects = (each for each in structure.instructions if each.block not in structure.raising and has_effect(each))
    return reachable(effects, lambda each: each.operands)


class _Builder:
    def __init__(self, known: Analyses, needed: set[Instruction], promises: Promises, loop: Loop | None) -> None:
        self._known, self._structure, self._addresses = known, known.structure, known.addresses
        self._needed, self._promises, self._loop = needed, promises, loop
        self._operations: list[Operation] = []
        self._accesses: list[Access] = []
        self._values: dict[Instruction, _Value] = {}
        self._conditions: dict[Block, _Value] = {}
        """It maps each block to the value that decides whether its successors run."""
        self._carried: list[tuple[Instruction, int]] = []
        """The phis of the header, each with an operation that takes it."""
        self._starts: list[Instruction] = []
        self._copies: list[int] = []
        self._last_block: Block | None = None
        self._inner_trips: dict[Loop, int] = {}
        """Which trip of each unrolled loop is being written out."""
        self._predicated = 0
        own = [block for block in self._structure.order if self._structure.loop_after_unrolling(block) is loop]
        self._has_switch = any(each.instructions[-1].opcode == "switch" for each in own)

    def build(self) -> Built:
        loop = self._loop
        self._walk(loop)
        obstacle = self._obstacle()
        found = [*aliasing.dependences(self._accesses[:_MOST_OPERATIONS]), *self._through_registers(), *self._exits()]
        is_close = None
        if loop and not obstacle and (distances := self._tested_distances(loop, found)):
            is_close = self._known.distances.any_is_close(distances, loop)
        if loop:
            self._mark_packable(loop)
        operations, starts, copies = self._operations, self._starts, self._copies
        if not obstacle:
            operations, starts, copies = [each._replace(block=0) for each in operations], starts[:1], [1]
        graph = LoopGraph(
            site=(loop.latches[0].instructions[-1] if loop else starts[0]).site,
            operations=tuple(operations),
            dependences=tuple(dict.fromkeys(found)),
            obstacle=obstacle,
            copies=tuple(copies),
            trip_factor=self._promises.trip_factor(loop) if loop else 1,
            unroll=self._promises.unroll(loop) if loop else 0,
            tests_pointers=is_close is not None,
        )
        return Built(graph, starts, is_close)

    def _obstacle(self) -> Obstacle:
        if not self._loop:
            return "no loop"
        if not self._structure.is_innermost(self._loop):
            return "inner loop"
        if any(each.kind == "call" for each in self._operations):
            return "call"
        if self._has_switch or self._predicated > _MOST_PREDICATED:
            return "branches"
        return "size" if len(self._operations) > _MOST_OPERATIONS else ""

    def _walk(self, loop: Loop | None) -> None:
        """Adds one trip of the graph's loop, or of a short loop in it."""
        structure = self._structure
        for block in structure.order:
            inner = structure.loop_of.get(block)
            if inner is loop and (block not in structure.raising or block is structure.function.entry):
                self._add_block(block)
            elif inner and block is inner.header and inner.parent is loop and inner in structure.unrolled:
                for trip in range(structure.known_trips[inner]):
                    self._inner_trips[inner] = trip
                    self._walk(inner)
                del self._inner_trips[inner]

    def _add_block(self, block: Block) -> None:
        structure = self._structure
        if not self._continues(block):
            self._begin_basic_block(block.first)
        self._last_block = block
        is_header = block in structure.loop_of and structure.loop_of[block].header is block
        deciding = _joined(self._conditions.get(each, _Value()) for each in structure.predecessors[block])
        is_conditional = block in structure.loop_of and not structure.in_every_trip(block)
        condition, before = deciding if is_conditional else _Value(), len(self._operations)

        phis = [each for each in block.instructions if each.opcode == "phi" and each in self._needed]
        self._values |= {phi: self._entering(phi) if is_header else self._chosen(phi, deciding) for phi in phis}
        for instruction, following in zip(block.instructions, block.instructions[1:], strict=False):
            if instruction.opcode != "phi" and instruction in self._needed:
                self._values[instruction] = self._add_instruction(instruction, condition)
            if instruction in structure.logging_calls:
                self._begin_basic_block(following)
        self._conditions[block] = _joined([condition, self._add_branch(block)])
        if is_conditional:
            self._predicated += sum(not each.hoistable for each in self._operations[before:])

    def _continues(self, block: Block) -> bool:
        """Whether it always runs right after the last one, so that the two are scheduled together."""
        structure, last = self._structure, self._last_block
        if not last or not structure.plain_loop(block):
            return False
        if self._closes_unrolled_loop(last):
            return True
        inner = structure.loop_of[block]
        ways_in = [
            each for each in structure.predecessors[block] if not (block is inner.header and each in inner.blocks)
        ]
        return ways_in == [last] and structure.ways_on(last) == [block]

    def _closes_unrolled_loop(self, block: Block) -> bool:
        inner = self._structure.loop_of.get(block)
        return inner is not None and inner in self._structure.unrolled and block in inner.latches

    def _begin_basic_block(self, start: Instruction) -> None:
        self._starts.append(start)
        self._copies.append(self._structure.copies(start.block))

    def _value_of(self, name: str) -> _Value:
        """What the loop does not work out itself stays the same, unless it comes from an inner loop."""
        made = self._structure.function.defs.get(name)
        if made in self._values:
            return self._values[made]
        return _Value(change=VARYING if not self._loop or (made and made.block in self._loop.blocks) else INVARIANT)

    def _entering(self, phi: Instruction) -> _Value:
        structure = self._structure
        loop, induction = structure.loop_of[phi.block], structure.inductions.get(phi)
        if loop is self._loop:
            return _Value(change=LINEAR) if self._addresses.is_polynomial(phi) else _Value(frozenset([phi]), VARYING)
        if induction:
            return _joined(map(self._value_of, (induction.start, induction.step)))
        is_later = self._inner_trips[loop] > 0
        taken = (value for label, value in phi.args if (structure.function.blocks[label] in loop.blocks) == is_later)
        return _joined(map(self._value_of, taken))

    def _chosen(self, phi: Instruction, deciding: _Value) -> _Value:
        """Where the arms of an `if` meet, a pipelined loop moves one value under the condition."""
        values = {value for _, value in phi.args}
        taken = _joined(map(self._value_of, values))
        if len(values) == 1:
            return taken
        move = Operation("compute", phi.site, "LS", "int32_add_latency", "int32_add")
        return self._add([move], _joined([taken, deciding, _Value(change=VARYING)]))

    def _add_instruction(self, instruction: Instruction, condition: _Value) -> _Value:
        operands = [self._value_of(str(each.result)) for each in instruction.operands]
        taken = _joined(operands)
        if instruction.opcode in ("load", "store"):
            return self._add_access(instruction, _Value(taken.sources | condition.sources))
        is_call = instruction.opcode == "call" and self._known.is_call(instruction)
        is_square = instruction.opcode == "mul" and [each.change for each in operands] == [LINEAR, LINEAR]
        stays_linear = self._is_exit_test(instruction) or self._addresses.is_polynomial(instruction)
        operations = select(instruction, self._known.work, is_call)
        has_effect = any(each.kind == "call" and each.latency in (0, "call_and_return") for each in operations)
        has_effect |= calls.block_move(instruction) is not None
        if has_effect or not self._loop or (taken.change == LINEAR and (is_square or not stays_linear)):
            taken = taken._replace(change=VARYING)
        return self._add(operations, taken)

    def _is_exit_test(self, test: Instruction) -> bool:
        """The chip counts a loop's trips beside its work."""
        users = [each for each in self._structure.users[test] if each in self._needed]
        return test.opcode == "icmp" and all(each.opcode == "br" and self._leaves(each.block) for each in users)

    def _leaves(self, block: Block) -> bool:
        return self._loop is not None and not self._loop.blocks.issuperset(self._structure.ways_on(block))

    def _add_access(self, access: Instruction, taken: _Value) -> _Value:
        structure, work, loop = self._structure, self._known.work, self._loop
        pointer, address = self._value_of(access.pointer), self._address(access)
        if not work.is_memory_access(access):  # it stands for a register
            return _Value(
                change=VARYING if any(each.opcode == "alloca" for each in access.operands) else pointer.change
            )
        stride = step_in(address, loop) if loop and pointer.change != VARYING else None
        self._accesses.append(Access(len(self._operations), access, address, stride, self._target_of(access)))
        stays = pointer.change == INVARIANT and loop in structure.plain and not access.is_volatile
        if access.opcode == "store":
            stays &= not pointer.sources
        column = structure.function.module.position_of(access.location)[1] if access.location else 0
        operations = [each._replace(column=column) for each in select(access, work, is_call=False)]
        return self._add(operations, _Value(taken.sources, INVARIANT if stays else VARYING), may_vanish=False)

    def _target_of(self, access: Instruction) -> Target:
        function, roots = self._structure.function, self._addresses.origins(access.pointer).roots
        parameters = self._promises.parameters(access, self._loop)
        on_stack = {root for root in roots if root in function.defs and function.defs[root].opcode == "alloca"}
        is_variable = not parameters and all(root in on_stack or root.startswith("@") for root in roots)
        is_unshared = is_variable and all(root in on_stack or function.module.is_constant(root) for root in roots)
        array = access.pointer
        while (step := function.defs.get(array)) and step.opcode == "getelementptr" and self._is_inside(step):
            array = step.args[0].value
        restricted = self._promises.restricted(access, self._loop)
        is_twice = self._promises.is_restricted_twice(access, self._loop)
        return Target(array, roots, restricted, is_twice, parameters, is_variable, is_unshared)

    def _is_inside(self, instruction: Instruction) -> bool:
        return not self._loop or instruction.block in self._loop.blocks

    def _address(self, access: Instruction) -> Polynomial:
        """Gives the address in this copy of the short loops around it, where what they work out is a new unknown."""
        address = self._addresses.of(access)
        for inner, trip in self._inner_trips.items():
            own = {each.result for each in self._addresses.unknowns_in(address, inner)}
            address = {
                tuple(f"{unknown} in trip {trip}" if unknown in own else unknown for unknown in term): number
                for term, number in at_trip(address, inner, trip).items()
            }
        return address

    def _add_branch(self, block: Block) -> _Value:
        """Adds the branch that ends a block, and gives the value that decides it."""
        branch, ways = block.instructions[-1], self._structure.ways_on(block)
        if self._closes_unrolled_loop(block):
            return _Value()
        is_latch = self._loop is not None and self._loop.header in ways
        if len(ways) < 2 and not is_latch:
            return _Value()
        test = _joined(self._value_of(str(each.result)) for each in branch.operands if len(ways) > 1)
        leaves = self._leaves(block)
        self._add([Operation("exit" if leaves else "branch", branch.site, "S", "branch")], test, may_vanish=False)
        return _Value() if leaves else test

    def _add(self, operations: list[Operation], taken: _Value, may_vanish: bool = True) -> _Value:
        """Adds operations in a row. What does not vary, and waits for nothing in the loop, needs none."""
        is_hoistable = taken.change != VARYING
        if is_hoistable and may_vanish and not taken.sources:
            return taken
        for operation in operations:
            index = len(self._operations)
            inputs = sorted(each for each in taken.sources if isinstance(each, int))
            self._carried += [(each, index) for each in taken.sources if isinstance(each, Instruction)]
            block = len(self._starts) - 1
            self._operations.append(operation._replace(inputs=tuple(inputs), block=block, hoistable=is_hoistable))
            taken = _Value(frozenset([index]), taken.change)
        return taken

    def _through_registers(self) -> list[Dependence]:
        if not (loop := self._loop) or not self._structure.is_innermost(loop):
            return []
        found = []
        for phi in dict.fromkeys(phi for phi, _ in self._carried):
            reduction = self._known.chains.reduction_of(phi, loop)
            if reduction == "add" and phi.type.startswith("i") and not self._takes_intrinsic(phi, loop):
                continue  # the compiler reorders a sum of integers so that a trip adds to it once
            targets = [target for taken, target in self._carried if taken is phi]
            for source, trips in self._producers(phi, loop, (phi,)):
                found += [Dependence(source, target, trips, "sum" if reduction else "value") for target in targets]
        return sorted(found)

    def _takes_intrinsic(self, phi: Instruction, loop: Loop) -> bool:
        """An integer may then be a pair of floats."""
        return any(each.opcode != "add" and each.opcode != "sub" for each in self._structure.carried(phi, loop))

    def _producers(self, phi: Instruction, loop: Loop, seen: tuple[Instruction, ...]) -> Iterator[tuple[int, int]]:
        """The operations whose results a phi holds, and from how many trips before. A delay line has several phis."""
        for source in _joined(self._value_of(str(each.result)) for each in self._structure.carried(phi, loop)).sources:
            if isinstance(source, int):
                yield source, len(seen)
            elif source not in seen:
                yield from self._producers(source, loop, (*seen, source))

    def _exits(self) -> Iterator[Dependence]:
        """No access at a new address is made before its trip is known to run."""
        for index, operation in enumerate(self._operations):
            if operation.kind == "exit" and (operation.inputs or not operation.hoistable):
                waiting = [index, *(each.index for each in self._accesses if each.stride != {})]
                yield from (Dependence(index, target, 1, "exit") for target in waiting)

    def _mark_packable(self, loop: Loop) -> None:
        """Accesses that together cover each trip's part of an array, as the two halves of a complex number do."""
        streams: dict[tuple[str, frozenset[tuple[tuple[str, ...], int]]], list[Access]] = {}
        for access in self._accesses:
            moving = frozenset(item for item in access.address.items() if item[0])
            streams.setdefault((access.instruction.opcode, moving), []).append(access)
        outer = [each for each in loop.outwards() if each is not loop]
        for stream in streams.values():
            lowest = min(stream, key=lambda each: each.address.get((), 0))
            stride, start = constant(lowest.stride) or 0, at_trip(lowest.address, loop, 0)
            nbytes = sum({each.address.get((), 0): size_of(each.instruction) for each in stream}.values())
            slides = any(constant(step_in(start, each)) in (stride, -stride) for each in outer)
            if abs(stride) == nbytes and not slides and not lowest.instruction.is_volatile:
                edge = start if stride > 0 else plus(start, {(): nbytes})
                alignment = self._promises.alignment(edge, lowest.instruction.block)
                for access in stream:
                    operation = self._operations[access.index]
                    self._operations[access.index] = operation._replace(stride_bytes=nbytes, alignment=alignment)

    def _tested_distances(self, loop: Loop, found: list[Dependence]) -> list[Polynomial]:
        """TI's compiler gives some loops a quick copy behind a test of their pointers, by no rule that is known.

        Those seen to get one lie outside any nest, store one array in step with what they load, carry nothing from
        trip to trip, and copy, multiply or work on floats. Sums of integers got none.
        """
        by_index = {each.index: each for each in self._accesses}
        kinds, stores = {each.kind for each in found}, {each.source for each in found}
        if kinds != {"alias"} or len(stores) > 1 or not self._promises.is_outermost(loop):
            return []
        on_floats = any(each.instruction.type in ("float", "double") for each in self._accesses)
        units = {each.units for each in self._operations if each.kind == "compute" and not each.hoistable}
        if units and "M" not in units and not on_floats:
            return []
        pairs = [(by_index[each.source], by_index[each.target]) for each in found]
        distances = [plus(store.address, load.address, -1) for store, load in pairs]
        in_step = all(constant(store.stride) and store.stride == load.stride for store, load in pairs)
        is_known = all(self._known.distances.is_known_before(each, loop) for each in distances)
        return distances if in_step and is_known else []
