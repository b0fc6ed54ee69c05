"""What an operator does with its inputs unless it says otherwise."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.chips import Chip
from emu.errors import EmuError, Unsupported
from emu.values import dtypes
from emu.values.untyped import Untyped

_KINDS = "bifc"


def to_chip_dtype(chip: Chip, array: NDArray[Any], name: str, dtype: Any) -> NDArray[Any]:
    """Converts to `dtype` if one is named. An array's own dtype is otherwise kept, and refused if the chip lacks it."""
    if dtype is not None:
        return dtypes.convert(array, dtypes.parse(dtype) if dtype == np.bool_ else chip.require(dtype), name)
    if not isinstance(array, Untyped):
        return array
    if (adopted := dtypes.adopt(chip, array)) is None:
        raise EmuError(
            f"None of {chip.name}'s dtypes ({', '.join(chip.dtypes)}) holds the values of {name}. Scale them."
        )
    return adopted


def shared_dtype(chip: Chip, arrays: Sequence[NDArray[Any]], kinds: str) -> np.dtype[Any] | None:
    """For those that came with none: as NumPy takes Python numbers, in the first of `kinds` that holds them."""
    typed = [array.dtype for array in arrays if not isinstance(array, Untyped)]
    if len(typed) == len(arrays):
        return None
    needed = max(_KINDS.index(array.dtype.kind.replace("u", "i")) for array in arrays)
    kind = next((kind for kind in _KINDS[needed:] if kind in kinds), _KINDS[needed])
    if typed and _KINDS.index((common := np.result_type(*typed)).kind.replace("u", "i")) >= needed:
        return common
    if kind in "fc":
        least = np.dtype(np.float32 if kind == "f" else np.complex64)
        return np.result_type(least, *(dtype for dtype in typed if dtype.kind == "f"))
    return None


def require_kind(chip: Chip, array: NDArray[Any], name: str, kinds: str) -> NDArray[Any]:
    """The array, if it is in a dtype that the chip has and that means something to the operator."""
    if array.dtype.kind != "b" or "b" not in kinds:
        dtype = chip.require(array.dtype, f"Convert {name} with dtype= (--dtype).")
        if dtype.kind not in kinds:
            raise Unsupported(
                f"{name} is {dtypes.name_of(dtype)}, which has no meaning here. "
                f"Use {', '.join(dtypes_of(chip, kinds))}, with dtype= (--dtype)."
            )
    return array


def dtypes_of(chip: Chip, kinds: str | None) -> list[str]:
    """Those of the chip's that are of these kinds."""
    return [name for name in (*chip.dtypes, "bool") if dtypes.parse(name).kind in (kinds or "ifc")]
