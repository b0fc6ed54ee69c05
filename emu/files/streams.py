"""Opening a user's file or standard input, with the system's errors turned into refusals."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from emu.errors import EmuError
from emu.files.claims import claim

StrPath = str | os.PathLike[str]
CHUNK_BYTES = 2**20
STDIN = "standard input"


@contextmanager
def opened(path: StrPath) -> Iterator[IO[bytes]]:
    with _refusing(os.fspath(path)), open(usable_path(path), "rb") as file:
        claim(file.fileno(), os.fspath(path), "read")
        yield file


@contextmanager
def standard_input() -> Iterator[IO[bytes]]:
    if sys.stdin is None:
        raise EmuError("Standard input is closed. Pipe the data in, or name a file.")
    with _refusing(STDIN):
        claim(0, STDIN, "read")
        yield sys.stdin.buffer


def usable_path(path: StrPath) -> str:
    """`path` with `~` expanded, which a shell does not do in `--input=~/x`."""
    name = os.fspath(path)
    try:
        if name and b"\0" not in os.fsencode(name):
            return os.path.expanduser(name)
    except UnicodeError:
        pass
    raise EmuError(f"{name!r} is not a file name. Give the path of a file.")


def bytes_left(file: IO[bytes]) -> int | None:
    """How much of a regular file is still unread. A pipe or a member of an archive cannot tell."""
    try:
        status = os.fstat(file.fileno())
    except OSError:
        return None
    return status.st_size - file.tell() if stat.S_ISREG(status.st_mode) else None


def read_up_to(file: IO[bytes], limit_bytes: int) -> bytearray:
    """Unlike `file.read(limit_bytes)`, this takes memory only for the bytes that arrive."""
    data = bytearray()
    while chunk := file.read(min(CHUNK_BYTES, limit_bytes - len(data))):
        data += chunk
    return data


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise EmuError(f"{name} does not exist. Check the path.") from None
    except IsADirectoryError:
        raise EmuError(f"{name} is a folder. Name a file in it.") from None
    except OSError as error:
        raise EmuError(f"Cannot read {name}: {error.strerror or error}. Check the path and its permissions.") from None
    except MemoryError:
        raise EmuError(f"{name} does not fit in this computer's free memory. Use a smaller input.") from None
