"""cumsum. Cores share the lines along the axis, and one core runs the whole of a line."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

import emu
from emu.library import as_axis, in_high_precision, summing, widened, working_dtype
from emu.math import get, put
from kernels.movement import Array, around_axis
from kernels.reductions import sum_dtype

_WORTH_VECTORS = 8
"""With so many lines side by side, the inner loop runs across them."""


@emu.kernel
def _add_exactly(total: Any, excess: Any, term: Any) -> tuple[Any, Any]:
    return type(total)(total + term), excess


@emu.kernel
def _add_with_compensation(total: Any, excess: Any, term: Any) -> tuple[Any, Any]:
    """Kahan's sum: what rounding added to the total is taken off the next term. An infinite total has no excess."""
    term = type(total)(term) - excess
    added = total + term
    return added, (added - total) - term if added - added == 0 else type(total)(0)


@functools.cache
def _kernel(add: Any) -> Any:
    @emu.kernel
    def running_sums(core: emu.Core, blocks: Any, exclusive: bool, reverse: bool) -> None:
        for step, x, out, totals, excesses in core.blocks(blocks):
            if step.first:
                core.fill(totals, 0)
                core.fill(excesses, 0)
            slabs, rows, width = x.shape
            first, onward = (rows - 1, -1) if reverse else (0, 1)
            for slab in range(slabs):
                if width >= _WORTH_VECTORS:
                    for count in range(rows):
                        terms, results = x[slab, first + onward * count], out[slab, first + onward * count]
                        for i in range(width):
                            before = totals[slab, i]
                            totals[slab, i], excesses[slab, i] = add(before, excesses[slab, i], get(terms, i))
                            put(results, i, before if exclusive else totals[slab, i])
                else:
                    for i in range(width):
                        total, excess = totals[slab, i], excesses[slab, i]
                        for count in range(rows):
                            row, before = first + onward * count, total
                            total, excess = add(total, excess, get(x[slab, row], i))
                            put(out[slab, row], i, before if exclusive else total)
                        totals[slab, i], excesses[slab, i] = total, excess

    return running_sums


def _output(x: Array, axis: int) -> Any:
    as_axis(axis, x.ndim)
    return x.shape, sum_dtype(x.dtype)


def _expected(x: Array, axis: int, exclusive: bool, reverse: bool) -> Array:
    sums = np.cumsum(np.moveaxis(np.flip(x, axis) if reverse else x, axis, 0), 0)
    sums = np.moveaxis(np.concatenate([np.zeros_like(sums[:1]), sums[:-1]]) if exclusive else sums, 0, axis)
    return np.flip(sums, axis) if reverse else sums


def _node(job: emu.Job, x: Any, axis: Any, *, exclusive: int, reverse: int) -> Any:
    return cumsum(job, x, axis.item(), bool(exclusive), bool(reverse))


@emu.operator(
    inputs=["x"],
    reference=in_high_precision(_expected, _output),
    output=_output,
    tolerance=lambda expected, x, axis: summing(expected, x.shape[axis], np.abs(widened(x)).sum(axis)),
    kinds="bifc",
    example=lambda shape=(512, 512): {"x": shape},
    onnx={"CumSum": _node},
    host_checks=(),
)
def cumsum(job: emu.Job, x: Array, axis: int = -1, exclusive: bool = False, reverse: bool = False) -> Array:
    """The running sum along the axis. An `exclusive` one leaves out the element itself. Integers give int32."""
    out, shape = job.output(), around_axis(x.shape, as_axis(axis, x.ndim))
    dtype, line = working_dtype(out.dtype), f"o {shape[1] - 1}-n i" if reverse else "o n i"
    operands = x.reshape(shape), out.reshape(shape), dtype, dtype
    blocks = job.blocks(f"{line} -> {line}, o i, o i", *operands, extents={"n": shape[1]}, inner="n")
    kernel = _kernel(_add_exactly if dtype.kind == "i" else _add_with_compensation)
    job.phase(kernel, blocks, bool(exclusive), bool(reverse))
    return out
