"""A source line packed into 32 bits, so that compiled code can leave it in an event."""

from __future__ import annotations

import contextlib
import io
import linecache
import os
import sys
import zlib
from collections.abc import Iterator
from types import FrameType
from typing import NamedTuple

import numpy as np

from emu.files.text import decoded

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_NUMPY = os.path.dirname(np.__file__) + os.sep
_LINE_BITS = 18
_files: dict[int, str] = {}
_pinned: list[int] = []


class Site(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def quote(self) -> str:
        return f"{self}: {source_lines(self.file).get(self.line, '').strip()}".removesuffix(": ")


def source_lines(file: str) -> dict[int, str]:
    """By number. C sources for these chips are often in GBK, which linecache cannot read."""
    linecache.checkcache(file)
    if not (lines := linecache.getlines(file)):
        with contextlib.suppress(OSError, ValueError), open(file, "rb") as opened:
            lines = io.StringIO(decoded(opened.read(), likely="gbk")).readlines()
    return dict(enumerate(lines, 1))


def encode(file: str, line: int) -> int:
    """The same in every process, since it is kept in cached code."""
    key = zlib.crc32(os.fsencode(file)) >> _LINE_BITS
    _files[key] = file
    return key << _LINE_BITS | min(line, (1 << _LINE_BITS) - 1)


def decode(site: int) -> Site | None:
    key, line = divmod(int(site), 1 << _LINE_BITS)
    return Site(_files[key], line) if line and key in _files else None


def caller(folder: str = PACKAGE) -> int:
    """The innermost running line outside that folder and NumPy: how a kernel's line is found with the JIT off."""
    if _pinned:
        return _pinned[-1]
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_filename.startswith((folder, _NUMPY)):
        frame = frame.f_back
    return encode(frame.f_code.co_filename, frame.f_lineno) if frame else 0


@contextlib.contextmanager
def pinned(site: int) -> Iterator[None]:
    """With the JIT off, gives all that a primitive does to the line that called it."""
    _pinned.append(site)
    try:
        yield
    finally:
        _pinned.pop()
