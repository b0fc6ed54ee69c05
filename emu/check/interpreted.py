"""The same checks with the JIT off, where there is no compiler to put them in: buffers report their own use."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from emu.check.access import READ, VIEW, WRITE, touch, touch_at
from emu.check.shadow import after_dma
from emu.check.uses import DMA_METHODS, function_uses, method_uses
from emu.core import METHODS, Core


def _plain(value: Any) -> Any:
    if isinstance(value, tuple) and not hasattr(value, "_fields"):
        return tuple(map(_plain, value))
    return value.view(np.ndarray) if isinstance(value, WatchedBuffer) else value


def _call(function: Any, uses: Iterable[tuple[Any, int]], args: Any, kwargs: Any) -> Any:
    for value, how in uses:
        for member in value if isinstance(value, tuple) else [value]:
            if isinstance(member, np.ndarray):
                touch(_plain(member), how)
    result = function(*_plain(tuple(args)), **{name: _plain(value) for name, value in kwargs.items()})
    return result.view(WatchedBuffer) if isinstance(result, np.ndarray) else result


class WatchedBuffer(np.ndarray[Any, Any]):
    def __getitem__(self, index: Any) -> Any:
        touch_at(_plain(self), _plain(index), VIEW)
        result = super().__getitem__(index)
        if not (
            isinstance(result, np.ndarray) and (np.may_share_memory(_plain(result), _plain(self)) or not result.size)
        ):
            touch_at(_plain(self), _plain(index), READ)
        return result

    def __setitem__(self, index: Any, value: Any) -> None:
        touch_at(_plain(self), _plain(index), WRITE)
        _call(_plain(self).__setitem__, [(value, READ)], (index, value), {})

    def __iter__(self) -> Any:
        touch(_plain(self), READ if self.ndim == 1 else VIEW)
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        return repr(_plain(self))

    def __str__(self) -> str:
        return str(_plain(self))

    def __array_ufunc__(self, ufunc: Any, method: Any, *args: Any, **kwargs: Any) -> Any:
        return _call(getattr(ufunc, method), function_uses(ufunc, args, kwargs), args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _call(function, function_uses(function, args, kwargs), args, kwargs)


def _array_method(name: str) -> Callable[..., Any]:
    return lambda *args, **kwargs: _call(getattr(np.ndarray, name), function_uses(name, args, kwargs), args, kwargs)


for _name in ("fill", "sort", "copy", "astype", "argmax", "argmin", "argsort", "nonzero", "flatten", "dot", "item"):
    setattr(WatchedBuffer, _name, _array_method(_name))


class WatchedCore(Core):
    pass


def _core_method(name: str) -> Callable[..., Any]:
    def method(self: WatchedCore, *args: Any, **kwargs: Any) -> Any:
        result = _call(METHODS[name], method_uses(name, args, kwargs), (self, *args), kwargs)
        if name in DMA_METHODS:
            after_dma(result)
        return result

    return method


for _name in METHODS:
    setattr(WatchedCore, _name, _core_method(_name))
