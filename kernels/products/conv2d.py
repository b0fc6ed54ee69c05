"""conv2d: each block of the image is unfolded in L2, a column for each output, and multiplied by a block of filters."""

from __future__ import annotations

import math
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emu
from emu.library import in_high_precision, summing, whole, widened, working_dtype
from emu.library.primitives import flat
from emu.math import put
from kernels.geometry import Slide, inside, slides, taps_of
from kernels.products.adapters import CONV
from kernels.products.blocking import Setting, StepSizes, cuts, fits, quickest
from kernels.products.finishing import activated, bounds_of, finish, result_dtype
from kernels.products.matmul import exact_product


@emu.primitive
def _unfold(core: emu.Core, columns: Any, image: Any, down: Slide, along: Slide, start: Any, size: Any) -> None:
    """`start` and `size` are along the outputs' rows and columns, and then the taps'."""
    core.record(columns.size * columns.itemsize, columns.size * columns.itemsize)
    if down.before + down.after + along.before + along.after:
        columns.reshape(-1).view(np.uint8)[:] = 0
    width = size[1]
    is_shift = down.stride == along.stride == 1 and image.shape[2] == width
    for r in range(size[2]):
        y0, y1, dy = inside(down, start[0], size[0], start[2], r)
        for s in range(size[3]):
            x0, x1, dx = inside(along, start[1], size[1], start[3], s)
            for channel in range(len(image) * (y0 < y1 and x0 < x1)):
                target, source = columns[(channel * size[2] + r) * size[3] + s], flat(image[channel])
                if is_shift:  # one long copy, which wraps round into the padding
                    first, shift = y0 * width + x0, dy * width + dx
                    for i in range((y1 - y0 - 1) * width + x1 - x0):
                        target[np.uint64(first + i)] = source[np.uint64(first + shift + i)]
                    for x in range(x1, width + x0):
                        for y in range(y0, y1 - 1):
                            put(target, y * width + x, 0)
                else:
                    for y in range(y0, y1):
                        first = (y * down.stride + dy) * image.shape[2] + dx
                        for x in range(x0, x1):
                            target[np.uint64(y * width + x)] = source[np.uint64(first + x * along.stride)]


@emu.kernel
def convolve(core: emu.Core, blocks: Any, down: Slide, along: Slide, bounds: tuple[Any, Any], finishes: bool) -> None:
    for found in core.blocks(blocks):
        (step, _, image, weights, bias, columns, out), sums = found[:7], found[-1]
        for group in range(len(out)):
            _unfold(core, columns, image[group], down, along, step.start, step.size)
            core.product(sums[group], weights[group], columns, not step.first)
            if step.last and finishes:
                finish(core, out, sums, bias, group, bounds)


def _geometry(x: NDArray[Any], weights: NDArray[Any], stride: Any, padding: Any, dilation: Any, groups: int) -> Any:
    if x.ndim != 4 or weights.ndim != 4:
        raise emu.EmuError(f"x is {x.shape} and weights {weights.shape}. Give them four axes each: NCHW and OIHW.")
    if whole(groups, "groups") < 1 or len(weights) % groups or weights.shape[1] * groups != x.shape[1]:
        raise emu.EmuError(
            f"weights {weights.shape} do not suit {x.shape[1]} channels with groups={groups}. "
            "groups must divide the filters, and each filter span channels / groups."
        )
    return slides(x.shape[2:], weights.shape[2:], stride, padding, dilation)


def _output(
    x: Any, weights: Any, bias: Any, stride: Any, padding: Any, dilation: Any, groups: int, activation: Any
) -> Any:
    down, along = _geometry(x, weights, stride, padding, dilation, groups)
    if bias is not None and bias.shape != (len(weights),):
        raise emu.EmuError(f"bias has the shape {bias.shape}. Give one value for each filter: ({len(weights)},).")
    return (len(x), len(weights), down.outputs, along.outputs), result_dtype(x, weights, bias, activation)


