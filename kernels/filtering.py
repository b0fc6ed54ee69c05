"""fir, the finite impulse response filter. A step applies a block of taps to a block of samples and its halo."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emu
from emu.library import in_high_precision, summing, widened, working_dtype
from emu.math import get
from kernels.reductions import sum_dtype

_MOST_TAP_BYTES = 16 * 1024
"""A filter that is no longer than this stays in L2 whole."""
_STRIP = 1024
"""This many outputs are finished with all of a block's taps before the next are begun."""


@emu.kernel
def filter_blocks(core: emu.Core, blocks: Any, rounds: bool) -> None:
    """The sums are the output's own block. For fp16 they are a block of fp32, which it `rounds` at the end."""
    for found in core.blocks(blocks):
        (step, x, taps, out), sums = found[:4], found[-1]
        if step.first:
            core.fill(sums, 0)
        last = taps.size - 1
        for row in range(len(x)):
            for first in range(0, sums.shape[1], _STRIP):
                line = sums[row, first : first + _STRIP]
                for t in range(0, last - 2, 4):  # four taps for each load and store of a sum
                    samples = x[row, first + t :]
                    a, b = get(taps, last - t), get(taps, last - t - 1)
                    c, d = get(taps, last - t - 2), get(taps, last - t - 3)
                    for i in range(line.size):
                        first_pair = a * get(samples, i) + b * get(samples, i + 1)
                        second_pair = c * get(samples, i + 2) + d * get(samples, i + 3)
                        line[i] += first_pair + second_pair
                for t in range(taps.size // 4 * 4, taps.size):
                    samples, a = x[row, first + t :], get(taps, last - t)
                    for i in range(line.size):
                        line[i] += a * get(samples, i)
        if step.last and rounds:
            core.copy(out, sums)


def _output(x: NDArray[Any], taps: NDArray[Any]) -> Any:
    if not x.ndim or taps.ndim != 1 or not taps.size or not x.shape[-1] or (x.ndim > 1 and taps.size > x.shape[-1]):
        raise emu.EmuError(
            f"x has the shape {x.shape} and taps {taps.shape}. Give one axis of taps, and neither may be empty; "
            "several rows must each be as long as the taps."
        )
    return (*x.shape[:-1], abs(x.shape[-1] - taps.size) + 1), sum_dtype(np.result_type(x, taps))


def _expected(x: NDArray[Any], taps: NDArray[Any]) -> Any:
    rows = [np.convolve(row, taps, "valid") for row in x.reshape(-1, x.shape[-1])]
    return np.reshape(rows, _output(x, taps)[0])


def _tolerance(expected: NDArray[Any], x: NDArray[Any], taps: NDArray[Any]) -> Any:
    largest = np.abs(widened(x)).max(initial=0, where=np.isfinite(x))
    return summing(expected, taps.size, largest * np.abs(widened(taps)).sum())


@emu.operator(
    inputs=["x", "taps"],
    reference=in_high_precision(_expected, _output),
    output=_output,
    tolerance=_tolerance,
    kinds="ifc",
    example=lambda shape=(1 << 18,): {"x": shape, "taps": (min((32, *shape[-1:])),)},
)
def fir(job: emu.Job, x: NDArray[Any], taps: NDArray[Any]) -> NDArray[Any]:
    """np.convolve(x, taps, "valid") along the last axis. Integers give int32."""
    out = job.output()
    if taps.size > x.shape[-1]:  # as in NumPy, the shorter of the two is the filter
        x, taps = taps, x
    rows, rounds = math.prod(x.shape[:-1]), out.dtype == np.float16
    spec = f"b i+t, {taps.size - 1}-t -> b i"
    operands: list[Any] = [x.reshape(rows, x.shape[-1]), taps, out.reshape(rows, out.shape[-1])]
    if rounds:
        spec += ", b i"
        operands.append(working_dtype(out.dtype))
    most_taps = min(job.requested.tile_bytes or _MOST_TAP_BYTES, _MOST_TAP_BYTES) // taps.itemsize
    block_taps = taps.size if taps.size <= most_taps else max(most_taps // 2, 1)
    job.phase(filter_blocks, job.blocks(spec, *operands, sizes={"t": block_taps}, extents={"t": taps.size}), rounds)
    return out
