"""ONNX's QLinearConv, QLinearMatMul, ConvInteger and MatMulInteger.

The input's zero point, times each filter's sum of weights, is taken off the bias. Where all that is constant, it is
done once before the run, and so is the quotient of the three scales.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

import emu
from emu.library import Adapter, are_constant
from kernels.arithmetic import divide, multiply, subtract
from kernels.functions import cast
from kernels.products.adapters import as_conv2d
from kernels.products.epilogue import Array
from kernels.reductions import reduce_sum

_BYTE = (-128, 127)


def _depth_axes(weights: Any, is_conv: bool) -> tuple[int, ...]:
    """Along which a filter's weights are added up."""
    return tuple(range(1, weights.ndim)) if is_conv else (weights.ndim - 2,)


def _filter_sums(job: emu.Job | None, weights: Array, weights_zero: Array | None, is_conv: bool) -> Array:
    """Of the weights less their zero point. Without a job, the host finds them."""
    axes = _depth_axes(weights, is_conv)
    keeps = not is_conv and weights.ndim > 2
    count = np.array(np.prod([weights.shape[axis] for axis in axes]), np.int32)
    if job is None:
        sums = weights.sum(axes, np.int32, keepdims=keeps)
        return sums if weights_zero is None else sums - count * weights_zero
    sums = reduce_sum(job, weights, axes, keeps)
    return sums if weights_zero is None else subtract(job, sums, multiply(job, weights_zero, count))


def _by_row(vector: Array) -> Array:
    """A matrix's scale or zero point with one axis has a value for each row."""
    return vector[:, None] if vector.ndim == 1 and vector.size > 1 else vector


def _prepare_integer(x: Any, weights: Any, x_zero: Any, weights_zero: Any, bias: Any = None, *, is_conv: bool) -> Any:
    if are_constant(weights_zero) and not weights_zero.any():
        weights_zero = None
    if are_constant(x_zero) and not x_zero.any():
        return (x, weights, x_zero, weights_zero, bias), {"is_offset": True}
    if not are_constant(weights, weights_zero) or weights.ndim < 2:
        return (x, weights, x_zero, weights_zero, bias), {}
    sums = _filter_sums(None, weights, weights_zero, is_conv)
    if not are_constant(x_zero, bias):
        return (x, weights, x_zero, weights_zero, bias, sums), {}
    offset = np.asarray(-(_by_row(x_zero) * sums), np.int32)
    if bias is not None:  # it is scaled later, and in fp32 the largest bias of int32 cannot overflow
        offset = np.add(offset, bias, dtype=np.int64).astype(np.float32)
    return (x, weights, x_zero, weights_zero, offset), {"is_offset": True}


def _prepare_linear(
    x: Any, x_scale: Any, x_zero: Any, weights: Any, scale: Any, weights_zero: Any, y_scale: Any, y_zero: Any,
    bias: Any = None, *, is_conv: bool,
) -> Any:  # fmt: skip
    if are_constant(x_scale, scale, y_scale):
        scale = np.asarray(_by_row(x_scale) * scale / (1 if y_scale is None else y_scale), np.float32)
        x_scale = y_scale = None
    (_, _, _, weights_zero, *offsets), changes = _prepare_integer(
        x, weights, x_zero, weights_zero, bias, is_conv=is_conv
    )
    return (x, x_scale, x_zero, weights, scale, weights_zero, y_scale, y_zero, *offsets), changes


def _product(
    job: emu.Job, x: Array, weights: Array, x_zero: Array, weights_zero: Array | None = None, bias: Array | None = None,
    sums: Array | None = None, *, operator: Any, is_offset: bool = False, auto_pad: str | None = None, group: int = 1,
    pads: Any = None, strides: Any = None, dilations: Any = None, kernel_shape: Any = None, requantising: Any = None,
) -> Array:  # fmt: skip
    """With `is_offset`, the bias has the input's zero point in it already. Only a convolution has `auto_pad`."""
    is_conv, requantising = auto_pad is not None, requantising or {}
    if is_conv and x_zero.size != 1:
        raise emu.EmuError(f"Its input has {x_zero.size} zero points. Quantise that with one scale.")
    if not is_offset and weights.ndim > 1:
        sums = _filter_sums(job, weights, weights_zero, is_conv) if sums is None else sums
        bias = subtract(job, np.zeros((), np.int32) if bias is None else bias, multiply(job, _by_row(x_zero), sums))
    if auto_pad is None:
        return operator(job, x, weights, bias=bias, b_zero=weights_zero, **requantising)
    convolve = functools.partial(
        operator, job, bias=bias, weights_zero=weights_zero, groups=group, pad_value=x_zero.item(), **requantising
    )
    return as_conv2d(convolve, x, weights, auto_pad, pads, strides, dilations, kernel_shape)


def _linear_product(
    job: emu.Job, x: Array, x_scale: Array | None, x_zero: Array, weights: Array, scale: Array,
    weights_zero: Array | None = None, y_scale: Array | None = None, y_zero: Array | None = None,
    bias: Array | None = None, sums: Array | None = None, *, operator: Any, is_offset: bool = False,
    auto_pad: str | None = None, group: int = 1, pads: Any = None, strides: Any = None, dilations: Any = None,
    kernel_shape: Any = None, bounds: tuple[int, int] | None = None, output_bits: int = 8,
) -> Array:  # fmt: skip
    """Without `y_zero` the result is real. `bounds` are those of an activation, in steps from the zero point."""

    def in_fp32(array: Array) -> Array:
        return array if array.dtype == np.float32 else cast(job, array, np.float32)

    scale = in_fp32(scale) if x_scale is None else multiply(job, _by_row(in_fp32(x_scale)), in_fp32(scale))
    requantising: dict[str, Any] = {"scale": scale if y_scale is None else divide(job, scale, in_fp32(y_scale))}
    if y_zero is not None:
        if y_zero.size != 1:
            raise emu.EmuError(f"Its result has {y_zero.size} zero points. Quantise that with one scale.")
        limits = _BYTE if bounds is None else tuple(np.clip(np.add(bounds, y_zero.item()), *_BYTE).tolist())
        requantising |= {"zero": y_zero.item(), "bounds": limits}
    geometry = {"pads": pads, "strides": strides, "dilations": dilations, "kernel_shape": kernel_shape}
    result = _product(
        *(job, x, weights, x_zero, weights_zero, bias, sums),
        operator=operator,
        is_offset=is_offset,
        auto_pad=auto_pad,
        group=group,
        requantising=requantising,
        **geometry,
    )
    return cast(job, result, np.float16) if y_zero is None and output_bits == 16 else result


def _adapters(integer: str, linear: str, is_conv: bool) -> dict[str, Adapter]:
    return {
        integer: Adapter(_product, lambda *inputs: _prepare_integer(*inputs, is_conv=is_conv)),
        linear: Adapter(_linear_product, lambda *inputs: _prepare_linear(*inputs, is_conv=is_conv)),
    }


CONVOLUTIONS = _adapters("ConvInteger", "QLinearConv", is_conv=True)
MATRIX_PRODUCTS = _adapters("MatMulInteger", "QLinearMatMul", is_conv=False)
