"""A digest of all that Numba freezes into a function: its code, its helpers' in any file, and their constants."""

from __future__ import annotations

import dis
import enum
import hashlib
import sys
from collections.abc import Callable, Iterator
from functools import partial
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core import types
from numba.core.typing.templates import builtin_registry

from emu.compiler.decorators import declared_types
from emu.log.sites import PACKAGE

_MISSING = object()
_CONSTANTS = (type(None), type(...), int, float, complex, str, bytes, slice, np.generic, np.dtype, np.ufunc, types.Type)


class Fingerprint:
    def __init__(self, function: Callable[..., Any], methods: Callable[[set[str]], Any] | None = None) -> None:
        """`methods` gives the functions that some attributes stand for."""
        self.files: set[str] = set()
        self.attributes: set[str] = set()
        """The names that its code and its helpers' use."""
        self.complete = True
        """False if the function uses an object whose content cannot be told. Its code must then not be cached."""
        self._hash = hashlib.sha256()
        self._seen: set[int] = set()
        self._watched: list[tuple[Callable[[], Any], Any]] = []
        """How to read each thing that can be bound anew, and what it was."""
        self._contents: list[tuple[Any, bytes]] = []
        self._add(function)
        self._add(methods and methods(self.attributes))
        self.digest = self._hash.hexdigest()

    def is_current(self) -> bool:
        """False once a helper or a constant has been bound anew, or an array has been changed in place."""
        return all(read() is value for read, value in self._watched) and all(
            _content(array) == content for array, content in self._contents
        )

    def _note(self, *facts: Any) -> None:
        self._hash.update(repr(facts).encode())

    def _add(self, value: Any) -> None:
        if isinstance(value, enum.Enum):
            self._note(value.name, value.value)
        elif isinstance(value, np.ndarray | np.void):
            self._contents.append((value, _content(value)))
            self._hash.update(self._contents[-1][1])
        elif isinstance(value, _CONSTANTS):
            self._note(type(value).__name__, value)
        elif isinstance(value, tuple | frozenset):
            self._note(getattr(value, "_fields", None), len(value))
            for member in value if isinstance(value, tuple) else sorted(value, key=repr):
                self._add(member)
        elif isinstance(value, CodeType):
            self._note(value.co_code, value.co_names, value.co_varnames, value.co_exceptiontable)
            self._note(value.co_filename, value.co_firstlineno, value.co_linetable)
            self._add(value.co_consts)
        elif isinstance(value, type):
            self._add_class(value)
        elif inner := _python_function(value):
            self._note([getattr(value, name, None) for name in ("targetoptions", "counted", "types")])
            self._note(declared_types(value))
            if value is inner and id(inner) not in self._seen:
                self._add_function(inner)
                self._add(tuple(_overloads_of(inner)))
            self._add_function(inner)
        elif isinstance(value, ModuleType):
            self._note(value.__name__)
        elif _is_library(getattr(value, "__module__", None)) and hasattr(value, "__name__"):
            self._note(value.__module__, value.__name__)
        else:
            self.complete = False

    def _add_class(self, cls: type) -> None:
        self._note(
            cls.__module__, cls.__qualname__, getattr(cls, "_fields", None), getattr(cls, "_field_defaults", None)
        )
        if issubclass(cls, enum.Enum):
            self._add(tuple(cls))
        elif not (issubclass(cls, tuple | BaseException) or _is_library(cls.__module__)) or hasattr(cls, "class_type"):
            self.complete = False

    def _add_function(self, function: FunctionType) -> None:
        self._note(function.__module__, function.__qualname__)
        file = function.__code__.co_filename
        if id(function) in self._seen or (_is_library(function.__module__) and not file.startswith("<")):
            return
        self._seen.add(id(function))
        self._note(file)  # compiled code holds the path, for its source lines
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        names = sorted(_names(function.__code__))
        self.attributes.update(names)
        for cell in cells.values():
            self._follow(partial(_contents_of, cell), names)
        if file.startswith(PACKAGE):  # emu's sources are in every key, but not what its functions close over
            return
        self.files.add(file)
        self._follow(lambda: function.__code__, names)
        self._follow(lambda: function.__defaults__, names)
        for name in sorted(_globals(function.__code__)):
            self._follow(partial(function.__globals__.get, name, _MISSING), names)

    def _follow(self, read: Callable[[], Any], names: list[str], modules: tuple[ModuleType, ...] = ()) -> None:
        """Adds a value and watches it. For a module, it follows each attribute that the function names anywhere."""
        self._watched.append((read, value := read()))
        self._note(value is _MISSING)
        if value is not _MISSING:
            self._add(value)
        if isinstance(value, ModuleType) and not _is_library(value.__name__) and value not in modules:
            for name in names:
                if name in vars(value):
                    self._follow(partial(vars(value).get, name, _MISSING), names, (*modules, value))


def _content(array: Any) -> bytes:
    return repr((array.dtype, array.shape)).encode() + array.tobytes()


def _contents_of(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


def _overloads_of(function: FunctionType) -> Iterator[FunctionType]:
    """Numba compiles a plain function through what `overload` has registered for it."""
    if not (_is_library(function.__module__) or function.__code__.co_filename.startswith(PACKAGE)):
        for key, kind in builtin_registry.globals:
            if key is function:
                yield from (each._overload_func for each in kind.templates if hasattr(each, "_overload_func"))


def _python_function(value: Any) -> FunctionType | None:
    """The function behind a kernel, a dispatcher, an intrinsic or a vectorized function."""
    value = value if hasattr(value, "py_func") else getattr(value, "_dispatcher", value)
    inner = getattr(value, "py_func", None) or getattr(value, "_defn", value)
    return inner if isinstance(inner, FunctionType) else None


def _is_library(module: str | None) -> bool:
    root = (module or "").partition(".")[0]
    return root in ("numba", "numpy") or (root in sys.stdlib_module_names and _is_standard(root))


def _is_standard(root: str) -> bool:
    """A user's file may bear the name of a standard module."""
    file = getattr(sys.modules.get(root), "__file__", None)
    return file is None or file.startswith(sys.base_prefix)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _names(code: CodeType) -> set[str]:
    return {name for each in _codes(code) for name in each.co_names}


def _globals(code: CodeType) -> set[str]:
    loads = (step for each in _codes(code) for step in dis.get_instructions(each) if step.opname == "LOAD_GLOBAL")
    return {step.argval for step in loads}
