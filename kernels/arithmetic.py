"""Element-wise arithmetic and comparisons. Inputs broadcast, and mixed dtypes are promoted, as in NumPy."""

from typing import Any

import numpy as np

import emu
import emu.math
from emu.library import seeded


@emu.elementwise(reference=np.add, kinds="ifc", onnx="Add")
def add(a: Any, b: Any) -> Any:
    """a + b"""
    return a + b


@emu.elementwise(reference=np.subtract, kinds="ifc", onnx="Sub")
def subtract(a: Any, b: Any) -> Any:
    """a - b"""
    return a - b


@emu.elementwise(reference=np.multiply, kinds="ifc", onnx="Mul")
def multiply(a: Any, b: Any) -> Any:
    """a * b"""
    return a * b


def truncated_quotient(a: Any, b: Any) -> Any:
    size = np.abs(np.int64(a)) // np.abs(np.int64(b))
    return -size if (a < 0) != (b < 0) else size


def expected_quotient(a: Any, b: Any) -> Any:
    return np.abs(a) // np.abs(b) * np.sign(a) * np.sign(b) if np.result_type(a, b).kind == "i" else a / b


@emu.elementwise(reference=expected_quotient, kinds="ifc", integers=truncated_quotient, onnx="Div")
def divide(a: Any, b: Any) -> Any:
    """a / b. A quotient of integers is truncated, and is 0 where b is."""
    return np.divide(a, b)


def _integer_power(a: Any, b: Any) -> Any:
    result, factor, left = 1, np.int64(a), np.abs(np.int64(b))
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


@emu.elementwise(reference=_expected_power, kinds="ifc", integers=_integer_power, tolerance=_power_tolerance)
def power(a: Any, b: Any) -> Any:
    """a ** b. An integer's negative power is truncated."""
    return np.power(a, b)


@emu.elementwise(reference=np.minimum, kinds="if")
def minimum(a: Any, b: Any) -> Any:
    """The smaller of a and b, or NaN if either is."""
    return emu.math.minimum(a, b)


@emu.elementwise(reference=np.maximum, kinds="if")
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


@emu.elementwise(reference=np.greater_equal, kinds="if", returns=bool, onnx="GreaterOrEqual")
def greater_equal(a: Any, b: Any) -> Any:
    """a >= b"""
    return a >= b


def _select_example(rng: np.random.Generator, shape: tuple[int, ...] = (1 << 18,)) -> dict[str, Any]:
    return {"mask": seeded(rng, shape, "bool"), "a": shape, "b": shape}


@emu.elementwise(reference=np.where, kinds="bifc", indices=["mask"], example=_select_example, onnx="Where")
def select(mask: Any, a: Any, b: Any) -> Any:
    """a where the mask is not zero, and b elsewhere."""
    return a if mask != 0 else b
