"""The same checks with the JIT off, where there is no compiler to put them in: buffers report their own use."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.compiler.pointers import as_stored, host_address
from emu.core import METHODS, Core
from emu.core.blocks import Steps
from emu.machine.buffers import touch
from emu.machine.state import FAULT, fail

_READ, _WRITE = range(2)
_running = threading.local()
"""Its `core` is the one that runs on this thread."""


def _touch(addresses: int | NDArray[np.int64], itemsize: int, how: int) -> None:
    """Tells the checker of an access to one element, or to each run of neighbouring elements."""
    if isinstance(addresses, int):
        touch(_running.core, addresses, itemsize, how, 0)
    elif addresses.size:
        addresses = np.ravel(addresses)
        for run in np.split(addresses, np.flatnonzero(np.diff(addresses) != itemsize) + 1):
            touch(_running.core, int(run[0]), run.size * itemsize, how, 0)


def _addresses(array: NDArray[Any]) -> NDArray[np.int64]:
    indices: Any = np.indices(array.shape, sparse=True)
    steps = (index * stride for index, stride in zip(indices, array.strides, strict=True))
    return np.broadcast_to(sum(steps, np.int64(array.ctypes.data)), array.shape)


def _touch_all(value: Any, how: int) -> None:
    if isinstance(value, tuple | list):
        for member in value:
            _touch_all(member, how)
    elif isinstance(value, WatchedBuffer):
        _touch(_addresses(_plain(value)), value.itemsize, how)


def _plain(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_plain, value))
    return value.view(np.ndarray) if isinstance(value, WatchedBuffer) else value


def _watched(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_watched, value))
    if isinstance(value, Steps):
        return map(_watched, value)
    return value.view(WatchedBuffer) if isinstance(value, np.ndarray) else value


def _buffers(value: Any) -> Iterator[NDArray[Any]]:
    if isinstance(value, tuple | list):
        yield from (buffer for member in value for buffer in _buffers(member))
    elif isinstance(value, np.ndarray):
        yield value


def _call(function: Any, args: Any, kwargs: Any, written: Any = ()) -> Any:
    """A function that gives a view, or only a fact about shapes, has touched nothing. Any other has read all."""
    given = [*_buffers(args), *_buffers(list(kwargs.values()))]
    result = function(*_plain(tuple(args)), **{name: _plain(value) for name, value in kwargs.items()})
    views = [np.may_share_memory(made, _plain(buffer)) for made in _buffers(result) for buffer in given]
    name = getattr(function, "__name__", "")
    if not (name.endswith("_like") or name in ("shape", "ndim", "size") or (any(views) and not written)):
        for buffer in given:
            if sum(buffer is other for other in given) > sum(buffer is other for other in written):
                _touch_all(buffer, _READ)
        _touch_all(written, _WRITE)
    return _watched(result)


class _Flat:
    def __init__(self, buffer: WatchedBuffer) -> None:
        self._buffer = buffer

    def _index(self, index: Any) -> Any:
        if isinstance(index, int | np.integer):
            _require_inside(index, self._buffer.size)
        return np.unravel_index(np.arange(self._buffer.size)[index], self._buffer.shape)

    def __getitem__(self, index: Any) -> Any:
        return self._buffer[self._index(index)]

    def __setitem__(self, index: Any, value: Any) -> None:
        self._buffer[self._index(index)] = value

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(self._buffer.size))


def _require_inside(index: Any, extent: int) -> None:
    for each in [index] if isinstance(index, int) else np.ravel(index).tolist():
        if not -extent <= each < extent:
            fail(_running.core, FAULT.outside_buffer, each, extent, 0)


class WatchedBuffer(np.ndarray[Any, Any]):
    def _chosen(self, index: Any) -> Any:
        """The addresses of the elements that an index names."""
        given = index if isinstance(index, tuple) else (index,)
        if len(given) == self.ndim and all(type(part) is int or isinstance(part, np.integer) for part in given):
            return self._address_of_element(given)
        _touch_all(index, _READ)
        parts = [part for part in given if part is not None]
        axis = 0
        for part in map(_plain, parts):
            kind = np.asarray(part).dtype.kind
            if kind in "iu" and axis < self.ndim:
                _require_inside(part, self.shape[axis])
            axis += self.ndim - len(parts) + 1 if part is ... else np.ndim(part) if kind == "b" else 1
        if any(isinstance(part, np.ndarray | list) for part in parts):
            return _addresses(_plain(self))[_plain(index)]
        return _addresses(_plain(self)[given if ... in given else (*given, ...)])

    def _address_of_element(self, indices: tuple[int, ...]) -> int:
        address = host_address(self)
        for index, extent, stride in zip(map(int, indices), self.shape, self.strides, strict=True):
            _require_inside(index, extent)
            address += index % extent * stride
        return address

    def __getitem__(self, index: Any) -> Any:
        chosen, result = self._chosen(index), _plain(self)[_plain(index)]
        if not (isinstance(result, np.ndarray) and (np.may_share_memory(result, _plain(self)) or not result.size)):
            _touch(chosen, self.itemsize, _READ)
        return _watched(result)

    def __setitem__(self, index: Any, value: Any) -> None:
        _touch_all(value, _READ)
        _touch(self._chosen(index), self.itemsize, _WRITE)
        as_stored(_plain(self))[_plain(index)] = _plain(value)

    def __iter__(self) -> Any:
        return (self[i] for i in range(len(self)))

    @property
    def flat(self) -> Any:
        return _Flat(self)

    def __repr__(self) -> str:
        return repr(_plain(self))

    def __str__(self) -> str:
        return str(_plain(self))

    def __array_ufunc__(self, ufunc: Any, method: Any, *args: Any, **kwargs: Any) -> Any:
        return _call(getattr(ufunc, method), args, kwargs, list(_buffers(kwargs.get("out"))))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        in_place = function in (np.copyto, np.put, np.place, np.putmask, np.fill_diagonal)
        return _call(function, args, kwargs, [args[0]] if in_place else list(_buffers(kwargs.get("out"))))

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, *args: Any, **kwargs: Any) -> None:
        self[...] = np.sort(self, *args, **kwargs)


def _array_method(name: str) -> Callable[..., Any]:
    return lambda *args, **kwargs: _call(getattr(np.ndarray, name), args, kwargs)


for _name in ("copy", "astype", "argmax", "argmin", "argsort", "nonzero", "flatten", "dot", "item", "take", "repeat"):
    setattr(WatchedBuffer, _name, _array_method(_name))


class WatchedCore(Core):
    def __init__(self, address: int) -> None:
        super().__init__(address)
        _running.core = self


def _core_method(method: Callable[..., Any]) -> Callable[..., Any]:
    """A primitive reads all of its buffers, but for those that it says it writes. Other methods touch none."""

    def watched(*args: Any, **kwargs: Any) -> Any:
        if hasattr(method, "writes"):
            given = inspect.signature(method).bind(*args, **kwargs).arguments
            for name, value in given.items():
                _touch_all(value if name not in method.writes else None, _READ)
            _touch_all([given[name] for name in method.writes], _WRITE)
        return _watched(method(*_plain(args), **{name: _plain(value) for name, value in kwargs.items()}))

    return watched


for _name, _method in METHODS.items():
    setattr(WatchedCore, _name, _core_method(_method))
