"""Parameters and shapes, as they are typed."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterable
from typing import Any

from emu.errors import EmuError


def parse_value(text: str | bool, parameter: inspect.Parameter, is_knob: bool = False) -> Any:
    """Returns a number, a tuple of numbers, or the text itself. For a knob, commas give a list of values to try."""
    if isinstance(text, bool) or "," not in text:
        return _parse_one(text, parameter)
    words = [word.strip() for word in text.strip().strip("()[]").removesuffix(",").split(",")]
    if is_knob:
        return [_parse_one(word, parameter) for word in words]
    if isinstance(whole := _parse_one(text, parameter), str) and words == [""]:
        return ()
    values = tuple(_parse_one(word, parameter) for word in words)
    return whole if any(isinstance(value, str) for value in values) else values


def _parse_one(text: str | bool, parameter: inspect.Parameter) -> Any:
    """The number that `text` spells, or the text itself if the parameter is no number."""
    declared = getattr(parameter.annotation, "__name__", parameter.annotation)
    if isinstance(text, bool) or declared == "str" or isinstance(parameter.default, str):
        return text
    kinds: tuple[Any, ...] = (int, float, complex)
    if declared == "float" or isinstance(parameter.default, float):
        kinds = (float, complex)
    for kind in kinds:
        try:
            value = kind(text)
        except ValueError:
            continue
        if kind is not int and abs(value) == float("inf") and "inf" not in text.lower():
            raise EmuError(f"{parameter.name} is {text}, which is too large for any dtype.")
        if kind is int and value == 0 and text.strip().startswith("-") and declared != "int":
            return -0.0
        return int(value) if declared == "int" and kind is float and value.is_integer() else value
    if declared in ("int", "float", "complex"):
        raise EmuError(f"{parameter.name} must be a number, not {text!r}.")
    return text


def parse_shape(text: str) -> tuple[int, ...]:
    words = [word for word in re.split(r"[\s,x*\u00d7]+", text.strip().strip("()[]").lower()) if word]
    if not all(re.fullmatch(r"[0-9]{1,30}", word) for word in words):
        raise EmuError(f"{text!r} is not a shape. Write whole numbers, as in 64,100 or 64x100; '()' is a scalar.")
    return tuple(map(int, words))


def by_name(texts: Iterable[str] | None, flag: str) -> dict[str | None, str]:
    """Parses a flag that takes `NAME=VALUE` for one input. The last value without a name is kept under None."""
    found: dict[str | None, str] = {}
    for text in texts or ():
        name, equals, value = text.rpartition("=")
        if equals and name.strip() in found:
            raise EmuError(f"{flag} gives {name} twice. Give it once.")
        found[name.strip() if equals else None] = value
    return found
