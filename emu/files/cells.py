"""Parses one cell's text as a number, and refuses it if it could be misread."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

Number = bool | int | float | complex
EMPTY_CELL = "the cell is empty. Fill it in, with 0 if that is what it means."

_MAGNITUDE = r"(?:(?:[0-9]++(?:[.,][0-9]++|\.)?|\.[0-9]++)(?:e[-+]?[0-9]++)?|inf(?:inity)?|nan)"
_INTEGER = re.compile(r"[-+]?(?:[0-9]{1,300}|(0x)[0-9a-f]{1,200})")
_REAL = re.compile(rf"[-+]?{_MAGNITUDE}")
_COMPLEX = re.compile(rf"(?:([-+]?{_MAGNITUDE}) *(?=[-+]))?([-+]?) *({_MAGNITUDE})[ij]")
_GROUPED = re.compile(r"[-+]?[0-9]{1,3}(?:[.,'\u2019\s][0-9]{3})+(?:[.,][0-9]+)?")
_OTHER_MARK = {".": ",", ",": "."}
# By decimal mark. A plain space is no separator here, since it also divides cells.
_THOUSANDS = {
    mark: re.compile(
        rf"(?<![\w.,'])[-+]?[1-9][0-9]{{0,2}}([{other}'\u2019\u00a0\u2009\u202f])[0-9]{{3}}"
        rf"((?:\1[0-9]{{3}})*(?:[{mark}][0-9]+)?)(?![\w.,'])"
    )
    for mark, other in _OTHER_MARK.items()
}
_COMMENT = re.compile(r"#.*")
_NON_ZERO = re.compile(r"[^e]*[1-9]")
# Chinese keyboards type the full-width forms.
_TO_ASCII = {0xFEE0 + code: code for code in range(0x21, 0x7F)} | {ord("\N{MINUS SIGN}"): ord("-")}
_BOOLEANS = {"true": True, "false": False}
# A mark that can only be a decimal one: 0,125 and 1,25 but not 1,250.
_SURELY_DECIMAL = {
    mark: re.compile(rf"(?<![0-9.,])(?![1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}(?![0-9eE]))[0-9]*+[{mark}][0-9]")
    for mark in ".,"
}


class BadCell(Exception):
    """Why a cell is refused. The reader that catches it knows where the cell is."""


class Notation(NamedTuple):
    """How a file writes its numbers."""

    mark: str = "."
    """The decimal mark."""
    groups_thousands: bool = False
    """Whether the other mark is known to separate thousands, so that even `1,250` has one meaning."""


def notation_of(numbers: str, delimiter: str) -> Notation:
    """Returns the notation that the text of `numbers` proves, or else the one that is usual with this delimiter."""
    usual, other = (",", ".") if delimiter == ";" else (".", ",")
    numbers = _COMMENT.sub("", numbers)
    for mark in usual, other:
        separator = _OTHER_MARK[mark]
        grouped = _THOUSANDS[mark].finditer(numbers) if _groups_digits(numbers, separator) else ()
        if any(found[1] == separator and found[2] for found in grouped):
            return Notation(mark, groups_thousands=True)
    proven = other in numbers and _SURELY_DECIMAL[other].search(numbers) and not _SURELY_DECIMAL[usual].search(numbers)
    return Notation(other if proven else usual)


def _groups_digits(numbers: str, separator: str) -> bool:
    """A quick look, which spares most files the full search."""
    return bool(re.search(rf"\{separator}[0-9]{{3}}[.,]", numbers))


def is_number(cell: str) -> bool:
    """Whether `cell` is written as a number, with either decimal mark."""
    text = _normal(cell)
    return text in _BOOLEANS or any(form.fullmatch(text) for form in (_REAL, _INTEGER, _COMPLEX, *_THOUSANDS.values()))


def parse_number(cell: str, notation: Notation) -> Number:
    text, mark = _normal(cell), notation.mark
    if (grouped := _THOUSANDS[mark].fullmatch(text)) and (grouped[1] not in ".," or notation.groups_thousands):
        text = text.replace(grouped[1], "")
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    if match := _INTEGER.fullmatch(text):
        return int(text, 16 if match[1] else 10)
    if _REAL.fullmatch(text):
        return _real(text, mark)
    if match := _COMPLEX.fullmatch(text):
        return complex(_real(match[1] or "0", mark), _real(match[2] + match[3], mark))
    if not text:
        raise BadCell(EMPTY_CELL)
    if _GROUPED.fullmatch(text):
        raise BadCell(f"{excerpt(cell)} has thousands separators that could mislead. Write it without them.")
    raise BadCell(f"{excerpt(cell)} is not a number. Write it like 3, -0.5, 1e3, 0x1f, nan, TRUE or 1+2j.")


def excerpt(text: str) -> str:
    text = text.strip()
    return repr(text if len(text) <= 60 else text[:57] + "...")


def _normal(cell: str) -> str:
    text = (cell if cell.isascii() else cell.translate(_TO_ASCII)).strip().lower()
    # Python and NumPy put brackets round a complex number. Round a real one, accountants mean a minus sign.
    return text[1:-1] if text.startswith("(") and text.endswith("j)") else text


def _real(text: str, mark: str) -> float:
    if (other := _OTHER_MARK[mark]) in text:
        raise BadCell(
            f"{excerpt(text)} is ambiguous: {other!r} may mark decimals or thousands. "
            f"Write decimals with {mark!r} throughout, and no thousands separators."
        )
    value = float(text.replace(",", "."))
    if value == 0 and _NON_ZERO.match(text):
        raise BadCell(f"{excerpt(text)} is too small for fp64 and would become zero. Write 0, or at least 5e-324.")
    if math.isinf(value) and "inf" not in text:
        raise BadCell(f"{excerpt(text)} is too large for fp64. Write inf, or at most 1.79e308.")
    return value
