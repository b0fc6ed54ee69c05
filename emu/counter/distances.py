"""Distances between a store and a load that only a run can tell. Each is worked out once, before its loop."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from emu.compiler.flow import Loop
from emu.counter.addresses import Addresses, Polynomial
from emu.counter.structure import Structure

CLOSE_BYTES = 132
"""TI's compiler takes the quick copy of a loop if its pointers are at least so far apart."""
WHOLE = 5040
"""The unit of `inverse_lag`. Every small lag divides it."""


class Distances:
    def __init__(self, structure: Structure, addresses: Addresses, fresh: Callable[[], str]) -> None:
        self._structure, self._addresses, self._fresh = structure, addresses, fresh
        self._casts: list[tuple[Loop, str]] = []

    def insert_casts(self) -> None:
        """Runs once all else is counted. Later rewrites need each cast of a pointer as an instruction of its own."""
        for loop, text in self._casts:
            preheader = self._structure.preheader(loop)
            preheader.insert(preheader.instructions[-1], text)

    def is_known_before(self, polynomial: Polynomial, loop: Loop) -> bool:
        unknowns = {unknown for term in polynomial for unknown in term}
        return all(map(self._type_of, unknowns)) and not self._addresses.unknowns_in(polynomial, loop)

    def any_is_close(self, distances: Iterable[Polynomial], loop: Loop) -> str:
        """Gives an i64 that is 1 if any of the distances is under CLOSE_BYTES, and 0 if not."""
        found = "false"
        for distance in distances:
            shifted = self._let(loop, f"add i32 {self._value(distance, loop)}, {CLOSE_BYTES - 1}")
            is_close = self._let(loop, f"icmp ult i32 {shifted}, {2 * CLOSE_BYTES - 1}")
            found = self._let(loop, f"or i1 {found}, {is_close}")
        return self._let(loop, f"zext i1 {found} to i64")

    def inverse_lag(self, lag: Polynomial, trips: Polynomial, loop: Loop) -> str:
        """An i64: WHOLE over the trips between a store and the load that reads it, or 0 if no trip does."""
        value, count = self._value(lag, loop), self._value(trips, loop)
        is_later = self._let(loop, f"icmp sgt i32 {value}, 0")
        is_reached = self._let(loop, f"icmp slt i32 {value}, {count}")
        is_read = self._let(loop, f"and i1 {is_later}, {is_reached}")
        divisor = self._let(loop, f"select i1 {is_read}, i32 {value}, i32 -1")
        return self._let(loop, f"zext i32 {self._let(loop, f'udiv i32 {WHOLE}, {divisor}')} to i64")

    def _let(self, loop: Loop, instruction: str) -> str:
        self._structure.preheader(loop).instructions[-1].before.append(f"{(name := self._fresh())} = {instruction}")
        return name

    def _value(self, polynomial: Polynomial, loop: Loop) -> str:
        """Works the polynomial out as an i32, in which the chip's addresses wrap."""
        total = "0"
        for term, number in polynomial.items():
            product = str((number + 2**31) % 2**32 - 2**31)
            for unknown in term:
                product = self._let(loop, f"mul i32 {product}, {self._as_word(unknown, loop)}")
            total = self._let(loop, f"add i32 {total}, {product}")
        return self._let(loop, f"freeze i32 {total}")

    def _as_word(self, value: str, loop: Loop) -> str:
        if (kind := self._type_of(value)) == "i32":
            return value
        if kind == "ptr":
            self._casts.append((loop, f"{(name := self._fresh())} = ptrtoint ptr {value} to i32"))
            return name
        return self._let(loop, f"{'trunc' if kind == 'i64' else 'sext'} {kind} {value} to i32")

    def _type_of(self, value: str) -> str | None:
        """None for what is neither an integer nor a pointer of the function, as another loop's trip number is not."""
        function = self._structure.function
        if value.startswith("@"):
            return "ptr"
        if made := function.defs.get(value):
            if made.opcode == "extractvalue":  # the parser gives it the type of the whole
                return None
            kind = "ptr" if made.opcode in ("alloca", "getelementptr") else made.type
        else:
            uses = (each for user in function if user.opcode != "phi" for each in user.args)
            kind = next((each.type for each in uses if each.value == value), "")
        return kind if kind in ("ptr", "i8", "i16", "i32", "i64") else None
