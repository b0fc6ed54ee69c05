"""Operators that lay a tensor out anew, or blank part of it: pad, trilu, and moves between channels and pixels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import emu
from emu.library import as_axes, dtypes, whole
from kernels.gathering import take_into
from kernels.movement import Array, as_bits, copy_blocks, rearrange_into

_PAD_MODES = ("constant", "edge", "reflect", "wrap")


def take_along_axes(job: emu.Job, x: Array, out: Array, indices: Sequence[Array]) -> Array:
    """Fills `out` with x at a table of indices for each axis. Each axis that changes takes a phase."""
    changed = [axis for axis, each in enumerate(indices) if not np.array_equal(each, np.arange(x.shape[axis]))]
    if not changed or not out.size:
        return rearrange_into(job, x, out, range(x.ndim)) if out.size else out
    for axis in (order := smallest_first(x.shape, out.shape, changed)):
        shape = (*x.shape[:axis], out.shape[axis], *x.shape[axis + 1 :])
        table = job.scratch(out.shape[axis], np.int32, "indices")
        table[:] = indices[axis]
        x = take_into(job, x, table, axis, out if axis == order[-1] else job.scratch(shape, x.dtype, "partial"))
    return out


def smallest_first(shape: Sequence[int], target: Sequence[int], axes: Sequence[int]) -> list[int]:
    """The order of phases that keeps the tensors between them smallest. Of equals, the costly last axis goes first."""
    return sorted(axes, key=lambda axis: (target[axis] / shape[axis], -axis))


def _widths(x: Array, pads: Any, mode: str) -> list[tuple[int, int]]:
    """For each axis: before and after."""
    numbers = [whole(each, "A pad") for each in np.atleast_1d(pads)]
    if len(numbers) not in (1, 2 * x.ndim):
        raise emu.EmuError(
            f"pads is {pads}. Give one number, or {2 * x.ndim}: those before each axis, then those after."
        )
    if mode not in _PAD_MODES:
        raise emu.EmuError(f"mode is {mode!r}. Use one of {', '.join(_PAD_MODES)}.")
    numbers = numbers if len(numbers) > 1 else numbers * 2 * x.ndim
    widths = list(zip(numbers[: x.ndim], numbers[x.ndim :], strict=True))
    for extent, (before, after) in zip(x.shape, widths, strict=True):
        left = extent + min(before, 0) + min(after, 0)
        if extent + before + after < 0 or (left <= 0 and mode != "constant" and max(before, after) > 0):
            raise emu.EmuError(
                f"The pads {before} and {after} leave nothing of an axis of {extent:,} to pad. Crop less."
            )
    return widths


def _pad_output(x: Array, pads: Any, mode: str, value: Any) -> Any:
    dtypes.scalar(value, dtypes.parse(x.dtype), "value")
    return tuple(extent + sum(each) for extent, each in zip(x.shape, _widths(x, pads, mode), strict=True)), x.dtype


def _cropped(x: Array, widths: list[tuple[int, int]]) -> Array:
    """By the widths that are negative."""
    return x[tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in widths)]


def _cropped_and_padded(x: Array, widths: list[tuple[int, int]], mode: Any) -> Array:
    return np.pad(_cropped(x, widths), np.maximum(widths, 0), mode) if x.ndim else x


def _expected_pad(x: Array, pads: Any, mode: str, value: Any) -> Array:
    widths = _widths(x, pads, mode)
    if mode != "constant" or not x.ndim:
        return _cropped_and_padded(x, widths, mode)
    padded = np.pad(x, np.maximum(widths, 0), constant_values=dtypes.scalar(value, dtypes.parse(x.dtype), "value"))
    return _cropped(padded, widths)


def _pad_node(job: emu.Job, x: Any, pads: Any, value: Any = None, axes: Any = None, *, mode: str) -> Any:
    """`pads` and `value` were attributes before opset 11."""
    chosen = as_axes(None if axes is None else axes.tolist(), x.ndim)
    if np.size(pads) != 2 * len(chosen):
        raise emu.EmuError(f"pads has {np.size(pads)} numbers. Give two for each of the {len(chosen)} axes.")
    widths = np.zeros((2, x.ndim), np.int64)
    widths[:, list(chosen)] = np.reshape(pads, (2, -1))
    return pad(
        job, x, widths.ravel().tolist(), mode, np.ravel(value)[0].item() if value is not None and np.size(value) else 0
    )


@emu.operator(
    inputs=["x"],
    reference=_expected_pad,
    output=_pad_output,
    kinds="bifc",
    example=lambda shape=(512, 512): {"x": shape},
    example_parameters={"pads": 1},
    onnx={"Pad": _pad_node},
    host_checks=(),
)
def pad(job: emu.Job, x: Array, pads: Any, mode: str = "constant", value: Any = 0) -> Array:
    """x with `pads` more before each axis, and after each. `mode` may be edge, reflect or wrap. Negative pads crop."""
    out, widths = job.output(), _widths(x, pads, mode)
    if mode != "constant":
        indices = [
            _cropped_and_padded(np.arange(extent), [each], mode) for extent, each in zip(x.shape, widths, strict=True)
        ]
        return take_along_axes(job, x, out, indices)
    source = " ".join(f"a{axis}-{before}" for axis, (before, _) in enumerate(widths))
    target = " ".join(f"a{axis}" for axis in range(x.ndim))
    bits = np.array(dtypes.scalar(value, x.dtype, "value")).view(dtypes.bits_of(x.dtype))
    job.phase(
        copy_blocks, job.blocks(f"({source}) -> ({target})", as_bits(x, x.shape), as_bits(out, out.shape), pad=bits)
    )
    return out


@emu.kernel
def _keep_triangle(core: emu.Core, blocks: Any, k: int, upper: bool) -> None:
    for step, x, out in core.blocks(blocks):
        diagonal, zero = step.start[1] + k - step.start[2], out.dtype.type(0)
        for matrix in range(len(out)):
            for row in range(out.shape[1]):
                for i in range(out.shape[2]):
                    is_kept = i >= diagonal + row if upper else i <= diagonal + row
                    out[matrix, row, i] = x[matrix, row, i] if is_kept else zero


def _diagonal(x: Array, k: int) -> int:
    """One that lies further outside the matrix keeps the same."""
    if x.ndim < 2:
        raise emu.EmuError(f"x has the shape {x.shape}. Give it two axes or more.")
    return min(max(whole(k, "k"), -x.shape[-2]), x.shape[-1])


def _trilu_node(job: emu.Job, x: Any, k: Any = None, *, upper: int) -> Any:
    return trilu(job, x, 0 if k is None else k.item(), bool(upper))


def _trilu_output(x: Array, k: int) -> Any:
    _diagonal(x, k)
    return x.shape, x.dtype


@emu.operator(
    inputs=["x"],
    reference=lambda x, k, upper: (np.triu if upper else np.tril)(x, _diagonal(x, k)),
    output=_trilu_output,
    kinds="bifc",
    example=lambda shape=(512, 512): {"x": shape},
    onnx={"Trilu": _trilu_node},
    host_checks=(),
)
def trilu(job: emu.Job, x: Array, k: int = 0, upper: bool = True) -> Array:
    """Each matrix from its `k`-th diagonal upwards, or downwards, with zeros elsewhere."""
    out, shape = job.output(), (math.prod(x.shape[:-2]), *x.shape[-2:])
    blocks = job.blocks("b m n -> b m n", as_bits(x, shape), as_bits(out, shape))
    job.phase(_keep_triangle, blocks, _diagonal(x, k), bool(upper))
    return out


Shuffle = tuple[Array, tuple[int, ...], tuple[int, ...]]
"""A view of x with six axes, their new order, and the result's shape."""
_TO_SPACE = {"DCR": (0, 3, 4, 1, 5, 2), "CRD": (0, 1, 4, 2, 5, 3)}
"""By ONNX's name for how a channel's number is made of the depth and of the row and the column in a block."""


