"""argmax and argmin. Cores that share an axis each find their part's extreme, and a second phase chooses among them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emu
from emu.library import as_axis, part_length, reduced_shape, working_dtype
from emu.math import get
from kernels.movement import around_axis


@emu.kernel
def _find(core: emu.Core, blocks: Any, length: int, largest: bool, last: bool) -> None:
    """`indices` says where each value came from. It is absent in the first phase, where a value lies where it did."""
    for step, x, indices, found, best in core.blocks(blocks):
        first = step.start[1] * length + step.start[2]
        if not x.shape[1]:
            continue
        for slab in range(len(x)):
            for lane in range(x.shape[2]):
                line, at = x[slab, :, lane], 0 if step.first else -1
                held = get(line, 0) if step.first else best[slab, lane]
                for i in range(line.size):
                    value = get(line, i)
                    wins = (value > held if largest else value < held) or (value != value and (last or held == held))
                    if wins or (last and value == held):
                        held, at = value, i
                if at >= 0:
                    best[slab, lane] = held
                    found[slab, lane] = np.int64(get(indices[slab, at], lane)) if indices.size else first + at


def _output(x: NDArray[Any], axis: Any, keepdims: bool) -> Any:
    axes = tuple(range(x.ndim)) if axis is None else (as_axis(axis, x.ndim),)
    if any(x.shape[each] == 0 for each in axes):
        raise emu.EmuError(f"The shape {x.shape} has nothing to choose from along that axis. Choose another.")
    return reduced_shape(x.shape, axes, keepdims), np.int64


def _run(job: emu.Job, x: NDArray[Any], axis: Any, largest: bool, last: bool) -> NDArray[Any]:
    out, dtype = job.output(), working_dtype(x.dtype)
    outer, length, inner = (1, x.size, 1) if axis is None else around_axis(x.shape, as_axis(axis, x.ndim))

    def phase(name: str, values: NDArray[Any], indices: Any, found: NDArray[Any], best: Any, part: int) -> None:
        spec = f"o {part}*p+r i, o r i -> (o p) i, (o p) i"
        blocks = job.blocks(spec, values, indices, found, best, sizes={"p": 1}, extents={"r": part})
        job.phase(_find, blocks, part, largest, bool(last), name=name)

    values, part = x.reshape(outer, length, inner), part_length(job, (outer, length, inner), x.itemsize)
    if (parts := -(-length // part)) == 1:
        phase("find", values, None, out.reshape(outer, 1, inner), dtype, length)
    else:
        indices = job.scratch((outer, parts, inner), np.int64, "indices")
        extremes = job.scratch(indices.shape, dtype, "extremes")
        phase("find", values, None, indices, extremes, part)
        phase("choose", extremes, indices, out.reshape(outer, 1, inner), dtype, parts)
    return out


def _declared(find: Callable[..., Any], onnx: str) -> Any:
    def reference(x: NDArray[Any], axis: Any, keepdims: bool, last: bool) -> Any:
        found = find(np.flip(x, axis) if last else x, axis, keepdims=keepdims)
        return (x.size if axis is None else x.shape[axis]) - 1 - found if last else found

    def node(job: emu.Job, x: Any, *, operator: Any, axis: int, keepdims: int, select_last_index: int = 0) -> Any:
        return operator(job, x, axis, bool(keepdims), bool(select_last_index))

    return emu.operator(
        inputs=["x"],
        reference=reference,
        output=_output,
        kinds="if",
        example=lambda shape=(512, 512): {"x": shape},
        onnx={onnx: node},
    )


@_declared(np.argmax, "ArgMax")
def argmax(job: emu.Job, x: NDArray[Any], axis: Any = None, keepdims: bool = False, last: bool = False) -> NDArray[Any]:
    """The index of the largest, or of a NaN. Of equals it is the first, or the `last`."""
    return _run(job, x, axis, True, last)


@_declared(np.argmin, "ArgMin")
def argmin(job: emu.Job, x: NDArray[Any], axis: Any = None, keepdims: bool = False, last: bool = False) -> NDArray[Any]:
    """The index of the smallest, or of a NaN. Of equals it is the first, or the `last`."""
    return _run(job, x, axis, False, last)
