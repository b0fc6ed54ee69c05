"""Products of quantised tensors: the library's integer kernels, with an epilogue that requantises each sum in L2.

A zero point is never subtracted from a factor, which would no longer fit a byte. That of the weights is taken off the
sums, times the sum of the other factor's elements. That of the other factor belongs in the bias.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import emu
from emu.library import dtypes, rounding, whole
from emu.library.primitives import scalar_kernel
from emu.math import maximum, minimum
from kernels.products.conv2d import by_filter, conv2d, convolve_into, expected_sums, windows
from kernels.products.epilogue import Array, Epilogue, plain_epilogue
from kernels.products.matmul import exact_product, matmul, multiply_into, product_shape
from kernels.quantised.adapters import CONVOLUTIONS, MATRIX_PRODUCTS
from kernels.reductions import reduce_sum

_BYTE = (-128, 127)


def _biased(total: int, bias: int) -> Any:
    return np.int32(total + bias)


def _scaled(total: int, bias: float, scale: float) -> Any:
    return (np.float32(total) + np.float32(bias)) * scale


def _requantised(total: int, bias: float, scale: float, zero: float, least: float, most: float) -> Any:
    return minimum(maximum(np.rint((np.float32(total) + np.float32(bias)) * scale) + zero, least), most)


@functools.cache
def _less_zero_point(function: Callable[..., Any]) -> Callable[..., Any]:
    finish = scalar_kernel(function, False)

    def corrected(total: int, weights_zero: int, sum_of_inputs: int, *others: Any) -> Any:
        return finish(np.int32(total - np.int32(weights_zero * sum_of_inputs)), *others)

    return corrected


def _epilogue(
    scale: Array | None, bias: Array | None, correction: tuple[Array, ...], zero: int | None, bounds: Any
) -> Epilogue:
    """`correction` is the weights' zero point and the sums of the other factor, or is empty."""
    if scale is None and bias is None and not correction:
        return plain_epilogue()
    bias = np.zeros((), np.int32) if bias is None else bias
    if scale is None:
        found = Epilogue(_biased, (bias,))
    elif zero is None:
        found = Epilogue(_scaled, (bias, scale))
    else:
        found = Epilogue(_requantised, (bias, scale), tuple(np.array([zero, *bounds], np.float32)))
    if correction:
        return found._replace(function=_less_zero_point(found.function), operands=correction + found.operands)
    return found


def _expected_result(sums: Array, scale: Any, bias: Any, zero: int | None, bounds: Any, dtype: Any) -> Array:
    bias = 0 if bias is None else bias
    if scale is None:
        return np.asarray(sums + bias).astype(np.int32)
    real = (sums.astype(np.int32).astype(np.float32) + np.asarray(bias, np.float32)) * scale
    return real if zero is None else np.clip(np.rint(real) + zero, *bounds).astype(dtype)


def _result_dtype(x: Array, weights: Array, scale: Any, bias: Any, weights_zero: Any, zero: Any, bounds: Any) -> Any:
    """It refuses what does not go together."""
    if x.dtype != weights.dtype:
        raise emu.EmuError(f"The factors are {x.dtype} and {weights.dtype}. Give them one dtype, with dtype= or cast.")
    if scale is not None and scale.dtype != np.float32:
        raise emu.EmuError(f"scale is {scale.dtype}. Give it as fp32.")
    if weights_zero is not None and weights_zero.dtype.kind != "i":
        raise emu.EmuError(f"The weights' zero point is {weights_zero.dtype}. Give it as a signed integer.")
    if bias is not None and bias.dtype.kind != "i" and (scale is None or bias.dtype != np.float32):
        raise emu.EmuError(f"bias is {bias.dtype}. Give it as a signed integer, or beside a scale as fp32.")
    if zero is None:
        return np.int32 if scale is None else np.float32
    if scale is None or np.shape(bounds) != (2,):
        raise emu.EmuError("To requantise with a zero point takes a scale too, and two bounds. Give them.")
    for name, value in (("zero", zero), ("bounds", bounds[0]), ("bounds", bounds[1])):
        dtypes.scalar(whole(value, name), x.dtype, name)
    return x.dtype


def _matmul_output(a: Array, b: Array, *others: Array | None, zero: int | None, bounds: Any) -> Any:
    if min(a.ndim, b.ndim) < 2 or a.shape[-1] != b.shape[-2]:
        raise emu.EmuError(f"The shapes {a.shape} and {b.shape} have no product. Give matrices, or batches of them.")
    shape = product_shape(a, b, *others)
    scale, bias, b_zero = others
    if b_zero is not None and math.prod(b_zero.shape[-2:-1]) > 1:
        raise emu.EmuError(f"b_zero has the shape {b_zero.shape}. Give one value, or one for each column.")
    return shape, _result_dtype(a, b, scale, bias, b_zero, zero, bounds)


def _expected_matmul(a: Array, b: Array, scale: Any, bias: Any, b_zero: Any, zero: int | None, bounds: Any) -> Array:
    sums = exact_product(a.astype(np.int64), b.astype(np.int64) - (0 if b_zero is None else b_zero))
    return _expected_result(sums, scale, bias, zero, bounds, a.dtype)


def _bytes(rng: np.random.Generator, **shapes: tuple[int, ...]) -> dict[str, Array]:
    """In int16, which both chips have."""
    arrays = {name: rng.integers(-128, 128, shape, np.int16) for name, shape in shapes.items()}
    return arrays | {"scale": np.array(2**-10, np.float32)}


