"""`emu model`"""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import emu.cli.lists as lists
import emu.cli.options as options
import emu.cli.tracing as tracing
from emu.chips.masks import parse_mask
from emu.cli.commands import as_command
from emu.cli.options import option
from emu.cli.terminal import FAILED, console, keeping_stdout, notify, print_json, warn
from emu.cli.words import by_name, parse_shape
from emu.errors import EmuError
from emu.runtime.tiling import Tiling
from emu.values.display import printable
from emu.values.units import parse_size

if TYPE_CHECKING:
    from emu.graph.loading import Graph
    from emu.runtime.device import Device
    from emu.runtime.report import Report
    from emu.runtime.run import Run

Texts = list[str] | None
_COLUMNS = (
    *("name", "node", "op", "fused", "core_mask", "start_cycle", "cycles", "share", "gflops"),
    *("ddr_read_bytes", "ddr_write_bytes", "smc_read_bytes", "smc_write_bytes", "bound"),
    *vars(Tiling()),
    *("input_shapes", "output_shapes", "on_host"),
)


def model(
    file: Annotated[str, typer.Argument(metavar="FILE.onnx")],
    sources: Annotated[
        Texts, option("--input", "An input's .npy, .csv, .json, .pb or raw file. Default: random data.", "NAME=FILE")
    ] = None,
    shape: Annotated[
        Texts, option("--shape", "An input's shape, as in x=1,3,224,224, or a dimension, as in batch=1.", "NAME=SHAPE")
    ] = None,
    dtype: Annotated[
        str | None, option("--dtype", "The dtype for all the model's floats, as in fp16.", "DTYPE")
    ] = None,
    input_dtype: Annotated[
        Texts, option("--input-dtype", "The dtype of a raw dump, or the dtype to convert a file to.", "NAME=DTYPE")
    ] = None,
    density: Annotated[float, option("--density", "The share of the random data that is not zero.", "SHARE")] = 1.0,
    seed: options.Seed = 0,
    operator: Annotated[
        Texts, option("--operator", "Run nodes of the model with an operator of your own.", "[NODE=]FILE.py:NAME")
    ] = None,
    chip: options.Chip = None,
    mask: Annotated[Texts, option("--mask", "A core mask, or several to compare: 0x1,0xff.", "LIST")] = None,
    cores: lists.Cores = None,
    memory: options.Memory = "shared",
    tile_bytes: options.TileBytes = None,
    schedule: options.Schedule = None,
    buffers: options.Buffers = None,
    algorithm: options.Algorithm = None,
    background_gbps: options.Background = 0.0,
    no_smc: Annotated[bool, option("--no-smc", "Keep intermediate tensors in DDR, not on the chip.")] = False,
    no_norms: Annotated[bool, option("--no-fold-norms", "Run normalisations as layers of their own.")] = False,
    no_activations: Annotated[bool, option("--no-fold-activations", "Run activations as layers of their own.")] = False,
    no_fuse: Annotated[Texts, option("--no-fuse", "Fusions to switch off, as in chains,gelu; or all.", "LIST")] = None,
    no_padding: Annotated[bool, option("--no-pad-weights", "Do not pad weights to avoid bank conflicts.")] = False,
    tune: Annotated[Path | None, option("--tune", "Tune each layer, and save the plan in this file.", "FILE")] = None,
    plan: Annotated[Path | None, option("--plan", "Run with a plan that --tune has saved.", "FILE")] = None,
    scheduler: options.Scheduler = None,
    host_fallback: Annotated[bool, option("--host-fallback", "Run unsupported nodes on the host, untimed.")] = False,
    check: Annotated[
        bool, option("--check", "Run under the checker, and compare each layer with a reference.")
    ] = False,
    output: options.Output = None,
    output_region: options.OutputRegion = None,
    as_json: options.Json = False,
    csv: Annotated[Path | None, option("--csv", "Write a CSV row for each layer.", "FILE")] = None,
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
    """Run an ONNX model, and show its outputs and what each layer costs."""
    from emu.files.output import check_array_path, write_array, write_csv
    from emu.graph.checking import LayerDiffers
    from emu.graph.loading import load
    from emu.graph.running import run_model
    from emu.render.trace import compare
    from emu.runtime.device import Device
    from emu.runtime.options import Options

    device, graph = Device(chip), load(file)
    if cores:
        masks = [options.core_mask(mask[0] if mask else None, text) for text in cores]
    else:
        masks = [parse_mask(text) for text in lists.split(mask) or ["all"]]
    for each in masks:
        Options(each, memory).mask_on(device.chip)
    if tune and (plan or len(masks) > 1):
        raise EmuError("--tune makes one plan, for one mask. Leave out --plan, and any other mask.")
    if scheduler and not tune:
        raise EmuError("--scheduler is for tuning. Add --tune FILE, or leave it out.")
    inputs = _inputs(graph, sources or [], shape, input_dtype, seed, density)
    operators = list(map(_operator, operator or ()))
    paths = options.numbered(output, len(graph.outputs)) if output else []  # a name may not be fit for a path
    for path in paths:
        check_array_path(path)
    options.check_outputs(*paths, csv, tune, perfetto, svg)
    flags = tracing.TraceFlags(trace, zoom, trace_cores, trace_width, events, event_limit, perfetto, svg)
    settings: dict[str, Any] = {
        "tiling": Tiling(None if tile_bytes is None else parse_size(tile_bytes), schedule, buffers, algorithm),
        "memory": memory,
        "check": check,
        "background_gbps": background_gbps,
        "output_region": output_region,
        "dtype": dtype,
        "operators": operators,
        "smc": not no_smc,
        "fold_norms": not no_norms,
        "fold_activations": not no_activations,
        "no_fuse": no_fuse or (),
        "pad_weights": not no_padding,
        "host_fallback": host_fallback,
    }
    try:
        with keeping_stdout(as_json), lists.progress_bar("Planning") as bar:
            settings["progress"] = lambda what, done, planned: bar(done, planned, what)
            followed = _tuned(device, graph, inputs, tune, scheduler, core_mask=masks[0], **settings) if tune else plan
            runs = [run_model(device, graph, inputs, core_mask=each, plan=followed, **settings) for each in masks]
    except LayerDiffers as error:
        notify(f"failed: {error}")
        raise typer.Exit(FAILED) from None

    labels = [f"mask {each.report.core_mask:#x}" for each in runs]
    for path, array in zip(paths, runs[0].output.values(), strict=False):
        write_array(path, array, notify=notify)
    if csv:
        write_csv(csv, _COLUMNS, (row for each in runs for row in _rows(each.report)))
    view = flags.export(compare(*runs, labels=labels) if len(runs) > 1 else runs[0].trace) if flags.wanted else None
    _show(runs, labels, as_json)
    if check:
        notify("Checked: no kernel faulted, and each layer on the chip matches its reference.")
    if profile:
        for result in runs:
            console(stderr=as_json).print("", result.profile)
    if view:
        console(stderr=as_json).line(flags.drawn)
        flags.show(view, as_json, labels if len(runs) > 1 else [""])


def _tuned(
    device: Device, graph: Graph, inputs: dict[str, Any], file: Path, scheduler: str | None, **settings: Any
) -> Any:
    from emu.graph.tuning import tune_model

    show = settings["progress"]

    def progress(what: str, done: int, planned: int) -> None:
        show(what, done, planned)
        if what == "Tuning" and done and not console(stderr=True).is_terminal:
            notify(f"Tuned {done} of {planned} distinct layers.")

    settings["progress"] = progress
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        plan = tune_model(device, graph, inputs, file=file, scheduler=scheduler, **settings)
    if not plan.complete:
        tuned = sum(layer.tuned for layer in plan.layers)
        notify(f"{file} has {tuned} of {len(plan.layers)} layers tuned. The same command goes on from there.")
        raise KeyboardInterrupt
    share = (plan.cycles or 0) / (plan.default_cycles or 1)
    notify(f"Saved {file}: {plan.cycles:,} cycles, {share:.3f} of the {plan.default_cycles:,} without it.")
    return plan


def _operator(text: str) -> tuple[str | None, str]:
    kind, spec = text.split("=", 1) if re.match(r"[\w.]+=", text) else (None, text)
    options.claim_operator_file(spec)
    return kind, spec


def _inputs(
    graph: Graph, sources: list[str], shape: Texts, input_dtype: Texts, seed: int, density: float
) -> dict[str, Any]:
    """Reads or makes the inputs. One that cannot be read is replaced by its error, so that all are reported at once."""
    from emu.files.arrays import read_array
    from emu.graph.inputs import required, seeded_inputs, shape_of
    from emu.graph.tensors import read_tensor
    from emu.values import dtypes

    shapes = {name: parse_shape(text) for name, text in by_name(shape, "--shape").items()}
    named = {name: dtypes.parse(text) for name, text in by_name(input_dtype, "--input-dtype").items()}
    dimensions = {dim for dims in graph.dimensions.values() for dim in dims if dim}
    unknown = [name for name in (*(shapes.keys() - dimensions), *named) if name and name not in graph.inputs]
    found: dict[str, Any] = dict.fromkeys(unknown)
    if seed < 0 or not 0 <= density <= 1:
        raise EmuError(f"--seed is {seed} and --density {density}. Use 0 or more, and a share from 0 to 1.")
    for text in sources:
        name, source = _named(text, list(graph.inputs), required(graph))
        if name in found:
            raise EmuError(f"--input gives {name} twice. Give each input once.")
        try:
            dtype, own = named.get(name, named.get(None)), shapes.get(name, shapes.get(None))
            if name not in graph.inputs:
                array = None
            elif source.lower().endswith(".pb"):
                array = read_tensor(source)
            else:
                if source.lower().endswith((".bin", ".raw")):
                    own = shape_of(graph, name, shapes)
                raw_dtype = graph.inputs[name].dtype if dtype is None else dtype
                array = read_array(source, shape=own, raw_dtype=raw_dtype, notify=notify)
            found[name] = array if array is None or dtype is None else dtypes.convert(array, dtype, "it")
        except EmuError as error:
            found[name] = error
    shapes |= {name: each.shape for name, each in found.items() if hasattr(each, "shape")}
    seeded = {name: each for name, each in seeded_inputs(graph, shapes, seed, density).items() if name not in found}
    if sources and not shape:  # an input that is forgotten should not be made up
        return found
    if sources and seeded:
        notify(f"No --input gives {printable(', '.join(seeded))}, so seeded values stand in.")
    return found | seeded


def _named(text: str, names: list[str], needed: list[str]) -> tuple[str, str]:
    """Splits `NAME=FILE`. Both the name and the path may contain an equals sign."""
    if matches := [name for name in names if text.startswith(f"{name}=")]:
        return (name := max(matches, key=len)), text[len(name) + 1 :]
    name, equals, source = text.partition("=")
    if equals and not os.path.exists(text):
        return name, source
    if len(needed) != 1:
        raise EmuError(f"The model has the inputs {needed}. Write --input NAME=FILE for each.")
    return needed[0], text


def _rows(report: Report) -> Iterator[list[Any]]:
    for stage in report.stages:
        cells = stage | (stage["tiling"] or vars(Tiling()))
        cells |= {"fused": " ".join(stage["fused"]), "share": stage["cycles"] / (report.cycles or 1)}
        for key in ("input_shapes", "output_shapes"):
            cells[key] = " ".join("x".join(map(str, shape)) or "scalar" for shape in stage[key])
        yield [cells[key] for key in _COLUMNS]


def _show(runs: Sequence[Run], labels: list[str], as_json: bool) -> None:
    from emu.render.stages import side_by_side
    from emu.render.summary import preview

    reports = [each.report for each in runs]
    if as_json or len(runs) > 1:
        warn(dict.fromkeys(warning for report in reports for warning in report.warnings))
    if as_json:
        print_json([report.to_dict() for report in reports] if len(runs) > 1 else reports[0].to_dict())
    else:
        for name, array in runs[0].output.items():
            console().print(preview(array, name))
        console().print(side_by_side(reports, labels) if len(runs) > 1 else reports[0])


command = as_command("model", model, "emu model net.onnx --input image=cat.npy --mask 0xff --csv layers.csv")
