"""`emu.run_model`"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from emu.errors import EmuError
from emu.graph import passes
from emu.graph.execution import Execution, Observer, Progress, Schedule
from emu.graph.handlers import users_operators
from emu.graph.inputs import accept
from emu.graph.layers import Role
from emu.graph.loading import load
from emu.graph.lowering import Choices, LoweredModel, lower
from emu.graph.refusals import Refusal, refuse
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
    no_fuse: str | Iterable[str] = (),
    host_fallback: bool = False,
    progress: Progress | None = None,
) -> Run:
    """Runs an ONNX model, a path or a ModelProto, as the stages of one job. `run.output` has its outputs by name.

    `tiling` is for every layer, and `dtype` for all floats. `operators` serve nodes ahead of the installed ones, and
    with `host_fallback` the host runs those that nothing serves. `no_fuse` names fusions to switch off. With `check`,
    the first layer that differs from its reference raises. `progress` is told what is going on, how many are done,
    and of how many.
    """
    options = Options(core_mask, memory, check, background_gbps)
    schedule = checked_schedule(tiling, smc, output_region)
    choices = checked_choices(device, operators, dtype, fold_norms, fold_activations, no_fuse, host_fallback)
    return Deployment.of(device, model, inputs, options, choices, schedule, progress).run()


def checked_schedule(tiling: Tiling | None, smc: bool, output_region: str | None) -> Schedule:
    if not isinstance(tiling, Tiling | None):
        raise EmuError(f"tiling must be an emu.Tiling, as in emu.Tiling(tile_bytes=65536), not {tiling!r}.")
    if output_region not in (None, "ddr", "smc"):
        raise EmuError(f"Unknown region {output_region!r}. Use ddr or smc.")
    return Schedule(tiling or Tiling(), bool(smc), output_region)


def checked_choices(
    device: Device,
    operators: Any,
    dtype: Any,
    fold_norms: bool,
    fold_activations: bool,
    no_fuse: str | Iterable[str],
    host_fallback: bool,
) -> Choices:
    if not isinstance(device, Device):
        raise EmuError(_USAGE)
    floats = None if dtype is None else device.chip.require(dtype)
    if floats is not None and floats.kind != "f":
        raise EmuError(
            f"dtype is {dtypes.name_of(floats)}, and a model is not quantised here. "
            "Name a float dtype, or quantise the model with onnxruntime.quantization."
        )
    switched_off = passes.named(no_fuse)
    switched_off |= {name for name, on in (("norms", fold_norms), ("activations", fold_activations)) if not on}
    return Choices(users_operators(operators), switched_off, floats, bool(host_fallback))


_USAGE = "It takes a device, a model and its inputs by name, as in run_model(dev, path, {'x': array})."


@dataclass(frozen=True)
class Deployment:
    """A model that is lowered for a device and its inputs, and is known to fit."""

    device: Device
    model: LoweredModel
    inputs: dict[str, NDArray[Any]]
    options: Options
    schedule: Schedule
    progress: Progress | None

    @classmethod
    def of(
        cls,
        device: Device,
        source: Any,
        inputs: Mapping[str, Any] | None,
        options: Options,
        choices: Choices,
        schedule: Schedule,
        progress: Progress | None,
    ) -> Deployment:
        """Raises with all that stands in the model's way."""
        if not isinstance(inputs, Mapping | None):
            raise EmuError(_USAGE)
        graph = load(source)
        arrays, refusals = accept(graph, inputs or {})
        found = cls(device, lower(graph, arrays, device.chip, choices), arrays, options, schedule, progress)
        _require_algorithm(found.model, schedule.tiling.algorithm)
        while choices.host_fallback and (refused := found._refused_by_operators()):
            choices = choices._replace(sent_to_host=(*choices.sent_to_host, *refused))
            found = replace(found, model=lower(graph, arrays, device.chip, choices))
        found._dry_run(refusals)
        return found

    def _refused_by_operators(self) -> list[Refusal]:
        """The nodes that an operator refuses only once it is called. A tiling that does not fit is no such cause."""
        if self.model.dry_runs:
            return []
        on_chip = {(layer.node.kind, layer.name) for layer in self.model.layers if layer.role is Role.CHIP}
        on_chip -= {each[:2] for each in self.model.choices.sent_to_host}
        with DryRun(self.device, Options()) as job:
            execution = Execution(self.model, job, self.inputs, Schedule(Tiling(), True, None))
            return [each for each in execution.refusals() if each[:2] in on_chip]

    def _dry_run(self, refusals: list[Refusal]) -> None:
        model, key = self.model, (self.options, self.schedule[:3])
        if refusals or key not in model.dry_runs:
            precompile.start()  # the dry run compiles too, on one host core
            with DryRun(self.device, self.options) as job:
                execution = Execution(model, job, self.inputs, self.schedule)
                refuse(model.name, [*refusals, *model.refusals, *execution.refusals()])
            precompile.kernels(job.kernels, job.check, self.progress)
            model.dry_runs.add(key)

    def run(self, observer: Observer | None = None) -> Run:
        model = self.model
        with Job(self.device, self.options) as job:
            execution, subject = Execution(model, job, self.inputs, self.schedule, observer), job.subject
            subject.output = execution.run(self.progress or (lambda *_: None))
            subject.op = model.name
            subject.inputs = {
                name: {"shape": list(x.shape), "dtype": dtypes.name_of(x.dtype)} for name, x in self.inputs.items()
            }
            subject.dtype = None if model.choices.dtype is None else dtypes.name_of(model.choices.dtype)
            subject.warnings += [*model.warnings, *execution.storage.warnings()]
            weight_bytes = sum(each.nbytes for each in model.weights.values())
            ends = *self.inputs.values(), *subject.output.values()
            subject.useful_bytes = weight_bytes + sum(each.nbytes for each in ends)
            subject.model = model.counts | {"weight_bytes": weight_bytes}
        return job.run


def _require_algorithm(model: LoweredModel, algorithm: str | None) -> None:
    operators = (layer.handler.operator for layer in model.layers if layer.handler and layer.handler.operator)
    if algorithm and algorithm not in (known := {name: None for each in operators for name in each.algorithms}):
        way = f"Use {' or '.join(known)}" if known else "Leave it out"
        raise EmuError(f"No operator of {model.name} has the algorithm {algorithm!r}. {way}.")
