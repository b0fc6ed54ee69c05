"""What a C source promises its compiler: `restrict`, alignments and trip counts.

emu.ckernels.pragmas leaves each promise in the IR as a call, which the optimiser keeps and learns nothing from.
"""

from __future__ import annotations

import math

from emu.compiler.flow import Loop
from emu.compiler.ir import Block, Instruction
from emu.counter.addresses import Addresses, Polynomial, plus, pointer_of
from emu.counter.structure import Structure

PREFIX = "emu.hint."
RESTRICT = f"{PREFIX}restrict"
"""Takes the value that a `restrict` pointer is given."""
ALIGNED = f"{PREFIX}aligned"
"""Takes a pointer, and a number of bytes that divides it."""
MULTIPLE = f"{PREFIX}multiple"
"""Takes an integer, and a number that divides it."""
TRIP = f"{PREFIX}trip"
"""Starts each trip of a loop that has a pragma. Takes the pragma's number, a factor of the trips, and UNROLL's."""


class Promises:
    """Those of one function. Each holds from where it stands."""

    def __init__(self, structure: Structure, addresses: Addresses) -> None:
        self._structure, self._addresses = structure, addresses
        self._calls: dict[str | None, list[Instruction]] = {name: [] for name in (RESTRICT, ALIGNED, MULTIPLE, TRIP)}
        for instruction in structure.instructions:
            if instruction.callee in self._calls:
                self._calls[instruction.callee].append(instruction)

    def _before(self, name: str, block: Block) -> list[Instruction]:
        return [hint for hint in self._calls[name] if self._structure.dominates(hint.block, block)]

    def restricted(self, access: Instruction, loop: Loop | None) -> set[str]:
        """The `restrict` pointers that an access goes through, and that hold for all of the loop's trips."""
        pointers, _ = self._addresses.origins(pointer_of(access))
        return {
            hint.args[0].value
            for hint in self._before(RESTRICT, access.block)
            if hint.args[0].value in pointers and not (loop and hint.block in loop.blocks) and _in_scope(access, hint)
        }

    def alignment(self, address: Polynomial, block: Block) -> int:
        """In bytes. An address counts as aligned only where the source says so of the pointer that it comes from."""
        declared = self._facts(ALIGNED, block)
        for term in address:
            if term and (variable := self._structure.function.defs.get(term[0])) and variable.opcode == "alloca":
                declared.append(({term[:1]: 1}, variable.alignment))
        return max((math.gcd(n, self._factor(plus(address, pointer, -1), block)) for pointer, n in declared), default=1)

    def trip_factor(self, loop: Loop) -> int:
        """A number that divides its trips."""
        factors = [self._structure.known_trips.get(loop, 1), *(factor for factor, _ in self._pragmas(loop) if factor)]
        if trips := self._addresses.trips(loop):
            facts = self._facts(MULTIPLE, loop.header)
            factors += [math.gcd(n, self._factor(plus(trips, value, -1), loop.header)) for value, n in facts]
        return math.lcm(*factors)

    def unroll(self, loop: Loop) -> int:
        return max((count for _, count in self._pragmas(loop)), default=0)

    def _pragmas(self, loop: Loop) -> list[tuple[int, int]]:
        """A pragma of an inner loop that the optimiser dissolved is dropped with it."""
        return [
            (int(hint.args[1].value), int(hint.args[2].value))
            for hint in self._calls[TRIP]
            if self._structure.loop_of.get(hint.block) is loop
        ]

    def _facts(self, name: str, block: Block) -> list[tuple[Polynomial, int]]:
        hints = self._before(name, block)
        return [(self._addresses.value(hint.args[0].value), int(hint.args[1].value)) for hint in hints]

    def _factor(self, polynomial: Polynomial, block: Block) -> int:
        """A number that divides it whatever its unknowns are, or 0 if it is zero."""
        facts = self._facts(MULTIPLE, block)
        of_unknown = {term[0]: n for value, n in facts for term in value if len(term) == 1 and value == {term: 1}}
        return math.gcd(*(n * math.prod(of_unknown.get(u, 1) for u in term) for term, n in polynomial.items()))


def _in_scope(access: Instruction, hint: Instruction) -> bool:
    """A `restrict` of a function that was inlined says nothing of its caller's accesses."""
    if not (access.location and hint.location):
        return True
    module = access.block.function.module
    frame = module.inlined_calls(hint.location)
    return module.inlined_calls(access.location)[: len(frame)] == frame
