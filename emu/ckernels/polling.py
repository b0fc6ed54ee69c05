"""Finds the loops that poll a flag, and the stores that may set one.

A polling loop yields to the other cores when it reads what it has read before. Its wait ends at the store that it sees.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from emu.ckernels import calls
from emu.ckernels.lines import Lines, Relocation
from emu.compiler import ir
from emu.compiler.flow import Flow, Loop, reachable
from emu.compiler.ir import Function, Instruction
from emu.compiler.program import Program
from emu.counter.calls import block_move
from emu.machine import services

_FEW_ROUNDS, _MANY_ROUNDS = 4, 2**16
"""A loop is stuck after so many rounds. One that writes gets many, as it may be working towards its own end."""


class _Poll(NamedTuple):
    flow: Flow
    loop: Loop
    reads: list[Instruction]
    counters: list[Instruction]
    patience: int


class Polls:
    def __init__(self, program: Program) -> None:
        """Comes before the counter, since the work so far must be logged at each flag."""
        self._functions = {function.name: function for function in program.kernel.functions}
        self._flows = {function: Flow(function) for function in program.kernel.functions}
        self.flags: set[Instruction] = set()
        """The loads and DMAs that are polled, and the stores that may be what they wait for."""
        self.bare: set[int] = set()
        """The sites of the flags that a loop polls without a call, and so without an invalidate."""
        self.delays: set[Instruction] = set()
        """The readings of the clock in loops that only wait."""
        self._polls = [poll for flow in self._flows.values() for loop in flow.loops if (poll := self._poll(flow, loop))]
        self.loops = {poll.loop.header for poll in self._polls}
        """The headers of the loops that poll."""
        everything = [each for flow in self._flows.values() for block in flow.order for each in block.instructions]
        lines = {(each.site, each.type) for each in self.flags}
        # The optimiser puts a copy of a loop's test before it.
        self.flags |= {each for each in everything if _is_shared_read(each) and (each.site, each.type) in lines}
        polled = [read for poll in self._polls for read in poll.reads if read.opcode == "load"] + list(self.flags)
        if self.flags:
            self.flags |= {each for each in everything if each.opcode == "store" and self._may_set(each, polled)}
            program.kernel.declare("void", calls.SYNC, "")
        for flow in self._flows.values():  # a core may end in such a loop
            for loop in (loop for loop in flow.loops if not (loop.has_exit or loop.parent)):
                last = flow.preheader(loop).instructions[-1]
                last.block.insert(last, f"call i64 @{calls.HOST}(i64 {calls.Service.NOTHING.value}, i64 0, i64 0)")
        for point in dict.fromkeys(self._sync_point(each) for each in everything if each in self.flags):
            point.block.insert(point, f"call void @{calls.SYNC}()")

    def _poll(self, flow: Flow, loop: Loop) -> _Poll | None:
        body = flow.instructions_of(loop)
        branches = [each for each in body if each.opcode in ("br", "switch")]
        exits = [each for each in branches if not loop.blocks.issuperset(each.block.successors)]
        needs = _Needs(loop, body)
        steering = needs.of(exits or branches)
        loads = [each for each in steering if each.opcode == "load" and not (_is_local(each) or needs.stores_to(each))]
        askers = {each: reads for each in steering if (reads := self._flags_read_by(each))}
        services_asked = [each for each in body if each.callee == calls.HOST]
        has_barrier = any(each.args[0].value == str(calls.Service.BARRIER.value) for each in services_asked)
        counters = [each for each in body if each in steering and (needs.is_counter(each) or each in services_asked)]
        is_busy = any(map(self._is_own_call, body)) or any(map(_writes_data, body))
        only_waits = not is_busy and all(each in steering for each in loop.header.instructions if each.opcode == "phi")
        if only_waits:
            clock = str(calls.Service.CLOCK.value)
            self.delays |= {each for each in services_asked if each in steering and each.args[0].value == clock}
        if askers or any(each.is_volatile for each in loads):
            if not (is_busy or services_asked):
                self.bare |= {each.site for each in loads}
            self.flags |= {each for each in needs.of(branches) if _is_shared_read(each) and not needs.stores_to(each)}
            self.flags |= {read for reads in askers.values() for read in reads}
        elif counters or not loads or any(map(self._is_own_call, body)):
            return None
        elif dmas := [each for each in steering if each.callee == calls.DMA]:
            self.flags |= set(dmas)
        elif services_asked and not has_barrier:
            self.flags |= set(loads)
        if has_barrier or not all(map(_is_number, counters)):
            patience = 0
        else:
            writes = any(self._is_own_call(each) or (_writes(each) and not _is_local(each)) for each in body)
            patience = _MANY_ROUNDS if writes else _FEW_ROUNDS
        reads = [each for each in body if (each in loads or each in askers) and _is_number(each)]
        return _Poll(flow, loop, reads, list(filter(_is_number, counters)), patience)

    def _is_own_call(self, call: Instruction) -> bool:
        return call.callee in self._functions or (call.callee or "").startswith("%")

    def _flags_read_by(self, call: Instruction) -> list[Instruction]:
        """Gives the reads of shared memory in a function that is called and not inlined."""
        return list(filter(_is_shared_read, self._functions.get(call.callee or "", ())))

    def _may_set(self, store: Instruction, polled: Iterable[Instruction]) -> bool:
        """A plain store does not, if it writes a new value in each trip of an inner loop."""
        loop, value = self._plain_loop(store), store.block.function.defs.get(store.args[0].value)
        if _is_local(store) or (not store.is_volatile and loop and value and value.block in loop.blocks):
            return False
        size_of, root = store.block.function.module.size_of, _root(store)
        for read in polled:
            if read.opcode != "load":
                return store.is_volatile or store.type not in ir.FLOAT_BITS
            are_apart = root != _root(read) and root.startswith("@") and _root(read).startswith("@")
            fits = size_of(store.type) < size_of(read.type) and store.is_volatile
            if not are_apart and (store.type == read.type or fits):
                return True
        return False

    def _plain_loop(self, access: Instruction) -> Loop | None:
        """The innermost loop around it, if that has no loop inside and never calls the core."""
        flow = self._flows[access.block.function]
        loop = flow.loop_of.get(access.block)
        if not loop or loop.children or any(each.callee in calls.INTO_THE_CORE for each in flow.instructions_of(loop)):
            return None
        return loop

    def _sync_point(self, access: Instruction) -> Instruction:
        """Gives where to synchronise for an access: before its loop, if a call there would prevent pipelining."""
        loop = self._plain_loop(access)
        return self._flows[access.block.function].preheader(loop).instructions[-1] if loop else access

    def insert(self, relocate: Relocation) -> None:
        """Adds the calls that watch each loop. It must run after the counter."""
        kind = f"[{services.SPIN.itemsize // 8} x i64]"
        for flow, loop, reads, counters, patience in self._polls:
            function, memory, spin = loop.header.function, relocate.program.fresh(), relocate.program.fresh()
            function.prologue += [f"{memory} = alloca {kind}", f"{spin} = ptrtoint ptr {memory} to i64"]
            for block in set(flow.predecessors[loop.header]) - loop.blocks:
                block.instructions[-1].before.append(f"store {kind} zeroinitializer, ptr {memory}")
            site = (reads or [loop.header.first])[0].site
            loop.header.first.before.append(relocate.program.call(services.begin_trip, spin, patience, site))
            for read in reads:
                lines = Lines(relocate)
                address = lines.word("ptr", read.pointer) if read.opcode == "load" else 0
                lines.call(services.polled, spin, address, lines.word(read.type, str(read.result)))
                read.after += lines
            for counter in counters:
                lines = Lines(relocate)
                lines.call(services.counted, spin, lines.word(counter.type, str(counter.result)))
                (counter.block.first.before if counter.opcode == "phi" else counter.after).extend(lines)


class _Needs:
    """What a value in a loop depends on: by value, through memory, and through the branches that choose."""

    def __init__(self, loop: Loop, body: list[Instruction]) -> None:
        self._loop, self._body = loop, body
        self._branches = [each for each in body if each.opcode in ("br", "switch")]
        self._writers = list(filter(_writes, body))

    def stores_to(self, load: Instruction) -> list[Instruction]:
        """Gives the stores that plainly go to a load's address. Any other change shows in the loaded value."""
        stores = (each for each in self._writers if each.opcode == "store")
        if _is_local(load):
            return [each for each in stores if _root(each) == _root(load)]
        return [each for each in stores if each.pointer == load.pointer]

    def of(self, starts: Iterable[Instruction], by_value_only: bool = False) -> set[Instruction]:
        blocks = self._loop.blocks
        return reachable(starts, lambda each: self._directly(each, by_value_only), lambda each: each.block in blocks)

    def _directly(self, instruction: Instruction, by_value_only: bool) -> Iterator[Instruction]:
        if instruction.opcode == "load":
            yield from self.stores_to(instruction)
            yield from () if by_value_only else (each for each in self._writers if each.opcode != "store")
        yield from instruction.operands
        is_chosen = _writes(instruction) or (instruction.opcode == "phi" and instruction.block is not self._loop.header)
        if is_chosen and not by_value_only:
            yield from self._branches

    def is_counter(self, value: Instruction) -> bool:
        """Whether each trip works it out from its last value, as with a count, a time-out or a walk along a list."""
        if value.opcode == "load" or (value.opcode == "phi" and value.block is self._loop.header):
            return value in self.of(self._directly(value, True), by_value_only=True)
        return False


def _is_number(value: Instruction) -> bool:
    return value.type[0] not in "[{%"


def _writes(instruction: Instruction) -> bool:
    return instruction.opcode == "store" or instruction.callee == calls.DMA or bool(block_move(instruction))


def _writes_data(instruction: Instruction) -> bool:
    """A reading of the clock leaves its value in a variable of the C library."""
    return _writes(instruction) and not (instruction.opcode == "store" and _root(instruction).startswith("@emu_clock."))


def _root(access: Instruction) -> str:
    return access.block.function.root_of(access.pointer)


def _is_local(access: Instruction) -> bool:
    function: Function = access.block.function
    made = function.defs.get(_root(access)) if access.opcode in ("load", "store") else None
    return made is not None and made.opcode == "alloca"


def _is_shared_read(instruction: Instruction) -> bool:
    return instruction.opcode == "load" and instruction.is_volatile and not _is_local(instruction)
