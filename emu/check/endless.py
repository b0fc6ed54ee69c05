"""Makes a fault of a loop that nothing can end, after two trips. It serves both languages, checked or not."""

from __future__ import annotations

from collections.abc import Callable, Collection

from emu.compiler.flow import Flow, Loop
from emu.compiler.ir import Block, Instruction
from emu.compiler.program import Program
from emu.counter.calls import block_move
from emu.machine.services import endless

_HARMLESS_CALLS = ("llvm.", "emu.index", "emu.wrap", "emu.hint.")


def stop_endless_loops(
    program: Program, may_end: Callable[[Instruction], bool] = lambda call: False, spared: Collection[Block] = ()
) -> None:
    """`may_end` tells the calls that need not return. `spared` are the headers of loops that are watched otherwise."""
    for function in program.kernel.functions:
        flow = Flow(function)
        waiting = {outer for header in spared if header in flow.loop_of for outer in flow.loop_of[header].outwards()}
        for loop in flow.loops:
            if loop not in waiting and (last := _never_ends(flow, loop, may_end)):
                trips, more, flag = program.fresh(), program.fresh(), program.fresh()
                function.prologue.append(f"{flag} = alloca i64")
                for block in set(flow.predecessors[loop.header]) - loop.blocks:
                    block.instructions[-1].before.append(f"store i64 0, ptr {flag}")
                test = [f"{trips} = load i64, ptr {flag}", program.call(endless, trips, last.site)]
                loop.header.first.before += [*test, f"{more} = add i64 {trips}, 1", f"store i64 {more}, ptr {flag}"]


def _never_ends(flow: Flow, loop: Loop, may_end: Callable[[Instruction], bool]) -> Instruction | None:
    """Gives the branch to blame if each trip tries each exit, on conditions that only the first trip changes."""
    exits = [block.instructions[-1] for block in flow.order if block in loop.blocks and loop.leaves_at(block)]
    body = flow.instructions_of(loop)
    memory_changes = any(map(_may_write, body))
    seen, pending = set(exits), list(exits)
    while pending:
        instruction = pending.pop()
        is_read = instruction.opcode == "load" and (memory_changes or instruction.is_volatile)
        operands = {each for each in instruction.operands if each.block in loop.blocks}
        is_carried = instruction.opcode == "phi" and (
            operands or instruction.block is not loop.header or loop.latches[1:]
        )
        if is_read or is_carried or (instruction.opcode == "call" and _may_write(instruction)):
            return None
        operands -= seen
        seen |= operands
        pending += operands
    if any(not flow.dominates(each.block, latch) for each in exits for latch in loop.latches):
        return None
    return None if any(each.opcode == "call" and may_end(each) for each in body) else (exits or body[-1:])[0]


def _may_write(instruction: Instruction) -> bool:
    if instruction.opcode == "call":
        return bool(block_move(instruction)) or not (instruction.callee or "").startswith(_HARMLESS_CALLS)
    return instruction.opcode in ("store", "atomicrmw", "cmpxchg")
