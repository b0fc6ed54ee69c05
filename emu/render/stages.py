"""A job's stages as a table: a row for each, their total, the costliest, and the totals by operator."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len, set_cell_size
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
    ("Op", "Cycles", "Share", "GFLOPS", "Bytes", "Bound", "Tiling"),
    ("Op", "Cycles", "Share", "GFLOPS", "Bound", "Tiling"),
    ("Op", "Cycles", "Share", "GFLOPS", "Bound"),
    ("Op", "Cycles", "Share"),
)
"""The sets of columns to choose from, from the widest to the narrowest."""
_ONE_LINE_WIDTH = 100
"""From this width on, a stage has one line, and a name that is too long for it loses its middle."""
_LONG_NAME, _LEAST_NAME = 36, 6
"""Columns are dropped to leave a name so much room: on its stage's line, or else on that of the heading."""

Cells = dict[str, Text]


class StageTable:
    """No number is cut: a narrow terminal gets fewer columns, and a long name a line of its own."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._most_cycles = max(stage["cycles"] for stage in report.stages)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        report, plain = self._report, options.ascii_only
        names = [printable(stage["name"], plain) for stage in report.stages]
        rows = [self._cells(stage, plain) for stage in report.stages]
        total = self._cells(vars(report) | {"op": None, "tiling": None, "on_host": False}, plain) | {"": Text()}
        widths = {key: max(len(key), *(row[key].cell_len for row in (*rows, total))) for key in total}
        layouts = _LAYOUTS if report.smc_read_bytes + report.smc_write_bytes else _LAYOUTS[1:]
        spare = {layout: options.max_width - sum(widths[key] + 2 for key in layout) for layout in layouts}
        longest, shortens = max(_LEAST_NAME, *map(cell_len, names)), options.max_width >= _ONE_LINE_WIDTH
        fitting = [each for each in layouts if spare[each] >= min(longest, _LONG_NAME)]
        usable = fitting or [each for each in layouts if spare[each] >= _LEAST_NAME]
        layout = usable[0] if usable else layouts[-1]
        name_width = min(longest, spare[layout]) if fitting else _LEAST_NAME

        def lines(name: str, cells: Cells, style: str = "") -> Iterator[Text]:
            if cell_len(name) > name_width and shortens:
                name = _shortened(name, name_width, plain)
            elif cell_len(name) > name_width:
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
        if on_host := sum(stage["on_host"] for stage in report.stages):
            yield Text(f"The total leaves out the time of {counted(on_host, 'layer')} on the host.", "bold")
        if len(rows) > 2 * _COSTLIEST:
            costliest = sorted(range(len(rows)), key=lambda index: -report.stages[index]["cycles"])[:_COSTLIEST]
            share = self._share(sum(report.stages[index]["cycles"] for index in costliest))
            yield Text(f"\nThe costliest {_COSTLIEST} of {counted(len(rows), 'stage')} take {share}:", "bold")
            for index in costliest:
                yield from lines(names[index], rows[index])
        if report.model and len(rows) > 1:
            yield from ("", self._by_operator(plain))

    def _by_operator(self, ascii_only: bool) -> Table:
        groups: dict[str, list[dict[str, Any]]] = {}
        for stage in self._report.stages:
            groups.setdefault(f"{_operator(stage)}{' (host)' if stage['on_host'] else ''}", []).append(stage)
        table = new_table("Operator", ">Layers", ">Cycles", ">Share")
        for operator, stages in sorted(groups.items(), key=lambda group: -sum(each["cycles"] for each in group[1])):
            cycles = sum(each["cycles"] for each in stages)
            time = ("", "") if stages[0]["on_host"] else (f"{cycles:,}", self._share(cycles))
            add_row(table, printable(operator, ascii_only), f"{len(stages):,}", *time)
        return table

    def _share(self, cycles: int) -> str:
        return f"{cycles / (self._report.cycles or 1):.1%}"

    def _cells(self, stage: dict[str, Any], ascii_only: bool) -> Cells:
        ddr, smc = (stage[f"{region}_read_bytes"] + stage[f"{region}_write_bytes"] for region in ("ddr", "smc"))
        words = {
            "Op": printable(_operator(stage), ascii_only),
            "Cycles": f"{stage['cycles']:,}",
            "Share": self._share(stage["cycles"]),
            "GFLOPS": f"{stage['gflops']:,.1f}" if stage["gflops"] else "",
            "DDR": format_bytes(ddr),
            "SMC": format_bytes(smc),
            "Bytes": format_bytes(ddr + smc),
            "Bound": stage["bound"],
            "Tiling": printable(_tiling(stage["tiling"]), ascii_only) if stage["tiling"] else "",
        }
        if stage["on_host"]:
            words = dict.fromkeys(words, "") | {"Op": words["Op"], "Cycles": "on host"}
        # The bar is relative to the costliest stage. Among hundreds of stages, a share of the total would not show.
        marks = bar(min(stage["cycles"] / (self._most_cycles or 1), 1), ascii_only) if stage["cycles"] else Text()
        return {key: Text(word) for key, word in words.items()} | {"": marks}


def _operator(stage: dict[str, Any]) -> str:
    """A layer that called no operator shows the type of its ONNX node."""
    return stage["op"] or stage.get("node", "")


def _shortened(name: str, width: int, ascii_only: bool) -> str:
    """Cuts out the middle of a name, since its start usually names the block and its end the layer."""
    mark = "..." if ascii_only else "…"
    head = set_cell_size(name, (width - len(mark)) * 2 // 3)
    return head + mark + set_cell_size(name[::-1], width - len(mark) - cell_len(head))[::-1]


def side_by_side(reports: Sequence[Report], labels: Sequence[str]) -> Table:
    """The cycles of the same stages in several runs, and how many times as fast as the first the last is."""
    table = new_table("Stage", "Op", *(f">{label}" for label in labels), ">Speed-up")
    for column in table.columns[1:]:
        column.no_wrap = True
    numbers_width = sum(
        max(len(label), len(f"{each.cycles:,}")) + 3 for each, label in zip(reports, labels, strict=True)
    )
    op_width = max((cell_len(_operator(stage)) for stage in reports[0].stages), default=0)
    name_width = max(_ONE_LINE_WIDTH - numbers_width - op_width - len("Speed-up") - 8, 2 * _LEAST_NAME)
    totals: list[dict[str, Any]] = [{"name": "Total", "op": None, "cycles": report.cycles} for report in reports]
    for stages in (*zip(*(report.stages for report in reports), strict=True), totals):
        cycles, name = [stage["cycles"] for stage in stages], printable(stages[0]["name"])
        name = name if cell_len(name) <= name_width else _shortened(name, name_width, True)
        times = ["on host" if stage.get("on_host") else f"{stage['cycles']:,}" for stage in stages]
        speedup = f"{cycles[0] / cycles[-1]:,.2f}" if cycles[-1] else ""
        add_row(
            table, name, printable(_operator(stages[0])), *times, speedup, style="bold" if stages is totals else None
        )
    return table


def _tiling(tiling: dict[str, Any]) -> str:
    """Gives the number of buffers and the tile size, then the algorithm, and the schedule if it is cyclic."""
    nbytes = tiling["tile_bytes"]
    tile = f"{round(nbytes / 1024)}K" if nbytes >= 1024 else nbytes
    size = f"{tiling['buffers']}x{tile}"
    return " ".join(filter(None, (size, tiling["algorithm"], "cyclic" if tiling["schedule"] == "cyclic" else "")))
