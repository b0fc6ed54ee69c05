"""From a model's dtypes to those that the chip holds."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.errors import Unsupported
from emu.values import dtypes


def held_as(dtype: np.dtype[Any], floats: np.dtype[Any] | None) -> np.dtype[Any]:
    """`floats` is the dtype for all floats, if one is asked for."""
    if dtype == np.int64:
        return np.dtype(np.int32)
    return floats if floats is not None and dtype in (np.float16, np.float32, np.float64) else dtype


def narrowed(array: NDArray[Any], floats: np.dtype[Any] | None, name: str, is_data: bool = True) -> NDArray[Any]:
    """What is no data, such as the end of a slice, stays int64 if it has to."""
    if (dtype := held_as(array.dtype, floats)) == array.dtype:
        return array
    with np.errstate(over="ignore"):
        held = array.astype(dtype)
    lost = array != held if dtype.kind == "i" else np.isinf(held) & np.isfinite(array)
    if not lost.any():
        return held
    if not is_data and dtype.kind == "i":
        return array
    way = (
        "The chips have no int64, so it is narrowed to int32. Scale the values, or use floats"
        if dtype.kind == "i"
        else "Scale the values, or use a wider dtype"
    )
    raise Unsupported(f"{name} holds {array.flat[lost.argmax()]}, which {dtypes.name_of(dtype)} cannot. {way}.")
