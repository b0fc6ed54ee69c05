"""Checks for tables that could be read in two ways. Each refuses the table, or says which reading was taken."""

from __future__ import annotations

import re
from collections.abc import Callable
from difflib import get_close_matches
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.errors import EmuError
from emu.files.cells import EMPTY_CELL, excerpt, is_number
from emu.files.rows import Line, filled_columns, is_comment

_MISSING = re.compile(r"#?n/?a|null|none|nil|-+|\?|#\S*[!?]|##+", re.IGNORECASE)
_MISTYPED_NUMBER = re.compile(r"[^\w]*\d(?!.*[^\W\d]{3})")
_NEARLY_A_NUMBER = re.compile(r"[-+.\dlIOo]+|\S?[-+.\d]+")
_NAME_OR_UNIT = re.compile(r"[(\[].*[)\]]|.*(?:[a-zA-Z_]{4}|[^\W\x00-\x7f]{2}).*")
_SPELT_VALUES = ("true", "false", "zero", "three", "four", "five", "seven", "eight", "nine")
_INDEX_NAME = re.compile(r"index|idx|row(?:[ _.]?names?)?|no\.?|序号", re.IGNORECASE)
_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_HEX_WORD = r"(?<![\w.{0}+-]){1}(?:[0-9a-f]{{16}}|[0-9a-f]{{8}}|[0-9a-f]{{4}}|[0-9a-f]{{2}})(?![\w.{0}+-])"


def may_be_value(cell: str) -> bool:
    return is_number(cell) or bool(_MISSING.fullmatch(cell.strip()) or _MISTYPED_NUMBER.match(cell.strip()))


def first_word(cells: list[str]) -> str:
    return excerpt(next(cell for cell in cells if cell.strip() and not is_number(cell)))


def empty_cell(name: str, line: int, index: int) -> EmuError:
    return EmuError(f"{name}, line {line}, column {index + 1}: {EMPTY_CELL}")


def check_heading(heading: list[Line], first: Line, name: str) -> list[str]:
    """Refuse a heading that may be data, or that does not fit the data. Return the names in its last row."""
    first_line, values = first
    filled = filled_columns(values)
    words = [row for row in heading if not is_comment(row[1]) and not row[1][0].lower().startswith("sep=")]
    for line, cells in words:
        named = filled_columns(cells)
        lines_up = len(named) == len(filled)
        under_header = lines_up and line == words[-1][0] and _may_be_first_value(words, values[filled.start])
        if may_be_value(cells[named.start]) or (lines_up and any(map(is_number, cells))) or under_header:
            raise EmuError(
                f"{name}, line {line} may be a header or data: {first_word(cells)} is not a number. "
                "Correct the cell, or start the line with # to skip it."
            )
    if not heading or is_comment(heading[-1][1]):
        return []
    line, cells = heading[-1]
    named = filled_columns(cells)
    unnamed = (named.start > filled.start and named.stop == filled.stop) or cells[0] == "Unnamed: 0"
    if len(cells) == len(values) and unnamed:
        raise EmuError(
            f"{name}, line {line}: column {filled.start + 1} has no name, so it may only number the rows. "
            "Remove that column (in pandas, index=False), or name it."
        )
    if len(cells) == len(values) and len(named) > 1 and (named.start < filled.start or named.stop > filled.stop):
        raise empty_cell(name, first_line, named.start if named.start < filled.start else filled.stop)
    return cells[named.start : named.stop]


def _may_be_first_value(words: list[Line], value: str) -> bool:
    """Whether the last of these rows may be a value, mistyped or in hex, rather than a title or a header."""
    line, cells = words[-1]
    names = [cell.strip() for cell in cells if cell.strip()]
    if all(re.fullmatch(r"(?:[0-9a-fA-F]{4})+", cell) and len(cell) == len(names[0]) for cell in (*names, value)):
        return len(value) > 4 or not value.isdigit() or value.startswith("0")
    if len(words) == 1:
        return False
    above_line, above = words[-2]
    under_a_name = above_line == line - 1 and len(names) == len(" ".join(above).split()) == 1
    no_name = not _NAME_OR_UNIT.fullmatch(names[0]) or get_close_matches(names[0].lower(), _SPELT_VALUES, cutoff=0.75)
    return all(map(_NEARLY_A_NUMBER.fullmatch, names)) or (under_a_name and bool(no_name))


def check_comma_pairs(body: str, location: str, heading: list[Line], notify: Callable[[str], None]) -> None:
    """Lines that all look like `1,5` are two columns, or one with decimal commas."""
    sample = excerpt(body.partition("\n")[0])
    remedy = "If they are decimals, write them with a point"
    if (heading and not is_comment(heading[-1][1]) and len(heading[-1][1]) == 1) or re.search(",0[0-9]", body):
        raise EmuError(
            f"{location}: {sample} may be two values or one with a decimal comma. {remedy}; if not, name both "
            "columns in a header."
        )
    if re.search(",(?![01] *$)", body, re.MULTILINE):  # pairs that end in 0 or 1 are a mask
        notify(f"{location}: read {sample} and the like as two values. {remedy}.")


def check_padded_words(body: str, mark: str, name: str, notify: Callable[[str], None]) -> None:
    """Words padded with zeros to a machine's width may be hex. Below 10, it makes no difference."""
    if not re.search(r"0(?<![\w.+-]0)[0-9a-fA-F]", body):
        return
    body = _COMMENT.sub("", body)
    widths = set(map(len, re.findall(_HEX_WORD.format(mark, "(?=0)"), body, re.IGNORECASE)))
    if not widths:
        return
    for match in re.finditer(_HEX_WORD.format(mark, "(?!0+[0-9]?\\b)"), body, re.IGNORECASE):
        if len(match[0]) in widths:
            remedy = "If they are hex, put 0x before each"
            if widths == {2}:  # as common in decimal
                return notify(f"{name}: values are padded with zeros, and are read as decimal. {remedy}.")
            raise EmuError(
                f"{name}: values are padded with zeros, so {match[0]!r} may be hex or decimal. {remedy}; "
                "if not, remove the leading zeros."
            )


def check_row_index(matrix: NDArray[Any], header: list[str], name: str, notify: Callable[[str], None]) -> None:
    """pandas and R save a table's row numbers as its first column, under no name or under one such as `index`."""
    rows, width = matrix.shape
    counts = matrix[0, 0] in (0, 1) and bool((np.diff(matrix[:, 0].astype(complex)) == 1).all())
    remedy = "remove it (in pandas, index=False; in R, row.names=FALSE)"
    one_short = len(header) == width - 1
    named_so = len(header) == width and _INDEX_NAME.fullmatch(header[0].strip())
    if counts and (named_so or (one_short and rows > 2)):
        raise EmuError(f"{name}: column 1 may only number the rows. If so, {remedy}; if not, give it another name.")
    if (counts and (rows > 2 or one_short)) or (one_short and width > 2):
        notify(f"{name}: read column 1 as data. If it only numbers the rows, {remedy}.")
