"""Rewrites the calls into the core, and what would harm the host: traps, division, and calls through pointers."""

from __future__ import annotations

from collections.abc import Collection

from emu.ckernels import calls, support
from emu.ckernels.calls import Service
from emu.ckernels.layout import FUNCTION_BYTES
from emu.ckernels.lines import Lines, Relocation
from emu.ckernels.unit import FUNCTION_TABLE, Unit
from emu.compiler.flow import Flow, Loop
from emu.compiler.ir import CORE, Block, Function, Instruction, integer
from emu.compiler.program import LEAVE_IF
from emu.machine.faults import FAULT

_HINTS = ("llvm.assume", "llvm.experimental.noalias", "llvm.invariant.end", "llvm.prefetch", calls.SYNC)
_TRAPS = {"llvm.ubsantrap": FAULT.divided, "llvm.trap": FAULT.aborted, "llvm.debugtrap": FAULT.aborted}


class Guards:
    def __init__(self, relocate: Relocation, unit: Unit, function: Function, delays: Collection[Instruction]) -> None:
        self._delays = delays
        self._relocate, self._program, self._unit, self._function = relocate, relocate.program, unit, function
        self._own = {each.name for each in function.module.functions}

    def insert(self) -> None:
        for instruction in self._function:
            lines = Lines(self._relocate)
            if (text := self._replacement(instruction, lines)) is not None:
                instruction.replacement = f"{instruction.result} = {text}" if instruction.result else text
            instruction.before += lines
        self._stop_if_told(self._function.entry.first)
        flow = Flow(self._function)
        positions = {block: position for position, block in enumerate(flow.order)}
        for block, position in positions.items():  # at each edge that leads back, which covers a goto's loops too
            leads_back = any(positions[predecessor] >= position for predecessor in flow.predecessors[block])
            if leads_back and not _is_counted(flow.loop_of.get(block), block):
                self._stop_if_told(block.first)

    def _stop_if_told(self, instruction: Instruction) -> None:
        """This is how Ctrl-C ends a kernel."""
        lines = Lines(self._relocate)
        stop = lines.let(f"load volatile i64, ptr {lines.let(self._program.field('_stop'))}")
        lines.append(f"call void @{LEAVE_IF}(ptr {CORE}, i1 {lines.let(f'icmp ne i64 {stop}, 0')})")
        instruction.before += lines

    def _replacement(self, instruction: Instruction, lines: Lines) -> str | None:
        opcode = instruction.opcode
        if opcode == "call":
            return self._call(instruction, lines)
        if opcode in ("sdiv", "udiv", "srem", "urem") and integer(instruction.args[1].value) is None:
            return self._safe_division(instruction, lines)
        if opcode == "unreachable":
            lines.call(support.trap, FAULT.unreachable, instruction.site)
        return None

    def _call(self, call: Instruction, lines: Lines) -> str | None:
        callee = call.callee or ""
        if callee.startswith(_HINTS):
            return ""
        if callee in _TRAPS or not callee:  # the second is a call of a constant address
            lines.call(support.trap, _TRAPS.get(callee, FAULT.no_function), call.site)
            return self._relocate(f"freeze {call.type} poison") if call.result else ""
        if callee == calls.CORE_ID:
            return f"load i32, ptr {lines.let(self._program.field('id'))}"
        if call in self._delays:
            return lines.as_result(lines.call(support.host, Service.CLOCK.value, 0, 1), call.type)
        if callee in (calls.HOST, calls.WAIT):
            routine = support.host if callee == calls.HOST else support.wait
            answer = lines.call(routine, *(lines.word(*argument) for argument in call.args))
            return lines.as_result(answer, call.type) if call.result else ""
        if callee not in self._own and not callee.startswith("%"):
            return None
        target = f'@"{callee}"' if callee in self._own else self._function_at(callee, call.site, lines)
        # What the optimiser found out about the callee is no longer true of it.
        convention = "fastcc " if " fastcc " in call.text else ""
        arguments = self._relocate(", ".join(map(" ".join, call.args)))
        return f"notail call {convention}{self._relocate(call.type)} {target}({arguments})"

    def _function_at(self, pointer: str, site: int, lines: Lines) -> str:
        offset = lines.let(f"sub i64 {lines.word('ptr', pointer)}, {self._unit.layout.functions}")
        number = lines.let(f"udiv i64 {offset}, {FUNCTION_BYTES}")
        number = lines.call(support.function_number, number, len(self._unit.pointed_to), site)
        return lines.let(f"load ptr, ptr {lines.let(f'getelementptr ptr, ptr @{FUNCTION_TABLE}, i64 {number}')}")

    def _safe_division(self, division: Instruction, lines: Lines) -> str:
        """The least integer over -1 wraps, where the host's instruction would trap. Zero has been refused before."""
        kind = division.type
        dividend, divisor = (lines.let(self._relocate(f"freeze {kind} {value}")) for _, value in division.args)
        traps = lines.let(f"icmp eq {kind} {divisor}, 0")
        if division.opcode.startswith("s"):
            is_least = lines.let(f"icmp eq {kind} {dividend}, {-(2 ** (int(kind[1:]) - 1))}")
            wraps = lines.let(f"and i1 {is_least}, {lines.let(f'icmp eq {kind} {divisor}, -1')}")
            traps = lines.let(f"or i1 {traps}, {wraps}")
        return f"{division.opcode} {kind} {dividend}, {lines.let(f'select i1 {traps}, {kind} 1, {kind} {divisor}')}"


def _is_counted(loop: Loop | None, header: Block) -> bool:
    """Whether that starts an innermost loop which counts its trips one by one, and so ends by itself."""
    if not loop or loop.header is not header or loop.children or len(loop.latches) > 1:
        return False
    branch = loop.latches[0].instructions[-1]
    tests = [each for each in branch.operands if each.opcode == "icmp" and each.predicate in ("eq", "ne", "slt", "ult")]
    varying = [each for test in tests for each in test.operands if each.block in loop.blocks]
    if len(varying) != 1 or varying[0].opcode != "add" or integer(varying[0].args[1].value) not in (1, -1):
        return False
    return any(
        phi.opcode == "phi" and phi.block is header and varying[0] in phi.operands for phi in varying[0].operands
    )
