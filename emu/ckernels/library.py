"""`emu.compile_c`: a library of C functions, each of which is a kernel."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from emu.chips import load_chip
from emu.ckernels import clang, symbols
from emu.ckernels.addresses import Map
from emu.ckernels.intrinsics import caveats
from emu.ckernels.launch import Returned, run
from emu.ckernels.libraries import CORE_MACROS, Libraries, twin_warnings
from emu.ckernels.pointees import ElementType, pointees
from emu.ckernels.prototype import Prototype
from emu.ckernels.unit import Unit
from emu.compiler.decorators import DISABLED
from emu.compiler.foreign import ForeignEntry
from emu.errors import EmuError
from emu.machine.state import CORE
from emu.runtime.foreign import ForeignKernel, Launch

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Macros = tuple[tuple[str, str], ...]

_SECTION = re.compile(rb"^[ \t]*#[ \t]*pragma[ \t]+DATA_SECTION\b|__attribute__\s*\(\(\s*section\b", re.MULTILINE)
_SHARED_SECTION = (
    "A variable's section is not modelled: each core has its own copy of a global, priced as L2. "
    "To share data or to keep it in DDR, pass it as an argument or use its address."
)


class CLibrary:
    """It holds its sources with their headers, so it can travel to a machine that lacks the files."""

    def __init__(self, texts: tuple[bytes, ...], macros: Macros) -> None:
        self._texts, self._macros = texts, macros
        self._units: dict[Map, Unit] = {}
        self._functions: dict[str, CKernel] = {}
        self._default = self._unit(Map.of(load_chip(None)))
        self._warnings = [_SHARED_SECTION] * any(map(_SECTION.search, texts)) + twin_warnings(texts)

    def _unit(self, addresses: Map) -> Unit:
        if addresses not in self._units:
            self._units[addresses] = Unit(self._texts, dict(self._macros), addresses)
        return self._units[addresses]

    @cached_property
    def _pointees(self) -> dict[str, list[ElementType | None]]:
        macros = self._default.map.macros() | dict(self._macros)
        return {name: each for text in self._texts for name, each in pointees(clang.with_types(text, macros)).items()}

    def __reduce__(self) -> Any:
        return _library, (self._texts, self._macros)

    def __repr__(self) -> str:
        return f"<C library of {', '.join(self._default.exported) or 'no function'}>"

    def __dir__(self) -> list[str]:
        return list(self._default.exported)

    def __getitem__(self, name: str) -> CKernel:
        if name not in self._functions:
            if name not in self._default.exported:
                raise NoSuchFunction(
                    f"The C sources define no function {name}, or it is static. "
                    f"They have: {', '.join(self._default.exported) or 'none'}."
                )
            self._functions[name] = CKernel(self, name)
        return self._functions[name]

    def __getattr__(self, name: str) -> CKernel:
        if name.startswith("__"):
            raise AttributeError(name)
        return self[name]


class NoSuchFunction(EmuError, AttributeError):
    pass


class CKernel(ForeignKernel):
    """Each masked core runs it. Arrays arrive as pointers to their device addresses."""

    def __init__(self, library: CLibrary, name: str) -> None:
        self._library, self.name = library, name
        self._prototype = Prototype(library._default.functions[name])
        self.parameters = tuple(parameter.name for parameter in self._prototype.parameters)

    def __reduce__(self) -> Any:
        return CLibrary.__getitem__, (self._library, self.name)

    def __repr__(self) -> str:
        return f"<C kernel {self.name}({', '.join(self.parameters)})>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise EmuError(f"{self.name} is a kernel, and runs on a device: dev.launch(library.{self.name}, ...).")

    def bind(self, args: tuple[Any, ...]) -> tuple[tuple[str, ...], tuple[Any, ...]]:
        return self.parameters, self._prototype.converted(args)

    def run(self, launch: Launch) -> list[str]:
        return self._run(launch).warnings

    def _run(self, launch: Launch, argv: list[bytes] | None = None) -> Returned:
        if DISABLED:
            raise EmuError("A C kernel needs Numba's compiler. Unset NUMBA_DISABLE_JIT.")
        unit = self._library._unit(Map.of(launch.chip))
        outcome = run(launch, unit, _entry(unit, self.name, launch.group.checked), argv)
        of_intrinsics = caveats.warnings(unit.module, self.name, launch.chip)
        of_the_sources = [*self._library._warnings, *of_intrinsics, *self._misread(launch)]
        return outcome._replace(warnings=[*of_the_sources, *outcome.warnings])

    def _misread(self, launch: Launch) -> Iterator[str]:
        """NumPy's default dtypes are twice as wide as C's usual types, and the bytes are passed as they are."""
        for place, value in enumerate(launch.arguments.values):
            if isinstance(value, np.ndarray):
                pointee = dict(enumerate(self._library._pointees.get(self.name, ()))).get(place)
                if pointee and not pointee.takes(value.dtype):
                    yield (
                        f"{self.name}'s {self.parameters[place]} points to {pointee.name}, and gets an array of "
                        f"{value.dtype}. Convert it to {pointee.dtype}, or view it as uint8 if its bytes are meant."
                    )


class Main(CKernel):
    """A program's `main`, with its command line."""

    def __init__(self, library: CLibrary, argv: Iterable[str]) -> None:
        super().__init__(library, library["main"].name)
        self._argv = list(map(os.fsencode, argv))
        self.status = 0
        """After a run, that of the first core which did not end with 0."""

    def bind(self, args: tuple[Any, ...]) -> tuple[tuple[str, ...], tuple[Any, ...]]:
        return super().bind((0,) * len(self.parameters))

    def run(self, launch: Launch) -> list[str]:
        warnings, results = self._run(launch, self._argv)
        self.status = next(filter(None, results), 0)
        return warnings


