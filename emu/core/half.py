"""IEEE binary16 in software, since Numba has none on the CPU."""

import numpy as np
from numba import types

from emu.compiler.decorators import inlined
from emu.compiler.marks import counted_as


@counted_as("convert", types.float32(types.uint16))
def decode(bits: int) -> np.float32:
    bits = np.int64(bits).item()
    sign, exponent, fraction = bits >> 15, bits >> 10 & 0x1F, bits & 0x3FF
    if exponent == 0:
        return np.float32((1 - 2 * sign) * (fraction * 2.0**-24))
    exponent = 0xFF if exponent == 0x1F else exponent - 15 + 127
    return np.uint32(sign << 31 | exponent << 23 | fraction << 13).view(np.float32)


@counted_as("convert", types.int64(types.float64))
def encode(value: float) -> int:
    return _rounded(value)


@counted_as("convert", types.int64(types.float32))
def encode_fp32(value: np.float32) -> int:
    """The chip needs no fp64 for this, so none may be counted."""
    return _rounded(np.float64(value))


@inlined
def _rounded(value: float) -> int:
    """Rounds once, to nearest and ties to even, as NumPy does."""
    bits = np.float64(value).view(np.int64).item()
    sign, magnitude = bits >> 48 & 0x8000, abs(value)
    if value != value:
        return sign | 0x7C00 | (bits >> 42 & 0x3FF or 1)
    if magnitude >= 65520.0:
        return sign | 0x7C00
    if magnitude < 2.0**-14:
        return sign | int(np.rint(magnitude * 2.0**24))
    bits &= 2**63 - 1
    return sign | ((bits + 2**41 - 1 + (bits >> 42 & 1)) >> 42) - ((1023 - 15) << 10)
