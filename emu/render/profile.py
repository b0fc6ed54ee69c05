"""A kernel's source, with the cycles of each line beside it and what limits them."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from rich.cells import set_cell_size
from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Table
from rich.text import Text

from emu.log.sites import source_lines
from emu.render.glyphs import COLOURS
from emu.render.tables import add_row, new_table
from emu.render.text import counted, printable
from emu.timing.cache_advice import CacheLine
from emu.timing.profile import Line
from emu.timing.reasons import LoopSummary
from emu.values.display import Printable

_BAR_COLUMNS = 10
_CONTEXT_LINES = 2
_MOST_LOOPS = 20
_EIGHTHS = " ▏▎▍▌▋▊▉█"
_LEAST_SHARE = 0.001
"""Lines with less than this share of the cycles are added up in one row."""


class Profile(Printable, Sequence[Line]):
    """The source lines that cost any cycles, the costliest first. It prints as an annotated listing."""

    def __init__(self, lines: list[Line], loops: Sequence[LoopSummary] = (), cached: Sequence[CacheLine] = ()) -> None:
        self._cached = cached
        self._lines, self._loops, self._total = lines, loops, sum(line.cycles for line in lines)

    def __len__(self) -> int:
        return len(self._lines)

    def __getitem__(self, index: Any) -> Any:
        return self._lines[index]

    def __repr__(self) -> str:
        return f"<Profile: {self._total:,} compute cycles on {len(self)} lines>"

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if not self._lines:
            yield Text("Profile: the cores computed nothing that was counted.")
            return
        yield Text(f"Profile: {self._total:,} compute cycles, summed over the cores", "bold")
        shown = [line for line in self._lines if line.cycles >= _LEAST_SHARE * self._total]
        for file in dict.fromkeys(line.file for line in shown):
            costly = [line for line in shown if line.file == file]
            yield from (Text(), Text(printable(file, options.ascii_only), "bold"), self._listing(file, costly, options))
        if rest := self._lines[len(shown) :]:
            yield Text(f"Lines under {_LEAST_SHARE:.1%} each take {sum(line.cycles for line in rest):,} more.", "dim")
        if self._loops:
            yield from (Text(), Text("Loops: the cycles of a trip, as written and tuned", "bold"))
            yield from self._loop_listing(options.ascii_only)
        if self._cached:
            yield from (Text(), Text("Caches: plain accesses outside the core's own L2", "bold"))
            table = new_table("Line", ">L1D hits", ">Misses", ">L2 hits", ">Misses", ">Uncached", ">Stall cycles")
            for file, number, *counts in self._cached[:_MOST_LOOPS]:
                where = printable(os.path.basename(file), options.ascii_only)
                add_row(table, f"{where}:{number}", *(f"{count:,}" for count in counts))
            yield table

    def _loop_listing(self, ascii_only: bool) -> RenderResult:
        table = new_table("Loop", ">Trips", ">Written", ">Tuned", "Limit", "Reason")
        for column in table.columns[1:-1]:
            column.no_wrap = True
        for loop in self._loops[:_MOST_LOOPS]:
            where, reason = (printable(each, ascii_only) for each in (os.path.basename(loop.file), loop.reason))
            per_trip = (f"{round(cycles, 2):,g}" for cycles in (loop.cycles_per_trip, loop.tuned_cycles_per_trip))
            add_row(table, f"{where}:{loop.line}", f"{loop.trips:,}", *per_trip, loop.limit, reason)
        yield table
        if cheaper := len(self._loops[_MOST_LOOPS:]):
            yield Text(f"{counted(cheaper, 'cheaper loop')} not shown.", "dim")

    def _listing(self, file: str, costly: list[Line], options: ConsoleOptions) -> Table:
        """No source line wraps. The bars give way to a long costly line, and a line that is still too long is cut."""
        sources = _excerpt(file, {line.line for line in costly}, options.ascii_only)
        rows: list[dict[str, Text]] = []
        for number, source in sources:
            costs = [line for line in costly if line.line == number]
            style = "" if costs else "dim"
            text = {">Line": Text(str(number or ""), style), "Source": Text(source, style)}
            rows += [self._cost_cells(line, options.ascii_only) | text for line in costs] or [text]

        headings = [">Cycles", ">Share", "", "Limit", ">Line"]
        room = options.max_width - sum(_column_width(heading, rows) for heading in headings)
        if any(row["Source"].cell_len > room for row in rows if ">Cycles" in row):
            headings.remove("")
            room += _column_width("", rows)
        table = new_table(*headings, "Source")
        for row in rows:
            fitted = _cut(row["Source"], max(room, len("Source")), options.ascii_only)
            add_row(table, *(row.get(heading, "") for heading in headings), fitted)
        return table

    def _cost_cells(self, line: Line, ascii_only: bool) -> dict[str, Text]:
        share = line.cycles / self._total
        cycles, percent = Text(f"{line.cycles:,}"), Text(f"{share:.1%}")
        return {">Cycles": cycles, ">Share": percent, "": bar(share, ascii_only), "Limit": Text(line.limit)}


def _excerpt(file: str, costly: set[int], ascii_only: bool) -> Iterator[tuple[int | None, str]]:
    """Yields the number and text of the costly lines and of those near them. An ellipsis marks each gap."""
    lines = source_lines(file)
    near = {line + step for line in costly for step in range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)}
    numbers = sorted(number for number in near if number in costly or lines.get(number, "").strip())
    texts = (lines.get(number, "").rstrip().expandtabs(4) for number in numbers)
    sources = textwrap.dedent("\n".join(printable(text, ascii_only) for text in texts)).split("\n")
    previous = numbers[0]
    for number, source in zip(numbers, sources, strict=True):
        if any(lines.get(skipped, "").strip() for skipped in range(previous + 1, number)):
            yield None, "..."
        yield number, source
        previous = number


def _column_width(heading: str, rows: list[dict[str, Text]]) -> int:
    """Includes the gap of two columns that follows it."""
    return max(len(heading.removeprefix(">")), *(row[heading].cell_len for row in rows if heading in row)) + 2


def _cut(source: Text, width: int, ascii_only: bool) -> Text:
    if source.cell_len <= width:
        return source
    mark = "..." if ascii_only else "…"
    return Text(set_cell_size(source.plain, width - len(mark)) + mark, source.style)


def bar(share: float, ascii_only: bool) -> Text:
    full, eighths = divmod(max(round(share * _BAR_COLUMNS * 8), 1), 8)
    marks = _EIGHTHS[-1] * full + _EIGHTHS[eighths].strip()
    if ascii_only:
        marks = "#" * max(full + (eighths >= 4), 1)
    return Text(marks.ljust(_BAR_COLUMNS), COLOURS["compute"])
