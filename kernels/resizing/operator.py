"""resize: its kernel, its arguments, its reference, and ONNX's Resize and Upsample."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import emu
from emu.library import as_axes, dtypes, in_high_precision, summing, whole, widened, working_dtype
from emu.math import get
from kernels.gathering import table_rows
from kernels.layouts import smallest_first, take_along_axes
from kernels.movement import Array, around_axis, repeat_into
from kernels.resizing.sampling import COORDINATES, CROP, MODES, ROUNDINGS, Axis, Sampling, Taps


@emu.kernel
def _blend(core: emu.Core, blocks: Any, rounds: bool) -> None:
    """The sums start from `fills`. They are the output's own block, or for fp16 a block of fp32 that it `rounds`."""
    for found in core.blocks(blocks):
        (step, x, indices, weights, fills, out), sums = found[:6], found[-1]
        first, (slabs, outputs, width) = step.start[1], out.shape
        for slab in range(slabs):
            if width == 1:
                if step.first:
                    for at in range(outputs):
                        sums[slab, at, 0] = fills[at]
                for tap in range(len(indices)):
                    for at in range(outputs):
                        row = indices[tap, at] - first
                        if 0 <= row < x.shape[1]:
                            sums[slab, at, 0] += weights[tap, at] * get(x[slab, row], 0)
            else:
                for at in range(outputs):
                    line = sums[slab, at]
                    if step.first:
                        for i in range(width):
                            line[i] = fills[at]
                    for tap in range(len(indices)):
                        row = indices[tap, at] - first
                        if 0 <= row < x.shape[1]:
                            for i in range(width):
                                line[i] += weights[tap, at] * get(x[slab, row], i)
        if step.last and rounds:
            core.copy(out, sums)


def _blend_axis(job: emu.Job, x: Array, axis: int, taps: Taps, fill: Any, out: Array) -> Array:
    dtype, tables = working_dtype(x.dtype), []
    for name, values, held_as in (
        ("indices", taps.indices.T, np.dtype(np.int32)),
        ("weights", taps.weights.T, dtype),
        ("fills", np.where(taps.outside, fill, 0), dtype),
    ):
        tables.append(job.scratch(values.shape, held_as, name))
        tables[-1][...] = values
    source, target = (each.reshape(around_axis(each.shape, axis)) for each in (x, out))
    outputs = [target] if out.dtype == dtype else [target, dtype]
    spec = f"o n i, t m, t m, m -> {', '.join('o m i' for _ in outputs)}"
    sizes = {"n": table_rows(job, source), "t": taps.indices.shape[1]}
    job.phase(_blend, job.blocks(spec, source, *tables, *outputs, sizes=sizes), out.dtype != dtype)
    return out


def _axes(x: Array, sizes: Any, scales: Any, roi: Any) -> list[Axis]:
    """One for each axis of x. What is given is for its last ones."""
    if sizes is None and scales is None:
        raise emu.EmuError("Neither sizes nor scales is given. Give one, with a number for each of the last axes.")
    lengths = None if sizes is None else [whole(each, "A size") for each in np.atleast_1d(sizes)]
    factors = (
        [] if scales is None else [dtypes.scalar(each, np.dtype(float), "A scale") for each in np.atleast_1d(scales)]
    )
    count = len(factors if lengths is None else lengths)
    if count > x.ndim or len(factors) not in (0, count) or (roi is not None and np.size(roi) != 2 * count):
        raise emu.EmuError(
            f"sizes, scales and roi do not suit the shape {x.shape}. For each of its last axes give one size or scale, "
            "and in roi the starts and then the ends."
        )
    if not all(0 < each < math.inf for each in factors) or min(lengths or [0]) < 0:
        raise emu.EmuError(f"sizes is {sizes} and scales {scales}. Use sizes of 0 or more, and scales above 0.")
    axes = [Axis(extent, extent) for extent in x.shape[: x.ndim - count]]
    for at, extent in enumerate(x.shape[x.ndim - count :]):
        outputs = math.floor(np.float32(extent * factors[at])) if lengths is None else lengths[at]
        if outputs and not extent:
            raise emu.EmuError(f"The shape {x.shape} has nothing to sample along an axis. Give that axis the size 0.")
        crop = (0.0, 1.0) if roi is None else (float(roi[at]), float(roi[count + at]))
        axes.append(Axis(extent, outputs, float(factors[at]) if factors else None, crop))
    return axes


def _output(x: Array, sizes: Any, scales: Any, roi: Any, mode: str, coordinates: str, rounding: str, fill: Any) -> Any:
    for name, value, known in (
        ("mode", mode, MODES),
        ("coordinates", coordinates, COORDINATES),
        ("rounding", rounding, tuple(ROUNDINGS)),
    ):
        if value not in known:
            raise emu.EmuError(f"{name} is {value!r}. Use one of {', '.join(known)}.")
    if roi is not None and coordinates != CROP:
        raise emu.EmuError(f"roi is given, and only the coordinates {CROP} crop. Use those, or leave it out.")
    if x.dtype.kind != "f" and (mode != "nearest" or coordinates == CROP):
        raise emu.EmuError(f"x is {x.dtype}, and only floats are interpolated or cropped. Cast it, or use nearest.")
    dtypes.scalar(fill, np.dtype(float), "fill")
    return tuple(axis.outputs for axis in _axes(x, sizes, scales, roi)), x.dtype


def _taps(x: Array, sizes: Any, scales: Any, roi: Any, **settings: Any) -> dict[int, Taps]:
    """For each axis that changes, in the order of the phases."""
    axes, sampling = _axes(x, sizes, scales, roi), Sampling(*(settings[name] for name in Sampling._fields))
    changed = [at for at, axis in enumerate(axes) if axis != Axis(axis.extent, axis.extent, axis.scale and 1.0)]
    return {at: sampling.taps(axes[at]) for at in smallest_first(x.shape, [axis.outputs for axis in axes], changed)}


