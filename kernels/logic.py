"""Element-wise tests and logic. They give bools, and any number but zero is true to them."""

from typing import Any

import numpy as np

import emu


@emu.elementwise(reference=np.isnan, returns=bool, onnx="IsNaN")
def is_nan(x: Any) -> Any:
    """Whether x is NaN."""
    return x != x


def _expected_is_inf(x: Any, detect_negative: bool, detect_positive: bool) -> Any:
    return np.isneginf(x) & bool(detect_negative) | np.isposinf(x) & bool(detect_positive)


@emu.elementwise(reference=_expected_is_inf, returns=bool, onnx="IsInf")
def is_inf(x: Any, detect_negative: bool = True, detect_positive: bool = True) -> Any:
    """Whether x is an infinity, of a sign that is to be detected."""
    return abs(x) == type(x)(np.inf) and (detect_negative if x < 0 else detect_positive) != 0


@emu.elementwise(reference=np.logical_not, kinds="bif", returns=bool, onnx="Not")
def logical_not(x: Any) -> Any:
    """Whether x is false."""
    return x == 0


@emu.elementwise(reference=np.logical_and, kinds="bif", returns=bool, onnx="And")
def logical_and(a: Any, b: Any) -> Any:
    """Whether both are true."""
    return (a != 0) & (b != 0)


@emu.elementwise(reference=np.logical_or, kinds="bif", returns=bool, onnx="Or")
def logical_or(a: Any, b: Any) -> Any:
    """Whether either is true."""
    return (a != 0) | (b != 0)


@emu.elementwise(reference=np.logical_xor, kinds="bif", returns=bool, onnx="Xor")
def logical_xor(a: Any, b: Any) -> Any:
    """Whether just one is true."""
    return (a != 0) != (b != 0)
