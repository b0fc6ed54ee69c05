"""How far a float result may lie from the exact one. Integers and bools must be equal."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.operators.families.common import working_dtype

_ULPS = 8


def rounding(expected: NDArray[Any], *_: Any, scale: float = 1.0) -> tuple[float, float] | None:
    """Of a short calculation on numbers of about `scale`: a few of its last places, and the result's own rounding."""
    if expected.dtype.kind not in "fc":
        return None
    working = _ULPS * float(np.finfo(working_dtype(expected.dtype)).eps)
    return max(working, float(np.finfo(expected.dtype).eps)), working * scale + float(
        np.finfo(expected.dtype).smallest_subnormal
    )


def summing(expected: NDArray[Any], terms: int, magnitudes: Any) -> tuple[float, float] | None:
    """Of sums of that many terms in any order, whose magnitudes add up to these."""
    largest = float(np.max(magnitudes, initial=0, where=np.isfinite(magnitudes)))
    return rounding(expected, scale=largest * (1 + math.sqrt(terms) / (2 * _ULPS)))
