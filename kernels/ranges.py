"""Evenly spaced numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emu
from emu.library import CFunction, VendorCall, dtypes, rounding, whole, working_dtype
from emu.math import put


@emu.kernel
def count_up(core: emu.Core, blocks: Any, start: Any, step: Any, pinned: int, end: Any) -> None:
    """The element at `pinned` is `end` exactly."""
    for block, out in core.blocks(blocks):
        first = block.start[0]
        for i in range(out.size):
            put(out, i, start + type(step)(first + i) * step)
        if first <= pinned < first + out.size:
            put(out, pinned - first, end)


def _fill(job: emu.Job, start: Any, step: Any, pinned: int, end: Any) -> NDArray[Any]:
    out = job.output()
    kind = np.int64 if out.dtype.kind in "iu" else working_dtype(out.dtype).type
    job.phase(count_up, job.blocks("-> i", out), kind(start), kind(step), pinned, kind(end))
    return out


def _bounds(start: Any, stop: Any, step: Any, dtype: Any) -> tuple[Any, Any, int, np.dtype[Any]]:
    """The first, the step, how many, and their dtype."""
    start, stop = (0, start) if stop is None else (start, stop)
    numbers = [
        dtypes.scalar(value, np.dtype(np.float64), name)
        for name, value in (("start", start), ("stop", stop), ("step", step))
    ]
    if not step or not np.isfinite(numbers).all():
        raise emu.EmuError(
            f"It cannot count from {start} to {stop} by {step}. Use finite numbers, and a step that is not 0."
        )
    are_whole = all(isinstance(value, int | np.integer) for value in (start, stop, step))
    dtype, count = (
        dtypes.parse(dtype or ("int32" if are_whole else "fp32")),
        max(math.ceil((numbers[1] - numbers[0]) / numbers[2]), 0),
    )
    if dtype.kind not in "if":
        raise emu.EmuError(f"{dtypes.name_of(dtype)} has no order to count in. Use an integer or a float dtype.")
    for name, value in (("start", start), ("the last value", numbers[0] + max(count - 1, 0) * numbers[2])):
        dtypes.scalar(value, dtype, name)
    return numbers[0], whole(step, "step") if dtype.kind == "i" and step % 1 else numbers[2], count, dtype


def _expected_arange(start: Any, stop: Any, step: Any, dtype: Any) -> NDArray[Any]:
    first, step, count, dtype = _bounds(start, stop, step, dtype)
    return (first + np.arange(count) * step).astype(dtype)


def _tolerance(expected: NDArray[Any]) -> Any:
    return rounding(expected, scale=float(np.abs(expected).max(initial=0)))


@emu.operator(
    inputs=[],
    reference=lambda start, delta, length, dtype: (start + np.arange(length) * delta).astype(dtype),
    output=lambda length, dtype: (length, dtype),
)
def _counted_range(job: emu.Job, start: Any, delta: Any, length: int, dtype: Any) -> NDArray[Any]:
    return _fill(job, start, delta, -1, 0)


def _range_node(job: emu.Job, start: Any, limit: Any, delta: Any) -> Any:
    return arange(job, start.item(), limit.item(), delta.item(), start.dtype)


def _c_range(call: VendorCall, out: Any, start: Any, delta: Any, length: int) -> emu.Run:
    """start + i * delta, at the device address `out`. Integers wrap."""
    call.output("out", out, (call.within("length", length),))
    return call.run(variant=_counted_range, start=start, delta=delta, length=length, dtype=call.dtype)


@emu.operator(
    inputs=[],
    reference=_expected_arange,
    output=lambda **bounds: _bounds(**bounds)[2:],
    tolerance=_tolerance,
    kinds="if",
    example_parameters={"start": 100},
    c=[CFunction("range", "T *out, T start, T delta, int length", _c_range, "inferred", "i8 i16 i32 hp fp dp")],
    onnx={"Range": _range_node},
)
def arange(job: emu.Job, start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> NDArray[Any]:
    """From `start` up to `stop`, by `step`; or from 0 up to `start`. Whole numbers give int32, and others fp32."""
    return _fill(job, *_bounds(start, stop, step, dtype)[:2], -1, 0)


def _linspace_output(start: Any, stop: Any, num: int, dtype: Any) -> Any:
    dtype = dtypes.parse(dtype)
    if whole(num, "num") < 0 or dtype.kind not in "fc":
        raise emu.EmuError(
            f"num is {num} and dtype {dtypes.name_of(dtype)}. Use 0 or more, and a float or complex dtype."
        )
    dtypes.scalar(start, dtype, "start"), dtypes.scalar(stop, dtype, "stop")
    return num, dtype


def _c_linspace(call: VendorCall, out: Any, start: float, end: float, length: int) -> emu.Run:
    """From `start` to `end`, which is included, at the device address `out`."""
    call.output("out", out, (call.within("length", length),))
    return call.run(start=start, stop=end, num=length, dtype=call.dtype)


@emu.operator(
    inputs=[],
    reference=lambda start, stop, num, endpoint, dtype: np.linspace(
        1.0 * np.array(start).item(), np.array(stop).item(), num, endpoint
    ).astype(dtypes.parse(dtype)),
    output=_linspace_output,
    tolerance=_tolerance,
    kinds="fc",
    example_parameters={"start": -1, "stop": 1},
    c=[CFunction("linspace", "T *out, float start, float end, int length", _c_linspace, "inferred", "hp fp")],
)
def linspace(
    job: emu.Job, start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = "fp32"
) -> NDArray[Any]:
    """`num` evenly spaced numbers from `start` to `stop`, which is the last unless `endpoint` is false."""
    start, stop = np.array(start).item(), np.array(stop).item()
    return _fill(
        job, start, (stop - start) / max(num - bool(endpoint), 1), num - 1 if endpoint and num > 1 else -1, stop
    )
