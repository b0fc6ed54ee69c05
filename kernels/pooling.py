"""The largest or the mean of each window, over the last one, two or three axes."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emu
from emu.library import in_high_precision, summing, widened, working_dtype
from emu.math import divide, get, maximum, put
from kernels.arithmetic import expected_quotient
from kernels.geometry import NO_WINDOW, Window, onnx_padding, outputs_inside, taps_of, windows_of
from kernels.reductions import mean_dtype

_WHOLE_BYTES = 32 * 1024
"""A window, or a window of whole rows, that is no larger than this is never cut."""


@emu.kernel
def _covered(window: Window, output: int, with_padding: bool) -> int:
    """How many of a window's taps count for its mean."""
    index = output * window.stride - window.before
    first, stop = (-window.before, window.extent + window.after) if with_padding else (0, window.extent)
    return max(
        min((stop - 1 - index) // window.dilation + 1, window.taps) - max(-((index - first) // window.dilation), 0), 0
    )


@functools.cache
def _kernel(is_mean: bool) -> Any:
    @emu.kernel
    def pool(
        core: emu.Core, blocks: Any, geometry: tuple[Window, ...], initial: Any, one: Any, with_padding: bool
    ) -> None:
        deep, down, along = geometry
        for step, _, x, out, totals in core.blocks(blocks):
            start, size = step.start, step.size
            if step.first:
                core.fill(totals, initial)
            for tap in range(size[3] * size[4] * size[5]):
                z0, z1, dz = outputs_inside(deep, start[0], size[0], start[3], tap // (size[4] * size[5]))
                y0, y1, dy = outputs_inside(down, start[1], size[1], start[4], tap // size[5] % size[4])
                x0, x1, dx = outputs_inside(along, start[2], size[2], start[5], tap % size[5])
                for plane in range(len(x)):
                    for z in range(z0, z1):
                        for y in range(y0, y1):
                            row, sums = x[plane, z * deep.stride + dz, y * down.stride + dy], totals[plane, z, y, x0:x1]
                            for i in range(sums.size):
                                value = get(row, np.uint64((x0 + i) * along.stride + dx))
                                sums[i] = sums[i] + value if is_mean else _larger(sums[i], value)
            if step.last and not is_mean:
                core.copy(out, totals)
            for z in range(size[0] * (step.last and is_mean)):
                for y in range(size[1]):
                    rows = _covered(deep, start[0] + z, with_padding) * _covered(down, start[1] + y, with_padding)
                    for i in range(size[2]):
                        count = type(one)(rows * _covered(along, start[2] + i, with_padding))
                        for plane in range(len(x)):
                            put(out[plane, z, y], i, divide(totals[plane, z, y, i], count))

    return pool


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
    dtype = working_dtype(np.dtype(mean_dtype(x.dtype)) if is_mean else x.dtype)
    taps = dict(zip("qrs", (each.taps for each in geometry), strict=True))
    indices = [each.spec(*names) for each, names in zip(geometry, ("zq", "yr", "xs"), strict=True)]
    sizes: dict[str, Any] = {}
    most = min(job.requested.tile_bytes or _WHOLE_BYTES, _WHOLE_BYTES) // x.itemsize
    reaches = [each.reach(1, each.taps) for each in geometry]
    if math.prod(reaches) <= most:
        sizes |= taps
    if (
        math.prod(reaches[:2]) * geometry[2].extent <= most
    ):  # whole rows join into one DMA, even if the last is not read
        indices[2], sizes = "w", sizes | {"w": max(geometry[2].extent, 1), "x": geometry[2].outputs}
    blocks = job.blocks(
        f"(z y x q r s), b {' '.join(indices)} -> b z y x, b z y x",  # the absent operand sets the axes' order
        None,
        x.reshape(planes, *(each.extent for each in geometry)),
        out.reshape(planes, *(each.outputs for each in geometry)),
        dtype,
        sizes=sizes,
        extents=taps,
    )
    one = np.finfo(dtype).dtype.type(1) if dtype.kind in "fc" else 1
    initial = dtype.type(0 if is_mean else _lowest(dtype))
    job.phase(_kernel(is_mean), blocks, tuple(geometry), initial, one, bool(with_padding))
    return out


def _lowest(dtype: np.dtype[Any]) -> Any:
    return np.iinfo(dtype).min if dtype.kind == "i" else -np.inf


def _expected_max(x: NDArray[Any], **settings: Any) -> Any:
    return functools.reduce(np.maximum, (read for _, read in taps_of(x, _geometry(x, **settings), _lowest(x.dtype))))


def _expected_mean(x: NDArray[Any], count_padding: bool, **settings: Any) -> Any:
    geometry = _geometry(x, **settings)
    counted = [
        each._replace(extent=each.extent + each.before + each.after, before=0, after=0) if count_padding else each
        for each in geometry
    ]
    ones = np.ones([each.extent for each in counted], np.int64)
    reads: list[Any] = [[read for _, read in taps_of(array, own, 0)] for array, own in ((x, geometry), (ones, counted))]
    return expected_quotient(*map(sum, reads))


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


@emu.operator(reference=_expected_max, tolerance=lambda expected, x: 0, kinds="if", onnx={"MaxPool": _node}, **_SHARED)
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
    tolerance=lambda expected, x, window: summing(expected, math.prod(np.resize(window, 3)), np.abs(widened(x))),
    kinds="ifc",
    onnx={"AveragePool": _node},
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