@emu.operator(
    inputs=["a", "b", "scale", "bias", "b_zero"],
    reference=_expected_matmul,
    output=_matmul_output,
    tolerance=rounding,
    kinds="i",
    indices=["scale", "bias", "b_zero"],
    example=lambda rng, shape=(256, 256): _bytes(rng, a=shape, b=shape[-1:] * 2),
    knobs=matmul.knobs,
    onnx=MATRIX_PRODUCTS,
    host_checks=(),
)
def quantised_matmul(
    job: emu.Job,
    a: Array,
    b: Array,
    scale: Array | None = None,
    bias: Array | None = None,
    b_zero: Array | None = None,
    zero: int | None = None,
    bounds: Any = _BYTE,
    rows: int | None = None,
    columns: int | None = None,
    depth: int | None = None,
) -> Array:
    """a @ (b - b_zero) + bias, as int32; or times `scale`, as fp32; or with `zero` too, requantised to a's dtype."""
    out = job.output()
    correction = () if b_zero is None else (b_zero, reduce_sum(job, a, -1, True))
    epilogue, result, all_rows = _epilogue(scale, bias, correction, zero, bounds), out, math.prod(a.shape[:-1])
    if b.ndim == 2 and all(x.ndim < 2 or x.shape[:-1] == a.shape[:-1] for x in epilogue.operands):
        # One b serves all, so the batch is more rows.
        a, result, *operands = (
            x.reshape(all_rows, x.shape[-1]) if x.ndim > 1 else x for x in (a, out, *epilogue.operands)
        )
        epilogue = epilogue._replace(operands=tuple(operands))
    job.settle(**multiply_into(job, a, b, result, epilogue, knobs={"rows": rows, "columns": columns, "depth": depth}))
    return out


def _conv_output(
    x: Array, weights: Array, *vectors: Array | None, stride: Any, padding: Any, dilation: Any, groups: int,
    pad_value: int, zero: int | None, bounds: Any,
) -> Any:  # fmt: skip
    vertical, horizontal = windows(x, weights, stride, padding, dilation, groups)
    for name, each in zip(("scale", "bias", "weights_zero"), vectors, strict=True):
        if each is not None and each.shape not in ((), (1,), (len(weights),)):
            raise emu.EmuError(f"{name} has the shape {each.shape}. Give one value, or one for each filter.")
    dtypes.scalar(pad_value, x.dtype, "pad_value")
    scale, bias, weights_zero = vectors
    dtype = _result_dtype(x, weights, scale, bias, weights_zero, zero, bounds)
    return (len(x), len(weights), vertical.outputs, horizontal.outputs), dtype


def _by_filter(vector: Array | None) -> Any:
    return None if vector is None else by_filter(vector.reshape(-1))


def _expected_sums(x: Array, weights: Array, groups: int, pad_value: int, **geometry: Any) -> Array:
    return expected_sums(x.astype(np.int64), weights.astype(np.int64), groups, pad_value, **geometry).astype(np.int32)


def _expected_conv(
    x: Array, weights: Array, scale: Any, bias: Any, weights_zero: Any, stride: Any, padding: Any, dilation: Any,
    groups: int, pad_value: int, zero: int | None, bounds: Any,
) -> Array:  # fmt: skip
    if weights_zero is not None:
        weights = weights.astype(np.int64) - weights_zero.reshape(-1, 1, 1, 1)
    sums = _expected_sums(x, weights, groups, pad_value, stride=stride, padding=padding, dilation=dilation)
    return _expected_result(sums, _by_filter(scale), _by_filter(bias), zero, bounds, x.dtype)


@emu.operator(inputs=["x", "ones"], reference=_expected_sums)
def _window_sums(
    job: emu.Job, x: Array, ones: Array, stride: Any, padding: Any, dilation: Any, groups: int, pad_value: int
) -> Array:
    vertical, horizontal = windows(x, ones, stride, padding, dilation, groups)
    out = job.output((len(x), len(ones), vertical.outputs, horizontal.outputs), np.int32)
    convolve_into(job, x, ones, out, plain_epilogue(), stride, padding, dilation, groups, pad_value)
    return out


def _conv_example(rng: np.random.Generator, groups: int, shape: tuple[int, ...] = (1, 32, 56, 56)) -> dict[str, Array]:
    return _bytes(rng, **conv2d.example(groups, shape))


@emu.operator(
    inputs=["x", "weights", "scale", "bias", "weights_zero"],
    reference=_expected_conv,
    output=_conv_output,
    tolerance=rounding,
    kinds="i",
    indices=["scale", "bias", "weights_zero"],
    example=_conv_example,
    algorithms=conv2d.algorithms,
    knobs=conv2d.knobs,
    onnx=CONVOLUTIONS,
    host_checks=(),
)
def quantised_conv2d(
    job: emu.Job,
    x: Array,
    weights: Array,
    scale: Array | None = None,
    bias: Array | None = None,
    weights_zero: Array | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    pad_value: int = 0,
    zero: int | None = None,
    bounds: Any = _BYTE,
    filters: int | None = None,
    rows: int | None = None,
    channels: int | None = None,
) -> Array:
    """conv2d with weights - weights_zero, and then as quantised_matmul. The padding holds `pad_value`."""
    out, geometry = job.output(), (stride, padding, dilation, groups, pad_value)
    correction: tuple[Array, ...] = ()
    if weights_zero is not None:  # without groups, all filters see the same window
        ones = np.ones((1 if groups == 1 else len(weights), *weights.shape[1:]), weights.dtype)
        correction = _by_filter(weights_zero), _window_sums(job, x, ones, *geometry)
    epilogue = _epilogue(_by_filter(scale), _by_filter(bias), correction, zero, bounds)
    knobs = {"filters": filters, "rows": rows, "channels": channels}
    job.settle(**convolve_into(job, x, weights, out, epilogue, *geometry, knobs))
    return out
