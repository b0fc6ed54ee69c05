"""A job's stages as a table: a row for each, their total, and the costliest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Table
from rich.text import Text

from emu.render.profile import bar
from emu.render.tables import add_row, new_table
from emu.render.text import counted, printable
from emu.values.units import format_bytes

if TYPE_CHECKING:
    from emu.runtime.report import Report

_COSTLIEST = 5
_LEFT_ALIGNED = ("Op", "", "Bound", "Tiling")
_LAYOUTS = (
    ("Op", "Cycles", "Share", "", "GFLOPS", "DDR", "SMC", "Bound", "Tiling"),
    ("Op", "Cycles", "Share", "", "GFLOPS", "Bytes", "Bound", "Tiling"),
    ("Cycles", "Share", "", "GFLOPS", "Bytes", "Bound", "Tiling"),
    ("Cycles", "Share", "", "GFLOPS", "Bytes", "Bound"),
)
"""From the fullest to the narrowest."""
_LEAST_NAME = 6

Cells = dict[str, Text]


class StageTable:
    """No name or number is cut: a narrow terminal gets fewer columns, and a long name a line of its own."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._most_cycles = max(stage["cycles"] for stage in report.stages)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        report, plain = self._report, options.ascii_only
        names = [printable(stage["name"], plain) for stage in report.stages]
        rows = [self._cells(stage, plain) for stage in report.stages]
        total = self._cells(vars(report) | {"op": None, "tiling": None}, plain) | {"": Text()}
        widths = {key: max(len(key), *(row[key].cell_len for row in (*rows, total))) for key in total}
        layouts = _LAYOUTS[not report.smc_read_bytes + report.smc_write_bytes :]
        spare = {layout: options.max_width - sum(widths[key] + 2 for key in layout) for layout in layouts}
        longest = max(_LEAST_NAME, *map(cell_len, names))
        # To keep names on their rows is worth some detail, but not the tiling.
        fitting = [each for each in layouts[:-1] if spare[each] >= longest]
        layout = (fitting or [each for each in layouts if spare[each] >= _LEAST_NAME] or layouts[-1:])[0]
        name_width = longest if spare[layout] >= longest else _LEAST_NAME

        def lines(name: str, cells: Cells, style: str = "") -> Iterator[Text]:
            if cell_len(name) > name_width:
                yield Text(name, style, overflow="fold")
                name = ""
            line = Text(name + " " * (name_width - cell_len(name)), style)
            for key in layout:
                gap = " " * (widths[key] - cells[key].cell_len)
                line += Text.assemble("  ", *((cells[key], gap) if key in _LEFT_ALIGNED else (gap, cells[key])))
            line.rstrip()
            yield line

        rule = Text("-" * min(name_width + sum(widths[key] + 2 for key in layout), options.max_width), "dim")
        yield from (*lines("Stage", {key: Text(key) for key in layout}, "bold"), rule)
        for name, cells in zip(names, rows, strict=True):
            yield from lines(name, cells)
        yield from (rule, *lines("Total", total, "bold"))
        if len(rows) > 2 * _COSTLIEST:
            places = sorted(range(len(rows)), key=lambda place: -report.stages[place]["cycles"])[:_COSTLIEST]
            share = self._share(sum(report.stages[place]["cycles"] for place in places))
            yield Text(f"\nThe costliest {_COSTLIEST} of {counted(len(rows), 'stage')} take {share}:", "bold")
            for place in places:
                yield from lines(names[place], rows[place])

    def _share(self, cycles: int) -> str:
        return f"{cycles / (self._report.cycles or 1):.1%}"

    def _cells(self, stage: dict[str, Any], ascii_only: bool) -> Cells:
        ddr, smc = (stage[f"{region}_read_bytes"] + stage[f"{region}_write_bytes"] for region in ("ddr", "smc"))
        words = {
            "Op": printable(stage["op"] or "", ascii_only),
            "Cycles": f"{stage['cycles']:,}",
            "Share": self._share(stage["cycles"]),
            "GFLOPS": f"{stage['gflops']:,.1f}" if stage["gflops"] else "",
            "DDR": format_bytes(ddr),
            "SMC": format_bytes(smc),
            "Bytes": format_bytes(ddr + smc),
            "Bound": stage["bound"],
            "Tiling": printable(_tiling(stage["tiling"]), ascii_only) if stage["tiling"] else "",
        }
        # Against the costliest, since among hundreds no share of the whole would show.
        marks = bar(min(stage["cycles"] / (self._most_cycles or 1), 1), ascii_only) if stage["cycles"] else Text()
        return {key: Text(word) for key, word in words.items()} | {"": marks}


def side_by_side(reports: Sequence[Report], labels: Sequence[str]) -> Table:
    """The cycles of the same stages in several runs, and how many times as fast as the first the last is."""
    table = new_table("Stage", *(f">{label}" for label in labels), ">Speed-up")
    for column in table.columns[1:]:
        column.no_wrap = True
    totals: list[dict[str, Any]] = [{"name": "Total", "cycles": report.cycles} for report in reports]
    for stages in (*zip(*(report.stages for report in reports), strict=True), totals):
        cycles = [stage["cycles"] for stage in stages]
        speedup = f"{cycles[0] / cycles[-1]:,.2f}" if cycles[-1] else ""
        cells = printable(stages[0]["name"]), *(f"{each:,}" for each in cycles), speedup
        add_row(table, *cells, style="bold" if stages is totals else None)
    return table


def _tiling(tiling: dict[str, Any]) -> str:
    """The buffers and the tile's size, and then what is not as usual."""
    nbytes = tiling["tile_bytes"]
    size = f"{tiling['buffers']}x{f'{round(nbytes / 1024)}K' if nbytes >= 1024 else nbytes}"
    return " ".join(filter(None, (size, tiling["algorithm"], "cyclic" * (tiling["schedule"] == "cyclic"))))
