"""`emu sweep`"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import emu.cli.lists as lists
import emu.cli.options as options
from emu.cli.options import option
from emu.cli.supervisor import isolating_runs
from emu.cli.terminal import FAILED, console, keeping_stdout, notify, print_json, warn
from emu.cli.workload import Workload, operator_command
from emu.errors import EmuError
from emu.runtime.options import Options

if TYPE_CHECKING:
    from emu.explore.sweep import Sweep


def sweep(
    workload: Workload,
    chip: Annotated[lists.Listed, option("--chip", "Names from `emu chips`, or chip files.", "LIST")] = None,
    mask: Annotated[lists.Listed, option("--mask", "Core masks, as in 0x1,0xf,all.", "LIST")] = None,
    cores: lists.Cores = None,
    memory: options.Memory = "shared",
    tile_bytes: lists.TileBytes = None,
    schedule: lists.Schedules = None,
    buffers: lists.Buffers = None,
    algorithm: lists.Algorithms = None,
    background_gbps: options.Background = 0.0,
    check: options.Check = False,
    scheduler: options.Scheduler = None,
    csv: Annotated[Path | None, option("--csv", "Write the ranked rows as CSV.", "FILE")] = None,
    as_json: options.Json = False,
) -> None:
    """Run an operator with every combination of some settings, and rank the runs.

    Separate the values of a flag with commas. --dtype and the operator's knobs take lists too. If you list nothing,
    a standard grid of core counts, algorithms, tile sizes and knobs is run. Each output is checked.
    """
    from emu.explore.executor import open_executor
    from emu.explore.grid import candidates, dtypes_in, take_knobs
    from emu.explore.study import Study
    from emu.explore.sweep import run_grid
    from emu.files.output import write_csv

    options.check_outputs(csv)
    masks = [options.core_mask(mask[0] if mask else None, text) for text in cores] if cores else lists.split(mask)
    dtypes = dtypes_in(lists.split(None if workload.dtype is None else [workload.dtype]))
    choices = lists.choices(workload.operator, tile_bytes, schedule, buffers, algorithm)
    knobs = take_knobs(workload.operator, workload.parameters)
    with keeping_stdout(as_json):
        inputs = _inputs(workload, dtypes)
        study = Study(workload.operator, (), workload.parameters, Options(None, memory, check, background_gbps), inputs)
        grid = candidates(study, lists.split(chip), dtypes, masks, choices, knobs)
        with open_executor(scheduler, isolating_runs.get()) as executor, lists.progress_bar("Sweeping") as progress:
            result = run_grid(study, grid, executor, progress)
    try:
        if csv:
            write_csv(csv, result.columns, (list(record.values()) for record in result.records()))
    finally:
        _show(result, as_json)
    _end(result)


def _inputs(workload: Workload, dtypes: list[str | None]) -> dict[str | None, dict[str, Any]]:
    """Seeded data is made for each dtype as `emu run` would make it. A file is read once."""
    if workload.sources:
        return dict.fromkeys(dtypes, workload.inputs())
    return {dtype: replace(workload, dtype=dtype).inputs() for dtype in dtypes}


def _show(result: Sweep, as_json: bool) -> None:
    if as_json:
        warn(result.warnings)
        print_json(result.to_list())
    elif result.best or len({row.error for row in result}) != 1:  # one reason for all is said once, at the end
        console().print(result)


def _end(result: Sweep) -> None:
    from emu.explore.sweep import INTERRUPTED

    if result.stopped:
        raise KeyboardInterrupt if result.stopped == INTERRUPTED else EmuError(result.stopped)
    if failed := [row for row in result if row.failed]:
        notify(f"{len(failed)} of {len(result)} candidates failed. {failed[0].error}")
        raise typer.Exit(FAILED)
    if result.best is None:
        raise EmuError(f"Every candidate was refused. {result[0].error}")


command = operator_command("sweep", sweep, "--mask 0x1,0xf,0xff --tile-bytes 4K,64K")
