"""`emu compare`"""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Annotated, Any

import emu.cli.options as options
import emu.cli.tracing as tracing
from emu.cli.options import option
from emu.cli.run import conclude_check, execute
from emu.cli.terminal import keeping_stdout, print_json, warn
from emu.cli.workload import Workload, operator_command
from emu.errors import EmuError
from emu.runtime.options import Options, Request
from emu.runtime.tiling import Tiling
from emu.values.units import parse_size


def compare(
    workload: Workload,
    chip: Annotated[str | None, option("--chip", "Names from `emu chips`, or chip files.", "A,B")] = None,
    mask: Annotated[str | None, option("--mask", "Core masks, as in 0x1,0xff.", "A,B")] = None,
    memory: Annotated[str | None, option("--memory", "Where the operands are: shared or private.", "A,B")] = None,
    tile_bytes: Annotated[str | None, option("--tile-bytes", "Largest tile sizes, as in 4K,64K.", "A,B")] = None,
    schedule: Annotated[str | None, option("--schedule", "Schedules: block or cyclic.", "A,B")] = None,
    buffers: Annotated[str | None, option("--buffers", "Numbers of buffers: 1 or 2.", "A,B")] = None,
    algorithm: Annotated[str | None, option("--algorithm", "Algorithms, if the operator has several.", "A,B")] = None,
    background_gbps: Annotated[str | None, option("--background-gbps", "DDR traffic of other cores.", "A,B")] = None,
    check: options.Check = False,
    as_json: Annotated[bool, option("--json", "Print a list of the reports, and draw on standard error.")] = False,
    zoom: tracing.Zoom = None,
    trace_cores: tracing.Cores = None,
    trace_width: tracing.Width = None,
    events: tracing.Events = False,
    event_limit: tracing.EventLimit = None,
    perfetto: tracing.Perfetto = None,
    svg: tracing.Svg = None,
) -> None:
    """Draw two runs of an operator on one time scale.

    Give a flag two values, as in --mask 0x1,0xff, and each run gets one. A flag with one value applies to both.
    """
    from emu.render import trace
    from emu.runtime.device import Device

    labels, choices = _flags_of_each_run(
        chip=chip, dtype=workload.dtype, mask=mask, memory=memory, tile_bytes=tile_bytes, schedule=schedule,
        buffers=buffers, algorithm=algorithm, background_gbps=background_gbps,
    )  # fmt: skip
    plans = [
        (replace(workload, dtype=choice.get("dtype")), Device(choice.get("chip")), *_settings(choice, check))
        for choice in choices
    ]
    options.check_outputs(perfetto, svg)
    flags = tracing.TraceFlags(True, zoom, trace_cores, trace_width, events, event_limit, perfetto, svg)
    inputs = workload.inputs() if workload.sources else None  # a pipe can be read only once
    with keeping_stdout(as_json):
        runs, differences = zip(*(execute(*plan, inputs) for plan in plans), strict=True)
    view = flags.export(trace.compare(*runs, labels=labels))
    warn(dict.fromkeys(warning for run in runs for warning in run.report.warnings))
    if as_json:
        print_json([run.report.to_dict() for run in runs])
    flags.show(view, as_json, labels)
    if check:
        conclude_check(next(filter(None, differences), None), stderr=as_json)


def _flags_of_each_run(**flags: str | None) -> tuple[list[str], list[dict[str, str]]]:
    """Returns for each run a label with the flags that set it apart, and its value of every flag that was given."""
    values = {
        name: [text] if name == "chip" and os.path.isfile(text) else [word.strip() for word in text.split(",")]
        for name, text in flags.items()
        if text is not None
    }
    varied = {f"--{name.replace('_', '-')}": words for name, words in values.items() if len(words) > 1}
    counts = {len(words) for words in varied.values()}
    if not counts:
        raise EmuError("There is nothing to compare. Give a flag two values, as in --mask 0x1,0xff or --buffers 1,2.")
    if len(counts) > 1:
        given = " and ".join(f"{flag} has {len(words)} values" for flag, words in varied.items())
        raise EmuError(f"{given}. Give each flag one value, or one for each run. `emu sweep` tries all combinations.")
    runs = range(counts.pop())
    labels = [" ".join(f"{flag} {words[run]}" for flag, words in varied.items()) for run in runs]
    return labels, [{name: words[run % len(words)] for name, words in values.items()} for run in runs]


def _settings(choice: dict[str, str], check: bool) -> tuple[Options, Request]:
    def number(name: str, kind: type, example: str) -> Any:
        try:
            return kind(choice[name]) if name in choice else None
        except ValueError:
            raise EmuError(
                f"--{name.replace('_', '-')} cannot be {choice[name]!r}. Write it as in {example}."
            ) from None

    size = parse_size(choice["tile_bytes"]) if "tile_bytes" in choice else None
    tiling = Tiling(size, choice.get("schedule"), number("buffers", int, "1,2"), choice.get("algorithm"))
    mask, load = options.core_mask(choice.get("mask"), None), number("background_gbps", float, "0,4.5") or 0.0
    return Options(mask, choice.get("memory", "shared"), check, load), Request(tiling)


command = operator_command("compare", compare, "--mask 0x1,0xff")
