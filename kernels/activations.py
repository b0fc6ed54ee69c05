"""Neural networks' element-wise functions, as ONNX defines them."""

import inspect
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emu
from emu.library import Adapter, Effect, by_position, map_elements, rounding
from emu.math import erf, exp, maximum, minimum, tanh
from kernels.functions import expected_erf

_RELU = Adapter(by_position, effect=lambda x: Effect(bounds=(0, math.inf)))


@emu.elementwise(reference=lambda x: np.maximum(x, 0), kinds="if", onnx={"Relu": _RELU})
def relu(x: Any) -> Any:
    """x, but no less than 0."""
    return maximum(x, type(x)(0))


@emu.elementwise(reference=lambda x, alpha: np.where(x < 0, alpha * x, x), onnx="LeakyRelu")
def leaky_relu(x: Any, alpha: float = 0.01) -> Any:
    """x, or alpha * x below 0."""
    return alpha * x if x < 0 else x


@emu.elementwise(reference=lambda x, slope: np.where(x < 0, slope * x, x), kinds="if", onnx="PRelu")
def prelu(x: Any, slope: Any) -> Any:
    """x, or slope * x below 0."""
    return slope * x if x < 0 else x


@emu.elementwise(reference=lambda x, alpha: np.where(x < 0, alpha * np.expm1(x), x), onnx="Elu")
def elu(x: Any, alpha: float = 1.0) -> Any:
    """x, or alpha * (e ** x - 1) below 0."""
    return alpha * np.expm1(x) if x < 0 else x


@emu.elementwise(reference=lambda x: 1 / (1 + np.exp(-x)), onnx="Sigmoid")
def sigmoid(x: Any) -> Any:
    """1 / (1 + e ** -x)"""
    return 1 / (1 + exp(-x))


@emu.elementwise(reference=lambda x: x / (1 + np.exp(-x)), onnx="emu.Silu")
def silu(x: Any) -> Any:
    """x times sigmoid(x), also called swish."""
    return x / (1 + exp(-x))


@emu.elementwise(reference=lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1), onnx="HardSigmoid")
def hard_sigmoid(x: Any, alpha: float = 0.2, beta: float = 0.5) -> Any:
    """alpha * x + beta, held between 0 and 1."""
    return minimum(maximum(alpha * x + beta, 0.0), 1.0)


@emu.elementwise(reference=lambda x: x * np.clip(x / 6 + 0.5, 0, 1), onnx="HardSwish")
def hard_swish(x: Any) -> Any:
    """x times x / 6 + 1 / 2, which is held between 0 and 1."""
    return x * minimum(maximum(x * (1 / 6) + 0.5, 0.0), 1.0)


@emu.elementwise(reference=lambda x: np.logaddexp(x, 0), onnx="Softplus")
def softplus(x: Any) -> Any:
    """log(1 + e ** x)"""
    return maximum(x, 0.0) + np.log1p(exp(-np.abs(x)))


@emu.elementwise(reference=lambda x: x / 2 * (1 + expected_erf(x / math.sqrt(2))))
def gelu_by_erf(x: Any) -> Any:
    return 0.5 * x * (1 + erf(x * 0.5**0.5))


@emu.elementwise(reference=lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))))
def gelu_by_tanh(x: Any) -> Any:
    return 0.5 * x * (1 + tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)))


_GELUS = {"none": gelu_by_erf, "tanh": gelu_by_tanh}


def _gelu_output(x: NDArray[Any], approximate: str) -> Any:
    if approximate not in tuple(_GELUS):
        raise emu.EmuError(f"approximate is {approximate!r}. Use none or tanh.")
    return x.shape, x.dtype


@emu.operator(
    inputs=["x"],
    reference=lambda x, approximate: _GELUS[approximate].reference(x),
    output=_gelu_output,
    tolerance=rounding,
    kinds="f",
    onnx="Gelu",
    host_checks=(),
)
def gelu(job: emu.Job, x: NDArray[Any], approximate: str = "none") -> NDArray[Any]:
    """x times the normal distribution's share below x. `approximate` may be tanh."""
    return map_elements(job, inspect.unwrap(_GELUS[approximate]), [x], job.output())