def _expected(
    x: Any, weights: Any, bias: Any, stride: Any, padding: Any, dilation: Any, groups: int, activation: Any
) -> Any:
    down, along = geometry = _geometry(x, weights, stride, padding, dilation, groups)
    filters = weights.reshape(groups, len(weights) // groups, *weights.shape[1:])
    grouped = len(x), groups, weights.shape[1], down.outputs * along.outputs
    total: Any = sum(
        exact_product(filters[(..., *tap)].copy(), read.reshape(grouped)) for tap, read in taps_of(x, geometry, 0)
    )
    total = total.reshape(len(x), len(weights), down.outputs, along.outputs)
    return activated(total + (0 if bias is None else bias[:, None, None]), activation)


def _tolerance(expected: Any, x: Any, weights: Any, bias: Any) -> Any:
    largest = np.abs(widened(x)).max(initial=0, where=np.isfinite(x))
    magnitudes = largest * np.abs(widened(weights)).sum((1, 2, 3)) + (0 if bias is None else np.abs(bias))
    return summing(expected, math.prod(weights.shape[1:]), magnitudes)


def _example(groups: int, shape: tuple[int, ...] = (1, 32, 56, 56)) -> dict[str, Any]:
    channels = shape[1] if len(shape) > 1 else 1
    return {"x": shape, "weights": (channels, channels // max(groups, 1), *(min(3, extent) for extent in shape[2:]))}


@emu.operator(
    inputs=["x", "weights", "bias"],
    reference=in_high_precision(_expected, _output),
    output=_output,
    tolerance=_tolerance,
    kinds="ifc",
    example=_example,
    knobs={"filters": (16, 32, 64, 128, 256), "rows": (1, 2, 4, 7, 14, 28), "channels": (8, 16, 32, 64, 128)},
    onnx=CONV,
)
def conv2d(
    job: emu.Job,
    x: NDArray[Any],
    weights: NDArray[Any],
    bias: NDArray[Any] | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    activation: str | None = None,
    filters: int | None = None,
    rows: int | None = None,
    channels: int | None = None,
) -> NDArray[Any]:
    """The cross-correlation of NCHW images with OIHW weights, plus a bias, then relu or relu6. Integers give int32."""
    out, (down, along) = job.output(), _geometry(x, weights, stride, padding, dilation, groups)
    knobs = {"filters": filters, "rows": rows, "channels": channels}
    if small := [name for name, value in knobs.items() if value is not None and whole(value, name) < 1]:
        raise emu.EmuError(f"{small[0]} is {knobs[small[0]]}. Use 1 or more.")
    count, each, deep = len(x), len(weights) // groups, weights.shape[1]
    image, taps = x.reshape(count, groups, deep, *x.shape[2:]), weights.reshape(groups, each, *weights.shape[1:])
    result, bias = (
        out.reshape(count, groups, each, *out.shape[2:]),
        None if bias is None else bias.reshape(groups, each),
    )
    setting = Setting(job.chip, len(job.cores), job.l2_free_bytes, job.requested.tile_bytes, x.dtype)
    sizes = _blocks(setting, count * groups, each, deep, down, along, (filters, rows, channels))
    job.settle(filters=filters or sizes["o"], rows=rows or sizes["y"], channels=channels or sizes["c"])
    if (
        sizes["x"] == along.outputs and sizes["s"] == along.taps
    ):  # whole rows join into one DMA, even if the last is not read
        across, sizes = "w", sizes | {"w": max(along.extent, 1)}
    else:
        across = along.spec("x", "s")
    wider = [working_dtype(out.dtype)] * (out.dtype == np.float16)
    blocks = job.blocks(
        # The absent operand sets the axes' order.
        f"(y x r s), (n g) c {down.spec('y', 'r')} {across}, g o (c r s), g o () -> (c r s) (y x)"
        + ", (n g) o (y x)" * (1 + len(wider)),
        *(None, image, taps, bias, x.dtype, result, *wider),
        sizes=sizes | {"n": 1},
    )
    job.phase(
        convolve, blocks, down, along, bounds_of(activation, out.dtype), bool(wider or activation or bias is not None)
    )
    return out


@lru_cache(maxsize=1024)
def _blocks(setting: Setting, images: int, filters: int, channels: int, down: Slide, along: Slide, given: Any) -> Any:
    def step_of(o: int, y: int, c: int, x: int, r: int, s: int) -> StepSizes:
        extents = filters, down.outputs, along.outputs, channels, down.taps, along.taps
        pieces = [max(-(-extent // size), 1) for extent, size in zip(extents, (o, y, x, c, r, s), strict=True)]
        inner, depth, is_wide = math.prod(pieces[3:]), c * r * s, pieces[2] == pieces[5] == 1
        height, width = down.reach(y, r), along.extent if is_wide else along.reach(x, s)
        image = 1 if is_wide else min(c, height), c * height * width, height * width if is_wide else width
        weights = 1 if inner > 1 else 1 / (pieces[1] * pieces[2]), o * depth, depth * (o if inner == 1 else 1)
        outer = images * math.prod(pieces[:3])
        return StepSizes(
            o, y * x, depth, outer, inner, (image, weights), x * (y if pieces[2] == 1 else 1), depth * y * x
        )

    def fitting(taps: tuple[int, int]) -> bool:
        elements = max(down.reach(1, taps[0]) * along.reach(1, taps[1]), 1)
        return elements * setting.dtype.itemsize <= min(setting.tile_bytes or setting.l2_bytes, setting.l2_bytes // 64)

    r, s = down.taps, along.taps
    while not fitting((r, s)) and r * s > 1:
        r, s = (-(-r // 2), s) if r > 1 else (1, -(-s // 2))
    open_sizes = (
        cuts(filters, given[0]),
        cuts(down.outputs, given[1], 1),
        cuts(channels, given[2]),
        cuts(along.outputs, None),
    )
    for widths in (open_sizes[3][-1:], open_sizes[3]):  # whole rows if they fit
        o, y, c, x = quickest(setting, (*open_sizes[:3], widths), partial(step_of, r=r, s=s))
        if fits(setting, step_of(o, y, c, x, r, s)):
            break
    return {"o": o, "y": y, "c": c, "x": x, "r": r, "s": s}
