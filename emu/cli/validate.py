"""`emu validate`"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

import emu.cli.options as options
from emu.cli.commands import as_command
from emu.cli.terminal import console, print_json

Table = Annotated[Path, typer.Argument(metavar="TABLE")]


def validate(
    table: Table,
    chip: options.Chip = None,
    all_rows: Annotated[bool, options.option("--all", "Show every row, not only the worst.")] = False,
    as_json: options.Json = False,
) -> None:
    """Compare the timing model with DMA transfers that you have timed on a board.

    TABLE is a CSV file with the columns readers, writers, rows, row_bytes, stride_bytes and cycles. Add a column
    includes_setup of 1s if the cycles include the DMA's set-up, as they do on a board. docs/chips.md says which
    transfers to time. `emu calibrate` fits a chip file to the same table.
    """
    import emu

    validation = emu.validate(table, chip)
    if as_json:
        print_json(validation.to_dict())
    else:
        from emu.render.validation import validation_summary

        console().print(validation_summary(validation, all_rows))
        console().print("\n`emu calibrate TABLE --output board.toml` fits a chip file to these timings.", style="dim")


command = as_command("validate", validate, "emu validate timings.csv --chip board.toml")
