"""A specification such as `m k, k n -> m n`, bound to shapes: the axes, and how each operand lies along them."""

from __future__ import annotations

import itertools
import math
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from emu.errors import EmuError

INPUT, OUTPUT, SCRATCH, ABSENT = range(4)
MOST_TERMS = 3
_REST = "..."
_TERM = re.compile(r"([-+]*)(?:(\d+)\*)?([A-Za-z_]\w*|\d+)")
Shape = tuple[int, ...]


class Given(NamedTuple):
    """An operand. Scratch has no shape, and an absent one has no item size either."""

    shape: Shape | None
    itemsize: int


class Dimension(NamedTuple):
    """One of an operand's. An element's index in it is `constant` plus the sum of factor times place on an axis."""

    extent: int
    terms: tuple[tuple[int, int], ...]
    """Each an axis and a factor."""
    constant: int
    seen_as: int
    """The axis of the kernel's buffer that holds it."""
    stretched: bool
    """Whether its one element stands for the whole axis."""


class Operand(NamedTuple):
    role: int
    itemsize: int
    rank: int
    """Of the kernel's buffer."""
    dimensions: tuple[Dimension, ...]

    @property
    def axes(self) -> set[int]:
        """Those along which its block moves."""
        return {axis for each in self.dimensions if not each.stretched for axis, _ in each.terms}


@dataclass(frozen=True, eq=False)
class Space:
    names: tuple[str, ...]
    extents: Shape
    outer: Shape
    """The axes that are dealt to the cores, the slowest first."""
    inner: Shape
    """Those that one core steps through for each outer step."""
    operands: tuple[Operand, ...]


@lru_cache(maxsize=1024)
def space_of(text: str, given: tuple[Given, ...], extents: tuple[tuple[str, int], ...], inner: str | None) -> Space:
    sides = [side.split(",") if side.strip() else [] for side in text.split("->")]
    if len(sides) != 2 or len(sides[0]) + len(sides[1]) != len(given):
        raise EmuError(f"{text!r} must be 'inputs -> outputs', with an entry for each of the {len(given)} operands.")
    entries = [[group.strip("()").split() for group in re.findall(r"\(.*?\)|\S+", e)] or [[]] for e in sum(sides, [])]  # noqa: RUF017
    roles = [
        ABSENT if not each.itemsize else SCRATCH if each.shape is None else INPUT if place < len(sides[0]) else OUTPUT
        for place, each in enumerate(given)
    ]
    words = [[(word, seen) for seen, group in enumerate(entry) for word in group] for entry in entries]
    named = (name for line in words for word, _ in line if word != _REST for name, _ in _parse(word)[0])
    names = list(dict.fromkeys(named))
    words, shapes = _expanded(text, words, [each.shape for each in given], names)
    lengths = _lengths(text, words, shapes, dict(extents), names)

    operands = []
    for role, entry, line, shape, each in zip(roles, entries, words, shapes, given, strict=True):
        dimensions = []
        for place, (word, seen) in enumerate(line if role != ABSENT else ()):
            terms, constant = _parse(word)
            extent = 2**62 if shape is None else shape[place]
            stretched = word in lengths and shape is not None and extent != lengths[word]
            if stretched and (extent != 1 or role == OUTPUT):
                raise EmuError(f"In {text!r}, the axis {word} is both {extent:,} and {lengths[word]:,} long.")
            placed = tuple((names.index(name), factor) for name, factor in terms)
            dimensions.append(Dimension(extent, placed, constant, seen, stretched))
        operands.append(Operand(role, each.itemsize, len(entry), tuple(dimensions)))
    return Space(tuple(names), tuple(map(lengths.__getitem__, names)), *_order(operands, names, inner), tuple(operands))


@lru_cache(maxsize=1024)
def _parse(word: str) -> tuple[tuple[tuple[str, int], ...], int]:
    """The named terms, each with its factor, and the constant."""
    found = list(_TERM.finditer(word))
    values = [(term[3], (-1) ** term[1].count("-") * int(term[2] or 1)) for term in found]
    terms = tuple((name, factor) for name, factor in values if not name.isdigit())
    if "".join(term[0] for term in found) != word or len(terms) > MOST_TERMS:
        raise EmuError(f"{word!r} is no index. Write an axis's name, or a sum of up to three, as in 2*y+r-1.")
    return terms, sum(int(name) * factor for name, factor in values if name.isdigit())


Words = list[list[tuple[str, int]]]


def _expanded(
    text: str, words: Words, shapes: list[Shape | None], names: list[str]
) -> tuple[Words, list[Shape | None]]:
    """With `...` written out as the fewest axes: neighbours that all operands broadcast alike are one."""
    starts = [next((place for place, (word, _) in enumerate(line) if word == _REST), None) for line in words]
    rests: dict[int, Shape] = {}
    for place, (line, shape, start) in enumerate(zip(words, shapes, starts, strict=True)):
        if shape is not None and (len(shape) != len(line) if start is None else len(shape) < len(line) - 1):
            raise EmuError(f"In {text!r}, operand {place + 1} has the shape {shape}, which does not fit its entry.")
        if shape is not None and start is not None:
            rests[place] = shape[start : start + len(shape) - len(line) + 1]
    try:
        whole = np.broadcast_shapes(*rests.values())
    except ValueError:
        raise EmuError(f"The shapes {' and '.join(map(str, rests.values()))} do not broadcast.") from None
    columns = zip(whole, *((1,) * (len(whole) - len(rest)) + rest for rest in rests.values()), strict=True)
    runs = itertools.groupby((each for each in columns if each[0] != 1), lambda each: [n == 1 for n in each])
    folded = [[math.prod(extents) for extents in zip(*run, strict=True)] for _, run in runs]
    added = [f"_{place}" for place in range(len(folded))]
    names += added
    for place, start in enumerate(starts):
        if start is not None:
            line = words[place]
            words[place] = [*line[:start], *((name, line[start][1]) for name in added), *line[start + 1 :]]
            if (shape := shapes[place]) is not None:
                own = (column[1 + list(rests).index(place)] for column in folded)
                shapes[place] = (*shape[:start], *own, *shape[start + len(rests[place]) :])
    return words, shapes


def _lengths(
    text: str, words: Words, shapes: list[Shape | None], lengths: dict[str, int], names: list[str]
) -> dict[str, int]:
    for line, shape in zip(words, shapes, strict=True):
        for (word, _), extent in zip(line, shape or (), strict=False):
            if word in names and lengths.get(word, 1) == 1:
                lengths[word] = extent
    if unknown := [name for name in names if name not in lengths]:
        raise EmuError(f"In {text!r}, no shape tells how long the axis {unknown[0]} is. Give it in extents=.")
    return lengths


def _order(operands: list[Operand], names: list[str], inner: str | None) -> tuple[Shape, Shape]:
    """An output's block is finished before the next begins, so the axes that it lacks must run inside its own."""
    outputs = [each for each in operands if each.role == OUTPUT]
    if unknown := set((inner or "").split()) - set(names):
        raise EmuError(f"inner names {min(unknown)}, which is no axis. They are {', '.join(names)}.")
    asked = [names.index(name) for name in (inner or "").split()]
    lacking = [sum(axis not in each.axes for each in outputs) for axis in range(len(names))]
    inside = asked + sorted((a for a in range(len(names)) if lacking[a] and a not in asked), key=lacking.__getitem__)
    written = (axis for each in (*outputs, *operands) for dimension in each.dimensions for axis, _ in dimension.terms)
    return tuple(axis for axis in dict.fromkeys(written) if axis not in inside), tuple(inside)
