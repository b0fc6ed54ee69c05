"""The largest or the mean of each window, over the last one, two or three axes."""

from __future__ import annotations

import functools
import math
from bisect import bisect_left
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emu
from emu.library import in_high_precision, summing, widened, working_dtype
from emu.library.primitives import carry_sums, levels_for
from emu.math import divide, get, maximum, put
from kernels.arithmetic import expected_quotient
from kernels.geometry import NO_WINDOW, Window, onnx_padding, outputs_inside, taps_of, windows_of
from kernels.reductions import mean_dtype

_WHOLE_BYTES = 32 * 1024
"""A window, or a window of whole rows, that is no larger than this is never cut."""


_MOST_TAPS = 2**20
"""Of a window that is far larger than its input. Each tap takes a pass over the outputs."""


@emu.kernel
def _taps_inside(window: Window, output: int) -> int:
    corner = output * window.stride - window.before
    first, stop = -(corner // window.dilation), (window.extent - 1 - corner) // window.dilation + 1
    return max(min(stop, window.taps) - max(first, 0), 0)


def _counted(geometry: list[Window], count_padding: bool) -> list[Window]:
    """The windows as a mean counts them: the padding may be part of the input."""
    if not count_padding:
        return geometry
    return [each._replace(extent=each.extent + each.before + each.after, before=0, after=0) for each in geometry]


def _trimmed(geometry: list[Window]) -> list[Window]:
    trimmed = [each.trimmed() for each in geometry]
    taps, plane = math.prod(each.taps for each in trimmed), math.prod(each.extent for each in trimmed)
    if taps > max(_MOST_TAPS, 8 * plane):
        raise emu.EmuError(f"The window has {taps:,} taps, for an input of {plane:,}. Use a smaller one, and pad less.")
    return trimmed


@functools.cache
def _kernel(is_mean: bool) -> Any:
    @emu.kernel
    def pool(
        core: emu.Core, blocks: Any, geometry: tuple[Window, ...], counted: tuple[Window, ...], initial: Any, one: Any
    ) -> None:
        """Each tap is applied to all of a block's outputs. `counted` has the windows whose taps a mean counts."""
        depthwards, vertical, horizontal = geometry
        taps_done = 0
        for step, _, x, out, levels in core.blocks(blocks):
            start, size, totals = step.start, step.size, levels[0].reshape(out.shape)
            if step.first:
                core.fill(levels, initial)
                taps_done = 0
            for q in range(size[3]):
                z0, z1, dz = outputs_inside(depthwards, start[0], size[0], start[3], q)
                for r in range(size[4]):
                    y0, y1, dy = outputs_inside(vertical, start[1], size[1], start[4], r)
                    for s in range(size[5]):
                        x0, x1, dx = outputs_inside(horizontal, start[2], size[2], start[5], s)
                        for plane in range(len(x)):
                            for z in range(z0, z1):
                                for y in range(y0, y1):
                                    row = x[plane, z * depthwards.stride + dz, y * vertical.stride + dy]
                                    sums = totals[plane, z, y, x0:x1]
                                    for i in range(sums.size):
                                        value = get(row, np.uint64((x0 + i) * horizontal.stride + dx))
                                        sums[i] = sums[i] + value if is_mean else _larger(sums[i], value)
                        taps_done += 1
                        if is_mean:
                            carry_sums(levels, taps_done, initial)
            if step.last and is_mean:
                carry_sums(levels, 0, initial)
                _divide(out, levels[-1].reshape(out.shape), counted, start, one)
            elif step.last:
                core.copy(out, totals)

    return pool


@emu.kernel
def _divide(
    out: NDArray[Any], totals: NDArray[Any], counted: tuple[Window, ...], start: NDArray[Any], one: Any
) -> None:
    kind = type(one)
    for z in range(out.shape[1]):
        for y in range(out.shape[2]):
            rows = kind(_taps_inside(counted[0], start[0] + z)) * kind(_taps_inside(counted[1], start[1] + y))
            for i in range(out.shape[3]):
                count = rows * kind(_taps_inside(counted[2], start[2] + i))
                for plane in range(len(out)):
                    put(out[plane, z, y], i, divide(totals[plane, z, y, i], count))


@emu.kernel
def _larger(a: Any, b: Any) -> Any:
    return maximum(a.real, b.real)  # so that the mean's kernel compiles for complex numbers


def _geometry(x: NDArray[Any], window: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool) -> list[Window]:
    rank = len(window) if np.ndim(window) else x.ndim - 2 if x.ndim > 2 else x.ndim
    if not 1 <= rank <= min(x.ndim, 3):
        raise emu.EmuError(
            f"The window {window} does not suit the shape {x.shape}. Pool over its last one to three axes."
        )
    return windows_of(x.shape[-rank:], window, window if stride is None else stride, padding, dilation, ceil_mode)


def _output(x: NDArray[Any], count_padding: bool = False, **settings: Any) -> Any:
    geometry = _geometry(x, **settings)
    return (*x.shape[: -len(geometry)], *(each.outputs for each in geometry)), x.dtype


def _pool(job: emu.Job, x: NDArray[Any], geometry: list[Window], is_mean: bool, with_padding: bool) -> NDArray[Any]:
    out, planes = job.output(), math.prod(x.shape[: -len(geometry)])
    geometry = [*[NO_WINDOW] * (3 - len(geometry)), *geometry]
    counted, geometry = _counted(geometry, with_padding), _trimmed(geometry)
    dtype = working_dtype(np.dtype(mean_dtype(x.dtype)) if is_mean else x.dtype)
    taps = dict(zip("qrs", (each.taps for each in geometry), strict=True))
    levels = {"level": levels_for(math.prod(taps.values())) if is_mean and dtype.kind in "fc" else 1}
    indices = [each.spec(*names) for each, names in zip(geometry, ("zq", "yr", "xs"), strict=True)]
    most = min(job.requested.tile_bytes or _WHOLE_BYTES, _WHOLE_BYTES) // x.itemsize
    reaches = [each.reach(1, each.taps) for each in geometry]
    sizes = levels | taps if math.prod(reaches) <= most else levels
    if math.prod(reaches[:2]) * geometry[2].extent <= most and geometry[2].before >= 0:
        # Whole rows join into one DMA, even if their last element is not read.
        indices[2], sizes = "w", sizes | {"w": max(geometry[2].extent, 1), "x": geometry[2].outputs}
    blocks = job.blocks(
        f"(z y x q r s), b {' '.join(indices)} -> b z y x, level (b z y x)",  # the absent operand sets the axes' order
        None,
        x.reshape(planes, *(each.extent for each in geometry)),
        out.reshape(planes, *(each.outputs for each in geometry)),
        dtype,
        sizes=sizes,
        extents=taps | levels,
    )
    one = np.finfo(dtype).dtype.type(1) if dtype.kind in "fc" else 1
    initial = dtype.type(0 if is_mean else _lowest(dtype))
    job.phase(_kernel(is_mean), blocks, tuple(geometry), tuple(counted), initial, one)
    return out


def _lowest(dtype: np.dtype[Any]) -> Any:
    return np.iinfo(dtype).min if dtype.kind == "i" else -np.inf


def _expected_max(x: NDArray[Any], **settings: Any) -> Any:
    reads = taps_of(x, _trimmed(_geometry(x, **settings)), _lowest(x.dtype))
    return functools.reduce(np.maximum, (read for _, read in reads))


def _expected_mean(x: NDArray[Any], count_padding: bool, **settings: Any) -> Any:
    geometry = _geometry(x, **settings)
    total = sum(read for _, read in taps_of(x, _trimmed(geometry), 0))
    counts = []
    for each in _counted(geometry, count_padding):
        corners = range(-each.before, each.outputs * each.stride - each.before, each.stride)
        reads = (range(corner, corner + each.taps * each.dilation, each.dilation) for corner in corners)
        counts.append(np.array([bisect_left(read, each.extent) - bisect_left(read, 0) for read in reads], x.real.dtype))
    return expected_quotient(total, functools.reduce(np.multiply.outer, counts))


def _mean_tolerance(expected: NDArray[Any], x: NDArray[Any], count_padding: bool, **settings: Any) -> Any:
    taps = math.prod(min(each.taps, each.extent) for each in _geometry(x, **settings))
    return summing(expected, taps, np.abs(widened(x)))


def _example(shape: tuple[int, ...] = (1, 64, 56, 56)) -> dict[str, Any]:
    return {"x": shape}


def _node(
    job: emu.Job, x: Any, *, operator: Any, kernel_shape: Any, auto_pad: str, pads: Any = None, strides: Any = 1,
    dilations: Any = 1, ceil_mode: int = 0, count_include_pad: int = 0, storage_order: int = 0,
) -> Any:  # fmt: skip
    """`storage_order` concerns only MaxPool's second output, which this does not give."""
    padding = onnx_padding(x.shape[2:], kernel_shape, strides, dilations, auto_pad, pads)
    if count_include_pad and ceil_mode and not pads and auto_pad == "NOTSET":
        geometry = windows_of(x.shape[2:], kernel_shape, strides, padding, dilations, True)
        if any((each.outputs - 1) * each.stride + (each.taps - 1) * each.dilation >= each.extent for each in geometry):
            raise emu.EmuError(
                "With count_include_pad and ceil_mode but no pads, ONNX's reference counts what a window overhangs, "
                "and ONNX Runtime does not. Give pads, even of zeros: then neither does."
            )
    counting = {"count_padding": True} if count_include_pad else {}
    return operator(job, x, kernel_shape, strides, padding, dilations, bool(ceil_mode), **counting)


_SHARED: dict[str, Any] = {"inputs": ["x"], "output": _output, "example": _example, "example_parameters": {"window": 2}}


@emu.operator(
    reference=_expected_max,
    tolerance=lambda expected, x: 0,
    kinds="if",
    onnx={"MaxPool": _node},
    host_checks=(),
    **_SHARED,
)
def max_pool(
    job: emu.Job,
    x: NDArray[Any],
    window: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> NDArray[Any]:
    """The largest of each window. The stride is by default the window, and padding never wins."""
    return _pool(job, x, _geometry(x, window, stride, padding, dilation, ceil_mode), False, False)


@emu.operator(
    reference=in_high_precision(_expected_mean, _output),
    tolerance=_mean_tolerance,
    kinds="ifc",
    onnx={"AveragePool": _node},
    host_checks=(),
    **_SHARED,
)
def average_pool(
    job: emu.Job,
    x: NDArray[Any],
    window: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    count_padding: bool = False,
) -> NDArray[Any]:
    """The mean of each window, truncated for integers. Padding counts as zeros only with `count_padding`."""
    return _pool(job, x, _geometry(x, window, stride, padding, dilation, ceil_mode), True, count_padding)
