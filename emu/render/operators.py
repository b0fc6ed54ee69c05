"""The operators, as `emu ops` and the manual list them."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from rich.console import Group
from rich.text import Text

from emu.chips import Chip
from emu.operators.declare import Operator
from emu.operators.examples import example_parameters
from emu.operators.inputs import dtypes_of
from emu.render.tables import add_row, new_table
from emu.values import dtypes

_KINDS = {"b": "bool", "i": "integer", "f": "float", "c": "complex"}


def facts(name: str, operator: Operator, chips: Sequence[Chip]) -> dict[str, Any]:
    """Describes an operator, as `emu ops --json` prints it."""
    kinds = operator.kinds or ("ifcb" if _takes_bool(operator) else "ifc")
    own = {key: each.replace(annotation=each.empty) for key, each in operator.parameters.items()}
    arguments = [
        *(
            key if operator.needs(key) else f"{key}=None"
            for key in operator.inputs
            if key not in operator.keyword_inputs
        ),
        *(str(each) for key, each in own.items() if key not in operator.knobs),
        *(f"{key}=None" for key in operator.keyword_inputs),
    ]
    return {
        "name": name,
        "call": f"{name}({', '.join(arguments)})",
        "summary": " ".join((inspect.getdoc(operator.function) or "").partition("\n\n")[0].split()),
        "inputs": list(operator.inputs),
        "parameters": list(own),
        "knobs": {key: list(values) for key, values in operator.knobs.items()},
        "algorithms": list(operator.algorithms),
        "dtypes": {chip.name: dtypes_of(chip, kinds) for chip in chips},
        "c": list(dict.fromkeys(form.name for form in operator.c)),
    }


def _takes_bool(operator: Operator) -> bool:
    """True if the first input of the operator's example is bool."""
    with suppress(Exception):  # a listing should not fail for an example that needs more
        return operator.make_inputs((1,), **example_parameters(operator))[operator.inputs[0]].dtype == bool
    return False


def describe(operators: Sequence[dict[str, Any]], chips: Sequence[Chip]) -> Group:
    table = new_table("Operator", "Takes", "Result")
    for column in table.columns[:2]:
        column.no_wrap = True
    for each in operators:
        add_row(table, each["name"], " ".join(_kinds_taken(each)), each["summary"])
    by_kind = new_table("Kind", *(chip.name for chip in chips))
    for kind, word in _KINDS.items():
        add_row(by_kind, word, *(" ".join(dtypes_of(chip, kind)) for chip in chips))
    hint = "`emu run OP` runs an operator on random data, and `emu run OP --help` lists its parameters."
    return Group(table, "", by_kind, "", Text(hint, "dim"))


def _kinds_taken(operator: dict[str, Any]) -> list[str]:
    kinds = {dtypes.parse(name).kind for names in operator["dtypes"].values() for name in names}
    return [word for kind, word in _KINDS.items() if kind in kinds]


def markdown(operators: Sequence[dict[str, Any]]) -> str:
    """The table of docs/operators.md."""

    def row(each: dict[str, Any]) -> tuple[str, ...]:
        choices = (
            f"{label}: {', '.join(f'`{name}`' for name in each[label.lower()])}."
            for label in ("Algorithms", "Knobs")
            if each[label.lower()]
        )
        summary = each["summary"].replace("*", r"\*")
        return f"`{each['call']}`", " ".join([summary, *choices]), ", ".join(_kinds_taken(each))

    return _markdown_table(("Operator", "Result", "Takes"), map(row, operators))


def c_markdown(operators: Iterable[Operator]) -> str:
    """The table of docs/c-functions.md."""
    rows = (
        (f"`{form.name}`", f"`{form.prototype}`", form.prefixes, form.chip or "both", form.standing, operator.name)
        for operator in operators
        for form in operator.c
    )
    return _markdown_table(("Name", "Arguments", "Prefixes", "Chip", "Standing", "Runs"), sorted(rows))


def _markdown_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |\n" for cells in (headings, *rows)]
    return "".join([lines[0], "|---" * len(headings) + "|\n", *lines[1:]])
