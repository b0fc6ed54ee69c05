"""Chains of dependent operations: through a block of straight code, and from one trip of a loop to the next."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from emu.compiler.flow import Loop
from emu.compiler.ir import Instruction
from emu.counter.addresses import Addresses, constant, plus
from emu.counter.structure import Structure
from emu.counter.work import DataWork
from emu.log.counts import INSTRUCTIONS

Chain = list[tuple[Instruction, str]]
"""The measure of each link's latency."""

_MOST_CARRIED = 32
_REORDERED = ({"add"}, {"multiply"}, {"compare"})
"""A chain of one such kind can be split among lanes."""


def _length(chain: Chain) -> int:
    """Only to choose among chains, before any chip is known."""
    return sum(50 if name.endswith("_call") else 1 if name.startswith("int") else 4 for _, name in chain)


class Chains:
    def __init__(self, structure: Structure, work: DataWork, addresses: Addresses) -> None:
        self._structure, self._work, self._addresses = structure, work, addresses

    def _links(self, instruction: Instruction) -> Chain:
        if instruction.opcode == "load":
            return [(instruction, "load_latency")] * (instruction in self._work.accesses and self._is_work(instruction))
        return [
            (instruction, f"{dtype}_{name}_{'latency' if name in INSTRUCTIONS else 'call'}")
            for dtype, name in self._work.operations(instruction)
        ]

    def _is_work(self, load: Instruction) -> bool:
        return load in self._work.counted or self._structure.home(load.block) is not None

    def longest(self, instructions: Sequence[Instruction]) -> Chain:
        """In straight code. A function there is called, which is priced apart."""
        chains: dict[Instruction, Chain] = {}
        for instruction in instructions:
            before = max((chains.get(operand, []) for operand in instruction.operands), key=_length, default=[])
            chains[instruction] = before + [link for link in self._links(instruction) if link[1].endswith("latency")]
        return max(chains.values(), key=_length, default=[])

    def recurrence(self, loop: Loop) -> tuple[Chain, int]:
        """The chain that most holds up the loop's trips, and how many trips it spans."""
        body = [each for each in self._structure.instructions if each.block in loop.blocks]
        carried = list(itertools.islice(self._carried(loop, body), _MOST_CARRIED))
        reached = {start: self._paths(start, body) for start, _, _ in carried}
        cycles: list[tuple[Chain, int]] = [([], 1)]
        for start, end, trips in carried:
            if end in reached[start] and not self._is_reduction(start, end, reached[start], loop):
                scattered = start.opcode == "load" and self._addresses.follows_data(self._addresses.of(start), loop)
                cycles.append((self._links(start) * scattered + self._shortened(reached[start], end), trips))
        for (a, a_end, a_trips), (b, b_end, b_trips) in itertools.combinations(carried, 2):
            if b_end in reached[a] and a_end in reached[b]:
                both = self._shortened(reached[a], b_end) + self._shortened(reached[b], a_end)
                cycles.append((both, a_trips + b_trips))
        return max(cycles, key=lambda cycle: _length(cycle[0]) / cycle[1])

    def _carried(self, loop: Loop, body: list[Instruction]) -> Iterable[tuple[Instruction, Instruction, int]]:
        """Where a value enters a trip, where an earlier trip left it, and how many trips earlier."""
        structure, addresses = self._structure, self._addresses
        for phi in loop.header.instructions:
            if phi.opcode == "phi" and phi in self._work.data:
                yield from ((phi, end, 1) for end in structure.carried(phi, loop))
        own = [each for each in body if each in self._work.accesses and structure.home(each.block) is loop]
        for store in (each for each in own if each.opcode == "store"):
            target = addresses.at_first_trips(store)
            stride = addresses.stride(target, loop)
            for load in (each for each in own if each.opcode == "load"):
                ahead = plus(target, addresses.at_first_trips(load), -1)
                if ahead == stride or (not ahead and addresses.follows_data(target, loop)):
                    yield load, store, 1
                elif (step := constant(stride)) and (gap := constant(ahead)) and gap % step == 0 and gap // step > 0:
                    yield load, store, gap // step

    def _paths(self, start: Instruction, body: list[Instruction]) -> dict[Instruction, Chain]:
        """The longest from `start` to all that depends on it within one trip."""
        paths: dict[Instruction, Chain] = {start: []}
        for instruction in body[body.index(start) + 1 :]:
            is_carried = instruction.opcode == "phi" and instruction.block is start.block
            if not is_carried and (before := [paths[each] for each in instruction.operands if each in paths]):
                paths[instruction] = max(before, key=_length) + self._links(instruction)
        return paths

    def _is_reduction(self, start: Instruction, end: Instruction, paths: dict[Instruction, Chain], loop: Loop) -> bool:
        """One kind of operation, whose running value nothing else computes with."""
        chain, pending = set(), [end]
        while pending:
            if (instruction := pending.pop()) in paths and instruction not in chain:
                chain.add(instruction)
                pending += instruction.operands if instruction is not start else []
        others = [each for each in paths if each not in chain and each.opcode not in ("br", "phi", "select")]
        if any(each.opcode in ("store", "load") or self._kinds([each]) - {"compare"} for each in others):
            return False
        if start.opcode == "load" and self._addresses.follows_data(self._addresses.of(start), loop):
            return False
        kinds = self._kinds(each for each in chain if each.opcode != "select") - {"convert"}
        if kinds == {"add"} and not all(map(_is_associative, chain)):
            return False
        return not kinds or kinds in _REORDERED

    def _kinds(self, instructions: Iterable[Instruction]) -> set[str]:
        return {name for each in instructions for _, name in self._work.operations(each)}

    def _shortened(self, paths: dict[Instruction, Chain], end: Instruction) -> Chain:
        """A linear recurrence can be multiplied out, which leaves one product and one sum on the chain."""
        chain = paths[end]
        for instruction, name in chain:
            squares = "multiply" in name and sum(operand in paths for operand in instruction.operands) > 1
            mixes_bits = instruction.opcode in ("xor", "and", "or", "select")
            if squares or mixes_bits or not any(kind in name for kind in ("_add_", "_multiply_", "_convert_")):
                return chain
        return list({name: (instruction, name) for instruction, name in chain}.values())


def _is_associative(instruction: Instruction) -> bool:
    return instruction.opcode not in ("shl", "lshr", "ashr")
