"""`emu.compile_c`: a library of C functions, each of which is a kernel."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from emu.chips import load_chip
from emu.ckernels.addresses import Map
from emu.ckernels.intrinsics import caveats
from emu.ckernels.launch import Executable, run
from emu.ckernels.libc.folder import Folder
from emu.ckernels.linking import with_types
from emu.ckernels.pointees import ElementType, pointees, with_unsigned_results
from emu.ckernels.project import Macros, Project, Request, is_command_file, read
from emu.ckernels.prototype import Prototype
from emu.ckernels.toolchain.linker import STACK
from emu.ckernels.unit import Unit
from emu.compiler import foreign, machine_code
from emu.compiler.decorators import DISABLED
from emu.compiler.program import Program
from emu.errors import EmuError, KernelFault
from emu.runtime.foreign import ForeignKernel, Launch, Outcome

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class CLibrary:
    """It holds its sources with their headers, so it can travel to a machine that lacks the files."""

    def __init__(self, project: Project, warnings: tuple[str, ...], folder: str | None) -> None:
        self._project, self._warnings, self._folder = project, warnings, folder
        self._functions: dict[str, CKernel] = {}
        self._default = _default_unit(project)

    @cached_property
    def _typed(self) -> list[str]:
        return with_types(self._project, self._default.map)

    @cached_property
    def _pointees(self) -> dict[str, list[ElementType | None]]:
        return {name: each for text in self._typed for name, each in pointees(text).items()}

    def __reduce__(self) -> Any:
        return _library, (self._project, self._warnings, self._folder)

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
    """A C function that each masked core runs. Arrays arrive as pointers to their device addresses."""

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
        """Gives the outcome and each core's status, which is the integer that it returned or gave to `exit`."""
        if DISABLED:
            raise EmuError("A C kernel needs Numba's compiler. Unset NUMBA_DISABLE_JIT.")
        unit, of_placement = _unit_for(self._library._project, launch)
        executable = _executable(unit, self.name, launch.machine.checker is not None)
        folder = Folder(self._library._folder or os.getcwd())
        of_the_sources = [*self._library._warnings, *unit.warnings, *of_placement]
        try:
            warnings, cores = run(launch, unit, executable, folder, argv)
        except KernelFault as fault:
            # There will be no report, and a flag that is not shared or a file that did not open may be the cause.
            causes = [*(of_the_sources if fault.kind == "deadlock" else ()), *folder.warnings]
            fault.message += "".join(f"\n{cause}" for cause in causes)
            raise
        of_the_sources += [*caveats.warnings(unit.module, self.name, launch.chip), *self._misread(launch)]
        words = {core.id: core.result for core in cores if core.result is not None and self._prototype.returns_number}
        # Signed and unsigned differ only if the sign bit is set, and it takes another run of Clang to tell them apart.
        is_unsigned = any(word < 0 for word in words.values()) and any(
            self.name in with_unsigned_results(text) for text in self._library._typed
        )
        returned = {core: self._prototype.returned(word, is_unsigned) for core, word in words.items()}
        statuses = [core.exit_status or words.get(core.id, 0) for core in cores]
        regions = unit.placement.use() if unit.placement else None
        return Outcome([*of_the_sources, *warnings, *folder.warnings], returned, regions), statuses

    def _misread(self, launch: Launch) -> Iterator[str]:
        """NumPy's default dtypes are twice as wide as C's usual types, and the bytes are passed as they are."""
        for index, value in enumerate(launch.arguments.values):
            if isinstance(value, np.ndarray):
                pointee = dict(enumerate(self._library._pointees.get(self.name, ()))).get(index)
                if pointee and not pointee.takes(value.dtype):
                    yield (
                        f"{self.name}'s {self.parameters[index]} points to {pointee.name}, and gets an array of "
                        f"{value.dtype}. Convert it to {pointee.dtype}, or view it as uint8 if its bytes are meant."
                    )


class Main(CKernel):
    """A program's `main`, with its command line."""

    def __init__(self, library: CLibrary, argv: Iterable[str]) -> None:
        super().__init__(library, library["main"].name)
        self._argv = list(map(os.fsencode, argv))
        self.status = 0
        """After a run, this is the status of the first core that did not end with 0."""

    def bind(self, args: tuple[Any, ...]) -> tuple[tuple[str, ...], tuple[Any, ...]]:
        return super().bind((0,) * len(self.parameters))

    def run(self, launch: Launch) -> Outcome:
        outcome, statuses = self._run(launch, self._argv)
        self.status = next(filter(None, statuses), 0)
        return outcome


_executables: dict[str, Executable] = {}
"""Machine code cannot be unloaded, so neither are these."""


def _executable(unit: Unit, name: str, checked: bool) -> Executable:
    entry = f"foreign_{name}_{unit.digest}{'_checked' if checked else ''}"

    def build() -> Program:
        from emu.ckernels import rewrite  # a run from the cache needs none of this

        return rewrite.build(unit, name, checked, entry)

    if entry not in _executables:
        _executables[entry] = Executable.at(foreign.load(entry, build), machine_code.address_of(f"{entry}.table"))
    return _executables[entry]


_unit = lru_cache(maxsize=256)(Unit)


@lru_cache(maxsize=256)
def _library(project: Project, warnings: tuple[str, ...], folder: str | None) -> CLibrary:
    return CLibrary(project, warnings, folder)


def _default_unit(project: Project) -> Unit:
    return _unit(project, Map.of(load_chip(None)))


def _unit_for(project: Project, launch: Launch) -> tuple[Unit, list[str]]:
    """Gives the project as it is laid out for this launch, and warnings about that layout."""
    unit = _unit(project, Map.of(launch.chip))
    if not (placement := unit.placement):
        return unit, []
    placement.require_memory(launch.chip.name)
    warnings = list(placement.warnings(launch.chip.name, len(launch.active)))
    if len(launch.active) > 1 and placement.is_shared(STACK):
        unit = _unit(project, unit.map, with_own_stacks=True)
    return unit, warnings


def compile_c(
    *sources: Paths,
    include: Paths = (),
    define: Mapping[str, Any] | Iterable[str] | str = (),
    libraries: Paths = (),
    board: bool = False,
    files: str | os.PathLike[str] | None = None,
) -> CLibrary:
    """Compiles C sources in the vendor's dialect. docs/c.md describes it.

    `include` names folders of headers. `define` gives macros, as a mapping or as strings such as `"TILE=64"`.
    `libraries` names folders of sources, from which a function that nothing else defines is taken.
    `board` compiles as the board's toolchain does. A linker command file among the sources implies it.
    `files` is the one folder that `fopen` reaches; by default the working one.
    A second call costs only a look at the files, until one of them changes.
    """
    if not (paths := _paths(sources, "A source")):
        raise EmuError("compile_c needs a source file, as in emu.compile_c('kernel.c').")
    if files is not None and not (isinstance(files, str | os.PathLike) and os.path.isdir(files)):
        raise EmuError(f"{str(files)[:200]} is not a folder. Name the one that holds the program's files.")
    board = bool(board) or any(map(is_command_file, paths))
    request = Request(paths, _paths(include, "include="), _macros(define), _paths(libraries, "libraries="), board)
    return _library(*read(request, _default_unit), None if files is None else os.path.abspath(files))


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
