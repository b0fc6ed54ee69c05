"""conv_transpose: a product gives each pixel's share for every tap, and the shares are added where they land (col2im).

A block of the output is whole strides, `stride * y + p`, so the pixels that reach it lie at fixed distances from y.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import emu
from emu.library import Estimator, even_cuts, in_high_precision, quickest_blocks, whole, widened
from kernels.geometry import pads_of, per_axis
from kernels.products.adapters import require_images
from kernels.products.conv2d import by_filter, require_bias
from kernels.products.epilogue import (
    Array,
    expected_result,
    finishing_kernel,
    plain_epilogue,
    result_dtype,
    result_tolerance,
)
from kernels.products.matmul import exact_product
from kernels.products.work import product_work, sum_dtype


class Spread(NamedTuple):
    """Along one axis, the pixel `i` at tap `r` lands on the output at `i * stride + r * dilation - before`."""

    taps: int
    stride: int
    dilation: int
    before: int
    outputs: int

    @property
    def reach(self) -> range:
        """The pixels that land on the first stride of outputs."""
        first = -(((self.taps - 1) * self.dilation - self.before) // self.stride)
        return range(first, -(-self.before // self.stride) + 1)


@emu.kernel
def _landing(spread: Spread, first_stride: int, first_pixel: int, pixels: int, outputs: int, tap: int) -> Any:
    """For a tap: the first and one past the last of a block's pixels that land in it, and where its pixel 0 would."""
    offset = (max(first_stride + first_pixel, 0) - first_stride) * spread.stride + tap * spread.dilation - spread.before
    return max(-(offset // spread.stride), 0), min((outputs - 1 - offset) // spread.stride + 1, pixels), offset


@functools.cache
def _kernel(finish: Callable[..., None], operand_count: int) -> Any:
    rest = 3 + operand_count

    @emu.kernel
    def spread_pixels(
        core: emu.Core, blocks: Any, vertical: Spread, horizontal: Spread, first_pixels: tuple[int, int],
        parameters: tuple[Any, ...],
    ) -> None:  # fmt: skip
        for found in core.blocks(blocks):
            step, image, operands = found[0], found[2], found[3:rest]
            weights, out, share_room, sum_room = found[rest:]
            (channels, rows, columns), (filters, height, width) = image.shape, out.shape
            shares = share_room[: weights.shape[1] * rows * columns].reshape(weights.shape[1], rows * columns)
            core.product(shares, weights.T, image.reshape(channels, rows * columns), not step.first)
            if not step.last:
                continue
            sums = sum_room[: out.size].reshape(1, filters, height * width)
            core.fill(sums, 0)
            for r in range(vertical.taps):
                y0, y1, dy = _landing(vertical, step.start[0], first_pixels[0], rows, height, r)
                for s in range(horizontal.taps):
                    x0, x1, dx = _landing(horizontal, step.start[1], first_pixels[1], columns, width, s)
                    for o in range(filters):
                        source, target = shares[(o * vertical.taps + r) * horizontal.taps + s], sums[0, o]
                        for y in range(y0, y1):
                            corner = (y * vertical.stride + dy) * width + dx
                            for x in range(x0, x1):
                                target[np.uint64(corner + x * horizontal.stride)] += source[np.uint64(y * columns + x)]
            finish(out.reshape(sums.shape), sums, operands, 0, parameters)

    return spread_pixels


def _spreads(
    x: Array, weights: Array, stride: Any, padding: Any, output_padding: Any, dilation: Any, groups: int
) -> list[Spread]:
    if x.ndim != 4 or weights.ndim != 4:
        raise emu.EmuError(f"x is {x.shape} and weights {weights.shape}. Give them four axes each: NCHW and IOHW.")
    if whole(groups, "groups") < 1 or len(weights) % groups or len(weights) != x.shape[1] or 0 in weights.shape[2:]:
        raise emu.EmuError(
            f"weights {weights.shape} do not suit {x.shape[1]} channels with groups={groups}. "
            "Their first axis must be the channels, groups must divide it, and they need a tap."
        )
    steps, gaps = per_axis(stride, 2, "stride", 1), per_axis(dilation, 2, "dilation", 1)
    more, pads, found = per_axis(output_padding, 2, "output_padding", 0), pads_of(padding, 2), []
    for axis, (extent, taps) in enumerate(zip(x.shape[2:], weights.shape[2:], strict=True)):
        whole_length = (extent - 1) * steps[axis] + (taps - 1) * gaps[axis] + 1 + more[axis]
        if not extent or whole_length <= sum(pads[axis]):
            raise emu.EmuError(f"An axis of {extent:,} pixels with the padding {padding} leaves no output. Pad less.")
        found.append(Spread(taps, steps[axis], gaps[axis], pads[axis][0], whole_length - sum(pads[axis])))
    return found


def _output(x: Array, weights: Array, bias: Array | None, activation: str | None, **settings: Any) -> Any:
    vertical, horizontal = _spreads(x, weights, **settings)
    filters = weights.shape[1] * settings["groups"]
    require_bias(bias, filters)
    return (len(x), filters, vertical.outputs, horizontal.outputs), result_dtype(x, weights, activation, bias=bias)


def _expected(x: Array, weights: Array, bias: Array | None, activation: str | None, **settings: Any) -> Array:
    spreads, groups = _spreads(x, weights, **settings), settings["groups"]
    images = x.reshape(len(x), groups, len(weights) // groups, math.prod(x.shape[2:]))
    filters = weights.reshape(groups, len(weights) // groups, *weights.shape[1:])
    total = np.zeros((len(x), groups * weights.shape[1], *(each.outputs for each in spreads)), x.dtype)
    for tap in np.ndindex(weights.shape[2:]):
        shares = exact_product(filters[(..., *tap)].mT, images).reshape(*total.shape[:2], *x.shape[2:])
        ys, xs = (
            np.arange(extent) * each.stride + at * each.dilation - each.before
            for extent, at, each in zip(x.shape[2:], tap, spreads, strict=True)
        )
        rows, columns = (ys >= 0) & (ys < total.shape[2]), (xs >= 0) & (xs < total.shape[3])
        total[:, :, ys[rows, None], xs[columns]] += shares[:, :, rows][..., columns]
    return expected_result(total, by_filter(bias), activation=activation)


def _tolerance(expected: Array, x: Array, weights: Array, bias: Array | None, groups: int, activation: Any) -> Any:
    largest = np.abs(widened(x)).max(initial=0, where=np.isfinite(x))
    magnitude = largest * np.abs(widened(weights)).sum((0, 2, 3)).max(initial=0)
    terms = len(weights) // groups * math.prod(weights.shape[2:])
    return result_tolerance(expected, terms, magnitude, bias, activation=activation)


def _example(groups: int, shape: tuple[int, ...] = (1, 32, 28, 28)) -> dict[str, Any]:
    channels = shape[1] if len(shape) > 1 else 1
    return {"x": shape, "weights": (channels, channels // max(groups, 1), 2, 2)}


def _node(
    job: emu.Job, x: Any, weights: Any, bias: Any = None, *, auto_pad: str, group: int, pads: Any = None,
    strides: Any = 1, dilations: Any = 1, output_padding: Any = 0, output_shape: Any = None, kernel_shape: Any = None,
) -> Any:  # fmt: skip
    require_images(x, weights, kernel_shape, "conv_transpose")
    rank = x.ndim - 2
    steps, gaps = np.array(per_axis(strides, rank, "strides", 1)), np.array(per_axis(dilations, rank, "dilations", 1))
    more = np.array(per_axis(output_padding, rank, "output_padding", 0))
    before, after = np.array(pads_of(pads if pads and auto_pad == "NOTSET" else 0, rank)).T
    if output_shape or auto_pad.startswith("SAME"):
        wanted = output_shape[-rank:] if output_shape else steps * x.shape[2:]
        surplus = (np.array(x.shape[2:]) - 1) * steps + (np.array(weights.shape[2:]) - 1) * gaps + 1 + more - wanted
        more, surplus = more + np.maximum(-surplus, 0), np.maximum(surplus, 0)
        before = surplus // 2 if auto_pad == "SAME_UPPER" else surplus - surplus // 2
        after = surplus - before
    if rank == 1:  # an image of one row
        x, weights = x[:, :, None], weights[:, :, None]
        steps, gaps = np.insert(steps, 0, 1), np.insert(gaps, 0, 1)
        more, before, after = (np.insert(each, 0, 0) for each in (more, before, after))
    padding = before.tolist() + after.tolist()
    result = conv_transpose(job, x, weights, bias, steps.tolist(), padding, more.tolist(), gaps.tolist(), group)
    return result[:, :, 0] if rank == 1 else result


@emu.operator(
    inputs=["x", "weights", "bias"],
    reference=in_high_precision(_expected, _output),
    output=_output,
    tolerance=_tolerance,
    kinds="ifc",
    example=_example,
    onnx={"ConvTranspose": _node},
    host_checks=(),
)
def conv_transpose(
    job: emu.Job,
    x: Array,
    weights: Array,
    bias: Array | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    activation: str | None = None,
) -> Array:
    """The transpose of conv2d, with IOHW weights, plus a bias, and then the activation. Integers give int32."""
    out, sums = job.output(), sum_dtype(x.dtype)
    vertical, horizontal = spreads = _spreads(x, weights, stride, padding, output_padding, dilation, groups)
    channels, filters = len(weights) // groups, weights.shape[1]
    epilogue = plain_epilogue(None if bias is None else bias.reshape(groups, filters), activation=activation)
    strides = f"{vertical.stride}*y+p {horizontal.stride}*x+q"
    inputs = [
        "(y x)",  # the absent operand sets the axes' order
        f"(n g c) y+u+{vertical.reach.start} x+v+{horizontal.reach.start}",
        *("g o" for _ in epilogue.operands),
        "(g c) (o r s)",
    ]
    spec = f"{', '.join(inputs)} -> (n g o) {strides}, (o r s y+u x+v), (o {strides})"
    images = x.reshape(len(x), groups, channels, *x.shape[2:])
    taps = weights.reshape(groups, channels, *weights.shape[1:])
    results = out.reshape(len(x), groups, filters, *out.shape[2:])
    operands = None, images, *epilogue.operands, taps, results, sums, sums
    uncut = {"p": vertical.stride, "u": len(vertical.reach), "r": vertical.taps}
    uncut |= {"q": horizontal.stride, "v": len(horizontal.reach), "s": horizontal.taps}
    height, width = (-(-each.outputs // each.stride) for each in spreads)
    extents = uncut | {"y": height, "x": width}
    choices = {
        "o": even_cuts(filters),
        "y": even_cuts(height, None, 1),
        "x": even_cuts(width),
        "c": even_cuts(channels),
    }
    work = product_work(job, x.dtype, "o r s", "y x", "c")
    work["o r s y"] = Estimator(job.chip, len(job.cores)).compute_cycles(loop=1)
    for halo, others in (("u", "x"), ("v", "y")):  # the pixels around a block are multiplied again for it
        work[f"o r s c {halo} {others}"] = work["o r s y x c"] * (1 - 1 / uncut[halo])
    choices |= {name: (size,) for name, size in uncut.items()}
    sizes = quickest_blocks(job, spec, *operands, choices=choices, work=work, extents=extents).sizes
    job.phase(
        _kernel(finishing_kernel(epilogue.compiled(sums)), len(epilogue.operands)),
        job.blocks(spec, *operands, sizes=sizes | {"n": 1, "g": 1}, extents=extents),
        *spreads,
        (vertical.reach.start, horizontal.reach.start),
        epilogue.parameters,
    )
    return out
