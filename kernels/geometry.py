"""A window that slides along an axis, which convolution and pooling share."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import emu
from emu.library import whole


class Window(NamedTuple):
    """Output `y` at tap `r` reads the input at `y * stride + r * dilation - before`."""

    extent: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int
    outputs: int

    def spec(self, output: str, tap: str) -> str:
        """As a block specification writes it."""
        return f"{self.stride}*{output}+{self.dilation}*{tap}-{self.before}"

    def reach(self, outputs: int, taps: int) -> int:
        """The most input that so many need."""
        return min((outputs - 1) * self.stride + (taps - 1) * self.dilation + 1, self.extent)

    def trimmed(self) -> Window:
        """Without the taps at either end that read only padding for all outputs."""
        first = max(-(((self.outputs - 1) * self.stride - self.before) // self.dilation), 0)
        stop = min((self.extent - 1 + self.before) // self.dilation + 1, self.taps)
        first = min(first, self.taps - 1)
        return self._replace(taps=max(stop - first, 1), before=self.before - first * self.dilation)


NO_WINDOW = Window(1, 1, 1, 1, 0, 0, 1)


def _members(value: Any) -> Any:
    return value if isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0 else [value]


def per_axis(value: Any, rank: int, name: str, least: int) -> list[int]:
    values = [whole(each, name) for each in _members(value)]
    if len(values) not in (1, rank) or min(values) < least:
        raise emu.EmuError(f"{name} is {value}. Give one number or {rank}, each at least {least}.")
    return values * (rank // len(values))


def pads_of(padding: Any, rank: int) -> list[tuple[int, int]]:
    """Before and after each axis, from one number, one for each axis, or as in ONNX all before and then all after."""
    if len(_members(padding)) == 2 * rank:
        pads = per_axis(padding, 2 * rank, "padding", 0)
        return list(zip(pads[:rank], pads[rank:], strict=True))
    return [(each, each) for each in per_axis(padding, rank, "padding", 0)]


def windows_of(
    extents: Sequence[int], window: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool = False
) -> list[Window]:
    rank, found = len(extents), []
    settings = (
        per_axis(value, rank, name, 1)
        for name, value in (("window", window), ("stride", stride), ("dilation", dilation))
    )
    for extent, taps, step, gap, (before, after) in zip(extents, *settings, pads_of(padding, rank), strict=True):
        spare = extent + before + after - (taps - 1) * gap - 1
        outputs = spare // step + 1
        if ceil_mode and spare % step and outputs * step < extent + before:  # one more starts inside, and overhangs
            outputs += 1
        if outputs < 1:
            raise emu.EmuError(
                f"The window spans {(taps - 1) * gap + 1:,} elements, the padded input {extent + before + after:,}. "
                "Pad more, or use a smaller window."
            )
        found.append(Window(extent, taps, step, gap, before, after, outputs))
    return found


def onnx_padding(
    extents: Sequence[int], window: Any, stride: Any, dilation: Any, auto_pad: str, pads: Any
) -> tuple[int, ...]:
    """Before each axis, and then after each."""
    rank = len(extents)
    if auto_pad in ("NOTSET", "VALID"):
        return tuple(pads) if pads and auto_pad == "NOTSET" else (0,) * 2 * rank
    if auto_pad not in ("SAME_UPPER", "SAME_LOWER"):
        raise emu.EmuError(f"auto_pad is {auto_pad!r}. Use NOTSET, VALID, SAME_UPPER or SAME_LOWER.")
    settings = zip(
        extents, window, per_axis(stride, rank, "strides", 1), per_axis(dilation, rank, "dilations", 1), strict=True
    )
    totals = [
        max((extent - 1) // step * step + (taps - 1) * gap + 1 - extent, 0) for extent, taps, step, gap in settings
    ]
    before = [(total + (auto_pad == "SAME_LOWER")) // 2 for total in totals]
    return (*before, *(total - first for total, first in zip(totals, before, strict=True)))


@emu.kernel
def outputs_inside(window: Window, first_output: int, outputs: int, first_tap: int, tap: int) -> tuple[int, int, int]:
    """The range of a block's outputs that read no padding at a tap, and the index at which output 0 would read.

    That index is in the input's block, which holds no padding.
    """
    corner = first_output * window.stride + first_tap * window.dilation - window.before
    index = corner + tap * window.dilation
    stop = max(min((window.extent - 1 - index) // window.stride + 1, outputs), 0)
    return min(max(-(index // window.stride), 0), stop), stop, index - max(corner, 0)


def taps_of(x: NDArray[Any], geometry: Sequence[Window], fill: Any) -> Iterator[tuple[tuple[int, ...], NDArray[Any]]]:
    """For a reference: each tap, and what all outputs read there."""
    lead = x.ndim - len(geometry)
    padded = np.pad(x, [(0, 0)] * lead + [(0, 1)] * len(geometry), constant_values=fill)  # all padding is that one
    for tap in itertools.product(*(range(each.taps) for each in geometry)):
        read = padded
        for axis, (at, each) in enumerate(zip(tap, geometry, strict=True), lead):
            indices = np.arange(each.outputs) * each.stride + at * each.dilation - each.before
            read = read.take(np.where((indices >= 0) & (indices < each.extent), indices, each.extent), axis)
        yield tap, read
