"""The events of a window: plain rows, which show themselves as a table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from emu.render.activity import Activity
from emu.render.tables import add_row, new_table
from emu.render.text import printable
from emu.values.display import Printable


@dataclass(frozen=True)
class Event:
    """A field that does not apply is None."""

    core: int
    state: str
    """`compute`, `dma_wait`, `barrier`, `idle`, `load` or `store`."""
    name: str
    start: int
    cycles: int
    phase: str | None
    tile: int | None = None
    tensor: str | None = None
    bytes: int | None = None
    source: int | None = None
    target: int | None = None
    rows: int | None = None
    stride_bytes: int | None = None


@dataclass(frozen=True, repr=False)
class EventList(Printable):
    rows: list[Event]
    total: int
    """The number of events in the window. `rows` has the first of them."""

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Event]:
        return iter(self.rows)

    def __getitem__(self, index: Any) -> Any:
        return self.rows[index]

    def __repr__(self) -> str:
        return f"<EventList: {len(self):,} of {self.total:,} events>"

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        stacked, has_phase = options.max_width < 80, options.max_width >= 100
        headings = [">Start", ">Cycles", ">Core", "Event", ">Tile", ">Bytes"]
        headings += ["From, to"] if stacked else ["From", "To"]
        table = new_table(*headings, "Phase") if has_phase else new_table(*headings)
        for column in table.columns:
            column.no_wrap = str(column.header) not in ("Event", "Phase")
        for event in self.rows:
            what = " ".join(filter(None, (event.name, event.tensor)))
            if event.rows:
                what += f", {event.rows:,} rows {event.stride_bytes:,} apart"
            what, phase = (printable(name, options.ascii_only) for name in (what, event.phase or ""))
            ends = [_number(event.source, "#010x"), _number(event.target, "#010x")]
            add_row(
                table,
                *map(_number, (event.start, event.cycles, event.core)),
                what,
                *map(_number, (event.tile, event.bytes)),
                *(["\n".join(ends).strip()] if stacked else ends),
                *([phase] if has_phase else []),
            )
        yield table if self.total else Text("No events in this window.")
        if len(self) < self.total:
            yield Text(f"The first {len(self):,} of {self.total:,} events. Zoom in, or raise the limit.", "dim")


def _number(value: int | None, form: str = ",") -> str:
    return "" if value is None else format(value, form)


def list_events(activity: Activity, window: tuple[float, float], cores: Sequence[int], limit: int | None) -> EventList:
    """Lists the events that overlap the window, at their full length and in order of their start."""
    found, total = [], 0
    for core in filter(activity.spans.__contains__, cores):
        for state, spans in activity.spans[core].items():
            inside = spans.within(*window)
            total += len(inside)
            found += [(int(spans.starts[i]), core, int(spans.log_indices[i]), state, i) for i in inside[:limit]]
    rows = []
    for start, core, index, state, i in sorted(found)[:limit]:
        name, facts = activity.describe(core, state, index)
        begun = int(np.searchsorted(activity.phase_starts, start, side="right"))
        phase = activity.log.phases[begun - 1] if begun else None
        rows.append(Event(core, state, name, start, int(activity.spans[core][state].ends[i]) - start, phase, **facts))
    return EventList(rows, total)
