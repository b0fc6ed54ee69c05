"""Element-wise arithmetic and comparisons. Inputs broadcast, and mixed dtypes are promoted, as in NumPy."""

import functools
from typing import Any

import numpy as np

import emu
import emu.math
from emu.library import (
    MAX_RANK,
    Adapter,
    CFunction,
    Effect,
    VendorCall,
    are_constant,
    broadcast_shape,
    by_position,
    seeded,
)
from kernels.functions import cast

_C_PAIR = "T *x, T *y, T *out, int length"


def _c_pair(call: VendorCall, x: Any, y: Any, out: Any, length: int, optimize: int = 0, first: int = 0) -> emu.Run:
    """`x`, `y` and `out` are device addresses. With div's `optimize`, y has one element; or x, with `first_scalar`."""
    shape = (call.within("length", length),)
    a = call.operand("x", x, (min(length, 1),) if optimize and first else shape)
    b = call.operand("y", y, (min(length, 1),) if optimize and not first else shape)
    call.output("out", out, shape)
    return call.run(a, b)


_C_DIV = [
    CFunction("div", f"{_C_PAIR}, int optimize, int first_scalar", _c_pair, "inferred", chip="FT78NE"),
    CFunction("div", _C_PAIR, _c_pair, "inferred", chip="MT7004"),
]


def _in_turn(job: emu.Job, *inputs: Any, operator: Any) -> Any:
    return functools.reduce(functools.partial(operator, job), inputs)


def _affine(term: str) -> Adapter:
    return Adapter(by_position, effect=lambda a, b: Effect(**{term: a if are_constant(a) else b}))


@emu.elementwise(
    reference=np.add,
    kinds="ifc",
    onnx={"Add": _affine("shift"), "Sum": _in_turn},
    c=[CFunction("add", _C_PAIR, _c_pair, "inferred")],
)
def add(a: Any, b: Any) -> Any:
    """a + b"""
    return a + b


@emu.elementwise(reference=np.subtract, kinds="ifc", onnx="Sub", c=[CFunction("sub", _C_PAIR, _c_pair, "inferred")])
def subtract(a: Any, b: Any) -> Any:
    """a - b"""
    return a - b


@emu.elementwise(
    reference=np.multiply,
    kinds="ifc",
    onnx={"Mul": _affine("scale")},
    c=[CFunction("mul", _C_PAIR, _c_pair, "inferred")],
)
def multiply(a: Any, b: Any) -> Any:
    """a * b"""
    return a * b


def expected_quotient(a: Any, b: Any) -> Any:
    return np.abs(a) // np.abs(b) * np.sign(a) * np.sign(b) if np.result_type(a, b).kind == "i" else a / b


@emu.elementwise(reference=expected_quotient, kinds="ifc", onnx="Div", c=_C_DIV)
def divide(a: Any, b: Any) -> Any:
    """a / b. A quotient of integers is truncated, and is 0 where b is."""
    return emu.math.divide(a, b)


@emu.kernel
def _with_sign_of(divisor: Any, remainder: Any) -> Any:
    return remainder + divisor if remainder != 0 and (remainder < 0) != (divisor < 0) else remainder


def _integer_mod(a: Any, b: Any, fmod: bool = False) -> Any:
    remainder = a - b * emu.math.divide(a, b) if b else 0
    return remainder if fmod else _with_sign_of(b, remainder)


@emu.elementwise(
    reference=lambda a, b, fmod: np.fmod(a, b) if fmod else np.mod(a, b), kinds="if", integers=_integer_mod, onnx="Mod"
)
def mod(a: Any, b: Any, fmod: bool = False) -> Any:
    """The remainder of a / b, with b's sign, or with `fmod` a's. That of integers is 0 where b is."""
    remainder = np.fmod(a, b)
    return remainder if fmod else _with_sign_of(b, remainder)


def _integer_power(a: Any, b: Any) -> Any:
    result, factor, left = np.int64(1), np.int64(a), np.abs(np.int64(b))
    while left:
        result, factor, left = result * factor if left & 1 else result, factor * factor, left >> 1
    return result if b >= 0 or a == 1 or a == -1 else 0


def _expected_power(a: Any, b: Any) -> Any:
    return np.where((b < 0) & (np.abs(a) != 1), 0, a ** np.abs(b)) if np.result_type(a, b).kind == "i" else a**b


