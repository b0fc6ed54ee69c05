"""Sums in NumPy's pairwise order, so that a kernel's float sum has the bits of its reference."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import NDArray

from emu.compiler.decorators import routine
from emu.core.elements import get, like, wide

_LEAF = 128
_WAYS = 8


def total(buffer: NDArray[Any]) -> Any:
    return int(buffer.sum(dtype=np.int64)) if buffer.dtype.kind in "biu" else _float_total(buffer)


@overload(total, strict=False)
def _total(buffer: Any) -> Any:
    return _integer_total if isinstance(buffer.dtype, types.Integer | types.Boolean) else _float_total


def _integer_total(buffer: NDArray[Any]) -> Any:
    result = wide(0)
    for i in range(buffer.size):
        result += wide(buffer[i])
    return result


def _float_total(buffer: NDArray[Any]) -> Any:
    return like(like(0, buffer) + _pairwise(buffer), buffer)


@routine
def _pairwise(buffer: NDArray[Any]) -> Any:
    if buffer.size <= _LEAF:
        return _leaf(buffer)
    middle = buffer.size // (2 * _WAYS) * _WAYS
    return _pairwise(buffer[:middle]) + _pairwise(buffer[middle:])


@routine
def _leaf(buffer: NDArray[Any]) -> Any:
    whole = buffer.size // _WAYS * _WAYS
    result = like(0, buffer)
    if whole:
        low = (_way(buffer, 0) + _way(buffer, 1)) + (_way(buffer, 2) + _way(buffer, 3))
        result = low + ((_way(buffer, 4) + _way(buffer, 5)) + (_way(buffer, 6) + _way(buffer, 7)))
    for i in range(whole, buffer.size):
        result += get(buffer, i)
    return result


@routine
def _way(buffer: NDArray[Any], first: int) -> Any:
    result = get(buffer, first)
    for i in range(first + _WAYS, buffer.size // _WAYS * _WAYS, _WAYS):
        result += get(buffer, i)
    return result
