"""`emu.tune`: the quickest tiling for a workload and a mask, and how far to trust it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

from emu.chips import masks
from emu.errors import EmuError
from emu.explore.grid import Choices, chips_in, dtypes_in, masks_in, take_knobs
from emu.explore.knobs import KnobSearch
from emu.explore.search import RunCounter, Search, Trial
from emu.explore.study import Bench, Study
from emu.operators.declare import Operator
from emu.operators.registry import find_operator
from emu.runtime.options import Options
from emu.runtime.report import Report
from emu.runtime.tiling import Tiling
from emu.values.display import Displayable

NEAR = 1.05
"""Fewer cores will do if they take at most this much of the best's time."""
TIE = 1.01
_GAIN_PER_RISK = 3
"""All figures are unlikely to lie at one end of their ranges, but a gain must be this many times the loss there."""
_WORK = 7e9
"""The budget of a search, in bytes moved: about a hundred passes over 64 MiB."""
_WORTH_A_SEARCH = 1.12
"""A search seldom gains more than this on both the default and the best tiling of the whole mask."""


@dataclass(frozen=True)
class End:
    """How the tried tilings fare with all uncertain figures at one end of their ranges."""

    cycles: int
    """The cycles of the tuned tiling."""
    winner: dict[str, Any] | None
    winner_cycles: int

    @property
    def wins(self) -> bool:
        """Whether no other tiling is more than 1% quicker."""
        return self.cycles <= TIE * self.winner_cycles


@dataclass(frozen=True, repr=False)
class Tuning(Displayable):
    best: Report
    """The run that `choose` picks, which need not be the quickest that was tried."""
    default: Report | None
    """None if the default tiling is refused."""
    fewest_cores: Report
    """The run on the fewest of the mask's cores that comes within 5% of the best."""
    low: End
    high: End
    tried: list[Report]
    """The runs on the whole mask, the fastest first."""
    operator: Operator
    runs: int
    """The number of all runs in the search, including those on fewer cores."""

    @property
    def knobs(self) -> dict[str, Any]:
        """The best run's knobs, to pass as keywords."""
        return {name: (self.best.parameters or {})[name] for name in self.operator.knobs}

    @property
    def flags(self) -> str:
        """The flags of `emu run` for the best run's cores, tiling and knobs."""
        return self.operator.flags_of(self.best)

    @property
    def tiling(self) -> Tiling:
        """The best run's tiling, to pass as `tiling=`."""
        return Tiling(**self.best.tiling or {})

    @property
    def gain(self) -> float | None:
        """The default's cycles over the best's."""
        if self.default is None:
            return None
        return self.default.cycles / self.best.cycles if self.best.cycles else 1.0

    @property
    def floor_ratio(self) -> float | None:
        """The best's cycles over its floor, if it moves anything."""
        return self.best.cycles / self.best.floor_cycles if self.best.floor_cycles else None

    @property
    def robust(self) -> bool:
        return self.low.wins and self.high.wins

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        fewest = self.fewest_cores
        return {
            "best": self.best.to_dict(),
            "default": self.default and self.default.to_dict(),
            "gain": self.gain,
            "floor_ratio": self.floor_ratio,
            "fewest_cores": {
                "cores": len(fewest.cores),
                "core_mask": fewest.core_mask,
                "tiling": fewest.tiling,
                "cycles": fewest.cycles,
                "flags": self.operator.flags_of(fewest),
            },
            "robust": self.robust,
            **{name: asdict(end) | {"wins": end.wins} for name, end in (("low", self.low), ("high", self.high))},
            "flags": self.flags,
            "tried": len(self.tried),
            "runs": self.runs,
        }

    def __repr__(self) -> str:
        return f"<Tuning of {self.best.op} on {self.best.chip}: {self.flags}, {self.best.cycles:,} cycles>"


def tune(
    operator: Operator | str,
    /,
    *inputs: Any,
    chip: Any = None,
    core_mask: Any = None,
    tile_bytes: Any = None,
    schedule: Any = None,
    buffers: Any = None,
    algorithm: Any = None,
    dtype: Any = None,
    memory: str = "shared",
    background_gbps: float = 0.0,
    check: bool = False,
    exhaustive: bool = False,
    **parameters: Any,
) -> Tuning:
    """Searches the tilings and the knobs for one chip, dtype and mask. A value or a list for one narrows the search.

    With `exhaustive`, it tries the whole grid, however long that takes.
    """
    operator = find_operator(operator)
    knobs = take_knobs(operator, parameters)
    study = Study(operator, inputs, parameters, Options(None, memory, check, background_gbps))
    choices = Choices.of(study.operator, tile_bytes=tile_bytes, schedule=schedule, buffers=buffers, algorithm=algorithm)
    return tune_study(study, chip, dtype, core_mask, choices, knobs, exhaustive)


