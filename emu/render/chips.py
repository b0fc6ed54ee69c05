"""Chips side by side: figures, memory maps and dtypes."""

from __future__ import annotations

from collections.abc import Sequence

from rich.console import Group
from rich.table import Table
from rich.text import Text

from emu.chips import Chip, Figure
from emu.chips.figures import SPECS
from emu.render.tables import add_row, new_table
from emu.values import dtypes
from emu.values.units import format_bytes

_STANDINGS = (
    "documented: for this chip. proxy: from a related chip. assumed: no source. calibrated: fitted to your timings."
)


def describe(chips: Sequence[Chip]) -> Group:
    hint = "" if len(chips) == 1 else "\n`emu chips NAME` adds each figure's source."
    return Group(_figures(chips), Text(_STANDINGS + hint, "dim"), "", _memory_map(chips), "", _dtypes(chips))


def _value(figure: Figure, unit: str) -> str:
    if unit in ("address", "bytes"):
        return f"0x{figure.value:08X}" if unit == "address" else format_bytes(figure.value)
    span = " ({:,.4g} to {:,.4g})".format(*figure.range) if figure.range else ""
    return f"{figure.value:,.4g} {unit}".strip() + span


def _figures(chips: Sequence[Chip]) -> Table:
    alone = len(chips) == 1
    headings = [heading for chip in chips for heading in (chip.name, "")]
    table = new_table("Figure", *headings, "Source") if alone else new_table("Figure", *headings)
    table.columns[0].no_wrap = True
    for name, spec in SPECS.items():
        figures = [chip.figures.get(name) for chip in chips]
        cells = [cell for f in figures for cell in ((_value(f, spec.unit), f.standing) if f else ("none", ""))]
        if any(figures):
            add_row(table, name, *cells, *(Text(f.source, "dim") for f in figures if f and alone))
    return table


def _memory_map(chips: Sequence[Chip]) -> Table:
    table = new_table("Memory map", "Window", "From", "To", ">Size")
    for chip in chips:
        for index, window in enumerate(chip.windows):
            ends = f"0x{window.address:08X}", f"0x{window.end - 1:08X}"
            add_row(table, "" if index else chip.name, window.label, *ends, format_bytes(window.nbytes))
    return table


def _dtypes(chips: Sequence[Chip]) -> Table:
    table = new_table("dtype", "C prefix", "NumPy", *(chip.name for chip in chips))
    for row in dtypes.TABLE:
        add_row(
            table, row.name, row.c_prefix, row.numpy.name, *("yes" if row.name in c.dtypes else "no" for c in chips)
        )
    return table
