"""Chains of dependent operations: through a block of straight code, and from one trip of a loop to the next."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from emu.compiler.flow import Loop, reachable
from emu.compiler.ir import Instruction
from emu.compiler.marks import instruction_of
from emu.counter.addresses import Addresses, Polynomial, constant, divided, plus
from emu.counter.structure import Structure
from emu.counter.work import DataWork
from emu.log.counts import INSTRUCTIONS

Chain = list[tuple[Instruction, str]]
"""The measure of each link's latency."""
Paths = dict[Instruction, Chain]

_MOST_CARRIED = 32
_REORDERED = ("add", "multiply", "compare")
"""A chain of one such kind can be split among lanes."""


class Carried(NamedTuple):
    """A value that enters a trip at `start`, and that was left at `end` so many trips before."""

    start: Instruction
    end: Instruction
    trips: int


class Recurrence(NamedTuple):
    chain: Chain
    trips: int


def _length(chain: Chain) -> int:
    """Gives a rough length in cycles. It serves only to choose among chains, before any chip is known."""
    return sum(50 if name.endswith("_call") else 1 if name.startswith("int") else 4 for _, name in chain)


class Chains:
    def __init__(self, structure: Structure, work: DataWork, addresses: Addresses) -> None:
        self._structure, self._work, self._addresses = structure, work, addresses

    def _links(self, instruction: Instruction) -> Chain:
        if instruction.opcode == "load":
            is_work = instruction in self._work.counted or self._structure.plain_loop(instruction.block)
            return [(instruction, "load_latency")] if is_work and instruction in self._work.accesses else []
        if intrinsic := instruction_of(instruction.callee or ""):
            return [(instruction, "int32_add_latency")] * intrinsic.latency  # a cycle each
        return [
            (instruction, f"{dtype}_{name}_{'latency' if name in INSTRUCTIONS else 'call'}")
            for dtype, name in self._work.operations(instruction)
        ]

    def longest(self, instructions: Sequence[Instruction]) -> Chain:
        """Gives the longest chain in straight code. A function there is called, which is priced apart."""
        chains: Paths = {}
        for instruction in instructions:
            before = max((chains.get(operand, []) for operand in instruction.operands), key=_length, default=[])
            chains[instruction] = before + [link for link in self._links(instruction) if link[1].endswith("latency")]
        return max(chains.values(), key=_length, default=[])

    def recurrence(self, loop: Loop) -> Recurrence:
        """The chain that most holds up the loop's trips, and how many trips it spans."""
        carried = list(itertools.islice(self._carried(loop), _MOST_CARRIED))
        reached = {each.start: self._paths(each.start, loop) for each in carried}
        found = [Recurrence([], 1)]
        for start, end, trips in carried:
            if end in reached[start] and not self._reduction(start, end, reached[start], loop):
                reload = self._links(start) if self._must_reload(start, loop) else []
                found.append(Recurrence(reload + self._shortened(reached[start], end), trips))
        for a, b in itertools.combinations(carried, 2):
            if b.end in reached[a.start] and a.end in reached[b.start]:
                both = self._shortened(reached[a.start], b.end) + self._shortened(reached[b.start], a.end)
                found.append(Recurrence(both, a.trips + b.trips))
        return max(found, key=lambda each: _length(each.chain) / each.trips)

    def with_unknown_lag(self, loop: Loop) -> Iterator[tuple[Chain, Polynomial]]:
        """Chains from a load to a store in the same array, each with the trips that lie between their addresses."""
        addresses = self._addresses
        for store, load in self._stores_and_loads(loop):
            target = addresses.at_first_trips(store)
            ahead, step = plus(target, addresses.at_first_trips(load), -1), constant(addresses.stride(target, loop))
            if not step or constant(ahead) is not None or not (lag := divided(ahead, step)):
                continue
            is_one_array = addresses.origins(store.pointer).roots == addresses.origins(load.pointer).roots
            if is_one_array and store in (paths := self._paths(load, loop)):
                yield self._shortened(paths, store), lag

    def reduction_of(self, phi: Instruction, loop: Loop) -> str | None:
        """The operation, if the phi is the running value of a reduction."""
        ends, paths = self._structure.carried(phi, loop), self._paths(phi, loop)
        return self._reduction(phi, ends[0], paths, loop) if len(ends) == 1 and ends[0] in paths else None

    def _stores_and_loads(self, loop: Loop) -> Iterator[tuple[Instruction, Instruction]]:
        structure = self._structure
        own = [e for e in structure.instructions if e in self._work.accesses and structure.plain_loop(e.block) is loop]
        return itertools.product((e for e in own if e.opcode == "store"), (e for e in own if e.opcode == "load"))

    def _carried(self, loop: Loop) -> Iterable[Carried]:
        addresses = self._addresses
        for phi in loop.header.instructions:
            if phi.opcode == "phi" and phi in self._work.data:
                yield from (Carried(phi, end, 1) for end in self._structure.carried(phi, loop))
        for store, load in self._stores_and_loads(loop):
            target = addresses.at_first_trips(store)
            stride, ahead = addresses.stride(target, loop), plus(target, addresses.at_first_trips(load), -1)
            if ahead == stride or (not ahead and addresses.follows_data(target, loop)):
                yield Carried(load, store, 1)
            elif (step := constant(stride)) and (gap := constant(ahead)) and gap % step == 0 and gap // step > 0:
                yield Carried(load, store, gap // step)

    def _must_reload(self, start: Instruction, loop: Loop) -> bool:
        """Whether no register can hand the value from one trip to the next."""
        if start.opcode != "load":
            return False
        return start.is_volatile or self._addresses.follows_data(self._addresses.of(start), loop)

    def _paths(self, start: Instruction, loop: Loop) -> Paths:
        """The longest from `start` to all that depends on it within one trip."""
        instructions = self._structure.instructions
        paths: Paths = {start: []}
        for instruction in instructions[instructions.index(start) + 1 :]:
            if instruction.block not in loop.blocks or (
                instruction.opcode == "phi" and instruction.block is start.block
            ):
                continue
            if before := [paths[each] for each in instruction.operands if each in paths]:
                paths[instruction] = max(before, key=_length) + self._links(instruction)
        return paths

    def _reduction(self, start: Instruction, end: Instruction, paths: Paths, loop: Loop) -> str | None:
        """A reduction is one kind of operation, whose running value nothing else computes with. Gives that kind."""
        chain = reachable([end], lambda each: [] if each is start else each.operands, lambda each: each in paths)
        others = [each for each in paths if each not in chain and each.opcode not in ("br", "phi", "select")]
        others = [each for each in others if not self._stores_at_one_address(each, loop)]
        if any(each.opcode in ("store", "load") or self._kinds([each]) - {"compare"} for each in others):
            return None
        if self._must_reload(start, loop) or any(each.opcode == "load" for each in chain - {start}):
            return None
        kinds = self._kinds(each for each in chain if each.opcode != "select") - {"convert"}
        if not kinds:
            return "move"
        shifts = any(each.opcode in ("shl", "lshr", "ashr") for each in chain)
        kind = kinds.pop()
        return kind if kind in _REORDERED and not kinds and not (shifts and kind == "add") else None

    def _stores_at_one_address(self, instruction: Instruction, loop: Loop) -> bool:
        """Tuned code makes such a store once, after the loop."""
        if instruction.opcode != "store" or instruction.is_volatile:
            return False
        return self._addresses.stride(self._addresses.of(instruction), loop) == {}

    def _kinds(self, instructions: Iterable[Instruction]) -> set[str]:
        return {name for each in instructions for _, name in self._work.operations(each)}

    def _shortened(self, paths: Paths, end: Instruction) -> Chain:
        """A linear recurrence can be multiplied out, which leaves one product and one sum on the chain."""
        chain = paths[end]
        for instruction, name in chain:
            squares = "multiply" in name and sum(operand in paths for operand in instruction.operands) > 1
            mixes_bits = instruction.opcode in ("xor", "and", "or", "select")
            if squares or mixes_bits or not any(kind in name for kind in ("_add_", "_multiply_", "_convert_")):
                return chain
        return list({name: (instruction, name) for instruction, name in chain}.values())
