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
from emu.library import MAX_RANK, as_axes, as_axis, dtypes, map_elements, whole
from kernels.functions import same

Array = NDArray[Any]
Axes = tuple[int, ...]

_STRIP = 16
"""Columns that the host transposes together, so that it uses whole cache lines."""


def as_bits(array: Array, shape: Sequence[int]) -> Array:
    return array.reshape(-1).view(dtypes.bits_of(array.dtype)).reshape(shape)


def around_axis(shape: Axes, axis: int) -> tuple[int, int, int]:
    """The shape as (outer, that axis, inner)."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


@emu.primitive
def _pick(core: emu.Core, out: Array, source: Array, sizes: Array, steps: Axes, order: Axes) -> None:
    """Takes every `steps[axis]`-th element along each of the source's axes, and lays the axes out in `order`."""
    core.record(out.size * out.itemsize, out.size * out.itemsize)
    rank, first, stride = len(sizes), 0, 1
    read_strides, write_strides = np.empty(rank, np.int64), np.empty(rank, np.int64)
    for axis in range(rank - 1, -1, -1):
        reach = abs(steps[axis]) * (sizes[axis] - 1)
        read_strides[axis] = steps[axis] * stride
        if steps[axis] < 0:
            first += reach * stride
        stride *= reach + 1
    stride = 1
    for position in range(rank - 1, -1, -1):
        write_strides[order[position]] = stride
        stride *= sizes[order[position]]

    # A plane has the output's last axis as its columns, and if that is another, the source's last as its rows.
    column_axis = order[rank - 1]
    is_transposed = column_axis != rank - 1
    row_axis = rank - 1 if is_transposed else order[rank - 2]
    width, step = sizes[column_axis], read_strides[column_axis]
    strip = _STRIP if is_transposed else width
    for plane in range(out.size // (width * sizes[row_axis])):
        read, written, rest = first, 0, plane
        for axis in range(rank):
            if axis != column_axis and axis != row_axis:
                rest, index = divmod(rest, sizes[axis])
                read, written = read + index * read_strides[axis], written + index * write_strides[axis]
        for column in range(0, width, strip):
            for row in range(sizes[row_axis]):
                start = read + row * read_strides[row_axis] + column * step
                target = written + row * write_strides[row_axis] + column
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


def rearrange_into(job: emu.Job, x: Array, out: Array, order: Sequence[int], picks: Sequence[range] = ()) -> Array:
    """Fills `out` with the `picks` along each axis of x, by default all, and with the axes in that order."""
    extents, picks, order = _merged(x.shape, picks or list(map(range, x.shape)), order)
    source = " ".join(
        f"a{axis}" if pick == range(extents[axis]) else f"{pick.start}+{pick.step}*a{axis}"
        for axis, pick in enumerate(picks)
    )
    target = as_bits(out, [len(picks[axis]) for axis in order])
    blocks = job.blocks(f"({source}) -> ({' '.join(f'a{axis}' for axis in order)})", as_bits(x, extents), target)
    unused = [0] * (MAX_RANK - len(order))  # so that one compiled kernel serves every rank
    job.phase(rearrange, blocks, (*(pick.step for pick in picks), *unused), (*order, *unused))
    return out


def _merged(shape: Axes, picks: Sequence[range], order: Sequence[int]) -> tuple[list[int], list[range], list[int]]:
    """The same move on the fewest axes, but at least two. An axis that is taken whole joins the one before it."""
    runs: list[list[int]] = []  # of the axes that become one, in the output's order
    for axis in order:
        if shape[axis] == len(picks[axis]) == 1:
            continue
        follows = bool(runs) and axis > runs[-1][-1] and math.prod(shape[runs[-1][-1] + 1 : axis]) == 1
        if follows and picks[axis] == range(shape[axis]) and picks[runs[-1][0]].step == 1:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    added = max(2 - len(runs), 0)
    extents, merged = [1] * added, [range(1)] * added
    for first, *joined in sorted(runs):
        inner, pick = math.prod(shape[axis] for axis in joined), picks[first]
        extents.append(shape[first] * inner)
        merged.append(range(pick.start * inner, pick.start * inner + len(pick) * inner * pick.step, pick.step))
    return extents, merged, [*range(added), *(added + sorted(runs).index(run) for run in runs)]


def _order(x: Array, axes: Any) -> tuple[int, ...]:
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
    host_checks=(),
)
def transpose(job: emu.Job, x: Array, axes: Any = None) -> Array:
    """x with its axes in another order, by default reversed."""
    return rearrange_into(job, x, job.output(), _order(x, axes))


