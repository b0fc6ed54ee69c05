"""Functions of single numbers, for kernels. They keep fp32 in fp32, and the host can run them on vectors.

`get` and `put` read and write an element of a flat buffer of any dtype, fp16 too.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

import emu.math.fp32 as fp32
from emu.compiler.decorators import INTERNAL
from emu.compiler.vector import extreme
from emu.core.elements import get, put

__all__ = ["divide", "erf", "exp", "get", "log", "maximum", "minimum", "put", "sqrt", "tanh", "with_real"]

_OPTIONS = {"strict": False, "jit_options": {**INTERNAL, "error_model": "numpy", "fastmath": False}}


def exp(x: Any) -> Any:
    return np.exp(x)


def log(x: Any) -> Any:
    return np.log(x)


def tanh(x: Any) -> Any:
    return np.tanh(x)


def erf(x: Any) -> Any:
    return type(x)(math.erf(x))


def _compile_as(function: Callable[[Any], Any], narrow: Any, other: Any) -> None:
    overload(function, **_OPTIONS)(lambda x: (lambda x: narrow(x)) if x == types.float32 else lambda x: other(x))


_compile_as(exp, fp32.exp, np.exp)
_compile_as(log, fp32.log, np.log)
_compile_as(tanh, fp32.tanh, np.tanh)
_compile_as(erf, fp32.erf, math.erf)


def sqrt(x: Any) -> Any:
    return np.sqrt(x)


overload(sqrt, **_OPTIONS)(lambda x: fp32.complex_sqrt if x == types.complex64 else lambda x: np.sqrt(x))


def divide(a: Any, b: Any) -> Any:
    """As in C: a quotient of integers is truncated, and passes through no float. It is 0 where `b` is."""
    return _truncated(a, b) if np.result_type(a, b).kind in "iu" else np.divide(a, b)


def _truncated(a: Any, b: Any) -> Any:
    size = np.abs(np.int64(a)) // np.abs(np.int64(b))
    return -size if (a < 0) != (b < 0) else size


@overload(divide, **_OPTIONS)
def _divide(a: Any, b: Any) -> Any:
    def quotient(a: Any, b: Any) -> Any:
        return np.divide(a, b)

    return _truncated if isinstance(a, types.Integer) and isinstance(b, types.Integer) else quotient


def maximum(a: Any, b: Any) -> Any:
    """NaN if either is, as in NumPy."""
    return np.maximum(a, b)


def minimum(a: Any, b: Any) -> Any:
    """NaN if either is, as in NumPy."""
    return np.minimum(a, b)


_maximum, _minimum = extreme("max"), extreme("min")
overload(maximum, **_OPTIONS)(lambda a, b: lambda a, b: _maximum(a, b))
overload(minimum, **_OPTIONS)(lambda a, b: lambda a, b: _minimum(a, b))


def with_real(x: Any, real: Any) -> Any:
    """`x` with another real part."""
    return type(x)(complex(real, x.imag)) if np.iscomplexobj(x) else real


@overload(with_real, **_OPTIONS)
def _with_real(x: Any, real: Any) -> Any:
    kind = x
    return (lambda x, real: kind(complex(real, x.imag))) if isinstance(x, types.Complex) else lambda x, real: real
