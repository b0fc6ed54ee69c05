"""The default tiling of a kernel whose work is unknown: even shares, long rows, and no two cores in one bank."""

from __future__ import annotations

import math

from emu.blocks.estimator import Estimator
from emu.blocks.plan import Cut, Plan, plan_for
from emu.blocks.space import ABSENT
from emu.chips import Chip
from emu.core.dma import ALIGN_BYTES

_HEAVY_WORK = 3
"""The default suits both a kernel that only moves data, and one that computes this many times as long."""


def default_tile_bytes(cut: Cut, chip: Chip, cores: int, l2_bytes: int) -> list[int]:
    """Sizes that fit with two buffers and give the cores even shares, the most promising first."""
    least = max(each.itemsize for each in cut.space.operands if each.role != ABSENT)
    if not plan_for(cut, least).steps(cut.space.outer):
        return [least]
    ladder = (size for shift in range(8, l2_bytes.bit_length()) for size in (1 << shift, 3 << shift >> 1))
    sizes = {max(_evened(plan_for(cut, size), cores).tile_bytes, least) for size in ladder}
    plans = {size: plan for size in sorted(sizes) if (plan := plan_for(cut, size)).l2_bytes(2) <= l2_bytes}
    dma_cycles = {
        size: Estimator(chip, min(cores, plan.steps(cut.space.outer))).dma_cycles(plan.traffic(cores))
        for size, plan in plans.items()
    }
    quickest = min((total for total, _ in dma_cycles.values()), default=0)

    def slowdown(size: int) -> float:
        """Against the best possible. The light kernel is the more common, and counts twice."""
        dma, exposed = dma_cycles[size]
        compute = _HEAVY_WORK * quickest * cores * plans[size].busiest_share(cores)
        light = (dma + 0.1 * exposed) / quickest
        heavy = (max(dma, compute) + exposed) / (_HEAVY_WORK * quickest)
        return 2 * light + heavy

    return sorted(plans, key=slowdown) or [max(min(sizes), least)]


def _evened(plan: Plan, cores: int) -> Plan:
    """With its last cut outer axis in equal pieces, and as many as give each core the same number of steps."""
    space, pieces, fixed = plan.cut.space, plan.pieces, dict(plan.cut.fixed)
    open_axes = [axis for axis in space.outer if space.names[axis] not in fixed and plan.sizes[axis] > 1]
    if not open_axes:
        return plan
    axis = next((axis for axis in reversed(open_axes) if pieces[axis] > 1), open_axes[0])
    multiple = cores // math.gcd(cores, plan.steps(space.outer) // pieces[axis])
    size = -(-space.extents[axis] // (pieces[axis] + -pieces[axis] % multiple))
    tensors = [each for each in space.operands if each.is_moved and each.dimensions]
    if itemsizes := [each.itemsize for each in tensors if axis in dict(each.dimensions[-1].terms)]:
        size += -size % max(ALIGN_BYTES // min(itemsizes), 1)  # their rows then end with a burst
    return Plan(plan.cut, (*plan.sizes[:axis], min(size, space.extents[axis]), *plan.sizes[axis + 1 :]))


def distances(plan: Plan, cores: int, cyclic: bool) -> list[int]:
    """For each operand that moves, the bytes from where one core starts in it to where the next does."""
    space, pieces = plan.cut.space, plan.pieces
    step = 1 if cyclic else -(-plan.steps(space.outer) // cores)  # the second core's first
    starts = [0] * len(pieces)
    for axis in reversed(space.outer):
        step, piece = divmod(step, max(pieces[axis], 1))
        starts[axis] = piece * plan.sizes[axis]
    found = []
    for operand in (each for each in space.operands if each.is_moved):
        offset = 0
        for each in operand.dimensions:
            index = 0 if each.broadcast else sum(factor * starts[axis] for axis, factor in each.terms)
            offset = offset * each.extent + index
        found.append(abs(offset) * operand.itemsize)
    return found
