"""Names the use of a value that C leaves undefined: a local that was never set, a float that does not fit its
integer, or a shift past the width.

The optimiser works out such values in vain and then chooses another, so making one is no fault. In a checked run each
has a taint that follows it through the arithmetic, to where it is stored, passed on or branched on.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from emu.ckernels import support
from emu.ckernels.lines import Lines, Relocation
from emu.compiler import ir
from emu.compiler.ir import Function, Instruction, integer
from emu.machine.faults import FAULT

UNSET = "emu.unset."
"""This prefix and a type name a pure call, which stands for the value of a local before it is set."""
_MOST_MEMBERS = 16
"""A larger local stays in memory, where the shadow knows its state."""
_SHIFTS = ("shl", "lshr", "ashr")
_CONVERSIONS = ("llvm.fptosi.sat", "llvm.fptoui.sat")
_PACKING = (".insert.", "%bf.")
"""These occur in the name of a step that packs a struct's members into an integer. Some may have no value yet."""
_RAW = FAULT.unset_variable << support.SITE_BITS


def mark_locals(module: ir.Module) -> None:
    """Marks the locals as unset, before optimisation. Every build does, so that checking changes no cycle."""
    numbers = itertools.count()
    for function in module.functions:
        for start in (each for each in function if (each.callee or "").startswith("llvm.lifetime.start")):
            local = function.defs.get(start.args[-1].value)
            if not local or "." in str(local.result):  # the names of Clang's own temporaries have one
                continue
            members = list(itertools.islice(_members(module, local.type, 0), _MOST_MEMBERS + 1))
            for kind, offset in members if len(members) <= _MOST_MEMBERS else ():
                name = f"%unset.{next(numbers)}"
                module.declare(kind, UNSET + kind, "", "speculatable memory(none) nounwind willreturn")
                start.after += [
                    f"{name}.at = getelementptr i8, ptr {local.result}, i32 {offset}",
                    f"{name} = call {kind} @{UNSET}{kind}()",
                    f"store {kind} {name}, ptr {name}.at, align 1",
                ]


def _members(module: ir.Module, kind: str, start: int) -> Iterator[tuple[str, int]]:
    """The numbers and pointers in a value of that type, with their offsets."""
    if kind[0] not in "[{<%":
        yield kind, start
    elif not kind.startswith("%union."):
        for member, offset in module.members(kind):
            yield from _members(module, member, start + offset)


def _is_unset(value: Instruction | None) -> bool:
    return value is not None and (value.callee or "").startswith(UNSET)


def drop_marks_in_memory(function: Function) -> None:
    """Drops the marks of the locals that stayed in memory, which need none. It must run before the counter."""
    for each in list(function):
        if each.opcode == "store" or (each.callee or "").startswith("llvm.memset"):
            value, pointer = (each.args[0], each.args[1]) if each.opcode == "store" else (each.args[1], each.args[0])
            root = function.defs.get(function.root_of(pointer.value))
            if _is_unset(function.defs.get(value.value)) and root and root.opcode == "alloca":
                each.replace([])


def lower(relocate: Relocation, function: Function, checked: bool) -> None:
    """Replaces the marks with values, and in a checked run with checks. It must run after the counter."""
    if checked:
        _Taints(relocate, function).insert()
    for call in filter(_is_unset, function):
        call.replacement = relocate(f"{call.result} = freeze {call.type} zeroinitializer")


def _is_source(instruction: Instruction) -> bool:
    if instruction.opcode in _SHIFTS:
        return integer(instruction.args[1].value) is None
    return (instruction.callee or "").startswith((UNSET, *_CONVERSIONS))


def _is_sink(instruction: Instruction) -> bool:
    if instruction.opcode == "call":
        is_pure = (instruction.callee or "").startswith(("llvm.", "emu.instruction.")) and instruction.result
        return not is_pure
    return instruction.opcode in ("load", "store", "br", "switch", "ret", "alloca")


