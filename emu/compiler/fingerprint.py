"""A digest of all that Numba freezes into a function: its code, its helpers' in any file, and their constants."""

from __future__ import annotations

import contextlib
import dis
import enum
import hashlib
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core import types

from emu.log.sites import PACKAGE

_MISSING = object()
_CONSTANTS = (type(None), type(...), int, float, complex, str, bytes, slice, np.generic, np.dtype, np.ufunc, types.Type)


class Fingerprint:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.files: set[str] = set()
        self.complete = True
        """False if the function uses an object whose content cannot be told. Its code must then not be cached."""
        self._hash = hashlib.sha256()
        self._seen: set[int] = set()
        self._bindings: dict[tuple[int, str], tuple[Mapping[str, Any], str, Any]] = {}
        self._add(function)
        self.digest = self._hash.hexdigest()

    def is_current(self) -> bool:
        """False once a helper or a constant has been bound anew, as happens in a notebook."""
        return all(namespace.get(name, _MISSING) is value for namespace, name, value in self._bindings.values())

    def _note(self, *facts: Any) -> None:
        self._hash.update(repr(facts).encode())

    def _add(self, value: Any) -> None:
        if isinstance(value, enum.Enum):
            self._note(value.name, value.value)
        elif isinstance(value, _CONSTANTS):
            self._note(type(value).__name__, value)
        elif isinstance(value, np.ndarray):
            self._note(value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest())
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
            self._note(getattr(value, "targetoptions", None), getattr(value, "locals", None))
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
        if id(function) in self._seen or _is_library(function.__module__) or file.startswith(PACKAGE):
            return
        self._seen.add(id(function))
        if file not in self.files:
            self.files.add(file)
            with contextlib.suppress(OSError):  # an `overload` of the function is out of sight, but usually beside it
                self._hash.update(Path(file).read_bytes())
        self._add((function.__code__, function.__defaults__))
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        closure = {name: cell.cell_contents for name, cell in cells}
        for first, *attributes in _references(function.__code__):
            value = self._follow(closure if first in closure else function.__globals__, first)
            while attributes and isinstance(value, ModuleType) and not _is_library(value.__name__):
                value = self._follow(vars(value), attributes.pop(0))

    def _follow(self, namespace: Mapping[str, Any], name: str) -> Any:
        value = namespace.get(name, _MISSING)
        self._bindings[id(namespace), name] = namespace, name, value
        if value is not _MISSING:
            self._add(value)
        return value


def _python_function(value: Any) -> FunctionType | None:
    """The function behind a kernel, a dispatcher, an intrinsic or a vectorized function."""
    value = getattr(value, "_dispatcher", value)
    inner = getattr(value, "py_func", None) or getattr(value, "_defn", value)
    return inner if isinstance(inner, FunctionType) else None


def _is_library(module: str | None) -> bool:
    root = (module or "").partition(".")[0]
    return root in ("numba", "numpy") or (root in sys.stdlib_module_names and _is_standard(root))


def _is_standard(root: str) -> bool:
    """A user's file may bear the name of a standard module."""
    file = getattr(sys.modules.get(root), "__file__", None)
    return file is None or file.startswith(sys.base_prefix)


def _references(code: CodeType) -> Iterator[list[str]]:
    """Each global or closure name that `code` loads, with the attributes that follow it."""
    chain: list[str] = []
    for instruction in dis.get_instructions(code):
        if chain and instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            chain.append(instruction.argval)
        elif instruction.opname != "EXTENDED_ARG":
            if chain:
                yield chain
            chain = [instruction.argval] if instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF") else []
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _references(constant)
