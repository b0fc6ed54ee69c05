"""How the core's methods and NumPy's functions use the buffers given to them."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from emu.check.access import PRICED_WRITE, READ, WRITE
from emu.core import METHODS

T = TypeVar("T")

DMA_METHODS = ("load", "store", "load_strided", "store_strided")

_NO_ELEMENTS = {
    *("len", "isinstance", "type", "shape", "ndim", "size", "view", "reshape", "ravel", "transpose", "swapaxes"),
    *("empty_like", "zeros_like", "ones_like", "full_like", "expand_dims", "broadcast_to", "asarray", "flip"),
    *("split", "array_split", "atleast_1d", "atleast_2d", "moveaxis", "real", "imag"),
}
_WRITE_FIRST = {"copyto", "put", "place", "putmask", "fill_diagonal", "shuffle"}
_WRITE_SELF = {"fill", "sort", "put", "partition"}


def method_uses(name: str, args: Sequence[T], kwargs: Mapping[str, T]) -> Iterator[tuple[T, int]]:
    """For `core.<name>(*args, **kwargs)`. A DMA is checked afterwards, from its event."""
    if name not in (*DMA_METHODS, "lanes"):
        method = METHODS[name]
        for parameter, value in inspect.signature(method).bind(None, *args, **kwargs).arguments.items():
            if parameter != "self":
                yield value, PRICED_WRITE if parameter in getattr(method, "writes", ()) else READ


def function_uses(function: Any, args: Sequence[T], kwargs: Mapping[str, T]) -> Iterator[tuple[T, int]]:
    """For a library's function, or for an array's method, given as its name with the array first."""
    is_method = isinstance(function, str)
    name = function if is_method else getattr(function, "__name__", "")
    if name in _NO_ELEMENTS:
        return
    writes_first = name in (_WRITE_SELF if is_method else _WRITE_FIRST)
    inputs = function.nin if isinstance(function, np.ufunc) or hasattr(function, "ufunc") else len(args)
    for place, value in enumerate(args):
        yield value, WRITE if place >= inputs or (place == 0 and writes_first) else READ
    for keyword, value in kwargs.items():
        yield value, WRITE if keyword == "out" else READ
