"""`emu.run_model`"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from emu.errors import EmuError
from emu.graph.inputs import accept
from emu.graph.loading import load
from emu.graph.planning import plan_for
from emu.graph.refusals import refuse
from emu.graph.serving import chosen_operators
from emu.graph.steps import Switches
from emu.graph.walking import ModelWalk, Placing
from emu.runtime import precompile
from emu.runtime.device import Device
from emu.runtime.dry_run import DryRun
from emu.runtime.job import Job
from emu.runtime.options import Options
from emu.runtime.run import Run
from emu.runtime.tiling import Tiling
from emu.values import dtypes


def run_model(
    device: Device,
    model: Any,
    inputs: Mapping[str, Any] | None = None,
    *,
    core_mask: int | None = None,
    memory: str = "shared",
    check: bool = False,
    background_gbps: float = 0.0,
    tiling: Tiling | None = None,
    output_region: str | None = None,
    dtype: Any = None,
    operators: Any = (),
    smc: bool = True,
    fold_norms: bool = True,
    fold_activations: bool = True,
    progress: Callable[[str, int, int], None] | None = None,
) -> Run:
    """Runs an ONNX model, a path or a ModelProto, as the stages of one job. `run.output` has its outputs by name.

    `tiling` is for every layer, and `dtype` for all floats. `operators` serve nodes ahead of the installed ones.
    With `check`, the first layer that differs from its reference raises. `progress` is told what is going on, how
    many are done, and of how many.
    """
    inputs = {} if inputs is None else inputs
    if not isinstance(device, Device) or not isinstance(inputs, Mapping):
        raise EmuError("run_model takes a device, a model and its inputs by name: run_model(dev, path, {'x': array}).")
    if not isinstance(tiling, Tiling | None):
        raise EmuError(f"tiling must be an emu.Tiling, as in emu.Tiling(tile_bytes=65536), not {tiling!r}.")
    if output_region not in (None, "ddr", "smc"):
        raise EmuError(f"Unknown region {output_region!r}. Use ddr or smc.")
    floats = None if dtype is None else device.chip.require(dtype)
    if floats is not None and floats.kind != "f":
        raise EmuError(f"dtype is {dtypes.name_of(floats)}, and a model is not quantised here. Name a float dtype.")
    options = Options(core_mask, memory, check, background_gbps)
    placing = Placing(tiling or Tiling(), bool(smc), output_region)
    choices = Switches(chosen_operators(operators), bool(fold_norms), bool(fold_activations), floats)

    graph = load(model)
    arrays, refusals = accept(graph, inputs)
    plan = plan_for(graph, arrays, choices)
    _require_algorithm(plan, placing.tiling.algorithm)
    if refusals or (setting := (device.chip, options, placing)) not in plan.dry_runs:
        precompile.start()  # the dry run compiles too, on one host core
        with (dry_run := DryRun(device, options)):
            refuse(plan.name, [*refusals, *plan.refusals, *ModelWalk(plan, dry_run, arrays, placing).run_dry()])
        precompile.kernels(dry_run.kernels, dry_run.check, progress)
        plan.dry_runs.add(setting)

    with Job(device, options) as job:
        subject = job.subject
        subject.output = ModelWalk(plan, job, arrays, placing).run(progress or (lambda *_: None))
        subject.op = plan.name
        subject.inputs = {
            name: {"shape": list(x.shape), "dtype": dtypes.name_of(x.dtype)} for name, x in arrays.items()
        }
        subject.dtype = None if floats is None else dtypes.name_of(floats)
        weight_bytes = sum(each.nbytes for each in plan.weights.values())
        subject.useful_bytes = weight_bytes + sum(each.nbytes for each in (*arrays.values(), *subject.output.values()))
        subject.model = plan.counts | {"weight_bytes": weight_bytes}
    return job.run


def _require_algorithm(plan: Any, algorithm: str | None) -> None:
    operators = (step.server.operator for step in plan.steps if step.server and step.server.operator)
    if algorithm and algorithm not in (known := {name: None for each in operators for name in each.algorithms}):
        way = f"Use {' or '.join(known)}" if known else "Leave it out"
        raise EmuError(f"No operator of {plan.name} has the algorithm {algorithm!r}. {way}.")
