"""A chip's uncertain figures, fitted to a table of timed transfers."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, replace
from typing import Any

from emu.calibration.fit import Fit, Fitted, candidates
from emu.calibration.transfers import Transfer, predict, read_transfers
from emu.calibration.validate import Validation, score
from emu.chips import Chip, Figure, load_chip
from emu.errors import EmuError
from emu.files.claims import protecting_inputs
from emu.files.output import check_path, write_text
from emu.values.display import Displayable

_FOLDS = 5
_POOR_FIT = 0.15
"""The user is warned if the mean error is larger than this."""


@dataclass(frozen=True, repr=False)
class Calibration(Displayable):
    chip: Chip
    """The chip with the fitted figures, which `emu.Device` accepts."""
    fitted: dict[str, dict[str, Any]]
    """By name: the value `before`, the new `value` and its `range`."""
    undetermined: dict[str, str]
    """By name, why each other proxy or assumed rate and delay was left as it was."""
    before: Validation
    after: Validation
    held_out: Validation | None
    """Each row as predicted by a fit that left it out. None for a table of one row."""
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        scores = {"before": self.before, "after": self.after, "held_out": self.held_out}
        return {
            "chip": self.chip.name,
            "chip_digest": self.chip.digest,
            "fitted": self.fitted,
            "undetermined": self.undetermined,
            **{name: errors and errors.to_dict() for name, errors in scores.items()},
            "warnings": self.warnings,
        }

    def __repr__(self) -> str:
        return f"<Calibration of {self.chip.name}: {len(self.fitted)} figures, mean error {self.after.mean_error:.1%}>"


def calibrate(
    table: str | os.PathLike[str],
    chip: str | os.PathLike[str] | Chip | None = None,
    *,
    output: str | os.PathLike[str] | None = None,
) -> Calibration:
    """Fits the figures that the table determines, and writes the chip file to `output` if one is named."""
    from emu.chips.file import to_toml, validate

    with protecting_inputs():  # apart from the command's own: a chip file may be fitted again in place
        chip = load_chip(chip)
    transfers = read_transfers(table, chip)
    if output is not None:
        if os.path.exists(output) and os.path.samefile(output, table):
            raise EmuError(f"{os.fspath(output)} is the table itself. Name another file, such as board.toml.")
        check_path(output)

    fit = Fit(chip, transfers)
    # A file's name may hold bytes that TOML cannot.
    origin = os.path.basename(table).encode(errors="replace").decode()
    source = f"Fitted to the {len(transfers)} rows of {origin}"
    figures = {name: _calibrated(fitted, source) for name, fitted in fit.figures.items()}
    result = validate(chip.with_figures(figures).to_dict(), f"The fit to {os.fspath(table)}")
    if output is not None:
        write_text(output, to_toml(result))

    after = score(result, transfers, predict(transfers, result, {}))
    return Calibration(
        chip=result,
        fitted={n: {"before": chip[n], "value": f.value, "range": list(f.range or ())} for n, f in figures.items()},
        undetermined={n: fit.why_not(n) for n in candidates(chip) if n not in figures},
        before=score(chip, transfers, predict(transfers, chip, {})),
        after=after,
        held_out=_held_out(chip, transfers),
        warnings=_warnings(chip, figures, after),
    )


def _calibrated(fitted: Fitted, source: str) -> Figure:
    value, low, high = (float(f"{number:.5g}") for number in fitted)
    return Figure(value, "calibrated", source, (low, high))


def _held_out(chip: Chip, transfers: list[Transfer]) -> Validation | None:
    """Cross-validation. Repeats of one transfer are left out together, or each would vouch for the others."""
    kinds = [replace(transfer, line=0, cycles=0, min_cycles=None, max_cycles=None) for transfer in transfers]
    folds = {kind: index % _FOLDS for index, kind in enumerate(dict.fromkeys(kinds))}
    if len(folds) < 2:
        return None
    predicted: dict[Transfer, int] = {}
    for fold in set(folds.values()):
        left_out = [transfer for transfer, kind in zip(transfers, kinds, strict=True) if folds[kind] == fold]
        kept = [transfer for transfer, kind in zip(transfers, kinds, strict=True) if folds[kind] != fold]
        values = {name: fitted.value for name, fitted in Fit(chip, kept).figures.items()}
        predicted |= dict(zip(left_out, predict(left_out, chip, values), strict=True))
    return score(chip, transfers, [predicted[transfer] for transfer in transfers])


def _warnings(chip: Chip, figures: dict[str, Figure], after: Validation) -> list[str]:
    warnings = []
    if not figures:
        warnings.append("This table determines no figure, so the chip is unchanged. docs/chips.md says what to time.")
    for name, figure in figures.items():
        low, high = chip.figures[name].range or (0, math.inf)
        if not low / 2 <= figure.value <= high * 2:
            warnings.append(
                f"{name} came to {figure.value:g}, far outside {low:g} to {high:g}. "
                "Check that the table counts core cycles, and that includes_setup is right."
            )
    if after.mean_error > _POOR_FIT:
        warnings.append(
            f"The fitted model still misses the table by {after.mean_error:.0%} on average. Check the worst rows with "
            "`emu validate`, and the chip file's clock, burst, page and banks, which are not fitted."
        )
    return warnings
