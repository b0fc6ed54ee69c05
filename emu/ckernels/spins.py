"""Finds the loops that only another core could end. Cores run in turn here, so such a loop would never end."""

from __future__ import annotations

from emu.ckernels import calls
from emu.ckernels.roots import root_of
from emu.ckernels.translate import pointer_of
from emu.compiler.flow import Loop
from emu.compiler.ir import Instruction
from emu.counter.calls import block_move


def only_waits(loop: Loop) -> bool:
    instructions = [instruction for block in loop.blocks for instruction in block.instructions]
    if any(map(_may_do_anything, instructions)):
        return False
    stores = [each for each in instructions if each.opcode == "store"]
    pending = [block.instructions[-1] for block in loop.blocks if not loop.blocks.issuperset(block.successors)]
    if not pending:
        return not stores and not any(each.callee in calls.INTO_THE_CORE for each in instructions)
    steering: set[Instruction] = set()
    while pending:
        if (instruction := pending.pop()) not in steering and instruction.block in loop.blocks:
            steering.add(instruction)
            pending += instruction.operands
    if any(each.opcode == "phi" or each.callee in calls.INTO_THE_CORE for each in steering):
        return False
    loads = [each for each in steering if each.opcode == "load"]
    if not loads:  # a way out that only some trips test may still be taken
        return not stores and not any(each.opcode == "phi" for each in instructions)
    return not any(_may_change(store, load) for store in stores for load in loads)


def _may_do_anything(instruction: Instruction) -> bool:
    if (callee := instruction.callee) == calls.HOST:
        return instruction.args[0].value != str(calls.Service.CLOCK.value)
    if callee is None or callee in (*calls.PRINTS, calls.CORE_ID):
        return False
    is_own = any(function.name == callee for function in instruction.block.function.module.functions)
    return is_own or callee.startswith(("%", "emu.")) or not callee or bool(block_move(instruction))


def _may_change(store: Instruction, load: Instruction) -> bool:
    """A flag is volatile, and what a kernel stores to while it waits is taken to be something else."""
    if " volatile " not in load.text:
        return True
    roots = [root_of(each.block.function, pointer_of(each)) for each in (store, load)]
    return roots[0] == roots[1]
