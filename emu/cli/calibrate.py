"""`emu calibrate`"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import emu.cli.options as options
from emu.cli.commands import as_command
from emu.cli.terminal import console, print_json, warn
from emu.cli.validate import Table


def calibrate(
    table: Table,
    output: Annotated[Path, options.option("--output", "The chip file to write.", "FILE")],
    chip: options.Chip = None,
    as_json: options.Json = False,
) -> None:
    """Fit a chip file to DMA transfers that you have timed on a board.

    TABLE is a CSV file, as for `emu validate`. docs/chips.md says which transfers to time.
    """
    import emu

    calibration = emu.calibrate(table, chip, output=output)
    if as_json:
        warn(calibration.warnings)
        print_json(calibration.to_dict())
    else:
        console().print(calibration)
        console().print(f"\nWrote {output}. Use it with --chip.", soft_wrap=True)


command = as_command("calibrate", calibrate, "emu calibrate timings.csv --output board.toml")
