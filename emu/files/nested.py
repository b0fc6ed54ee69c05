"""An array from nested lists, in JSON or as Python writes them."""

from __future__ import annotations

import re
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.errors import EmuError
from emu.files.cells import Notation
from emu.files.shapes import check_shape
from emu.files.text import parse_json
from emu.files.values import parse_cells

_BARE_VALUE = re.compile(r"[^\[\],\s]+")
_TRAILING_COMMA = re.compile(r'(?<=["\]])\s*+,(?=\s*+\])')
_NOT_NUMBERS = {type(None): "null", list: "a list", dict: "an object"}


def parse_nested(text: str, name: str) -> NDArray[Any]:
    level = [_parse(text, name)]
    if isinstance(level[0], dict):
        raise EmuError(f"{name} holds a JSON object. Keep only the array, as nested lists such as [[1, 0], [0, 1]].")
    shape: list[int] = []

    def location(index: int) -> str:
        position = "".join(f"[{step}]" for step in np.unravel_index(index, shape)) if shape else ""
        return f"{name}, element {position}" if position else name

    while level and isinstance(level[0], list):
        length = len(level[0])
        for index, item in enumerate(level):
            if not isinstance(item, list) or len(item) != length:
                found = f"a list of {len(item)}" if isinstance(item, list) else "a single value"
                raise EmuError(f"{location(index)} is {found}, but the first is a list of {length}. Make them alike.")
        shape.append(length)
        check_shape(shape, 1, name)
        level = list(chain.from_iterable(level))
    for index, item in enumerate(level):
        if type(item) in _NOT_NUMBERS:
            raise EmuError(f"{location(index)} is {_NOT_NUMBERS[type(item)]}. Put a number there.")
    return parse_cells(list(map(str, level)), Notation(), location).reshape(shape)


def _parse(text: str, name: str) -> Any:
    """The lists, with each number still as its text: JSON's own reader turns 1e-400 into zero."""
    try:
        return parse_json(text, name, number=str)
    except EmuError:
        # True, nan and 1+2j are not JSON until they are in quotes.
        if text.lstrip().startswith("[") and '"' not in text:
            with suppress(EmuError):
                return parse_json(_TRAILING_COMMA.sub("", _BARE_VALUE.sub(r'"\g<0>"', text)), name)
        raise
