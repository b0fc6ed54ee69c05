"""A sweep as a ranked table."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from rich.console import Console, ConsoleOptions, Group
from rich.text import Text

from emu.render.tables import add_row, new_table
from emu.render.text import warning_lines
from emu.values.units import size_flag

if TYPE_CHECKING:
    from emu.explore.sweep import Sweep

_SETTINGS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "chip": ("Chip", str),
    "dtype": ("dtype", str),
    "core_mask": (">Mask", hex),
    "algorithm": ("Algorithm", str),
    "tile_bytes": (">Tile", size_flag),
    "schedule": ("Schedule", str),
    "buffers": (">Buffers", str),
}
_RESULTS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "cycles": (">Cycles", "{:,}".format),
    "bound": ("Bound", str),
    "speedup": (">Speed-up", "{:.2f}x".format),
    "efficiency": (">Efficiency", "{:.0%}".format),
}
_FORMATS = _SETTINGS | _RESULTS
_LEAST_BAR, _MOST_BAR = 5, 24


def _format(key: str) -> tuple[str, Callable[[Any], str]]:
    """Any other key is a knob."""
    return _FORMATS.get(key, (f">{key}", str))


def _cell(record: dict[str, Any], key: str) -> str:
    return "" if record[key] is None else _format(key)[1](record[key])


def _described(record: dict[str, Any], keys: list[str]) -> str:
    labels = {"core_mask": "mask ", "tile_bytes": "tile ", "buffers": "buffers "}
    return ", ".join(
        labels.get(key, "" if key in _SETTINGS else f"{key} ") + _cell(record, key)
        for key in keys
        if record[key] is not None
    )


def ranking(sweep: Sweep) -> Group:
    records = sweep.records()
    ran = [record for record in records if record["error"] is None]
    failures = {row.error for row in sweep if row.failed}
    parts: list[Any] = [_Table(ran, sweep.knobs), Text(f"The best: {sweep.flags}")] if ran else []
    for record in records[len(ran) :]:
        verdict = ("FAILED ", "bold red") if record["error"] in failures else ("refused ", "yellow")
        parts.append(Text.assemble(verdict, f"{_described(record, [*_SETTINGS, *sweep.knobs])}: {record['error']}"))
    parts += warning_lines(sweep.warnings)
    if sweep.stopped:
        parts.append(Text(f"{len(sweep)} of {sweep.planned} candidates finished.", "bold"))
    return Group(*parts)


class _Table:
    """What all rows share goes into the title. Where the rest is too wide, the settings share one column."""

    def __init__(self, records: list[dict[str, Any]], knobs: tuple[str, ...]) -> None:
        self._records, self._settings = records, [*_SETTINGS, *knobs]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Any]:
        records, first = self._records, self._records[0]
        varied = [key for key in self._settings if any(record[key] != first[key] for record in records)]
        results = [key for key in _RESULTS if any(record[key] is not None for record in records)]
        shared = _described(first, [key for key in self._settings if key not in varied])
        load = f", {first['background_gbps']:g} GB/s of background load" if first["background_gbps"] else ""
        memory = f"{first['memory']} memory{load}"
        yield Text.assemble((first["op"], "bold"), f": {shared}, {memory}" if shared else f": {memory}")

        columns = {">#": [str(record["rank"]) for record in records]}
        columns |= {_format(key)[0]: [_cell(record, key) for record in records] for key in varied + results}
        if _width(columns) + _LEAST_BAR > options.max_width and varied:
            settings = zip(*(columns.pop(_format(key)[0]) for key in varied), strict=True)
            columns = {">#": columns[">#"], "Candidate": [" ".join(cells) for cells in settings]} | columns
        if _width(columns) + _LEAST_BAR > options.max_width:
            del columns["Bound"]
        bar_width = min(max(options.max_width - _width(columns), _LEAST_BAR), _MOST_BAR)

        table = new_table(*columns, "Speed")
        for column in table.columns:
            column.no_wrap = str(column.header) != "Candidate"
        for record, *cells in zip(records, *columns.values(), strict=True):
            share = first["seconds"] / record["seconds"] if record["seconds"] else 1
            bar = Text(("#" if options.ascii_only else "█") * max(round(share * bar_width), 1), "cyan")
            add_row(table, *cells, bar, style="bold" if record is first else None)
        yield table
        yield Text("\nEach ranked output matches the reference. Cycles are estimates.", "dim")
        if "speedup" in results:
            yield Text("Speed-up and efficiency are against the same row on the fewest cores.", "dim")


def _width(columns: dict[str, list[str]]) -> int:
    return sum(max(map(len, [heading.removeprefix(">"), *cells])) + 2 for heading, cells in columns.items()) + 1