def _expected(x: Array, **parameters: Any) -> Array:
    if not math.prod(shape := [axis.outputs for axis in _axes(x, *map(parameters.get, ("sizes", "scales", "roi")))]):
        return np.empty(shape)
    for axis, taps in _taps(x, **parameters).items():
        read = np.moveaxis(x, axis, -1)[..., taps.indices]
        blended = read[..., 0] if parameters["mode"] == "nearest" else (read * taps.weights).sum(-1)
        x = np.moveaxis(
            np.where(taps.outside, parameters["fill"], blended) if taps.outside.any() else blended, -1, axis
        )
    return x


def _tolerance(expected: Array, x: Array, mode: str, coordinates: str, fill: float) -> Any:
    """A cubic's weights may add up to about twice their sum in magnitude."""
    if mode == "nearest" and coordinates != CROP:
        return 0
    terms = 4 * max(x.size // max(expected.size, 1), 4)
    return summing(expected, terms, 2 * np.maximum(np.abs(widened(x)), np.nan_to_num(abs(fill), posinf=0)))


def _node(
    job: emu.Job, x: Any, *inputs: Any, opset: int, mode: str, scales: Any = None, axes: Any = None,
    coordinate_transformation_mode: str = "asymmetric", nearest_mode: str = "floor", cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0, extrapolation_value: float = 0, antialias: int = 0,
    keep_aspect_ratio_policy: str = "stretch",
) -> Any:  # fmt: skip
    """The defaults here are the only behaviour of Upsample, and of Resize before opset 11, which take just scales."""
    given = [each.tolist() if each is not None and each.size else None for each in inputs]
    roi, scales, sizes = (*given, None, None, None)[:3] if opset >= 11 else (None, scales or given[0], None)
    coordinates, chosen = coordinate_transformation_mode, as_axes(axes, x.ndim)
    if (sizes is None) == (scales is None) or len(sizes or scales) != len(chosen):
        raise emu.EmuError(f"It needs either scales or sizes, with {len(chosen)} numbers. Correct the model.")
    if opset < 11 and mode == "nearest" and min(scales) < 1:
        raise emu.EmuError("Before opset 11, ONNX does not say which pixel is nearest when shrinking. Export it anew.")
    extents = [x.shape[axis] for axis in chosen]
    if scales and coordinates in ("align_corners", CROP) and any(np.multiply(extents, scales, dtype=np.float32) % 1):
        raise emu.EmuError(
            f"With {coordinates} and scales that give no whole length, ONNX's reference and ONNX Runtime differ. "
            "Give sizes."
        )
    if sizes and keep_aspect_ratio_policy != "stretch":
        scale = (min if keep_aspect_ratio_policy == "not_larger" else max)(np.divide(sizes, extents))
        sizes, scales = [math.floor(scale * extent + 0.5) for extent in extents], [scale] * len(chosen)

    def for_all_axes(numbers: Any, others: Any) -> Any:
        return numbers and [dict(zip(chosen, numbers, strict=True)).get(axis, others[axis]) for axis in range(x.ndim)]

    if coordinates != CROP:
        roi = None
    elif roi:
        roi = for_all_axes(roi[: len(chosen)], [0] * x.ndim) + for_all_axes(roi[len(chosen) :], [1] * x.ndim)
    return resize(
        job, x, for_all_axes(sizes, x.shape), for_all_axes(scales, [1] * x.ndim), mode, coordinates, nearest_mode,
        cubic_coeff_a, bool(exclude_outside), bool(antialias), roi or None, extrapolation_value,
    )  # fmt: skip


@emu.operator(
    inputs=["x"],
    reference=in_high_precision(_expected, _output),
    output=_output,
    tolerance=_tolerance,
    kinds="bif",
    example=lambda shape=(1, 32, 56, 56): {"x": shape},
    example_parameters={"scales": (2,)},
    onnx={"Resize": _node, "Upsample": _node},
    host_checks=(),
)
def resize(
    job: emu.Job,
    x: Array,
    sizes: Any = None,
    scales: Any = None,
    mode: str = "nearest",
    coordinates: str = "half_pixel",
    rounding: str = "round_prefer_floor",
    cubic_a: float = -0.75,
    exclude_outside: bool = False,
    antialias: bool = False,
    roi: Any = None,
    fill: float = 0.0,
) -> Array:
    """x with its last axes sampled to `sizes`, or by `scales`. `mode` may be linear or cubic, for floats."""
    out = job.output()
    if not out.size:
        return out
    sampling = Sampling(mode, coordinates, rounding, cubic_a, exclude_outside, antialias)
    by_axis = _taps(x, sizes, scales, roi, **sampling._asdict())
    if not by_axis or (mode == "nearest" and coordinates != CROP):
        indices = [by_axis[axis].indices[:, 0] if axis in by_axis else np.arange(n) for axis, n in enumerate(x.shape)]
        repeats = [outputs // extent for outputs, extent in zip(out.shape, x.shape, strict=True)]
        repeated = (np.arange(extent).repeat(count) for extent, count in zip(x.shape, repeats, strict=True))
        if all(map(np.array_equal, indices, repeated)):  # then one phase does it
            return repeat_into(job, x, out, repeats, each_element=True)
        return take_along_axes(job, x, out, indices)
    for axis, taps in by_axis.items():
        shape = (*x.shape[:axis], out.shape[axis], *x.shape[axis + 1 :])
        target = out if axis == list(by_axis)[-1] else job.scratch(shape, working_dtype(x.dtype), "partial")
        x = _blend_axis(job, x, axis, taps, fill, target)
    return out
