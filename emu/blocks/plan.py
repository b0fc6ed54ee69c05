"""A space cut into blocks: their sizes, and the L2, the events and the DMA traffic that they need."""

from __future__ import annotations

import bisect
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from emu.blocks.estimator import Traffic
from emu.blocks.space import Dimension, Operand, Shape, Space
from emu.core.dma import ALIGN_BYTES


class Cut(NamedTuple):
    """What has been decided before the tile's size."""

    space: Space
    fixed: tuple[tuple[str, int], ...]
    """The sizes that the caller gave, by axis."""
    padded: bool

    @property
    def is_open(self) -> bool:
        """Whether the tile's size has an axis to decide."""
        return len(self.fixed) < len(self.space.names) or not self.fixed


class Block(NamedTuple):
    """The largest block of one operand."""

    nbytes: int
    dmas: int
    row_bytes: int
    """Of each row that those DMAs move."""


@dataclass(frozen=True)
class Plan:
    cut: Cut
    sizes: Shape
    """Of a block, by axis."""

    @cached_property
    def pieces(self) -> list[int]:
        """How many blocks lie along each axis. An empty inner axis has one, in which outputs get their first values."""
        space = self.cut.space
        counts = [-(-extent // size) for extent, size in zip(space.extents, self.sizes, strict=True)]
        return [max(count, 1) if axis in space.inner else count for axis, count in enumerate(counts)]

    def steps(self, axes: Iterable[int]) -> int:
        return math.prod([self.pieces[axis] for axis in axes])

    def span(self, dimension: Dimension) -> int:
        """The most elements of it that a block holds."""
        reach = 1
        for axis, factor in dimension.terms:
            reach += abs(factor) * (self.sizes[axis] - 1)
        return reach if self.cut.padded and not dimension.broadcast else min(reach, dimension.extent)

    @cached_property
    def blocks(self) -> list[tuple[Operand, Block]]:
        return [(operand, self._block(operand)) for operand in self.cut.space.operands]

    def _block(self, operand: Operand) -> Block:
        """Whole dimensions join the one before them into a run. One DMA moves the last run, and the longest other."""
        runs, elements = [1], 1
        for dimension in reversed(operand.dimensions):
            span = self.span(dimension)
            elements *= span
            runs[-1] *= min(span, dimension.extent)
            if span != dimension.extent:
                runs.append(1)
        return Block(elements * operand.itemsize, math.prod(sorted(runs[1:])[:-1]), runs[0] * operand.itemsize)

    def broadcast_bytes(self, operand: Operand, block: Block) -> int:
        """Of the buffer in which a broadcast block is written out; 0 if none is needed."""
        copies = math.prod([self.sizes[each.terms[0][0]] for each in operand.dimensions if each.broadcast])
        return block.nbytes * copies if copies > 1 else 0

    @cached_property
    def tile_bytes(self) -> int:
        """Of the largest block that the kernel gets of a tensor, which for a broadcast one is the written-out copy."""
        moved = ((operand, block) for operand, block in self.blocks if operand.is_moved)
        return max(self.broadcast_bytes(operand, block) or block.nbytes for operand, block in moved)

    def slots(self, operand: Operand, buffers: int) -> int:
        """A block that never changes needs no second buffer."""
        return buffers if operand.is_moved and any(self.pieces[axis] > 1 for axis in operand.axes) else 1

    def l2_bytes(self, buffers: int) -> int:
        return sum(
            self.slots(operand, buffers) * aligned(block.nbytes) + aligned(self.broadcast_bytes(operand, block))
            for operand, block in self.blocks
        )

    def events(self) -> int:
        """At most: for each step its DMAs, a wait, and a few runs of compute."""
        space = self.cut.space
        dmas = sum(block.dmas for operand, block in self.blocks if operand.is_moved)
        return self.steps(space.outer + space.inner) * (4 + dmas)

    def traffic(self, cores: int) -> list[Traffic]:
        """Under the block schedule, where a block stays in L2 while only axes that it lacks advance."""
        space, found = self.cut.space, []
        order, outer_steps = space.outer + space.inner, max(self.steps(space.outer), 1)
        for operand, block in self.blocks:
            if operand.is_moved:
                changing = [loop for loop, axis in enumerate(order) if axis in operand.axes and self.pieces[axis] > 1]
                moves = self.steps(order[: max(changing, default=-1) + 1])
                busiest = max(moves / outer_steps * -(-outer_steps // cores), 1)
                total = max(moves, min(cores, outer_steps)) * self._fullness(operand.axes)
                found.append(Traffic(block.nbytes, block.row_bytes, block.dmas, busiest, total))
        return found

    def busiest_share(self, cores: int) -> float:
        """Of all the work, what falls to the core that has most."""
        outer = self.cut.space.outer
        return -(-self.steps(outer) // cores) / self.steps(outer) / self._fullness(outer)

    def _fullness(self, axes: Iterable[int]) -> float:
        """The average block's share of a whole one, since those at the edges are smaller."""
        extents = self.cut.space.extents
        return math.prod([max(extents[axis], 1) / (max(self.pieces[axis], 1) * self.sizes[axis]) for axis in axes])


def aligned(nbytes: int) -> int:
    return nbytes + -nbytes % ALIGN_BYTES


@lru_cache(maxsize=4096)
def plan_for(cut: Cut, tile_bytes: int) -> Plan:
    """Open axes grow while no block passes `tile_bytes`: first one of the operand that moves in most rows."""
    space, fixed = cut.space, dict(cut.fixed)
    most = [
        max(min(fixed.get(name, extent), extent), 1) for name, extent in zip(space.names, space.extents, strict=True)
    ]
    sizes = [size if name in fixed else 1 for name, size in zip(space.names, most, strict=True)]
    tile_bytes = max(tile_bytes, Plan(cut, tuple(sizes)).tile_bytes)

    def too_large(axis: int, size: int) -> bool:
        return Plan(cut, (*sizes[:axis], size, *sizes[axis + 1 :])).tile_bytes > tile_bytes

    while growing := [axis for axis, size in enumerate(sizes) if size < most[axis]]:
        axis = min(_candidates(Plan(cut, tuple(sizes)), growing)).axis
        wanted = min(2 * sizes[axis], most[axis])
        if too_large(axis, wanted):
            between = range(sizes[axis] + 1, wanted)
            fitting = bisect.bisect_left(between, True, key=lambda size: too_large(axis, size))
            wanted = most[axis] = sizes[axis] + fitting
        sizes[axis] = wanted
    return Plan(cut, tuple(sizes))


class _Candidate(NamedTuple):
    """An axis that can grow. The least is the most worth growing."""

    adds_rows: bool
    """Whether growing it gives an operand's DMA more rows, and not longer ones."""
    share: float
    """Of that operand, what a block holds from this axis inwards."""
    axis: int


def _candidates(plan: Plan, growing: list[int]) -> Iterator[_Candidate]:
    for operand in plan.cut.space.operands:
        adds_rows = not operand.is_moved
        share = 1.0 if adds_rows else 1 / max(math.prod(each.extent for each in operand.dimensions), 1)
        for each in reversed(operand.dimensions):
            share *= plan.span(each)
            yield from (
                _Candidate(adds_rows or each.broadcast, share, axis) for axis, _ in each.terms if axis in growing
            )
            adds_rows |= plan.span(each) < each.extent
