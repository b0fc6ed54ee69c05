"""What a kernel may not hold, since it could be neither counted nor kept from the host's memory."""

from __future__ import annotations

import re
from collections.abc import Iterator

from emu.ckernels.intrinsics.source import refusal_of
from emu.ckernels.toolchain import unsupported
from emu.ckernels.toolchain.unsupported import ASSEMBLY, Lack
from emu.compiler import foreign, ir
from emu.counter.calls import operations_named
from emu.errors import EmuError
from emu.log import sites

_IN_CODE = {
    r"\b(?:call|callbr)\b[^@%]* asm ": ASSEMBLY,
    r"<(?:vscale x )?\d+ x ": "Vector types are not supported. Write a plain loop, which is priced as vectorised.",
    r"\b(?:atomicrmw|cmpxchg|load atomic|store atomic)\b": "Atomics are not supported. Use a barrier or a semaphore.",
    r"\b(?:indirectbr|blockaddress)\b": "A computed goto is not supported. Use a switch.",
    r"(?<![%@.\w])fp128\b|= [su](?:div|rem) i128": "128-bit arithmetic is not supported. Use long long.",
    r"@llvm\.(?:aarch64|riscv|eh|read|write|frameaddress|returnaddress)": "This built-in is not supported. Remove it.",
}
_OUTSIDE_CODE = {
    r"^module asm": ASSEMBLY,
    r"^@[^\"\n]*\bthread_local\b": "Thread-local variables are not supported. Each core has its own globals anyway.",
    r"^@llvm\.global_[cd]tors": "Constructors and destructors are not supported. Call them from the kernel.",
    r"^@[^\"\n]*\b(?:alias|ifunc) ": "An alias of a symbol is not supported. Use its own name.",
}
_HALF_ROUTINES = ("__extendhfsf2", "__truncsfhf2", "__truncdfhf2")
_MOST_NAMES = 20
_NOWHERE = "is defined nowhere."
_REMEDY = (
    "Add the source that defines it, or its library's folder with -L or libraries=. docs/c.md lists what emu "
    "has by itself."
)


class Undefined(EmuError):
    """Nothing defines these names, which a library may yet do."""

    def __init__(self, refusals: dict[str, str]) -> None:
        super().__init__(refusals)
        self.refusals = refusals
        """It maps each undefined name to its refusal."""

    def __str__(self) -> str:
        lines = list(self.refusals.values())[:_MOST_NAMES]
        if others := list(self.refusals)[_MOST_NAMES:]:
            lines.append(f"Nor are these: {', '.join(others)}.")
        return "\n".join(lines).replace(_NOWHERE, f"{_NOWHERE} {_REMEDY}", 1)


def enforce(module: ir.Module) -> None:
    instructions = [instruction for function in module.functions for instruction in function]
    undefined = dict(_undefined(module, instructions))
    of_systems = [lack for name, site in undefined.items() if (lack := unsupported.of_name(name, site))]
    unsupported.refuse([*_lacks(module, instructions), *of_systems])
    if undefined:
        raise Undefined(
            {
                name: unsupported.described([Lack(refusal_of(name) or f"{name} {_NOWHERE}", site)])
                for name, site in undefined.items()
            }
        )


def _lacks(module: ir.Module, instructions: list[ir.Instruction]) -> Iterator[Lack]:
    for pattern, message in _OUTSIDE_CODE.items():
        if re.search(pattern, module.rest, re.MULTILINE):
            yield Lack(message, None)
    refused = re.compile("|".join(_IN_CODE))
    for each in instructions:
        if refused.search(each.text):
            message = next(said for pattern, said in _IN_CODE.items() if re.search(pattern, each.text))
            yield Lack(message, sites.decode(each.site))
    in_half = next((each for each in instructions if re.search(r"(?<![%@.\w])half\b", each.text)), None)
    if in_half and not all(map(foreign.has_symbol, _HALF_ROUTINES)):
        message = "fp16 in C needs the libgcc of GCC 12 or later. Install it, or compute in float."
        yield Lack(message, sites.decode(in_half.site))


def _undefined(module: ir.Module, instructions: list[ir.Instruction]) -> Iterator[tuple[str, sites.Site | None]]:
    """Yields each undefined name with its first use. A kernel may call the host's functions of mathematics."""
    for name in ir.undefined_in(module.rest):
        if not name.startswith(("llvm.", "emu.")):
            named = re.compile(rf"@{re.escape(name)}(?![-\w$.])")
            users = [each for each in instructions if name in each.text and named.search(each.text)]
            if not _is_mathematical(name, [each for each in users if each.callee == name]):
                yield name, sites.decode(users[0].site) if users else None


def _is_mathematical(name: str, calls: list[ir.Instruction]) -> bool:
    on_floats = all(each.args[:1] and each.args[0].type in ("float", "double") for each in calls)
    by_value = not any(argument.type == "ptr" for each in calls for argument in each.args)
    return (
        bool(re.fullmatch(r"\w+", name) and operations_named(name) and foreign.has_symbol(name))
        and on_floats
        and by_value
    )
