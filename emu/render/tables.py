"""One look for every table."""

from __future__ import annotations

from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

_RULE_UNDER_HEAD = box.Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True)


def new_table(*headings: str) -> Table:
    """A heading that starts with `>` is of a right-aligned column. Cells fold: a cut number would mislead."""
    table = Table(box=_RULE_UNDER_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), border_style="dim")
    for heading in headings:
        table.add_column(
            Text(heading.removeprefix(">")), justify="right" if heading[:1] == ">" else "left", overflow="fold"
        )
    return table


def new_facts() -> Table:
    """For rows of a label and a fact."""
    grid = Table.grid(padding=(0, 2, 0, 0))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    return grid


def add_row(table: Table, *cells: Any, style: str | None = None) -> None:
    """Strings go in as text, never as markup, whatever the console's settings."""
    table.add_row(*(Text(cell) if isinstance(cell, str) else cell for cell in cells), style=style)
