"""A library's IR for one map of memory: its functions, and the addresses of its globals."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from emu.ckernels import clang, refusals
from emu.ckernels.addresses import Map
from emu.ckernels.calls import PACKED, Service
from emu.ckernels.intrinsics.source import stand_ins
from emu.ckernels.layout import off_the_map
from emu.compiler import foreign, ir
from emu.counter.calls import operations_named
from emu.errors import EmuError

FUNCTION_TABLE = "emu.functions"
"""The functions whose addresses are taken, by their numbers."""
_EXPORTED = re.compile(r"^define (?!internal)[^@\n]*@(\w+)\(", re.MULTILINE)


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

        self.pointer_bytes, self.padding_bytes = module.size_of("ptr"), module.longest_padding()
        self.layout = off_the_map(module.variables, addresses)
        texts = [each.value for each in module.variables] + [each.text for code in module.functions for each in code]
        self.pointed_to = sorted(
            {name for text in texts for name in ir.symbols_in(text)} - self.layout.variables.keys()
        )
        """The functions whose addresses are taken, in the order of their numbers."""

    def source(self, entry: str) -> str:
        """With that function added. No global is the optimiser's to drop or to fold, as other functions share it."""
        text = str(self.module)
        for each in self.module.variables:
            kind, alignment = "constant" if each.constant else "global", max(each.alignment, 8)
            text = text.replace(each.definition, f"@{each.name} = {kind} {each.value}, align {alignment}", 1)
        table = ", ".join(f"ptr @{name}" for name in self.pointed_to)
        return f"{text}\n@{FUNCTION_TABLE} = constant [{len(self.pointed_to)} x ptr] [{table}]\n{entry}"
