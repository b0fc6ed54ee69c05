"""A model on a device: what the user asks for, the dry run that shows it to fit, and the run itself."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from numpy.typing import NDArray

from emu.compiler.pointers import host_address
from emu.errors import EmuError
from emu.graph import passes
from emu.graph.execution import Execution, Observer, Progress, Schedule, held_input, outputs_of
from emu.graph.handlers import users_operators
from emu.graph.inputs import accept
from emu.graph.layers import Layer, Role
from emu.graph.loading import load
from emu.graph.lowering import Choices, LoweredModel, lower
from emu.graph.refusals import Refusal, refuse
from emu.graph.replay import RecordedModel, ReplayJudge, may_be_recorded
from emu.graph.storage import Storage
from emu.runtime import precompile
from emu.runtime.device import Device
from emu.runtime.dry_run import DryRun
from emu.runtime.job import Job
from emu.runtime.options import Options
from emu.runtime.recording import RecordingJob, Replay
from emu.runtime.run import Run, Subject
from emu.runtime.stages import Setting
from emu.runtime.tiling import Tiling
from emu.values import dtypes

_USAGE = "It takes a device, a model and its inputs by name, as in run_model(dev, path, {'x': array})."


@dataclass(frozen=True)
class Request:
    """The keywords of `run_model`, which its docstring describes."""

    device: Device
    core_mask: int | None = None
    memory: str = "shared"
    check: bool = False
    background_gbps: float = 0.0
    tiling: Tiling | None = None
    output_region: str | None = None
    dtype: Any = None
    operators: Any = ()
    smc: bool = True
    fold_norms: bool = True
    fold_activations: bool = True
    no_fuse: str | Collection[str] = ()
    pad_weights: bool = True
    host_fallback: bool = False
    progress: Progress | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.device, Device):
            raise EmuError(_USAGE)
        if not isinstance(self.tiling, Tiling | None):
            raise EmuError(f"tiling must be an emu.Tiling, as in emu.Tiling(tile_bytes=65536), not {self.tiling!r}.")
        if self.output_region not in (None, "ddr", "smc"):
            raise EmuError(f"Unknown region {self.output_region!r}. Use ddr or smc.")
        self.options().mask_on(self.device.chip)

    @property
    def switched_off(self) -> frozenset[str]:
        folds = {"norms": self.fold_norms, "activations": self.fold_activations}
        return passes.named(self.no_fuse) | {name for name, is_on in folds.items() if not is_on}

    def options(self) -> Options:
        return Options(self.core_mask, self.memory, self.check, self.background_gbps)

    def schedule(self) -> Schedule:
        return Schedule(self.tiling or Tiling(), bool(self.smc), self.output_region, bool(self.pad_weights))

    def choices(self) -> Choices:
        floats = None if self.dtype is None else self.device.chip.require(self.dtype)
        if floats is not None and floats.kind != "f":
            raise EmuError(
                f"dtype is {dtypes.name_of(floats)}, and a model is not quantised here. "
                "Name a float dtype, or quantise the model with onnxruntime.quantization."
            )
        return Choices(users_operators(self.operators), self.switched_off, floats, bool(self.host_fallback))


@dataclass(frozen=True)
class Deployment:
    """A model that is lowered for a device and its inputs, and is known to fit."""

    request: Request
    model: LoweredModel
    inputs: dict[str, NDArray[Any]]
    settings: Mapping[Layer, Setting | None] = field(default_factory=dict)
    """From a plan."""

    @classmethod
    def of(cls, request: Request, source: Any, inputs: Mapping[str, Any] | None) -> Deployment:
        """Raises with all that stands in the model's way."""
        if not isinstance(inputs, Mapping | None):
            raise EmuError(_USAGE)
        chip, choices, graph = request.device.chip, request.choices(), load(source)
        arrays, refusals = accept(graph, inputs or {})
        found = cls(request, lower(graph, arrays, chip, choices), arrays)
        _require_algorithm(found.model, request.schedule().tiling.algorithm)
        while choices.host_fallback and (refused := found._refused_by_operators()):
            choices = choices._replace(sent_to_host=(*choices.sent_to_host, *refused))
            found = replace(found, model=lower(graph, arrays, chip, choices))
        found._dry_run(refusals)
        return found

    def _refused_by_operators(self) -> list[Refusal]:
        """The nodes that an operator refuses only once it is called. A tiling that does not fit is no such cause."""
        if self.model.dry_runs:
            return []
        on_chip = {(layer.node.kind, layer.name) for layer in self.model.layers if layer.role is Role.CHIP}
        on_chip -= {each[:2] for each in self.model.choices.sent_to_host}
        with DryRun(self.request.device, Options()) as job:
            execution = Execution(self.model, job, self.inputs, Schedule())
            return [each for each in execution.refusals() if each[:2] in on_chip]

    def _dry_run(self, refusals: list[Refusal]) -> None:
        model, options, schedule = self.model, self.request.options(), self.request.schedule()
        if refusals or (options, schedule) not in model.dry_runs:
            precompile.start()  # the dry run compiles too, on one host core
            with DryRun(self.request.device, options) as job:
                execution = Execution(model, job, self.inputs, schedule)
                refuse(model.name, [*refusals, *model.refusals, *execution.refusals()])
            precompile.kernels(job.kernels, job.check, self.request.progress)
            model.dry_runs.add((options, schedule))

    def described_inputs(self) -> dict[str, Any]:
        return {name: {"shape": list(x.shape), "dtype": dtypes.name_of(x.dtype)} for name, x in self.inputs.items()}

    def run(self, observer: Observer | None = None) -> Run:
        """From the recording of an earlier run, if there is one."""
        request, model = self.request, self.model
        key = request.options(), request.schedule()
        if observer or not self._may_be_recorded() or model.recorded.get(key, True) is None:
            with Job(request.device, request.options()) as job:
                execution = Execution(model, job, self.inputs, request.schedule(), self.settings, observer)
                self._describe(job.subject, execution.run(self._progress), execution.storage)
            return job.run
        recorded = model.recorded.pop(key, None)  # while it runs, no other thread may use its memory
        run = recorded and self._replay(recorded)
        if run is None:
            run, recorded = self._record()
        model.recorded = {key: recorded}
        return run

    @property
    def _progress(self) -> Progress:
        return self.request.progress or (lambda *_: None)

    def _may_be_recorded(self) -> bool:
        """A recording has copies of the inputs and the outputs, so none of those may lie in the device's memory."""
        request, memory = self.request, self.request.device.memory
        if request.check or request.device.poison or request.memory != "shared" or request.output_region == "smc":
            return False
        if any(memory.region_of(each) or memory.locate(host_address(each)) for each in self.inputs.values()):
            return False
        return not self.settings and may_be_recorded(self.model)

    def _record(self) -> tuple[Run, RecordedModel | None]:
        with RecordingJob(self.request.device, self.request.options()) as job:
            judge = ReplayJudge(self.model, job)
            execution = Execution(self.model, job, self.inputs, self.request.schedule(), observer=judge)
            outputs = execution.run(self._progress)
            recorded = RecordedModel(job.recording(), execution.inputs, execution.values, judge.checks)
            self._describe(job.subject, outputs, execution.storage)
        return job.run, recorded if judge.is_repeatable else None

    def _replay(self, recorded: RecordedModel) -> Run | None:
        """None if these inputs make the run fail. A new one then says in which layer."""
        model, storage, phases = self.model, self.model.storage.copy(), recorded.recording.phases
        for name, target in recorded.inputs.items():
            held = held_input(model, storage, name, self.inputs[name])
            if held.dtype != target.dtype:
                return None
            target[...] = held
        try:
            for operator, args, keywords in recorded.checks:
                with DryRun(self.request.device, recorded.recording.options) as dry_run:
                    operator(dry_run, *args, **keywords)
            with Replay(self.request.device, recorded.recording) as job:
                for done, phase in enumerate(phases):
                    self._progress("Running", done, len(phases))
                    job.repeat(phase)
                self._progress("Running", len(phases), len(phases))
                self._describe(job.subject, outputs_of(model, recorded.inputs, recorded.values), storage)
        except EmuError:
            return None
        return job.run

    def _describe(self, subject: Subject, outputs: dict[str, NDArray[Any]], storage: Storage) -> None:
        model = self.model
        subject.output, subject.op, subject.inputs = outputs, model.name, self.described_inputs()
        subject.dtype = None if model.choices.dtype is None else dtypes.name_of(model.choices.dtype)
        subject.warnings += [*model.warnings, *storage.warnings()]
        weight_bytes = sum(each.nbytes for each in model.weights.values())
        subject.useful_bytes = weight_bytes + sum(each.nbytes for each in (*self.inputs.values(), *outputs.values()))
        subject.model = model.counts | {"weight_bytes": weight_bytes}


def _require_algorithm(model: LoweredModel, algorithm: str | None) -> None:
    operators = (layer.handler.operator for layer in model.layers if layer.handler and layer.handler.operator)
    if algorithm and algorithm not in (known := {name: None for each in operators for name in each.algorithms}):
        way = f"Use {' or '.join(known)}" if known else "Leave it out"
        raise EmuError(f"No operator of {model.name} has the algorithm {algorithm!r}. {way}.")
