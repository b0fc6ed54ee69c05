"""Lines of IR that a rewrite is about to add."""

from __future__ import annotations

import re

from emu.compiler.program import Program

METADATA = re.compile(r", ![\w.]+ !\d+")


class Lines(list[str]):
    def __init__(self, program: Program) -> None:
        self._program = program

    def let(self, instruction: str) -> str:
        """Adds it, and gives the name of its result."""
        self.append(f"{(name := self._program.fresh())} = {instruction}")
        return name

    def word(self, kind: str, value: str, signed: bool = True) -> str:
        """An integer or a pointer as an i64. It is frozen, so that a check and a use see the same value."""
        if kind != "i64":
            value = self.let(f"{'ptrtoint' if kind == 'ptr' else 'sext' if signed else 'zext'} {kind} {value} to i64")
        return self.let(f"freeze i64 {value}")


def words(*values: object) -> str:
    return ", ".join(f"i64 {value}" for value in values)
