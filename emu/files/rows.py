"""Delimited text as rows of cells."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from emu.errors import EmuError

Line = tuple[int, list[str]]
"""A line number, from 1, and the cells that start on it."""

SPACES = " "
_DELIMITERS = (",", ";", "\t", "|", SPACES)
_SAMPLE_CHARACTERS = 2**16
_SAMPLE_ROWS = 200
_DECLARED = re.compile(r'"?sep=([,;\t|])"?\n', re.IGNORECASE)  # Excel's own first line
_WORD = re.compile(r'"([^"]*)"(?![^ \t\n])|([^ \t\n]+)')
_COMMENT = re.compile(r"\s*#(?![A-Z/0]+[!?]|N/A|#+\s*$)")  # not #DIV/0!, #N/A or ####, which stand for a value


def find_delimiter(text: str, score: Callable[[list[list[str]]], Any]) -> str:
    """The delimiter that the file declares, else the one under which its first rows have the highest `score`."""
    if declared := _DECLARED.match(text):
        return declared[1]

    def sample(delimiter: str) -> list[list[str]]:
        found: list[list[str]] = []
        with suppress(EmuError):
            filled = (cells for _, cells in split_rows(text[:_SAMPLE_CHARACTERS], delimiter, "") if not is_blank(cells))
            found.extend(islice(filled, _SAMPLE_ROWS))
        return found

    return max(_DELIMITERS, key=lambda delimiter: score(sample(delimiter)))


def split_rows(text: str, delimiter: str, name: str) -> Iterator[Line]:
    lines = io.StringIO(text)
    if delimiter == SPACES:
        for number, line in enumerate(lines, 1):
            # str.split would also split at the no-break space that groups thousands.
            plain = line.isascii() and '"' not in line
            yield number, line.split() if plain else [quoted or bare for quoted, bare in _WORD.findall(line)]
        return
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error:
        raise EmuError(f"{name}, line {number}: a quote is out of place, or a cell is huge. Mend the line.") from None


def is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def is_comment(cells: list[str]) -> bool:
    return bool(cells and _COMMENT.match(cells[0]))


def filled_columns(cells: list[str]) -> range:
    """The columns from a row's first value to its last. A spreadsheet may pad both sides with empty cells."""
    filled = [index for index, cell in enumerate(cells) if cell.strip()]
    return range(filled[0], filled[-1] + 1)
