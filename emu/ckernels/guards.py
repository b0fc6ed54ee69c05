"""Rewrites what would harm the host or never return: the stack, traps, division, calls and endless loops."""

from __future__ import annotations

import re

from emu.ckernels import calls
from emu.ckernels.calls import Service
from emu.ckernels.lines import Lines, words
from emu.ckernels.prelude import ENTER, field
from emu.compiler.flow import Flow
from emu.compiler.ir import NAME, Function, Instruction, integer, leading_type, split
from emu.compiler.program import Program

_HINTS = re.compile(r"llvm\.(?:lifetime|assume|experimental\.noalias|invariant\.end|prefetch)")
_TRAPS = {"llvm.ubsantrap": Service.DIVIDED, "llvm.trap": Service.ABORTED, "llvm.debugtrap": Service.ABORTED}


class Guards:
    def __init__(self, program: Program, function: Function) -> None:
        self._program, self._function = program, function
        self.extents: dict[str, str] = {}
        """The bytes of each local variable, by its name."""

    def insert(self) -> None:
        function, lines = self._function, Lines(self._program)
        frame, self._stack = lines.let("alloca i8"), lines.let(field("stack"))
        self._on_entry = lines.let(f"load i64, ptr {self._stack}")
        if function.name == self._program.entry:
            lines.append(f"call void @emu.c.begin({ENTER}, ptr {frame})")
        else:
            site = next(filter(None, (each.site for each in function)), 0)
            lines.append(f"call void @emu.c.descend({ENTER}, ptr {frame}, i64 {site})")
        function.entry.first.before[:0] = lines
        for instruction in function:
            lines = Lines(self._program)
            if (text := self._replacement(instruction, lines)) is not None:
                instruction.text = f"{instruction.result} = {text}" if instruction.result else text
            instruction.before += lines

    def _replacement(self, instruction: Instruction, lines: Lines) -> str | None:
        opcode = instruction.opcode
        if opcode == "alloca":
            return self._push(instruction, lines)
        if opcode == "call":
            return self._call(instruction, lines)
        if opcode in ("sdiv", "udiv", "srem", "urem") and integer(instruction.args[1].value) is None:
            return _safe_division(instruction, lines)
        if opcode == "ret":
            lines.append(f"store i64 {self._on_entry}, ptr {self._stack}")
        elif opcode == "unreachable":
            lines.append(_fault(Service.UNDEFINED, instruction.site))
        return None

    def _push(self, alloca: Instruction, lines: Lines) -> str:
        nbytes = str(min(self._function.module.size_of(alloca.type), 2**30))
        if alloca.args:
            count = lines.let(f"call i64 @llvm.umin.i64(i64 {lines.word(*alloca.args[0], False)}, i64 {2**30})")
            nbytes = lines.let(f"mul i64 {count}, {nbytes}")
        self.extents[str(alloca.result)] = nbytes
        users = self._function.users.get(alloca, ())
        site = alloca.site if alloca.args else next(filter(None, (each.site for each in users)), alloca.site)
        alignment = max([8, *map(int, re.findall(r", align (\d+)", alloca.text))])
        return f"call ptr @emu.c.push({ENTER}, {words(nbytes, alignment, site)})"

    def _call(self, call: Instruction, lines: Lines) -> str | None:
        callee, values = call.callee or "", [value for _, value in call.args]
        if _HINTS.match(callee):
            return ""
        if callee in _TRAPS:
            return _fault(_TRAPS[callee], call.site)
        if callee.startswith("llvm.stacksave"):
            return f"load ptr, ptr {self._stack}"
        if callee.startswith("llvm.stackrestore"):
            return f"store ptr {values[0]}, ptr {self._stack}"
        if callee == calls.CORE_ID:
            return f"load i32, ptr {lines.let(self._program.field('id'))}"
        if callee in (calls.HOST, calls.WAIT):
            return f"call i64 @emu.c.{callee.removeprefix('emu.')}({ENTER}, {words(*values)})"
        if callee in calls.PRINTS:
            return self._print(call, lines)
        if not callee:  # a constant address
            lines.append(_fault(Service.NO_FUNCTION, call.site))
            return f"freeze {call.type} poison" if call.result else ""
        is_own = any(function.name == callee for function in self._function.module.functions)
        if not (is_own or callee.startswith("%")):
            return None
        target = f'@"{callee}"'
        if not is_own:
            target = lines.let(f"call ptr @emu.c.function({ENTER}, ptr {callee}, i64 {call.site})")
        # What the optimiser found out about the callee is no longer true of it.
        convention = "fastcc " * (" fastcc " in call.text)
        return f"notail call {convention}{call.type} {target}({', '.join(map(' '.join, call.args))})"

    def _print(self, call: Instruction, lines: Lines) -> str:
        """Python gets the stream, the format and the values as an array of words."""
        given = [("i64", "1")] * (call.callee == "printf") + list(call.args)
        self._function.prologue.append(f"{(array := self._program.fresh())} = alloca [{len(given)} x i64]")
        for place, (kind, value) in enumerate(given):
            if kind not in ("double", "ptr", "i64"):
                kind, value = "i64", lines.word(kind, value) if re.fullmatch(r"i\d\d?", kind) else "0"
            lines.append(f"store {kind} {value}, ptr {lines.let(f'getelementptr i64, ptr {array}, i64 {place}')}")
        facts = words(Service.PRINT.value, lines.word("ptr", array), len(given))
        return f"trunc i64 {lines.let(f'call i64 @emu.c.host({ENTER}, {facts})')} to i32"


def poll_in_loops(flow: Flow) -> None:
    """At each edge that leads back, which covers the loops that a goto makes too."""
    places = {block: place for place, block in enumerate(flow.order)}
    for block, place in places.items():
        if any(places[predecessor] >= place for predecessor in flow.predecessors[block]):
            block.first.before.append(f"call void @emu.c.poll({ENTER})")


def plain_header(function: Function) -> str:
    """Without attributes: the optimiser inferred them from code that had no counters and no checks."""
    found = re.match(rf"define (.*?)(\S+|[\[{{].*[\]}}]) (@{NAME})\((.*)", function.header)
    assert found
    kinds = [leading_type(part) for part in split(found[4]) if part != "..."]
    parameters = ", ".join(map(" ".join, zip(kinds, function.parameters, strict=True)))
    kept = "".join(word for word in ("internal ", "fastcc ") if word in found[1])
    return f"define {kept}{found[2]} {found[3]}({parameters}) {{"


def _fault(service: Service, site: int) -> str:
    return f"call void @emu.c.fault_if({ENTER}, i1 true, {words(service.value, site)})"


def _safe_division(division: Instruction, lines: Lines) -> str:
    """The least integer over -1 wraps, where the host's instruction would trap. Zero has been refused before."""
    kind = division.type
    dividend, divisor = (lines.let(f"freeze {kind} {value}") for _, value in division.args)
    traps = lines.let(f"icmp eq {kind} {divisor}, 0")
    if division.opcode.startswith("s"):
        least = lines.let(f"icmp eq {kind} {dividend}, {-(2 ** (int(kind[1:]) - 1))}")
        traps = lines.let(
            f"or i1 {traps}, {lines.let(f'and i1 {least}, ' + lines.let(f'icmp eq {kind} {divisor}, -1'))}"
        )
    return f"{division.opcode} {kind} {dividend}, {lines.let(f'select i1 {traps}, {kind} 1, {kind} {divisor}')}"
