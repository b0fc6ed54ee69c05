"""`emu run`, and what `emu compare` shares with it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import emu.cli.options as options
from emu.chips.masks import cores_of, parse_cores
from emu.cli.options import option
from emu.cli.terminal import FAILED, console, keeping_stdout, notify, print_json, warn
from emu.cli.workload import Workload, operator_command
from emu.errors import EmuError
from emu.render.window import EVENT_LIMIT, SVG_COLUMNS, check_columns, check_limit, parse_window
from emu.runtime.options import Options, Request
from emu.runtime.tiling import Tiling
from emu.values.units import parse_size

if TYPE_CHECKING:
    from emu.render.trace import Trace
    from emu.runtime.device import Device
    from emu.runtime.run import Run

Zoom = Annotated[str | None, option("--zoom", "Trace only these cycles, as in 20k:35k.", "START:STOP")]
TraceCores = Annotated[str | None, option("--trace-cores", "Trace only these cores, as in 0,2-3.", "LIST")]
TraceWidth = Annotated[int | None, option("--trace-width", "Columns of the trace and of its SVG.", "N")]
Events = Annotated[bool, option("--events", "List the events of the trace.")]
EventLimit = Annotated[int | None, option("--event-limit", f"List at most so many. Default: {EVENT_LIMIT}.", "N")]
Perfetto = Annotated[Path | None, option("--perfetto", "Write Chrome trace JSON, for Perfetto.", "FILE")]
Svg = Annotated[Path | None, option("--svg", "Write the trace as a picture.", "FILE")]


class TraceFlags:
    """What to do with a trace. What can be refused before the run is refused here."""

    def __init__(
        self, drawn: bool, zoom: str | None, cores: str | None, width: int | None, events: bool, limit: int | None,
        perfetto: Path | None, svg: Path | None, output: Path | None = None,
    ) -> None:  # fmt: skip
        from emu.files.output import check_path

        self._window = (None, None) if zoom is None else parse_window(zoom)
        self._cores = None if cores is None else cores_of(parse_cores(cores))
        self._width = None if width is None else check_columns(width)
        self._limit = EVENT_LIMIT * events if limit is None else check_limit(limit)
        self._perfetto, self._svg = perfetto, svg
        taken = [os.path.realpath(path) for path in (perfetto, svg, output) if path]
        for path in filter(None, (perfetto, svg)):
            check_path(path)
            if taken.count(os.path.realpath(path)) > 1:
                raise EmuError(f"Two flags name {path}, and one would overwrite the other. Give each its own file.")
        # A flag that shapes the view asks for one.
        self.drawn = drawn or (bool(zoom or cores or width) and not (self._limit or svg))
        self.wanted = bool(self.drawn or self._limit or perfetto or svg)

    def export(self, trace: Trace) -> Trace:
        """Writes the files, and returns the view to show. It comes before any printing, which a closed pipe ends."""
        if self._perfetto:
            trace.write_perfetto(self._perfetto)
        view = trace.zoom(*self._window, self._cores)
        if self._svg:
            view.write_svg(self._svg, self._width or SVG_COLUMNS)
        return view

    def show(self, trace: Trace, stderr: bool, labels: Sequence[str] = ("",)) -> None:
        screen = console(stderr)
        screen.width = self._width or screen.width
        if self.drawn:
            screen.print(trace)
        for index, label in enumerate(labels if self._limit else ()):
            screen.print(f"\n{label}" if label else "", trace.events(self._limit, run=index))


def execute(
    workload: Workload, device: Device, settings: Options, request: Request, inputs: dict[str, Any] | None = None
) -> tuple[Run, str | None]:
    """Without `inputs`, the workload's are read or seeded. Under the checker, it also gives any wrong value."""
    from emu.runtime.job import Job

    operator, keywords = workload.operator, workload.parameters | ({"dtype": workload.dtype} if workload.dtype else {})
    operator.checked_tiling(request.tiling)
    if listed := [operator.flag(name) for name in operator.knobs if isinstance(keywords.get(name), list)]:
        raise EmuError(f"{listed[0]} lists several values, and a run takes one. Compare them with `emu sweep`.")
    workload.run_dry(device, settings, request, keywords)
    keywords |= inputs or workload.inputs()
    result = operator.run(Job(device, settings), request, (), keywords)
    return result, operator.judge(device.chip, **keywords)(result.output) if settings.check else None


def conclude_check(difference: str | None, stderr: bool) -> None:
    if difference:
        notify(f"failed: The output differs from the reference: {difference}.")
        raise typer.Exit(FAILED)
    console(stderr).print("passed: The output matches the reference, and the checker found no fault.")


def run(
    workload: Workload,
    chip: options.Chip = None,
    mask: options.Mask = None,
    cores: options.Cores = None,
    memory: options.Memory = "shared",
    tile_bytes: options.TileBytes = None,
    schedule: options.Schedule = None,
    buffers: options.Buffers = None,
    algorithm: options.Algorithm = None,
    background_gbps: options.Background = 0.0,
    check: options.Check = False,
    output: Annotated[Path | None, option("--output", "Write the result as .npy, .csv, .json or .bin.", "FILE")] = None,
    output_region: Annotated[str | None, option("--output-region", "ddr (the default) or smc.", "NAME")] = None,
    as_json: options.Json = False,
    trace: Annotated[bool, option("--trace", "Draw what each core did; with --json, on standard error.")] = False,
    profile: Annotated[
        bool, option("--profile", "Show the source with each line's cycles, and what limits it.")
    ] = False,
    zoom: Zoom = None,
    trace_cores: TraceCores = None,
    trace_width: TraceWidth = None,
    events: Events = False,
    event_limit: EventLimit = None,
    perfetto: Perfetto = None,
    svg: Svg = None,
) -> None:
    """Run an operator, and show its result, its report and, if asked, its trace."""
    from emu.files.output import check_array_path, write_array
    from emu.operators.calling import arrays_in
    from emu.runtime.device import Device

    device = Device(chip)
    tiling = Tiling(None if tile_bytes is None else parse_size(tile_bytes), schedule, buffers, algorithm)
    if output:
        check_array_path(output)
    flags = TraceFlags(trace, zoom, trace_cores, trace_width, events, event_limit, perfetto, svg, output)
    settings = Options(options.core_mask(mask, cores), memory, check, background_gbps)
    with keeping_stdout(as_json):
        result, difference = execute(workload, device, settings, Request(tiling, output_region=output_region))
    arrays = arrays_in(result.output)
    if output:
        for index, array in enumerate(arrays):
            write_array(
                output if len(arrays) == 1 else output.with_stem(f"{output.stem}_{index}"), array, notify=notify
            )
    view = flags.export(result.trace) if flags.wanted else None
    if as_json:
        warn(result.report.warnings)
        print_json(result.report.to_dict())
    else:
        from emu.render.summary import preview

        console().print(*map(preview, arrays), result.report)
    if profile:
        console(stderr=as_json).print("", result.profile)
    if flags.drawn and (profile or not as_json):
        console(stderr=as_json).print()
    if view:
        flags.show(view, stderr=as_json)
    if check:
        conclude_check(difference, stderr=as_json)


command = operator_command("run", run, "--mask 0x0f --check --output out.npy --trace")
