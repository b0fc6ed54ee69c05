"""Least squares over a chip's figures, which keeps only those that the timings pin down."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.calibration.transfers import Transfer, predict
from emu.chips import Chip
from emu.chips.figures import SPECS
from emu.errors import missing_extra

Vector = NDArray[np.float64]

_MAIN = ("dma.bytes_per_cycle", "ddr.peak_gbps", "dma.setup_cycles")
"""These are fitted first, as they vary most between boards. If two figures explain the same rows, these win."""
_IN_A_TRANSFER = ("dma.", "ddr.")
_DETERMINED_ERROR = 0.1
"""The largest standard error, as a share of its value, of a figure that counts as determined."""
_PROMISING_ERROR = 0.3
"""The same, for a figure to be worth trying."""
_SIGNIFICANT_SIGMAS = 3.5
"""By how many standard errors the rows must reject a lesser figure before it is fitted."""
_LEAST_NOISE = 0.01
"""No row is trusted further, however well it fits."""
_PRIOR_NOISE = 0.05
_SIGMAS_PER_MEDIAN = 1.48
_OUTLIER = 0.1
"""Errors beyond this share weigh less and less."""
_TIE_BREAK = 0.3
"""The cost of moving a figure by a factor of e, beside about 1 for a row that is off by `_OUTLIER`."""
_STEP = 0.02
"""The step of the finite differences. Cycles are whole numbers, so a much smaller step would show no change."""
_LARGEST_FACTOR = 100.0
"""The factor by which a figure may move."""


class Fitted(NamedTuple):
    value: float
    low: float
    high: float
    """`low` and `high` lie two standard errors from the value."""


def candidates(chip: Chip) -> list[str]:
    """The rates and delays that are not documented, the main ones first. An earlier fit's may be fitted again."""
    names = dict.fromkeys((*_MAIN, *(name for name in SPECS if SPECS[name].role in ("rate", "delay"))))
    return [name for name in names if name in chip.figures and chip.figures[name].standing != "documented"]


