"""A library's IR for one map of memory: its functions, and the addresses of its globals."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from emu.ckernels import clang, refusals
from emu.ckernels.addresses import HEAP_BYTES, PRIVATE_BYTES, STACK_BYTES, Map
from emu.ckernels.calls import PACKED, Service
from emu.ckernels.intrinsics.source import stand_ins
from emu.compiler import foreign, ir
from emu.counter.calls import operations_named
from emu.errors import EmuError
from emu.values.units import exact_bytes

SYMBOL = re.compile(rf'c"[^"]*"|@({ir.NAME})')
"""Its group is a global's or a function's name, and is empty in a string."""
_GLOBAL = re.compile(rf"^@({ir.NAME}) = [\w() ]*?\b(global|constant) (.*)", re.MULTILINE)
_EXPORTED = re.compile(r"^define (?!internal)[^@\n]*@(\w+)\(", re.MULTILINE)
_SPARE_BYTES = 2**20
"""For the tables that the optimiser makes."""


class Global(NamedTuple):
    name: str
    definition: str
    """The whole line."""
    constant: bool
    value: str
    """With its type before it."""
    nbytes: int
    alignment: int
    address: int = 0


def placed(module: ir.Module, start: int, known: Mapping[str, Global]) -> dict[str, Global]:
    """Those that are `known` keep their addresses, and the others follow `start`."""
    found = {}
    for line in _GLOBAL.finditer(module.rest):
        name, (value, *rest) = line[1], ir.split(line[3])
        if not name.startswith(("llvm.", "emu.")):
            nbytes = module.size_of(ir.leading_type(value))
            alignment = max([8, *(int(part[6:]) for part in rest if part.startswith("align "))])
            address = known[name].address if name in known else start + -start % alignment
            found[name] = Global(name, line[0], line[2] == "constant", value, nbytes, alignment, address)
            start = max(start, address + nbytes)
    return found


@lru_cache(maxsize=16)
def _dialect(addresses: Map) -> str:
    macros = addresses.macros() | {service.name: service.value for service in Service} | {"PACKED": PACKED}
    text = clang.to_ir(f'#include "{clang.DIALECT}"'.encode(), macros)
    return text.replace("define weak ", "define linkonce ")  # then the linker takes only those that are used


def _with_wrappers(text: str) -> str:
    """A pointer to a function of the maths library leads to one of the kernel's own, in which the call is counted."""
    for result, name, parameters in re.findall(r"^declare [^@\n]*?(\w+) @(\w+)\((.*)", text, re.MULTILINE):
        text, pointers = re.subn(rf"(?<=ptr )@{name}(?![-\w$.(])", f"@{name}.wrapped", text)
        if pointers:
            passed = ", ".join(f"{ir.leading_type(part)} %a{place}" for place, part in enumerate(ir.split(parameters)))
            text += f"define internal {result} @{name}.wrapped({passed}) {{\nstart:\n"
            text += f"  %value = call {result} @{name}({passed})\n  ret {result} %value\n}}\n"
    return text


class Unit:
    """All its functions agree on where its globals lie, so that one can leave a value for another."""

    def __init__(self, sources: Sequence[bytes], macros: Mapping[str, object], addresses: Map) -> None:
        self.map = addresses
        macros = {**addresses.macros(), **macros}
        texts = [clang.to_ir(source, macros) for source in sources]
        if own := [name for text in texts for name in _EXPORTED.findall(text) if operations_named(name)]:
            texts = [clang.to_ir(source, macros, own) for source in sources]
        texts += stand_ins(texts, lambda source: clang.to_ir(source, {}))
        try:
            text = foreign.linked([*texts, _dialect(addresses)])
        except foreign.LinkError as error:
            raise EmuError(f"The C sources do not link: {error} Define each name once, or make it static.") from None
        self.digest = hashlib.sha256(f"{addresses}{text}".encode()).hexdigest()[:32]
        module = ir.Module(re.sub(r"^define (?:linkonce|weak) ", "define internal ", text, flags=re.M))
        refusals.enforce(module)
        self.module = module = ir.Module(_with_wrappers(str(module)))
        module.name_sites()
        self.functions = {function.name: function for function in module.functions}
        self.exported = [name for name, function in self.functions.items() if " internal " not in function.header]

        start = addresses.private + STACK_BYTES
        self.globals = placed(module, start, {})
        self.globals_end = max((each.address + each.nbytes for each in self.globals.values()), default=start)
        self.globals_bytes = self.globals_end - start
        self.heap = self.globals_end + -self.globals_end % 64 + _SPARE_BYTES
        self.private_bytes = self.heap - addresses.private + HEAP_BYTES
        if self.private_bytes > PRIVATE_BYTES:
            raise EmuError(
                f"The globals take {exact_bytes(self.globals_bytes)} on each core, which is more than emu keeps. "
                "Pass large arrays as arguments, or put them at addresses in DDR."
            )
        self.pointed_to = self._pointed_to()
        """The functions whose addresses are taken, in the order of their numbers."""

    def _pointed_to(self) -> list[str]:
        texts = [each.value for each in self.globals.values()]
        texts += [re.sub(rf"@{ir.NAME}\(", "", each.text) for function in self.module.functions for each in function]
        return sorted({name for text in texts for name in SYMBOL.findall(text) if name} - self.globals.keys())

    def source(self, entry: str) -> str:
        """With that function added. No global is the optimiser's to drop or to fold, as other functions share it."""
        text = str(self.module)
        for each in self.globals.values():
            kind = "constant" if each.constant else "global"
            text = text.replace(each.definition, f"@{each.name} = {kind} {each.value}, align {each.alignment}", 1)
        table = ", ".join(f"ptr @{name}" for name in self.pointed_to)
        return f"{text}\n@emu.functions = constant [{len(self.pointed_to)} x ptr] [{table}]\n{entry}"
