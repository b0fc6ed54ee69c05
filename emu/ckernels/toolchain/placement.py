"""Where a board's program lies in one chip's memory, and what is wrong with that."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from emu.ckernels.toolchain.command_file import CommandFile, Region, refusal
from emu.ckernels.toolchain.linker import HEAP, STACK, Linker, Piece, Variable, overlap
from emu.ckernels.toolchain.ti import COMPILERS_SECTIONS
from emu.values.units import format_bytes

_LINKERS_BYTES = 1024
"""What TI's linker gives the stack and the heap if no option says. A project's settings usually do."""
_OWN_L2 = "L2"


class Placement:
    """What it does not place lies outside the chip's map, where each core has its own and it is priced as L2."""

    def __init__(
        self, file: CommandFile, variables: Sequence[Variable], memories: Sequence[range], needs: dict[str, int]
    ) -> None:
        """`memories` are the chip's, with a core's own L2 first.

        `needs` has the bytes that would be ample for the `stack` and, if the program uses one, for the `heap`.
        """
        self._file, self._memories, self._uses_heap = file, memories, "heap" in needs
        self._too_large: list[Variable] = []
        self._named_sections = sorted(
            {each.section for each in variables if each.location is None} - COMPILERS_SECTIONS
        )
        if file.regions:
            self._regions = list(file.regions.values())
            on_chip = [region for region in self._regions if self._memory_of(region.addresses[:1])]
            self._linker = Linker(file, [*variables, *self._stack_and_heap(needs)], on_chip or self._regions)
        else:
            self._regions = [Region(_OWN_L2, memories[0])]
            fitting = self._those_that_fit([*variables, *self._stack_and_heap(needs={})])
            self._linker = Linker(file, fitting, self._regions)
        self._pieces = [piece for piece in self._linker.pieces if piece.addresses]
        self.ranges = {name: at for piece in self._linker.pieces for name, at in piece.variables.items()}
        """By name, the addresses of each variable, and those of STACK and HEAP."""
        self.symbols = self._linker.symbols

    def _stack_and_heap(self, needs: dict[str, int]) -> Iterator[Variable]:
        for option, section in (("stack", STACK), ("heap", HEAP)):
            if option in self._file.sizes:
                yield Variable(section, self._file.sizes[option], 8, section)
            elif option in needs:
                yield Variable(section, needs[option], 8, section, least_bytes=_LINKERS_BYTES)

    def _those_that_fit(self, variables: Sequence[Variable]) -> list[Variable]:
        """The smallest first, so that most lie in the part of L2 that no kernel takes for its buffers."""
        at, kept = self._memories[0].start, []
        for variable in sorted(variables, key=lambda each: each.nbytes):
            if variable.location is None:
                at += -at % variable.alignment + variable.nbytes
            if variable.location is None and at > self._memories[0].stop:
                self._too_large.append(variable)
            else:
                kept.append(variable if self._file.outputs else variable._replace(section=".data"))
        return kept

    def _memory_of(self, addresses: range) -> range | None:
        return next((each for each in self._memories if addresses and overlap(each, addresses) == addresses), None)

    def is_shared(self, section: str) -> bool:
        return section in self.ranges and not overlap(self.ranges[section], self._memories[0])

    def require_memory(self, chip_name: str) -> None:
        for piece in self._pieces:
            if piece.variables and not self._memory_of(piece.addresses):
                region = self._region_of(piece)
                raise refusal(
                    f"{piece.output.name} lies at {_span(piece.addresses)}{f', in {region.name}' if region else ''}, "
                    f"where {chip_name} has no memory. "
                    "Put the section in a region that the chip has.",
                    region or piece.output,
                )

    def _region_of(self, piece: Piece) -> Region | None:
        holding = [each for each in self._regions if piece.addresses.start in each.addresses]
        return next((each for each in holding if each.name in piece.output.regions), next(iter(holding), None))

    def warnings(self, chip_name: str, cores: int) -> Iterator[str]:
        if cores > 1 and self.is_shared(STACK):
            yield (
                ".stack lies in shared memory, so on a board all cores would use the same stack and corrupt it. Here "
                "each has its own, priced as L2. Put .stack in L2 at its local address."
            )
        if cores > 1 and self._uses_heap and self.is_shared(HEAP):
            yield (
                ".sysmem lies in shared memory, so on a board malloc may give two cores the same block. Here it gives "
                "each block once. Put .sysmem in L2 at its local address, or let one core allocate for all."
            )
        if self._too_large:
            sizes = ", ".join(f"{each.name} ({format_bytes(each.nbytes)})" for each in self._too_large[-5:])
            yield (
                f"L2 has no room for {sizes}. Each core has its own copy outside the chip's map, priced as L2, which "
                "is too fast. Give a linker command file that puts it in DDR."
            )
        if not self._file.regions:
            if self._named_sections:
                yield (
                    f"No linker command file places {', '.join(self._named_sections)}, so each core has its own copy, "
                    "in its L2. Give the project's .cmd file as one of the sources."
                )
            return
        orphans = [piece for piece in self._pieces if piece.output in self._linker.orphans]
        if orphans:
            places = (
                f"{piece.output.name} to {region.name}" for piece in orphans if (region := self._region_of(piece))
            )
            yield (
                "The linker command file does not place every section, so each such went to the first region with "
                f"room: {', '.join(places)}. Add them to SECTIONS."
            )
        named = {name for output in self._file.outputs for name in output.regions}
        for region in self._regions:
            if region.name in named and region.addresses and not self._memory_of(region.addresses):
                yield (
                    f"{chip_name} lacks some or all of the region {region.name}, {_span(region.addresses)}, "
                    f"of {region.site}. No variable lies in what it lacks."
                )

    def use(self) -> list[dict[str, Any]]:
        """The report's rows. A stack or a heap that was given no size counts as the linker would make it."""
        rows = []
        for region in self._regions:
            sections: dict[str, int] = {}
            for piece in self._pieces:
                if self._region_of(piece) is region:
                    nbytes = len(piece.addresses) - self._unasked_bytes(piece)
                    sections[piece.output.name] = sections.get(piece.output.name, 0) + nbytes
            rows.append(
                {
                    "name": region.name,
                    "address": region.addresses.start,
                    "bytes": len(region.addresses),
                    "used_bytes": sum(sections.values()),
                    "on_chip": bool(self._memory_of(region.addresses)),
                    "shared": not overlap(region.addresses, self._memories[0]),
                    "sections": sections,
                }
            )
        return rows

    def _unasked_bytes(self, piece: Piece) -> int:
        unsized = [name for option, name in (("stack", STACK), ("heap", HEAP)) if option not in self._file.sizes]
        return sum(len(piece.variables[name]) - _LINKERS_BYTES for name in unsized if name in piece.variables)


def _span(addresses: range) -> str:
    return f"{addresses.start:#010x} to {addresses.stop - 1:#010x}"
