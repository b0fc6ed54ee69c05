"""How a DSP's compiler would see a function: the loops that it pipelines or unrolls, and the calls into the core."""

from __future__ import annotations

from collections.abc import Callable

from emu.compiler.flow import Flow, Loop
from emu.compiler.ir import Block, Function, Instruction, integer

_UNROLLED_TRIPS = 8
"""A loop of at most so many trips, known when compiling, is written out in the loop around it."""


class Structure(Flow):
    def __init__(self, function: Function, is_break: Callable[[Instruction], bool], raised: str | None) -> None:
        """A break is a call that ends a stretch of plain code. To store to `raised` is to raise an exception."""
        super().__init__(function)
        self.function = function
        self.instructions = [instruction for block in self.order for instruction in block.instructions]
        self.breaks = {instruction for instruction in self.instructions if is_break(instruction)}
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
        """By phi: its first value, its step, and the step's sign."""
        broken = {instruction.block for instruction in self.breaks}
        self.plain = {loop for loop in self.loops if broken.isdisjoint(loop.blocks)}
        """The loops that never call the core."""
        self.unrolled: set[Loop] = set()
        for loop in reversed(self.loops):
            if loop.parent in self.plain and self.unrolled.issuperset(loop.children) and self._is_short(loop):
                self.unrolled.add(loop)

    def home(self, block: Block) -> Loop | None:
        """The loop whose trips overlap this block's work. Code with none runs one step after another."""
        loop = self.loop_of.get(block)
        return next(each for each in loop.outwards() if each not in self.unrolled) if loop in self.plain else None

    def is_innermost(self, loop: Loop) -> bool:
        return self.unrolled.issuperset(loop.children)

    def around(self, loop: Loop) -> list[Loop]:
        """The plain loops around it, the nearest first."""
        return [each for each in loop.outwards() if each is not loop and each in self.plain]

    def in_every_trip(self, block: Block) -> bool:
        return all(self.dominates(block, latch) for latch in self.loop_of[block].latches)

    def carried(self, phi: Instruction, loop: Loop) -> list[Instruction]:
        """What a phi of the loop's header gets from the trip before."""
        values = (value for label, value in phi.args if self.function.blocks[label] in loop.blocks)
        return [self.function.defs[value] for value in values if value in self.function.defs]

    def _induction(self, phi: Instruction, loop: Loop) -> tuple[str, str, int] | None:
        if phi.opcode != "phi" or len(phi.args) != 2 or len(carried := self.carried(phi, loop)) != 1:
            return None
        update, start = carried[0], next(value for _, value in phi.args if value != carried[0].result)
        values = [value for _, value in update.args] if update.opcode in ("add", "sub", "getelementptr") else []
        if len(values) != 2 or phi.result not in values[: 2 if update.opcode == "add" else 1]:
            return None
        step = values[values[0] == phi.result]
        if step in self.function.defs and self.function.defs[step].block in loop.blocks:
            return None
        if update.opcode == "getelementptr":
            return start, step, self.function.module.size_of(update.type)
        return start, step, -1 if update.opcode == "sub" else 1

    def _is_short(self, loop: Loop) -> bool:
        """Whether its last test compares a counter with a constant that a few steps reach."""
        for test in loop.latches[0].instructions[-1].operands:
            if test.opcode == "icmp" and (bound := integer(test.args[1].value)) is not None and test.operands:
                tested = test.operands[0]
                for counter in (tested, *(tested.operands if tested.opcode == "add" else ())):
                    if counter.block is loop.header and counter in self.inductions:
                        start, step = map(integer, self.inductions[counter][:2])
                        if start is not None and step:
                            return abs((bound - start) / step) <= _UNROLLED_TRIPS
            if test.opcode == "phi" and {value for _, value in test.args} == {"true", "false"}:
                return True  # how LLVM writes a loop of two trips
        return False
