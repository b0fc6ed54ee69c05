"""A specification such as `m k, k n -> m n`, bound to shapes: the axes, and how each operand lies along them."""

from __future__ import annotations

import itertools
import math
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from emu.errors import EmuError

INPUT, OUTPUT, SCRATCH, ABSENT = range(4)
MOST_TERMS = 3
UNBOUNDED = 2**62
"""The extent of a dimension of scratch, which is as long as its block."""
_ELLIPSIS = "..."
_TERM = re.compile(r"([-+]*)(?:(\d+)\*)?([A-Za-z_]\w*|\d+)")
Shape = tuple[int, ...]


class Given(NamedTuple):
    """An operand. Scratch has no shape, and an absent one has no item size either."""

    shape: Shape | None
    itemsize: int


class Dimension(NamedTuple):
    """One of an operand's. An element's index in it is `constant` plus the sum of factor times index on an axis."""

    extent: int
    terms: tuple[tuple[int, int], ...]
    """Each an axis and a factor."""
    constant: int
    buffer_axis: int
    """The axis of the kernel's buffer that holds it."""
    broadcast: bool
    """Whether its one element stands for the whole axis."""


@dataclass(frozen=True)
class Operand:
    role: int
    itemsize: int
    rank: int
    """Of the kernel's buffer."""
    dimensions: tuple[Dimension, ...]

    @cached_property
    def is_moved(self) -> bool:
        """Whether it is a tensor, whose blocks travel by DMA."""
        return self.role in (INPUT, OUTPUT)

    @cached_property
    def axes(self) -> set[int]:
        """Those along which its block moves."""
        return {axis for each in self.dimensions if not each.broadcast for axis, _ in each.terms}


@dataclass(frozen=True, eq=False)
class Space:
    names: tuple[str, ...]
    extents: Shape
    outer: Shape
    """The axes that are dealt to the cores, the slowest first."""
    inner: Shape
    """Those that one core steps through for each outer step."""
    operands: tuple[Operand, ...]


@dataclass
class _Entry:
    """What the specification says of one operand."""

    role: int
    itemsize: int
    shape: Shape | None
    rank: int
    indices: list[tuple[str, int]]
    """For each dimension: its index as written, and the axis of the kernel's buffer that holds it."""


@lru_cache(maxsize=1024)
def space_of(text: str, given: tuple[Given, ...], extents: tuple[tuple[str, int], ...], inner: str) -> Space:
    entries = _entries(text, given)
    written = (index for entry in entries for index, _ in entry.indices if index != _ELLIPSIS)
    names = list(dict.fromkeys(name for index in written for name, _ in _parse(index)[0]))
    names += _expand_ellipses(text, entries)
    lengths = _lengths(text, entries, dict(extents), names)
    operands = tuple(_operand(text, entry, names, lengths) for entry in entries)
    return Space(tuple(names), tuple(lengths[name] for name in names), *_loop_order(operands, names, inner), operands)


def _entries(text: str, given: tuple[Given, ...]) -> list[_Entry]:
    sides = [side.split(",") if side.strip() else [] for side in text.split("->")]
    if len(sides) != 2 or len(sides[0]) + len(sides[1]) != len(given):
        raise EmuError(f"{text!r} must be 'inputs -> outputs', with an entry for each of the {len(given)} operands.")
    entries: list[_Entry] = []
    for written, (shape, itemsize) in zip(sides[0] + sides[1], given, strict=True):
        role = INPUT if len(entries) < len(sides[0]) else OUTPUT
        if shape is None:
            role = SCRATCH if itemsize else ABSENT
        groups = [group.strip("()").split() for group in re.findall(r"\(.*?\)|\S+", written)] or [[]]
        indices = [(index, buffer_axis) for buffer_axis, group in enumerate(groups) for index in group]
        entries.append(_Entry(role, itemsize, shape, len(groups), indices))
    return entries


@lru_cache(maxsize=1024)
def _parse(index: str) -> tuple[tuple[tuple[str, int], ...], int]:
    """The named terms, each with its factor, and the constant."""
    found = list(_TERM.finditer(index))
    values = [(term[3], (-1) ** term[1].count("-") * int(term[2] or 1)) for term in found]
    terms = tuple((name, factor) for name, factor in values if not name.isdigit())
    if "".join(term[0] for term in found) != index or len(terms) > MOST_TERMS:
        raise EmuError(f"{index!r} is no index. Write an axis's name, or a sum of up to three, as in 2*y+r-1.")
    return terms, sum(int(name) * factor for name, factor in values if name.isdigit())


