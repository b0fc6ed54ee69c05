"""The timing model against a table of timed transfers."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from emu.calibration.transfers import Transfer, predict, read_transfers
from emu.chips import Chip, load_chip
from emu.values.display import Displayable

_WORST_ROWS = 5


@dataclass(frozen=True, repr=False)
class Validation(Displayable):
    """Errors are shares of the measured cycles: 0.05 is 5%. The three summaries are of absolute errors."""

    chip: str
    chip_digest: str
    mean_error: float
    p90_error: float
    worst_error: float
    worst_rows: list[dict[str, Any]]
    rows: list[dict[str, Any]]
    """In the table's order: its columns, `line`, `predicted_cycles`, and `error`, which is positive if too slow."""

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        return asdict(self)

    def __repr__(self) -> str:
        return f"<Validation of {self.chip} on {len(self.rows)} rows: mean error {self.mean_error:.1%}>"


def validate(table: str | os.PathLike[str], chip: str | os.PathLike[str] | Chip | None = None) -> Validation:
    """Replays each row of a CSV file through the engine that times kernels. docs/chips.md gives its columns."""
    chip = load_chip(chip)
    transfers = read_transfers(table, chip)
    return score(chip, transfers, predict(transfers, chip, {}))


def score(chip: Chip, transfers: Sequence[Transfer], predicted: Sequence[int]) -> Validation:
    rows = [
        asdict(transfer) | {"predicted_cycles": cycles, "error": cycles / transfer.cycles - 1}
        for transfer, cycles in zip(transfers, predicted, strict=True)
    ]
    errors = np.abs([row["error"] for row in rows])
    worst = [rows[index] for index in np.argsort(-errors, kind="stable")[:_WORST_ROWS]]
    mean, p90, most = float(errors.mean()), float(np.percentile(errors, 90)), float(errors.max())
    return Validation(chip.name, chip.digest, mean, p90, most, worst, rows)
