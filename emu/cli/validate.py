"""`emu validate`"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

import emu.cli.options as options
from emu.cli.terminal import console, print_json

Table = Annotated[Path, typer.Argument(help="Timed transfers, as CSV.", metavar="TABLE", show_default=False)]


def validate(
    table: Table,
    chip: options.Chip = None,
    all_rows: Annotated[bool, options.option("--all", "Show every row, not only the worst.")] = False,
    as_json: options.Json = False,
) -> None:
    """Compare the timing model with timed DMA transfers.

    The table has the columns readers, writers, rows, row_bytes, stride_bytes and cycles. It may also have min_cycles,
    max_cycles, and includes_setup: 1 where cycles has the DMA's set-up in it, as on a board.
    """
    import emu

    validation = emu.validate(table, chip)
    if as_json:
        print_json(validation.to_dict())
    else:
        from emu.render.validation import validation_summary

        console().print(validation_summary(validation, all_rows))


command = options.as_command("validate", validate, "emu validate timings.csv --chip board.toml")
