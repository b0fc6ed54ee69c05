"""quantise and dequantise: between real numbers and integers, with one scale or one for each channel."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

import emu
from emu.library import as_axis, map_elements, rounding, whole, working_dtype
from emu.math import maximum, minimum
from kernels.reductions import reduce_max, reduce_min

Array = NDArray[Any]


def _output_shape(x: Array, scale: Array, zero: Array) -> tuple[int, ...]:
    if scale.dtype.kind != "f" or zero.dtype.kind != "i":
        raise emu.EmuError(f"scale is {scale.dtype} and zero {zero.dtype}. Give a float and a signed integer.")
    for name, each in (("scale", scale), ("zero", zero)):
        if each.ndim > x.ndim or any(
            n not in (1, own) for n, own in zip(each.shape[::-1], x.shape[::-1], strict=False)
        ):
            raise emu.EmuError(f"{name} has the shape {each.shape}. Give one that broadcasts to x's, {x.shape}.")
    return x.shape


def _quantised_output(x: Array, scale: Array, zero: Array, bits: int) -> Any:
    if not 2 <= whole(bits, "bits") <= min(8 * zero.itemsize, 16):
        raise emu.EmuError(f"bits is {bits}. Use 2 to 16, and no more than the zero point's dtype has.")
    return _output_shape(x, scale, zero), zero.dtype


def _limits(bits: int) -> tuple[int, int]:
    return -(2 ** (bits - 1)), 2 ** (bits - 1) - 1


def _to_steps(x: Any, scale: Any, zero: Any, least: Any, most: Any) -> Any:
    return minimum(maximum(np.rint(x / scale) + type(least)(zero), least), most)


def _times_to_steps(x: Any, scale: Any, zero: Any, least: Any, most: Any) -> Any:
    return minimum(maximum(np.rint(x * scale) + type(least)(zero), least), most)


def _expected_steps(x: Array, scale: Array, zero: Array, bits: int, multiplies: bool) -> Array:
    """The quotient is rounded as the chip's is, since that decides a tie."""
    quotient = (np.multiply if multiplies else np.divide)(x, scale, dtype=working_dtype(np.result_type(x, scale)))
    return np.asarray(np.nan_to_num(np.clip(np.rint(quotient) + zero, *_limits(bits))), zero.dtype)


def _along(axis: int, x: Array, *vectors: Array) -> list[Array]:
    """A node's scale and zero point, shaped to broadcast."""
    if all(each.size == 1 for each in vectors):
        return [each.reshape(()) for each in vectors]
    return [each.reshape(-1, *[1] * (x.ndim - 1 - as_axis(axis, x.ndim))) for each in vectors]


def _quantise_node(
    job: emu.Job, x: Array, scale: Array, zero: Array, *, axis: int = 1, output_bits: int = 8, output_dtype: int = 0,
    saturate: int = 1, multiplies: bool = False,
) -> Array:  # fmt: skip
    """`output_dtype` has decided the zero point's dtype already, and `saturate` concerns only 8-bit floats."""
    return quantise(job, x, *_along(axis, x, scale, zero), bits=output_bits, multiplies=multiplies)


def _dynamic_node(job: emu.Job, x: Array) -> tuple[Array, Array, Array]:
    """The cores find the range. The few operations that make a scale of it are left to the host."""
    least, most = (extreme(job, x) if x.size else np.float32(0) for extreme in (reduce_min, reduce_max))
    least, most = np.minimum(least, 0), np.maximum(most, 0)
    scale = np.array((most - least) / 255 if most > least else 1, np.float32)
    unsigned_zero = np.nan_to_num(np.clip(np.rint(-least / scale), 0, 255))
    zero = np.array(unsigned_zero - 128, np.int8 if "int8" in job.chip.dtypes else np.int16)
    return quantise(job, x, scale, zero), scale, zero


def _example(shape: tuple[int, ...] = (1 << 18,)) -> dict[str, Any]:
    return {"x": shape, "scale": np.array(1 / 32, np.float32), "zero": np.array(3, np.int16)}


@emu.operator(
    inputs=["x", "scale", "zero"],
    reference=_expected_steps,
    output=_quantised_output,
    kinds="f",
    indices=["scale", "zero"],
    example=_example,
    onnx={"QuantizeLinear": _quantise_node, "DynamicQuantizeLinear": _dynamic_node},
    host_checks=(),
)
def quantise(job: emu.Job, x: Array, scale: Array, zero: Array, bits: int = 8, multiplies: bool = False) -> Array:
    """x / scale, or x * scale if it `multiplies`, rounded and plus `zero`, saturated to `bits`. It has zero's dtype."""
    least, most = _limits(bits)
    function = _times_to_steps if multiplies else _to_steps
    return map_elements(job, function, [x, scale, zero], job.output(), least=least, most=most)


def _to_real(x: Any, scale: Any, zero: Any) -> Any:
    return type(scale)(np.int32(x - zero)) * scale


def _dequantise_node(job: emu.Job, x: Array, scale: Array, zero: Array, *, axis: int = 1) -> Array:
    return dequantise(job, x, *_along(axis, x, scale, zero))


def _expected_real(x: Array, scale: Array, zero: Array) -> Array:
    steps = np.subtract(x, zero, dtype=np.int32)
    return np.asarray(steps.astype(working_dtype(scale.dtype)) * scale, scale.dtype)


@emu.operator(
    inputs=["x", "scale", "zero"],
    reference=_expected_real,
    output=lambda x, scale, zero: (_output_shape(x, scale, zero), scale.dtype),
    tolerance=rounding,
    kinds="i",
    indices=["scale", "zero"],
    example=lambda rng, shape=(1 << 18,): _example() | {"x": rng.integers(-128, 128, shape, np.int16)},
    onnx={"DequantizeLinear": _dequantise_node},
    host_checks=(),
)
def dequantise(job: emu.Job, x: Array, scale: Array, zero: Array) -> Array:
    """(x - zero) * scale, in the dtype of `scale`."""
    return map_elements(job, _to_real, [x, scale, zero], job.output())