def _cuts(x: Array, starts: Any, ends: Any, axes: Any, steps: Any) -> tuple[builtins.slice, ...]:
    given = [None if each is None else list(each) if np.ndim(each) else [each] for each in (starts, ends, steps)]
    count = max(map(len, filter(None, given)), default=0)
    chosen = as_axes(range(count) if axes is None else axes, x.ndim)
    if any(each is not None and len(each) != len(chosen) for each in given):
        raise emu.EmuError("starts, ends, axes and steps differ in length. Give each one number for each axis to cut.")
    cuts = [builtins.slice(None)] * x.ndim
    for axis, *bounds in zip(chosen, *(each or [None] * len(chosen) for each in given), strict=True):
        cuts[axis] = builtins.slice(*(None if each is None else whole(each, "A bound") for each in bounds))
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
    host_checks=(),
)
def slice(job: emu.Job, x: Array, starts: Any = None, ends: Any = None, axes: Any = None, steps: Any = None) -> Array:
    """x[start:end:step] along each of `axes`, by default the first ones."""
    picks = [range(extent)[cut] for extent, cut in zip(x.shape, _cuts(x, starts, ends, axes, steps), strict=True)]
    picks = [pick if len(pick) > 1 else range(max(pick.start, 0), max(pick.start, 0) + len(pick)) for pick in picks]
    return rearrange_into(job, x, job.output(), range(x.ndim), picks)


@emu.kernel
def copy_blocks(core: emu.Core, blocks: Any) -> None:
    for _, x, out in core.blocks(blocks):
        core.copy(out, x)


def _concat_output(arrays: list[Array], axis: int) -> Any:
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
    host_checks=(),
)
def concat(job: emu.Job, arrays: list[Array], axis: int = 0) -> Array:
    """The arrays joined along an axis, one in each phase."""
    out = job.output()
    outer = math.prod(out.shape[: as_axis(axis, out.ndim)])
    widths = [each.size // max(outer, 1) for each in arrays]
    starts = [0, *itertools.accumulate(widths)]
    widest_first = sorted(range(len(arrays)), key=lambda number: -widths[number])  # the first sets the tiling
    for number in [each for each in widest_first if widths[each]] or [0]:
        shaped = as_bits if arrays[number].dtype == out.dtype else np.reshape
        source, target = shaped(arrays[number], (outer, widths[number])), shaped(out, (outer, starts[-1]))
        job.phase(copy_blocks, job.blocks(f"(o i) -> (o i+{starts[number]})", source, target))
    return out


def _expand_node(job: emu.Job, x: Any, shape: Any) -> Any:
    return expand(job, x, shape.tolist())


def _constant_node(job: emu.Job, shape: Any, value: Any = None) -> Any:
    return expand(job, np.float32(0) if value is None else value.reshape(()), shape.tolist())


def _expand_output(x: Array, to: Any) -> Any:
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
    host_checks=(),
)
def expand(job: emu.Job, x: Array, to: Any) -> Array:
    """x broadcast with the shape `to`, and written out."""
    out = job.output()
    map_elements(job, same, [as_bits(x, x.shape)], as_bits(out, out.shape))
    return out


def repeat_into(job: emu.Job, x: Array, out: Array, repeats: Sequence[int], each_element: bool) -> Array:
    """Fills `out` with copies along each axis: of the whole axis, or of each element in turn."""
    source, target = [], []
    for extent, copies in zip(x.shape, repeats, strict=True):
        pairs = [(extent, extent), (1, copies)]
        for own, written in pairs if each_element else pairs[::-1]:
            if written != 1:
                source.append(own)
                target.append(written)
    map_elements(job, same, [as_bits(x, source)], as_bits(out, target))
    return out


def _repeats(x: Array, repeats: Any) -> tuple[Array, list[int]]:
    """As in NumPy, axes of 1 are put before the shorter of the two."""
    counts = [whole(each, "A number of repeats") for each in np.atleast_1d(repeats)]
    if min(counts, default=0) < 0:
        raise emu.EmuError(f"repeats is {repeats}. Use 0 or more for each axis.")
    return x.reshape((1,) * (len(counts) - x.ndim) + x.shape), [1] * (x.ndim - len(counts)) + counts


def _tile_node(job: emu.Job, x: Any, repeats: Any) -> Any:
    return tile(job, x, repeats.tolist())


def _tile_output(x: Array, repeats: Any) -> Any:
    x, counts = _repeats(x, repeats)
    return tuple(extent * count for extent, count in zip(x.shape, counts, strict=True)), x.dtype


@emu.operator(
    inputs=["x"],
    reference=lambda x, repeats: np.tile(*_repeats(x, repeats)),
    output=_tile_output,
    kinds="bifc",
    example=lambda shape=(256, 256): {"x": shape},
    example_parameters={"repeats": (2, 2)},
    onnx={"Tile": _tile_node},
    host_checks=(),
)
def tile(job: emu.Job, x: Array, repeats: Any) -> Array:
    """x repeated that many times along each axis."""
    x, counts = _repeats(x, repeats)
    return repeat_into(job, x, job.output(), counts, each_element=False)
