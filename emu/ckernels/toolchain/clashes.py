"""Two declarations of one name that Clang refuses, but the board's compiler would not.

- emu's headers may declare a name that the board's do not, and that a program has for something else.
- A function that is called before it is declared may then be defined with another type. That is only a warning there.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from emu.ckernels.toolchain.listing import HEADERS, lines_of
from emu.errors import EmuError
from emu.log.sites import Site

_ERROR = re.compile(r"^(?=.*:\d+:\d+: error: )", re.MULTILINE)
_OURS = re.escape(str(HEADERS))
_DECLARED_BY_US = re.compile(
    rf"^{_OURS}.*: note: previous (?:declaration|definition) is here\n *\d+ \| (.*)\n *\| ([ ~]*)\^", re.MULTILINE
)
_NAMED = (
    rf"\A{_OURS}.*: error: (?:conflicting types for|redefinition of|static declaration of) '(\w+)'",
    rf"\A{_OURS}.*: error: (?s:.*?)note: (?:expanded from )?macro '(\w+)'",
    rf"\A.*: error: (?:expected identifier|too \w+ arguments provided)(?s:.*?)\n{_OURS}.*macro '(\w+)'",
)
_IMPLICIT = re.compile(
    r"\A(.*):(\d+):\d+: error: (?:conflicting types for|static declaration of) '(\w+)'(?s:.*)previous implicit"
)


def compiled(compile_: Callable[[bytes], str], text: bytes) -> str:
    while True:
        try:
            return compile_(text)
        except EmuError as error:
            mended = text
            for diagnostic in _ERROR.split(str(error)):
                mended = _mended(mended, diagnostic)
            if mended == text:
                raise
            text = mended


def _mended(text: bytes, diagnostic: str) -> bytes:
    if found := _IMPLICIT.match(diagnostic):
        return _declared_apart(text, found[3], Site(found[1], int(found[2])))
    if (found := _DECLARED_BY_US.search(diagnostic)) and (name := re.match(r"\w+", found[1][len(found[2]) :])):
        return _given_up(text, name[0])
    if found := next(filter(None, (re.match(pattern, diagnostic) for pattern in _NAMED)), None):
        return _given_up(text, found[1])
    return text


def _given_up(text: bytes, name: str) -> bytes:
    """emu's headers then call their own thing by another name."""
    if name.startswith("emu_"):
        return text
    word = re.compile(rb"\b%s\b" % name.encode())
    return b"".join(
        word.sub(rb"emu_own_\g<0>", line) if site and site.file.startswith(str(HEADERS)) else line
        for site, line in lines_of(text)
    )


def _declared_apart(text: bytes, name: str, declaration: Site) -> bytes:
    """The calls before that line go to the same symbol under another name."""
    alias = f"emu_implicit_{name}"
    if alias.encode() in text:
        return text
    start = f'int {alias}() __asm__("{name}");\n#define {name}(...) {alias}(__VA_ARGS__)\n'.encode()
    end = f"#undef {name}\n#line {declaration.line}\n".encode()
    return start + b"".join(end + line if site == declaration else line for site, line in lines_of(text))
