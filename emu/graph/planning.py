"""Between a deployment and its plan: writes a run down as a plan, and holds a plan against the model that it is for."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.chips import Chip
from emu.errors import EmuError
from emu.graph.deployment import Deployment, Request
from emu.graph.execution import Observer
from emu.graph.layers import Layer
from emu.graph.nodes import is_static
from emu.graph.placement import WeightPlacer
from emu.graph.plan import VERSION, Identity, LayerPlan, Plan, PlanOptions, TensorPlan
from emu.log.events import Placement
from emu.operators.adapters import Value
from emu.runtime.job import Job
from emu.runtime.run import Run
from emu.runtime.tiling import Tiling
from emu.values import dtypes
from emu.values.display import printable
from emu.values.version import __version__


class Recorder(Observer):
    """Notes where each tensor lies, and during which layers."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment, model = deployment, deployment.model
        self._outputs = {each.name for each in model.outputs.values() if isinstance(each, Value)}
        self._weight_names = {id(array): name for name, array in model.weights.items()}
        self._layers: list[Layer] = []
        self._operand_names: list[list[str]] = []
        self._tensors: dict[str, tuple[Placement, TensorPlan]] = {}
        self._owners: dict[str, str] = {}
        """By value, the tensor that holds its bytes."""
        self._knobs: dict[tuple[Layer, str], Any] = {}

    def start(self, placer: WeightPlacer) -> None:
        self._placer = placer

    def resident(self, job: Job, name: str, array: NDArray[Any]) -> None:
        self._note(job, name, array, "input" if name in self._deployment.inputs else "weight")

    def call(self, job: Job, layer: Layer, operator: Any, args: Any, keywords: Any, result: Any) -> None:
        self._knobs[layer, operator.name] = operator.knobs

    def layer(self, job: Job, layer: Layer, inputs: list[Any], results: list[Any]) -> None:
        names = [
            self._owners.get(each.name, each.name) if isinstance(each, Value) else self._weight_names.get(id(each))
            for each in layer.inputs
        ]
        if layer.is_stage:
            self._operand_names.append([name for name in names if name])
            self._layers.append(layer)
        for name in names:
            if name in self._tensors:
                tensor = self._tensors[name][1]
                tensor.lifetime = tensor.lifetime[0], max(len(self._layers) - 1, 0)
        for output, result in zip(layer.outputs, results, strict=False):
            sources = (name for name, x in zip(names, inputs, strict=True) if np.may_share_memory(x, result))
            if isinstance(result, np.ndarray) and output.name:
                if source := next(sources, None):
                    self._owners[output.name] = source
                elif layer.handler:
                    self._note(job, output.name, result, "intermediate")

    def _note(self, job: Job, name: str, array: NDArray[Any], role: Any) -> None:
        placement, now = job.placement(array), max(len(self._layers) - 1, 0)
        tensor = TensorPlan(
            name=name,
            role=role,
            dtype=dtypes.name_of(array.dtype),
            shape=list(array.shape),
            region=placement.region,
            address=placement.address,
            size_bytes=array.nbytes,
            lifetime=(now, now),
        )
        self._tensors[name] = placement, tensor

    def tensors(self) -> list[TensorPlan]:
        outputs, found = {self._owners.get(name, name) for name in self._outputs}, []
        for name, (placement, tensor) in self._tensors.items():
            tensor = tensor.model_copy()
            if tensor.role == "intermediate" and name in outputs:
                tensor.role = "output"
            if tensor.role != "intermediate":
                tensor.lifetime = tensor.lifetime[0], max(len(self._layers) - 1, 0)
            if placement.region == "ddr":
                tensor.address = int(self._placer.moved(placement.address))
            tensor.piece_bytes, tensor.gap_bytes = self._placer.padded.get(placement, (None, None))
            found.append(tensor)
        return found

    def plan(self, run: Run) -> Plan:
        """Of the run that it has watched, with no layer marked as tuned."""
        layers = []
        for layer, inputs, stage in zip(self._layers, self._operand_names, run.report.stages, strict=True):
            parameters, knobs = stage["parameters"] or {}, self._knobs.get((layer, stage["op"]), ())
            copied = ("name", "node", "fused", "on_host", "input_shapes", "output_shapes", "core_mask", "tiling")
            layers.append(
                LayerPlan(
                    **{key: stage[key] for key in copied},
                    kernel=stage["op"],
                    inputs=inputs,
                    outputs=[each.name for each in layer.outputs],
                    parameters={name: value for name, value in parameters.items() if name not in knobs},
                    knobs={name: parameters[name] for name in knobs},
                    tuned=False,
                    cycles=stage["cycles"],
                    default_cycles=stage["cycles"],
                )
            )
        request, model = self._deployment.request, self._deployment.model
        return Plan(
            version=VERSION,
            emu_version=__version__,
            model=Identity(name=model.name, digest=model.digest),
            chip=Identity(name=request.device.chip.name, digest=request.device.chip.digest),
            inputs=run.report.inputs or {},
            operators=_operator_names(request),
            options=options_of(replace(request, core_mask=run.report.core_mask)),
            complete=False,
            cycles=run.report.cycles,
            default_cycles=run.report.cycles,
            layers=layers,
            tensors=self.tensors(),
        )


