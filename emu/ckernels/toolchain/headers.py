"""Finds the headers of a project that was written on Windows, and notes those that are nowhere."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from emu.errors import EmuError
from emu.log.sites import Site

_NOT_FOUND = re.compile(r"^(.*):(\d+):\d+: (?:fatal )?error: '(.*)' file not found", re.MULTILINE)
_MOST_MISSING = 40
_DEPTH = 12
"""How far a name may climb with `..`."""


class Missing(NamedTuple):
    name: str
    site: Site


def preprocessed(run: Callable[[str], bytes], folders: Sequence[str]) -> tuple[bytes, list[Missing]]:
    """`run` preprocesses a source, given one more folder to search. `folders` are those that it searches already.

    Where Clang misses a header, that folder gets one of the name as it was written, which includes the real one. If
    there is none it stays empty, so that one run names all that is missing.
    """
    missing: list[Missing] = []
    with TemporaryDirectory(prefix="emu-") as scratch:
        (stubs := Path(scratch, *["_"] * _DEPTH)).mkdir(parents=True)
        tried: set[str] = set()
        while True:
            try:
                return run(str(stubs)).replace(os.fsencode(stubs), b"<header>"), missing
            except EmuError as error:
                found = _NOT_FOUND.search(str(error))
                if not found or found[3] in tried:
                    if missing:  # an #error may be about a macro that one of them would have defined
                        return b"", missing
                    lines = [line for line in str(error).splitlines() if scratch not in line]
                    raise type(error)("\n".join(lines)) from None
            name, site = found[3], Site(found[1], int(found[2]))
            tried.add(name)
            header = _found(name, [os.path.dirname(site.file), *folders])
            if len(missing) == _MOST_MISSING:
                return b"", missing
            if not header:
                missing.append(Missing(name, site))
            for spelling in (name, name.replace("\\", "/")):
                _write_stub(stubs / spelling, header, scratch)


def _found(name: str, folders: Sequence[str]) -> Path | None:
    """A name with a drive is of its author's computer, so its first folders are dropped until the rest is found."""
    parts = re.split(r"[\\/]+", name)
    has_drive = re.fullmatch(r"[A-Za-z]:", parts[0])
    for start in range(1, len(parts)) if has_drive else [0]:
        for folder in folders:
            if os.path.isfile(path := in_any_case(Path(folder), parts[start:])):
                return path
    return None


def in_any_case(folder: Path, parts: Sequence[str]) -> Path:
    """The path that Windows would take those names for, whether or not it exists."""
    for part in parts:
        if not os.path.lexists(folder / part) and os.path.isdir(folder):
            with contextlib.suppress(OSError):
                part = min((name for name in os.listdir(folder) if name.lower() == part.lower()), default=part)
        folder /= part
    return folder


def _write_stub(stub: Path, header: Path | None, scratch: str) -> None:
    """A name that can be no file of the scratch folder gets none, and then stays missing."""
    if os.path.normpath(stub).startswith(scratch + os.sep):
        with contextlib.suppress(OSError, ValueError):
            stub.parent.mkdir(parents=True, exist_ok=True)
            stub.write_bytes(b'#include "%s"\n' % os.fsencode(os.path.normpath(header)) if header else b"")
