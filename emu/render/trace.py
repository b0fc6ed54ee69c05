"""The picture of a run, or of several on one time scale: what each core did, when, and what it waited on."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from emu.errors import EmuError
from emu.files.output import atomic, write_text
from emu.files.streams import StrPath
from emu.render.activity import Activity
from emu.render.event_list import EventList, list_events
from emu.render.glyphs import ASCII, UNICODE, Glyphs
from emu.render.panel import Panel, legend
from emu.render.perfetto import chrome_json
from emu.render.svg import to_svg
from emu.render.window import EVENT_LIMIT, SVG_COLUMNS, check_columns, check_limit, check_window
from emu.runtime.run import Run
from emu.runtime.tiling import Tiling
from emu.values.display import Printable
from emu.values.units import format_seconds, whole


class Trace(Printable):
    """A rich renderable. It also shows in a notebook, and as plain text in `print`."""

    def __init__(self, run: Run) -> None:
        self._runs = [Activity(run)]
        self._labels = [""]
        self._window: tuple[int, int] | None = None
        self._cores: list[int] | None = None

    def __repr__(self) -> str:
        return f"<Trace of {' and '.join(self._titles())}>"

    def zoom(self, start: int | None = None, stop: int | None = None, cores: Iterable[int] | None = None) -> Trace:
        """The same trace from cycle `start` up to `stop`, with only the given cores. What is left out stays as it is.

        Cycles count from the launch. In a comparison they are the first run's.
        """
        zoomed = copy.copy(self)
        if start is not None or stop is not None:
            first, last = self._window or (0, None)
            first = first if start is None else whole(start, "start")
            last = last if stop is None else whole(stop, "stop")
            check_window(first, last)
            if first and first >= self._end:
                raise EmuError(f"The window starts at cycle {first:,}, but all is over at {self._end:,}. Start sooner.")
            zoomed._window = first, min(last or self._end, self._end)
        if cores is not None:
            zoomed._cores = sorted(
                {whole(core, "A core") for core in (cores if isinstance(cores, Iterable) else [cores])}
            )
            chip = max((run.chip for run in self._runs), key=lambda chip: chip.cores)
            if not zoomed._cores or not 0 <= zoomed._cores[0] <= zoomed._cores[-1] < chip.cores:
                raise EmuError(
                    f"Cannot show the cores {zoomed._cores}. Name some of {chip.name}'s, 0 to {chip.cores - 1}."
                )
        return zoomed

    def events(self, limit: int | None = EVENT_LIMIT, *, run: int = 0) -> EventList:
        """The first `limit` events that reach into the window, or all for None. `run` picks one of a comparison."""
        if not 0 <= whole(run, "run") < len(self._runs):
            raise EmuError(f"This trace has no run {run}. Use a number from 0 to {len(self._runs) - 1}.")
        return list_events(*self._view(self._runs[run]), None if limit is None else check_limit(limit))

    def to_svg(self, width: int = SVG_COLUMNS) -> str:
        """The terminal's view at `width` columns, as a picture that stands alone."""
        return to_svg(self, check_columns(width), " and ".join(self._titles()))

    def write_svg(self, path: StrPath, width: int = SVG_COLUMNS) -> None:
        write_text(path, self.to_svg(width))

    def write_perfetto(self, path: StrPath) -> None:
        """Writes Chrome trace JSON. It holds the whole run, whatever the zoom."""
        with atomic(path) as file:
            file.writelines(chrome_json(zip(self._titles(), self._runs, strict=True)))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        glyphs = ASCII if options.ascii_only else UNICODE
        for run, title in zip(self._runs, self._titles(), strict=True):
            yield from self._heading(run, title, glyphs)
            yield Text()
            yield from Panel(*self._view(run), options.max_width, glyphs).lines()
            if run.report.advice:
                yield Text.assemble(("\nAdvice: ", "bold"), glyphs.text(run.report.advice))
            yield Text()
        yield from legend(glyphs, options.max_width)

    @property
    def _end(self) -> int:
        """When the slowest run ends, in the first run's cycles."""
        return max(round(run.cycles * (self._runs[0].clock_ghz / run.clock_ghz)) for run in self._runs)

    def _view(self, run: Activity) -> tuple[Activity, tuple[float, float], Sequence[int]]:
        """A run, with the window in its own cycles and the cores to show."""
        start, stop = self._window or (0, self._end)
        scale = run.clock_ghz / self._runs[0].clock_ghz
        cores = [core for core in range(run.chip.cores) if self._cores is None or core in self._cores]
        return run, (start * scale, max(stop, 1) * scale), cores

    def _titles(self) -> Iterator[str]:
        for run, label in zip(self._runs, self._labels, strict=True):
            report = run.report
            subject = " ".join(filter(None, (report.op, report.dtype))) or "A job"
            title = f"{subject} on {report.chip}, mask {report.core_mask:#x}"
            if report.memory == "private":
                title += ", private"
            yield f"{label}: {title}" if label else title

    def _heading(self, run: Activity, title: str, glyphs: Glyphs) -> Iterator[Text]:
        report, first = run.report, self._runs[0].report
        yield Text(glyphs.text(title), "bold")
        facts = Text(f"{report.cycles:,} cycles = {format_seconds(report.seconds)}, {report.bound}-bound")
        if run is not self._runs[0] and report.seconds and first.seconds:
            facts.append(", ").append(_against_first(first.seconds / report.seconds), "bold")
        yield facts
        if report.tiling:
            yield Text(glyphs.text(Tiling(**report.tiling).flags()), "dim")
        if self._window:
            start, stop = self._view(run)[1]
            yield Text(f"Zoomed to cycles {start:,.0f} to {stop:,.0f}; shares are of this window.", "dim")


def _against_first(speedup: float) -> str:
    if speedup == 1:
        return "as fast as the first"
    return f"{speedup:,.2f} times as fast" if speedup > 1 else f"{1 / speedup:,.2f} times as slow"


def compare(*runs: Run, labels: Sequence[str] | None = None) -> Trace:
    """Two or more runs, one under the other on one time scale. `labels` names them; by default they are A, B and on."""
    given: Sequence[Any] = runs
    if len(given) < 2 or not all(isinstance(run, Run) for run in given):
        raise EmuError("compare takes two or more runs, as operators and launch return them: emu.compare(slow, fast).")
    if labels is None:
        labels = [chr(ord("A") + index) if index < 26 else str(index + 1) for index in range(len(runs))]
    if isinstance(labels, str) or not isinstance(labels, Sequence) or len(labels) != len(runs):
        raise EmuError(f"labels is {labels!r}, for {len(runs)} runs. Give a list with one name for each.")
    trace = Trace(runs[0])
    trace._runs += map(Activity, runs[1:])
    trace._labels = list(map(str, labels))
    return trace