def _checked_block(x: Array, blocksize: int, mode: str) -> int:
    if x.ndim != 4 or whole(blocksize, "blocksize") < 1:
        raise emu.EmuError(f"x is {x.shape} and blocksize {blocksize}. Give NCHW images, and 1 or more.")
    if mode not in tuple(_TO_SPACE):
        raise emu.EmuError(f"mode is {mode!r}. Use DCR, or CRD as in PyTorch's pixel shuffle.")
    return int(blocksize)


def _to_space(x: Array, blocksize: int, mode: str) -> Shuffle:
    side = _checked_block(x, blocksize, mode)
    count, channels, height, width = x.shape
    depth, left_over = divmod(channels, side * side)
    if left_over:
        raise emu.EmuError(f"{channels} channels do not fill blocks of {side} by {side}. Use a blocksize that they do.")
    split = (side, side, depth) if mode == "DCR" else (depth, side, side)
    return x.reshape(count, *split, height, width), _TO_SPACE[mode], (count, depth, height * side, width * side)


def _to_depth(x: Array, blocksize: int, mode: str) -> Shuffle:
    side = _checked_block(x, blocksize, mode)
    count, channels, height, width = x.shape
    if height % side or width % side:
        raise emu.EmuError(
            f"Blocks of {side} do not fill {height} by {width} pixels. Use a blocksize that divides both."
        )
    view = x.reshape(count, channels, height // side, side, width // side, side)
    order = tuple(np.argsort(_TO_SPACE[mode]).tolist())
    return view, order, (count, channels * side * side, height // side, width // side)


def _shuffling(shuffle: Any, onnx: str) -> Any:
    def reference(x: Array, blocksize: int, mode: str) -> Array:
        view, order, shape = shuffle(x, blocksize, mode)
        return view.transpose(order).reshape(shape)

    return emu.operator(
        inputs=["x"],
        reference=reference,
        output=lambda x, blocksize, mode: (shuffle(x, blocksize, mode)[2], x.dtype),
        kinds="bifc",
        example=lambda shape=(1, 64, 56, 56): {"x": shape},
        onnx=onnx,
    )


@_shuffling(_to_space, "DepthToSpace")
def depth_to_space(job: emu.Job, x: Array, blocksize: int = 2, mode: str = "DCR") -> Array:
    """NCHW images in which channels have become square blocks of pixels. `mode` may be CRD, a pixel shuffle."""
    view, order, _ = _to_space(x, blocksize, mode)
    return rearrange_into(job, view, job.output(), order)


@_shuffling(_to_depth, "SpaceToDepth")
def space_to_depth(job: emu.Job, x: Array, blocksize: int = 2, mode: str = "DCR") -> Array:
    """The inverse of depth_to_space."""
    view, order, _ = _to_depth(x, blocksize, mode)
    return rearrange_into(job, view, job.output(), order)
