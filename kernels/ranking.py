"""top_k: a line streams past a heap of its best elements so far, whose root is the worst of them."""

from __future__ import annotations

from typing import Any

import numpy as np

import emu
from emu.library import as_axis, whole, working_dtype
from emu.math import get, put
from kernels.movement import Array, around_axis


@emu.kernel
def _ranks_before(value: Any, index: int, other: Any, other_index: int, largest: bool) -> bool:
    """NaN is larger than any number. Of equals, the earlier comes first."""
    if value == other or (value != value and other != other):
        return index < other_index
    return (value > other or value != value) == largest


@emu.kernel
def _sift_down(values: Array, indices: Array, size: int, node: int, value: Any, index: int, largest: bool) -> None:
    """Puts an element in the node's stead, and lets it sink until no child of it ranks later."""
    while 2 * node + 1 < size:
        child, right = 2 * node + 1, 2 * node + 2
        if right < size and _ranks_before(values[child], indices[child], values[right], indices[right], largest):
            child = right
        if not _ranks_before(value, index, values[child], indices[child], largest):
            break
        values[node], indices[node], node = values[child], indices[child], child
    values[node], indices[node] = value, index


@emu.kernel
def _select(core: emu.Core, blocks: Any, largest: bool) -> None:
    for step, x, best, found, heaps, origins in core.blocks(blocks):
        first, k = step.start[1], best.shape[1]
        for slab in range(len(x)):
            for lane in range(x.shape[2]):
                line, values, indices = x[slab, :, lane], heaps[slab, lane], origins[slab, lane]
                filling = min(max(k - first, 0), line.size)
                for i in range(filling):
                    values[first + i], indices[first + i] = get(line, i), first + i
                if filling and first + filling == k:
                    for node in range(k // 2 - 1, -1, -1):
                        _sift_down(values, indices, k, node, values[node], indices[node], largest)
                for i in range(filling, line.size):
                    if _ranks_before(get(line, i), first + i, values[0], indices[0], largest):
                        _sift_down(values, indices, k, 0, get(line, i), first + i, largest)
                if step.last:
                    for size in range(k - 1, -1, -1):
                        put(best[slab, size], lane, values[0])
                        found[slab, size, lane] = indices[0]
                        _sift_down(values, indices, size, 0, values[size], indices[size], largest)


def _output(x: Array, k: int, axis: int) -> Any:
    axis = as_axis(axis, x.ndim)
    if not 0 <= whole(k, "k") <= x.shape[axis]:
        raise emu.EmuError(f"k is {k}. Use from 0 to the axis's length, {x.shape[axis]:,}.")
    shape = (*x.shape[:axis], int(k), *x.shape[axis + 1 :])
    return [(shape, x.dtype), (shape, np.int64)]


def _expected(x: Array, k: int, axis: int, largest: bool) -> tuple[Array, Array]:
    if largest:  # a stable sort of the reversed line, read from its end, has equals in their first order
        order = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=True), axis)
    else:
        order = np.argsort(x, axis, stable=True)
    indices = order.take(np.arange(int(k)), axis).astype(np.int64)
    return np.take_along_axis(x, indices, axis), indices


def _node(job: emu.Job, x: Any, k: Any, *, axis: int, largest: int = 1, sorted: int = 1) -> Any:
    """Without `sorted`, any order will do. `k` was an attribute before opset 10."""
    return top_k(job, x, np.asarray(k).item(), axis, bool(largest))


@emu.operator(
    inputs=["x"],
    reference=_expected,
    output=_output,
    tolerance=lambda expected, x: 0,
    kinds="if",
    example=lambda shape=(512, 512): {"x": shape},
    onnx={"TopK": _node},
)
def top_k(job: emu.Job, x: Array, k: int = 1, axis: int = -1, largest: bool = True) -> tuple[Array, Array]:
    """The `k` largest along the axis, or the smallest, in order; and their indices. NaN is the largest of all."""
    best, found = job.output(name="values"), job.output(name="indices")
    if best.size:
        axis = as_axis(axis, x.ndim)
        tensors = (each.reshape(around_axis(each.shape, axis)) for each in (x, best, found))
        spec = "o n i -> o k i, o k i, o i k, o i k"
        blocks = job.blocks(spec, *tensors, working_dtype(x.dtype), np.int32, sizes={"k": k})
        job.phase(_select, blocks, bool(largest))
    return best, found
