"""Compiles a user's sources and the runtime into one program, with the host's C compiler."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import signal
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from emu.cabi.declaration import NAME
from emu.cabi.function import VendorFunction, installed_functions
from emu.cabi.generated import HEADER, header, stubs
from emu.chips import Chip
from emu.errors import EmuError
from emu.files.claims import claim

_RUNTIME = Path(__file__).with_name("runtime.c")
_BUILT_SUFFIXES = (".o", ".a", ".so")
# A fixed executable would lie among the chip's addresses.
_COMPILE = ("-fPIE", "-pthread", "-c")
_LINK = ("-pie", "-pthread")
# Embedded compilers only warn of these, as GCC did before version 14.
_LENIENT = tuple(f"-Wno-error={name}" for name in ("implicit-function-declaration", "incompatible-pointer-types"))
_TYPES = ("int8_t", "int16_t", "int32_t", "half")
_DECLARED = re.compile(rf"\b(?!(?:return|else|do|sizeof)\b)\w+[\s*]+(?=({NAME.pattern}))")
# Headers and names that only the cores have, as GCC, Clang and the linker report them missing.
_CORES_ONLY = re.compile(
    r"(?:error:|undefined reference to) .?(?:use of undeclared identifier .)?"
    r"(?:c6x\.h|78NE[/\\]|ti[/\\]|csl[\w/]*\.h|edmamgr\.h|(?:DNUM|TSCL|dma_trans|get_core_id)\b|EdmaMgr_|_a?mem\d)"
)
_USE_THE_CORES = (
    "It is written for the DSP's cores, but it was built for the host. "
    "Add --board, --mask or its linker command file to run it on the cores."
)


class _Outcome(NamedTuple):
    failed: bool
    messages: str


class Build:
    def __init__(self, folder: Path, chip: Chip, notify: Callable[[str], None]) -> None:
        """Every file goes into `folder`. `notify` gets what the compiler says."""
        self._folder, self._chip, self._notify = folder, chip, notify
        self._named: set[str] = set()
        try:
            self._compiler = shlex.split(os.environ.get("CC", "")) or ["cc"]
        except ValueError as error:
            raise EmuError(f"CC is not a command: {error}. Set it as in CC=gcc or CC='clang -O2'.") from None

    def program(self, sources: Sequence[Path], compile_flags: Sequence[str], link_flags: Sequence[str]) -> Path:
        for source in sources:
            if source.is_dir():
                raise EmuError(f"{source} is a folder. Name the sources in it, as in {source / '*.c'}.")
            if not source.exists():
                raise EmuError(f"There is no file {source}. Name C sources, and put the program's arguments after --.")
        objects = [
            source if source.suffix in _BUILT_SUFFIXES else self._object(source, index, compile_flags)
            for index, source in enumerate(sources)
        ]
        opaque = link_flags or any(source.suffix in _BUILT_SUFFIXES for source in sources)  # these may call any
        called = installed_functions().values() if opaque else _functions(self._named)
        (self._folder / "stubs.inc").write_text(stubs(called, self._chip))
        runtime, program = self._folder / "runtime.o", self._folder / "program"
        self._require(
            # The dialect and the warnings that CC may ask for are meant for the user's sources.
            self._run(*_COMPILE, "-std=gnu11", "-w", f"-I{self._folder}", _RUNTIME, "-o", runtime),
            f"{self._compiler[0]} cannot compile emu's runtime. Set CC to GCC or Clang for this host.",
        )
        linked = self._run(*_LINK, runtime, *objects, *link_flags, "-lm", "-ldl", "-o", program)
        remedy = "Name all its sources and libraries. `emu ops --header` lists the vendor's functions that emu has."
        self._require(
            linked, f"The program did not link. {_USE_THE_CORES if _CORES_ONLY.search(linked.messages) else remedy}"
        )
        return program

    def _object(self, source: Path, index: int, flags: Sequence[str]) -> Path:
        """The header gives way to the source's own prototypes and its own types, which C would call conflicts."""
        included, target = self._folder / HEADER.name, self._folder / f"{index}.o"
        flags = (*flags, f"-I{HEADER.parent}")
        expanded = self._expanded(source, flags)
        for file in set(re.findall(r'^# \d+ "([^"]+)"', expanded, re.MULTILINE)):
            claim(file, file, "read")
        code = re.sub(r'^#.*|"(?:\\.|[^"\\\n])*"', "", expanded, flags=re.MULTILINE)
        # A source that cannot be expanded without our header may name any.
        named = set(NAME.findall(code) if expanded else installed_functions())
        self._named |= named
        text = header(_functions(named - set(_DECLARED.findall(code))), self._chip, named=False)
        outcomes = []
        for own_types in _own_type_choices(expanded):
            included.write_text(_without(text, own_types))
            outcomes.append(self._run(*_COMPILE, *_LENIENT, *flags, "-include", included, source, "-o", target))
            if not outcomes[-1].failed:
                break
        best = min(outcomes, key=lambda outcome: (outcome.failed, outcome.messages.count("error")))
        remedy = _USE_THE_CORES if _CORES_ONLY.search(best.messages) else "Mend what the compiler reports above."
        self._require(best, f"{source} did not compile. {remedy}")
        return target

    def _expanded(self, source: Path, flags: Sequence[str]) -> str:
        """The source with its own headers and macros, but not our header. Compiling will report any error in it."""
        target = self._folder / "expanded.i"
        failed, _ = self._run("-E", "-dD", "-DEMU_FT_DSP_H", *flags, source, "-o", target)
        return "" if failed or not target.exists() else target.read_text("latin-1")

    def _require(self, outcome: _Outcome, refusal: str) -> None:
        if outcome.messages:
            self._notify(outcome.messages)
        if outcome.failed:
            raise EmuError(refusal)

    def _run(self, *arguments: str | Path) -> _Outcome:
        try:
            compiler = subprocess.Popen(
                [*self._compiler, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=os.environ | {"TMPDIR": str(self._folder)},
                process_group=0,  # so that its own children can be ended with it
            )
        except OSError as error:
            raise EmuError(
                f"Cannot run the C compiler {self._compiler[0]!r}: {error.strerror}. "
                "Install GCC or Clang, or name a compiler in CC."
            ) from None
        with compiler:
            try:
                messages = compiler.communicate()[0]
            except BaseException:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(compiler.pid, signal.SIGKILL)
                raise
        return _Outcome(compiler.returncode != 0, messages.decode(errors="replace").rstrip())


def _own_type_choices(expanded: str) -> list[set[str]]:
    """The types to leave out of the header, in the order to try. Only the compiler can tell which conflict."""
    macros = {name for name in _TYPES if re.search(rf"^#define {name}\b", expanded, re.MULTILINE)}
    typedefs = {name for name in _TYPES if re.search(rf"\btypedef\b[^;]*\b{name}\s*[;,]", expanded)}
    used = {name for name in _TYPES if re.search(rf"\b{name}\b", expanded)}
    choices = (macros, macros | typedefs, macros | typedefs | (used & {"half"}), macros | used)
    return [choice for index, choice in enumerate(choices) if choice not in choices[:index]]


def _functions(names: set[str]) -> list[VendorFunction]:
    """A program that names none need not wait for the operators, which import Numba."""
    return [function for name, function in installed_functions().items() if name in names] if names else []


def _without(text: str, own_types: set[str]) -> str:
    """The header without the types that the source declares."""
    for name in own_types:
        text = re.sub(rf".*typedef .* {name};", "", text).replace(f"{name} *", "void *")
        text = re.sub(rf"(?<=[( ]){name}(?=[,)])", "int", text)  # by value, it is passed as one
    return f'#line 1 "{HEADER.name}"\n{text}'
