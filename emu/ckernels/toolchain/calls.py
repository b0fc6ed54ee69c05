"""Makes each call agree with the function that it reaches, in IR that has not been optimised.

A function with `...` gets the address of its further arguments instead. A call that had no declaration, or a wrong
one, passes what the chip's registers would hold.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from emu.ckernels.toolchain.unsupported import listed
from emu.compiler.ir import Argument, Function, Instruction, Module
from emu.log import sites

_REST, _PACKED = "%emu.rest", "%emu.packed"
"""The further arguments that a function got, and where it puts those that it passes."""
_FLOATS = ("half", "float", "double")


def match(module: Module) -> list[str]:
    """Gives a warning for calls whose values cannot be what their author meant."""
    functions, garbled = {function.name: function for function in module.functions}, []
    for function in module.functions:
        calls = _Calls(function)
        for call in (each for each in function if each.opcode == "call"):
            if (lines := calls.rewritten(call, functions.get(call.callee or ""))) is not None:
                call.replacement = "\n".join(lines)
        if calls.packed_bytes is not None:
            function.prologue.append(f"{_PACKED} = alloca [{max(calls.packed_bytes, 8)} x i8], align 8")
        if function.is_variadic:
            function.header = function.header.replace("...)", f"ptr {_REST})")
        garbled += calls.garbled
    if not garbled:
        return []
    return [
        f"A call of {', '.join(dict.fromkeys(str(call.callee) for call in garbled))} does not match its definition, so "
        f"it passes or returns other values than it seems to, as on a board. Declare it before "
        f"{listed(filter(None, (sites.decode(call.site) for call in garbled)))}."
    ]


class _Calls:
    def __init__(self, function: Function) -> None:
        self._module, self._word_bytes = function.module, function.module.size_of("ptr")
        self._names: Iterator[str] = (f"%emu.call.{number}" for number in itertools.count())
        self._lines: list[str] = []
        self.packed_bytes: int | None = None
        self.garbled: list[Instruction] = []

    def rewritten(self, call: Instruction, callee: Function | None) -> list[str] | None:
        """None if it can stay as it is."""
        name, given = call.callee or "", [each.type for each in call.args]
        if name.startswith("llvm.va_"):
            return self._of_va_list(call)
        if name.startswith("llvm.ptrmask"):
            return self._rounded_down(call)
        if callee and (callee.is_variadic or given != callee.parameter_types or call.type != callee.result_type):
            return self._matched(call, f'@"{name}"', callee.result_type, callee.parameter_types, callee.is_variadic)
        if name.startswith("%") and call.named_arguments is not None:
            return self._matched(call, name, call.type, given[: call.named_arguments], is_variadic=True)
        return None

    def _of_va_list(self, call: Instruction) -> list[str]:
        """With 64-bit pointers a va_list has more fields, whose zeros say that no argument is in a register."""
        kind, target = "ptr" if self._word_bytes == 4 else "[4 x ptr]", call.args[0].value
        if "va_start" in str(call.callee):
            return [f"store {kind} zeroinitializer, ptr {target}", f"store ptr {_REST}, ptr {target}"]
        if "va_copy" in str(call.callee):
            copy = next(self._names)
            return [f"{copy} = load {kind}, ptr {call.args[1].value}", f"store {kind} {copy}, ptr {target}"]
        return []

    def _rounded_down(self, call: Instruction) -> list[str]:
        """`va_arg` aligns its pointer with a built-in, which the back end cannot give the chip's addresses."""
        self._lines = []
        pointer, (word, mask) = call.args[0].value, call.args[1]
        address = self._let(f"ptrtoint ptr {pointer} to {word}")
        step = self._let(f"sub {word} {self._let(f'and {word} {address}, {mask}')}, {address}")
        return [*self._lines, f"{call.result} = getelementptr i8, ptr {pointer}, {word} {step}"]

    def _matched(self, call: Instruction, target: str, result: str, types: list[str], is_variadic: bool) -> list[str]:
        self._lines = []
        given = [*call.args, *[None] * len(types)]
        passed = [f"{kind} {self._as(kind, each, call)}" for kind, each in zip(types, given, strict=False)]
        if is_variadic:
            self._pack(call.args[len(types) :])
            passed.append(f"ptr {_PACKED}")
        text = f"call {result} {target}({', '.join(passed)})"
        if result == "void":
            self._lines.append(text)
        returned = None if result == "void" else Argument(result, self._let(text))
        if call.result:
            value = self._as(call.type, returned, call) if call.block.function.users[call] else "zeroinitializer"
            self._lines.append(f"{call.result} = select i1 true, {call.type} {value}, {call.type} {value}")
        return [f"{line}, !dbg {call.location}" if call.location else line for line in self._lines]

    def _let(self, instruction: str) -> str:
        self._lines.append(f"{(name := next(self._names))} = {instruction}")
        return name

    def _pack(self, arguments: list[Argument]) -> None:
        """Each takes whole words, and one of 8 bytes lies on a multiple of 8."""
        offset, word = 0, f"i{8 * self._word_bytes}"
        for kind, value in arguments:
            if kind[0] == "i" and self._module.size_of(kind) < self._word_bytes:
                kind, value = word, self._let(f"sext {kind} {value} to {word}")
            offset += -offset % (8 if kind in ("i64", "double") else self._word_bytes)
            self._lines.append(
                f"store {kind} {value}, ptr {self._let(f'getelementptr i8, ptr {_PACKED}, i32 {offset}')}"
            )
            offset += self._module.size_of(kind)
        self.packed_bytes = max(self.packed_bytes or 0, offset + -offset % 8)

    def _as(self, wanted: str, given: Argument | None, call: Instruction) -> str:
        """The value's bits as another type. What is not given is zero."""
        if given and given.type == wanted:
            return given.value
        kinds = (wanted, given.type if given else "void")
        are_words = all(kind == "ptr" or kind[0] == "i" for kind in kinds)
        if not are_words or ("i64" in kinds and self._word_bytes == 4):
            self.garbled.append(call)
        if not given or not all(kind in ("ptr", *_FLOATS) or kind[0] == "i" for kind in kinds):
            return "zeroinitializer"
        wide, narrow = (kind if kind[0] == "i" else f"i{8 * self._module.size_of(kind)}" for kind in kinds[::-1])
        value = self._let(f"{'ptrtoint' if given.type == 'ptr' else 'bitcast'} {given.type} {given.value} to {wide}")
        if wide != narrow:
            value = self._let(f"{'trunc' if int(wide[1:]) > int(narrow[1:]) else 'zext'} {wide} {value} to {narrow}")
        return self._let(f"{'inttoptr' if wanted == 'ptr' else 'bitcast'} {narrow} {value} to {wanted}")
