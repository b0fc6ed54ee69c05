"""Text and JSON, in whichever encoding an editor or a spreadsheet saved them."""

from __future__ import annotations

import codecs
import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import IO, Any

from emu.errors import EmuError
from emu.files.streams import StrPath, bytes_left, opened, read_up_to
from emu.limits import MAX_JSON_DEPTH, MAX_TEXT_BYTES
from emu.values.units import format_bytes

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_CHINESE_WORD = re.compile(rb"[\xa1-\xfe]{4}")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
_NOT_BRACKETS = re.compile(r'(?:"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++)++', re.DOTALL)


def read_text(path: StrPath) -> str:
    """The file's text, with no byte-order mark and with `\\n` ending its lines."""
    with opened(path) as file:
        return text_of(file, os.fspath(path))


def read_json(path: StrPath) -> Any:
    return parse_json(read_text(path), os.fspath(path))


def text_of(file: IO[bytes], name: str, head: bytes = b"") -> str:
    """As `read_text`, for an open file whose first bytes, `head`, have been read already."""
    room_bytes = MAX_TEXT_BYTES - len(head)
    if (bytes_left(file) or 0) > room_bytes or len(rest := read_up_to(file, room_bytes + 1)) > room_bytes:
        raise EmuError(
            f"{name} is larger than {format_bytes(MAX_TEXT_BYTES)}, the limit for text. "
            "Use a smaller file; a large array can be given as .npy."
        )
    try:
        text = _decode(head + rest).lstrip("\ufeff").removesuffix("\x1a")  # DOS tools end a file with Ctrl-Z
    except UnicodeError:
        text = None
    if text is None or _CONTROL.search(text):
        raise EmuError(f"{name} is not text: it is binary or damaged. Save it as UTF-8 text (from a spreadsheet, CSV).")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse_json(text: str, name: str, number: Callable[[str], Any] | None = None) -> Any:
    """The value in `text`. `number`, if given, takes the place of `int` and `float`."""
    depths = accumulate(1 if bracket in "[{" else -1 for bracket in _NOT_BRACKETS.sub("", text))
    if any(depth > MAX_JSON_DEPTH for depth in depths):
        raise EmuError(f"{name} nests more than {MAX_JSON_DEPTH} levels deep, the limit for JSON. Flatten it.")
    try:
        return json.loads(text, parse_int=number, parse_float=number, object_pairs_hook=partial(_object, name))
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting") if text.strip() else "It is empty"
        raise EmuError(f"{name}, line {error.lineno}, column {error.colno}: not valid JSON. {cause}.") from None
    except ValueError:
        raise EmuError(f"{name} holds an integer of thousands of digits. Shorten it, or put it in quotes.") from None


def _decode(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if data.startswith(mark):
            return data.decode(encoding)
    # In UTF-16 every other byte of an ASCII character is zero, and these files are mostly ASCII.
    sample = data[:4096]
    even, odd = sample[::2].count(0), sample[1::2].count(0)
    if max(even, odd) > len(sample) // 8:
        return data.decode("utf-16-le" if odd > even else "utf-16-be")
    with suppress(UnicodeError):
        return data.decode("utf-8")
    # Nothing names a Windows code page. A wrong guess garbles words, but digits are the same in all of them.
    if _CHINESE_WORD.search(data):
        with suppress(UnicodeError):
            return data.decode("gbk")
    return data.decode("cp1252", errors="replace")


def _object(name: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members and members[key] != value:
            raise EmuError(f"{name} gives the key {key!r} two different values in one object. Remove one.")
        members[key] = value
    return members
