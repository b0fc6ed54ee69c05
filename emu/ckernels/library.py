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
from emu.ckernels import clang
from emu.ckernels.addresses import Map
from emu.ckernels.intrinsics import caveats
from emu.ckernels.launch import Executable, run
from emu.ckernels.libraries import CORE_MACROS, Libraries, twin_warnings
from emu.ckernels.pointees import ElementType, pointees, with_unsigned_results
from emu.ckernels.prototype import Prototype
from emu.ckernels.unit import Unit
from emu.compiler.decorators import DISABLED
from emu.compiler.foreign import ForeignEntry
from emu.errors import EmuError
from emu.machine.state import CORE
from emu.runtime.foreign import ForeignKernel, Launch, Outcome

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
    def _typed(self) -> list[str]:
        return [clang.with_types(text, self._default.map.macros() | dict(self._macros)) for text in self._texts]

    @cached_property
    def _pointees(self) -> dict[str, list[ElementType | None]]:
        return {name: each for text in self._typed for name, each in pointees(text).items()}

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

    def run(self, launch: Launch) -> Outcome:
        return self._run(launch)[0]

    def _run(self, launch: Launch, argv: list[bytes] | None = None) -> tuple[Outcome, list[int]]:
        """With each core's status: the integer that it returned, or gave to `exit`."""
        if DISABLED:
            raise EmuError("A C kernel needs Numba's compiler. Unset NUMBA_DISABLE_JIT.")
        unit = self._library._unit(Map.of(launch.chip))
        warnings, cores = run(launch, unit, _executable(unit, self.name, launch.machine.checker is not None), argv)
        of_intrinsics = caveats.warnings(unit.module, self.name, launch.chip)
        of_the_sources = [*self._library._warnings, *of_intrinsics, *self._misread(launch)]
        words = {core.id: core.result for core in cores if core.result is not None and self._prototype.returns_number}
        # Signed and unsigned differ only if the sign bit is set, and it takes another run of Clang to tell them apart.
        is_unsigned = any(word < 0 for word in words.values()) and any(
            self.name in with_unsigned_results(text) for text in self._library._typed
        )
        returned = {core: self._prototype.returned(word, is_unsigned) for core, word in words.items()}
        statuses = [core.exit_status or words.get(core.id, 0) for core in cores]
        return Outcome([*of_the_sources, *warnings], returned), statuses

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

    def run(self, launch: Launch) -> Outcome:
        outcome, statuses = self._run(launch, self._argv)
        self.status = next(filter(None, statuses), 0)
        return outcome


_executables: dict[str, tuple[Executable, ForeignEntry]] = {}
"""Machine code cannot be unloaded, so neither are these."""


def _executable(unit: Unit, name: str, checked: bool) -> Executable:
    def build(*stub: Any) -> Any:
        from emu.ckernels import rewrite  # a run from the cache needs none of this

        return rewrite.build(unit, name, checked, *stub)

    if (identity := f"{name}_{unit.digest}{'_checked' * checked}") not in _executables:
        entry = ForeignEntry(identity, CORE, build)
        _executables[identity] = Executable.at(entry.address, entry.table), entry
    return _executables[identity][0]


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
