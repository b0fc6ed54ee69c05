"""`emu run`"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from emu.cli import options
from emu.cli.options import option
from emu.cli.terminal import console, keeping_stdout, notify, print_json
from emu.cli.workload import Workload, operator_command
from emu.tiling import Tiling
from emu.units import parse_size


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
    as_json: options.Json = False,
) -> None:
    """Run an operator, and show its result and its report."""
    from emu.device import Device
    from emu.files.output import check_array_path, write_array
    from emu.operators.declare import arrays_in

    device = Device(chip)
    tiling = Tiling(None if tile_bytes is None else parse_size(tile_bytes), schedule, buffers, algorithm)
    if output:
        check_array_path(output)
    with keeping_stdout(as_json):
        result = workload.operator(
            device,
            **workload.inputs(),
            **workload.parameters,
            **({"dtype": workload.dtype} if workload.dtype else {}),
            core_mask=options.core_mask(mask, cores),
            memory=memory,
            check=check,
            tiling=tiling,
            background_gbps=background_gbps,
        )
    arrays = arrays_in(result.output)
    if output:
        for place, array in enumerate(arrays):
            write_array(
                output if len(arrays) == 1 else output.with_stem(f"{output.stem}_{place}"), array, notify=notify
            )
    if as_json:
        for warning in result.report.warnings:
            notify(f"warning: {warning}")
        print_json(result.report.to_dict())
    else:
        from emu.render.summary import preview

        console().print(*map(preview, arrays), result.report)


command = operator_command("run", run, "emu run one_hot --input labels.csv --depth 10 --mask 0x0f --output out.npy")
