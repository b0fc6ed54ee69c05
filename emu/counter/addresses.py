"""Addresses as polynomials in the loops' trip numbers, which tell strides, neighbours and reuse."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from emu.compiler.flow import Loop
from emu.compiler.ir import Instruction, constant_address, integer
from emu.compiler.marks import WRAP
from emu.counter.structure import Structure
from emu.counter.work import DataWork

Term = tuple[str, ...]
"""A product of unknowns: values that cannot be seen into, and trip numbers."""
Polynomial = dict[Term, int]

_SAME_VALUE = ("sext", "zext", "trunc", "freeze", "inttoptr", "ptrtoint", "bitcast", "addrspacecast")
_LOW_WORD = (str(2**31 - 1), str(2**32 - 1))
"""The masks with which LLVM widens an int."""
_MOST_TERMS = 32


def plus(a: Polynomial, b: Polynomial, factor: int = 1) -> Polynomial:
    total = Counter(a)
    total.update({term: factor * number for term, number in b.items()})
    return {term: number for term, number in total.items() if number}


def times(a: Polynomial, b: Polynomial) -> Polynomial:
    total: Polynomial = {}
    for term, number in a.items():
        total = plus(total, {tuple(sorted(term + other)): n for other, n in b.items()}, number)
    return total


def divided(polynomial: Polynomial, divisor: int) -> Polynomial | None:
    if any(number % divisor for number in polynomial.values()):
        return None
    return {term: number // divisor for term, number in polynomial.items()}


def constant(polynomial: Polynomial | None) -> int | None:
    return polynomial.get((), 0) if polynomial is not None and polynomial.keys() <= {()} else None


def trip_of(loop: Loop) -> str:
    """The unknown that numbers its trips, from 0."""
    return f"trip {loop.header.label}"


def is_trip(unknown: str) -> bool:
    return unknown.startswith("trip ")


def step_in(polynomial: Polynomial, loop: Loop) -> Polynomial:
    """What each trip adds to it, if its other unknowns stay."""
    trip = trip_of(loop)
    return {tuple(u for u in term if u != trip): number for term, number in polynomial.items() if trip in term}


def at_trip(polynomial: Polynomial, loop: Loop, number: int) -> Polynomial:
    rest = {term: factor for term, factor in polynomial.items() if trip_of(loop) not in term}
    return plus(rest, step_in(polynomial, loop), number)


def size_of(access: Instruction) -> int:
    return access.block.function.module.size_of(access.type)


class Origins(NamedTuple):
    pointers: set[str]
    """All the pointers that it was worked out from."""
    roots: set[str]
    """The ones among them that come from no other."""


class Addresses:
    def __init__(self, structure: Structure, work: DataWork) -> None:
        self._structure, self._work, self._defs = structure, work, structure.function.defs
        self._known: dict[str, Polynomial] = {}

    def of(self, access: Instruction) -> Polynomial:
        return self.value(access.pointer)

    def stride(self, address: Polynomial, loop: Loop) -> Polynomial | None:
        """Gives the bytes by which an address moves from one trip to the next, or None if that varies."""
        return None if self.unknowns_in(address, loop) else step_in(address, loop)

    def at_first_trips(self, access: Instruction) -> Polynomial:
        """Gives an access's address in the first trip of each short loop around it."""
        first = {trip_of(loop) for loop in self._structure.unrolled}
        return {term: number for term, number in self.of(access).items() if first.isdisjoint(term)}

    def follows_data(self, address: Polynomial, loop: Loop) -> bool:
        return not self._work.varying.isdisjoint(self.unknowns_in(address, loop))

    def unknowns_in(self, address: Polynomial, loop: Loop) -> list[Instruction]:
        found = (self._defs.get(unknown) for term in address for unknown in term)
        return [each for each in found if each and each.block in loop.blocks]

    def trips(self, loop: Loop) -> Polynomial | None:
        """Gives the trips of a loop whose last test compares a counter with a bound that stays."""
        tests = loop.latches[0].instructions[-1].operands
        if len(tests) != 1 or tests[0].opcode != "icmp":
            return None
        left, right = (self.value(self._without_least(value)) for _, value in tests[0].args)
        gap = plus(left, right, -1)
        if not (step := constant(self.stride(gap, loop))):
            return None
        last_trip = divided(at_trip(gap, loop, 0), -step)
        return None if last_trip is None else plus(last_trip, {(): 1})

    def _without_least(self, bound: str) -> str:
        """LLVM gives a loop that runs at least once the bound `max(n, 1)`."""
        made = self._defs.get(bound)
        if made and made.opcode in _SAME_VALUE:
            return self._without_least(made.args[0].value)
        if made and (made.callee or "").startswith(("llvm.smax", "llvm.umax")) and integer(made.args[1].value):
            return made.args[0].value
        return bound

    def origins(self, pointer: str, ends: Collection[str] = ()) -> Origins:
        """A pointer among `ends` is taken as a root."""
        found, roots, pending = set(), set(), [pointer]
        while pending:
            if (value := pending.pop()) in found:
                continue
            found.add(value)
            made, fixed = self._defs.get(value), constant_address(value)
            if value in ends:
                roots.add(value)
            elif made and made.opcode in ("getelementptr", "addrspacecast"):
                pending.append(made.args[0].value)
            elif made and made.opcode in ("phi", "select"):
                pending += [each.value for each in (made.args if made.opcode == "phi" else made.args[1:])]
            elif fixed and fixed[0]:
                pending.append(fixed[0])
            else:
                roots.add(value)
        return Origins(found, roots)

    def is_polynomial(self, instruction: Instruction) -> bool:
        """Whether its result is a sum or a product of its operands."""
        return self.value(str(instruction.result)) != {(instruction.result,): 1}

    def value(self, value: str) -> Polynomial:
        if (number := integer(value)) is not None:
            return {(): number} if number else {}
        if value not in self._known:
            self._known[value] = {(value,): 1}
            found = self._derived(self._defs[value]) if value in self._defs else self._fixed(value)
            if found is not None and len(found) <= _MOST_TERMS:
                self._known[value] = found
        return self._known[value]

    def _fixed(self, value: str) -> Polynomial | None:
        if not (found := constant_address(value)):
            return None
        variable, offset = found
        return plus(self.value(variable or "0"), {(): offset})

    def _derived(self, instruction: Instruction) -> Polynomial | None:
        opcode, values = instruction.opcode, [value for _, value in instruction.args]
        if opcode in _SAME_VALUE or (opcode == "and" and values[1] in _LOW_WORD):
            return self.value(values[0])
        if opcode in ("add", "sub") or (opcode == "or" and " disjoint " in instruction.text):
            return plus(self.value(values[0]), self.value(values[1]), -1 if opcode == "sub" else 1)
        if opcode == "mul":
            return times(self.value(values[0]), self.value(values[1]))
        if opcode == "xor" and values[1] == "-1":
            return plus({(): -1}, self.value(values[0]), -1)
        if opcode == "shl" and (shift := integer(values[1])) is not None:
            return times(self.value(values[0]), {(): 1 << shift})
        if opcode == "ashr" and (shift := integer(values[1])) is not None:  # LLVM widens an int by shifting it twice
            return divided(self.value(values[0]), 1 << shift)
        if opcode == "getelementptr":
            return self._element(instruction)
        if induction := self._structure.inductions.get(instruction):
            trip: Polynomial = {(trip_of(self._structure.loop_of[instruction.block]),): induction.scale}
            return plus(self.value(induction.start), times(self.value(induction.step), trip))
        if (opcode == "phi" and len(values) == 1) or instruction.callee == WRAP:  # tuned code has no negative index
            return self.value(values[0])
        return self._a_trip_behind(instruction) if opcode == "phi" else None

    def _a_trip_behind(self, phi: Instruction) -> Polynomial | None:
        """Where a loop counts `i` down, LLVM keeps `i + 1` as the `i` of the trip before."""
        loop = self._structure.loop_of.get(phi.block)
        if not loop or loop.header is not phi.block or len(phi.args) != 2:
            return None
        for (_, carried), (_, start) in (phi.args, phi.args[::-1]):
            if (counter := self._defs.get(carried)) in self._structure.inductions and counter.block is phi.block:
                behind = plus(self.value(carried), step_in(self.value(carried), loop), -1)
                if at_trip(behind, loop, 0) == self.value(start):
                    return behind
        return None

    def _element(self, instruction: Instruction) -> Polynomial:
        module, kind = self._structure.function.module, instruction.type
        base, first, *rest = (value for _, value in instruction.args)
        address = plus(self.value(base), self.value(first), module.size_of(kind))
        for index in rest:
            if module.is_struct(kind):
                kind, offset = module.member(kind, int(index))
                address = plus(address, {(): offset})
            else:
                kind, size = module.member(kind, 1)
                address = plus(address, self.value(index), size)
        return address