def _passes_taint_on(instruction: Instruction) -> bool:
    is_packing = instruction.opcode == "insertvalue" or any(word in str(instruction.result) for word in _PACKING)
    return not (_is_sink(instruction) or is_packing)


class _Taints:
    def __init__(self, relocate: Relocation, function: Function) -> None:
        self._relocate, self._function = relocate, function
        self._names: dict[str, str] = {}
        """It maps each value that may be unsound to the name of its taint."""
        pending = list(filter(_is_source, function))
        while pending:
            if (name := str((value := pending.pop()).result)) not in self._names:
                self._names[name] = relocate.program.fresh()
                pending += filter(_passes_taint_on, function.users[value])
        function.module.declare("i64", "llvm.umax.i64", "i64, i64")

    def _of(self, value: str) -> str:
        return self._names.get(value, "0")

    def insert(self) -> None:
        for instruction in (each for block in self._function.blocks.values() for each in block.instructions):
            lines, name = Lines(self._relocate), self._names.get(str(instruction.result))
            if name and instruction.opcode == "phi":
                ways = ", ".join(f"[{self._of(value)}, {label}]" for label, value in instruction.args)
                instruction.after.append(f"{name} = phi i64 {ways}")
            elif name:
                lines.append(f"{name} = add i64 0, {self._taint(instruction, lines)}")
                instruction.after += lines
            elif _is_sink(instruction) and (taint := self._of_operands(instruction, lines)) != "0":
                lines.call(support.use_value, taint, instruction.site)
                instruction.before += lines

    def _either(self, first: str, second: str, lines: Lines) -> str:
        if "0" in (first, second):
            return second if first == "0" else first
        return lines.let(f"call i64 @llvm.umax.i64(i64 {first}, i64 {second})")

    def _of_operands(self, instruction: Instruction, lines: Lines) -> str:
        taint = "0"
        for operand in instruction.operands:
            taint = self._either(taint, self._of(str(operand.result)), lines)
        return taint

    def _choose(self, condition: str, if_true: object, if_false: object, lines: Lines) -> str:
        return lines.let(f"select i1 {lines.let(f'freeze i1 {condition}')}, i64 {if_true}, i64 {if_false}")

    def _taint(self, value: Instruction, lines: Lines) -> str:
        if _is_unset(value):
            return str(_RAW)
        operands = [operand for _, operand in value.args]
        if value.opcode == "select":
            chosen = self._choose(operands[0], self._of(operands[1]), self._of(operands[2]), lines)
            return self._either(self._of(operands[0]), chosen, lines)
        if value.opcode in ("and", "or") and value.type == "i1":  # as && and ||, where one side may decide
            taint = "0"
            for one, other in (operands, operands[::-1]):
                if_true, if_false = (self._of(one), "0") if value.opcode == "and" else ("0", self._of(one))
                taint = self._either(taint, self._choose(other, if_true, if_false, lines), lines)
        else:
            taint = self._of_operands(value, lines)
        if taint != "0" and value.location:  # an unset value gets the line of its first use
            taint = self._choose(lines.let(f"icmp eq i64 {taint}, {_RAW}"), _RAW | value.site, taint, lines)
        if _is_source(value):
            fault = FAULT.wide_shift if value.opcode in _SHIFTS else FAULT.float_too_large
            own = self._choose(_is_defined(value, lines), 0, fault << support.SITE_BITS | value.site, lines)
            taint = self._either(taint, own, lines)
        return taint


def _is_defined(value: Instruction, lines: Lines) -> str:
    bits = int(value.type[1:])
    if value.opcode in _SHIFTS:
        return lines.let(f"icmp ult {value.type} {value.args[1].value}, {bits}")
    kind, number = value.args[0]
    number = number if kind == "double" else lines.let(f"fpext {kind} {number} to double")
    low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1)) if "fptosi" in str(value.callee) else (0, 2**bits)
    above = lines.let(f"fcmp {'oge' if float(low - 1) == low else 'ogt'} double {number}, {low - 1}.0")
    return lines.let(f"and i1 {above}, {lines.let(f'fcmp olt double {number}, {high}.0')}")
