"""The flags that show or export a trace, which `emu run`, `emu compare` and `emu model` share."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from emu.chips.masks import cores_of, parse_cores
from emu.cli.options import option
from emu.cli.terminal import console
from emu.render.window import EVENT_LIMIT, SVG_COLUMNS, check_columns, check_limit, parse_window

if TYPE_CHECKING:
    from emu.render.trace import Trace

Draw = Annotated[bool, option("--trace", "Draw a timeline of each core. With --json, it goes to standard error.")]
Zoom = Annotated[str | None, option("--zoom", "Trace only these cycles, as in 20k:35k.", "START:STOP")]
Cores = Annotated[str | None, option("--trace-cores", "Trace only these cores, as in 0,2-3.", "LIST")]
Width = Annotated[int | None, option("--trace-width", "The width of the trace and of its SVG, in columns.", "N")]
Events = Annotated[bool, option("--events", "List each DMA, wait and piece of compute in the trace.")]
EventLimit = Annotated[int | None, option("--event-limit", f"List at most N events. Default: {EVENT_LIMIT}.", "N")]
Perfetto = Annotated[Path | None, option("--perfetto", "Write the trace as JSON for the Perfetto viewer.", "FILE")]
Svg = Annotated[Path | None, option("--svg", "Write the trace as a picture.", "FILE")]


class TraceFlags:
    """What to do with a trace. A bad flag is refused here, before the run."""

    def __init__(
        self, drawn: bool, zoom: str | None, cores: str | None, width: int | None, events: bool, limit: int | None,
        perfetto: Path | None, svg: Path | None,
    ) -> None:  # fmt: skip
        self._window = (None, None) if zoom is None else parse_window(zoom)
        self._cores = None if cores is None else cores_of(parse_cores(cores))
        self._width = None if width is None else check_columns(width)
        if limit is not None:
            self._limit = check_limit(limit)
        else:
            self._limit = EVENT_LIMIT if events else 0
        self._perfetto, self._svg = perfetto, svg
        # A flag that shapes the view implies --trace, unless the view is for an event list or an SVG.
        self.drawn = drawn or (bool(zoom or cores or width) and not (self._limit or svg))
        self.wanted = bool(self.drawn or self._limit or perfetto or svg)

    def export(self, trace: Trace) -> Trace:
        """Writes the files, and returns the view to show. Call it before printing, which a closed pipe would end."""
        if self._perfetto:
            trace.write_perfetto(self._perfetto)
        view = trace.zoom(*self._window, self._cores)
        if self._svg:
            view.write_svg(self._svg, self._width or SVG_COLUMNS)
        return view

    def show(self, trace: Trace, stderr: bool, labels: Sequence[str] = ("",)) -> None:
        screen = console(stderr)
        screen.width = self._width or screen.width
        if self.drawn:
            screen.print(trace)
        if self._limit:
            for index, label in enumerate(labels):
                screen.print(f"\n{label}" if label else "", trace.events(self._limit, run=index))