def _power_tolerance(expected: Any, a: Any, b: Any) -> Any:
    """It is an exponential, which magnifies the error of its argument."""
    if expected.dtype.kind not in "fc":
        return None
    magnitude = np.abs(b * np.log(a + 0j))
    return 8 * np.finfo(expected.dtype).eps * (1 + np.max(magnitude, initial=0, where=magnitude < 1e3)), 1e-7


def _pow(job: emu.Job, a: Any, b: Any = None) -> Any:
    """ONNX's result has the base's dtype, whatever the exponent's."""
    if b is None:
        return multiply(job, a, a)
    if a.dtype == b.dtype:
        return power(job, a, b)
    dtype = a.dtype if (a.dtype.kind, b.dtype.kind) == ("f", "i") else np.result_type(a, b)
    if (a.dtype.kind, b.dtype.kind) == ("i", "f") and "fp64" not in job.chip.dtypes:
        dtype = np.dtype(np.float32)
    result = power(job, *(each if each.dtype == dtype else cast(job, each, dtype) for each in (a, b)))
    return result if dtype == a.dtype else cast(job, result, a.dtype)


def _prepare_square(a: Any, b: Any) -> Any:
    is_square = are_constant(b) and b.size == 1 and b.ndim <= len(a.shape or ()) and b.item() == 2
    return ((a,), {}) if is_square else None


@emu.elementwise(
    reference=_expected_power,
    kinds="ifc",
    integers=_integer_power,
    tolerance=_power_tolerance,
    onnx={"Pow": Adapter(_pow, _prepare_square)},
)
def power(a: Any, b: Any) -> Any:
    """a ** b. An integer's negative power is truncated."""
    return np.power(a, b)


@emu.elementwise(reference=np.minimum, kinds="if", onnx={"Min": _in_turn})
def minimum(a: Any, b: Any) -> Any:
    """The smaller of a and b, or NaN if either is."""
    return emu.math.minimum(a, b)


@emu.elementwise(reference=np.maximum, kinds="if", onnx={"Max": _in_turn})
def maximum(a: Any, b: Any) -> Any:
    """The larger of a and b, or NaN if either is."""
    return emu.math.maximum(a, b)


@emu.elementwise(reference=np.equal, kinds="bifc", returns=bool, onnx="Equal")
def equal(a: Any, b: Any) -> Any:
    """a == b"""
    return a == b


@emu.elementwise(reference=np.less, kinds="if", returns=bool, onnx="Less")
def less(a: Any, b: Any) -> Any:
    """a < b"""
    return a < b


@emu.elementwise(reference=np.less_equal, kinds="if", returns=bool, onnx="LessOrEqual")
def less_equal(a: Any, b: Any) -> Any:
    """a <= b"""
    return a <= b


@emu.elementwise(reference=np.greater, kinds="if", returns=bool, onnx="Greater")
def greater(a: Any, b: Any) -> Any:
    """a > b"""
    return a > b


def _c_compare(call: VendorCall, a: Any, b: Any, out: Any, param: Any) -> emu.Run:
    """`param` has the shapes of `a`, `b` and `out`, three arrays of scratch that are left alone, and the rank."""
    label, (*pointers, rank) = call.fields("param", param, 7, np.uint64, pointers=range(6))
    call.within(f"{label}: the rank (param[6])", rank, 0, MAX_RANK)
    shapes = [call.shape(f"{name}'s shape (param[{i}])", pointers[i], rank) for i, name in enumerate(("a", "b", "out"))]
    x, y = call.operand("a", a, shapes[0]), call.operand("b", b, shapes[1])
    if (shape := broadcast_shape(x, y)) != shapes[2]:
        raise emu.EmuError(f"out's shape (param[2]) is {shapes[2]}, but a's and b's broadcast to {shape}. Pass that.")
    call.output("out", out, shape, bool)
    return call.run(x, y)


_C_COMPARE = CFunction("greater_equal", "T *a, T *b, bool *out, unsigned long long *param", _c_compare, "seen", "fp")


@emu.elementwise(reference=np.greater_equal, kinds="if", returns=bool, onnx="GreaterOrEqual", c=[_C_COMPARE])
def greater_equal(a: Any, b: Any) -> Any:
    """a >= b"""
    return a >= b


def _select_example(rng: np.random.Generator, shape: tuple[int, ...] = (1 << 18,)) -> dict[str, Any]:
    return {"mask": seeded(rng, shape, "bool"), "a": shape, "b": shape}


@emu.elementwise(reference=np.where, kinds="bifc", indices=["mask"], example=_select_example, onnx="Where")
def select(mask: Any, a: Any, b: Any) -> Any:
    """a where the mask is not zero, and b elsewhere."""
    return a if mask != 0 else b
