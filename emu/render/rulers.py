"""The lines above the lanes: the axis in cycles and time, the stages and the phases."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from rich.cells import cell_len

from emu.render.activity import Activity, Floats
from emu.render.glyphs import Glyphs

_CYCLE_UNITS = {"G": 1e9, "M": 1e6, "k": 1e3, "": 1.0}
_TIME_UNITS = {" s": 1e9, " ms": 1e6, " us": 1e3, " ns": 1.0}


class LabelLine:
    """A line of fixed width, on which labels are placed from left to right."""

    def __init__(self, width: int) -> None:
        self.width, self.text = width, ""

    def place(self, column: int, label: str) -> bool:
        """Adds the label if it fits at that column, and says whether it did."""
        used = cell_len(self.text)
        first_free = used + 1 if used else 0
        fits = column >= first_free and column + cell_len(label) <= self.width
        if fits:
            self.text += " " * (column - used) + label
        return fits


def axis(edges: Floats, clock_ghz: float, glyphs: Glyphs, overhang: int) -> tuple[str, str, str]:
    """Labels in cycles, labels in time, and the rule with a tick under each. Labels may pass its end by `overhang`."""
    width, start, stop = edges.size - 1, edges[0], edges[-1]
    for step in _round_steps(10 * (stop - start) / width):
        ticks = range(math.ceil(start / step) * step, math.ceil(stop), step)
        cycles = _labels(ticks, 1.0, _CYCLE_UNITS)
        times = _labels(ticks, clock_ghz, _TIME_UNITS)
        if len(ticks) < 2 or max(map(len, cycles + times)) + 2 <= step * width / (stop - start):
            break
    rows, rule = (LabelLine(width + overhang), LabelLine(width + overhang)), [glyphs.rule] * width
    for column, *labels in zip(_columns(edges, np.array(ticks)), cycles, times, strict=True):
        if column + max(map(len, labels)) <= width + overhang:
            rule[column] = glyphs.tick
            for row, label in zip(rows, labels, strict=True):
                row.place(column, label)
    return rows[0].text, rows[1].text, "".join(rule)


def _round_steps(least: float) -> Iterator[int]:
    return (step for power in range(20) for digit in (1, 2, 5) if (step := digit * 10**power) >= least)


def _labels(ticks: range, cycles_per_unit: float, units: dict[str, float]) -> list[str]:
    """Labels all ticks in one unit, with enough digits to tell each from the next."""
    step, last = ticks.step / cycles_per_unit, max(ticks, default=0) / cycles_per_unit
    name, scale = next((unit for unit in units.items() if unit[1] <= min(last, 10 * step)), [*units.items()][-1])
    decimals = max(2 - math.floor(math.log10(step / scale)), 1)
    numbers = (f"{tick / cycles_per_unit / scale:,.{decimals}f}".rstrip("0").rstrip(".") for tick in ticks)
    return [number if number == "0" else number + name for number in numbers]


def _columns(edges: Floats, cycles: Floats) -> list[int]:
    return np.clip(np.searchsorted(edges, cycles, side="right") - 1, 0, edges.size - 2).tolist()


def phases(activity: Activity, edges: Floats, glyphs: Glyphs, overhang: int) -> tuple[str, str, list[str]]:
    """A row of names too long for their phases, the row of phases, and the names that found no room in either."""
    starts, ends = np.append(0, activity.phase_starts), np.append(activity.phase_starts, activity.cycles)
    shown = np.flatnonzero((starts < edges[-1]) & ((ends > edges[0]) | (starts >= edges[0])))
    columns = _columns(edges, starts[shown])
    stops = [*columns[1:], int(np.searchsorted(edges[:-1], activity.cycles))]
    callouts, line, unnamed = LabelLine(edges.size - 1 + overhang), "", []
    for index, column, stop in zip(shown, columns, stops, strict=False):
        name, room = glyphs.text(activity.log.phases[index - 1]) if index else "launch", stop - column
        label = f"{glyphs.phase} {name} "
        if cell_len(label) > room:
            label = f"{glyphs.phase}{name}"
        if cell_len(label) > room:
            label = glyphs.phase[: max(room, 0)] if index else " " * room
            if index and not callouts.place(column, f"{glyphs.callout} {name}"):
                unnamed.append(name)
        line += label + glyphs.rule * (room - cell_len(label))
    return callouts.text, line, unnamed


def stages(activity: Activity, edges: Floats, glyphs: Glyphs, overhang: int) -> tuple[str, str, list[dict[str, Any]]]:
    """A row of names too long for their stages, the row of stages, and the stages left unnamed, the longest first.

    Among hundreds only the longest can have a name. Those shorter than a column have a mark of their own.
    """
    width, per_column = edges.size - 1, edges[1] - edges[0]
    marks, taken, callouts, unnamed = [" "] * width, np.zeros(width + overhang + 1, bool), {}, []
    spans = [(each["start_cycle"], each["start_cycle"] + each["cycles"], each) for each in activity.stages]
    drawn = []
    for start, end, stage in (span for span in spans if span[0] < edges[-1] and span[1] > edges[0]):
        first, stop = np.clip(np.rint((np.array([start, end]) - edges[0]) / per_column), 0, width).astype(int).tolist()
        drawn.append((min(end, edges[-1]) - max(start, edges[0]), min(first, width - 1), stop - first, stage))
    for cycles, column, room, stage in sorted(drawn, key=lambda each: -each[0]):
        name = glyphs.text(stage["name"])
        fitting = [each for each in (f"{glyphs.phase} {name} ", glyphs.phase + name) if cell_len(each) <= room]
        unlabelled = glyphs.phase if cycles >= per_column else glyphs.short_stages
        label = fitting[0] if fitting else unlabelled
        if room:
            marks[column : column + room] = [label + glyphs.rule * (room - cell_len(label)), *[""] * (room - 1)]
        if not fitting:
            span = slice(column, column + cell_len(callout := f"{glyphs.callout} {name}") + 1)
            if span.stop <= taken.size and not taken[span].any() and (room or len(drawn) < width):
                taken[span], callouts[column] = True, callout
            else:
                unnamed.append(stage)
    above = LabelLine(width + overhang)
    for column, callout in sorted(callouts.items()):
        above.place(column, callout)
    return above.text, "".join(marks).rstrip(), unnamed
