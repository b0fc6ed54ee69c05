"""Compares an operator's result with its reference's."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.operators.calling import arrays_in
from emu.values import dtypes

Tolerance = float | tuple[float, float] | None


def mismatch(result: Any, expected: Any, tolerance: Tolerance, same_dtype: bool = False) -> str | None:
    """The first difference in words, or None. Without a tolerance, the bits must be equal."""
    results, references = arrays_in(result), arrays_in(expected)
    if len(results) != len(references):
        return f"{len(results)} outputs, expected {len(references)}"
    for number, (got, wanted) in enumerate(zip(results, references, strict=True)):
        if difference := _difference(got, wanted, tolerance, same_dtype):
            return difference if len(results) == 1 else f"output {number}: {difference}"
    return None


def _difference(got: NDArray[Any], wanted: NDArray[Any], tolerance: Tolerance, same_dtype: bool) -> str | None:
    if got.shape != wanted.shape:
        return f"shape {got.shape}, expected {wanted.shape}"
    if (tolerance is None or same_dtype) and got.dtype != wanted.dtype:
        return f"dtype {dtypes.name_of(got.dtype)}, expected {dtypes.name_of(wanted.dtype)}"
    for (span, ours), (_, theirs) in zip(dtypes.blocks(got), dtypes.blocks(wanted), strict=True):
        if tolerance is None:
            word = f"u{min(got.itemsize, 8)}"
            differs = np.ascontiguousarray(ours).view(word) != np.ascontiguousarray(theirs).view(word)
        else:
            relative, absolute = tolerance if isinstance(tolerance, tuple) else (tolerance, tolerance)
            with np.errstate(all="ignore"):
                differs = ~np.isclose(ours, theirs, relative, absolute, equal_nan=True)
        if differs.any():
            first = int(differs.argmax()) * ours.size // differs.size
            index = [int(i) for i in np.unravel_index(span.start + first, got.shape)]
            return f"element {index} is {ours[first]}, expected {theirs[first]}"
    return None
