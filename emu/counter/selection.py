"""The instructions that TI's compiler would select for one of LLVM's: their units, and the measures that time them."""

from __future__ import annotations

from emu.compiler.ir import Instruction
from emu.compiler.marks import instruction_of
from emu.counter import calls
from emu.counter.addresses import size_of
from emu.counter.work import DataWork
from emu.log.counts import INSTRUCTIONS
from emu.log.loops import Operation

_ROUNDING = ("floor", "ceil", "trunc", "round", "lround", "modf")
"""Functions of the standard library, though the host has an instruction for each."""
_IN_WORDS = {"divide": "the division", "reciprocal": "the division", "special": "the call"}


def select(instruction: Instruction, work: DataWork, is_call: bool) -> list[Operation]:
    """Gives an instruction's operations, of which each feeds the next. Renaming a register takes none.

    `is_call` says that it enters the core, or a function that is not inlined.
    """
    opcode, site = instruction.opcode, instruction.site
    if opcode in ("load", "store"):
        nbytes = size_of(instruction)
        # An access that is not aligned takes both paths to memory. Numba declares no alignment at all.
        is_unaligned = work.language_is_c and instruction.alignment < min(nbytes, 4)
        slots = -(-nbytes // 8) * (2 if is_unaligned else 1)
        kind = "load" if opcode == "load" else "store"
        return [Operation(kind, site, "D", f"{kind}_latency", slots=slots, nbytes=nbytes)]  # type: ignore[arg-type]
    if opcode == "call" and (found := _call(instruction, work, is_call)) is not None:
        return found
    if opcode == "fneg":
        return [_plain("int32", "add", site)]
    if opcode in ("shl", "lshr", "ashr") and instruction.args[1] == ("i64", "32"):
        return []  # a move between the halves of a register pair
    if work.language_is_c and _is_conversion_by_call(instruction):
        return [Operation("call", site, latency="convert_call", name="the conversion to an unsigned or long integer")]
    operations = [_plain(dtype, name, site) for dtype, name in work.arithmetic(instruction)]
    if opcode == "call" and [each.work.partition("_")[2] for each in operations] == ["compare"]:
        operations.append(_plain("int32", "add", site))  # a minimum or a maximum is a test and a move
    return operations


def _call(call: Instruction, work: DataWork, is_call: bool) -> list[Operation] | None:
    """None for what is arithmetic."""
    callee, name = call.callee or "", calls.function_name(call)
    if intrinsic := instruction_of(callee):
        return [Operation("compute", call.site, intrinsic.units, intrinsic.latency, slots=intrinsic.slots)]
    if callee.startswith(calls.OUTSIDE_CALL):
        words = f"the call of {callee.removeprefix(calls.OUTSIDE_CALL)}"
        return [Operation("call", call.site, latency="call_and_return", name=words)]
    if calls.prints(call):
        return []
    if work.language_is_c and name.removesuffix("f") in _ROUNDING:
        return [Operation("call", call.site, latency="convert_call", name=f"the call of {name}")]
    if name in ("fabs", "copysign"):
        return [_plain("int32", "add", call.site)]
    if moved := calls.block_move(call):
        if not moved.inlined_bytes:
            return [Operation("call", call.site, name=f"the call of {name}")]
        slots = -(-moved.inlined_bytes // 8)
        store = Operation("store", call.site, "D", "store_latency", slots=slots)
        return [Operation("load", call.site, "D", "load_latency", slots=slots), store] if moved.reads else [store]
    if is_call or not (calls.operations_of(call) or calls.is_no_work(call)):
        has_name = callee.isidentifier() and not callee.startswith(("_Z", "numba_"))
        return [Operation("call", call.site, name=f"the call of {callee}" if has_name else "the call")]
    return None


def _is_conversion_by_call(instruction: Instruction) -> bool:
    name = calls.function_name(instruction) if instruction.opcode == "call" else instruction.opcode
    return name == "fptoui" or (name == "fptosi" and instruction.type == "i64")


def _plain(dtype: str, name: str, site: int) -> Operation:
    if name not in INSTRUCTIONS:
        words = f"the call of {name}{'f' if dtype == 'fp32' else ''}"
        return Operation("call", site, latency=f"{dtype}_{name}_call", name=_IN_WORDS.get(name, words))
    timed = "int16" if dtype == "int8" else dtype  # a register holds a byte as a wider number
    return Operation("compute", site, "M" if name == "multiply" else "LS", f"{timed}_{name}_latency", f"{dtype}_{name}")
