"""A space cut into blocks: their sizes, the L2 and the events that they need, and which cut to take by default."""

from __future__ import annotations

import bisect
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from emu.blocks.space import ABSENT, INPUT, OUTPUT, Dimension, Operand, Shape, Space
from emu.chips import Chip
from emu.core.dma import ALIGN_BYTES

Fixed = tuple[tuple[str, int], ...]
"""The sizes that the caller gave, by axis."""

_HEAVY_WORK = 3
"""The default cannot know the kernel. It suits one that only moves data, and one that takes this many times as long."""


class Cut(NamedTuple):
    """What has been decided before the tile's size."""

    space: Space
    fixed: Fixed
    padded: bool

    @property
    def is_open(self) -> bool:
        """Whether the tile's size has an axis to decide."""
        return len(self.fixed) < len(self.space.names) or not self.fixed


class Plan(NamedTuple):
    cut: Cut
    sizes: Shape
    """Of a block, by axis."""

    @property
    def pieces(self) -> list[int]:
        """By axis. An empty inner axis still has a step, in which outputs get their first values."""
        space = self.cut.space
        counts = [-(-extent // size) for extent, size in zip(space.extents, self.sizes, strict=True)]
        return [max(count, axis in space.inner) for axis, count in enumerate(counts)]

    def steps(self, axes: Sequence[int]) -> int:
        pieces = self.pieces
        return math.prod(pieces[axis] for axis in axes)

    def span(self, dimension: Dimension) -> int:
        """The most elements of it that a block holds."""
        reach = 1 + sum(abs(factor) * (self.sizes[axis] - 1) for axis, factor in dimension.terms)
        return reach if self.cut.padded and not dimension.stretched else min(reach, dimension.extent)

    def block_bytes(self, operand: Operand) -> int:
        return operand.itemsize * math.prod(map(self.span, operand.dimensions))

    def stretched_bytes(self, operand: Operand) -> int:
        """Of the buffer in which a broadcast block is written out; 0 if none is needed."""
        copies = math.prod(self.sizes[each.terms[0][0]] for each in operand.dimensions if each.stretched)
        return self.block_bytes(operand) * copies * (copies > 1)

    @property
    @lru_cache(maxsize=4096)  # noqa: B019
    def tile_bytes(self) -> int:
        return max(self.block_bytes(each) for each in self.cut.space.operands if each.role <= OUTPUT)

    def slots(self, operand: Operand, buffers: int) -> int:
        """A block that never changes needs no second buffer."""
        pieces = self.pieces
        return buffers if operand.role <= OUTPUT and any(pieces[axis] > 1 for axis in operand.axes) else 1

    @lru_cache(maxsize=4096)  # noqa: B019
    def l2_bytes(self, buffers: int) -> int:
        return sum(
            self.slots(each, buffers) * aligned(self.block_bytes(each)) + aligned(self.stretched_bytes(each))
            for each in self.cut.space.operands
        )

    @lru_cache(maxsize=4096)  # noqa: B019
    def events(self) -> int:
        """At most: for each step its DMAs, a wait, and a few stretches of compute."""
        space = self.cut.space
        return self.steps(space.outer + space.inner) * (4 + sum(self._dmas(each)[0] for each in self._moved()))

    def _moved(self) -> list[Operand]:
        return [each for each in self.cut.space.operands if each.role <= OUTPUT]

    def _dmas(self, operand: Operand) -> tuple[int, int]:
        """How many move a whole block, and the bytes of each of their rows."""
        runs = [1]
        for each in reversed(operand.dimensions):
            runs[-1] *= min(self.span(each), each.extent)
            if self.span(each) != each.extent:
                runs.append(1)
        return math.prod(sorted(runs[1:])[:-1]), runs[0] * operand.itemsize

    def _loads_per_outer_step(self, operand: Operand) -> float:
        """Under the block schedule, a block stays for as long as the axes that it lacks move."""
        space, pieces = self.cut.space, self.pieces
        order = space.outer + space.inner
        moving = [place for place, axis in enumerate(order) if axis in operand.axes and pieces[axis] > 1]
        return self.steps(order[: max(moving, default=-1) + 1]) / self.steps(space.outer)

    def rough_cycles(self, chip: Chip, cores: int) -> tuple[float, float]:
        """With two buffers: of its DMA alone, and of the first load and the last store, which overlap nothing."""
        space = self.cut.space
        outer_steps, burst = self.steps(space.outer), chip["ddr.burst_bytes"]
        turns, active = -(-outer_steps // cores), min(cores, outer_steps)
        ddr_rate = chip["ddr.peak_gbps"] / chip["core.clock_ghz"]
        channel = bus = exposed = 0.0
        for operand in self._moved():
            (dmas, row_bytes), nbytes = self._dmas(operand), self.block_bytes(operand)
            setup, own = dmas * chip["dma.setup_cycles"], nbytes / chip["dma.bytes_per_cycle"]
            shared = nbytes * (1 + 2 * burst / max(row_bytes, 1)) / ddr_rate
            loads = self._loads_per_outer_step(operand)
            channel += max(loads * turns, 1) * (setup + own)
            bus += max(loads * outer_steps, active) * shared * self._fill(operand.axes)
            exposed += setup + max(own, active * shared)
        return max(channel, bus) + 0.1 * min(channel, bus), exposed

    def busiest_share(self, cores: int) -> float:
        """Of all the work, what falls to the core that has most."""
        outer = self.cut.space.outer
        return -(-self.steps(outer) // cores) / self.steps(outer) / self._fill(set(outer))

    def _fill(self, axes: set[int]) -> float:
        pieces, extents = self.pieces, self.cut.space.extents
        return math.prod(max(extents[axis], 1) / (pieces[axis] * self.sizes[axis]) for axis in axes)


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
        axis = min(_runs(Plan(cut, tuple(sizes)), growing))[-1]
        wanted = min(2 * sizes[axis], most[axis])
        if too_large(axis, wanted):
            between = range(sizes[axis] + 1, wanted)
            wanted = most[axis] = sizes[axis] + bisect.bisect_left(
                between, True, key=lambda size: too_large(axis, size)
            )
        sizes[axis] = wanted
    return Plan(cut, tuple(sizes))


def _runs(plan: Plan, growing: list[int]) -> Iterator[tuple[bool, float, int]]:
    """For each axis that can grow: whether it lies beyond a gap in an operand, its share inside, and the axis."""
    for operand in plan.cut.space.operands:
        gap = operand.role > OUTPUT
        share = 1.0 if gap else 1 / max(math.prod(each.extent for each in operand.dimensions), 1)
        for each in reversed(operand.dimensions):
            share *= plan.span(each)
            yield from ((gap or each.stretched, share, axis) for axis, _ in each.terms if axis in growing)
            gap |= plan.span(each) < each.extent


def default_tile_bytes(cut: Cut, chip: Chip, cores: int, l2_bytes: int) -> list[int]:
    """Sizes that fit with two buffers and give the cores even shares, the most promising first."""
    least = max(each.itemsize for each in cut.space.operands if each.role != ABSENT)
    if not plan_for(cut, least).steps(cut.space.outer):
        return [least]
    rungs = (size for shift in range(8, l2_bytes.bit_length()) for size in (1 << shift, 3 << shift >> 1))
    sizes = {max(_evened(plan_for(cut, size), cores).tile_bytes, least) for size in rungs}
    plans = {size: plan for size in sorted(sizes) if (plan := plan_for(cut, size)).l2_bytes(2) <= l2_bytes}
    rough = {size: plan.rough_cycles(chip, cores) for size, plan in plans.items()}
    quickest = min((moving for moving, _ in rough.values()), default=0)

    def regret(size: int) -> float:
        moving, exposed = rough[size]
        heavy = _HEAVY_WORK * quickest * cores * plans[size].busiest_share(cores)
        return 2 * (moving + 0.1 * exposed) / quickest + (max(moving, heavy) + exposed) / (_HEAVY_WORK * quickest)

    return sorted(plans, key=regret) or [max(min(sizes), least)]


def _evened(plan: Plan, cores: int) -> Plan:
    """With its last cut outer axis in equal pieces, and as many as give each core the same number of steps."""
    space, pieces, fixed = plan.cut.space, plan.pieces, dict(plan.cut.fixed)
    open_axes = [axis for axis in space.outer if space.names[axis] not in fixed and plan.sizes[axis] > 1]
    if not open_axes:
        return plan
    axis = next((axis for axis in reversed(open_axes) if pieces[axis] > 1), open_axes[0])
    grain = cores // math.gcd(cores, plan.steps(space.outer) // pieces[axis])
    size = -(-space.extents[axis] // (pieces[axis] + -pieces[axis] % grain))
    rows = [each for each in space.operands if each.role <= OUTPUT and each.dimensions]
    if last := [each.itemsize for each in rows if any(axis == own for own, _ in each.dimensions[-1].terms)]:
        size += -size % max(ALIGN_BYTES // min(last), 1)
    return Plan(plan.cut, (*plan.sizes[:axis], min(size, space.extents[axis]), *plan.sizes[axis + 1 :]))


def distances(plan: Plan, cores: int, cyclic: bool) -> list[int]:
    """For each operand that moves, the bytes from where one core starts in it to where the next does."""
    space, pieces = plan.cut.space, plan.pieces
    index, starts = 1 if cyclic else -(-plan.steps(space.outer) // cores), [0] * len(pieces)
    for axis in reversed(space.outer):
        index, place = divmod(index, max(pieces[axis], 1))
        starts[axis] = place * plan.sizes[axis]
    found = []
    for operand in (each for each in space.operands if each.role in (INPUT, OUTPUT)):
        offset = 0
        for each in operand.dimensions:
            offset = offset * each.extent + sum(f * starts[axis] for axis, f in each.terms if not each.stretched)
        found.append(abs(offset) * operand.itemsize)
    return found
