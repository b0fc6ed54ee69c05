"""What a checked kernel calls before it touches a buffer: whole, or through an index."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba.core import types
from numba.extending import overload
from numpy.typing import NDArray

from emu.check.shadow import note_plain_write, touch_bytes, watched
from emu.compiler.decorators import inlined, routine
from emu.compiler.pointers import address_of
from emu.core.elements import wide
from emu.core.state import FAULT, fail

READ, WRITE, PRICED_WRITE, VIEW = range(4)
"""How a buffer is used. A priced write is a vector primitive's; a view is only made, not yet read."""


@inlined
def _touch_run(address: int, nbytes: int, how: int) -> None:
    if how != VIEW:
        touch_bytes(address, nbytes, how != READ)
    if how == WRITE and nbytes:
        note_plain_write(address)


@routine
def touch(array: NDArray[Any], how: int) -> None:
    # Its elements leave no gap if the last lies as far from the first as in a packed array.
    if array.size == 0 or _offset(array.shape, array.strides, array.size - 1) == (array.size - 1) * array.itemsize:
        _touch_run(address_of(array), array.size * array.itemsize, how)
    elif how != VIEW:
        for element in range(array.size):
            _touch_run(address_of(array) + _offset(array.shape, array.strides, element), array.itemsize, how)


def _offset(shape: Any, strides: Any, element: int) -> int:
    offset = 0
    for axis in range(len(shape)):
        offset += element % shape[axis] * strides[axis]
        element //= shape[axis]
    return offset


@overload(_offset, strict=False)
def _typed_offset(shape: Any, strides: Any, element: Any) -> Any:
    return _offset if len(shape) else lambda shape, strides, element: 0


@inlined
def _place(index: int, extent: int) -> int:
    """A negative index counts from the end, as in NumPy."""
    place = wide(index)
    if not -extent <= place < extent:
        fail(watched(), FAULT.outside_buffer, place, extent, 0)
    return place + extent if place < 0 else place


def _is_integer_array(index: Any) -> bool:
    if isinstance(index, types.Array):
        return isinstance(index.dtype, types.Integer)
    return isinstance(index, np.ndarray) and index.dtype.kind in "iu"


def _bounded(array: NDArray[Any], index: Any, axis: int) -> int:
    """Checks each integer in the tuple `index`, and returns the offset in bytes that they add up to."""
    if not index:
        return 0
    head, rest = index[0], index[1:]
    if head is None or head is Ellipsis:
        return _bounded(array, rest, axis if head is None else array.ndim - sum(i is not None for i in rest))
    if isinstance(head, int | np.integer):
        return _bounded_integer(array, index, axis)
    return _bounded_array(array, index, axis) if _is_integer_array(head) else _bounded(array, rest, axis + 1)


def _bounded_integer(array: NDArray[Any], index: Any, axis: int) -> int:
    return _place(index[0], array.shape[axis]) * array.strides[axis] + _bounded(array, index[1:], axis + 1)


def _bounded_array(array: NDArray[Any], index: Any, axis: int) -> int:
    for each in index[0].flat:
        _place(each, array.shape[axis])
    return _bounded(array, index[1:], axis + 1)


@overload(_bounded, strict=False)
def _typed_bounded(array: Any, index: Any, axis: Any) -> Any:
    if not len(index):
        return lambda array, index, axis: 0
    if isinstance(index[0], types.Integer):
        return _bounded_integer
    if _is_integer_array(index[0]):
        return _bounded_array
    if index[0] == types.ellipsis:
        after = sum(kind != types.none for kind in list(index)[1:])
        return lambda array, index, axis: _bounded(array, index[1:], array.ndim - after)
    if index[0] == types.none:
        return lambda array, index, axis: _bounded(array, index[1:], axis)
    return lambda array, index, axis: _bounded(array, index[1:], axis + 1)


def touch_at(array: NDArray[Any], index: Any, how: int) -> None:
    """Checks the bounds of `array[index]`, and touches the elements that it names."""
    if not isinstance(index, tuple):
        touch_at(array, (index,), how)
    elif not any(isinstance(part, np.ndarray | list) for part in index):
        _bounded(array, index, 0)
        touch(array[index if ... in index else (*index, ...)], how)
    elif array.ndim == len(index) == 1:
        (_touch_listed if _is_integer_array(np.asarray(index[0])) else _touch_masked)(
            array, (np.asarray(index[0]),), how
        )
    else:
        _touch_all(array, index, how)


def _touch_element(array: NDArray[Any], index: Any, how: int) -> None:
    _touch_run(address_of(array) + _bounded(array, index, 0), array.itemsize, how)


def _touch_view(array: NDArray[Any], index: Any, how: int) -> None:
    _bounded(array, index, 0)
    touch(array[index], how)


def _touch_listed(array: NDArray[Any], index: Any, how: int) -> None:
    for each in index[0].flat:
        _touch_run(address_of(array) + _place(each, array.size) * array.strides[0], array.itemsize, how)


def _touch_masked(array: NDArray[Any], index: Any, how: int) -> None:
    for i in range(index[0].size):
        if index[0][i]:
            _touch_run(address_of(array) + _place(i, array.size) * array.strides[0], array.itemsize, how)


def _touch_all(array: NDArray[Any], index: Any, how: int) -> None:
    _bounded(array, index, 0)
    touch(array, how)


@overload(touch_at, strict=False)
def _typed_touch_at(array: Any, index: Any, how: Any) -> Any:
    if not isinstance(index, types.BaseTuple):
        return lambda array, index, how: touch_at(array, (index,), how)
    if not any(isinstance(part, types.Array | types.List) for part in index):
        one = len(index) == array.ndim and all(isinstance(part, types.Integer) for part in index)
        return _touch_element if one else _touch_view
    if array.ndim == len(index) == 1 and isinstance(index[0], types.Array):
        return _touch_listed if _is_integer_array(index[0]) else _touch_masked
    return _touch_all
