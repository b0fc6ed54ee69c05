"""A vector or a matrix from CSV or other delimited text."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.errors import EmuError
from emu.files.ambiguity import (
    check_comma_pairs,
    check_heading,
    check_padded_words,
    check_row_index,
    empty_cell,
    first_word,
    may_be_value,
)
from emu.files.cells import Notation, excerpt, is_number, notation_of
from emu.files.rows import Line, filled_columns, find_delimiter, is_blank, is_comment, split_rows
from emu.files.values import parse_cells

_BATCH_CELLS = 2**16
_SCORED_CELLS = 64
_MAX_HEADING_ROWS = 100
_COMMA_PAIRS = re.compile(r"(?:\s*+-?[0-9]++,[0-9]++(?:[eE][-+]?[0-9]++)? *+(?![^\n]))++\s*")
_MAY_BE_THOUSANDS = re.compile(r"(?:\s*+-?[1-9][0-9]{0,2}(?:,[0-9]{3})++\.[0-9]++ *+(?![^\n]))++\s*")
_QUOTED_NOTHING = re.compile(r'""$(?<![^\n]"")', re.MULTILINE)  # how pandas saves a gap in one column
_QUOTED = re.compile(r'"[^"]*"')


def parse_grid(text: str, name: str, notify: Callable[[str], None]) -> NDArray[Any]:
    """One row or one column gives a vector, and blank text an empty one."""
    delimiter = find_delimiter(text, _score)
    rows = split_rows(text, delimiter, name)
    heading, first = _split_heading(rows, name)
    if first is None:
        return np.empty(0, np.int64)
    body = text.split("\n", first[0] - 1)[-1]
    columns = filled_columns(first[1])
    if len(first[1]) == 1 and (empty := _QUOTED_NOTHING.search(text)):
        raise empty_cell(name, text.count("\n", 0, empty.start()) + 1, 0)
    header = check_heading(heading, first, name)
    if delimiter == "," and len(header) != 2 and _COMMA_PAIRS.fullmatch(body):
        check_comma_pairs(body, f"{name}, line {first[0]}", heading, notify)
    if delimiter == "," and len(header) < 2 and _MAY_BE_THOUSANDS.fullmatch(body):
        notify(f"{name}: read each comma as a delimiter. If it separates thousands, remove it or quote the value.")
    for line, cells in heading:
        notify(f"{name}: skipped line {line}, {excerpt(delimiter.join(cells))}, as a title or header.")

    notation = notation_of("".join(_QUOTED.findall(body)) if delimiter == "," else body, delimiter)
    check_padded_words(body, notation.mark, name, notify)
    batches = _batches(chain([first], rows), first, name, notify)
    values = np.concatenate([_parse_batch(lines, cells, columns, notation, name) for lines, cells in batches])
    width = len(columns)
    if width in (1, values.size):
        return values
    if not heading and width > 2 and values.dtype.kind != "i" and first[1] == [str(index) for index in range(width)]:
        notify(f"{name}: read line {first[0]} as data. If it only numbers the columns, as pandas does, remove it.")
    check_row_index(values.reshape(-1, width), header, name, notify)
    return values.reshape(-1, width)


def _score(rows: list[list[str]]) -> tuple[int, int, int]:
    """The right delimiter leaves rows with nothing but numbers, and splits them the furthest."""
    rows = [cells[:_SCORED_CELLS] for cells in rows]
    numeric = [cells for cells in rows if _is_data(cells)]
    return len(numeric), sum(map(len, numeric)), sum(is_number(cell) for cells in rows for cell in cells)


def _is_data(cells: list[str]) -> bool:
    return all(is_number(cell) or not cell.strip() for cell in cells)


def _split_heading(rows: Iterator[Line], name: str) -> tuple[list[Line], Line | None]:
    """The rows above the first one that is all numbers, and that row."""
    heading: list[Line] = []
    for line, cells in rows:
        if is_blank(cells):
            continue
        if _is_data(cells):
            return heading, (line, cells)
        heading.append((line, cells))
        if len(heading) > _MAX_HEADING_ROWS:
            break
    if heading:
        line, cells = next((row for row in heading if any(map(may_be_value, row[1]))), heading[-1])
        raise EmuError(
            f"{name} has no row that is all numbers: line {line} has {first_word(cells)}. "
            "Remove labels, units and thousands separators, and put 0x before hex."
        )
    return heading, None


def _batches(
    rows: Iterable[Line], first: Line, name: str, notify: Callable[[str], None]
) -> Iterator[tuple[list[int], list[str]]]:
    """Line numbers and their cells, in batches: as Python strings, cells take ten times the room of their values."""
    lines: list[int] = []
    batch: list[str] = []
    columns = filled_columns(first[1])
    width, padded = len(columns), columns.start > 0
    gap_line = 0
    for line, cells in rows:
        if padded or len(cells) != width or not cells[-1].strip() or "#" in cells[0]:
            if is_comment(cells):
                continue
            if is_blank(cells):
                if not gap_line and (width == 1 or len(cells) > 1):  # as a spreadsheet saves a row of empty cells
                    gap_line = line
                continue
            cells = _fitted((line, cells), first, columns, name)
        if len(batch) >= _BATCH_CELLS:
            yield lines, batch
            lines, batch = [], []
        lines.append(line)
        batch += cells
    yield lines, batch
    if 0 < gap_line < lines[-1]:
        notify(f"{name}: skipped empty rows, the first on line {gap_line}. If they stand for values, fill them in.")


def _fitted(row: Line, first: Line, columns: range, name: str) -> list[str]:
    """The cells of `row` that lie in `columns`, provided that it has those and no others."""
    line, cells = row
    filled = filled_columns(cells)
    if columns.start <= filled.start and filled.stop <= columns.stop <= len(cells):
        return cells[columns.start : columns.stop]
    if len(cells) == len(first[1]):
        raise empty_cell(name, first[0], filled.start if filled.start < columns.start else columns.stop)
    raise EmuError(
        f"{name}, line {line} has {len(filled)} value{'s' if len(filled) > 1 else ''}, but line {first[0]} has "
        f"{len(columns)}. Give every row the same length. Decimal commas need semicolons or tabs between the values."
    )


def _parse_batch(lines: list[int], cells: list[str], columns: range, notation: Notation, name: str) -> NDArray[Any]:
    def location(index: int) -> str:
        row, column = divmod(index, len(columns))
        return f"{name}, line {lines[row]}, column {columns[column] + 1}"

    return parse_cells(cells, notation, location)
