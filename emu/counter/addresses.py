"""Addresses as polynomials in the loops' trip numbers, which tell strides, neighbours and reuse."""

from __future__ import annotations

from collections import Counter

from emu.compiler.flow import Loop
from emu.compiler.ir import Instruction, integer
from emu.compiler.marks import WRAP
from emu.counter.structure import Structure
from emu.counter.work import DataWork

Term = tuple[str, ...]
"""A product of unknowns: values that cannot be seen into, and trip numbers."""
Polynomial = dict[Term, int]

_SAME_VALUE = ("sext", "zext", "trunc", "freeze", "inttoptr", "ptrtoint", "bitcast")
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


def constant(polynomial: Polynomial | None) -> int | None:
    return polynomial.get((), 0) if polynomial is not None and polynomial.keys() <= {()} else None


def _trip(loop: Loop) -> str:
    return f"trip {loop.header.label}"


class Addresses:
    def __init__(self, structure: Structure, work: DataWork) -> None:
        self._structure, self._work, self._defs = structure, work, structure.function.defs
        self._known: dict[str, Polynomial] = {}

    def of(self, access: Instruction) -> Polynomial:
        return self._value(access.args[access.opcode == "store"].value)

    def stride(self, address: Polynomial, loop: Loop) -> Polynomial | None:
        """From one trip to the next, in bytes. None if it varies."""
        if self._unknowns_in(address, loop):
            return None
        trip = _trip(loop)
        return {tuple(u for u in term if u != trip): number for term, number in address.items() if trip in term}

    def at_first_trips(self, access: Instruction) -> Polynomial:
        """Its address as the short loops around it begin."""
        first = {_trip(loop) for loop in self._structure.unrolled}
        return {term: number for term, number in self.of(access).items() if first.isdisjoint(term)}

    def follows_data(self, address: Polynomial, loop: Loop) -> bool:
        return not self._work.varying.isdisjoint(self._unknowns_in(address, loop))

    def _unknowns_in(self, address: Polynomial, loop: Loop) -> list[Instruction]:
        found = (self._defs.get(unknown) for term in address for unknown in term)
        return [each for each in found if each and each.block in loop.blocks]

    def _value(self, value: str) -> Polynomial:
        if (number := integer(value)) is not None:
            return {(): number} if number else {}
        if value not in self._known:
            self._known[value] = {(value,): 1}
            found = self._derived(self._defs[value]) if value in self._defs else None
            if found is not None and len(found) <= _MOST_TERMS:
                self._known[value] = found
        return self._known[value]

    def _derived(self, instruction: Instruction) -> Polynomial | None:
        opcode, values = instruction.opcode, [value for _, value in instruction.args]
        if opcode in _SAME_VALUE:
            return self._value(values[0])
        if opcode in ("add", "sub") or (opcode == "or" and " disjoint " in instruction.text):
            return plus(self._value(values[0]), self._value(values[1]), -1 if opcode == "sub" else 1)
        if opcode == "mul":
            return times(self._value(values[0]), self._value(values[1]))
        if opcode == "xor" and values[1] == "-1":
            return plus({(): -1}, self._value(values[0]), -1)
        if opcode == "shl" and (shift := integer(values[1])) is not None:
            return times(self._value(values[0]), {(): 1 << shift})
        if opcode == "getelementptr":
            return self._element(instruction)
        if instruction in self._structure.inductions:
            start, step, scale = self._structure.inductions[instruction]
            trip: Polynomial = {(_trip(self._structure.loop_of[instruction.block]),): scale}
            return plus(self._value(start), times(self._value(step), trip))
        if (opcode == "phi" and len(values) == 1) or instruction.callee == WRAP:  # tuned code has no negative index
            return self._value(values[0])
        return None

    def _element(self, instruction: Instruction) -> Polynomial:
        module, kind = self._structure.function.module, instruction.type
        base, first, *rest = (value for _, value in instruction.args)
        address = plus(self._value(base), self._value(first), module.size_of(kind))
        for index in rest:
            if module.is_struct(kind):
                kind, offset = module.member(kind, int(index))
                address = plus(address, {(): offset})
            else:
                kind, size = module.member(kind, 1)
                address = plus(address, self._value(index), size)
        return address
