"""The C that an intrinsic needs, at three steps of a build.

1. A source gets a declaration of each intrinsic that it names.
2. One that no source defines is linked to a stand-in, whose call of `emu.instruction.NAME...` the counter prices.
3. After counting, those calls get their meanings.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from emu.ckernels.intrinsics.table import (
    ACCESS,
    COMPOSED,
    INT40,
    REFUSED,
    TABLE,
    X128,
    Intrinsic,
    intrinsics,
    with_those_used,
)
from emu.compiler.marks import MachineInstruction, instruction_of
from emu.errors import EmuError

Compile = Callable[[bytes], str]
"""From C to IR."""

_LANES = Path(__file__).with_name("lanes.h")
_TYPES = {
    "__float2_t": "typedef double __float2_t;",
    X128: "typedef struct { long long __low, __high; } __x128_t;",
    INT40: "#define __int40_t _BitInt(40)",  # a macro, since `unsigned __int40_t` is a type too
    **{
        f"__unaligned_{name}": f"typedef {kind} __attribute__((__aligned__(1))) __unaligned_{name};"
        for name, kind in (("ushort", "unsigned short"), ("uint", "unsigned"), ("llong", "long long"))
    },
    "__unaligned_double": "typedef double __attribute__((__aligned__(1))) __unaligned_double;",
}
_RESERVED_NAME = re.compile(rb"(?<!\w)_[a-z_]\w+")
_REDECLARED = re.compile(r"<intrinsic (\w+)>:\d+:\d+: note: (?:previous|macro)")
_MACRO_REDECLARED = re.compile(r"error: expected identifier or '\('\n(?: .*\n)*<intrinsic (\w+)>")
_DECLARED = re.compile(r"^declare [^@\n]*@(_\w+)\(", re.MULTILINE)
_INSTRUCTION = re.compile(r"emu\.instruction\.[\w.]+")


def declaring(compile_: Compile, text: bytes) -> str:
    """Compiles a source that needs no header for its intrinsics. It may also use their names in its own way."""
    names = {name.decode() for name in _RESERVED_NAME.findall(text)}
    declarations = _declarations(names)
    while True:
        prefix = "".join(
            f'#ifndef {name}\n#line 1 "<intrinsic {name}>"\n{declaration}\n#endif\n'
            for name, declaration in declarations.items()
        )
        try:
            return compile_(prefix.encode() + text)
        except EmuError as error:
            if not (redeclared := _REDECLARED.findall(str(error)) + _MACRO_REDECLARED.findall(str(error))):
                raise
        declarations = {name: each for name, each in declarations.items() if name not in redeclared}


def _declarations(names: set[str]) -> dict[str, str]:
    functions = {}
    for row in (row for name, row in intrinsics().items() if name in names):
        if row.cost == ACCESS:
            functions[row.name] = f"#define {row.name}(pointer) (*({row.meaning} *)(pointer))"
        else:
            # With `double` for `__float2_t`, these hold even if the source has a type of that name.
            types = ", ".join(each.type for each in row.parameters) or "void"
            functions[row.name] = f"{row.result} {row.name}({types});".replace("__float2_t", "double")
    names = names | set(re.findall(r"\w+", " ".join(functions.values())))
    return {name: each for name, each in _TYPES.items() if name in names} | functions


def stand_ins(modules: Sequence[str], compile_: Compile) -> list[str]:
    """The IR, if any is needed, to link after `modules`. Their own definitions come before these."""
    called = {name for module in modules for name in _DECLARED.findall(module)}
    rows = [row for row in with_those_used(called, only_composed=True) if row.cost not in (ACCESS, REFUSED)]
    if not rows:
        return []
    # The cache of machine code is keyed on this IR, and must notice a change of meaning.
    version = hashlib.sha256(TABLE.read_bytes() + _LANES.read_bytes()).hexdigest()
    lines = [f'#ident "{version}"', *_private(rows, _stand_in)]
    for row in (row for row in rows if row.name in called):
        arguments = ", ".join(name for _, name in row.parameters)
        lines.append(f"__attribute__((weak, nodebug)) {row.prototype} {{ return ti{row.name}({arguments}); }}")
    module = compile_("\n".join(lines).encode())
    # Like any instruction, one may run ahead of a branch.
    module = re.sub(r"^(declare .*@emu\.instruction\..*\))", r"\1 speculatable", module, flags=re.MULTILINE)
    return [module.replace("define weak ", "define linkonce ")]


def _private(rows: Sequence[Intrinsic], body: Callable[[Intrinsic], str]) -> list[str]:
    """Static functions named `ti_NAME`, which call each other even where a source has its own `_NAME`.

    They have no lines of their own, so their work is put down to their caller's.
    """
    header = "__attribute__((always_inline, nodebug)) static"
    lines = [f"{header} {row.prototype};" for row in rows]
    lines += [f"{header} {row.prototype} {{ {body(row)} }}" for row in rows]
    names = re.compile(rf"(?<![\w.])(?:{'|'.join(row.name for row in rows)})\b")
    return [names.sub(r"ti\g<0>", line) for line in lines]


def _stand_in(row: Intrinsic) -> str:
    if row.cost == COMPOSED:
        return f"return {row.meaning};"
    halves = (f"{name}.__low, {name}.__high" if kind == X128 else name for kind, name in row.parameters)
    operands = ", ".join(halves)
    body = f"return issue{row.name}({operands});"
    if row.result == X128:
        body = f"long long low = issue{row.name}({operands}); return ({X128}){{low, high{row.name}(low, {operands})}};"
    return "".join(f'{prototype} __asm__("{symbol}"); ' for symbol, prototype in _calls(row)) + body


def _calls(row: Intrinsic) -> list[tuple[str, str]]:
    """The symbol and the prototype of the call that is priced, and of a free one for the high half of a quad.

    They take and give plain numbers, which every data model passes alike.
    """
    plain = {INT40: "long long", X128: "long long"}
    parameters = ", ".join(
        f"long long {name}_low, long long {name}_high" if kind == X128 else f"{plain.get(kind, kind)} {name}"
        for kind, name in row.parameters
    )
    result = f"__attribute__((const)) {plain.get(row.result, row.result)}"
    calls = [(row.instruction.symbol, f"{result} issue{row.name}({parameters})")]
    if row.result == X128:
        high = MachineInstruction(row.name, "", 0, 0)
        calls.append((high.symbol, f"{result} high{row.name}(long long low, {parameters})"))
    return calls


def instructions_in(module: str) -> list[Intrinsic]:
    """Those that the IR calls, in the table's order."""
    names = {each.name for each in map(instruction_of, set(_INSTRUCTION.findall(module))) if each}
    return [row for name, row in intrinsics().items() if name in names]


def meanings(module: str, compile_: Compile) -> list[str]:
    """The IR, if any is needed, that defines the instructions which `module` calls."""
    if not (rows := instructions_in(module)):
        return []
    used = with_those_used([*(row.name for row in rows), "_llto128"])
    lines = [_LANES.read_text(), *_private(used, lambda row: f"return {row.meaning};")]
    return [compile_("\n".join([*lines, *(line for row in rows for line in _definitions(row))]).encode())]


def _definitions(row: Intrinsic) -> Iterable[str]:
    quads = (f"ti_llto128({name}_high, {name}_low)" if kind == X128 else name for kind, name in row.parameters)
    value = f"ti{row.name}({', '.join(quads)})"
    parts = [f"{value}.__low", f"{value}.__high"] if row.result == X128 else [value]
    for (symbol, prototype), part in zip(_calls(row), parts, strict=True):
        yield f'{prototype} __asm__("{symbol}");'
        yield f"__attribute__((always_inline, nodebug)) {prototype} {{ return {part}; }}"


def refusal_of(name: str) -> str | None:
    row = intrinsics().get(name)
    return f"{name} is not supported: {row.meaning}." if row and row.cost == REFUSED else None
