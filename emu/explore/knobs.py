"""Searches an operator's knobs, with a search of tilings for each setting that it tries."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from emu.errors import EmuError
from emu.explore.grid import Choices, combinations
from emu.explore.search import RunCounter, Search, Trial
from emu.explore.study import Bench, Knobs
from emu.runtime.tiling import Tiling

Setting = tuple[int, ...]
"""For each knob, the index of a value among those to try."""
_FINALISTS = 3
"""So many of the fastest settings are tried with every schedule, since the schedule can change their order."""


class KnobSearch:
    """A local search from the operator's own setting. It moves one knob at a time, and two if that does not help."""

    def __init__(
        self, bench: Bench, core_mask: int, choices: Choices, given: Mapping[str, Sequence[Any]], counter: RunCounter
    ) -> None:
        self._values = {**bench.operator.knobs, **given}
        self._searches: dict[Knobs, Search] = {}
        self._new = lambda knobs: Search(bench.with_knobs(knobs), core_mask, choices, counter)
        self._own: Knobs = tuple((name, values[0]) for name, values in given.items())
        self._start = choices.first

    @property
    def trials(self) -> list[Trial]:
        return [trial for search in dict.fromkeys(self._searches.values()) for trial in search.trials.values()]

    @property
    def refusal(self) -> EmuError | None:
        return next(filter(None, (search.refusal for search in self._searches.values())), None)

    def at(self, knobs: Knobs) -> Search:
        if knobs not in self._searches:
            self._searches[knobs] = self._new(knobs)
        return self._searches[knobs]

    def default(self) -> Trial | None:
        """The run with nothing asked for."""
        return self.at(()).attempt(Tiling())

    def explore(self, budget: float) -> None:
        """With a budget of infinity, it tries every setting with every tiling."""
        own = self.at(self._own).attempt(self._start)
        if not self._values:
            self.at(self._own).explore(budget)
        elif budget == math.inf:
            for knobs in combinations(self._values):
                self.at(knobs).explore(budget)
        else:
            used = (own.report.parameters or {}) if own else {}
            setting = tuple(_nearest(values, used.get(name)) for name, values in self._values.items())
            if own and all(used[name] == value for name, value in self._knobs(setting)):
                self._searches[self._knobs(setting)] = self._searches[self._own]
            self._search_from(setting, budget)

    def _search_from(self, setting: Setting, budget: float) -> None:
        """Descends from `setting`, and again with each knob held at its last value.

        A block that spans its whole axis may need loading only once, but the settings on the way there are worse.
        """
        ends = [self._descend(self._fitting(setting), self._start)]
        for knob, values in enumerate(self._values.values()):
            if len(values) > 2 and self._work < budget / 2:
                corner = tuple(len(values) - 1 if other == knob else 0 for other in range(len(setting)))
                ends.append(self._descend(corner, self._start, held=knob))
        setting = self._descend(min(ends, key=lambda end: self._cycles(end, self._start)), self._start)
        (search := self.at(self._knobs(setting))).explore(budget)
        if search.trials:
            self._descend(setting, replace(self._start, schedule=search.best.tiling.schedule))
            self._descend(setting, search.best.asked)
        ran = (each for each in dict.fromkeys(self._searches.values()) if each.trials)
        for each in sorted(ran, key=lambda each: each.best.report.cycles)[:_FINALISTS]:
            each.try_schedules()

    @property
    def _work(self) -> int:
        return sum(search.work for search in set(self._searches.values()))

    def _knobs(self, setting: Setting) -> Knobs:
        return tuple((name, values[index]) for (name, values), index in zip(self._values.items(), setting, strict=True))

    def _cycles(self, setting: Setting, tiling: Tiling) -> float:
        trial = self.at(self._knobs(setting)).attempt(tiling)
        return trial.report.cycles if trial else math.inf

    def _fitting(self, setting: Setting) -> Setting:
        """Returns `setting`, or if that is refused, the one with the smallest values that is not."""
        if self._cycles(setting, self._start) < math.inf:
            return setting
        every = itertools.product(*(range(len(values)) for values in self._values.values()))
        return next((each for each in sorted(every, key=sum) if self._cycles(each, self._start) < math.inf), setting)

    def _descend(self, setting: Setting, tiling: Tiling, held: int | None = None) -> Setting:
        last = None
        while True:
            cycles = self._cycles(setting, tiling)
            moves = (near for near in self._neighbours(setting, last) if held is None or near[held] == setting[held])
            if (better := next((near for near in moves if self._cycles(near, tiling) < cycles), None)) is None:
                return setting
            setting, last = better, tuple(new - old for new, old in zip(better, setting, strict=True))

    def _neighbours(self, setting: Setting, last_move: Setting | None) -> Iterator[Setting]:
        """The last move is tried again first. Knobs share L2, so a pair of them moves in opposite directions."""
        knobs, lengths = range(len(setting)), [len(values) for values in self._values.values()]

        def move(steps: dict[int, int]) -> Setting:
            return tuple(steps.get(knob, 0) for knob in knobs)

        moves = [last_move] if last_move else []
        moves += [move({knob: step}) for step in (1, -1) for knob in knobs]
        moves += [move({up: 1, down: -1}) for up, down in itertools.permutations(knobs, 2)]
        for steps in moves:
            neighbour = tuple(index + step for index, step in zip(setting, steps, strict=True))
            if all(0 <= index < length for index, length in zip(neighbour, lengths, strict=True)):
                yield neighbour


def _nearest(values: Sequence[Any], value: Any) -> int:
    if value in values:
        return values.index(value)
    if all(isinstance(each, int | float) for each in (*values, value)):
        return min(range(len(values)), key=lambda index: abs(values[index] - value) / (abs(values[index]) + abs(value)))
    return len(values) // 2
