"""How a DSP's compiler would see a function: the loops that it pipelines or unrolls, and the calls into the core."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from emu.compiler.flow import Flow, Loop
from emu.compiler.ir import Block, Function, Instruction, integer

_UNROLLED_STEPS = 8
"""A loop whose counter is known to reach its bound in so many steps is written out in the loop around it."""
_UNROLLED_ACCESSES, _UNROLLED_INSTRUCTIONS = 256, 8192
"""A loop is not written out if that would make more accesses or instructions than these."""


class Induction(NamedTuple):
    """A variable that starts at one value and grows by `step` times `scale` in each trip."""

    start: str
    step: str
    scale: int


class Structure(Flow):
    def __init__(self, function: Function, counts_itself: Callable[[Instruction], bool], raised: str | None) -> None:
        """`counts_itself` tells the calls that log their own work. To store to `raised` is to raise an exception."""
        super().__init__(function)
        self.function = function
        self.instructions = [instruction for block in self.order for instruction in block.instructions]
        self.logging_calls = {instruction for instruction in self.instructions if counts_itself(instruction)}
        self.users = function.users

        self.raising: set[Block] = set()
        """The blocks from which every way ends in an error."""
        for block in reversed(self.order):
            raises = any(
                each.opcode == "unreachable" or (each.opcode == "store" and each.args[1].value == raised)
                for each in block.instructions
            )
            if raises or (block.successors and self.raising.issuperset(block.successors)):
                self.raising.add(block)

        self.inductions = {
            phi: found
            for loop in self.loops
            for phi in loop.header.instructions
            if (found := self._induction(phi, loop))
        }
        calling = {call.block for call in self.logging_calls}
        self.plain = {loop for loop in self.loops if calling.isdisjoint(loop.blocks)}
        """The loops that make no such call."""
        self.known_trips: dict[Loop, int] = {}
        self.unrolled: set[Loop] = set()
        for loop in reversed(self.loops):
            if counted := self._constant_count(loop):
                steps, self.known_trips[loop] = counted
                is_short = steps <= _UNROLLED_STEPS and loop.parent in self.plain and self.is_innermost(loop)
                if is_short and self._is_small(loop):
                    self.unrolled.add(loop)

    def copies(self, block: Block) -> int:
        """How often it stands in the code, once short loops are written out."""
        around = self.loop_of[block].outwards() if block in self.loop_of else ()
        return math.prod(self.known_trips[each] for each in around if each in self.unrolled)

    def _is_small(self, loop: Loop) -> bool:
        written = [(each, self.copies(block)) for block in loop.blocks for each in block.instructions]
        accesses = sum(copies for each, copies in written if each.opcode in ("load", "store"))
        instructions, trips = sum(copies for _, copies in written), self.known_trips[loop]
        return accesses * trips <= _UNROLLED_ACCESSES and instructions * trips <= _UNROLLED_INSTRUCTIONS

    def loop_after_unrolling(self, block: Block) -> Loop | None:
        loop = self.loop_of.get(block)
        return loop and next(each for each in loop.outwards() if each not in self.unrolled)

    def plain_loop(self, block: Block) -> Loop | None:
        """The loop whose trips overlap this block's work in tuned code. Code with none runs one step after another."""
        loop = self.loop_after_unrolling(block)
        return loop if loop in self.plain else None

    def is_innermost(self, loop: Loop) -> bool:
        return self.unrolled.issuperset(loop.children)

    def around(self, loop: Loop) -> list[Loop]:
        """The plain loops around it, the nearest first."""
        return [each for each in loop.outwards() if each is not loop and each in self.plain]

    def in_every_trip(self, block: Block) -> bool:
        return all(self.dominates(block, latch) for latch in self.loop_of[block].latches)

    def ways_on(self, block: Block) -> list[Block]:
        """Gives a block's successors, but for those that end in an error."""
        return [each for each in block.successors if each not in self.raising]

    def carried(self, phi: Instruction, loop: Loop) -> list[Instruction]:
        """What a phi of the loop's header gets from the trip before."""
        values = (value for label, value in phi.args if self.function.blocks[label] in loop.blocks)
        return [self.function.defs[value] for value in values if value in self.function.defs]

    def _induction(self, phi: Instruction, loop: Loop) -> Induction | None:
        if phi.opcode != "phi" or len(phi.args) != 2 or len(carried := self.carried(phi, loop)) != 1:
            return None
        update = carried[0]
        if update.opcode not in ("add", "sub", "getelementptr") or len(update.args) != 2:
            return None
        left, right = (value for _, value in update.args)
        if left == phi.result:
            step = right
        elif right == phi.result and update.opcode == "add":
            step = left
        else:
            return None
        if step in self.function.defs and self.function.defs[step].block in loop.blocks:
            return None
        start = next(value for _, value in phi.args if value != update.result)
        if update.opcode == "getelementptr":
            return Induction(start, step, self.function.module.size_of(update.type))
        return Induction(start, step, -1 if update.opcode == "sub" else 1)

    def _constant_count(self, loop: Loop) -> tuple[float, int] | None:
        """Gives the steps to its bound and the trips of a loop whose last test compares a counter with a constant."""
        for test in loop.latches[0].instructions[-1].operands:
            if test.opcode == "phi" and {value for _, value in test.args} == {"true", "false"}:
                return 2, 2  # how LLVM writes a loop of two trips
            if test.opcode != "icmp" or not test.operands or (bound := integer(test.args[1].value)) is None:
                continue
            tested = test.operands[0]
            for counter in (tested, *(tested.operands if tested.opcode == "add" else ())):
                if counter.block is loop.header and counter in self.inductions:
                    start, step = map(integer, self.inductions[counter][:2])
                    if start is not None and step:
                        steps, is_tested_before_its_step = abs((bound - start) / step), counter is tested
                        return steps, max(math.ceil(steps) + is_tested_before_its_step, 1)
        return None
