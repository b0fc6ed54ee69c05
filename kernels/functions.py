"""Element-wise functions of one input."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emu
import emu.math
from emu.library import Adapter, CFunction, Effect, VendorCall, are_constant, dtypes, map_elements, seeded


@emu.elementwise(reference=np.negative, kinds="ifc", onnx="Neg")
def negative(x: Any) -> Any:
    """-x"""
    return -x


def _real_dtype(dtype: np.dtype[Any]) -> Any:
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


@emu.elementwise(reference=np.abs, kinds="ifc", returns=_real_dtype, onnx="Abs")
def abs(x: Any) -> Any:
    """The magnitude, which is real."""
    return np.abs(x)


@emu.elementwise(reference=np.sqrt, kinds="fc", onnx="Sqrt")
def sqrt(x: Any) -> Any:
    """The square root."""
    return emu.math.sqrt(x)


@emu.elementwise(reference=np.reciprocal, kinds="fc", onnx="Reciprocal")
def reciprocal(x: Any) -> Any:
    """1 / x"""
    return np.divide(1.0, x)


@emu.elementwise(kinds="fc")
def _scaled_exp(x: Any, in_scale: float = 1, out_scale: float = 1) -> Any:
    return out_scale.real * emu.math.exp(in_scale.real * x)


def _c_exp(call: VendorCall, input: Any, out: Any, length: int, in_scale: float, out_scale: float, _: int) -> emu.Run:
    """out_scale * exp(in_scale * input). `input` and `out` are device addresses, and `scale` is not read."""
    x = call.operand("input", input, (call.within("length", length),))
    call.output("out", out, x.shape)
    if in_scale == out_scale == 1:
        return call.run(x)
    return call.run(x, variant=_scaled_exp, in_scale=in_scale, out_scale=out_scale)


_C_EXP = CFunction(
    "exp",
    "T *input, T *out, int length, float in_scale, float out_scale, int scale",
    _c_exp,
    "inferred",
    "hp fp dp c64 c128",
)


@emu.elementwise(reference=np.exp, kinds="fc", onnx="Exp", c=[_C_EXP])
def exp(x: Any) -> Any:
    """e ** x"""
    return emu.math.exp(x)


@emu.elementwise(reference=np.log, kinds="fc", onnx="Log")
def log(x: Any) -> Any:
    """The natural logarithm."""
    return emu.math.log(x)


@emu.elementwise(reference=np.sin, kinds="fc", onnx="Sin")
def sin(x: Any) -> Any:
    """The sine."""
    return np.sin(x)


@emu.elementwise(reference=np.cos, kinds="fc", onnx="Cos")
def cos(x: Any) -> Any:
    """The cosine."""
    return np.cos(x)


@emu.elementwise(reference=np.tanh, kinds="fc", onnx="Tanh")
def tanh(x: Any) -> Any:
    """The hyperbolic tangent."""
    return emu.math.tanh(x)


expected_erf = np.vectorize(math.erf, [float])


@emu.elementwise(reference=expected_erf, onnx="Erf")
def erf(x: Any) -> Any:
    """The error function."""
    return emu.math.erf(x)


def same(x: Any) -> Any:
    return x


@emu.elementwise(reference=np.floor, kinds="if", integers=same, onnx="Floor")
def floor(x: Any) -> Any:
    """The nearest whole number that is not above x."""
    return np.floor(x)


@emu.elementwise(reference=np.ceil, kinds="if", integers=same, onnx="Ceil")
def ceil(x: Any) -> Any:
    """The nearest whole number that is not below x."""
    return np.ceil(x)


@emu.elementwise(reference=np.rint, kinds="if", integers=same, onnx="Round")
def round(x: Any) -> Any:
    """The nearest whole number. Of two that are as near, it is the even one."""
    return np.rint(x)


@emu.elementwise(reference=np.sign, kinds="if", onnx="Sign")
def sign(x: Any) -> Any:
    """1 above 0, -1 below it, and otherwise x."""
    return type(x)(1) if x > 0 else type(x)(-1) if x < 0 else x


def _clip_node(job: emu.Job, x: Any, min: Any = None, max: Any = None) -> Any:
    """The bounds were attributes before opset 11, with defaults that fp16 cannot hold."""
    with np.errstate(over="ignore"):
        return clip(job, x, *(None if each is None else np.asarray(each, x.dtype).item() for each in (min, max)))


def _clip_effect(x: Any, min: Any = -math.inf, max: Any = math.inf) -> Effect | None:
    if not are_constant(min, max) or np.size(min) * np.size(max) != 1:
        return None
    return Effect(bounds=(-math.inf if min is None else np.asarray(min).item(), np.asarray(max).item()))


@emu.elementwise(
    reference=lambda x, min, max: x if min is max is None else np.clip(x, min, max),
    kinds="if",
    onnx={"Clip": Adapter(_clip_node, effect=_clip_effect)},
)
def clip(x: Any, min: float | None = None, max: float | None = None) -> Any:
    """x, but no less than `min` and no more than `max`."""
    if min is not None:
        x = emu.math.maximum(x, min)
    if max is not None:
        x = emu.math.minimum(x, max)
    return x


def _expected_cast(x: NDArray[Any], dtype: Any) -> NDArray[Any]:
    dtype = dtypes.parse(dtype)
    x = x if dtype.kind in "bc" else x.real
    if dtype.kind in "iu" and x.dtype.kind == "f":
        bounds = np.iinfo(dtype)
        x = np.nan_to_num(x.astype(np.longdouble)).clip(bounds.min, bounds.max)
    return np.asarray(x).astype(dtype)


def _real_part(x: Any) -> Any:
    return x.real


def _is_not_zero(x: Any) -> Any:
    return x != 0


def _cast_node(job: emu.Job, x: Any, like: Any = None, *, to: Any = None, saturate: int = 1) -> Any:
    """`saturate` concerns only 8-bit floats."""
    dtype = to if like is None else like.dtype
    return x if x.dtype == dtype else cast(job, x, dtype)


@emu.operator(
    inputs=["x"],
    reference=_expected_cast,
    onnx={"Cast": _cast_node, "CastLike": _cast_node},
    output=lambda x, dtype: (x.shape, dtype),
    example=lambda rng, shape=(1 << 18,): {"x": 10 * seeded(rng, shape)},
    tolerance=lambda expected, x: 0,
    kinds="bifc",
    indices=["x"],
    host_checks=(),
)
def cast(job: emu.Job, x: NDArray[Any], dtype: Any = "fp32") -> NDArray[Any]:
    """x in `dtype`. As an integer, a float is truncated and saturates, and an integer wraps."""
    out = job.output()
    loses_part = x.dtype.kind == "c" and out.dtype.kind != "c"
    return map_elements(job, _is_not_zero if out.dtype == bool else _real_part if loses_part else same, [x], out)
