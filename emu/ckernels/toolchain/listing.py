"""The text that Clang's preprocessor gives, in which markers say which file and line each part comes from."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from emu.log.sites import Site

HEADERS = Path(__file__).parents[1] / "include"

_MARKER = re.compile(rb'#(?:line)? (\d+) "(.*)"')


def lines_of(text: bytes) -> Iterator[tuple[Site | None, bytes]]:
    """Every line, with its end. A marker has no site."""
    file, number = "<source>", 1
    for line in text.splitlines(keepends=True):
        if marker := _MARKER.match(line):
            file, number = os.fsdecode(marker[2].decode("unicode_escape").encode("latin-1")), int(marker[1])
            yield None, line
        else:
            yield Site(file, number), line
            number += 1


def is_users(file: str) -> bool:
    """False for emu's headers, for Clang's, and for text that comes from no file."""
    return not file.startswith(("<", str(HEADERS))) and f"{os.sep}ziglang{os.sep}" not in file


def users_code(text: bytes) -> Iterator[tuple[Site, str]]:
    """The user's own lines, with their strings emptied so that a search finds only code."""
    for site, line in lines_of(text):
        if site and is_users(site.file) and line.strip():
            yield site, re.sub(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""", '""', line.decode("latin-1"))


def files_in(text: bytes) -> set[str]:
    return {site.file for site, _ in lines_of(text) if site and is_users(site.file)}
