"""A table of numbers with named columns, as a spreadsheet saves it."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator, Sequence

from emu.errors import EmuError
from emu.files.cells import BadCell, Notation, excerpt, notation_of, parse_number
from emu.files.rows import SPACES, Line, find_delimiter, is_blank, is_comment, split_rows
from emu.files.streams import StrPath
from emu.files.text import read_text


def read_table(
    path: StrPath, required: Sequence[str], optional: Sequence[str] = ()
) -> list[tuple[int, dict[str, float]]]:
    """Each row's line number and finite values. Other columns and empty optional cells are left out."""
    name, text = os.fspath(path), read_text(path)
    names = {_key(column): column for column in (*required, *optional)}
    delimiter = find_delimiter(text, lambda rows: max((len(_named(cells, names)) for cells in rows), default=0))
    rows = (row for row in split_rows(text, delimiter, name) if not is_blank(row[1]))
    header_line, header = _find_header(rows, names, required, name)
    if delimiter == SPACES and header[0] == "#":  # as numpy.savetxt writes it
        header = header[1:]
    columns = _named(header, names)

    records = []
    for line, cells in rows:
        if is_comment(cells) or cells == header:  # tables joined end to end repeat their header
            continue
        if not is_blank(cells[len(header) :]):
            raise EmuError(
                f"{name}, line {line} has {len(cells)} cells, but the header on line {header_line} has {len(header)}. "
                "Remove the extra ones, and write numbers with a decimal point and no thousands separators."
            )
        record = {column: cells[index] if index < len(cells) else "" for index, column in columns.items()}
        records.append((line, {column: cell for column, cell in record.items() if column in required or cell.strip()}))
    if not records:
        raise EmuError(f"{name} has no rows under its header on line {header_line}. Add at least one.")

    notation = notation_of("\n".join(cell for _, record in records for cell in record.values()), delimiter)
    return [
        (
            line,
            {
                column: _value(cell, notation, f"{name}, line {line}, column {column}")
                for column, cell in record.items()
            },
        )
        for line, record in records
    ]


def _key(cell: str) -> str:
    """`Row Bytes`, `row-bytes` and `# row_bytes` name the same column."""
    return re.sub(r"[\s_#-]", "", cell).casefold()


def _named(cells: list[str], names: dict[str, str]) -> dict[int, str]:
    return {index: names[key] for index, key in enumerate(map(_key, cells)) if key in names}


def _find_header(rows: Iterator[Line], names: dict[str, str], required: Sequence[str], name: str) -> Line:
    """The first row that names every required column. Those above it are titles."""
    nearest_line, nearest_missing = 0, list(required)
    for line, cells in rows:
        found = list(_named(cells, names).values())
        missing = [column for column in required if column not in found]
        if found and not missing:
            if twice := [column for column in names.values() if found.count(column) > 1]:
                raise EmuError(f"{name}, line {line}: two columns are named {twice[0]}. Rename or remove one.")
            return line, cells
        if len(missing) < len(nearest_missing):
            nearest_line, nearest_missing = line, missing
    cause = (
        f", line {nearest_line}: the header lacks {', '.join(nearest_missing)}" if nearest_line else " has no header"
    )
    raise EmuError(f"{name}{cause}. The table needs a row that names the columns {', '.join(required)}.")


def _value(cell: str, notation: Notation, location: str) -> float:
    try:
        value = parse_number(cell, notation)
    except BadCell as error:
        raise EmuError(f"{location}: {error}") from None
    if isinstance(value, bool | complex) or not math.isfinite(value):
        raise EmuError(f"{location}: {excerpt(cell)} is not a finite real number. Correct it, or remove the row.")
    return float(value)
