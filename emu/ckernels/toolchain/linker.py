"""Gives each variable its address, as a linker command file says. The size of the code is unknown, and taken as 0."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import NamedTuple

from emu.ckernels.toolchain.command_file import CommandFile, Gap, Inputs, Label, Output, Region, refusal
from emu.errors import EmuError
from emu.values.units import exact_bytes

STACK, HEAP = ".stack", ".sysmem"
"""Each is a section, and the name of the one variable in it."""
_SECTION_ALIGNMENT = 8


class Variable(NamedTuple):
    name: str
    nbytes: int
    alignment: int
    section: str
    source: str = ""
    """The name of its C file, without the suffix."""
    location: int | None = None
    """The address that a pragma binds it to."""
    least_bytes: int | None = None
    """If the command file gives it no size, it may shrink to this to fit."""


class Piece(NamedTuple):
    """An output section where it lies, or a part of one that was split."""

    output: Output
    addresses: range
    variables: dict[str, range]


class Linker:
    def __init__(self, file: CommandFile, variables: Sequence[Variable], defaults: Sequence[Region]) -> None:
        """`defaults` are the regions for a section that the file does not place."""
        self._file, self._defaults = file, defaults
        self.pieces: list[Piece] = []
        self.symbols = dict(file.symbols)
        self.orphans: list[Output] = []
        """The sections that the file does not place."""
        self._members: dict[Inputs, list[Variable]] = {}
        self._outputs = list(file.outputs)
        for variable in variables:
            self._members.setdefault(self._rule_for(variable), []).append(variable)
        for output in sorted(self._outputs, key=self._turn):
            self._allocate(output)

    def _rule_for(self, variable: Variable) -> Inputs:
        """The most particular rule wins. Each variable has a subsection of its own, such as `.far:table`."""
        if variable.location is not None:
            return self._add(Output(variable.name, address=variable.location))
        parts = f"{variable.section}:{variable.name}".split(":")
        objects = f"{variable.source}.obj", f"{variable.source}.o"
        for section in (":".join(parts[:count]) for count in range(len(parts), 0, -1)):
            rules = [
                rule
                for output in self._outputs
                for rule in _rules(output)
                if fnmatchcase(section, rule.section)
                and any(fnmatchcase(name, PurePath(rule.files.replace("\\", "/")).name) for name in objects)
            ]
            if rules:
                return min(rules, key=lambda rule: (rule.files == "*", rule.section == "*"))
        self.orphans.append(orphan := Output(parts[0]))
        return self._add(orphan, orphan.name)

    def _add(self, output: Output, section: str = "") -> Inputs:
        output.contents.append(rule := Inputs("*", section))
        self._outputs.append(output)
        return rule

    def _variables(self, output: Output) -> list[Variable]:
        return [variable for rule in _rules(output) for variable in self._members.get(rule, ())]

    def _turn(self, output: Output) -> tuple[object, ...]:
        """Those with the least choice go first, and among them the largest. One that can shrink takes what is left."""
        variables = self._variables(output)
        shrinks = [each.name == HEAP for each in variables if each.least_bytes is not None]
        nbytes = sum(each.nbytes for each in variables)
        return output.address is None, shrinks, not output.regions, output.may_split, len(output.regions), -nbytes

    def _allocate(self, output: Output) -> None:
        regions = [self._file.regions[name] for name in output.regions] or self._defaults
        variables = self._variables(output)
        if output.address is not None:
            piece = self._laid_out(output, output.address)
            if other := next((each for each in self.pieces if overlap(each.addresses, piece.addresses)), None):
                raise refusal(f"{output.name} at {output.address:#x} overlaps {other.output.name}. Move one.", output)
            self.pieces.append(piece)
        elif output.may_split and len(variables) > 1:
            if not self._fit(output, regions[:1]):
                for variable in sorted(variables, key=lambda each: -each.nbytes):
                    self._members[rule := Inputs("*", "")] = [variable]
                    self._allocate(replace(output, contents=[rule]))
        elif not self._fit(output, regions):
            self._make_room(output, regions)

    def _make_room(self, output: Output, regions: Sequence[Region]) -> None:
        variables = self._variables(output)
        if flexible := [each for each in variables if each.nbytes > (each.least_bytes or each.nbytes)]:
            for members in self._members.values():
                members[:] = [_shrunk(each) if each in flexible else each for each in members]
            self._allocate(output)
        elif variables:
            raise self._too_large(output, regions)

    def _fit(self, output: Output, regions: Sequence[Region]) -> bool:
        alignment = max(_SECTION_ALIGNMENT, output.alignment, *(each.alignment for each in self._variables(output)))
        for region in regions:
            for gap in self._gaps(region)[:: -1 if output.is_high else 1]:
                piece = self._laid_out(output, _aligned(gap.start, alignment))
                if (spare_bytes := gap.stop - piece.addresses.stop) >= 0:
                    if output.is_high:
                        piece = self._laid_out(output, piece.addresses.start + spare_bytes // alignment * alignment)
                    self.pieces.append(piece)
                    return True
        return False

    def _gaps(self, region: Region) -> list[range]:
        gaps, at = [], region.addresses.start
        taken = [piece.addresses for piece in self.pieces if overlap(piece.addresses, region.addresses)]
        for addresses in sorted(taken, key=lambda each: each.start):
            gaps.append(range(at, addresses.start))
            at = addresses.stop
        return [*gaps, range(at, region.addresses.stop)]

    def _laid_out(self, output: Output, start: int) -> Piece:
        """Sets its symbols too, so the last try is the one that holds."""
        at, variables = start, dict[str, range]()
        for part in output.contents:
            if isinstance(part, Output):
                inner = self._laid_out(part, _aligned(at, part.alignment))
                at, variables = inner.addresses.stop, variables | inner.variables
            elif isinstance(part, Gap):
                at = _aligned(at + part.nbytes, part.alignment)
            elif isinstance(part, Label):
                self.symbols[part.symbol] = at
            else:
                for variable in self._members.get(part, ()):
                    at = _aligned(at, variable.alignment) + variable.nbytes
                    variables[variable.name] = range(at - variable.nbytes, at)
        for symbol, kind in output.marks.items():
            self.symbols[symbol] = {"start": start, "end": at, "size": at - start}[kind]
        return Piece(output, range(start, at), variables)

    def _too_large(self, output: Output, regions: Sequence[Region]) -> EmuError:
        largest = max(self._variables(output), key=lambda each: each.nbytes)
        rooms = (f"{each.name} has {exact_bytes(max(map(len, self._gaps(each))))} free" for each in regions)
        remedy = {STACK: "Lower -stack", HEAP: "Lower -heap"}.get(largest.name) or (
            f"Its largest variable is {largest.name}, of {exact_bytes(largest.nbytes)}. Move that with DATA_SECTION"
        )
        needed = exact_bytes(len(self._laid_out(output, 0).addresses))
        return refusal(
            f"The section {output.name} does not fit: it needs {needed}, and {', '.join(rooms)}. {remedy}, or put the "
            "section in a larger region.",
            output,
        )


def overlap(one: range, other: range) -> range:
    return range(max(one.start, other.start), min(one.stop, other.stop))


def _rules(output: Output) -> Iterator[Inputs]:
    for part in output.contents:
        if isinstance(part, Output):
            yield from _rules(part)
        elif isinstance(part, Inputs):
            yield part


def _shrunk(variable: Variable) -> Variable:
    return variable._replace(nbytes=max(variable.nbytes * 7 // 8 // 8 * 8, variable.least_bytes or 0))


def _aligned(address: int, alignment: int) -> int:
    return address + -address % alignment
