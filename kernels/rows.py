"""Operators that scale each row by a total of its own. Each row is centred first, so that large inputs are safe."""

import math
from typing import Any

import numpy as np

import emu
from emu.library import CFunction, VendorCall, as_axis
from emu.math import exp
from kernels.arithmetic import add, multiply, subtract
from kernels.functions import cast, reciprocal, sqrt
from kernels.reductions import reduce_mean


def _softmax_node(job: emu.Job, x: Any, *, operator: Any, axis: int, opset: int) -> Any:
    """Before opset 13, a row was all axes from `axis` on."""
    if opset >= 13:
        return operator(job, x, axis=axis)
    first = as_axis(axis, x.ndim)
    return operator(job, x.reshape(*x.shape[:first], math.prod(x.shape[first:]))).reshape(x.shape)


def _expected_log_softmax(x: Any, axis: int) -> Any:
    rows = np.atleast_1d(x).astype(np.float64)
    centred = rows - rows.max(axis, keepdims=True, initial=-np.inf)
    return (centred - np.log(np.exp(centred).sum(axis, keepdims=True))).reshape(x.shape)


def _exponential(centred: Any) -> Any:
    return exp(centred)


def _expected_softmax(x: Any, axis: int = 1) -> Any:
    return np.exp(_expected_log_softmax(x, axis))


@emu.operator(inputs=["x"], reference=_expected_softmax)
def _softmax_and_sums(job: emu.Job, x: Any) -> Any:
    out = job.output(x.shape, np.float32)
    softmax.rows.run(job, x, out, totals=job.output(x.shape[::2], np.float32, "sums"))  # type: ignore[attr-defined]
    return out


def _c_softmax(call: VendorCall, input: Any, out: Any, sums: Any, param: Any) -> emu.Run:
    """`param` is two unused ints, then the inner, the outer and the axis's size. `sums` gets those of exp(x - max)."""
    label, numbers = call.fields("param", param, 5, np.int32)
    sizes = {"outer": 3, "axis": 4, "inner": 2}
    shape = tuple(call.within(f"{label}: the {name} size (param[{i}])", numbers[i]) for name, i in sizes.items())
    x = call.operand("input", input, shape)
    call.output("out", out, shape, np.float32)
    call.output("sums", sums, shape[::2], np.float32)
    return call.run(x, variant=_softmax_and_sums)


@emu.rowwise(
    centre="max",
    term=_exponential,
    reference=_expected_softmax,
    kinds="if",
    c=[CFunction("softmax", "T *input, float *out, float *sums, int *param", _c_softmax, "seen", "i8 fp")],
    onnx={"Softmax": _softmax_node},
)
def softmax(centred: Any, term: Any, total: Any, count: Any) -> Any:
    """e ** x over its sum along the axis. Integers give fp32."""
    return term * (1 / total)


@emu.rowwise(
    centre="max",
    term=_exponential,
    but_one=True,
    reference=_expected_log_softmax,
    kinds="if",
    onnx={"LogSoftmax": _softmax_node},
)
def log_softmax(centred: Any, term: Any, total: Any, count: Any) -> Any:
    """The logarithm of softmax. Integers give fp32."""
    return centred - np.log1p(total)


def _expected_layer_norm(x: Any, scale: Any, bias: Any, axis: int, epsilon: float) -> Any:
    rows = np.atleast_1d(x)
    axes = tuple(range(axis % rows.ndim, rows.ndim))
    normal = (rows - rows.mean(axes, keepdims=True)) / np.sqrt(rows.var(axes, keepdims=True) + epsilon) if x.size else x
    return (normal * (1 if scale is None else scale) + (0 if bias is None else bias)).reshape(x.shape)


def _layer_norm_node(
    job: emu.Job, x: Any, scale: Any, bias: Any = None, *, axis: int, epsilon: float, outputs: int
) -> Any:
    y = layer_norm(job, x, scale, bias, axis=axis, epsilon=epsilon)
    if outputs == 1:
        return y
    x, axes = cast(job, x) if x.dtype != np.float32 else x, tuple(range(as_axis(axis, x.ndim), x.ndim))
    centred = subtract(job, x, mean := reduce_mean(job, x, axes, True))
    variance = reduce_mean(job, multiply(job, centred, centred), axes, True)
    return y, mean, reciprocal(job, sqrt(job, add(job, variance, epsilon)))


@emu.rowwise(
    centre="mean",
    term=lambda centred: centred * centred,
    reference=_expected_layer_norm,
    others={"scale": 1, "bias": 0},
    trailing=True,
    onnx={"LayerNormalization": _layer_norm_node},
)
def layer_norm(centred: Any, term: Any, total: Any, count: Any, scale: Any, bias: Any, epsilon: float = 1e-5) -> Any:
    """x with mean 0 and variance 1 over the axes from `axis` on, times `scale`, plus `bias`."""
    return centred * (1 / np.sqrt(total / count + epsilon)) * scale + bias


def _expected_rms_norm(x: Any, scale: Any, axis: int, epsilon: float) -> Any:
    rows = np.atleast_1d(x)
    squares = (rows * rows).mean(tuple(range(axis % rows.ndim, rows.ndim)), keepdims=True) if x.size else 1
    return (rows / np.sqrt(squares + epsilon) * (1 if scale is None else scale)).reshape(x.shape)


@emu.rowwise(
    term=lambda x: x * x, reference=_expected_rms_norm, others={"scale": 1}, trailing=True, onnx="RMSNormalization"
)
def rms_norm(x: Any, term: Any, total: Any, count: Any, scale: Any, epsilon: float = 1e-5) -> Any:
    """x over the root of its mean square over the axes from `axis` on, times `scale`."""
    return x * (1 / np.sqrt(total / count + epsilon)) * scale
