"""Cuts a function into pieces, and says what each measures for every time that one of its blocks runs.

A loop that never calls the core is one piece, whose trips overlap. Other code is a piece for each stretch.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from emu.compiler.flow import Loop
from emu.compiler.ir import Block, Instruction, integer
from emu.counter import calls
from emu.counter.addresses import Addresses
from emu.counter.recurrences import Chains
from emu.counter.structure import Structure
from emu.counter.traffic import Traffic, size_of
from emu.counter.work import DataWork
from emu.log.counts import INSTRUCTIONS

_PREDICATED_OPERATIONS = 8
"""A pipelined loop takes so many conditional operations without a branch."""


class Counter(NamedTuple):
    """Before the instruction `at`, it grows by the product of `factors`, which are values of the kernel."""

    at: Instruction
    factors: tuple[str, ...] = ()


@dataclass(eq=False)
class Piece:
    amounts: defaultdict[tuple[Counter, str, int], float] = field(default_factory=lambda: defaultdict(float))
    """By counter, measure and site: how much one count stands for."""

    def add(self, counter: Counter, measure: str, source: Instruction, amount: float = 1) -> None:
        self.amounts[counter, measure, source.site] += amount


class Pieces:
    def __init__(
        self,
        structure: Structure,
        work: DataWork,
        is_known: Callable[[Instruction], bool],
        is_own: Callable[[Instruction], bool],
        scalar_library: bool,
    ) -> None:
        """`is_known` tells the calls that count or log their own work, and `is_own` those that stay in the kernel."""
        self._structure, self._work, self._is_known, self._scalar_library = structure, work, is_known, scalar_library
        self._is_own = is_own
        self._addresses = Addresses(structure, work)
        self._chains, self._traffic = Chains(structure, work, self._addresses), Traffic(structure, self._addresses)
        self._blocks: defaultdict[Loop | None, list[Block]] = defaultdict(list)
        for block in structure.order:
            if block not in structure.raising:
                self._blocks[structure.home(block)].append(block)
        self._recurrences = {loop: self._chains.recurrence(loop) for loop in self._blocks if loop}

    def __iter__(self) -> Iterator[Piece]:
        pieces = [piece for block in self._blocks[None] for piece in self._straight(block)]
        pieces += [self._loop(loop) for loop in self._recurrences]
        pieces += [self._entry(loop) for loop in self._recurrences if self._does_work(loop)]
        pieces += [self._call(each) for each in self._structure.instructions if each.opcode == "call"]
        return (piece for piece in pieces if piece.amounts)

    def _straight(self, block: Block) -> Iterator[Piece]:
        stretch: list[Instruction] = []
        for instruction in block.instructions[block.instructions.index(block.first) :]:
            stretch.append(instruction)
            if instruction in self._structure.breaks or instruction is block.instructions[-1]:
                piece, counter = Piece(), Counter(stretch[0])
                for each in stretch:
                    self._add_operations(piece, counter, each, overlapped=False)
                    if each in self._work.accesses and each in self._work.counted:
                        piece.add(counter, "lone_access", each)
                for each, measure in self._chains.longest(stretch):
                    piece.add(counter, measure, each)
                if self._work.branches_on_data(instruction):
                    piece.add(counter, "branch", instruction)
                yield piece
                stretch = []

    def _add_operations(self, piece: Piece, counter: Counter, instruction: Instruction, overlapped: bool) -> None:
        """A function has a vector routine only where many elements are in flight together."""
        for dtype, name in self._work.operations(instruction):
            called = not overlapped or (self._scalar_library and instruction.opcode == "call")
            piece.add(counter, f"{dtype}_{name}{'_call' * (called and name not in INSTRUCTIONS)}", instruction)

    def _loop(self, loop: Loop) -> Piece:
        structure, piece, blocks = self._structure, Piece(), self._blocks[loop]
        chain, trips = self._recurrences[loop]
        held_up = {each for each, measure in chain if measure.endswith("_call")}
        counters = {block: Counter(block.first) for block in blocks}
        for block in blocks:
            operations = [name for each in block.instructions for _, name in self._work.operations(each)]
            heavy = len(operations) > _PREDICATED_OPERATIONS or not set(operations) <= set(INSTRUCTIONS)
            if structure.in_every_trip(block):
                counters[block] = Counter(structure.loop_of[block].header.first)
            elif heavy and any(self._work.branches_on_data(b.instructions[-1]) for b in structure.predecessors[block]):
                piece.add(counters[block], "branch", block.first)
            for instruction in block.instructions:
                self._add_operations(piece, counters[block], instruction, overlapped=instruction not in held_up)
        accesses = [each for block in blocks for each in block.instructions if each in self._work.accesses]
        for access, measure, amount in self._traffic.measures(accesses, loop):
            piece.add(counters[access.block], measure, access, amount)
        for instruction, measure in chain:
            if instruction not in held_up:
                ran = counters.get(instruction.block) if structure.loop_of[instruction.block] is loop else None
                piece.add(ran or Counter(loop.header.first), measure, instruction, 1 / trips)
        return piece

    def _does_work(self, loop: Loop) -> bool:
        instructions = (each for block in loop.blocks for each in block.instructions)
        return any(each in self._work.accesses or self._work.operations(each) for each in instructions)

    def _entry(self, loop: Loop) -> Piece:
        """Tuned code runs a vector of an outer loop's trips side by side, if they are independent and hold one loop."""
        piece, counter = Piece(), Counter(self._structure.preheader(loop).instructions[-1])
        where = loop.latches[0].instructions[-1]
        if not (around := self._structure.around(loop)):
            piece.add(counter, "call", where)
        elif self._recurrences[around[0]][0] or sum(map(self._does_work, around[0].children)) > 1:
            piece.add(counter, "loop", where)
        else:
            loads = (each for block in loop.blocks for each in block.instructions if each in self._work.accesses)
            piece.add(counter, "loop_lane_bytes", where, max(map(self._lane_bytes, loads), default=4))
        return piece

    def _lane_bytes(self, access: Instruction) -> int:
        """A complex element is two accesses wide."""
        stride = self._addresses.stride(self._addresses.of(access), self._structure.loop_of[access.block])
        return size_of(access) * (2 if stride == {(): 2 * size_of(access)} else 1)

    def _call(self, call: Instruction) -> Piece:
        piece, once = Piece(), Counter(call)
        if call.block in self._structure.raising or self._is_known(call):
            if self._is_own(call) and not calls.is_no_work(call):
                piece.add(once, "branch", call, 2)  # into a function that is not inlined, and back
            return piece
        if moved := calls.block_move(call):
            if integer(moved[1]) is None or any(
                self._work.is_data_pointer(each.value) for each in call.args[: 1 + moved[0]]
            ):
                piece.add(once, *(("loop_lane_bytes", call, 4) if self._structure.home(call.block) else ("call", call)))
                for measure in ("written_bytes", "read_bytes")[: 1 + moved[0]]:
                    piece.add(Counter(call, (moved[1],)), measure, call)
        elif product := calls.product(call):
            dtype, each, extents, nbytes = product.dtype, product.parts**2, product.extents, product.itemsize
            counter = Counter(call, tuple(extents))
            piece.add(once, "call", call)
            piece.add(counter, f"{dtype}_multiply", call, each)
            piece.add(counter, f"{dtype}_add", call, each)
            piece.add(counter, "read_bytes", call, nbytes * (3 - len(extents)))  # those that no other product reuses
            piece.add(counter, "reread_bytes", call, nbytes * (len(extents) - 1))
        elif call.callee in calls.ALLOCATIONS:
            piece.add(once, "call", call)
        elif not (calls.operations_of(call) or calls.is_no_work(call)):
            piece.add(once, "uncounted", call)
        return piece
