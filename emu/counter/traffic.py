"""What a loop's loads and stores cost, once tuned code has put neighbours in one vector and kept what it reuses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from emu.compiler.flow import Loop
from emu.compiler.ir import Instruction
from emu.counter.addresses import Addresses, Polynomial, constant
from emu.counter.structure import Structure


def size_of(access: Instruction) -> int:
    return access.block.function.module.size_of(access.type)


class Traffic:
    def __init__(self, structure: Structure, addresses: Addresses) -> None:
        self._structure, self._addresses = structure, addresses

    def measures(self, accesses: Sequence[Instruction], loop: Loop) -> Iterator[tuple[Instruction, str, int]]:
        """For each of the accesses whose home is `loop`."""
        streams: defaultdict[Any, list[Instruction]] = defaultdict(list)
        for access in accesses:
            moving = frozenset(item for item in self._addresses.of(access).items() if item[0])
            streams[access.opcode, moving].append(access)
        for stream in streams.values():
            yield from self._of_stream(stream, loop)

    def _of_stream(self, stream: list[Instruction], loop: Loop) -> Iterator[tuple[Instruction, str, int]]:
        """Accesses at fixed distances from each other, such as the two parts of a complex element, or a window."""
        addresses, structure = self._addresses, self._structure
        address = addresses.of(stream[0])
        stride, outer = addresses.stride(address, loop), [addresses.stride(address, o) for o in structure.around(loop)]
        if stride == {} and structure.is_innermost(loop):
            return  # it stays in a register
        written_out = [each for each in structure.loop_of[stream[0].block].outwards() if each in structure.unrolled]
        inner = [addresses.stride(address, each) for each in written_out]
        nbytes = sum({addresses.of(each).get((), 0): size_of(each) for each in stream}.values())
        scattered = addresses.follows_data(address, loop)
        packed = stride is None or any(0 < abs(constant(each) or 0) <= nbytes for each in (stride, *outer, *inner))
        reused = any(each == {} or _alike(each, stride) for each in (*outer, *inner)) or stride == {}

        verb, fresh = "read" if stream[0].opcode == "load" else "written", abs(constant(stride) or nbytes)
        for access in stream:
            lone = scattered or not packed
            if lone and not reused:
                yield access, "lone_access", 1
            if verb == "written" or not lone or reused:
                yield access, f"{'re' * (reused or fresh <= 0)}{verb}_bytes", size_of(access)
            fresh -= size_of(access) * (verb == "read")  # what a window holds beyond one stride, it read a trip ago


def _alike(a: Polynomial | None, b: Polynomial | None) -> bool:
    """Two loops that step an address alike slide a window over it."""
    return bool(a and b) and (a == b or a == {term: -number for term, number in (b or {}).items()})