class Fit:
    """Works on logarithms, of the cycles and of the figures, so that every error and every step is a share."""

    def __init__(self, chip: Chip, transfers: list[Transfer]) -> None:
        self._chip, self._transfers = chip, transfers
        self._measured = np.log([float(transfer.cycles) for transfer in transfers])
        self._values: dict[str, float] = {}

        names = [name for name in candidates(chip) if name.startswith(_IN_A_TRANSFER)]
        self._search([name for name in names if name in _MAIN])
        self._drop_undetermined()
        while (figure := self._next_figure([name for name in names if name not in self._values])) is not None:
            names.remove(figure)
            self._add_if_determined(figure)

        errors = self._standard_errors(list(self._values))
        self.figures = {
            name: Fitted(*(self._allowed(name, value * np.exp(sigmas * error)) for sigmas in (0, -2, 2)))
            for (name, value), error in zip(self._values.items(), errors, strict=True)
        }

    def _residuals(self, values: dict[str, float]) -> Vector:
        return np.log(np.maximum(predict(self._transfers, self._chip, values), 1)) - self._measured

    def _cost(self, values: dict[str, float]) -> float:
        """Of two fits that are about as good, the one that stays nearer to the chip file wins."""
        moved = sum(abs(np.log(value / self._start(name))) for name, value in values.items())
        return float(np.log1p((self._residuals(values) / _OUTLIER) ** 2).sum() + _TIE_BREAK * moved)

    def _start(self, name: str) -> float:
        """Returns the value to start a figure from. It is never zero, since the fit works on logarithms."""
        return self._values.get(name) or self._chip[name] or max(self._chip.figures[name].range or (1.0,)) or 1.0

    @staticmethod
    def _allowed(name: str, value: float) -> float:
        return float(min(max(value, SPECS[name].least), SPECS[name].most))

    def _sensitivities(self, values: dict[str, float], name: str) -> Vector:
        value = values.get(name) or self._start(name)
        up, down = (self._residuals(values | {name: value * np.exp(step)}) for step in (_STEP, -_STEP))
        return (up - down) / (2 * _STEP)

    def _solve(self, start: dict[str, float]) -> dict[str, float]:
        if not start:
            return {}

        def values(logs: Vector) -> dict[str, float]:
            return {
                name: self._allowed(name, v * np.exp(log)) for (name, v), log in zip(start.items(), logs, strict=True)
            }

        solution = _least_squares()(
            lambda logs: self._residuals(values(logs)),
            np.zeros(len(start)),
            lambda logs: np.column_stack([self._sensitivities(values(logs), name) for name in start]),
            bounds=(-np.log(_LARGEST_FACTOR), np.log(_LARGEST_FACTOR)),
            loss="cauchy",
            f_scale=_OUTLIER,
            xtol=1e-3,
            ftol=1e-4,
            max_nfev=30,
        )
        return values(solution.x)

    def _search(self, names: list[str]) -> None:
        """A rate that limits no row has no effect nearby, so each is also tried from far below and far above."""
        first = {name: self._start(name) for name in names}
        starts = [first] + [first | {name: first[name] * factor} for name in names for factor in (0.4, 2.5)]
        self._values = min(map(self._solve, starts), key=self._cost)

    @staticmethod
    def _noise(residuals: Vector, figures: int) -> float:
        """The scatter of a row, from the median, so that rows which the model misses do not pass for noise.

        Each fitted figure can zero one error. Until there are rows to spare, nothing shows that the scatter is small.
        """
        spare = np.sort(np.abs(residuals))[figures:]
        seen = len(spare) * (_SIGMAS_PER_MEDIAN * np.median(spare)) ** 2 if len(spare) else 0.0
        return max(float(np.sqrt((seen + _PRIOR_NOISE**2) / (len(spare) + 1))), _LEAST_NOISE)

    def _standard_errors(self, names: list[str], sensitivities: list[Vector] | None = None) -> Vector:
        if not names:
            return np.empty(0)
        matrix = np.column_stack(sensitivities or [self._sensitivities(self._values, name) for name in names])
        covariance = np.linalg.inv(matrix.T @ matrix + 1e-9 * np.eye(len(names)))
        return self._noise(self._residuals(self._values), len(names)) * np.sqrt(np.abs(np.diag(covariance)))

    def _drop_undetermined(self) -> None:
        """Drops the least certain figure until all are determined. One whose old value the rows reject may stay."""
        while self._values:
            errors = dict(zip(self._values, self._standard_errors(list(self._values)), strict=True))
            undetermined = [name for name, error in errors.items() if not self._is_determined(name, error)]
            if not undetermined:
                return
            worst = max(undetermined, key=errors.__getitem__)
            self._values = self._solve({name: value for name, value in self._values.items() if name != worst})

    def _is_determined(self, name: str, error: float) -> bool:
        moved = abs(np.log(self._values[name] / self._chip[name])) if self._chip[name] else np.inf
        return bool(error < _DETERMINED_ERROR or error < min(moved / 3, 1))

    def _next_figure(self, names: list[str]) -> str | None:
        """The figure whose sensitivities best explain the errors that are left, if that is beyond chance."""
        residuals = self._residuals(self._values)
        known = [self._sensitivities(self._values, name) for name in self._values]
        scores = {}
        for name in names:
            sensitivities = self._sensitivities(self._values, name)
            error = self._standard_errors([*self._values, name], [*known, sensitivities])[-1]
            if error < _PROMISING_ERROR:
                step = np.linalg.lstsq(
                    np.column_stack([*known, sensitivities]), -np.clip(residuals, -_OUTLIER, _OUTLIER)
                )[0]
                scores[name] = abs(step[-1]) / error
        best = max(scores, key=scores.__getitem__, default=None)
        return best if best is not None and scores[best] > _SIGNIFICANT_SIGMAS else None

    def _add_if_determined(self, name: str) -> None:
        """Adds a figure, unless that leaves it or any other undetermined."""
        earlier = self._values
        self._values = self._solve(earlier | {name: self._start(name)})
        errors = self._standard_errors(list(self._values))
        if not all(map(self._is_determined, self._values, errors)):
            self._values = earlier

    def why_not(self, name: str) -> str:
        """Why a figure was not fitted."""
        if not name.startswith(_IN_A_TRANSFER):
            return "no DDR transfer depends on it"
        if name == "dma.setup_cycles" and not any(transfer.includes_setup for transfer in self._transfers):
            return "no row has includes_setup = 1"
        if np.abs(self._sensitivities(self._values, name)).max() < _STEP:
            return "no row depends on it enough"
        if self._standard_errors([*self._values, name])[-1] < _DETERMINED_ERROR:
            return "the rows give no ground to change it"
        return "the rows cannot tell it from the other figures and from noise"


def _least_squares() -> Any:
    try:
        from scipy.optimize import least_squares
    except ImportError:
        raise missing_extra("Calibration needs SciPy", "calibrate") from None
    return least_squares
