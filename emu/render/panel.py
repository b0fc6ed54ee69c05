"""One run's picture: rulers, two lanes for each core, DDR and the SMC, all on the same columns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np
from rich.text import Text

from emu.render import rulers
from emu.render.activity import CORE_STATES, DMA_STATES, Activity, Floats
from emu.render.glyphs import COLOURS, FILLS, NOISE, Glyphs, shade

_LEFT, _RIGHT = 8, 10
"""The margins, for a lane's name and for its shares."""
_DDR_ROWS = 4
_MIXED = 0.25
"""A column shows both loads and stores if each takes more than this share of its DMA time."""
_MOST_LISTED = 8
_MOST_WINDOWS = 3
_MEANINGS = {
    "compute": "compute",
    "dma_wait": "waiting on DMA",
    "barrier": "at a barrier",
    "idle": "idle",
    "load": "load",
    "store": "store",
    "both": "both",
}

Cell = tuple[str, str]
"""A mark and its style."""


class Panel:
    def __init__(
        self, activity: Activity, window: tuple[float, float], cores: Sequence[int], width: int, glyphs: Glyphs
    ) -> None:
        self._activity, self._cores, self._glyphs = activity, cores, glyphs
        self._edges = np.linspace(*window, max(width - _LEFT - _RIGHT, 2) + 1)
        # Beside a longer run this one ends early. Its lanes stop there, and its shares are of its own time.
        self._own_columns = int(np.searchsorted(self._edges[:-1], activity.cycles))
        self._own_window = np.array([window[0], min(window[1], activity.cycles)], float)

    def lines(self) -> Iterator[Text]:
        if not self._own_columns:
            yield Text("It has ended by then." if self._activity.cycles else "Nothing took any time.", "dim")
            return
        cycles, times, rule = rulers.axis(self._edges, self._activity.clock_ghz, self._glyphs, _RIGHT)
        callouts, phases, unnamed = rulers.phases(self._activity, self._edges, self._glyphs, _RIGHT)
        yield self._line("cycles", [(cycles, "")])
        yield self._line("time", [(times, "dim")])
        yield self._line("", [(rule, "dim")])
        above, stages, unnamed_stages = rulers.stages(self._activity, self._edges, self._glyphs, _RIGHT)
        ribbons = [("stage", above, stages)] if stages else []
        if unnamed_stages:  # their phases are finer still
            unnamed = []
        else:
            ribbons.append(("phase", callouts, phases))
        for name, names, ribbon in ribbons:
            if names:
                yield self._line("", [(names, "")])
            yield self._line(name, [(ribbon, "")], " busy wait" if name == ribbons[-1][0] else "")
        for active, group in groupby(self._cores, self._activity.spans.__contains__):
            yield from (self._lanes if active else self._off)(list(group))
        yield from self._ddr()
        yield from self._smc()
        if unnamed_stages:
            yield Text(f"Stages with no room for a name: {len(unnamed_stages):,}. The longest of them:", "dim")
            for stage in unnamed_stages[:_MOST_WINDOWS]:
                window = f"{stage['start_cycle']}:{stage['start_cycle'] + stage['cycles']}"
                yield Text(f"  {self._glyphs.text(stage['name'])}  --zoom {window}", "dim")
        if unnamed:
            distinct = list(dict.fromkeys(unnamed))
            listed = ", ".join(distinct[:_MOST_LISTED]) + (", ..." if len(distinct) > _MOST_LISTED else "")
            yield Text(f"Phases with no room for a name ({len(unnamed):,}): {listed}. Zoom in to see them.", "dim")

    def _line(self, name: str, cells: Iterable[Cell], shares: str = "", style: str = "dim") -> Text:
        line = Text.assemble((name.rjust(_LEFT - 1), style), " ", no_wrap=True, overflow="crop")
        for look, run in groupby(cells, lambda cell: cell[1]):
            line.append("".join(mark for mark, _ in run), look)
        if shares:
            line.pad_right(_LEFT + self._edges.size - 1 - line.cell_len)
            line.append(shares, style)
        return line

    def _lanes(self, cores: list[int]) -> Iterator[Text]:
        for core in cores:
            spans = self._activity.spans[core]
            columns = {state: spans[state].shares(self._edges)[: self._own_columns] for state in spans}
            total = {state: spans[state].shares(self._own_window)[0] for state in spans}
            busy = _percent(total["compute"]) + _percent(total["dma_wait"])
            yield self._line(f"core {core}", _core_cells(columns, self._glyphs), busy, "bold")
            yield self._line("DMA", _dma_cells(columns, self._glyphs), _percent(total["load"] + total["store"]))

    def _off(self, cores: list[int]) -> Iterator[Text]:
        if len(cores) > _MOST_LISTED and cores[-1] - cores[0] == len(cores) - 1:
            yield self._line("cores", [(f"{cores[0]} to {cores[-1]} off", "dim")])
        else:
            yield from (self._line(f"core {core}", [("off", "dim")]) for core in cores)

    def _ddr(self) -> Iterator[Text]:
        report, glyphs = self._activity.report, self._glyphs
        if not report.ddr_read_bytes + report.ddr_write_bytes:
            yield self._line("DDR", [("no traffic", "dim")], style="bold")
            return
        peak, mean = report.peak_bandwidth_gbps, self._activity.gbps("ddr", self._own_window)[0]
        yield self._line("peak", [(glyphs.peak * (self._edges.size - 1), "dim")])
        heights = self._activity.gbps("ddr", self._edges)[: self._own_columns] / peak * _DDR_ROWS
        for row in reversed(range(_DDR_ROWS)):
            bars = [("".join(shade(glyphs.ddr, heights - row)), COLOURS["ddr"])]
            yield self._line("", bars) if row else self._line("DDR", bars, _percent(mean / peak), "bold")
        yield self._line("", [(f"{mean:.2f} of {peak:g} GB/s on average", "dim")])
        if others := report.background_gbps:
            label = f"{others:g} GB/s of background load "
            bar = shade(glyphs.ddr, np.array([others / peak]))[0] * (self._edges.size - 1 - len(label))
            yield self._line("others", [(label, "dim"), (bar, COLOURS["idle"])], _percent(others / peak))

    def _smc(self) -> Iterator[Text]:
        activity = self._activity
        if activity.report.smc_read_bytes or activity.report.smc_write_bytes:
            peak, mean = activity.chip["smc.peak_gbps"], activity.gbps("smc", self._own_window)[0]
            bars = "".join(shade(self._glyphs.ddr, activity.gbps("smc", self._edges)[: self._own_columns] / peak))
            yield self._line("SMC", [(bars, COLOURS["smc"])], _percent(mean / peak), "bold")
            yield self._line("", [(f"{mean:.2f} of {peak:g} GB/s on average", "dim")])