def tune_study(
    study: Study,
    chip: Any,
    dtype: Any,
    core_mask: Any,
    choices: Choices,
    knobs: dict[str, list[Any]],
    exhaustive: bool = False,
    progress: Callable[[int, int | None], None] | None = None,
) -> Tuning:
    bench = study.bench(_one(chips_in(chip), "chip"), _one(dtypes_in(dtype), "dtype"))
    asked = _one(masks_in(core_mask), "mask")
    mask, warnings = replace(study.options, core_mask=asked).mask_on(bench.chip)
    choices.tilings()  # refuses too many
    counter = RunCounter(progress)

    search = KnobSearch(bench, mask, choices, knobs, counter)
    search.explore(math.inf if exhaustive else _WORK)
    if not (allowed := search.trials):
        raise search.refusal or EmuError("No tiling ran.")
    tried = sorted((trial.report for trial in allowed), key=lambda report: report.cycles)
    default = search.default()
    best = choose(allowed, default)
    bench = bench.with_knobs(best.knobs)
    fewest = _fewest_cores(bench, best, tried, choices, counter)
    for trial in (best,) if fewest is best else (best, fewest):
        bench.verified(trial.report.core_mask, trial.asked)
    return Tuning(
        replace(best.report, warnings=[*warnings, *best.report.warnings]),
        default.report if default else None,
        fewest.report,
        _end(best.report, tried, lambda report: report.cycles_low),
        _end(best.report, tried, lambda report: report.cycles_high),
        tried,
        study.operator,
        counter.runs,
    )


def choose(trials: list[Trial], default: Trial | None) -> Trial:
    """Among the trials within 1% of the fastest, picks the one that is fastest at the worst figures.

    If the default is among the trials, only a tiling whose gain on it outweighs its risk can replace it.
    """
    if default is not None and default in trials:
        trials = [trial for trial in trials if _gains(trial.report, default.report)] or [default]
    least = min(trial.report.cycles for trial in trials)
    ties = (trial for trial in trials if trial.report.cycles <= TIE * least)
    return min(ties, key=lambda trial: (trial.report.cycles_high, trial.report.cycles))


def _gains(report: Report, default: Report) -> bool:
    """True if it gains more than a tie, and what it may lose at either end of the ranges is small beside that."""
    if TIE * report.cycles >= default.cycles:
        return False
    gain = 1 - report.cycles / default.cycles
    allowed = max(TIE, 1 + gain / _GAIN_PER_RISK)
    return report.cycles_low <= allowed * default.cycles_low and report.cycles_high <= allowed * default.cycles_high


def _one(values: list[Any], name: str) -> Any:
    if len(values) > 1:
        raise EmuError(
            f"Tuning is for one {name}, not {len(values)}. Tune for each in turn, or compare them by a sweep."
        )
    return values[0]


def _end(best: Report, tried: list[Report], cycles: Callable[[Report], int]) -> End:
    winner = min(tried, key=cycles)
    return End(cycles(best), winner.tiling, cycles(winner))


def _fewest_cores(bench: Bench, best: Trial, tried: list[Report], choices: Choices, counter: RunCounter) -> Trial:
    """Each count of cores gets a search of its own, unless they could not move the bytes or do the work in time."""
    cores, goal = masks.cores_of(best.report.core_mask), NEAR * best.report.cycles
    least_bytes = min(report.ddr_read_bytes + report.ddr_write_bytes for report in tried)
    least_compute = min(sum(core.compute_cycles for core in report.cores) for report in tried)
    least_work_cycles = max(0.9 * least_bytes / bench.chip["dma.bytes_per_cycle"], 0.9 * least_compute)
    least_cores = math.ceil(least_work_cycles / goal) if goal else 1
    for count in range(max(least_cores, 1), len(cores)):
        search = Search(bench, sum(1 << core for core in cores[:count]), choices, counter)
        search.attempt(best.tiling)
        search.explore(0)
        if search.trials and search.best.report.cycles <= _WORTH_A_SEARCH * goal:
            search.explore(4 * search.work if bench.operator.knobs else _WORK / 7)  # knobs leave a tile little to set
            if search.best.report.cycles <= goal:
                return search.best
    return best
