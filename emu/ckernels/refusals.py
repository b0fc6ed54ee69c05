"""What a kernel may not hold, since it could be neither counted nor kept from the host's memory."""

from __future__ import annotations

import re

from emu.ckernels.calls import CORE_ID, INTO_THE_CORE
from emu.ckernels.intrinsics.source import refusal_of
from emu.compiler import foreign, ir
from emu.counter import hints
from emu.counter.calls import operations_named
from emu.errors import EmuError
from emu.log import sites

_IN_CODE = {
    r"\b(?:call|callbr)\b[^@%]* asm ": "Assembly is not supported. Write it in C",
    r"<(?:vscale x )?\d+ x ": "Vector types are not supported. Write a plain loop, which is priced as vectorised",
    r"\b(?:atomicrmw|cmpxchg|load atomic|store atomic)\b": "Atomics are not supported. Use a barrier",
    r"@llvm\.va_|= va_arg ": "A function with `...` is not supported. Pass an array",
    r"\b(?:indirectbr|blockaddress)\b": "A computed goto is not supported. Use a switch",
    r"(?<![%@.\w])fp128\b|= [su](?:div|rem) i128": "128-bit arithmetic is not supported. Use long long",
    r"@llvm\.(?:aarch64|eh|read|write|frameaddress|returnaddress)": "This built-in is not supported. Remove it",
}
_OUTSIDE_CODE = {
    r"^module asm": "Assembly is not supported. Write it in C.",
    r"^@[^\"\n]*\bthread_local\b": "Thread-local variables are not supported. Each core has its own globals anyway.",
    r"^@llvm\.global_[cd]tors": "Constructors and destructors are not supported. Call them from the kernel.",
    r"^@[^\"\n]*\b(?:alias|ifunc) ": "An alias of a symbol is not supported. Use its own name.",
}
_UNDEFINED = re.compile(rf"^@({ir.NAME}) = extern(?:al|_weak) |^declare [^@\n]*@({ir.NAME})\(", re.MULTILINE)
_HALF_ROUTINES = ("__extendhfsf2", "__truncsfhf2", "__truncdfhf2")


class Undefined(EmuError):
    """Its message is about the first of the names that nothing defines."""

    def __init__(self, refusals: dict[str, str]) -> None:
        super().__init__(refusals)
        self.refusals = refusals
        """By name."""

    def __str__(self) -> str:
        return next(iter(self.refusals.values()))


def enforce(module: ir.Module) -> None:
    for pattern, message in _OUTSIDE_CODE.items():
        if re.search(pattern, module.rest, re.MULTILINE):
            raise EmuError(message)
    instructions = [instruction for function in module.functions for instruction in function]
    refused = re.compile("|".join(_IN_CODE))
    for instruction in instructions:
        if refused.search(instruction.text):
            message = next(said for pattern, said in _IN_CODE.items() if re.search(pattern, instruction.text))
            raise _refusal(f"{message}.", instruction)
    in_half = next((each for each in instructions if re.search(r"(?<![%@.\w])half\b", each.text)), None)
    if in_half and not all(map(foreign.has_symbol, _HALF_ROUTINES)):
        raise _refusal("fp16 in C needs the libgcc of GCC 12 or later. Install it, or compute in float.", in_half)
    undefined = {}
    for found in _UNDEFINED.finditer(module.rest):
        name = found[1] or found[2]
        if not name.startswith(("llvm.", "emu.instruction.", hints.PREFIX)) and name not in (*INTO_THE_CORE, CORE_ID):
            try:
                _require_mathematical(name, instructions)
            except EmuError as refusal:
                undefined[name] = str(refusal)
        elif name in INTO_THE_CORE and re.search(rf"@{name}[^-\w$.(]", str(module)):
            raise EmuError(f"A pointer to {name} is not supported. Call it from a function of your own.")
    if undefined:
        raise Undefined(undefined)


def _require_mathematical(name: str, instructions: list[ir.Instruction]) -> None:
    named = re.compile(rf"@{re.escape(name)}(?![-\w$.])")
    users = [each for each in instructions if named.search(each.text)]
    calls = [each for each in users if each.callee == name]
    on_floats = all(each.args[:1] and each.args[0].type in ("float", "double") for each in calls)
    by_value = not any(argument.type == "ptr" for each in calls for argument in each.args)
    mathematical = re.fullmatch(r"\w+", name) and operations_named(name) and foreign.has_symbol(name)
    if not (mathematical and on_floats and by_value):
        raise _refusal(
            refusal_of(name)
            or f"{name} is defined nowhere. Add the source that defines it, or its library's folder with -L or "
            "libraries=. A kernel has only the dialect, the maths library and the small C library of "
            "docs/c-kernels.md, and no registers.",
            next(iter(users), None),
        )


def _refusal(message: str, instruction: ir.Instruction | None) -> EmuError:
    site = instruction and sites.decode(instruction.site)
    return EmuError(f"{message}\n  {site.quote()}" if site else message)
