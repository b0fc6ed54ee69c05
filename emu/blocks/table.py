"""A plan as the words that a core steps through. Each core has a copy, in which it also keeps its position."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from emu.blocks.plan import Plan, aligned
from emu.blocks.space import MOST_TERMS, UNBOUNDED
from emu.core.tensor import Tensor


def _record(names: str, **arrays: int) -> np.dtype[np.void]:
    return np.dtype([(name, np.int64) for name in names.split()] + [(n, np.int64, size) for n, size in arrays.items()])


HEADER = _record(
    "axes operands dimensions view_words buffers cyclic padded outer_steps inner_steps site "
    "first stride turns loaded"  # the core's share of the outer steps, and the ticket that this step waits for
)
AXIS = _record("axis extent size pieces")
"""In the order of the loops, the slowest first."""
OPERAND = _record(
    "role itemsize rank view first stop slots slot_bytes broadcast_bytes "
    "l2 broadcast slot changes is_new",  # where its buffers lie, the one in use, and what is new
    pad=2,
    tensor=len(Tensor.FIELDS),
)
DIMENSION = _record(
    "extent stride constant buffer_axis broadcast published", axes=MOST_TERMS, factors=MOST_TERMS, start=3, size=3
)
"""`start` and `size` are of the block in each slot, and of the one last located. The kernel saw `published`."""


@lru_cache(maxsize=1024)
def table_of(plan: Plan, buffers: int, cyclic: bool) -> tuple[NDArray[np.int64], slice]:
    """The header, each axis's start and size, the views, and the three kinds of record; and where the operands lie."""
    space, pieces = plan.cut.space, plan.pieces
    operands, view = np.zeros(len(space.operands), OPERAND), 0
    dimensions: list[tuple[object, ...]] = []
    for record, (operand, block) in zip(operands, plan.blocks, strict=True):
        record["role"], record["itemsize"], record["rank"] = operand.role, operand.itemsize, operand.rank
        record["slots"], record["slot_bytes"] = plan.slots(operand, buffers), aligned(block.nbytes)
        record["broadcast_bytes"] = plan.broadcast_bytes(operand, block)
        record["view"], record["first"] = view, len(dimensions)
        view += 1 + operand.rank
        stride = 1
        for each in reversed(operand.dimensions):
            unused_terms = [(0, 0)] * (MOST_TERMS - len(each.terms))
            axes, factors = zip(*each.terms, *unused_terms, strict=True)
            row = each.extent, stride, each.constant, each.buffer_axis, each.broadcast, 0, axes, factors, 0, -1
            dimensions.insert(record["first"], row)
            stride *= 1 if each.extent == UNBOUNDED else each.extent
        record["stop"] = len(dimensions)
    order = [(axis, space.extents[axis], plan.sizes[axis], pieces[axis]) for axis in space.outer + space.inner]
    counts = len(order), len(operands), len(dimensions), view
    steps = plan.steps(space.outer), plan.steps(space.inner)
    parts = [
        np.array([(*counts, buffers, cyclic, plan.cut.padded, *steps, 0, 0, 0, 0, 0)], HEADER),
        np.zeros(2 * len(order) + view, np.int64),
        operands,
        np.array(order, AXIS),
        np.array(dimensions, DIMENSION),
    ]
    first = (parts[0].nbytes + parts[1].nbytes) // 8
    return np.concatenate([part.view(np.int64) for part in parts]), slice(first, first + operands.nbytes // 8)
