"""From a C function to the program that a core runs: counted first, so that no check costs a cycle."""

from __future__ import annotations

import itertools

from emu.check.endless import stop_endless_loops
from emu.ckernels import calls, clang, promises, undefined
from emu.ckernels.frames import Frame
from emu.ckernels.guards import Guards
from emu.ckernels.intrinsics.source import meanings
from emu.ckernels.layout import FUNCTION_BYTES, packed
from emu.ckernels.lines import Relocation
from emu.ckernels.polling import Polls
from emu.ckernels.prototype import Prototype
from emu.ckernels.translate import Translator
from emu.ckernels.unit import FUNCTION_TABLE, Unit
from emu.compiler import ir
from emu.compiler.foreign import ForeignProgram, linked
from emu.compiler.program import Program
from emu.counter.instrument import AddCounters
from emu.machine.state import CORE


def build(unit: Unit, name: str, checked: bool, entry: str) -> Program:
    source = ir.Module(unit.source(Prototype(unit.functions[name]).entry(entry)))
    source.declare("i64", calls.HOST, "i64, i64, i64", "nomerge")
    undefined.mark_locals(source)
    program = ForeignProgram(entry, CORE, str(source), calls.INTO_THE_CORE)
    module = program.kernel
    defined = module.variables
    for function in module.functions:
        undefined.drop_marks_in_memory(function)
    polls = Polls(program)
    AddCounters(language_is_c=True)(program)
    promises.lower(program, checked)

    layout = unit.layout
    variables = packed((each for each in defined if each.name not in layout.variables), layout.tables.start)
    variables |= layout.variables
    addresses = {name: each.start for name, each in variables.items()}
    addresses |= {name: layout.functions + FUNCTION_BYTES * number for number, name in enumerate(unit.pointed_to)}
    relocate = Relocation(program, addresses)
    extents, numbers = {f"@{name}": str(len(each)) for name, each in variables.items()}, itertools.count()
    stop_endless_loops(program, _may_end_the_core, spared=polls.loops)
    polls.insert(relocate)
    for function in module.functions:
        undefined.lower(relocate, function, checked)
        (frame := Frame(relocate, function, checked)).insert()
        Guards(relocate, unit, function, polls.delays).insert()
        Translator(relocate, layout, function, extents | frame.extents, polls, numbers, checked).translate()
        _relocate_code(function, relocate)
    _relocate_data(program, defined, relocate, addresses, bool(polls.flags))
    program.bodies += meanings(module.rest, lambda source: linked([clang.to_ir(source, {}, unit.board)]))
    return program


def _may_end_the_core(call: ir.Instruction) -> bool:
    if call.callee == calls.HOST:
        return call.args[0].value == str(calls.Service.EXIT.value)
    module = call.block.function.module
    own = next((function for function in module.functions if function.name == call.callee), None)
    return any(each.callee for each in own) if own else (call.callee or "").startswith("%")


def _relocate_code(function: ir.Function, relocate: Relocation) -> None:
    """The optimiser inferred the attributes and the metadata from code that had no counters and no checks."""
    header = function.plain_header()
    is_entry = function.name == relocate.program.entry
    function.header = header if is_entry else ir.with_pointer_type(header, relocate.pointer)
    for instruction in function:
        if instruction.replacement is None:
            instruction.replacement = relocate(instruction.text)
        instruction.replacement = ir.without_metadata(instruction.replacement)


def _relocate_data(
    program: ForeignProgram, variables: list[ir.Variable], relocate: Relocation, addresses: dict[str, int], polls: bool
) -> None:
    """What a variable was becomes its first value, which the loader finds through the entry's table.

    The table has whether the kernel polls and the number of values, and then each one's address, data and bytes.
    """
    module, rows = program.kernel, []
    for variable in variables:
        module.redefine(variable, f"private constant {relocate(variable.value)}")
        if variable.nbytes and not variable.value.endswith((" zeroinitializer", " undef")):
            data = f"ptrtoint (ptr @{variable.name} to i64)"
            rows.append(f"i64 {addresses[variable.name]}, i64 {data}, i64 {variable.nbytes}")
    words = ", ".join([f"i64 {int(polls)}, i64 {len(rows)}", *rows])
    module.to_the_host(relocate.pointer, program.host_layout, hidden=[FUNCTION_TABLE])
    module.append(f'@"{program.entry}.table" = constant [{2 + 3 * len(rows)} x i64] [{words}]')
