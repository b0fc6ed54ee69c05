"""Writes a suite a case at a time, so that memory does not grow with the file."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from emu.cases.layout import each
from emu.files.output import atomic
from emu.operators.hooks import Case

_one_line = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


class _Written(str):
    """JSON that is already laid out."""


def write_suite(path: Path, root: dict[str, Any], cases: Iterable[Case], *, indented: bool) -> None:
    """`root` is the file's object, whose own `cases` are replaced."""
    # An encoded string cannot hold a NUL, so that marks the place of the cases.
    marked = root | {"cases": _Written("\0")}
    head, tail = (_indented(marked, "\n") if indented else _flat(marked)).split("\0")
    with atomic(path) as file:
        for text in (head, "["), _elements(cases, indented), ("]", tail, "\n"):
            # A lone surrogate has no UTF-8, and goes back into the escape that it came from.
            file.writelines(piece.encode(errors="backslashreplace") for piece in text)


def _elements(cases: Iterable[Case], indented: bool) -> Iterator[str]:
    comma = ""
    for case in cases:
        yield f"{comma}\n    {_indented_case(case)}" if indented else comma + _one_line(case)
        comma = "," if indented else ", "
    if indented and comma:
        yield "\n  "


def _indented_case(case: Case) -> str:
    sides = {
        side: {name: each(entry, lambda t: _Written(_one_line(t))) for name, entry in case["tensors"][side].items()}
        for side in ("inputs", "outputs")
    }
    return _indented(case | {"tensors": case["tensors"] | sides}, "\n    ")


def _flat(root: dict[str, Any]) -> str:
    return "{" + ", ".join(f"{_one_line(key)}: {_leaf(value)}" for key, value in root.items()) + "}"


def _indented(value: Any, margin: str) -> str:
    inner = margin + "  "
    if value and isinstance(value, dict):
        lines = (f"{inner}{_one_line(key)}: {_indented(member, inner)}" for key, member in value.items())
        return "{" + ",".join(lines) + margin + "}"
    if value and isinstance(value, list):
        return "[" + ",".join(inner + _indented(member, inner) for member in value) + margin + "]"
    return _leaf(value)


def _leaf(value: Any) -> str:
    return value if isinstance(value, _Written) else _one_line(value)
