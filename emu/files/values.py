"""Many cells at once as a flat array, in the widest dtype of their kind."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.errors import EmuError
from emu.files.cells import BadCell, Notation, Number, parse_number

_STRAY_COMMA = re.compile(r",(?:(?![0-9])|(?<![0-9],))")


def parse_cells(cells: list[str], notation: Notation, location: Callable[[int], str]) -> NDArray[Any]:
    """`location` says where the cell with a given index is, for a refusal."""
    with suppress(ValueError, BadCell):
        return _plain(cells, notation)
    numbers: dict[str, Number] = {}
    for cell in dict.fromkeys(cells):
        try:
            numbers[cell] = parse_number(cell, notation)
        except BadCell as error:
            raise EmuError(f"{location(cells.index(cell))}: {error}") from None
    kinds = set(map(type, numbers.values()))
    values = [numbers[cell] for cell in cells]
    if kinds <= {bool, int}:
        with suppress(OverflowError):
            return np.array(values, np.int64 if int in kinds else np.bool_)
    return np.array(values, np.complex128 if complex in kinds else np.float64)


def _plain(cells: list[str], notation: Notation) -> NDArray[Any]:
    """The usual file, several times faster. It raises wherever `parse_number` might see things otherwise."""
    text, mark = " ".join(cells), notation.mark
    if not text.isascii() or "_" in text or (mark == "," and ("." in text or _STRAY_COMMA.search(text))):
        raise ValueError
    with suppress(ValueError, OverflowError):
        return np.fromiter(map(int, cells), np.int64, len(cells))
    pointed = cells if mark == "." else (cell.replace(",", ".") for cell in cells)
    values = np.fromiter(map(float, pointed), np.float64, len(cells))
    for cell in {cells[index] for index in np.flatnonzero((values == 0) | np.isinf(values)).tolist()}:
        parse_number(cell, notation)  # float() underflows and overflows in silence
    return values
