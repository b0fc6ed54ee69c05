"""conv2d by `direct`: a filter's taps stay in registers, and slide over a plane that has its padding written out.

It suits groups of few channels, above all depthwise layers, where a product would be too shallow to pay for its loops.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import emu
from emu.library import Estimator, even_cuts, quickest_blocks, working_dtype
from emu.library.primitives import row_of_each
from emu.math import get, put
from kernels.geometry import NO_WINDOW, Window
from kernels.products.convolution import Convolution, Proposal
from kernels.products.epilogue import Array
from kernels.products.work import CALLS_PER_STEP, sum_dtype

_MOST_TRIPS = 8
"""A compiler writes out no longer loop."""
_MOST_POINTWISE_CHANNELS = 32
"""Their weights take half of the registers of the related core."""
_MOST_CHANNELS = 16
"""In a group, under a larger window. With more, a product is deep enough to win."""


def could_win(conv: Convolution) -> bool:
    channels, taps = conv.weights.shape[2], conv.weights.shape[3:]
    if conv.is_pointwise:
        return channels <= _MOST_POINTWISE_CHANNELS and channels // _rows_at_a_time(channels) <= _MOST_TRIPS
    return channels <= _MOST_CHANNELS and max(taps) <= _MOST_TRIPS


def _rows_at_a_time(tap_rows: int) -> int:
    """More rows than one loop can hold are shared between two, as evenly as their number divides."""
    if tap_rows <= _MOST_TRIPS:
        return tap_rows
    return min(
        (rows for rows in range(_MOST_TRIPS, 0, -1) if tap_rows % rows == 0), key=lambda n: max(n, tap_rows // n)
    )


def _channels_as_taps(conv: Convolution) -> Convolution:
    """A pointwise convolution as one of a single plane, with a row for each channel and a column for each pixel."""
    channels, plane = conv.weights.shape[2], conv.out.shape[3:]

    def flattened(array: Array) -> Array:
        return array.reshape(*array.shape[:3], 1, math.prod(array.shape[3:]))

    return conv._replace(
        image=conv.image.reshape(*conv.image.shape[:2], 1, channels, math.prod(plane)),
        weights=conv.weights.reshape(*conv.weights.shape[:2], 1, channels, 1),
        out=flattened(conv.out),
        vertical=NO_WINDOW._replace(extent=channels, taps=channels),
        horizontal=NO_WINDOW._replace(extent=math.prod(plane), outputs=math.prod(plane)),
        epilogue=conv.epilogue._replace(operands=tuple(map(flattened, conv.epilogue.operands))),
    )


@functools.cache
def _window_sum(tap_rows: int, tap_columns: int, stride: int, dilation: int) -> Callable[..., Any]:
    """As on the chip, there is a routine for each shape of window."""
    rows = _rows_at_a_time(tap_rows)

    @emu.kernel
    def window_sum(total: Any, plane: Array, taps: Array, top: int, row_gap: int, x: int) -> Any:
        for band in range(tap_rows // rows):
            for row in range(rows):
                r = band * rows + row
                for s in range(tap_columns):
                    sample = plane[np.uint64(top + r * row_gap), np.uint64(x * stride + s * dilation)]
                    total = type(total)(total + get(taps, r * tap_columns + s) * sample)
        return total

    return window_sum


@emu.kernel
def _copy_inside(plane: Array, image: Array, top: int, left: int) -> None:
    width = min(image.shape[1], plane.shape[1] - left)
    for y in range(len(image)):
        target, source = plane[top + y], image[y]
        for x in range(width):
            target[np.uint64(left + x)] = get(source, x)


@functools.cache
def _kernel(window_sum: Callable[..., Any], result: Callable[..., Any], operand_count: int, is_depthwise: bool) -> Any:
    rest = 3 + operand_count

    @emu.kernel
    def convolve_directly(
        core: emu.Core, blocks: Any, vertical: Window, horizontal: Window, pad_value: Any, finishes: bool,
        parameters: tuple[Any, ...],
    ) -> None:  # fmt: skip
        """The channels before a group's last add to `sums`. The last one's loop also holds the epilogue."""
        for found in core.blocks(blocks):
            step, image, operands = found[0], found[2], found[3:rest]
            weights, plane, out, sums = found[rest:]
            height, width, last, zero = step.size[0], step.size[1], image.shape[1] - 1, sums.dtype.type(0)
            top = max(vertical.before - step.start[0] * vertical.stride, 0)
            left = max(horizontal.before - step.start[1] * horizontal.stride, 0)
            core.fill(plane, pad_value)
            for group in range(len(out)):
                for channel in range(last + 1):
                    _copy_inside(plane, image[group, channel], top, left)
                    for o in range(out.shape[1]):
                        taps, results = weights[group, o, channel], out[group, o]
                        rows = row_of_each(operands, (group, o))
                        if is_depthwise or channel == last:
                            for y in range(height):
                                for x in range(width):
                                    i = np.uint64(y * width + x)
                                    total = zero if is_depthwise else sums[o, i]
                                    total = window_sum(total, plane, taps, y * vertical.stride, vertical.dilation, x)
                                    put(results, i, result(total, rows, i, parameters))
                        else:
                            for y in range(height):
                                for x in range(width):
                                    i = np.uint64(y * width + x)
                                    total = sums[o, i] if channel else zero
                                    sums[o, i] = window_sum(
                                        total, plane, taps, y * vertical.stride, vertical.dilation, x
                                    )

    return convolve_directly


def propose(job: emu.Job, conv: Convolution, filters: int | None, rows: int | None, channels: int | None) -> Proposal:
    """A block has all of a group's channels, so the knob `channels` sets how many groups make up that many."""
    if conv.is_pointwise and could_win(conv):
        conv = _channels_as_taps(conv)
    vertical, horizontal, sums = conv.vertical, conv.horizontal, sum_dtype(conv.image.dtype)
    groups, group_filters, group_channels = conv.weights.shape[:3]
    is_depthwise, plane = group_channels == 1, working_dtype(conv.image.dtype)
    operands = *conv.inputs, conv.weights, plane, conv.out, sums
    window_sum = _window_sum(vertical.taps, horizontal.taps, horizontal.stride, horizontal.dilation)
    kernel = _kernel(window_sum, conv.epilogue.compiled(sums), len(conv.epilogue.operands), is_depthwise)
    padded = " ".join(each._replace(before=0).spec(*names) for each, names in ((vertical, "yr"), (horizontal, "xs")))
    choices = {
        "g": even_cuts(groups, channels and -(-channels // group_channels), 1),
        "o": even_cuts(group_filters, filters, 1),
        "y": even_cuts(vertical.outputs, rows, 1),
        "c": (group_channels,),
        "r": (vertical.taps,),
        "s": (horizontal.taps,),
    }
    proposals = []
    for whole_rows in (True, False):
        partial_sums = "() ()" if is_depthwise else "o (y x)"
        spec = f"{conv.input_entries(whole_rows)}, g o c (r s) -> {padded}, (n g) o (y x), {partial_sums}"
        widths = conv.whole_rows if whole_rows else {"x": even_cuts(horizontal.outputs)}
        choice = quickest_blocks(job, spec, *operands, choices={**choices, **widths}, work=_work(job, conv))
        proposals.append(Proposal(choice.cycles, kernel, spec, operands, choice.sizes, (vertical, horizontal)))
    return min(proposals, key=lambda proposal: proposal.cycles)


def _work(job: emu.Job, conv: Convolution) -> dict[str, float]:
    estimator, dtype = Estimator(job.chip, len(job.cores)), working_dtype(conv.image.dtype)
    taps, sum_bytes = conv.vertical.taps * conv.horizontal.taps, sum_dtype(dtype).itemsize
    products = taps * (4 if dtype.kind == "c" else 1)
    window = estimator.compute_cycles(
        dtype, multiply=products, reread_bytes=taps * dtype.itemsize, read_bytes=sum_bytes, written_bytes=sum_bytes
    )
    copying = estimator.copy_cycles(dtype.itemsize * conv.vertical.stride * conv.horizontal.stride)
    row = estimator.compute_cycles(loop_lane_bytes=sum_bytes)
    return {
        "g c o y x": window,
        "g c o y": row,
        "g c o": estimator.compute_cycles(loop=2),
        "g c y x": copying,
        "g c r x": copying / conv.vertical.stride,
        "g c y": row * conv.vertical.stride,
        "y x": copying,
        "r x": copying / conv.vertical.stride,
        "": estimator.compute_cycles(call=CALLS_PER_STEP),
    }
