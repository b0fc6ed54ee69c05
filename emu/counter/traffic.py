"""What a loop's loads and stores cost, once tuned code has put neighbours in one vector and kept what it reuses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from emu.compiler.flow import Loop
from emu.compiler.ir import Instruction
from emu.counter.addresses import Addresses, Polynomial, Term, constant, size_of
from emu.counter.structure import Structure

Amount = tuple[Instruction, str, int]
"""An access, a measure, and how much of it one run of the access takes."""


class Traffic:
    def __init__(self, structure: Structure, addresses: Addresses) -> None:
        self._structure, self._addresses = structure, addresses

    def measures(self, accesses: Sequence[Instruction], loop: Loop) -> Iterator[Amount]:
        """Yields the measures of all the accesses of a plain loop."""
        addresses = self._addresses
        streams: defaultdict[tuple[str, frozenset[tuple[Term, int]]], list[Instruction]] = defaultdict(list)
        for access in accesses:
            if access.is_volatile:
                yield access, "lone_access", 1
            else:
                moving = frozenset(item for item in addresses.of(access).items() if item[0])
                streams[access.opcode, moving].append(access)
        # Several trips of an outer loop can share a load only if they differ. To repeat all of a loop saves nothing.
        around = self._structure.around(loop)
        outer = [o for o in around if any(addresses.stride(addresses.of(each), o) != {} for each in accesses)]
        for stream in streams.values():
            yield from self._of_stream(stream, loop, outer)

    def _of_stream(self, stream: list[Instruction], loop: Loop, outer: list[Loop]) -> Iterator[Amount]:
        """Accesses at fixed distances from each other, such as the two parts of a complex element, or a window."""
        addresses, structure = self._addresses, self._structure
        address = addresses.of(stream[0])
        stride = addresses.stride(address, loop)
        if stride == {} and structure.is_innermost(loop):
            return  # it stays in a register
        written_out = [each for each in structure.loop_of[stream[0].block].outwards() if each in structure.unrolled]
        other_strides = [addresses.stride(address, each) for each in (*outer, *written_out)]
        nbytes = sum({addresses.of(each).get((), 0): size_of(each) for each in stream}.values())
        is_packed = stride is None or any(0 < abs(constant(each) or 0) <= nbytes for each in (stride, *other_strides))
        is_lone = addresses.follows_data(address, loop) or not is_packed
        is_reused = stride == {} or any(each == {} or _alike(each, stride) for each in other_strides)

        new_bytes = abs(constant(stride) or nbytes)  # what a window holds beyond these, it read a trip ago
        for access in stream:
            if is_lone and not is_reused:
                yield access, "lone_access", 1
            if access.opcode == "store":
                yield access, "rewritten_bytes" if is_reused else "written_bytes", size_of(access)
            elif is_reused or not is_lone:
                yield access, "reread_bytes" if is_reused or new_bytes <= 0 else "read_bytes", size_of(access)
            new_bytes -= size_of(access)


def _alike(a: Polynomial | None, b: Polynomial | None) -> bool:
    """Two loops that step an address alike slide a window over it."""
    return bool(a and b) and (a == b or a == {term: -number for term, number in (b or {}).items()})
