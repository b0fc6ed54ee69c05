"""Numbers that came with no dtype of their own: a Python list, CSV or JSON."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.errors import EmuError
from emu.limits import MAX_RANK, MAX_TENSOR_BYTES


class Untyped(np.ndarray[Any, Any]):
    """An array held in the widest NumPy dtype of its kind, until an operator picks one that the chip has."""


def as_array(data: Any, name: str) -> NDArray[Any]:
    """`data` as a numeric array in the host's byte order, marked `Untyped` unless it brought a dtype."""
    if isinstance(data, np.ma.MaskedArray):
        raise EmuError(f"{name} is a masked array, and the chip has no masks. Pass {name}.filled(...).")
    try:
        array = data if isinstance(data, Untyped) else np.asarray(data)
        if not hasattr(data, "dtype"):
            if array.dtype == object and all(isinstance(value, int | float) for value in array.flat):
                array = array.astype(np.float64)  # integers past 64 bits
            array = array.view(Untyped)
    except (ValueError, TypeError, OverflowError) as error:
        raise EmuError(f"{name} is not a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biufc":
        raise EmuError(f"{name} must hold numbers or booleans, not {array.dtype}.")
    if array.ndim > MAX_RANK:
        raise EmuError(f"{name} has rank {array.ndim}, and emu's limit is {MAX_RANK}. Merge some axes.")
    if not array.dtype.isnative and array.nbytes <= MAX_TENSOR_BYTES:  # a larger one is refused, with no copy made
        return array.astype(array.dtype.newbyteorder("="))
    return array
