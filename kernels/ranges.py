"""Evenly spaced numbers."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import emu
from emu.library import CFunction, VendorCall, dtypes, rounding, whole, working_dtype
from emu.math import put


class _Range(NamedTuple):
    start: Any
    step: Any
    length: int
    dtype: np.dtype[Any]


@emu.kernel
def count_up(core: emu.Core, blocks: Any, start: Any, step: Any, end_index: int, end: Any) -> None:
    """The element at `end_index`, unless that is -1, is `end` exactly."""
    for block, out in core.blocks(blocks):
        first = block.start[0]
        for i in range(out.size):
            put(out, i, start + type(step)(first + i) * step)
        if first <= end_index < first + out.size:
            put(out, end_index - first, end)


def _fill(job: emu.Job, start: Any, step: Any, end: Any = None) -> NDArray[Any]:
    """Makes the job's output. If `end` is given, it is the last element, whatever the steps round to."""
    out = job.output()
    kind = np.int64 if out.dtype.kind in "iu" else working_dtype(out.dtype).type
    end_index, end = (-1, 0) if end is None else (out.size - 1, end)
    job.phase(count_up, job.blocks("-> i", out), kind(start), kind(step), end_index, kind(end))
    return out


def _range_of(start: Any, stop: Any, step: Any, dtype: Any) -> _Range:
    """Checks the arguments of arange, and works out what they ask for."""
    if stop is None:
        start, stop = 0, start
    first = dtypes.scalar(start, np.dtype(np.float64), "start")
    limit = dtypes.scalar(stop, np.dtype(np.float64), "stop")
    delta = dtypes.scalar(step, np.dtype(np.float64), "step")
    if not step or not np.isfinite([first, limit, delta]).all():
        raise emu.EmuError(
            f"It cannot count from {start} to {stop} by {step}. Use finite numbers, and a step that is not 0."
        )
    are_whole = all(isinstance(value, int | np.integer) for value in (start, stop, step))
    dtype = dtypes.parse(dtype or ("int32" if are_whole else "fp32"))
    length = max(math.ceil((limit - first) / delta), 0)
    if dtype.kind not in "if":
        raise emu.EmuError(f"{dtypes.name_of(dtype)} has no order to count in. Use an integer or a float dtype.")
    dtypes.scalar(start, dtype, "start")
    dtypes.scalar(first + max(length - 1, 0) * delta, dtype, "the last value")
    if dtype.kind == "i" and step % 1:
        whole(step, "step")  # which refuses it
    return _Range(first, delta, length, dtype)


def _expected_range(start: Any, step: Any, length: int, dtype: Any) -> NDArray[Any]:
    return (start + np.arange(length) * step).astype(dtype)


def _arange_output(**arguments: Any) -> Any:
    asked = _range_of(**arguments)
    return asked.length, asked.dtype


def _tolerance(expected: NDArray[Any]) -> Any:
    return rounding(expected, scale=float(np.abs(expected).max(initial=0)))


@emu.operator(
    inputs=[],
    reference=lambda start, delta, length, dtype: _expected_range(start, delta, length, dtype),
    output=lambda length, dtype: (length, dtype),
)
def _counted_range(job: emu.Job, start: Any, delta: Any, length: int, dtype: Any) -> NDArray[Any]:
    return _fill(job, start, delta)


def _range_node(job: emu.Job, start: Any, limit: Any, delta: Any) -> Any:
    return arange(job, start.item(), limit.item(), delta.item(), start.dtype)


def _c_range(call: VendorCall, out: Any, start: Any, delta: Any, length: int) -> emu.Run:
    """start + i * delta, at the device address `out`. Integers wrap."""
    call.output("out", out, (call.within("length", length),))
    return call.run(variant=_counted_range, start=start, delta=delta, length=length, dtype=call.dtype)


@emu.operator(
    inputs=[],
    reference=lambda start, stop, step, dtype: _expected_range(*_range_of(start, stop, step, dtype)),
    output=_arange_output,
    tolerance=_tolerance,
    kinds="if",
    example_parameters={"start": 100},
    c=[CFunction("range", "T *out, T start, T delta, int length", _c_range, "inferred", "i8 i16 i32 hp fp dp")],
    onnx={"Range": _range_node},
)
def arange(job: emu.Job, start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> NDArray[Any]:
    """From `start` up to `stop`, by `step`; or from 0 up to `start`. Whole numbers give int32, and others fp32."""
    asked = _range_of(start, stop, step, dtype)
    return _fill(job, asked.start, asked.step)


def _linspace_output(start: Any, stop: Any, num: int, dtype: Any) -> Any:
    dtype = dtypes.parse(dtype)
    if whole(num, "num") < 0 or dtype.kind not in "fc":
        raise emu.EmuError(
            f"num is {num} and dtype {dtypes.name_of(dtype)}. Use 0 or more, and a float or complex dtype."
        )
    dtypes.scalar(start, dtype, "start")
    dtypes.scalar(stop, dtype, "stop")
    return num, dtype


def _expected_linspace(start: Any, stop: Any, num: int, endpoint: bool, dtype: Any) -> NDArray[Any]:
    start, stop = np.array(start).item(), np.array(stop).item()
    return np.linspace(1.0 * start, stop, num, endpoint).astype(dtypes.parse(dtype))


def _c_linspace(call: VendorCall, out: Any, start: float, end: float, length: int) -> emu.Run:
    """From `start` to `end`, which is included, at the device address `out`."""
    call.output("out", out, (call.within("length", length),))
    return call.run(start=start, stop=end, num=length, dtype=call.dtype)


@emu.operator(
    inputs=[],
    reference=_expected_linspace,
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
    if endpoint and num > 1:
        return _fill(job, start, (stop - start) / (num - 1), end=stop)
    return _fill(job, start, (stop - start) / max(num, 1))
