"""Operators that only move elements. Each is compiled once for all dtypes of a width."""

from __future__ import annotations

import builtins
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emu
from emu.library import as_axes, as_axis, dtypes, map_elements, whole
from kernels.functions import same

_MOST_AXES = 32
_STRIP = 16
"""Columns that the host transposes together, so that it uses whole cache lines."""


def as_bits(array: NDArray[Any], shape: Sequence[int]) -> NDArray[Any]:
    return array.reshape(-1).view(dtypes.bits_of(array.dtype)).reshape(shape)


@emu.primitive
def _pick(core: emu.Core, out: Any, source: Any, sizes: Any, steps: Any, order: Any) -> None:
    """Takes every `steps[axis]`-th element along each of the source's axes, and lays the axes out in `order`."""
    core.record(out.size * out.itemsize, out.size * out.itemsize)
    rank, first, stride = len(sizes), 0, 1
    reads, writes = np.empty(rank, np.int64), np.empty(rank, np.int64)
    for axis in range(rank - 1, -1, -1):
        reach = abs(steps[axis]) * (sizes[axis] - 1)
        reads[axis], first, stride = (
            steps[axis] * stride,
            first + (steps[axis] < 0) * reach * stride,
            stride * (reach + 1),
        )
    stride = 1
    for place in range(rank - 1, -1, -1):
        writes[order[place]], stride = stride, stride * sizes[order[place]]
    along = order[rank - 1]
    down = rank - 1 if along != rank - 1 else order[rank - 2]
    width, strip, step = sizes[along], sizes[along] if along == rank - 1 else _STRIP, reads[along]
    for plane in range(out.size // (width * sizes[down])):
        read, written, rest = first, 0, plane
        for axis in range(rank):
            if axis != along and axis != down:
                place, rest = rest % sizes[axis], rest // sizes[axis]
                read, written = read + place * reads[axis], written + place * writes[axis]
        for column in range(0, width, strip):
            for row in range(sizes[down]):
                start, target = read + row * reads[down] + column * step, written + row * writes[down] + column
                if step == 1:
                    for i in range(min(strip, width - column)):
                        out[np.uint64(target + i)] = source[np.uint64(start + i)]
                else:
                    for i in range(min(strip, width - column)):
                        out[np.uint64(target + i)] = source[np.uint64(start + i * step)]


@emu.kernel
def rearrange(core: emu.Core, blocks: Any, steps: tuple[int, ...], order: tuple[int, ...]) -> None:
    for step, x, out in core.blocks(blocks):
        _pick(core, out, x, step.size, steps, order)


def _rearranged(job: emu.Job, x: NDArray[Any], out: NDArray[Any], picks: list[range], order: Sequence[int]) -> Any:
    """Axes that stay side by side, and whole, are moved as one."""
    runs: list[list[int]] = []
    for axis in (axis for axis in order if x.shape[axis] != 1 or len(picks[axis]) != 1):
        joins = runs and math.prod(x.shape[runs[-1][-1] + 1 : axis]) == 1 and axis > runs[-1][-1]
        if joins and picks[axis] == range(x.shape[axis]) and picks[runs[-1][0]].step == 1:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    places = sorted(runs)
    extents = [1] * (2 - len(runs)) + [math.prod(x.shape[axis] for axis in run) for run in places]
    inners = [math.prod(x.shape[axis] for axis in run[1:]) for run in places]
    taken = [(0, 1, 1)] * (2 - len(runs))
    taken += [
        (picks[run[0]].start * n, picks[run[0]].step, len(picks[run[0]]) * n)
        for run, n in zip(places, inners, strict=True)
    ]
    order = [*range(2 - len(runs)), *(len(taken) - len(runs) + places.index(run) for run in runs)]
    source = " ".join(
        f"{start}+{step}*a{axis}" if taken[axis] != (0, 1, extents[axis]) else f"a{axis}"
        for axis, (start, step, _) in enumerate(taken)
    )
    target = as_bits(out, [taken[axis][2] for axis in order])
    blocks = job.blocks(f"({source}) -> ({' '.join(f'a{axis}' for axis in order)})", as_bits(x, extents), target)
    padding = [0] * (_MOST_AXES - len(order))
    job.phase(rearrange, blocks, (*(step for _, step, _ in taken), *padding), (*order, *padding))
    return out


def _order(x: NDArray[Any], axes: Any) -> tuple[int, ...]:
    order = tuple(reversed(range(x.ndim))) if axes is None else as_axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise emu.EmuError(f"axes is {axes}. Name each of the {x.ndim} axes once.")
    return order


def _transpose_node(job: emu.Job, x: Any, perm: Any = None) -> Any:
    return transpose(job, x, perm)


def _matrix(shape: tuple[int, ...] = (512, 512)) -> dict[str, Any]:
    return {"x": shape}


@emu.operator(
    inputs=["x"],
    reference=lambda x, axes: x.transpose(_order(x, axes)),
    output=lambda x, axes: (tuple(x.shape[axis] for axis in _order(x, axes)), x.dtype),
    kinds="bifc",
    example=_matrix,
    onnx={"Transpose": _transpose_node},
)
def transpose(job: emu.Job, x: NDArray[Any], axes: Any = None) -> NDArray[Any]:
    """x with its axes in another order, by default reversed."""
    return _rearranged(job, x, job.output(), list(map(range, x.shape)), _order(x, axes))


def _cuts(x: NDArray[Any], starts: Any, ends: Any, axes: Any, steps: Any) -> tuple[builtins.slice, ...]:
    lists = [None if each is None else list(each) if np.ndim(each) else [each] for each in (starts, ends, steps)]
    count = max(map(len, filter(None, lists)), default=0)
    chosen = as_axes(range(count) if axes is None else axes, x.ndim)
    if any(each is not None and len(each) != len(chosen) for each in lists):
        raise emu.EmuError("starts, ends, axes and steps differ in length. Give each one number for each axis to cut.")
    cuts = [builtins.slice(None)] * x.ndim
    for place, axis in enumerate(chosen):
        numbers = (each and each[place] for each in lists)
        cuts[axis] = builtins.slice(*(None if each is None else whole(each, "A bound") for each in numbers))
        if cuts[axis].step == 0:
            raise emu.EmuError("A step is 0. Use a positive or a negative one.")
    return tuple(cuts)


def _slice_node(job: emu.Job, x: Any, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    """Going backwards from before the first element, ONNX starts at the first, where NumPy takes nothing."""
    starts, ends, axes, steps = (
        None if each is None else np.ravel(each).tolist() for each in (starts, ends, axes, steps)
    )
    chosen = as_axes(range(len(starts)) if axes is None else axes, x.ndim)
    if len(chosen) == len(starts):
        starts = [max(start, -x.shape[axis]) for start, axis in zip(starts, chosen, strict=True)]
    return slice(job, x, starts, ends, chosen, steps)


def _split_node(job: emu.Job, x: Any, split: Any = None, *, axis: int, outputs: int, num_outputs: int = 0) -> Any:
    extent = x.shape[as_axis(axis, x.ndim)]
    sizes = [-(-extent // outputs)] * outputs if split is None else np.ravel(split).tolist()
    if split is not None and (sum(sizes) != extent or min(sizes) < 0):
        raise emu.EmuError(f"split is {sizes}. Give lengths that add up to the axis's, {extent:,}.")
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return tuple(slice(job, x, start, stop, axis) for start, stop in edges)


@emu.operator(
    inputs=["x"],
    reference=lambda x, **bounds: x[(*_cuts(x, **bounds), ...)],
    output=lambda x, **bounds: (x[(*_cuts(x, **bounds), ...)].shape, x.dtype),
    kinds="bifc",
    example=_matrix,
    onnx={"Slice": _slice_node, "Split": _split_node},
)
def slice(
    job: emu.Job, x: NDArray[Any], starts: Any = None, ends: Any = None, axes: Any = None, steps: Any = None
) -> NDArray[Any]:
    """x[start:end:step] along each of `axes`, by default the first ones."""
    picks = [range(extent)[cut] for extent, cut in zip(x.shape, _cuts(x, starts, ends, axes, steps), strict=True)]
    picks = [pick if len(pick) > 1 else range(max(pick.start, 0), max(pick.start, 0) + len(pick)) for pick in picks]
    return _rearranged(job, x, job.output(), picks, range(x.ndim))


@emu.kernel
def place(core: emu.Core, blocks: Any) -> None:
    for _, x, out in core.blocks(blocks):
        core.copy(out, x)


def _concat_output(arrays: list[NDArray[Any]], axis: int) -> Any:
    if not arrays:
        raise emu.EmuError("There are no arrays. Give one or more.")
    axis = as_axis(axis, arrays[0].ndim)
    if len({(each.ndim, each.shape[:axis], each.shape[axis + 1 :]) for each in arrays}) > 1:
        shapes = " and ".join(str(each.shape) for each in arrays)
        raise emu.EmuError(f"The shapes {shapes} cannot be joined. They may differ only along axis {axis}.")
    shape = (*arrays[0].shape[:axis], sum(each.shape[axis] for each in arrays), *arrays[0].shape[axis + 1 :])
    return shape, np.result_type(*arrays)


@emu.operator(
    inputs=["arrays"],
    lists=["arrays"],
    reference=lambda arrays, axis: np.concatenate(arrays, axis),
    output=_concat_output,
    kinds="bifc",
    example=lambda shape=(512, 512): {"arrays": [shape, shape]},
    onnx="Concat",
)
def concat(job: emu.Job, arrays: list[NDArray[Any]], axis: int = 0) -> NDArray[Any]:
    """The arrays joined along an axis, one in each phase."""
    out = job.output()
    outer = math.prod(out.shape[: as_axis(axis, out.ndim)])
    widths = [each.size // max(outer, 1) for each in arrays]
    parts = sorted(
        zip(widths, itertools.accumulate(widths, initial=0), arrays, strict=False), key=lambda part: -part[0]
    )
    for width, start, array in (part for number, part in enumerate(parts) if part[0] or not number):
        shaped = as_bits if array.dtype == out.dtype else np.reshape
        job.phase(
            place,
            job.blocks(f"(o i) -> (o i+{start})", shaped(array, (outer, width)), shaped(out, (outer, sum(widths)))),
        )
    return out


def _expand_node(job: emu.Job, x: Any, shape: Any) -> Any:
    return expand(job, x, shape.tolist())


def _constant_node(job: emu.Job, shape: Any, value: Any = None) -> Any:
    return expand(job, np.float32(0) if value is None else value.reshape(()), shape.tolist())


def _expand_output(x: NDArray[Any], to: Any) -> Any:
    try:
        return np.broadcast_shapes(x.shape, tuple(whole(each, "An extent") for each in np.atleast_1d(to))), x.dtype
    except ValueError:
        raise emu.EmuError(f"The shapes {x.shape} and {to} do not broadcast. Extents must be equal or 1.") from None


@emu.operator(
    inputs=["x"],
    reference=lambda x, to: np.broadcast_to(x, _expand_output(x, to)[0]),
    output=_expand_output,
    kinds="bifc",
    example=lambda shape=(512,): {"x": shape},
    example_parameters={"to": (8, 1)},
    onnx={"Expand": _expand_node, "ConstantOfShape": _constant_node},
)
def expand(job: emu.Job, x: NDArray[Any], to: Any) -> NDArray[Any]:
    """x broadcast with the shape `to`, and written out."""
    out = job.output()
    map_elements(job, same, [as_bits(x, x.shape)], as_bits(out, out.shape))
    return out
