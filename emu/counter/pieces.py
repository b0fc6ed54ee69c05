"""Cuts a function into pieces, and says what each measures for every time that one of its blocks runs.

A plain loop is one piece, whose trips overlap. Other code is a piece for each basic block. These measures give the
tuned price. A piece also counts the blocks of its loop's graph, which give the price as written.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from emu.compiler.flow import Loop
from emu.compiler.ir import Block, Instruction, integer
from emu.compiler.marks import instruction_of
from emu.counter import calls
from emu.counter.addresses import size_of
from emu.counter.distances import WHOLE
from emu.counter.graphs import Analyses, Built
from emu.counter.traffic import Traffic
from emu.log.counts import INSTRUCTIONS, SCHEDULES
from emu.log.loops import CLOSE_TRIPS, ENTRIES, TRIPS

_PREDICATED_OPERATIONS = 8
"""A pipelined loop takes so many conditional operations without a branch."""


class Counter(NamedTuple):
    """A count that grows before the instruction `at`, by the product of `factors`, which are values of the kernel."""

    at: Instruction
    factors: tuple[str, ...] = ()


@dataclass(eq=False)
class Piece:
    amounts: defaultdict[tuple[Counter, str, int], float] = field(default_factory=lambda: defaultdict(float))
    """It says how much one count stands for, by counter, measure and site."""

    @property
    def site(self) -> int:
        counter, measure, site = next(iter(self.amounts))
        return counter.at.site if measure in SCHEDULES else site

    def add(self, counter: Counter, measure: str, source: Instruction, amount: float = 1) -> None:
        self.amounts[counter, measure, source.site] += amount


class Pieces:
    def __init__(
        self, known: Analyses, graphs: dict[Loop | None, Built], is_own: Callable[[Instruction], bool]
    ) -> None:
        """`is_own` tells the calls that stay in the kernel."""
        self._known, self._graphs, self._is_own = known, graphs, is_own
        self._structure, self._work, self._addresses = known.structure, known.work, known.addresses
        self._traffic = Traffic(known.structure, known.addresses)
        self._blocks: defaultdict[Loop | None, list[Block]] = defaultdict(list)
        for block in known.structure.order:
            if block not in known.structure.raising:
                self._blocks[known.structure.plain_loop(block)].append(block)
        self._recurrences = {loop: known.chains.recurrence(loop) for loop in self._blocks if loop}

    def __iter__(self) -> Iterator[Piece]:
        straight = {run[0]: self._straight(run) for block in self._blocks[None] for run in self._basic_blocks(block)}
        loops = {loop: self._loop(loop) for loop in self._recurrences}
        entries = {loop: self._entry(loop) for loop in self._recurrences}
        for loop, built in self._graphs.items():
            for index, start in enumerate(built.starts):
                if piece := loops[loop] if loop in loops else straight.get(start):
                    self._add_schedule(piece, Counter(start), built, TRIPS + index)
            if loop in loops and not built.graph.obstacle:
                self._add_schedule(entries[loop], self._entry_counter(loop), built, ENTRIES)
                if built.is_close:
                    self._add_schedule(loops[loop], Counter(loop.header.first, (built.is_close,)), built, CLOSE_TRIPS)
        of_calls = [self._call(each) for each in self._structure.instructions if each.opcode == "call"]
        pieces = (*straight.values(), *loops.values(), *entries.values(), *of_calls)
        return (piece for piece in pieces if piece.amounts)

    def _add_schedule(self, piece: Piece, counter: Counter, built: Built, number: int) -> None:
        """Instead of a site, such a tally has the key of the graph's counter."""
        if number <= TRIPS or any(each.block == number - TRIPS for each in built.graph.operations):
            measure = "c_schedule" if self._work.language_is_c else "python_schedule"
            piece.amounts[counter, measure, built.graph.key(number)] += 1

    def _basic_blocks(self, block: Block) -> Iterator[list[Instruction]]:
        """A call that logs its own work ends one, too."""
        run: list[Instruction] = []
        for instruction in block.instructions[block.instructions.index(block.first) :]:
            run.append(instruction)
            if instruction in self._structure.logging_calls or instruction is block.instructions[-1]:
                yield run
                run = []

    def _straight(self, instructions: list[Instruction]) -> Piece:
        piece, counter = Piece(), Counter(instructions[0])
        for each in instructions:
            self._add_operations(piece, counter, each, overlapped=False)
            if each in self._work.accesses and each in self._work.counted:
                piece.add(counter, "lone_access", each)
        for each, measure in self._known.chains.longest(instructions):
            piece.add(counter, measure, each)
        if self._work.branches_on_data(instructions[-1]):
            piece.add(counter, "branch", instructions[-1])
        return piece

    def _add_operations(self, piece: Piece, counter: Counter, instruction: Instruction, overlapped: bool) -> None:
        """A function has a vector routine only where many elements are in flight together, and never in C's library."""
        is_called = not overlapped or (self._work.language_is_c and instruction.opcode == "call")
        for dtype, name in self._work.operations(instruction):
            is_scalar_routine = is_called and name not in INSTRUCTIONS
            piece.add(counter, f"{dtype}_{name}_call" if is_scalar_routine else f"{dtype}_{name}", instruction)

    def _loop(self, loop: Loop) -> Piece:
        structure, piece, blocks = self._structure, Piece(), self._blocks[loop]
        chain, trips = self._recurrences[loop]
        held_up = {each for each, measure in chain if measure.endswith("_call")}
        counters = {block: Counter(block.first) for block in blocks}
        for block in blocks:
            if structure.in_every_trip(block):
                counters[block] = Counter(structure.loop_of[block].header.first)
            elif self._needs_branch(block):
                piece.add(counters[block], "branch", block.first)
            for instruction in block.instructions:
                self._add_operations(piece, counters[block], instruction, overlapped=instruction not in held_up)
                if (moved := calls.block_move(instruction)) and moved.inlined_bytes and self._moves_data(instruction):
                    piece.add(counters[block], "written_bytes", instruction, moved.inlined_bytes)
                    piece.add(counters[block], "read_bytes", instruction, moved.inlined_bytes if moved.reads else 0)
        accesses = [each for block in blocks for each in block.instructions if each in self._work.accesses]
        for access, measure, amount in self._traffic.measures(accesses, loop):
            piece.add(counters[access.block], measure, access, amount)
        for instruction, measure in chain:
            if instruction not in held_up:
                ran = counters.get(instruction.block) if structure.loop_of[instruction.block] is loop else None
                piece.add(ran or Counter(loop.header.first), measure, instruction, 1 / trips)
        if not chain:
            self._add_lagged_recurrences(piece, loop)
        return piece

    def _needs_branch(self, block: Block) -> bool:
        names = [name for each in block.instructions for _, name in self._work.operations(each)]
        is_heavy = len(names) > _PREDICATED_OPERATIONS or not set(names) <= set(INSTRUCTIONS)
        before = self._structure.predecessors[block]
        return is_heavy and any(self._work.branches_on_data(each.instructions[-1]) for each in before)

    def _add_lagged_recurrences(self, piece: Piece, loop: Loop) -> None:
        """Counts chains such as `y[i] = y[i - lag] * a`, where only the run tells how many trips they span."""
        distances, trips = self._known.distances, self._addresses.trips(loop)
        if not (trips and self._structure.is_innermost(loop) and distances.is_known_before(trips, loop)):
            return
        for chain, lag in self._known.chains.with_unknown_lag(loop):
            if chain and lag != trips and distances.is_known_before(lag, loop):
                counter = Counter(loop.header.first, (distances.inverse_lag(lag, trips, loop),))
                for instruction, measure in chain:
                    if measure.endswith("latency"):
                        piece.add(counter, measure, instruction, 1 / WHOLE)

    def _does_work(self, loop: Loop) -> bool:
        instructions = (each for block in loop.blocks for each in block.instructions)
        return any(each in self._work.accesses or self._work.operations(each) for each in instructions)

    def _entry_counter(self, loop: Loop) -> Counter:
        return Counter(self._structure.preheader(loop).instructions[-1])

    def _entry(self, loop: Loop) -> Piece:
        """Tuned code runs a vector of an outer loop's trips side by side, if they are independent and hold one loop."""
        piece, counter, where = Piece(), self._entry_counter(loop), loop.latches[0].instructions[-1]
        if not self._does_work(loop):
            return piece
        if not (around := self._structure.around(loop)):
            piece.add(counter, "call", where)
        elif self._recurrences[around[0]].chain or sum(map(self._does_work, around[0].children)) > 1:
            piece.add(counter, "loop", where)
        else:
            accesses = (each for block in loop.blocks for each in block.instructions if each in self._work.accesses)
            piece.add(counter, "loop_lane_bytes", where, max(map(self._lane_bytes, accesses), default=4))
        return piece

    def _lane_bytes(self, access: Instruction) -> int:
        """A complex element is two accesses wide."""
        stride = self._addresses.stride(self._addresses.of(access), self._structure.loop_of[access.block])
        return size_of(access) * (2 if stride == {(): 2 * size_of(access)} else 1)

    def _call(self, call: Instruction) -> Piece:
        piece, once = Piece(), Counter(call)
        if call.block in self._structure.raising or self._known.is_call(call):
            if self._is_own(call) and not calls.is_no_work(call):
                piece.add(once, "branch", call, 2)  # into a function that is not inlined, and back
        elif moved := calls.block_move(call):
            self._add_block_move(piece, call, moved)
        elif product := calls.product(call):
            self._add_product(piece, call, product)
        elif call.callee in calls.ALLOCATIONS:
            piece.add(once, "call", call)
        elif not (calls.operations_of(call) or calls.is_no_work(call) or instruction_of(call.callee or "")):
            piece.add(once, "uncounted", call)
        return piece

    def _moves_data(self, call: Instruction) -> bool:
        return any(self._work.is_data_pointer(value) for kind, value in call.args[:2] if kind == "ptr")

    def _add_block_move(self, piece: Piece, call: Instruction, moved: calls.BlockMove) -> None:
        in_loop = self._structure.plain_loop(call.block)
        if (in_loop and moved.inlined_bytes) or (integer(moved.length) is not None and not self._moves_data(call)):
            return
        if in_loop:
            piece.add(Counter(call), "loop_lane_bytes", call, 4)
        else:
            piece.add(Counter(call), "call", call)
        piece.add(Counter(call, (moved.length,)), "written_bytes", call)
        if moved.reads:
            piece.add(Counter(call, (moved.length,)), "read_bytes", call)

    def _add_product(self, piece: Piece, call: Instruction, product: calls.BlasCall) -> None:
        """Each multiply-add has two operands. With each extent past the first, other products reuse one more."""
        counter, reused = Counter(call, tuple(product.extents)), len(product.extents) - 1
        piece.add(Counter(call), "call", call)
        piece.add(counter, f"{product.dtype}_multiply", call, product.parts**2)
        piece.add(counter, f"{product.dtype}_add", call, product.parts**2)
        piece.add(counter, "read_bytes", call, product.itemsize * (2 - reused))
        piece.add(counter, "reread_bytes", call, product.itemsize * reused)
