"""A vector or a matrix from CSV or other delimited text."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.errors import EmuError
from emu.files.cells import EMPTY_CELL, decimal_mark, excerpt, is_number
from emu.files.rows import Row, find_delimiter, is_blank, is_comment, split_rows
from emu.files.values import parse_cells

_BATCH_CELLS = 2**16
_SCORED_CELLS = 64
_MAX_HEADING_ROWS = 100
_MISSING = re.compile(r"#?n/?a|null|none|nil|-+|\?|#\S*[!?]|##+", re.IGNORECASE)
_MISTYPED_NUMBER = re.compile(r"[^\w]*\d(?!.*[^\W\d]{3})")
_COMMA_PAIRS = re.compile(r"(?:\s*+-?[0-9]++,[0-9]++(?:[eE][-+]?[0-9]++)? *+(?![^\n]))++\s*")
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
    columns = _columns(first[1])
    if len(first[1]) == 1 and (empty := _QUOTED_NOTHING.search(text)):
        raise _empty_cell(name, text.count("\n", 0, empty.start()) + 1, 0)
    header = _check_heading(heading, first, name)
    if delimiter == "," and len(header) != 2 and _COMMA_PAIRS.fullmatch(body):
        _check_comma_pairs(body, f"{name}, line {first[0]}", heading, notify)
    for line, cells in heading:
        notify(f"{name}: skipped line {line}, {excerpt(delimiter.join(cells))}, as a title or header.")

    mark = decimal_mark("".join(_QUOTED.findall(body)) if delimiter == "," else body, delimiter)
    batches = _batches(chain([first], rows), first, name, notify)
    values = np.concatenate([_parse_batch(lines, cells, columns, mark, name) for lines, cells in batches])
    width = len(columns)
    if width in (1, values.size):
        return values
    if not heading and width > 2 and values.dtype.kind != "i" and first[1] == [str(index) for index in range(width)]:
        notify(f"{name}: read line {first[0]} as data. If it only numbers the columns, as pandas does, remove it.")
    return values.reshape(-1, width)


def _score(rows: list[list[str]]) -> tuple[int, int, int]:
    """The right delimiter leaves rows with nothing but numbers, and splits them the furthest."""
    rows = [cells[:_SCORED_CELLS] for cells in rows]
    numeric = [cells for cells in rows if _is_data(cells)]
    return len(numeric), sum(map(len, numeric)), sum(is_number(cell) for cells in rows for cell in cells)


def _is_data(cells: list[str]) -> bool:
    return all(is_number(cell) or not cell.strip() for cell in cells)


def _columns(cells: list[str]) -> range:
    """The columns from a row's first value to its last. A spreadsheet may pad both sides with empty cells."""
    filled = [index for index, cell in enumerate(cells) if cell.strip()]
    return range(filled[0], filled[-1] + 1)


def _split_heading(rows: Iterator[Row], name: str) -> tuple[list[Row], Row | None]:
    """The rows above the first one that is all numbers, and that row."""
    heading: list[Row] = []
    for line, cells in rows:
        if is_blank(cells):
            continue
        if _is_data(cells):
            return heading, (line, cells)
        heading.append((line, cells))
        if len(heading) > _MAX_HEADING_ROWS:
            break
    if heading:
        line, cells = next((row for row in heading if any(map(_may_be_value, row[1]))), heading[-1])
        raise EmuError(
            f"{name} has no row that is all numbers: line {line} has {excerpt(_first_word(cells))}. "
            "Remove labels, units and thousands separators, and keep only the values."
        )
    return heading, None


def _first_word(cells: list[str]) -> str:
    return next(cell for cell in cells if cell.strip() and not is_number(cell))


def _may_be_value(cell: str) -> bool:
    return is_number(cell) or bool(_MISSING.fullmatch(cell.strip()) or _MISTYPED_NUMBER.match(cell.strip()))


def _check_heading(heading: list[Row], first: Row, name: str) -> list[str]:
    """Refuse a heading that may be data, or that does not fit the data. Return the names in its last row."""
    first_line, values = first
    for line, cells in heading:
        columns = _columns(cells)
        lines_up = len(columns) == len(_columns(values))
        if not is_comment(cells) and (_may_be_value(cells[columns.start]) or (lines_up and any(map(is_number, cells)))):
            raise EmuError(
                f"{name}, line {line} may be a header or data: {excerpt(_first_word(cells))} is not a number. "
                "Correct the cell, or start the line with # to skip it."
            )
    if not heading or is_comment(heading[-1][1]):
        return []
    line, cells = heading[-1]
    named, filled = _columns(cells), _columns(values)
    if len(cells) == len(values) and named.start > filled.start and named.stop == filled.stop:
        raise EmuError(
            f"{name}, line {line}: column {filled.start + 1} has no name, so it may only number the rows. "
            "Remove that column (in pandas, index=False), or name it."
        )
    if len(cells) == len(values) and len(named) > 1 and (named.start < filled.start or named.stop > filled.stop):
        raise _empty_cell(name, first_line, named.start if named.start < filled.start else filled.stop)
    return cells[named.start : named.stop]


def _check_comma_pairs(body: str, place: str, heading: list[Row], notify: Callable[[str], None]) -> None:
    """Lines that all look like `1,5` are two columns, or one with decimal commas."""
    sample = excerpt(body.partition("\n")[0])
    remedy = "If they are decimals, write them with a point"
    if (heading and not is_comment(heading[-1][1]) and len(heading[-1][1]) == 1) or re.search(",0[0-9]", body):
        raise EmuError(
            f"{place}: {sample} may be two values or one with a decimal comma. {remedy}; if not, name both "
            "columns in a header."
        )
    if re.search(",(?![01] *$)", body, re.MULTILINE):  # pairs that end in 0 or 1 are a mask
        notify(f"{place}: read {sample} and the like as two values. {remedy}.")


def _batches(
    rows: Iterable[Row], first: Row, name: str, notify: Callable[[str], None]
) -> Iterator[tuple[list[int], list[str]]]:
    """Line numbers and their cells, in batches: as Python strings, cells take ten times the room of their values."""
    lines: list[int] = []
    batch: list[str] = []
    columns = _columns(first[1])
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


def _fitted(row: Row, first: Row, columns: range, name: str) -> list[str]:
    """The cells of `row` that lie in `columns`, provided that it has those and no others."""
    line, cells = row
    filled = _columns(cells)
    if columns.start <= filled.start and filled.stop <= columns.stop <= len(cells):
        return cells[columns.start : columns.stop]
    if len(cells) == len(first[1]):
        raise _empty_cell(name, first[0], filled.start if filled.start < columns.start else columns.stop)
    raise EmuError(
        f"{name}, line {line} has {len(filled)} value{'s' * (len(filled) > 1)}, but line {first[0]} has "
        f"{len(columns)}. Give every row the same length. Decimal commas need semicolons or tabs between the values."
    )


def _empty_cell(name: str, line: int, index: int) -> EmuError:
    return EmuError(f"{name}, line {line}, column {index + 1}: {EMPTY_CELL}")


def _parse_batch(lines: list[int], cells: list[str], columns: range, mark: str, name: str) -> NDArray[Any]:
    def place(index: int) -> str:
        row, column = divmod(index, len(columns))
        return f"{name}, line {lines[row]}, column {columns[column] + 1}"

    return parse_cells(cells, mark, place)
