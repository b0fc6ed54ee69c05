"""`emu tune`"""

from __future__ import annotations

import shlex
from typing import Annotated

import typer

import emu.cli.lists as lists
import emu.cli.options as options
from emu.cli.options import option
from emu.cli.terminal import FAILED, console, keeping_stdout, notify, print_json, warn
from emu.cli.workload import Workload, operator_command
from emu.errors import escaped
from emu.runtime.options import Options


def tune(
    workload: Workload,
    chip: options.Chip = None,
    mask: options.Mask = None,
    cores: options.Cores = None,
    memory: options.Memory = "shared",
    tile_bytes: lists.TileBytes = None,
    schedule: lists.Schedules = None,
    buffers: lists.Buffers = None,
    algorithm: lists.Algorithms = None,
    background_gbps: options.Background = 0.0,
    check: options.Check = False,
    exhaustive: Annotated[bool, option("--exhaustive", "Try every combination, however long that takes.")] = False,
    as_json: options.Json = False,
) -> None:
    """Search for the fastest tiling of an operator.

    It also finds the fewest cores that come within 5% of that. To narrow the search, give a value or a comma list for
    a tiling flag or a knob.
    """
    from emu.explore.grid import take_knobs
    from emu.explore.study import Study, WrongOutput
    from emu.explore.tune import tune_study

    core_mask = options.core_mask(mask, cores)
    choices = lists.choices(workload.operator, tile_bytes, schedule, buffers, algorithm)
    knobs = take_knobs(workload.operator, workload.parameters)
    with keeping_stdout(as_json):
        study = Study(
            workload.operator,
            (),
            workload.inputs() | workload.parameters,
            Options(None, memory, check, background_gbps),
        )
        try:
            with lists.progress_bar("Tuning") as progress:
                tuning = tune_study(study, chip, workload.dtype, core_mask, choices, knobs, exhaustive, progress)
        except WrongOutput as error:
            notify(f"failed: {error}")
            raise typer.Exit(FAILED) from None
    words = list(workload.words())
    if chip is not None:
        words += ["--chip", chip]
    if memory != "shared":
        words += ["--memory", memory]
    if background_gbps:
        words += ["--background-gbps", str(background_gbps)]
    again = f"emu run {shlex.join(words)} {tuning.flags}"
    if as_json:
        warn(tuning.best.warnings)
        print_json(tuning.to_dict() | {"command": again})
    else:
        console().print(tuning)
        print(f"\n{escaped(again)}")  # not wrapped, so that it can be pasted


command = operator_command("tune", tune, "--mask 0x0f")