def options_of(request: Request) -> PlanOptions:
    options = {name: getattr(request, name) for name in PlanOptions.model_fields}
    dtype = None if request.dtype is None else dtypes.name_of(dtypes.parse(request.dtype))
    return PlanOptions.model_validate(options | {"dtype": dtype, "no_fuse": sorted(request.switched_off)})


def with_options_of(plan: Plan, request: Request) -> Request:
    """The options that the user has left alone become the plan's. Any others must be the plan's already."""
    _require_chip(plan, request.device.chip)
    if request.tiling not in (None, Tiling()):
        raise EmuError("A plan sets each layer's tiling. Give either the plan or a tiling, or edit the plan's file.")
    given, unset = options_of(request), options_of(Request(request.device))
    for name, planned in plan.options:
        if getattr(given, name) not in (getattr(unset, name), planned):
            shown = (hex(x) if name == "core_mask" and x else repr(x) for x in (planned, getattr(given, name)))
            _refuse(f"It has {name}={next(shown)}, and this run {next(shown)}")
    if (names := _operator_names(request)) != plan.operators:
        planned, own = (", ".join(each) or "none" for each in (plan.operators, names))
        _refuse(f"Of the user's own operators it has {planned}, and this run {own}")
    return replace(request, **dict(plan.options))


def following(plan: Plan, deployment: Deployment) -> Deployment:
    """The deployment with the plan's setting for each layer. It refuses a plan for another model."""
    _require_model(plan, deployment)
    layers = deployment.model.stages
    settings = {layer: each.setting() for layer, each in zip(layers, plan.layers, strict=True)}
    for layer, each in zip(layers, plan.layers, strict=True):
        operator = layer.handler and layer.handler.operator
        if operator and operator.name == each.kernel and (unknown := each.knobs.keys() - operator.knobs.keys()):
            _refuse(f"Its layer {each.name} has the knob {min(unknown)}, which {operator.name} lacks")
    return replace(deployment, settings=settings)


def warnings_about(plan: Plan, run: Run, tensors: list[TensorPlan]) -> list[str]:
    """Where a run with the plan has not gone as the plan says."""
    found = []
    if not plan.complete:
        untuned = sum(not layer.tuned for layer in plan.layers)
        found.append(f"The plan's tuning was interrupted, and {untuned:,} layers are not tuned. Tune again to go on.")
    for layer, stage in zip(plan.layers, run.report.stages, strict=True):
        if layer.kernel != stage["op"]:
            found.append(f"The plan has the kernel {layer.kernel} for {layer.name}, but {stage['op']} serves it.")
    if plan.cycles is not None:
        pairs = itertools.zip_longest(plan.tensors, tensors)
        if other := next((planned or real for planned, real in pairs if planned != real), None):
            found.append(
                f"The tensor {other.name} does not lie where the plan says. The plan's tensors are a record of its "
                "layers' run, and are not read. Tune again to bring them up to date."
            )
    return list(map(printable, found))


def _operator_names(request: Request) -> list[str]:
    return sorted(f"{kind}={each.name}" if kind else each.name for kind, each in request.choices().operators)


def _require_chip(plan: Plan, chip: Chip) -> None:
    if plan.chip.name != chip.name:
        _refuse(f"It is for the chip {plan.chip.name}, and this run is on {chip.name}")
    if plan.chip.digest != chip.digest:
        _refuse(
            f"It is for other figures of the chip {chip.name}: their digest is {plan.chip.digest}, not {chip.digest}"
        )


def _require_model(plan: Plan, deployment: Deployment) -> None:
    model, inputs = deployment.model, deployment.described_inputs()
    other = f"It is for the model {plan.model.name}"
    if inputs.keys() != plan.inputs.keys():
        _refuse(f"{other}, whose inputs are {', '.join(plan.inputs)}; here they are {', '.join(inputs)}")
    for name, own in inputs.items():
        if (planned := plan.inputs[name]) != own:
            words = [f"{each.get('dtype')} of the shape {each.get('shape')}" for each in (planned, own)]
            _refuse(f"{other} with the input {name} as {words[0]}; here that is {words[1]}")
    for index, (planned_layer, layer) in enumerate(zip(plan.layers, model.stages, strict=False)):
        names = [
            f"{name} ({node})"
            for name, node in ((planned_layer.name, planned_layer.node), (layer.name, layer.node.kind))
        ]
        if names[0] != names[1]:
            _refuse(f"{other}, whose layer {index} is {names[0]}; here that is {names[1]}")
        data = [x for position, x in enumerate(layer.inputs) if x is not None and layer.takes_data_at(position)]
        shapes = [list(x.shape or ()) for x in data]
        if all(map(is_static, data)) and shapes != planned_layer.input_shapes:
            _refuse(f"{other}, whose layer {names[0]} reads the shapes {planned_layer.input_shapes}; here {shapes}")
    if len(plan.layers) != len(model.stages):
        _refuse(f"{other}, which has {len(plan.layers):,} layers; this one has {len(model.stages):,}")
    if plan.model.digest != model.digest:
        _refuse(f"{other}, whose nodes differ from those of {model.name} in their attributes or their connections")


def _refuse(difference: str) -> None:
    raise EmuError(
        f"The plan does not suit this run. {printable(difference)}. Use what it was made for, or tune again."
    )
