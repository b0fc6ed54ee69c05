"""Folders of C sources that serve as libraries, such as a user's own copies of TI's DSPLIB and MATHLIB."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from emu.ckernels.refusals import Undefined
from emu.errors import EmuError

CORE_MACROS = {
    **dict.fromkeys(("_TMS320C6X", "_TMS320C6400_PLUS", "_TMS320C6740", "_TMS320C6600", "_LITTLE_ENDIAN"), "1"),
    "__TI_COMPILER_VERSION__": "8000000",
}
"""TI's headers choose their code by these, and stop without them."""

_CORES = ("c66", "c674", "c64P")
"""TI keeps each core's code in a folder of its name. The first core runs the code of the others too."""
_TWINS = ("_cn", "_c")
"""How the name of a routine's natural-C twin ends, in DSPLIB and in MATHLIB."""
_MOST_FILES = 100_000
_COMMENT = re.compile(rb"/\*.*?\*/|//[^\n]*", re.DOTALL)
_DIRECTIVE = re.compile(rb"^[ \t]*#.*", re.MULTILINE)
_AS_FOR_TI = b'#pragma clang diagnostic ignored "-Wimplicit-function-declaration"\n'
"""TI's sources call functions that they have not declared."""
_REDIRECTION = re.compile(rb"#pragma redefine_extname (\w+) (\w+)\n")


class Libraries:
    def __init__(self, folders: Sequence[str]) -> None:
        self._roots = [Path(folder) for folder in folders]
        self._files = [path for root in self._roots for path in sorted(_files_under(root), key=_preference)]

    @contextlib.contextmanager
    def header_flags(self) -> Iterator[list[str]]:
        """Clang's flags. A header is found by its bare name, or by its path from `ti/`, but after all others."""
        if not self._files:
            yield []
            return
        folders = dict.fromkeys(path.parent for path in self._files if path.suffix == ".h")
        packages = (each.parent for folder in folders for each in (folder, *folder.parents) if each.name == "ti")
        searched = dict.fromkeys([*self._roots, *packages, *folders])
        # A copy that was made for an older core lacks the folders that its own headers name for this one.
        aliases: dict[Path, Path] = {}
        for folder in folders:
            if folder.name in _CORES and folder.with_name(_CORES[0]) not in folders:
                aliases.setdefault(folder.with_name(_CORES[0]), folder)
        roots = [{"type": "directory-remap", "name": str(a), "external-contents": str(b)} for a, b in aliases.items()]
        with TemporaryDirectory(prefix="emu-") as scratch:
            overlay = Path(scratch, "overlay.json")
            overlay.write_bytes(os.fsencode(json.dumps({"version": 0, "roots": roots}, ensure_ascii=False)))
            yield ["-ivfsoverlay", str(overlay), *(f"-idirafter{folder}" for folder in searched)]

    def completed(
        self, texts: tuple[bytes, ...], read: Callable[[str], bytes], link: Callable[[tuple[bytes, ...]], object]
    ) -> tuple[bytes, ...]:
        """A program's sources, and those of the libraries that it needs.

        `read` gives a source with its headers. `link` raises `Undefined` until nothing is missing.
        """
        untried: dict[str, Iterator[Path]] = {}
        taken: dict[str, bytes] = {}
        redirections = b""
        while True:
            linked = tuple(redirections + text for text in (*texts, *dict.fromkeys(taken.values())))
            try:
                link(linked)
            except Undefined as missing:
                absent = {}
                for name, refusal in missing.refusals.items():
                    # A source that seemed to define it may do so under an #if, and then gives way to the next.
                    taken.pop(name, None)
                    if path := next(untried.setdefault(name, iter(self._seeming_to_define(name))), None):
                        taken[name] = _AS_FOR_TI + read(str(path))
                    elif (twin := self._twin_of(name)) and name not in dict(_redirected(redirections)):
                        redirections += f"#pragma redefine_extname {name} {twin}\n".encode()
                    else:
                        absent[name] = self._absence(name) + refusal
                if absent:
                    raise EmuError(str(Undefined(absent))) from None
            else:
                return linked

    def _twin_of(self, name: str) -> str | None:
        return next((name + ending for ending in _TWINS if self._seeming_to_define(name + ending)), None)

    def _seeming_to_define(self, name: str) -> list[Path]:
        """A file that is named after it comes first. A program, such as a routine's test driver, is no library."""
        found = [
            path
            for path, code in self._code.items()
            if (path.stem == name or (name.encode() in code and _defines(code, name))) and not _defines(code, "main")
        ]
        return sorted(found, key=lambda path: path.stem != name)

    @cached_property
    def _code(self) -> dict[Path, bytes]:
        code = {}
        for path in self._files:
            if path.suffix == ".c" and os.path.isfile(path):
                code[path] = _DIRECTIVE.sub(b"", _COMMENT.sub(b" ", path.read_bytes()))
        return code

    def _absence(self, name: str) -> str:
        assembly = next((path for path in self._files if path.stem == name and path.suffix in (".asm", ".sa")), None)
        return f"The libraries have {name} only as assembly, which is not supported: {assembly}\n" if assembly else ""


def twin_warnings(texts: Sequence[bytes]) -> list[str]:
    return [
        f"The libraries have no C for {name}, so its natural-C twin {twin} runs instead. "
        "The cycles are not those of the tuned routine. Check its result too: an FFT's twin may need other twiddles."
        for name, twin in _redirected(texts[0])
    ]


def _redirected(text: bytes) -> Iterator[tuple[str, str]]:
    """The routines whose calls go to their twins, as the first lines of each source say."""
    position = 0
    while found := _REDIRECTION.match(text, position):
        yield found[1].decode(), found[2].decode()
        position = found.end()


def _files_under(root: Path) -> Iterator[Path]:
    if not os.path.isdir(root):
        raise EmuError(f"The library {str(root)[:200]} is not a folder. Name the folder that holds its C sources.")
    count = 0
    for folder, _, names in os.walk(root):
        count += 1 + len(names)
        if count > _MOST_FILES:
            raise EmuError(f"{root} holds over {_MOST_FILES:,} files. Name the library's own folder.")
        yield from (Path(folder, name) for name in names if name.endswith((".c", ".h", ".asm", ".sa")))


def _preference(path: Path) -> tuple[int, int, Path]:
    """Of files that could serve alike, the one for the newest core is taken, and then the least deep."""
    core = _CORES.index(path.parent.name) if path.parent.name in _CORES else 0
    return core, len(path.parts), path


def _defines(code: bytes, name: str) -> bool:
    """Whether it looks so. The linker has the last word."""
    symbol = re.escape(name).encode()
    function = rb"^(?![ \t]*static\b)[\w \t*]*\b" + symbol + rb"\s*\([^;{}]*\)\s*\{"
    variable = rb"^(?!extern\b|static\b)\w[\w \t*,]*\b" + symbol + rb"\s*(?:\[[^\]]*\]\s*)*[=;,]"
    return bool(re.search(function + b"|" + variable, code, re.MULTILINE))
