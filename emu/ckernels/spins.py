"""Stops the loops that only another core could end. Cores run in turn here, so such a loop would never end.

A loop that may be one is watched as it runs: it spins if all that steers it goes round the same cycle many times.
"""

from __future__ import annotations

import re

from emu.ckernels import calls
from emu.ckernels.lines import Lines
from emu.ckernels.prelude import ENTER
from emu.ckernels.roots import root_of
from emu.ckernels.translate import pointer_of
from emu.compiler.flow import Flow, Loop
from emu.compiler.ir import Instruction
from emu.compiler.program import Program
from emu.counter.calls import block_move

_FLOAT_BITS = {"half": "i16", "float": "i32", "double": "i64"}
_ROUNDS = 2**16
_FIELDS = ("trip", "anchor", "round", "last_round", "rounds", "trips")

WATCHER = f"""
    define internal void @emu.c.mix(ptr %hash, i64 %value) alwaysinline {{
      %old = load i64, ptr %hash
      %scaled = mul i64 %old, 6364136223846793005
      %new = add i64 %scaled, %value
      store i64 %new, ptr %hash
      ret void
    }}
    define internal void @emu.c.spin({ENTER}, ptr %state, i64 %site) alwaysinline {{
      {" ".join(f"%{name}.at = getelementptr i64, ptr %state, i64 {place}" for place, name in enumerate(_FIELDS))}
      %trip = load i64, ptr %trip.at
      store i64 0, ptr %trip.at
      call void @emu.c.mix(ptr %round.at, i64 %trip)
      {" ".join(f"%{name} = load i64, ptr %{name}.at" for name in _FIELDS[1:])}
      %next = add i64 %trips, 1
      store i64 %next, ptr %trips.at
      %common = and i64 %trips, %next
      %doubled = icmp eq i64 %common, 0
      %new_anchor = select i1 %doubled, i64 %trip, i64 %anchor
      store i64 %new_anchor, ptr %anchor.at
      %closed = icmp eq i64 %trip, %anchor
      br i1 %closed, label %compare, label %done
    compare:
      %same = icmp eq i64 %round, %last_round
      %more = add i64 %rounds, 1
      %new_rounds = select i1 %same, i64 %more, i64 0
      store i64 %new_rounds, ptr %rounds.at
      store i64 %round, ptr %last_round.at
      store i64 0, ptr %round.at
      %endless = icmp ugt i64 %new_rounds, {_ROUNDS}
      call void @emu.c.fault_if({ENTER}, i1 %endless, i64 {calls.Service.SPINS}, i64 %site)
      ret void
    done:
      ret void
    }}"""
"""Brent's search for a cycle, on hashes. A round ends at each trip that is like the anchor."""


def watch(program: Program, flow: Flow, loop: Loop) -> None:
    body = [instruction for block in flow.order if block in loop.blocks for instruction in block.instructions]
    exits = [
        each for each in body if each.opcode in ("br", "switch") and not loop.blocks.issuperset(each.block.successors)
    ]
    steering = _steering(loop, body, exits)
    if any(map(_may_do_anything, body)) or not _may_spin(loop, body, steering):
        return
    values = [each for each in body if each in steering and _enters_trip(each, loop)]
    if not all(re.fullmatch(r"i\d\d?|ptr|half|float|double", each.type) for each in values):
        return
    loop.header.function.prologue.append(f"{(state := program.fresh())} = alloca [6 x i64]")
    for block in set(flow.predecessors[loop.header]) - loop.blocks:
        block.instructions[-1].before.append(f"store [6 x i64] zeroinitializer, ptr {state}")
    site = (exits or loop.latches[0].instructions[-1:])[0].site
    loop.header.first.before.append(f"call void @emu.c.spin({ENTER}, ptr {state}, i64 {site})")
    for each in values:
        lines, kind, value = Lines(program), each.type, str(each.result)
        if kind in _FLOAT_BITS:
            kind, value = _FLOAT_BITS[kind], lines.let(f"bitcast {kind} {value} to {_FLOAT_BITS[kind]}")
        lines.append(f"call void @emu.c.mix(ptr {state}, i64 {lines.word(kind, value)})")
        (loop.header.first.before if each.opcode == "phi" else each.after).extend(lines)


def _enters_trip(value: Instruction, loop: Loop) -> bool:
    """Whether a trip takes it from the last one or from outside, and does not work it out."""
    is_carried = value.opcode == "phi" and value.block is loop.header
    return is_carried or value.opcode == "load" or (value.opcode == "call" and bool(value.result))


def _steering(loop: Loop, body: list[Instruction], exits: list[Instruction]) -> set[Instruction]:
    """What the ways out depend on: by value, through memory, and through the branches that choose among those."""
    branches = [each for each in body if each.opcode in ("br", "switch")]
    found, pending = set[Instruction](), list(exits)
    while pending:
        if (instruction := pending.pop()) not in found and instruction.block in loop.blocks:
            found.add(instruction)
            pending += instruction.operands
            if instruction.opcode == "load":
                pending += [each for each in body if _may_change(each, instruction)]
            elif _writes(instruction) or (instruction.opcode == "phi" and instruction.block is not loop.header):
                pending += branches
    return found


def _may_spin(loop: Loop, body: list[Instruction], steering: set[Instruction]) -> bool:
    """It polls a flag, or does nothing. An endless loop that does work is left to Ctrl-C."""
    loads = [each for each in steering if each.opcode == "load"]
    flags = [each for each in loads if not _is_local(each)]
    if any(" volatile " in each.text for each in flags):
        return True
    counts = any(each.opcode == "phi" and each.block is loop.header for each in steering)
    if counts or any(each.opcode == "store" for each in body):
        return False
    return bool(flags) or not (loads or any(map(_writes, body)))


def _writes(instruction: Instruction) -> bool:
    return instruction.opcode == "store" or instruction.callee == calls.DMA or bool(block_move(instruction))


def _root(access: Instruction) -> str:
    return root_of(access.block.function, pointer_of(access))


def _is_local(access: Instruction) -> bool:
    made = access.block.function.defs.get(_root(access))
    return made is not None and made.opcode == "alloca"


def _may_change(writer: Instruction, load: Instruction) -> bool:
    """Only where that is plain. Any other change shows in the value that is loaded."""
    if writer.opcode != "store":
        return _writes(writer)
    return pointer_of(writer) == pointer_of(load) or (_is_local(load) and _root(writer) == _root(load))


def _may_do_anything(call: Instruction) -> bool:
    """A barrier lets the other cores run, and a function that is not inlined may keep a count of its own."""
    if (callee := call.callee) == calls.HOST:
        return call.args[0].value != str(calls.Service.CLOCK.value)
    if callee is None:
        return False
    own = next((function for function in call.block.function.module.functions if function.name == callee), None)
    return any(each.opcode in ("store", "call") for each in own) if own else not callee or callee.startswith("%")
