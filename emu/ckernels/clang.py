"""Runs the Clang that the `ziglang` package holds."""

from __future__ import annotations

import importlib.util
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path

from emu.ckernels import pragmas
from emu.ckernels.intrinsics.source import declaring
from emu.errors import EmuError

_HERE = Path(__file__).parent
DIALECT = _HERE / "dialect.c"

_LANGUAGE = (
    # This target passes structs by pointer and makes no vectors of its own. The IR is later compiled for the host.
    *("-target", "aarch64-linux-gnu", "-U__aarch64__", "-U__ARM_NEON", "-U__linux__", "-U__unix__", "-DFT_EMU=1"),
    *("-std=gnu11", "-O1", "-fsigned-char", "-nostdinc", "-fno-color-diagnostics", "-ferror-limit=5", "-w"),
    pragmas.NASSERT,
)
_NOT_BUILT_IN = "printf fprintf puts putchar exit malloc calloc memalign free memcmp bcmp memchr strlen wcslen strcmp"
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
    *(f"-fno-builtin-{name}" for name in f"{_NOT_BUILT_IN} strncmp strcpy atoi index rindex".split()),
)
_INT_TO_POINTER = re.compile(r"(%[\w.]+) = sext( i32 \S+ to i64)(?=.*\n.* = inttoptr i64 \1 to )")
"""The chip's pointers have 32 bits, so an address in DDR may pass through an int, where it is negative."""
_UNKNOWN = re.compile(r"unknown type name|undeclared|file not found")
_HINT = (
    "\nA kernel has the dialect of docs/c-kernels.md: no vector types or registers. "
    "For DSPLIB or MATHLIB, name the folder of your own copy: -L FOLDER, or libraries=[FOLDER] in Python. "
    "For the vendor's library functions, use `emu cc` without a mask."
)


@cache
def _home() -> Path:
    if not (spec := importlib.util.find_spec("ziglang")) or not spec.origin:
        raise EmuError('C kernels need Clang. In a clone of ft-emu, run: pip install ".[c]"')
    return Path(spec.origin).parent


def _run(flags: Sequence[str], given: bytes | None = None) -> bytes:
    headers = "-isystem", str(_HERE / "include"), "-isystem", str(_home() / "lib" / "include")
    command = [str(_home() / "zig"), "clang", *_LANGUAGE, *headers, "-x", "c", *flags, "-o", "-"]
    try:
        done = subprocess.run(command, input=given or b"", capture_output=True, check=False)
    except (OSError, ValueError) as error:
        raise EmuError(f"Clang cannot be started: {error}. Check the arguments, or reinstall 'ft-emu[c]'.") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()
        raise EmuError(f"The C source does not compile:\n{said}{_HINT * bool(_UNKNOWN.search(said))}")
    return done.stdout


@lru_cache(maxsize=64)
def _compiled(flags: tuple[str, ...], text: bytes) -> str:
    return declaring(lambda declared: _run([*flags, "-"], declared).decode(), text)


def _defining(macros: Mapping[str, object]) -> list[str]:
    return [f"-D{name}={value}" for name, value in macros.items()]


def with_headers(source: str, include: Sequence[str], macros: Mapping[str, object], flags: Sequence[str] = ()) -> bytes:
    """The source with all that it includes written out, so that it compiles anywhere. Its lines keep their names."""
    folders = (f"-I{folder}" for folder in include)
    return _run(["-E", "-frewrite-includes", *folders, *flags, *_defining(macros), source])


def files_in(text: bytes) -> set[str]:
    """The user's own that went into what `with_headers` gave."""
    names = (name.decode("unicode_escape").encode("latin-1") for name in re.findall(rb'^# \d+ "(.*)"', text, re.M))
    return {path for path in map(os.fsdecode, names) if not path.startswith(("<", str(_HERE), str(_home())))}


def to_ir(text: bytes, macros: Mapping[str, object], own: Sequence[str] = ()) -> str:
    """`own` names the functions of the standard library that the sources define anew."""
    flags = [*_TO_IR, *(f"-fno-builtin-{name}" for name in own)]
    flags += ["-fdebug-compilation-dir=/", *_defining(macros)]
    made = pragmas.with_hints(text, lambda source, *more: _compiled((*flags, *more), source))
    return _INT_TO_POINTER.sub(r"\1 = zext\2", made)


def with_types(text: bytes, macros: Mapping[str, object]) -> str:
    """IR with full debug information, which the rewrites could not read."""
    return _compiled((*_TO_IR, "-g", *_defining(macros)), text)
