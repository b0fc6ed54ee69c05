"""Normalisations of images, whose axis 1 holds the channels: by stored statistics, by groups, and by neighbours."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emu
from emu.library import (
    Adapter,
    Effect,
    are_constant,
    dtypes,
    in_high_precision,
    map_elements,
    rounding,
    row_tolerance,
    seeded,
    whole,
    widened,
    working_dtype,
)
from emu.library.primitives import carry_sums, levels_for
from emu.math import get, put
from kernels.rows import layer_norm

Array = NDArray[Any]


def _scaled(x: Any, scale: Any, bias: Any) -> Any:
    return x * scale + bias


def _normalised(x: Any, scale: Any, bias: Any, mean: Any, variance: Any, epsilon: Any) -> Any:
    return (x - mean) * (scale / np.sqrt(variance + epsilon)) + bias


def _by_channel(rank: int, *vectors: Any) -> list[Array]:
    return [each.reshape(-1, *[1] * (rank - 2)) for each in vectors if each is not None]


def _output(x: Array, scale: Any, bias: Any, mean: Any, variance: Any) -> Any:
    if (mean is None) != (variance is None):
        raise emu.EmuError("Only one of mean and variance is given. Give both, or neither.")
    channels = x.shape[1:2] or (1,)
    if not x.ndim or any(each is not None and each.shape != channels for each in (scale, bias, mean, variance)):
        raise emu.EmuError(f"x is {x.shape}. Give the other inputs one value for each channel: the shape {channels}.")
    return x.shape, x.dtype


def _expected(x: Any, *vectors: Any, epsilon: float) -> Any:
    found = _by_channel(x.ndim, *vectors)
    return _scaled(x, *found) if len(found) == 2 else _normalised(x, *found, epsilon)  # type: ignore[call-arg]


def _tolerance(expected: Any, x: Any, scale: Any, bias: Any, mean: Any, variance: Any) -> Any:
    """The product may be as large as the bias that cancels it."""
    return rounding(expected, scale=1 + float(np.abs(bias).max(initial=0, where=np.isfinite(bias))))


def _example(rng: np.random.Generator, shape: tuple[int, ...] = (1, 64, 56, 56)) -> dict[str, Any]:
    each = shape[1:2] or (1,)
    return {"x": shape, "scale": each, "bias": each, "mean": each, "variance": np.abs(seeded(rng, each))}


def _node(job: emu.Job, x: Any, *vectors: Any, epsilon: float, momentum: float, outputs: int) -> Any:
    if outputs > 1:
        raise emu.EmuError("It gives running statistics, as in training. Export the model for inference.")
    return batch_norm(job, x, *vectors, epsilon=epsilon)


def _prepare(x: Any, *vectors: Any, epsilon: float) -> Any:
    if not are_constant(*vectors) or len({each.shape for each in vectors}) > 1 or x.dtype is None:
        return None
    scale, bias, mean, variance = map(widened, vectors)
    factor = scale / np.sqrt(variance + epsilon)
    dtype = working_dtype(x.dtype)  # fp16 would lose a small factor
    return (x, factor.astype(dtype), (bias - mean * factor).astype(dtype)), {}


def _effect(x: Any, *vectors: Any) -> Effect | None:
    if len(vectors) != 2 or not x.shape:
        return None
    scale, bias = _by_channel(len(x.shape), *vectors)
    return Effect(scale, bias)


@emu.operator(
    inputs=["x", "scale", "bias", "mean", "variance"],
    reference=in_high_precision(_expected, _output),
    output=_output,
    tolerance=_tolerance,
    kinds="f",
    example=_example,
    onnx={"BatchNormalization": Adapter(_node, _prepare, _effect)},
    host_checks=(),
)
def batch_norm(
    job: emu.Job,
    x: Array,
    scale: Array,
    bias: Array,
    mean: Array | None = None,
    variance: Array | None = None,
    epsilon: float = 1e-5,
) -> Array:
    """(x - mean) / sqrt(variance + epsilon) * scale + bias, by channel: along axis 1. The first two may be left out."""
    inputs = [x, *_by_channel(x.ndim, scale, bias, mean, variance)]
    if mean is None:
        return map_elements(job, _scaled, inputs, job.output())
    return map_elements(job, _normalised, inputs, job.output(), epsilon=epsilon)


def _require_channels(x: Array) -> None:
    if x.ndim < 2:
        raise emu.EmuError(f"x has the shape {x.shape}. Give it an axis of images and one of channels, as in NCHW.")


def _group_output(x: Array, scale: Array | None, bias: Array | None, groups: int | None = None) -> Any:
    _require_channels(x)
    channels = x.shape[1]
    if groups is not None and (whole(groups, "groups") < 1 or channels % groups):
        raise emu.EmuError(f"groups is {groups}. Use a number that divides the {channels} channels.")
    for name, each in (("scale", scale), ("bias", bias)):
        if each is not None and each.shape not in ((channels,), (groups,)):
            raise emu.EmuError(f"{name} has the shape {each.shape}. Give one value for each channel: ({channels},).")
    return x.shape, x.dtype


def _in_groups(x: Array, groups: int | None) -> Array:
    """As (images, groups, channels, pixels). With no number of groups, each channel is one."""
    split = (x.shape[1], 1) if groups is None else (groups, x.shape[1] // groups)
    return x.reshape(len(x), *split, math.prod(x.shape[2:]))


def _expected_groups(x: Array, scale: Any, bias: Any, epsilon: float, groups: int | None = None) -> Array:
    if not x.size:
        return x
    rows = _in_groups(x, groups)
    normal = (rows - rows.mean((2, 3), keepdims=True)) / np.sqrt(rows.var((2, 3), keepdims=True) + epsilon)
    scale, bias = (
        unit if each is None else each.reshape(rows.shape[1], -1, 1) for each, unit in ((scale, 1), (bias, 0))
    )
    return (normal * scale + bias).reshape(x.shape)


def _group_tolerance(expected: Array, x: Array, *_: Any, groups: int | None = None) -> Any:
    return row_tolerance(expected, math.prod(_in_groups(x, groups).shape[2:]), True)


def _normalise_groups(job: emu.Job, x: Array, scale: Any, bias: Any, groups: int | None, epsilon: float) -> Array:
    out, rows = job.output(), _in_groups(x, groups)[..., None]
    if not out.size:
        return out
    others = []
    for name, given, unit in (("scale", scale, 1), ("bias", bias, 0)):
        if given is None:
            others.append(job.scratch((1, 1, 1), out.dtype, name))
            others[-1][...] = unit
        else:
            others.append(given.reshape(rows.shape[1], -1, 1))
    layer_norm.rows.run(job, rows, out.reshape(rows.shape), others, epsilon=epsilon)  # type: ignore[attr-defined]
    return out


def _group_node(job: emu.Job, x: Array, scale: Array, bias: Array, *, num_groups: int, epsilon: float) -> Array:
    return group_norm(job, x, scale, bias, num_groups, epsilon)


def _images(shape: tuple[int, ...] = (1, 64, 56, 56)) -> dict[str, Any]:
    return {"x": shape}


_BY_GROUPS: dict[str, Any] = {
    "inputs": ["x", "scale", "bias"],
    "reference": in_high_precision(_expected_groups, _group_output),
    "output": _group_output,
    "tolerance": _group_tolerance,
    "kinds": "f",
    "example": _images,
}


@emu.operator(onnx={"GroupNormalization": _group_node}, **_BY_GROUPS, host_checks=())
def group_norm(
    job: emu.Job,
    x: Array,
    scale: Array | None = None,
    bias: Array | None = None,
    groups: int = 1,
    epsilon: float = 1e-5,
) -> Array:
    """x with mean 0 and variance 1 in each group of an image's channels, times `scale`, plus `bias`, by channel."""
    return _normalise_groups(job, x, scale, bias, groups, epsilon)


