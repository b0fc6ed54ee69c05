"""Text and JSON, in whichever encoding an editor or a spreadsheet saved them."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import IO, Any

from emu.errors import EmuError
from emu.files.streams import StrPath, bytes_left, opened, read_up_to
from emu.limits import MAX_JSON_DEPTH, MAX_TEXT_BYTES
from emu.values.units import format_bytes

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "gbk", "cp1252", "latin_1"]
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
_ASCII_OR_DIGIT = re.compile(r"[\d\t-~]")  # as UTF-16, nearly any bytes spell something, but seldom one of these
_DOS_END = "\x1a"
_NOT_BRACKETS = re.compile(r'(?:"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++)++', re.DOTALL)


def read_text(path: StrPath) -> str:
    """The file's text, with no byte-order mark and with `\\n` ending its lines."""
    with opened(path) as file:
        return text_of(file, os.fspath(path))


def read_json(path: StrPath) -> Any:
    return parse_json(read_text(path), os.fspath(path))


def text_of(file: IO[bytes], name: str, head: bytes = b"", remedy: str = "Save it as UTF-8 text.") -> str:
    """As `read_text`, for an open file whose first bytes, `head`, have been read already."""
    room_bytes = MAX_TEXT_BYTES - len(head)
    if (bytes_left(file) or 0) > room_bytes or len(rest := read_up_to(file, room_bytes + 1)) > room_bytes:
        raise EmuError(
            f"{name} is larger than {format_bytes(MAX_TEXT_BYTES)}, the limit for text. "
            "Use a smaller file; a large array can be given as .npy."
        )
    if _is_binary(text := decoded(head + rest)):
        raise EmuError(f"{name} is not text: it is binary or damaged. {remedy}")
    return text


def decoded(data: bytes, likely: str = "utf_8") -> str:
    """With no byte-order mark, and with `\\n` ending its lines. `likely` is the encoding to take if UTF-8 fails."""
    from charset_normalizer import from_bytes  # 40 ms, which a run that reads no text need not pay

    # Columns of numbers are a mess by the measure of prose, so no mess rules an encoding out.
    readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    # `best()` can rank valid UTF-8 below a code page, if it has a typographic minus or full-width digits.
    best = min(
        readings, key=lambda each: (_is_binary(str(each)[:4096]), each.encoding != "utf_8", each.encoding != likely)
    )
    return str(best).lstrip("\ufeff").removesuffix(_DOS_END).replace("\r\n", "\n").replace("\r", "\n")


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


def _is_binary(text: str) -> bool:
    return bool(_CONTROL.search(text.removesuffix(_DOS_END)) or (text and not _ASCII_OR_DIGIT.search(text)))


def _object(name: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members and members[key] != value:
            raise EmuError(f"{name} gives the key {key!r} two different values in one object. Remove one.")
        members[key] = value
    return members
