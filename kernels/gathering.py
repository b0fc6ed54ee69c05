"""gather: by `table`, from slabs held in L2; or `direct`, with a DMA for each index."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emu
from emu.library import as_axis
from kernels.movement import as_bits


@emu.kernel
def from_table(core: emu.Core, blocks: Any) -> None:
    for _, table, indices, out in core.blocks(blocks):
        for slab in range(len(out)):
            if out.shape[2] == 1:
                for at in range(indices.size):
                    out[slab, at, 0] = table[slab, indices[at], 0]
            else:
                for at in range(indices.size):
                    for i in range(out.shape[2]):
                        out[slab, at, i] = table[slab, indices[at], i]


@emu.kernel
def direct(core: emu.Core, blocks: Any, x: emu.Tensor) -> None:
    for step, indices, out in core.blocks(blocks):
        for at in range(indices.size):
            index = indices[at] + x.shape[1] * (indices[at] < 0)
            core.load_block(out[:, at : at + 1], x, (step.start[1], index, step.start[2]))
        core.wait_all()


def _output(x: NDArray[Any], indices: NDArray[Any], axis: int) -> Any:
    axis = as_axis(axis, x.ndim)
    if indices.dtype.kind not in "iu" and indices.size:
        raise emu.EmuError(f"indices are {indices.dtype}. Give whole numbers, in an integer dtype.")
    if indices.size and not x.shape[axis]:
        raise emu.EmuError(f"The axis {axis} of {x.shape} is empty, so every index is out of range. Choose another.")
    return (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]), x.dtype


def _example(rng: np.random.Generator, axis: int, shape: tuple[int, ...] = (4096, 256)) -> dict[str, Any]:
    extent = shape[as_axis(axis, len(shape))]
    return {"x": shape, "indices": rng.integers(0, max(extent, 1), -(-extent // 4), np.int32)}


@emu.operator(
    inputs=["x", "indices"],
    reference=lambda x, indices, axis: np.take(x, indices.astype(np.int64), axis),
    output=_output,
    kinds="bifc",
    indices=["indices"],
    example=_example,
    algorithms=["table", "direct"],
    onnx="Gather",
)
def gather(job: emu.Job, x: NDArray[Any], indices: NDArray[Any], axis: int = 0) -> NDArray[Any]:
    """The slices of x at `indices` along an axis. A negative index counts from the end."""
    axis = as_axis(axis, x.ndim)
    outer, extent, inner = math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
    if indices.size and not -extent <= indices.min() <= indices.max() < extent:
        at = int(((indices < -extent) | (indices >= extent)).argmax())
        raise emu.EmuError(
            f"gather: indices holds {indices.flat[at]} at element {at}, out of range for an axis of {extent:,}."
        )
    out = job.output()
    source, target = as_bits(x, (outer, extent, inner)), as_bits(out, (outer, indices.size, inner))
    if not out.size:
        return out
    chip, cores, row_bytes = job.chip, len(job.cores), inner * x.itemsize
    fits = extent * min(row_bytes, 256) <= min(job.l2_free_bytes // 4, job.requested.tile_bytes or job.l2_free_bytes)
    loading = extent * row_bytes * max(outer, cores) / chip["dma.bytes_per_cycle"]
    fetching = indices.size * (
        chip["dma.setup_cycles"] + outer * (row_bytes + chip["ddr.burst_bytes"]) / chip["dma.bytes_per_cycle"]
    )
    algorithm = job.requested.algorithm or ("table" if fits and loading < fetching else "direct")
    if algorithm == "table":
        blocks = job.blocks(
            "o n i, m -> o m i", source, indices.reshape(-1), target, sizes={"n": extent}, algorithm=algorithm
        )
        job.phase(from_table, blocks)
    else:
        most_bytes = min(job.l2_free_bytes // 8, job.requested.tile_bytes or job.l2_free_bytes)
        sizes = {"i": inner if row_bytes <= most_bytes else None}  # each piece of a row would be a DMA of its own
        job.phase(
            direct, job.blocks("m -> o m i", indices.reshape(-1), target, sizes=sizes, algorithm=algorithm), source
        )
    return out