def _core_cells(columns: dict[str, Floats], glyphs: Glyphs) -> Iterator[Cell]:
    """A bar for the share of compute. A column with none has the mark of the state that takes most of it."""
    others = np.array([columns[state] for state in CORE_STATES[1:]])
    bars = shade(glyphs.compute, columns["compute"])
    for bar, most, share in zip(bars, others.argmax(axis=0), others.max(axis=0), strict=True):
        state = CORE_STATES[1 + most]
        fill = FILLS.get(state, "") if share > NOISE and bar != glyphs.compute[-1] else ""
        yield (getattr(glyphs, state), COLOURS[state] + fill) if bar == " " else (bar, COLOURS["compute"] + fill)


def _dma_cells(columns: dict[str, Floats], glyphs: Glyphs) -> Iterator[Cell]:
    load, store = columns["load"], columns["store"]
    busy = load + store
    marks = {state: shade(getattr(glyphs, state), busy) for state in (*DMA_STATES, "both")}
    states = np.where(np.minimum(load, store) > _MIXED * busy, "both", np.where(load >= store, "load", "store"))
    return ((marks[state][column], COLOURS[state]) for column, state in enumerate(states))


def _percent(share: float) -> str:
    return ("<1%" if NOISE < share <= 0.005 else f"{share:.0%}").rjust(_RIGHT // 2)


def legend(glyphs: Glyphs, width: int) -> Iterator[Text]:
    """Yields the lines of the legend, without splitting an entry between two."""
    line = Text()
    for state, meaning in _MEANINGS.items():
        sample = getattr(glyphs, state)
        if len(sample) == 1:
            sample *= 2
        elif len(sample) > 4:
            sample = sample[1::2]
        entry = Text.assemble((sample, COLOURS[state] + FILLS.get(state, "")), f" {meaning}")
        if line and (len(line) + 2 + len(entry) > width or (state == DMA_STATES[0] and width < 100)):
            yield line
            line = Text()
        line = Text("  ").join([line, entry]) if line else entry
    yield line
    yield Text("A fuller mark is a larger share of its column's time.", "dim")
