"""Operators that read at indices: by `table`, from slabs held in L2; or `direct`, with a DMA for each index."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import emu
from emu.library import Estimator, as_axis, whole
from kernels import movement
from kernels.movement import Array, around_axis, as_bits

_TABLE_ROW_BYTES = 256
"""A table is cut into columns no narrower than this before its indexed axis is cut."""


@emu.kernel
def row_in_block(index: int, extent: int, first: int) -> int:
    """Where a block that begins at `first` has that index of an axis. A negative index counts from the end."""
    return (index + extent if index < 0 else index) - first


@emu.kernel
def from_table(core: emu.Core, blocks: Any, extent: int) -> None:
    """A table that is too long for L2 comes in pieces, each of which serves the indices that fall in it."""
    for step, table, indices, out in core.blocks(blocks):
        first, rows = step.start[1], table.shape[1]
        for slab in range(len(out)):
            if out.shape[2] == 1:
                for at in range(indices.size):
                    row = row_in_block(indices[at], extent, first)
                    if 0 <= row < rows:
                        out[slab, at, 0] = table[slab, row, 0]
            else:
                for at in range(indices.size):
                    row = row_in_block(indices[at], extent, first)
                    if 0 <= row < rows:
                        for i in range(out.shape[2]):
                            out[slab, at, i] = table[slab, row, i]


@emu.kernel
def direct(core: emu.Core, blocks: Any, x: emu.Tensor) -> None:
    for step, indices, out in core.blocks(blocks):
        for at in range(indices.size):
            index = row_in_block(indices[at], x.shape[1], 0)
            core.load_block(out[:, at : at + 1], x, (step.start[1], index, step.start[2]))
        core.wait_all()


def table_rows(job: emu.Job, table: Array) -> int:
    """How much of the middle axis of an (outer, indexed, inner) table to hold in L2 at a time."""
    most_bytes = min(job.l2_free_bytes // 5, job.requested.tile_bytes or job.l2_free_bytes)
    row_bytes = min(table.shape[2] * table.itemsize, _TABLE_ROW_BYTES)
    pieces = -(-table.shape[1] // max(most_bytes // max(row_bytes, 1), 1))
    return max(-(-table.shape[1] // max(pieces, 1)), 1)


def take_into(job: emu.Job, x: Array, indices: Array, axis: int, out: Array) -> Array:
    """Runs the phase that fills `out` with the slices of x at indices that are known to be in range."""
    if not out.size:
        return out
    outer, extent, inner = around_axis(x.shape, axis)
    source, target = as_bits(x, (outer, extent, inner)), as_bits(out, (outer, indices.size, inner))
    rows, row_bytes = table_rows(job, source), inner * x.itemsize
    algorithm = job.requested.algorithm or _quicker_algorithm(job, source, indices.size, rows)
    if algorithm == "table":
        spec, sizes = "o n i, m -> o m i", {"n": rows}
        job.phase(
            from_table, job.blocks(spec, source, indices.reshape(-1), target, sizes=sizes, algorithm=algorithm), extent
        )
    else:
        most_bytes = min(job.l2_free_bytes // 8, job.requested.tile_bytes or job.l2_free_bytes)
        sizes = {"i": inner} if row_bytes <= most_bytes else {}  # each piece of a row would be a DMA of its own
        job.phase(
            direct, job.blocks("m -> o m i", indices.reshape(-1), target, sizes=sizes, algorithm=algorithm), source
        )
    return out


def _quicker_algorithm(job: emu.Job, table: Array, count: int, rows: int) -> str:
    """By the time of all the cores' DMA channels. A table in pieces is loaded again for each block of the output."""
    estimator, (outer, extent, inner) = Estimator(job.chip, len(job.cores)), table.shape
    loads = max(outer * (1 if rows >= extent else -(-count // rows)), estimator.cores)
    loading = estimator.channel_cycles(loads * extent * inner * table.itemsize, dmas=0)
    fetching = estimator.channel_cycles(count * outer * (inner * table.itemsize + job.chip["ddr.burst_bytes"]), count)
    return "table" if loading < fetching else "direct"


def require_whole(indices: Array) -> None:
    if indices.dtype.kind not in "iu" and indices.size:
        raise emu.EmuError(f"indices are {indices.dtype}. Give whole numbers, in an integer dtype.")


def require_in_range(name: str, indices: Array, extents: Any) -> None:
    """`extents` broadcasts against the indices."""
    extents = np.broadcast_to(extents, indices.shape)
    if (outside := (indices < -extents) | (indices >= extents)).any():
        at = int(outside.argmax())
        raise emu.EmuError(
            f"{name}: indices holds {indices.flat[at]} at element {at}, "
            f"out of range for an axis of {extents.flat[at]:,}."
        )


def _output(x: Array, indices: Array, axis: int) -> Any:
    axis = as_axis(axis, x.ndim)
    require_whole(indices)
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
    host_checks=["indices"],
)
def gather(job: emu.Job, x: Array, indices: Array, axis: int = 0) -> Array:
    """The slices of x at `indices` along an axis. A negative index counts from the end."""
    axis = as_axis(axis, x.ndim)
    require_in_range("gather", indices, x.shape[axis])
    return take_into(job, x, indices, axis, job.output())


@emu.kernel
def _pick_elements(core: emu.Core, blocks: Any, extent: int) -> None:
    for step, table, indices, out in core.blocks(blocks):
        first, (slabs, count, width) = step.start[1], out.shape
        for slab in range(slabs):
            for i in range(width):
                for at in range(count):
                    row = row_in_block(indices[slab, at, i], extent, first)
                    if 0 <= row < table.shape[1]:
                        out[slab, at, i] = table[slab, row, i]


def _reached(x: Array, indices: Array, axis: int) -> tuple[int, ...]:
    """The shape of the corner of x that the indices can read."""
    axis = as_axis(axis, x.ndim)
    require_whole(indices)
    shape = (*indices.shape[:axis], x.shape[axis], *indices.shape[axis + 1 :])
    if indices.ndim != x.ndim or any(own > extent for own, extent in zip(shape, x.shape, strict=True)):
        raise emu.EmuError(
            f"x is {x.shape} and indices {indices.shape}. Give indices as many axes, and none longer but axis {axis}."
        )
    return shape


def _elements_output(x: Array, indices: Array, axis: int) -> Any:
    _reached(x, indices, axis)
    return indices.shape, x.dtype


def _expected_elements(x: Array, indices: Array, axis: int) -> Array:
    return np.take_along_axis(x[tuple(map(slice, _reached(x, indices, axis)))], indices.astype(np.int64), axis)


def _elements_example(rng: np.random.Generator, axis: int, shape: tuple[int, ...] = (512, 512)) -> dict[str, Any]:
    return {"x": shape, "indices": rng.integers(0, max(shape[as_axis(axis, len(shape))], 1), shape, np.int32)}


@emu.operator(
    inputs=["x", "indices"],
    reference=_expected_elements,
    output=_elements_output,
    kinds="bifc",
    indices=["indices"],
    example=_elements_example,
    onnx="GatherElements",
)
def gather_elements(job: emu.Job, x: Array, indices: Array, axis: int = 0) -> Array:
    """For each index, the element of x that lies there along the axis, and where the index lies along the others."""
    axis, reached = as_axis(axis, x.ndim), _reached(x, indices, axis)
    require_in_range("gather_elements", indices, x.shape[axis])
    out = job.output()
    if not out.size:
        return out
    if reached != x.shape:
        corner = job.scratch(reached, x.dtype, "corner")
        x = movement.rearrange_into(job, x, corner, range(x.ndim), list(map(range, reached)))
    table, shape = as_bits(x, around_axis(x.shape, axis)), around_axis(out.shape, axis)
    operands = table, indices.reshape(shape), as_bits(out, shape)
    blocks = job.blocks("o n i, o m i -> o m i", *operands, sizes={"n": table_rows(job, table)})
    job.phase(_pick_elements, blocks, x.shape[axis])
    return out


@emu.kernel
def _flatten_indices(core: emu.Core, blocks: Any) -> None:
    for step, coordinates, extents, out in core.blocks(blocks):
        for batch in range(len(out)):
            for at in range(out.shape[1]):
                out[batch, at] = step.start[0] + batch
            for axis in range(extents.size):
                for at in range(out.shape[1]):
                    index = row_in_block(coordinates[batch, at, axis], extents[axis], 0)
                    out[batch, at] = out[batch, at] * extents[axis] + index


def indexed_axes(x: Array, indices: Array, batch_dims: int = 0) -> int:
    """How many axes of x are selected by the batch and by coordinates, which lie along the last axis of `indices`."""
    require_whole(indices)
    if not 0 <= whole(batch_dims, "batch_dims") < indices.ndim or indices.shape[:batch_dims] != x.shape[:batch_dims]:
        raise emu.EmuError(
            f"x is {x.shape} and indices {indices.shape}. indices needs the first {batch_dims} axes of x, and a last "
            "axis of coordinates."
        )
    if not 1 <= indices.shape[-1] <= x.ndim - batch_dims:
        raise emu.EmuError(f"indices has {indices.shape[-1]} coordinates. Give from 1 to {x.ndim - batch_dims}.")
    return batch_dims + indices.shape[-1]


def flat_indices(job: emu.Job, name: str, x: Array, indices: Array, batch_dims: int = 0) -> Array:
    """Runs a phase that turns each set of coordinates into one index, along all the indexed axes as one."""
    extents = job.scratch(indices.shape[-1], np.int32, "extents")
    extents[:] = x.shape[batch_dims : batch_dims + extents.size]
    require_in_range(name, indices, extents)
    shape = math.prod(indices.shape[:batch_dims]), math.prod(indices.shape[batch_dims:-1])
    flat, coordinates = job.scratch(shape, np.int32, "rows"), indices.reshape(*shape, extents.size)
    if flat.size:
        job.phase(
            _flatten_indices, job.blocks("b m k, k -> b m", coordinates, extents, flat, sizes={"k": extents.size})
        )
    return flat.reshape(-1)


def as_rows(x: Array, axes: int) -> Array:
    """With the first so many axes as one, and the rest as another."""
    return x.reshape(math.prod(x.shape[:axes]), math.prod(x.shape[axes:]))


def _expected_nd(x: Array, indices: Array, batch_dims: int) -> Array:
    batches = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return np.asarray(x[(*batches, *np.moveaxis(indices.astype(np.int64), -1, 0))])


def coordinates_example(rng: np.random.Generator, shape: tuple[int, ...] = (4096, 256)) -> dict[str, Any]:
    return {"x": shape, "indices": rng.permutation(shape[0])[: -(-shape[0] // 4), None].astype(np.int32)}


@emu.operator(
    inputs=["x", "indices"],
    reference=_expected_nd,
    output=lambda x, indices, batch_dims: (
        indices.shape[:-1] + x.shape[indexed_axes(x, indices, batch_dims) :],
        x.dtype,
    ),
    kinds="bifc",
    indices=["indices"],
    example=coordinates_example,
    onnx="GatherND",
)
def gather_nd(job: emu.Job, x: Array, indices: Array, batch_dims: int = 0) -> Array:
    """The slices of x at the coordinates along the last axis of `indices`. The two share `batch_dims` axes."""
    rows = flat_indices(job, "gather_nd", x, indices, batch_dims)
    return take_into(job, as_rows(x, indexed_axes(x, indices, batch_dims)), rows, 0, job.output())
