"""Puts a function's arrays, and the other locals whose addresses it takes, into a frame on the chip's stack."""

from __future__ import annotations

import itertools
from collections import Counter

from emu.ckernels import support
from emu.ckernels.lines import Lines, Relocation
from emu.compiler.ir import Function, Instruction, integer

_GAP_BYTES = 8
"""This gap follows each local, so that the checker can tell it from the next. A return address is as large."""
_MOST_BYTES = 2**30
_STARTS, _ENDS = "llvm.lifetime.start", "llvm.lifetime.end"


class Frame:
    """A function's stack frame, with its callees inlined. Calls that follow each other share a part, as on a board."""

    def __init__(self, relocate: Relocation, function: Function, checked: bool) -> None:
        self._relocate, self._function, self._checked = relocate, function, checked
        self.extents: dict[str, str] = {}
        """The bytes of each local, by its name."""
        self._offsets: dict[Instruction, int] = {}
        self._nbytes, self._alignment = _GAP_BYTES, 8
        self._lay_out([each for each in function.entry.instructions if each.opcode == "alloca" and _is_fixed(each)])

    def _lay_out(self, allocas: list[Instruction]) -> None:
        calls = {alloca: self._calls_around(alloca) for alloca in allocas}
        used = Counter[tuple[str, ...]]()
        for alloca in sorted(allocas, key=lambda alloca: len(calls[alloca])):
            chain, nbytes = calls[alloca], self._bytes_of(alloca) * (int(alloca.args[0].value) if alloca.args else 1)
            start = max(used[chain[:depth]] for depth in range(len(chain) + 1))
            self._offsets[alloca] = start = start + -start % max(alloca.alignment, 8)
            self.extents[str(alloca.result)], used[chain] = str(nbytes), start + nbytes + _GAP_BYTES
            self._nbytes, self._alignment = max(self._nbytes, used[chain]), max(self._alignment, alloca.alignment)

    def _calls_around(self, alloca: Instruction) -> tuple[str, ...]:
        """The inlined calls outside which it is not alive."""
        module, starts = self._function.module, self._marks(alloca, _STARTS)
        chains = [module.inlined_calls(each.location) if each.location else () for each in starts]
        shared = itertools.takewhile(lambda calls: len(set(calls)) == 1, zip(*chains, strict=False))
        return tuple(calls[0] for calls in shared)

    def _marks(self, alloca: Instruction, name: str) -> list[Instruction]:
        return [user for user in self._function.users[alloca] if (user.callee or "").startswith(name)]

    def _bytes_of(self, alloca: Instruction) -> int:
        return min(self._function.module.size_of(alloca.type), _MOST_BYTES)

    def insert(self) -> None:
        function, lines = self._function, Lines(self._relocate)
        largest = max(self._offsets, key=self._bytes_of, default=None)
        site = next(filter(None, (each.site for each in (function.users[largest] if largest else function))), 0)
        self._on_entry = lines.call(support.stack_pointer)
        self._frame = lines.call(support.push, self._nbytes, self._alignment, site)
        function.entry.first.before[:0] = lines
        for instruction in function:
            lines = Lines(self._relocate)
            if (text := self._replacement(instruction, lines)) is not None:
                instruction.replacement = f"{instruction.result} = {text}" if instruction.result else text
            instruction.before += lines

    def _replacement(self, instruction: Instruction, lines: Lines) -> str | None:
        callee = instruction.callee or ""
        if instruction.opcode == "alloca":
            return lines.as_result(self._allocate(instruction, lines), "ptr")
        if callee.startswith((_STARTS, _ENDS)):
            self._mark_life(instruction, lines)
            return ""
        if callee.startswith("llvm.stacksave"):
            return lines.as_result(lines.call(support.stack_pointer), "ptr")
        if callee.startswith("llvm.stackrestore"):
            self._pop(lines.word(*instruction.args[0]), lines)
            return ""
        if instruction.opcode == "ret":
            self._pop(self._on_entry, lines)
        return None

    def _allocate(self, alloca: Instruction, lines: Lines) -> str:
        name = str(alloca.result)
        if alloca in self._offsets:
            address = lines.let(f"add i64 {self._frame}, {self._offsets[alloca]}")
        else:
            count = lines.word(*alloca.args[0], signed=False) if alloca.args else 1
            self._function.module.declare("i64", "llvm.umin.i64", "i64, i64")
            count = lines.let(f"call i64 @llvm.umin.i64(i64 {count}, i64 {_MOST_BYTES})")
            self.extents[name] = lines.let(f"mul i64 {count}, {self._bytes_of(alloca)}")
            nbytes = lines.let(f"add i64 {self.extents[name]}, {_GAP_BYTES}")
            address = lines.call(support.push, nbytes, max(alloca.alignment, 8), alloca.site)
        if self._checked and not self._marks(alloca, _STARTS):
            lines.call(support.begin_local, address, self.extents[name])
        return address

    def _mark_life(self, mark: Instruction, lines: Lines) -> None:
        pointer = mark.args[-1].value
        if self._checked and pointer in self.extents:
            address = lines.word("ptr", pointer)
            if (mark.callee or "").startswith(_STARTS):
                lines.call(support.begin_local, address, self.extents[pointer])
            else:
                lines.call(support.end_locals, address, lines.let(f"add i64 {address}, {self.extents[pointer]}"))

    def _pop(self, pointer: str, lines: Lines) -> None:
        if self._checked:
            lines.call(support.end_locals, lines.call(support.stack_pointer), pointer)
        lines.call(support.pop, pointer)


def _is_fixed(alloca: Instruction) -> bool:
    return not alloca.args or integer(alloca.args[0].value) is not None
