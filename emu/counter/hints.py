"""What a C source tells its compiler: `restrict`, alignments, trip counts, and where one function ends.

emu.ckernels.pragmas leaves each such hint in the IR as a call, which the optimiser keeps and learns nothing from.
"""

from __future__ import annotations

import math

from emu.compiler.flow import Loop
from emu.compiler.ir import Block, Instruction, integer
from emu.counter.addresses import Addresses, Polynomial, constant, is_trip, plus
from emu.counter.structure import Structure

PREFIX = "emu.hint."
RESTRICT = f"{PREFIX}restrict"
"""Takes the value that a `restrict` pointer is given."""
ALIGNED = f"{PREFIX}aligned"
"""Takes a pointer, and a number of bytes that divides it."""
MULTIPLE = f"{PREFIX}multiple"
"""Takes an integer, and a number that divides it."""
TRIP = f"{PREFIX}trip"
"""Starts each trip of a loop that has a pragma. Takes a factor of the trips and UNROLL's count, or 0 for either."""
POINTER, NUMBER = f"{PREFIX}pointer", f"{PREFIX}number"
"""Each takes a parameter of a function that TI's compiler compiles by itself, knowing nothing of its callers."""

_NEAR_BYTES = 256


class Promises:
    """The hints of one function. Each holds from where it stands."""

    def __init__(self, structure: Structure, addresses: Addresses) -> None:
        self._structure, self._addresses = structure, addresses
        names = RESTRICT, ALIGNED, MULTIPLE, TRIP, POINTER, NUMBER
        self._calls: dict[str | None, list[Instruction]] = {name: [] for name in names}
        for instruction in structure.instructions:
            if instruction.callee in self._calls:
                self._calls[instruction.callee].append(instruction)

    def _before(self, name: str, block: Block) -> list[Instruction]:
        return [hint for hint in self._calls[name] if self._structure.dominates(hint.block, block)]

    def _around(self, name: str, instruction: Instruction, loop: Loop | None) -> list[Instruction]:
        """Gives the hints that hold at an instruction through all of the loop's trips."""
        hints = (hint for hint in self._before(name, instruction.block) if _in_scope(instruction, hint))
        return [hint for hint in hints if not (loop and hint.block in loop.blocks)]

    def _of_own_function(self, name: str, instruction: Instruction, loop: Loop | None) -> list[Instruction]:
        """Gives the hints of the innermost function around the instruction that has any."""
        hints = self._around(name, instruction, loop)
        return [hint for hint in hints if _frame(hint) == _frame(hints[-1])]

    def restricted(self, access: Instruction, loop: Loop | None) -> set[str]:
        """The `restrict` pointers that an access goes through."""
        hinted = {hint.args[0].value for hint in self._around(RESTRICT, access, loop)}
        return hinted & self._addresses.origins(access.pointer).pointers | self._folded(access, hinted)

    def is_restricted_twice(self, access: Instruction, loop: Loop | None) -> bool:
        """Code that works in place may give two `restrict` pointers one value. The compiler keeps them apart."""
        pointers = self.restricted(access, loop)
        given = [(hint.args[0].value, _frame(hint)) for hint in self._around(RESTRICT, access, loop)]
        return any(given.count(each) > 1 for each in given if each[0] in pointers)

    def parameters(self, access: Instruction, loop: Loop | None) -> list[Instruction]:
        """The hints of the parameters that an access may go through. A caller can pass one pointer for several."""
        hints = self._of_own_function(POINTER, access, loop)
        hinted = {hint.args[0].value for hint in hints}
        nearest = self._folded(access, hinted) or self._addresses.origins(access.pointer, hinted).roots
        return [hint for hint in hints if hint.args[0].value in nearest]

    def _folded(self, access: Instruction, pointers: set[str]) -> set[str]:
        """If `p` is `q + 8`, LLVM writes `p[1]` as `q[9]`. Gives the pointer that lies just below the address."""
        start = {term: n for term, n in self._addresses.of(access).items() if not any(map(is_trip, term))}
        offsets = {each: constant(plus(start, self._addresses.value(each), -1)) for each in pointers}
        below = {each: offset for each, offset in offsets.items() if offset is not None and 0 <= offset < _NEAR_BYTES}
        return {min(below, key=lambda each: (below[each], each))} if below else set()

    def is_outermost(self, loop: Loop) -> bool:
        """Whether it lies in no other loop of its own function."""
        hints = self._of_own_function(POINTER, loop.latches[0].instructions[-1], loop)
        return not loop.parent or any(hint.block in loop.parent.blocks for hint in hints)

    def alignment(self, address: Polynomial, block: Block) -> int:
        """Gives an address's alignment in bytes, as far as the source states it for the pointer that it comes from."""
        declared = self._facts(ALIGNED, block)
        for term in address:
            if term and (variable := self._structure.function.defs.get(term[0])) and variable.opcode == "alloca":
                declared.append(({term[:1]: 1}, variable.alignment))
        return max((math.gcd(n, self._factor(plus(address, pointer, -1), block)) for pointer, n in declared), default=1)

    def trip_factor(self, loop: Loop) -> int:
        """A number that divides its trips."""
        factors = [factor for factor, _ in self._pragmas(loop) if factor]
        given = self._of_own_function(NUMBER, loop.latches[0].instructions[-1], loop)
        if all(integer(hint.args[0].value) is None for hint in given):  # or a constant bound may be the caller's
            factors.append(self._structure.known_trips.get(loop, 1))
        if trips := self._addresses.trips(loop):
            facts = self._facts(MULTIPLE, loop.header)
            factors += [math.gcd(n, self._factor(plus(trips, value, -1), loop.header)) for value, n in facts]
        return math.lcm(*factors)

    def unroll(self, loop: Loop) -> int:
        return max((count for _, count in self._pragmas(loop)), default=0)

    def _pragmas(self, loop: Loop) -> list[tuple[int, int]]:
        return [
            (int(hint.args[0].value), int(hint.args[1].value))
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


def _frame(instruction: Instruction) -> tuple[str, ...]:
    """The calls through which its function was inlined."""
    return instruction.block.function.module.inlined_calls(instruction.location) if instruction.location else ()


def _in_scope(instruction: Instruction, hint: Instruction) -> bool:
    """A hint of a function that was inlined says nothing of its caller's code."""
    return not instruction.location or _frame(instruction)[: len(_frame(hint))] == _frame(hint)
