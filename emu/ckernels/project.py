"""Reads the files of a project into one value, which compiles on any machine without them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from emu.chips import load_chip
from emu.ckernels import clang
from emu.ckernels.addresses import Map
from emu.ckernels.libraries import CORE_MACROS, Libraries, twin_warnings
from emu.ckernels.toolchain import differences, unsupported
from emu.ckernels.toolchain.listing import files_in
from emu.errors import EmuError
from emu.files.text import decoded

Macros = tuple[tuple[str, str], ...]

_ADVICE_BY_NAME = {
    r"u?(char|short|int|long|float|double)\d+|l?vector\w*": "The dialect has no vector types. Write a plain loop.",
    r"\w+_[sp]": "For the vendor's library functions, use `emu cc` without --board or a mask.",
}
"""The advice to give for a name that Clang does not know, by a pattern of the name."""
_NEEDS_BOARD = "\nIt compiles as the board's toolchain reads it: give --board, or board=True in Python."


class Request(NamedTuple):
    """The arguments of `compile_c`, with absolute paths."""

    files: tuple[str, ...]
    include: tuple[str, ...]
    macros: Macros
    libraries: tuple[str, ...]
    board: bool


class Project(NamedTuple):
    texts: tuple[bytes, ...]
    """The C sources, each with its headers."""
    macros: Macros
    """The macros that the texts still need."""
    board: bool
    commands: bytes = b""
    """The linker command files, preprocessed."""


Link = Callable[[Project], object]
"""Raises `Undefined` while a name is missing."""
_read: dict[Request, tuple[dict[str, bytes | None], Project, tuple[str, ...]]] = {}


def read(request: Request, link: Link) -> tuple[Project, tuple[str, ...]]:
    """The project, and warnings about its text. A second call only looks whether a file has changed."""
    if request not in _read or any(_content(path) != content for path, content in _read[request][0].items()):
        contents = {path: _content(path) for path in request.files}
        if missing := next((path for path in request.files if contents[path] is None), None):
            raise EmuError(f"The C source {missing[:200]} cannot be read. Give the path of a file.")
        try:
            project = _project(request, link)
        except clang.CompileError as error:
            raise EmuError(f"{error}{_advice(request, link, str(error))}") from None
        included = {path for text in (*project.texts, project.commands) for path in files_in(text)}
        watched = included | _namesakes(included - contents.keys(), request)
        _read[request] = {path: _content(path) for path in watched} | contents, project, _warnings(project)
    return _read[request][1:]


def _namesakes(headers: set[str], request: Request) -> set[str]:
    """Gives the paths at which a new file would be found instead of one of those headers."""
    folders = {*request.include, *map(os.path.dirname, (*request.files, *headers))}
    names = {
        Path(each).relative_to(folder) for each in headers for folder in folders if Path(each).is_relative_to(folder)
    }
    return {os.path.join(folder, name) for folder in folders for name in names}


def is_command_file(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() == ".cmd"


def _project(request: Request, link: Link) -> Project:
    board, macros = request.board, dict(request.macros)
    if request.libraries and not board:
        macros = CORE_MACROS | macros
    # A board's sources are expanded here, once, so the chip's own macros must stay as they are until it is known.
    reading = macros if board else Map.of(load_chip(None)).macros() | macros
    lacks = [lack for path in request.files if board and (lack := unsupported.of_file(path))]
    sources = [path for path in request.files if not (is_command_file(path) or (board and unsupported.of_file(path)))]
    commands = b"".join(_commands(path, macros) for path in request.files if is_command_file(path))

    def project(texts: tuple[bytes, ...]) -> Project:
        return Project(texts, () if board else tuple(macros.items()), board, commands)

    with (libraries := Libraries(request.libraries)).header_flags() as flags:

        def with_headers(*paths: str) -> tuple[bytes, ...]:
            found = [clang.with_headers(path, request.include, reading, flags, board) for path in paths]
            lacks.extend(unsupported.of_header(header) for _, missing in found for header in missing)
            if board:
                lacks.extend(lack for text, _ in found for lack in unsupported.in_code(text))
            unsupported.refuse(lacks)
            return tuple(text for text, _ in found)

        if not (own := with_headers(*sources)):
            raise EmuError("A linker command file only places a program. Give its C sources too.")
        return project(libraries.completed(own, lambda path: with_headers(path)[0], lambda all_: link(project(all_))))


def _commands(path: str, macros: clang.Macros) -> bytes:
    name = "".join(f"\\{byte:03o}" for byte in os.fsencode(path))
    text = f'#line 1 "{name}"\n{decoded(Path(path).read_bytes())}\n'
    return clang.command_file(text.encode(), os.path.dirname(path), macros)


def _advice(request: Request, link: Link, error: str) -> str:
    """Gives advice for sources that do not compile. Without `board`, a file of any name has been tried as C."""
    if not request.board:
        if lacks := [lack for lack in map(unsupported.of_file, request.files) if lack]:
            return f"\n{unsupported.described(lacks)}"
        try:
            _project(request._replace(board=True), link)
        except EmuError:
            pass
        else:
            return _NEEDS_BOARD
    if unsupported.looks_like_cpp(error):
        return f"\n{unsupported.CPP}"
    unknown = r"(?:unknown type name|undeclared \w+) '(?:{})'"
    return "".join(f"\n{said}" for name, said in _ADVICE_BY_NAME.items() if re.search(unknown.format(name), error))


def _warnings(project: Project) -> tuple[str, ...]:
    expanded, found = list(project.texts), twin_warnings(project.texts)
    if not project.board:
        macros = Map.of(load_chip(None)).macros() | dict(project.macros)
        expanded = [clang.expanded(text, macros) for text in project.texts if differences.may_be_in(text)]
        found += differences.warnings(project.texts, expanded, macros)
    return (*found, *unsupported.warnings(expanded))


def _content(path: str) -> bytes | None:
    try:
        return Path(path).read_bytes() if os.path.isfile(path) else None
    except OSError:
        return None
