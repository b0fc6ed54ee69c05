"""A library's IR for one map of memory: its functions, and the addresses of its globals."""

from __future__ import annotations

import hashlib
import re

from emu.ckernels.addresses import Map
from emu.ckernels.calls import HOST
from emu.ckernels.layout import laid_out
from emu.ckernels.linking import link
from emu.ckernels.project import Project
from emu.ckernels.toolchain.linker import STACK
from emu.compiler import ir
from emu.compiler.flow import Flow

FUNCTION_TABLE = "emu.functions"
"""The functions whose addresses are taken, by their numbers."""


def _with_wrappers(text: str) -> str:
    """A pointer to a function of the maths library leads to one of the kernel's own, in which the call is counted."""
    pointed_to = set(ir.symbols_in(text))
    for result, name, parameters in re.findall(r"^declare [^@\n]*?(\w+) @(\w+)\((.*)", text, re.MULTILINE):
        if name in pointed_to:
            text = ir.with_symbols(text, {name: f"@{name}.wrapped"})
            passed = ", ".join(f"{ir.leading_type(part)} %a{n}" for n, part in enumerate(ir.split(parameters)))
            text += f"define internal {result} @{name}.wrapped({passed}) {{\nstart:\n"
            text += f"  %value = call {result} @{name}({passed})\n  ret {result} %value\n}}\n"
    return text


class Unit:
    """A linked program. Its functions agree on where its globals lie, so one can leave a value for another."""

    def __init__(self, project: Project, addresses: Map, with_own_stacks: bool = False) -> None:
        """`with_own_stacks` gives each core a stack outside the chip's map, wherever the linker would put it."""
        self.map, self.board = addresses, project.board
        text, self.placement, self.warnings = link(project, addresses)
        self.module = module = ir.Module(_with_wrappers(text))
        module.declare("i64", HOST, "i64, i64, i64")
        module.name_sites()
        self.functions = {function.name: function for function in module.functions}
        self.exported = [name for name, function in self.functions.items() if " internal " not in function.header]

        self.pointer_bytes, self.padding_bytes = module.size_of("ptr"), module.longest_padding()
        on_chip = dict(self.placement.ranges) if self.placement else {}
        if with_own_stacks:
            del on_chip[STACK]
        self.layout = laid_out(module.variables, addresses, on_chip)
        self.digest = hashlib.sha256(f"{addresses._replace(clock_hz=0)}{self.layout}{text}".encode()).hexdigest()[:32]
        texts = [each.value for each in module.variables] + [each.text for code in module.functions for each in code]
        self.pointed_to = sorted(
            {name for text in texts for name in ir.symbols_in(text)} - self.layout.variables.keys()
        )
        """The functions whose addresses are taken, in the order of their numbers."""

    def sites_without_exit(self) -> set[int]:
        """The lines inside loops that are written with no way out, such as `while (1)`."""
        loops = [(flow, loop) for flow in map(Flow, self.module.functions) for loop in flow.loops]
        return {each.site for flow, loop in loops if not loop.has_exit for each in flow.instructions_of(loop)}

    def source(self, entry: str) -> str:
        """Gives the IR with `entry` added. Other functions share the globals, so the optimiser may not fold them."""
        text = str(self.module)
        for each in self.module.variables:
            alignment = each.alignment if each.section else max(each.alignment, 8)  # as the layout has them
            text = text.replace(each.definition, each._replace(linkage="", alignment=alignment).line, 1)
        table = ", ".join(f"ptr @{name}" for name in self.pointed_to)
        return f"{text}\n@{FUNCTION_TABLE} = constant [{len(self.pointed_to)} x ptr] [{table}]\n{entry}"
