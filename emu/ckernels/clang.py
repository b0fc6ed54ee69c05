"""Runs the Clang that the `ziglang` package holds."""

from __future__ import annotations

import importlib.util
import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache, partial
from pathlib import Path

from emu.ckernels import pragmas
from emu.ckernels.intrinsics.source import declaring
from emu.ckernels.toolchain import clashes, headers, ti
from emu.ckernels.toolchain.listing import HEADERS
from emu.errors import EmuError, missing_extra

Macros = Mapping[str, object]

_LANGUAGE = (
    *("-std=gnu11", "-O1", "-fsigned-char", "-nostdinc", "-fno-color-diagnostics", "-ferror-limit=5", "-w"),
    "-DFT_EMU=1",
)
# This target passes structs by pointer and makes no vectors of its own. The IR is later compiled for the host.
_WITHOUT_BOARD = "-target", "aarch64-linux-gnu", "-U__aarch64__", "-U__ARM_NEON", "-U__linux__", "-U__unix__"
_TO_IR = (
    *("-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes", "-gline-tables-only", "-fno-discard-value-names"),
    # The optimiser may assume nothing that a faulty kernel breaks, or it would remove the checks that find the fault.
    *("-fwrapv", "-fwrapv-pointer", "-fno-strict-aliasing", "-fno-delete-null-pointer-checks", "-fno-finite-loops"),
    *("-fsanitize=integer-divide-by-zero", "-fsanitize-trap=all", "-fno-sanitize-merge"),
    *("-fno-strict-float-cast-overflow", "-ffp-contract=off", "-fno-math-errno", "-fcomplex-arithmetic=improved"),
    *("-fno-pic", "-fno-stack-protector", "-fno-common", "-fgnu89-inline", "-Xclang", "-mlong-double-64"),
    # The vendor's compiler only warns of these.
    *("-Wno-int-conversion", "-Wno-incompatible-pointer-types", "-Wno-implicit-int", "-Wno-return-mismatch"),
    *("-fno-builtin-pow", "-fno-builtin-powf"),  # TI's compiler calls them even for a square
    # The C library lacks these, so the optimiser may not make calls of them, and a program may use their names.
    *(f"-fno-builtin-{name}" for name in ("bcmp", "wcslen", "index", "rindex", "stpcpy", "memrchr")),
    *("-fdebug-compilation-dir=/", pragmas.NASSERT),
)
_SEARCHED = HEADERS, HEADERS / "ti", HEADERS / "ti" / "csl"
"""Projects name the chip support library's headers from any of these."""
_INT_TO_POINTER = re.compile(r"(%[\w.]+) = sext( i32 \S+ to i64)(?=.*\n.* = inttoptr i64 \1 to )")
"""The chip's pointers have 32 bits, so an address in DDR may pass through an int, where it is negative."""


class CompileError(EmuError):
    """A source does not compile. The error holds Clang's own message."""


@cache
def _home() -> Path:
    if not (spec := importlib.util.find_spec("ziglang")) or not spec.origin:
        raise missing_extra("C kernels need Clang", "c")
    return Path(spec.origin).parent


def _run(flags: Iterable[str], given: bytes = b"", subject: str = "The C source does not compile") -> bytes:
    searched = (f"-isystem{folder}" for folder in (*_SEARCHED, _home() / "lib" / "include"))
    command = [str(_home() / "zig"), "clang", *_LANGUAGE, *searched, "-x", "c", *flags, "-o", "-"]
    try:
        done = subprocess.run(command, input=given, capture_output=True, check=False)
    except (OSError, ValueError) as error:
        raise EmuError(f"Clang cannot be started: {error}. Check the arguments, or reinstall 'ft-emu[c]'.") from None
    if done.returncode:
        raise CompileError(f"{subject}:\n{done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def _target(macros: Macros, board: bool) -> list[str]:
    return [*(ti.TARGET if board else _WITHOUT_BOARD), *(f"-D{name}={value}" for name, value in macros.items())]


def with_headers(
    source: str, include: Sequence[str], macros: Macros, flags: Sequence[str], board: bool
) -> tuple[bytes, list[headers.Missing]]:
    """The source with all that it includes written out, so that it compiles anywhere. Its lines keep their names.

    For a board its macros are expanded too. With Microsoft's extensions that covers a pragma's arguments, as TI's
    compiler does.
    """
    given = [*_target(macros, board), "-E", "-fms-extensions" if board else "-frewrite-includes", *flags]
    given += [f"-I{folder}" for folder in include]
    of_libraries = [flag.removeprefix("-idirafter") for flag in flags if flag.startswith("-idirafter")]
    folders = [
        *include,
        str(Path(source).parent),
        *map(str, _SEARCHED),
        *of_libraries,
        str(_home() / "lib" / "include"),
    ]
    return headers.preprocessed(lambda last: _run([*given, f"-idirafter{last}", source]), folders)


def expanded(text: bytes, macros: Macros) -> bytes:
    """What `with_headers` gave without `board`, less its comments, its macros and the lines that an #if leaves out.

    Microsoft's extensions expand a pragma's arguments too, without which the result would not compile.
    """
    return _run([*_target(macros, board=False), "-E", "-fms-extensions", "-"], text)


def command_file(text: bytes, folder: str, macros: Macros) -> bytes:
    """TI's linker has C's preprocessor. With Microsoft's extensions, it ends a file at a Ctrl-Z."""
    flags = [*_target(macros, board=True), "-E", "-fms-extensions", f"-I{folder}", "-"]
    return _run(flags, text, "The linker command file cannot be read")


def to_ir(text: bytes, macros: Macros, board: bool, not_built_in: Iterable[str] = ()) -> str:
    """`not_built_in` names functions of the standard library whose meaning Clang may not assume."""
    flags = *_flags(macros, board), *(f"-fno-builtin-{name}" for name in not_built_in)
    made = pragmas.with_hints(text, lambda source, *more: _compiled((*flags, *more), source))
    return _INT_TO_POINTER.sub(r"\1 = zext\2", made)


def with_types(text: bytes, macros: Macros, board: bool) -> str:
    """IR with full debug information, which the rewrites could not read."""
    return _compiled((*_flags(macros, board), "-g"), text)


def _flags(macros: Macros, board: bool) -> list[str]:
    return [*_TO_IR, *(ti.LANGUAGE if board else ()), *_target(macros, board)]


@lru_cache(maxsize=64)
def _compiled(flags: tuple[str, ...], text: bytes) -> str:
    return clashes.compiled(partial(declaring, lambda declared: _run([*flags, "-"], declared).decode()), text)
