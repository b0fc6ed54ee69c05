"""The block sizes for a kernel whose work is known, such as a product: the quickest by the estimator."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

from emu.blocks.estimator import Estimator
from emu.blocks.plan import Cut, Plan
from emu.blocks.space import Shape
from emu.chips import Chip

_TOO_LARGE = 1e30
"""The cost of each byte by which a choice does not fit, so that the search heads for those that do."""


class Limits(NamedTuple):
    chip: Chip
    cores: int
    l2_bytes: int
    tile_bytes: int | None


class Choice(NamedTuple):
    sizes: dict[str, int]
    cycles: float

    @property
    def fits(self) -> bool:
        """If no choice does, this one comes nearest."""
        return self.cycles < _TOO_LARGE


def even_cuts(extent: int, given: int | None = None, multiple: int = 8) -> tuple[int, ...]:
    """Sizes that cut an axis into equal pieces, rounded up to a multiple; or only the size that was given."""
    if given is not None:
        return (max(min(given, extent), 1),)
    counts = {-(-extent // size) for shift in range(14) for size in (1 << shift, 3 << shift) if extent}
    sizes = {-(-extent // count) for count in (*counts, *range(1, 9))} - {0}
    return tuple(sorted({min(size + -size % multiple, extent) if size > multiple else size for size in sizes})) or (1,)


@lru_cache(maxsize=1024)
def quickest(
    cut: Cut, limits: Limits, choices: tuple[tuple[str, Shape], ...], work: tuple[tuple[str, float], ...]
) -> Choice:
    """`choices` has the sizes to try on some axes. On the others a block is 1 long.

    A step computes for a sum of terms. Each of `work` names some axes, and gives the cycles for each point on them.
    """
    space = cut.space
    axes = [space.names.index(name) for name, _ in choices]
    terms = [([space.names.index(name) for name in names.split()], cycles) for names, cycles in work]

    @cache
    def cycles_of(picks: Shape) -> float:
        sizes = [1] * len(space.names)
        for axis, (_, values), pick in zip(axes, choices, picks, strict=True):
            sizes[axis] = values[pick]
        plan = Plan(cut, tuple(sizes))
        excess = max(plan.l2_bytes(2) - limits.l2_bytes, 0)
        if limits.tile_bytes:
            excess += max(plan.tile_bytes - limits.tile_bytes, 0)
        if excess:
            return excess * _TOO_LARGE
        outer_steps = max(plan.steps(space.outer), 1)
        steps = -(-outer_steps // limits.cores) * plan.steps(space.inner)
        step_cycles = sum(cycles * math.prod([sizes[axis] for axis in named]) for named, cycles in terms)
        estimator = Estimator(limits.chip, min(limits.cores, outer_steps))
        return estimator.phase_cycles(plan.traffic(limits.cores), steps * step_cycles)

    # One descent starts from the smallest blocks. Another has whole inner axes, with which an operand can stay in L2.
    counts = [len(values) for _, values in choices]
    whole_inner = tuple(count - 1 if axis in space.inner else 0 for axis, count in zip(axes, counts, strict=True))
    best = min((_descend(start, counts, cycles_of) for start in ((0,) * len(axes), whole_inner)), key=cycles_of)
    return Choice({name: values[pick] for (name, values), pick in zip(choices, best, strict=True)}, cycles_of(best))


def _descend(best: Shape, counts: list[int], cost: Callable[[Shape], float]) -> Shape:
    """Changes two picks a little, or one by any amount, for as long as that lowers the cost."""

    def improved(options: dict[int, range]) -> Shape:
        tried = itertools.product(*(options.get(axis, [pick]) for axis, pick in enumerate(best)))
        return min((best, *tried), key=cost)

    free = [axis for axis, count in enumerate(counts) if count > 1]
    before = None
    while best != before:
        before = best
        for pair in itertools.combinations(free, 2):
            best = improved({axis: range(max(best[axis] - 2, 0), min(best[axis] + 3, counts[axis])) for axis in pair})
        for axis in free:  # a whole axis spares reloads, and may lie beyond worse sizes
            best = improved({axis: range(counts[axis])})
    return best