_entries: dict[str, ForeignEntry] = {}
"""Machine code cannot be unloaded, so neither are these."""


def _entry(unit: Unit, name: str, checked: bool) -> int:
    def build(*stub: Any) -> Any:
        from emu.ckernels import rewrite  # a run from the cache needs none of this

        return rewrite.build(unit, name, checked, *stub)

    if (identity := f"{name}_{unit.digest}{'_checked' * checked}") not in _entries:
        symbols.define_all()
        _entries[identity] = ForeignEntry(identity, CORE, build)
    return _entries[identity].address


@lru_cache(maxsize=256)
def _library(texts: tuple[bytes, ...], macros: Macros) -> CLibrary:
    return CLibrary(texts, macros)


_read: dict[Any, tuple[dict[str, bytes | None], tuple[bytes, ...]]] = {}


def compile_c(
    *sources: Paths, include: Paths = (), define: Mapping[str, Any] | Iterable[str] | str = (), libraries: Paths = ()
) -> CLibrary:
    """Compiles C sources in the vendor's dialect. docs/c-kernels.md describes it.

    `include` names folders of headers. `define` gives macros, as a mapping or as strings such as `"TILE=64"`.
    `libraries` names folders of sources, from which a function that nothing else defines is taken.
    A second call costs only a look at the files, until one of them changes.
    """
    files, folders, macros = _paths(sources, "A source"), _paths(include, "include="), _macros(define)
    if not files:
        raise EmuError("compile_c needs a source file, as in emu.compile_c('kernel.c').")
    if library_folders := _paths(libraries, "libraries="):
        macros = tuple((CORE_MACROS | dict(macros)).items())
    contents, texts = _read.get(key := (files, folders, macros, library_folders), ({}, ()))
    if not texts or any(_content(path) != content for path, content in contents.items()):
        contents = {path: _content(path) for path in files}
        if missing := next((path for path in files if contents[path] is None), None):
            raise EmuError(f"The C source {missing[:200]} cannot be read. Give the path of a file.")
        all_macros = Map.of(load_chip(None)).macros() | dict(macros)
        with (searched := Libraries(library_folders)).header_flags() as flags:
            read = partial(clang.with_headers, include=folders, macros=all_macros, flags=flags)
            texts = searched.completed(tuple(map(read, files)), read, lambda texts: _library(texts, macros))
        _read[key] = {path: _content(path) for text in texts for path in clang.files_in(text)} | contents, texts
    return _library(texts, macros)


def _content(path: str) -> bytes | None:
    try:
        return Path(path).read_bytes() if os.path.isfile(path) else None
    except OSError:
        return None


def _paths(given: Any, subject: str) -> tuple[str, ...]:
    if isinstance(given, str | os.PathLike):
        return (os.path.abspath(given),)
    if isinstance(given, bytes) or not isinstance(given, Iterable | None):
        raise EmuError(f"{subject} must be a path or a list of paths, not {given!r}.")
    return tuple(path for each in given or () for path in _paths(each, subject))


def _macros(define: Any) -> Macros:
    if not isinstance(define, Mapping):
        given = [define] if isinstance(define, str) or not isinstance(define, Iterable | None) else define or ()
        define = {
            name: value if equals else None for name, equals, value in (str(each).partition("=") for each in given)
        }
    for name in define:
        if not re.fullmatch(r"[A-Za-z_]\w*(\([\w, .]*\))?", str(name)):
            raise EmuError(f"{name!r} is no name for a macro. Give define= as {{'TILE': 64}} or ['TILE=64'].")
    spelt = {"None": "1", "True": "1", "False": "0"}
    return tuple(
        (name, value if isinstance(value, str) else spelt.get(str(value), str(value))) for name, value in define.items()
    )
