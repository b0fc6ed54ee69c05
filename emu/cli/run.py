"""`emu run`, and what `emu compare` shares with it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import typer

import emu.cli.options as options
import emu.cli.tracing as tracing
from emu.cli.terminal import FAILED, console, keeping_stdout, notify, print_json, warn
from emu.cli.workload import Workload, operator_command
from emu.errors import EmuError
from emu.runtime.options import Options, Request
from emu.runtime.tiling import Tiling
from emu.values.units import parse_size

if TYPE_CHECKING:
    from emu.runtime.device import Device
    from emu.runtime.run import Run


def execute(
    workload: Workload, device: Device, settings: Options, request: Request, inputs: dict[str, Any] | None = None
) -> tuple[Run, str | None]:
    """Runs the workload, on its own inputs unless `inputs` are given.

    Returns the run and, under the checker, a description of how its output differs from the reference, if it does.
    """
    from emu.runtime.job import Job

    operator, keywords = workload.operator, dict(workload.parameters)
    if workload.dtype:
        keywords["dtype"] = workload.dtype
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
    output: options.Output = None,
    output_region: options.OutputRegion = None,
    as_json: options.Json = False,
    trace: tracing.Draw = False,
    profile: options.Profile = False,
    zoom: tracing.Zoom = None,
    trace_cores: tracing.Cores = None,
    trace_width: tracing.Width = None,
    events: tracing.Events = False,
    event_limit: tracing.EventLimit = None,
    perfetto: tracing.Perfetto = None,
    svg: tracing.Svg = None,
) -> None:
    """Run an operator, and show its result and its estimated cycles."""
    from emu.files.output import check_array_path, write_array
    from emu.operators.calling import arrays_in
    from emu.runtime.device import Device

    device = Device(chip)
    tiling = Tiling(None if tile_bytes is None else parse_size(tile_bytes), schedule, buffers, algorithm)
    if output:
        check_array_path(output)
    options.check_outputs(output, perfetto, svg)
    flags = tracing.TraceFlags(trace, zoom, trace_cores, trace_width, events, event_limit, perfetto, svg)
    settings = Options(options.core_mask(mask, cores), memory, check, background_gbps)
    with keeping_stdout(as_json):
        result, difference = execute(workload, device, settings, Request(tiling, output_region=output_region))
    arrays = arrays_in(result.output)
    if output:
        for path, array in zip(options.numbered(output, len(arrays)), arrays, strict=True):
            write_array(path, array, notify=notify)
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
