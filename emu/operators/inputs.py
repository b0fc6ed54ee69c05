"""What an operator does with its inputs unless it says otherwise."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.chips import Chip
from emu.errors import EmuError
from emu.values import dtypes
from emu.values.untyped import Untyped


def to_chip_dtype(chip: Chip, array: NDArray[Any], name: str, dtype: Any) -> NDArray[Any]:
    """Converts to `dtype` if one is named. An array's own dtype is otherwise kept, and refused if the chip lacks it."""
    if dtype is not None:
        return dtypes.convert(array, chip.require(dtype), name)
    if not isinstance(array, Untyped):
        return array
    if (adopted := dtypes.adopt(chip, array)) is None:
        raise EmuError(
            f"None of {chip.name}'s dtypes ({', '.join(chip.dtypes)}) holds the values of {name}. Scale them."
        )
    return adopted


def normal_example(
    rng: np.random.Generator, count: int, shape: tuple[int, ...] = (1 << 18,), density: float = 1.0, dtype: Any = "fp32"
) -> list[NDArray[Any]]:
    """Standard normal values for each input, of which the share `density` is kept and the rest zeroed."""
    arrays = [np.asarray(rng.standard_normal(shape, np.float32)) for _ in range(count)]
    for array in arrays if density < 1 else ():
        array[rng.random(shape, np.float32) >= density] = 0
    return [array.astype(dtypes.parse(dtype or "fp32"), copy=False) for array in arrays]
