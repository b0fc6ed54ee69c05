"""One cell's text as a number, never as another number than the one meant."""

from __future__ import annotations

import math
import re

Number = bool | int | float | complex
EMPTY_CELL = "the cell is empty. Fill it in, with 0 if that is what it means."

_MAGNITUDE = r"(?:(?:[0-9]++(?:[.,][0-9]++|\.)?|\.[0-9]++)(?:e[-+]?[0-9]++)?|inf(?:inity)?|nan)"
_INTEGER = re.compile(r"[-+]?(?:[0-9]{1,300}|(0x)[0-9a-f]{1,200})")
_REAL = re.compile(rf"[-+]?{_MAGNITUDE}")
_COMPLEX = re.compile(rf"(?:([-+]?{_MAGNITUDE}) *(?=[-+]))?([-+]?) *({_MAGNITUDE})[ij]")
_GROUPED = re.compile(r"[-+]?[0-9]{1,3}(?:[.,'\u2019\s][0-9]{3})+(?:[.,][0-9]+)?")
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


def decimal_mark(numbers: str, delimiter: str) -> str:
    """The mark that the text of a file's `numbers` proves, else the one that goes with its delimiter."""
    usual, other = (",", ".") if delimiter == ";" else (".", ",")
    proven = other in numbers and _SURELY_DECIMAL[other].search(numbers) and not _SURELY_DECIMAL[usual].search(numbers)
    return other if proven else usual


def is_number(cell: str) -> bool:
    """Whether `cell` is written as a number, with either decimal mark."""
    text = _normal(cell)
    return text in _BOOLEANS or any(form.fullmatch(text) for form in (_REAL, _INTEGER, _COMPLEX))


def parse_number(cell: str, mark: str = ".") -> Number:
    text = _normal(cell)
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
        raise BadCell(f"{excerpt(cell)} has thousands separators. Write it without them.")
    raise BadCell(f"{excerpt(cell)} is not a number. Write it like 3, -0.5, 1e3, 0x1f, nan, TRUE or 1+2j.")


def excerpt(text: str) -> str:
    text = text.strip()
    return repr(text if len(text) <= 60 else text[:57] + "...")


def _normal(cell: str) -> str:
    text = (cell if cell.isascii() else cell.translate(_TO_ASCII)).strip().lower()
    # Python and NumPy put brackets round a complex number. Round a real one, accountants mean a minus sign.
    return text[1:-1] if text.startswith("(") and text.endswith("j)") else text


def _real(text: str, mark: str) -> float:
    other = "," if mark == "." else "."
    if other in text:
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
