"""scatter_nd: a block of the tensor stays in L2 while all the updates pass by, so that they apply in their order."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import emu
from emu.library import in_high_precision, rounding, widened, working_dtype
from emu.library.primitives import scalar_kernel
from emu.math import get, maximum, minimum, put
from kernels.gathering import as_rows, coordinates_example, flat_indices, indexed_axes, table_rows
from kernels.movement import Array, as_bits

_REDUCTIONS: dict[str, tuple[Callable[[Any, Any], Any], np.ufunc | None]] = {
    "none": (lambda old, new: new, None),
    "add": (lambda old, new: old + new, np.add),
    "mul": (lambda old, new: old * new, np.multiply),
    "max": (lambda old, new: maximum(old, new), np.maximum),
    "min": (lambda old, new: minimum(old, new), np.minimum),
}
"""For the kernel, and for the reference."""


@functools.cache
def _kernel(combine: Callable[[Any, Any], Any]) -> Any:
    @emu.kernel
    def scatter(core: emu.Core, blocks: Any) -> None:
        for step, x, rows, updates, out in core.blocks(blocks):
            if step.first:
                core.copy(out, x)
            first = step.start[0]
            for at in range(rows.size):
                row = rows[at] - first
                if 0 <= row < len(out):
                    for i in range(out.shape[1]):
                        put(out[row], i, combine(get(out[row], i), get(updates[at], i)))

    return scatter


def _output(x: Array, indices: Array, updates: Array, reduction: str) -> Any:
    if updates.shape != (wanted := indices.shape[:-1] + x.shape[indexed_axes(x, indices) :]):
        raise emu.EmuError(f"updates has the shape {updates.shape}. Give it a slice for each index: {wanted}.")
    if updates.dtype.name != x.dtype.name:
        raise emu.EmuError(f"x is {x.dtype} and updates {updates.dtype}. Give them one dtype, with dtype= or cast.")
    if reduction not in tuple(_REDUCTIONS) or (reduction in ("max", "min") and x.dtype.kind == "c"):
        raise emu.EmuError(f"reduction is {reduction!r}. Use none, add or mul, or for real numbers max or min.")
    return x.shape, x.dtype


def _expected(x: Array, indices: Array, updates: Array, reduction: str) -> Array:
    result, where = np.array(x), tuple(np.moveaxis(indices.astype(np.int64), -1, 0))
    if ufunc := _REDUCTIONS[reduction][1]:
        ufunc.at(result, where, updates)
    else:
        result[where] = updates
    return result


def _tolerance(expected: Array, x: Array, indices: Array, updates: Array, reduction: str) -> Any:
    """Each update of an element is rounded to the tensor's own dtype."""
    if reduction not in ("add", "mul") or expected.dtype.kind not in "fc":
        return 0
    hits = _expected(np.zeros(x.shape[: indices.shape[-1]]), indices, np.ones(indices.shape[:-1]), "add").max(initial=1)
    magnitudes = _expected(np.abs(widened(x)), indices, np.abs(widened(updates)), reduction)
    largest = float(magnitudes.max(initial=0, where=np.isfinite(magnitudes)))
    return rounding(expected, scale=hits * largest * np.finfo(x.dtype).eps / np.finfo(working_dtype(x.dtype)).eps)


def _example(rng: np.random.Generator, shape: tuple[int, ...] = (4096, 256)) -> dict[str, Any]:
    made = coordinates_example(rng, shape)
    return made | {"updates": (len(made["indices"]), *shape[1:])}


@emu.operator(
    inputs=["x", "indices", "updates"],
    reference=in_high_precision(_expected, _output),
    output=_output,
    tolerance=_tolerance,
    kinds="bifc",
    indices=["indices"],
    example=_example,
    onnx="ScatterND",
)
def scatter_nd(job: emu.Job, x: Array, indices: Array, updates: Array, reduction: str = "none") -> Array:
    """x with `updates` at the coordinates in `indices`, in their order. `reduction` may be add, mul, max or min."""
    out, source = job.output(), as_rows(x, indexed_axes(x, indices))
    shaped = as_bits if reduction == "none" else np.reshape
    rows = flat_indices(job, "scatter_nd", x, indices)
    width = source.shape[1]
    operands = shaped(source, source.shape), rows, shaped(updates, (rows.size, width)), shaped(out, source.shape)
    share = -(-len(source) // len(job.cores))  # of the rows, for each core
    sizes = {"n": max(min(table_rows(job, source[None]), share), 1)}
    kernel = _kernel(scalar_kernel(_REDUCTIONS[reduction][0], False))
    job.phase(kernel, job.blocks("n i, m, m i -> n i", *operands, sizes=sizes))
    return out