def _expand_ellipses(text: str, entries: list[_Entry]) -> list[str]:
    """Writes each `...` out as the fewest axes, and returns their names. Neighbours that broadcast alike are one."""
    starts: dict[int, int] = {}
    covered: dict[int, Shape] = {}
    for number, entry in enumerate(entries):
        indices = [index for index, _ in entry.indices]
        if _ELLIPSIS in indices:
            starts[number] = indices.index(_ELLIPSIS)
        if entry.shape is not None:
            spare = len(entry.shape) - len(indices) + (number in starts)
            if spare < 0 or (spare and number not in starts):
                raise EmuError(
                    f"In {text!r}, operand {number + 1} has the shape {entry.shape}, which does not fit its entry."
                )
            if number in starts:
                covered[number] = entry.shape[starts[number] : starts[number] + spare]
    merged = _merged_axes(list(covered.values()))
    names = [f"_{axis}" for axis in range(len(merged))]
    for number, start in starts.items():
        entry = entries[number]
        entry.indices[start : start + 1] = [(name, entry.indices[start][1]) for name in names]
        if entry.shape is not None:
            own = (extents[list(covered).index(number)] for extents in merged)
            entry.shape = (*entry.shape[:start], *own, *entry.shape[start + len(covered[number]) :])
    return names


def _merged_axes(shapes: list[Shape]) -> list[list[int]]:
    """For each axis that is left, its extent in each of the shapes."""
    try:
        rank = len(np.broadcast_shapes(*shapes))
    except ValueError:
        raise EmuError(f"The shapes {' and '.join(map(str, shapes))} do not broadcast.") from None
    axes = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
    runs = itertools.groupby((each for each in axes if set(each) != {1}), lambda each: [n == 1 for n in each])
    return [[math.prod(extents) for extents in zip(*run, strict=True)] for _, run in runs]


def _lengths(text: str, entries: list[_Entry], lengths: dict[str, int], names: list[str]) -> dict[str, int]:
    for entry in entries:
        for (index, _), extent in zip(entry.indices, entry.shape or (), strict=False):
            if index in names and lengths.get(index, 1) == 1:
                lengths[index] = extent
    if unknown := [name for name in names if name not in lengths]:
        raise EmuError(f"In {text!r}, no shape tells how long the axis {unknown[0]} is. Give it in extents=.")
    return lengths


def _operand(text: str, entry: _Entry, names: list[str], lengths: dict[str, int]) -> Operand:
    dimensions = []
    for number, (index, buffer_axis) in enumerate(entry.indices if entry.role != ABSENT else ()):
        terms, constant = _parse(index)
        extent = UNBOUNDED if entry.shape is None else entry.shape[number]
        broadcast = index in lengths and entry.shape is not None and extent != lengths[index]
        if broadcast and (extent != 1 or entry.role == OUTPUT):
            raise EmuError(f"In {text!r}, the axis {index} is both {extent:,} and {lengths[index]:,} long.")
        by_axis = tuple((names.index(name), factor) for name, factor in terms)
        dimensions.append(Dimension(extent, by_axis, constant, buffer_axis, broadcast))
    return Operand(entry.role, entry.itemsize, entry.rank, tuple(dimensions))


def _loop_order(operands: tuple[Operand, ...], names: list[str], inner: str) -> tuple[Shape, Shape]:
    """An output's block is finished before the next begins, so the axes that it lacks must run inside its own."""
    outputs = [each for each in operands if each.role == OUTPUT]
    if unknown := set(inner.split()) - set(names):
        raise EmuError(f"inner names {min(unknown)}, which is no axis. They are {', '.join(names)}.")
    asked = [names.index(name) for name in dict.fromkeys(inner.split())]
    lacking = [sum(axis not in each.axes for each in outputs) for axis in range(len(names))]
    inside = asked + sorted((a for a in range(len(names)) if lacking[a] and a not in asked), key=lacking.__getitem__)
    written = (axis for each in (*outputs, *operands) for dimension in each.dimensions for axis, _ in dimension.terms)
    return tuple(axis for axis in dict.fromkeys(written) if axis not in inside), tuple(inside)
