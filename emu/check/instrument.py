"""Puts a check before each load, store and index of a kernel and of its primitives.

It works on LLVM IR, after the counter. So it sees what is touched, by whatever code, and changes no cycle.
"""

from __future__ import annotations

from collections.abc import Iterator

from emu.compiler.ir import Function, Instruction
from emu.compiler.marks import INDEX, TOUCH
from emu.compiler.program import Program, is_symbol_of
from emu.counter import calls
from emu.machine.buffers import check_index, touch
from emu.machine.state import UNCHECKED


def check(program: Program) -> None:
    """What a primitive does is given to the line that called it, for which a site of 0 stands."""
    for module in (program.kernel, program.routines):
        for function in filter(_is_checked, module.functions):
            for instruction in function:
                instruction.before += _checks(program, instruction, instruction.site if module is program.kernel else 0)


def _is_checked(function: Function) -> bool:
    name = function.name
    return not (name.startswith("NRT_") or any(is_symbol_of(each, name) for each in UNCHECKED))


def _checks(program: Program, instruction: Instruction, site: int) -> Iterator[str]:
    if instruction.callee == INDEX:
        yield program.call(check_index, *(value for _, value in instruction.args), site)
    if instruction.callee == TOUCH:
        yield program.call(touch, *(value for _, value in instruction.args), site)
    for pointer, factors, write in _accesses(instruction):
        if _may_be_l2(instruction.block.function, pointer):
            address, nbytes = program.fresh(), factors[0]
            yield f"{address} = ptrtoint ptr {pointer} to i64"
            for factor in factors[1:]:
                yield f"{(product := program.fresh())} = mul i64 {nbytes}, {factor}"
                nbytes = product
            yield program.call(touch, address, nbytes, int(write), site)


def _accesses(instruction: Instruction) -> Iterator[tuple[str, list[str], bool]]:
    """Yields each access of an instruction as its pointer, the factors of its bytes, and whether it writes."""
    if instruction.opcode in ("load", "store") and instruction.type != "ptr":
        write, nbytes = instruction.opcode == "store", instruction.block.function.module.size_of(instruction.type)
        yield instruction.pointer, [str(nbytes)], write
    elif moved := calls.block_move(instruction):
        target, source = instruction.args[:2]
        if moved.reads:
            yield source.value, [moved.length], False
        yield target.value, [moved.length], True
    elif product := calls.product(instruction):
        for index, (pointer, extents) in enumerate(product.operands, 1):
            yield pointer, [str(product.itemsize), *extents], index == len(product.operands)


def _may_be_l2(function: Function, pointer: str) -> bool:
    """It is false for the stack, and for a field of something that was passed by pointer, such as the core."""
    indexed = False
    while (found := function.defs.get(pointer)) and found.opcode == "getelementptr":
        pointer, indexed = found.args[0].value, True
    is_result = pointer in function.parameters[:2] and not indexed
    return not (is_result or pointer.startswith("@") or (found and found.opcode == "alloca"))
