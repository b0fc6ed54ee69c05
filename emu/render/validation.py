"""Predicted against measured transfers, and a calibration, for the terminal."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from rich.console import Group
from rich.table import Table
from rich.text import Text

from emu.chips.figures import SPECS
from emu.render.tables import add_row, new_table
from emu.render.text import counted, warning_lines

if TYPE_CHECKING:
    from emu.calibration.calibrate import Calibration
    from emu.calibration.validate import Validation

_PATTERN = ("line", "readers", "writers", "rows", "row_bytes", "stride_bytes")
_MOST_NAMES = 20


def validation_summary(validation: Validation, all_rows: bool = False) -> Group:
    count = len(validation.rows)
    return Group(
        Text(f"{validation.chip} against {counted(count, 'timed transfer')}", "bold"),
        f"Error: mean {validation.mean_error:.1%}, 90th percentile {validation.p90_error:.1%}, "
        f"worst {validation.worst_error:.1%}",
        "",
        Text("All rows" if all_rows else "Worst rows", "bold"),
        _rows(validation.rows if all_rows else validation.worst_rows),
    )


def _rows(rows: Iterable[dict[str, Any]]) -> Table:
    table = new_table(
        ">Line", ">Readers", ">Writers", ">Rows", ">Row bytes", ">Stride", ">Measured", ">Predicted", ">Error"
    )
    for row in rows:
        counts = (f"{row[column]:,.0f}" for column in (*_PATTERN, "cycles", "predicted_cycles"))
        add_row(table, *counts, f"{row['error']:+.1%}")
    return table


def calibration_summary(calibration: Calibration) -> Group:
    count = len(calibration.after.rows)
    return Group(
        Text(f"{calibration.chip.name} calibrated to {counted(count, 'timed transfer')}", "bold"),
        *([_fitted(calibration)] if calibration.fitted else []),
        "",
        _errors(calibration),
        "",
        Text("Not determined, and left as they were", "bold"),
        *_undetermined(calibration),
        *warning_lines(calibration.warnings),
    )


def _fitted(calibration: Calibration) -> Table:
    table = new_table("Figure", ">Before", ">Fitted", "Range", "Unit")
    for name, figure in calibration.fitted.items():
        span = "{:.4g} to {:.4g}".format(*figure["range"])
        add_row(table, name, f"{figure['before']:.4g}", f"{figure['value']:.4g}", span, SPECS[name].unit)
    return table


def _errors(calibration: Calibration) -> Table:
    table = new_table("Error", ">Mean", ">90th percentile", ">Worst")
    scores = {"Before": calibration.before, "On the fitted rows": calibration.after}
    for label, errors in (scores | {"On rows held out of the fit": calibration.held_out}).items():
        if errors:
            add_row(table, label, *(f"{e:.1%}" for e in (errors.mean_error, errors.p90_error, errors.worst_error)))
        else:
            add_row(table, label, "too few rows")
    return table


def _undetermined(calibration: Calibration) -> Iterable[Text]:
    for reason in dict.fromkeys(calibration.undetermined.values()):
        names = [name for name, why in calibration.undetermined.items() if why == reason]
        listed = ", ".join(names)
        if len(names) > _MOST_NAMES:
            tables = ", ".join(dict.fromkeys(name.partition(".")[0] for name in names))
            listed = f"{len(names)} figures of {tables}. --json lists them."
        yield Text.assemble((f"{reason[0].upper()}{reason[1:]}: ", "dim"), listed)
