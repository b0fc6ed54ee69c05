"""fp32 functions without branches or calls, so that the host can run them on vectors. Each is good to a few ulps."""

import math

import numpy as np
from numba import types

from emu.compiler.marks import counted_as

_F = np.float32
_FP32 = types.float32(types.float32)
_ONE, _TWO, _ROUNDER = _F(1), _F(2), _F(1.5 * 2**23)
_LN2_HIGH, _LN2_LOW, _LOG2_E = _F(0.693359375), _F(math.log(2) - 0.693359375), _F(1 / math.log(2))
# Series, the highest power first.
_EXP = tuple(_F(1 / math.factorial(n)) for n in range(7, -1, -1))
_ATANH = tuple(_F(2 / n) for n in (9, 7, 5, 3, 1))
_TANH = tuple(map(_F, (-1382 / 155925, 62 / 2835, -17 / 315, 2 / 15, -1 / 3, 1)))
_ERF = tuple(_F(2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1))) for n in range(8, -1, -1))
_ERFC = tuple(map(_F, (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0)))
"""Abramowitz and Stegun, Handbook of Mathematical Functions, 7.1.26."""


@counted_as("exp", _FP32)
def exp(x: np.float32) -> np.float32:
    x = _F(89) if x > _F(89) else x
    x = _F(-104) if x < _F(-104) else x
    shifted = x * _LOG2_E + _ROUNDER
    n = shifted - _ROUNDER
    rest, total = x - n * _LN2_HIGH - n * _LN2_LOW, _EXP[0]
    for factor in _EXP[1:]:
        total = total * rest + factor
    power = np.int32(_F(shifted).view(np.int32) - 0x4B400000)
    half = np.int32(power >> 1)  # two factors reach the subnormals and infinity
    return total * np.int32(half + 127 << 23).view(_F) * np.int32(power - half + 127 << 23).view(_F)


@counted_as("log", _FP32)
def log(x: np.float32) -> np.float32:
    tiny = x < _F(2**-126)
    bits = np.int32(_F(x * _F(2**23) if tiny else x).view(np.int32) - 0x3F3504F3)  # from the root of a half
    power = _F(np.int32(bits >> 23)) - (_F(23) if tiny else _F(0))
    fraction = np.int32((bits & 0x7FFFFF) + 0x3F3504F3).view(_F)
    ratio, total = (fraction - _ONE) / (fraction + _ONE), _ATANH[0]
    for factor in _ATANH[1:]:
        total = total * (ratio * ratio) + factor
    result = power * _LN2_HIGH + (ratio * total + power * _LN2_LOW)
    result = result if x < _F(np.inf) else x
    result = _F(-np.inf) if x == _F(0) else result
    return _F(np.nan) if x < _F(0) else result


@counted_as("tanh", _FP32)
def tanh(x: np.float32) -> np.float32:
    total = _TANH[0]
    for factor in _TANH[1:]:
        total = total * (x * x) + factor
    far = np.copysign(_ONE - _TWO / (exp(_TWO * abs(x)) + _ONE), x)
    return x * total if abs(x) < _F(0.4) else far


@counted_as("special", _FP32)
def erf(x: np.float32) -> np.float32:
    near, far, t = _ERF[0], _ERFC[0], _ONE / (_ONE + _F(0.3275911) * abs(x))
    for factor in _ERF[1:]:
        near = near * (x * x) + factor
    for factor in _ERFC[1:]:
        far = far * t + factor
    far = np.copysign(_ONE - far * exp(-x * x), x)
    return x * near if abs(x) < _F(0.9) else far


def complex_sqrt(x: np.complex64) -> np.complex64:
    """Numba's own goes through fp64. The scale keeps the sum from overflowing, and subnormals from losing bits."""
    real, imag = _F(x.real), _F(x.imag)
    root_of_scale = _F(0.5) if max(abs(real), abs(imag)) > _ONE else _F(4096)
    a, b = abs(real) * (root_of_scale * root_of_scale), imag * (root_of_scale * root_of_scale)
    larger = _F(np.inf) if abs(imag) == _F(np.inf) else np.sqrt((a + np.hypot(a, b)) / _TWO) / root_of_scale
    smaller = larger if larger == _F(0) or abs(imag) == _F(np.inf) else abs(imag) / (_TWO * larger)
    left = real < _F(0)
    return np.complex64(complex(smaller if left else larger, np.copysign(larger if left else smaller, imag)))
