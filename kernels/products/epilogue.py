"""A product's epilogue: what turns each finished sum into a result while it is still in L2.

One mechanism serves a bias, a residual, an activation, the rounding to fp16, and requantising.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import emu
from emu.library import dtypes, summing, widened
from emu.library.primitives import get_each, row_of_each, scalar_kernel
from emu.math import maximum, minimum, put, with_real
from kernels import activations, functions

Array = NDArray[Any]

BOUNDS = {None: (-np.inf, np.inf), "relu": (0, np.inf), "relu6": (0, 6)}
"""The activations that only clip. They also take integers, and the real part of a complex number."""


def _clipped(x: Array, most: float | None) -> Array:
    result = np.array(x)
    result.real[...] = np.clip(x.real, 0, most)
    return result


@emu.elementwise(reference=lambda x: _clipped(x, None), kinds="ifc")
def _relu(x: Any) -> Any:
    return with_real(x, maximum(x.real, type(x.real)(0)))


@emu.elementwise(reference=lambda x: _clipped(x, 6), kinds="ifc")
def _relu6(x: Any) -> Any:
    return with_real(x, minimum(maximum(x.real, type(x.real)(0)), type(x.real)(6)))


ACTIVATIONS = {
    "relu": _relu,
    "relu6": _relu6,
    "gelu": activations.gelu_by_erf,
    "gelu_tanh": activations.gelu_by_tanh,
    "silu": activations.silu,
    "sigmoid": activations.sigmoid,
    "hard_swish": activations.hard_swish,
    "tanh": functions.tanh,
}


class Epilogue(NamedTuple):
    """Each result is `activation(function(sum, *an element of each operand, *parameters))`."""

    function: Callable[..., Any]
    operands: tuple[Array, ...] = ()
    """They broadcast against the result."""
    parameters: tuple[Any, ...] = ()
    activation: str | None = None

    def compiled(self, sums: np.dtype[Any]) -> Callable[..., Any]:
        """The helper `result(total, rows, i, parameters)`, where `rows` is what `row_of_each` gives of the operands."""
        activation = inspect.unwrap(ACTIVATIONS[self.activation]) if self.activation else functions.same
        return _result_kernel(self.function, activation, sums in (np.float32, np.complex64))

    @property
    def is_empty(self) -> bool:
        return self.function is _alone and self.parameters[0] is None and not self.activation


@functools.cache
def _result_kernel(function: Callable[..., Any], activation: Callable[..., Any], narrow: bool) -> Callable[..., Any]:
    combine, activate = scalar_kernel(function, narrow), scalar_kernel(activation, narrow)

    @emu.kernel
    def result(total: Any, rows: tuple[Any, ...], i: int, parameters: tuple[Any, ...]) -> Any:
        return activate(combine(total, *(get_each(rows, i) + parameters)))

    return result


@functools.cache
def finishing_kernel(result: Callable[..., Any]) -> Callable[..., None]:
    @emu.kernel
    def finish(out: Array, sums: Array, operands: tuple[Array, ...], matrix: int, parameters: tuple[Any, ...]) -> None:
        """Of one matrix in the blocks. `sums` may be `out` itself."""
        for row in range(sums.shape[1]):
            totals, results, rows = sums[matrix, row], out[matrix, row], row_of_each(operands, (matrix, row))
            for i in range(totals.size):
                put(results, i, result(totals[i], rows, i, parameters))

    return finish


@emu.kernel
def _scaled(total: Any, alpha: Any) -> Any:
    if alpha is None:
        return total
    return total * alpha


def _alone(total: Any, alpha: Any) -> Any:
    return type(total)(_scaled(total, alpha))


def _plus_one(total: Any, added: Any, alpha: Any) -> Any:
    return type(total)(_scaled(total, alpha) + added)


def _plus_two(total: Any, bias: Any, residual: Any, alpha: Any) -> Any:
    return type(total)(_scaled(total, alpha) + bias + residual)


def plain_epilogue(*added: Array | None, activation: str | None = None, alpha: Any = None) -> Epilogue:
    """The sum times `alpha`, plus each of a bias and a residual that is given, and then the activation."""
    operands = tuple(each for each in added if each is not None)
    return Epilogue((_alone, _plus_one, _plus_two)[len(operands)], operands, (alpha,), activation)


def result_dtype(a: Array, b: Array, activation: str | None, **added: Array | None) -> np.dtype[Any]:
    """Of a product with a plain epilogue. It refuses what does not go together."""
    if (factors := dtypes.parse(a.dtype)) != dtypes.parse(b.dtype):
        raise emu.EmuError(f"The factors are {a.dtype} and {b.dtype}. Give them one dtype, with dtype= or cast.")
    if activation not in (None, *ACTIVATIONS):
        raise emu.EmuError(f"activation is {activation!r}. Use one of {', '.join(ACTIVATIONS)}, or leave it out.")
    if activation not in BOUNDS and factors.kind != "f":
        raise emu.EmuError(f"{activation} needs real floats, and the factors are {factors}. Use relu or relu6.")
    dtype = np.dtype(np.int32) if factors.kind == "i" else factors
    for name, array in added.items():
        if array is not None and not np.can_cast(array.dtype, dtype, "same_kind"):
            raise emu.EmuError(f"{name} is {array.dtype}, which the result, {dtype}, cannot hold. Convert it.")
    return dtype


def expected_result(sums: Array, *added: Array | None, activation: str | None) -> Array:
    """For a reference: a plain epilogue. Integers wrap before the activation."""
    total = np.asarray(sum((each for each in added if each is not None), sums))
    if not activation:
        return total
    return ACTIVATIONS[activation].reference(total.astype(np.int32) if total.dtype.kind == "i" else total)


def result_tolerance(expected: Array, terms: int, magnitudes: Any, *added: Array | None, activation: str | None) -> Any:
    """Of sums of that many terms, whose magnitudes add up to these, after a plain epilogue."""
    magnitudes = sum((np.abs(widened(each)) for each in added if each is not None), magnitudes)
    return summing(expected, terms, magnitudes if activation in BOUNDS else magnitudes + 1)