@emu.operator(onnx="InstanceNormalization", **_BY_GROUPS, host_checks=())
def instance_norm(
    job: emu.Job, x: Array, scale: Array | None = None, bias: Array | None = None, epsilon: float = 1e-5
) -> Array:
    """group_norm with a group for each channel."""
    return _normalise_groups(job, x, scale, bias, None, epsilon)


@emu.kernel
def _normalise_locally(core: emu.Core, blocks: Any, before: int, gain: Any, bias: Any, exponent: Any) -> None:
    zero = type(gain)(0)
    for _, x, out, sums in core.blocks(blocks):
        core.fill(sums, zero)
        for image in range(len(out)):
            for channel in range(out.shape[1]):
                for neighbour in range(x.shape[1] - out.shape[1] + 1):
                    line = x[image, channel + neighbour]
                    for i in range(line.size):
                        sums[0, i] += get(line, i) * get(line, i)
                    carry_sums(sums, neighbour + 1, zero)
                carry_sums(sums, 0, zero)
                line, squares = x[image, channel + before], sums[-1]
                for i in range(line.size):
                    put(out[image, channel], i, get(line, i) * np.power(bias + gain * squares[i], exponent))
                    squares[i] = zero


def _lrn_output(x: Array, size: int) -> Any:
    _require_channels(x)
    if whole(size, "size") < 1:
        raise emu.EmuError(f"size is {size}. Use 1 or more.")
    return x.shape, x.dtype


def _expected_lrn(x: Array, size: int, alpha: float, beta: float, bias: float) -> Array:
    squares = np.empty_like(x)
    for channel in range(x.shape[1]):
        squares[:, channel] = np.square(x[:, max(channel - (size - 1) // 2, 0) : channel + size // 2 + 1]).sum(1)
    return x / (bias + alpha / size * squares) ** beta


@emu.operator(
    inputs=["x"],
    reference=in_high_precision(_expected_lrn, _lrn_output),
    output=_lrn_output,
    tolerance=lambda expected, x, size: row_tolerance(expected, min(size, x.shape[1]), False),
    kinds="f",
    example=_images,
    onnx="LRN",
    host_checks=(),
)
def lrn(job: emu.Job, x: Array, size: int = 5, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Array:
    """x / (bias + alpha * s) ** beta, where s is the mean square over `size` neighbouring channels."""
    out, dtype, shape = job.output(), working_dtype(x.dtype), (*x.shape[:2], math.prod(x.shape[2:]))
    before, after = (min(reach, x.shape[1]) for reach in ((size - 1) // 2, size // 2))
    whole_axes = {"r": before + 1 + after, "level": levels_for(before + 1 + after)}
    blocks = job.blocks(
        f"n c+r-{before} i -> n c i, level i",
        *(x.reshape(shape), out.reshape(shape), dtype),
        sizes=whole_axes,
        extents=whole_axes,
        pad=0,
    )
    alpha, beta, bias = (
        dtypes.scalar(value, dtype, name) for name, value in (("alpha", alpha), ("beta", beta), ("bias", bias))
    )
    job.phase(_normalise_locally, blocks, before, dtype.type(alpha / size), bias, dtype.type(-beta))
    return out
