"""What happens to a finished block of sums: a bias, an activation, and the rounding to fp16."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

import emu
from emu.library import working_dtype
from emu.math import get, maximum, minimum, put, with_real

BOUNDS = {None: (-np.inf, np.inf), "relu": (0, np.inf), "relu6": (0, 6)}


def result_dtype(a: NDArray[Any], b: NDArray[Any], bias: NDArray[Any] | None, activation: str | None) -> np.dtype[Any]:
    if activation not in BOUNDS:
        raise emu.EmuError(f"activation is {activation!r}. Use relu or relu6, or leave it out.")
    if a.dtype != b.dtype:
        raise emu.EmuError(f"The factors are {a.dtype} and {b.dtype}. Give them one dtype, with dtype= or cast.")
    dtype = np.dtype(np.int32) if a.dtype.kind == "i" else a.dtype
    if bias is not None and not np.can_cast(bias.dtype, dtype, "same_kind"):
        raise emu.EmuError(f"bias is {bias.dtype}, which the result, {dtype}, cannot hold. Convert it.")
    return dtype


def activated(values: NDArray[Any], activation: str | None) -> NDArray[Any]:
    """For a reference. Integers have wrapped by then."""
    values = np.array(values, np.int32 if values.dtype.kind == "i" else None) if activation else values
    if activation:
        values.real[...] = np.clip(values.real, 0, 6 if activation == "relu6" else None)
    return values


def bounds_of(activation: str | None, dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """Between which it holds the real part."""
    if dtype.kind == "i":
        return tuple(np.clip(BOUNDS[activation], np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype))
    return tuple(np.array(BOUNDS[activation], np.finfo(working_dtype(dtype)).dtype))


@emu.kernel
def finish(core: emu.Core, out: Any, sums: Any, bias: Any, batch: int, bounds: tuple[Any, Any]) -> None:
    """Of one matrix in a batch. `bias` has one row or all, and one column or all; or it is empty."""
    kind, (low, high) = sums.dtype.type, bounds
    for row in range(sums.shape[1]):
        line, results, own_row = sums[batch, row], out[batch, row], min(row, bias.shape[1] - 1)
        if bias.shape[2] > 1:
            added = bias[batch, own_row]
            for i in range(line.size):
                value = kind(line[i] + get(added, i))
                put(results, i, with_real(value, minimum(maximum(value.real, low), high)))
        else:
            offset = kind(get(bias[batch, own_row], 0)) if bias.size else kind(0)
            for i in range(line.size):
                value = kind(line[i] + offset)
                put(results, i, with_real(value, minimum(maximum(value.real, low), high)))
