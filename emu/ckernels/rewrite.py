"""From a C function to the program that a core runs: counted first, so that no check costs a cycle."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import Any

from emu.ckernels import calls, clang, pragmas, prelude, spins
from emu.ckernels.addresses import FUNCTION_BYTES
from emu.ckernels.guards import Guards, plain_header, poll_in_loops
from emu.ckernels.hoist import FastCopy
from emu.ckernels.intrinsics.source import meanings
from emu.ckernels.lines import METADATA, Lines
from emu.ckernels.prototype import Prototype
from emu.ckernels.translate import Translator
from emu.ckernels.unit import SYMBOL, Global, Unit, placed
from emu.compiler.flow import Flow
from emu.compiler.foreign import ForeignProgram, linked
from emu.compiler.ir import Function
from emu.compiler.program import Program
from emu.counter.instrument import AddCounters
from emu.machine.state import CORE


def build(unit: Unit, name: str, checked: bool, stub: Any, entry: str) -> Program:
    source = unit.source(Prototype(unit.functions[name]).entry(entry))
    program = ForeignProgram(stub, entry, CORE, source, calls.INTO_THE_CORE)
    variables = placed(program.kernel, unit.globals_end, unit.globals)
    AddCounters(language_is_c=True)(program)
    pragmas.lower(program, checked)
    extents, numbers = {f"@{each.name}": str(each.nbytes) for each in variables.values()}, itertools.count()
    for function in program.kernel.functions:
        _rewrite(program, function, extents, numbers, checked)
    _relocate(program, unit, variables)
    prelude.add_to(program, unit)
    program.kernel.append(spins.WATCHER)
    program.bodies += meanings(program.kernel.rest, lambda source: linked([clang.to_ir(source, {})]))
    return program


def _rewrite(
    program: Program, function: Function, extents: dict[str, str], numbers: Iterator[int], checked: bool
) -> None:
    flow, guards = Flow(function), Guards(program, function)
    for loop in flow.loops:
        spins.watch(program, flow, loop)
    function.header = plain_header(function)
    function.prologue += prelude.prologue(program)
    guards.insert()
    translator = Translator(program, function, extents | guards.extents, numbers, checked)
    for loop in flow.loops:
        translator.note_parameter_reads(loop)
    copies = [FastCopy(program, translator, flow, loop) for loop in flow.loops if not checked]
    streams = {access: None for copy in copies for access in copy.streams}
    for instruction in function:
        if instruction not in streams:
            translator.translate(instruction)
    for copy in copies:
        copy.insert()
    for access in streams:
        translator.translate(access)
    poll_in_loops(flow)


def _relocate(program: Program, unit: Unit, variables: dict[str, Global]) -> None:
    """Puts device addresses in the place of symbols. What a global was becomes the image that the entry copies."""
    addresses = {name: each.address for name, each in variables.items()}
    addresses |= {name: unit.map.functions + FUNCTION_BYTES * place for place, name in enumerate(unit.pointed_to)}

    def address(symbol: re.Match[str]) -> str:
        is_called = symbol.string.startswith("(", symbol.end())
        return (
            f"inttoptr (i64 {addresses[symbol[1]]} to ptr)" if symbol[1] in addresses and not is_called else symbol[0]
        )

    def relocated(line: str) -> str:
        return SYMBOL.sub(address, METADATA.sub("", line))

    module, lines = program.kernel, Lines(program)
    module.rest = module.rest.replace("@emu.functions = ", "@emu.functions = internal ").replace(
        "internal dso_local", "internal"
    )
    fresh = lines.let(f"load i64, ptr {lines.let(prelude.field('fresh'))}")
    for name, each in variables.items():
        module.rest = module.rest.replace(each.definition, f"@{name} = private constant {relocated(each.value)}", 1)
        if not each.value.endswith((" zeroinitializer", " undef")):
            nbytes = lines.let(f"mul i64 {each.nbytes}, {fresh if name in unit.globals else 1}")
            host = lines.let(f"getelementptr i8, ptr %emu.private_host, i64 {each.address - unit.map.private}")
            lines.append(f"call void @llvm.memcpy.p0.p0.i64(ptr {host}, ptr @{name}, i64 {nbytes}, i1 0)")
    for function in module.functions:
        for instruction in function:
            instruction.text = relocated(instruction.text)
            instruction.before, instruction.after = (
                [*map(relocated, instruction.before)],
                [*map(relocated, instruction.after)],
            )
        if function.name == program.entry:
            function.prologue += lines
