"""Lines of IR that a rewrite is about to add to a C kernel."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from emu.compiler import ir
from emu.compiler.program import Program

_POINTER_TYPES = {4: "ptr addrspace(271)", 8: "ptr addrspace(272)"}
"""LLVM has pointers of both widths for the host. As types of their own, the chip's cannot be taken for the host's."""


class Relocation:
    """Turns the kernel's own text into what the host compiles: its pointers are the chip's, and its symbols numbers."""

    def __init__(self, program: Program, addresses: Mapping[str, int]) -> None:
        self.program, self.pointer = program, _POINTER_TYPES[program.kernel.size_of("ptr")]
        self._constants = {name: f"inttoptr (i64 {address} to ptr)" for name, address in addresses.items()}

    def __call__(self, text: str) -> str:
        return ir.with_pointer_type(ir.with_symbols(text, self._constants), self.pointer)


class Lines(list[str]):
    def __init__(self, relocate: Relocation) -> None:
        self._relocate, self._program = relocate, relocate.program

    def let(self, instruction: str) -> str:
        """Adds it, and gives the name of its result."""
        self.append(f"{(name := self._program.fresh())} = {instruction}")
        return name

    def call(self, routine: Any, *operands: int | str) -> str:
        self.append(line := self._program.call(routine, *operands))
        return line.partition(" ")[0]

    def word(self, kind: str, value: str, signed: bool = True) -> str:
        """One of the kernel's own numbers or pointers as an i64. Frozen, it is the same to a check and to a use."""
        if kind in ir.FLOAT_BITS:
            kind, value = ir.FLOAT_BITS[kind], self.let(f"bitcast {kind} {value} to {ir.FLOAT_BITS[kind]}")
        if kind != "i64":
            cast = "ptrtoint" if kind == "ptr" else "sext" if signed else "zext"
            value = self.let(self._relocate(f"{cast} {kind} {value} to i64"))
        return self.let(self._relocate(f"freeze i64 {value}"))

    def as_result(self, word: str, kind: str) -> str:
        """The instruction that gives an i64 as one of the kernel's own types."""
        cast = {"ptr": "inttoptr", "i64": "bitcast"}.get(kind, "trunc")
        return self._relocate(f"{cast} i64 {word} to {kind}")
