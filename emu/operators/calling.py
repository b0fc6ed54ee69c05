"""How the functions in an operator's declaration are called, and what they return is read."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray


def arrays_in(value: Any, keep_class: bool = False) -> list[NDArray[Any]]:
    """The arrays in a result or in inputs, however they are nested in tuples and lists."""
    if isinstance(value, list | tuple):
        return [array for member in value for array in arrays_in(member, keep_class)]
    return [np.array(value, copy=None, subok=keep_class)] if isinstance(value, np.ndarray | np.generic) else []


def call_naming(function: Callable[..., Any], /, *args: Any, **offered: Any) -> Any:
    """Calls `function` with those of the offered keywords that it names."""
    if not inspect.isfunction(function):  # NumPy's own, whose keywords mean other things
        return function(*args)
    takes = _keywords(function)
    return function(*args, **{name: value for name, value in offered.items() if takes is None or name in takes})


@lru_cache(maxsize=1024)
def _keywords(function: Callable[..., Any]) -> frozenset[str] | None:
    """None if it takes any."""
    parameters = inspect.signature(function).parameters
    return None if any(each.kind is each.VAR_KEYWORD for each in parameters.values()) else frozenset(parameters)
