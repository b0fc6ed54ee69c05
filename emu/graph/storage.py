"""How the chip holds a model's tensors, whose dtypes it may lack.

int64 is narrowed to int32, and floats take the dtype that the user asks for. Unsigned quantised values move down by
half their range, and so do their zero points, which keeps every difference between the two. A chip without int8 holds
bytes as int16.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.errors import Unsupported
from emu.values import dtypes

DType = np.dtype[Any]

_ZERO_SHIFT = {np.dtype(np.uint8): 2**7, np.dtype(np.uint16): 2**15}
_FLOATS = (np.float16, np.float32, np.float64)
_INFINITE = 1e9
"""From here on, a constant stands for infinity, as in an attention mask or the open end of a Clip."""
_MOST_TENSOR_ERROR, _MOST_CHANNEL_ERROR = 0.002, 0.1
"""As shares of the largest value. Ordinary rounding to fp16 stays under both; underflow does not."""


@dataclass
class Storage:
    has_int8: bool = True
    floats: DType | None = None
    """The dtype for all floats, if one is asked for."""
    saturated: dict[str, float] = field(default_factory=dict)
    """By name, the tensors that `held` has saturated, each with such a value."""

    def copy(self) -> Storage:
        """For one run, whose inputs may saturate too."""
        return replace(self, saturated=self.saturated.copy())

    def dtype(self, dtype: DType) -> DType:
        if dtype == np.int64:
            return np.dtype(np.int32)
        if dtype in (np.int8, np.uint8, np.uint16):
            return np.dtype(np.int8 if dtype.itemsize == 1 and self.has_int8 else np.int16)
        return self.floats if self.floats is not None and dtype in _FLOATS else dtype

    def held(self, array: NDArray[Any], name: str, is_data: bool = True) -> NDArray[Any]:
        """The array as the chip holds it. What is no data, such as a slice's end or a scale, is never cut short."""
        dtype = self.dtype(array.dtype)
        if dtype == array.dtype or (dtype.kind == "f" and not is_data):
            return array
        if array.dtype in _ZERO_SHIFT:
            return np.asarray(np.subtract(array, _ZERO_SHIFT[array.dtype], dtype=np.int32), dtype)
        with np.errstate(over="ignore"):
            held = array.astype(dtype)
        if dtype.kind == "f":
            return self._saturate(array, held, name)
        if np.array_equal(array, held):
            return held
        if not is_data:
            return array
        raise Unsupported(
            f"{name} holds {array[array != held][0]}, which int32 cannot. "
            "The chips have no int64, so it is narrowed to int32. Scale the values, or use floats."
        )

    def _saturate(self, array: NDArray[Any], held: NDArray[Any], name: str) -> NDArray[Any]:
        overflows = np.isinf(held) & np.isfinite(array)
        if not overflows.any():
            return held
        values = array[overflows]
        is_mask = values.max() < 0 and not array[~overflows].any()
        if not is_mask and np.abs(values).min() < _INFINITE:
            raise Unsupported(
                f"{name} holds {values[np.abs(values).argmin()]}, which {dtypes.name_of(held.dtype)} cannot. "
                "Scale the values, or use a wider dtype."
            )
        self.saturated[name] = float(values[0])
        held[overflows] = np.copysign(np.finfo(held.dtype).max, values)
        return held

    def warnings(self) -> Iterator[str]:
        if self.saturated and self.floats is not None:
            name, value = next(iter(self.saturated.items()))
            yield (
                f"{dtypes.name_of(self.floats)} cannot hold {value:.3g} in {name}{and_others(len(self.saturated))}. "
                f"Such values are saturated at {np.copysign(float(np.finfo(self.floats).max), value):g}."
            )


def restored(array: NDArray[Any], dtype: DType | None) -> NDArray[Any]:
    """In the model's dtype, from the one that the chip holds."""
    if dtype is None or array.dtype == dtype:
        return array
    if dtype in _ZERO_SHIFT:
        array = np.add(array, _ZERO_SHIFT[dtype], dtype=np.int32)
    return np.asarray(array, dtype)


def underflows(array: NDArray[Any], dtype: DType) -> bool:
    """True if rounding to `dtype` would ruin the tensor as a whole, or one channel along its first or last axis."""
    if array.dtype.kind != "f" or array.itemsize <= dtype.itemsize or not array.size:
        return False
    sizes = np.abs(np.atleast_1d(array.squeeze()))
    for channels in (sizes.reshape(len(sizes), -1), sizes.reshape(-1, sizes.shape[-1]).T):
        largest = channels.max(axis=1)
        small = largest[largest < np.finfo(dtype).smallest_normal]
        errors = np.abs(small.astype(dtype) - small)
        if (errors > _MOST_CHANNEL_ERROR * small).any():
            return True
        if small.size == largest.size:
            return bool(np.abs(sizes.astype(dtype) - sizes).max() > _MOST_TENSOR_ERROR * small.max())
    return False


def and_others(count: int) -> str:
    """Follows the name of the first of `count` tensors."""
    return f" and {count - 1:,} more" if count > 1 else ""
