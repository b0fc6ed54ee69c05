"""Takes a job through a model's layers: first a dry run, and then the real one."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.errors import EmuError, KernelFault, Unsupported
from emu.graph import checking, host
from emu.graph.layers import Layer, Role
from emu.graph.lowering import LoweredModel
from emu.graph.nodes import is_static, shaped_as
from emu.graph.passes.chains import CHAIN
from emu.graph.placement import WeightPlacer
from emu.graph.refusals import Refusal, refuse
from emu.graph.storage import Storage, restored
from emu.operators.adapters import Value
from emu.runtime.dry_run import DryRun
from emu.runtime.job import Job
from emu.runtime.memory import owner_of
from emu.runtime.recording import RecordingJob
from emu.runtime.stages import Guide, Setting, shapes_of
from emu.runtime.tiling import Tiling
from emu.values import dtypes
from emu.values.units import exact_bytes

Progress = Callable[[str, int, int], None]


class Schedule(NamedTuple):
    """How the layers are cut, and where their results go."""

    tiling: Tiling = Tiling()
    smc: bool = True
    output_region: str | None = None
    pad_weights: bool = True


class Observer:
    """Is told what a run does, for whoever makes a plan of it."""

    def start(self, placer: WeightPlacer) -> None:
        """The run begins. The placer will know the weights' gaps once it has ended."""

    def resident(self, job: Job, name: str, array: NDArray[Any]) -> None:
        """A weight or an input has been placed."""

    def call(self, job: Job, layer: Layer, operator: Any, args: Any, keywords: Any, result: Any) -> None:
        """A layer has called an operator."""

    def layer(self, job: Job, layer: Layer, inputs: list[Any], results: list[Any]) -> None:
        """A layer has run."""


class Execution:
    """The job frees a tensor's memory once nothing refers to it, so each value is dropped after its last reader."""

    def __init__(
        self,
        model: LoweredModel,
        job: Job,
        inputs: Mapping[str, NDArray[Any]],
        schedule: Schedule,
        settings: Mapping[Layer, Setting | None] | None = None,
        observer: Observer | None = None,
    ) -> None:
        self._model, self._job, self._schedule, self._observer = model, job, schedule, observer or Observer()
        self._is_real = not isinstance(job, DryRun)
        self.storage = model.storage.copy()
        self.inputs = {name: held_input(model, self.storage, name, each) for name, each in inputs.items()}
        if isinstance(job, RecordingJob):
            self.inputs = {name: job.copy_of(each) for name, each in self.inputs.items()}
        self.values: dict[str, Any] = self.inputs.copy()
        self._settings = settings or {}
        self._placer = WeightPlacer(job, schedule.pad_weights)
        self._observer.start(self._placer)
        self._results = {each.name for each in model.outputs.values() if isinstance(each, Value)}
        """The values whose bytes are an output's."""
        for layer in reversed(model.layers):
            if layer.role is Role.VIEW and layer.outputs[0].name in self._results:
                self._results.update(each.name for each in layer.varying[:1])

    def refusals(self) -> Iterator[Refusal]:
        """Makes the dry run. It goes on past a refusal, wherever inference tells the shapes that follow."""
        yield from (too_large := self._place_residents())
        for layer in [] if too_large else self._model.layers:
            try:
                if layer.role not in (Role.REFUSED, Role.HOST) and all(map(self._stand_in, layer.varying)):
                    self._run_layer(layer)
            except Exception as error:
                if not self._may_be_misled(layer):
                    if not isinstance(error, EmuError):
                        raise
                    yield Refusal.of(layer.node.kind, layer.name, error)
            self._drop_dead(layer)

    def _may_be_misled(self, layer: Layer) -> bool:
        """In a dry run zeros stand in for results, and mislead a layer that takes a shape or a bound from them."""
        computed = [i for i, x in enumerate(layer.inputs) if isinstance(x, Value) and x.name not in self.inputs]
        if not computed:
            return False
        is_sized = all(map(is_static, (*layer.varying, *layer.outputs)))
        return not (layer.role is Role.CHIP and is_sized and all(map(layer.takes_data_at, computed)))

    def _stand_in(self, value: Any) -> bool:
        """Makes zeros for a value that the dry run has not computed. False if its shape is unknown."""
        if value.name not in self.values and is_static(value) and self._is_held(value.dtype):
            dtype = self.storage.dtype(value.dtype)
            if math.prod(value.shape) * dtype.itemsize <= self._job.operand_free_bytes:
                self.values[value.name] = np.zeros(value.shape, dtype)
        return value.name in self.values

    def run(self, progress: Progress) -> dict[str, NDArray[Any]]:
        """Gives the outputs, in the model's dtypes."""
        layers = self._model.layers
        refuse(self._model.name, self._place_residents())
        for done, layer in enumerate(layers):
            progress("Running", done, len(layers))
            try:
                self._run_layer(layer)
            except KernelFault as fault:
                fault.message = f"In the layer {layer.name!r}: {fault.message}"
                raise
            except checking.LayerDiffers:
                raise
            except EmuError as error:
                refuse(self._model.name, [Refusal.of(layer.node.kind, layer.name, error)])
            self._drop_dead(layer)
        progress("Running", len(layers), len(layers))
        return outputs_of(self._model, self.inputs, self.values)

    def _place_residents(self) -> list[Refusal]:
        """The weights and the inputs are on the device from the start, and stay there."""
        job, residents = self._job, self._model.weights | self.inputs
        residents = {name: each for name, each in residents.items() if self._is_held(each.dtype)}
        nbytes = sum({id(each): each.nbytes for each in residents.values()}.values())
        if nbytes > job.operand_free_bytes:
            where = "DDR" if job.memory == "shared" else "L2 free on a core"
            reason = (
                f"Its weights and inputs need {exact_bytes(nbytes)}, and {job.chip.name} has "
                f"{exact_bytes(job.operand_free_bytes)} of {where}. Use a narrower dtype, or split the model."
            )
            return [Refusal("model", self._model.name, reason, True)]
        for name, each in residents.items():
            placed = job.input(each, name)
            if name in self._model.paddable:
                self._placer.offer(job.placement(placed))
            self._observer.resident(job, name, placed)
        return []

    def _is_held(self, dtype: np.dtype[Any]) -> bool:
        return dtype == np.bool_ or dtypes.name_of(self.storage.dtype(dtype)) in self._job.chip.dtypes

    def _run_layer(self, layer: Layer) -> None:
        inputs = [self._operand(layer, index) for index in range(len(layer.inputs))]
        if layer.role is Role.SHAPE:
            results = host.evaluate(layer.node, inputs, layer.outputs)
        elif layer.role is Role.VIEW:
            results = self._view(layer, inputs)
        else:
            results = self._stage(layer, inputs)
        if layer.handler:
            self._require_as_inferred(layer, results)
        if layer.role is Role.CHIP and self._is_real:
            if any(each.dtype == np.int64 for each in layer.outputs):
                checking.require_no_overflow(layer, self.values)
            if self._job.check and (layer.is_users or layer.kind == CHAIN):
                checking.check_meaning(layer, self.values, results)
        self._observer.layer(self._job, layer, inputs, results)
        self.values |= {output.name: each for output, each in zip(layer.outputs, results, strict=False)}

    def _operand(self, layer: Layer, index: int) -> Any:
        """As the chip holds it, or for the host in the model's dtype."""
        if not isinstance(value := layer.inputs[index], Value):
            return value
        if isinstance(array := self.values[value.name], list):
            return array
        if layer.handler:
            return self.storage.held(shaped_as(array, value), value.name, layer.takes_data_at(index))
        return (
            shaped_as(array, value) if layer.node.reads_only_shape else restored(shaped_as(array, value), value.dtype)
        )

    def _view(self, layer: Layer, inputs: list[Any]) -> list[Any]:
        assert layer.handler
        try:
            return layer.handler.run(self._job, inputs, layer.keywords)
        except (ValueError, IndexError, TypeError, AttributeError) as error:
            raise EmuError(f"It cannot take the shape {np.shape(inputs[0])}: {error}.") from None

    def _stage(self, layer: Layer, inputs: list[Any]) -> list[Any]:
        with self._job.stage(layer.name) as stage:
            if layer.handler:
                stage.guide = self._guide(layer)
                results = layer.handler.run(self._job, inputs, layer.keywords)
            else:
                results = [_packed(each) for each in host.evaluate(layer.node, inputs, layer.outputs)]
            data = [x for index, x in enumerate(inputs) if isinstance(x, np.ndarray) and layer.takes_data_at(index)]
            stage.facts = {
                "node": layer.node.kind,
                "fused": [node.name for node in layer.fused],
                **shapes_of(data, [y for y in results[: len(layer.outputs)] if isinstance(y, np.ndarray)]),
                "on_host": layer.role is Role.HOST,
            }
        return results

    def _guide(self, layer: Layer) -> Guide:
        assert layer.handler
        assert layer.handler.operator
        schedule, is_result = self._schedule, any(each.name in self._results for each in layer.outputs)
        return Guide(
            schedule.tiling,
            schedule.output_region == "smc" if is_result else schedule.smc,
            layer.handler.operator.name,
            functools.partial(self._after_call, layer) if self._is_real else None,
            self._settings.get(layer),
        )

    def _after_call(self, layer: Layer, *call: Any) -> None:
        if self._job.check and layer.kind != CHAIN:  # a chain has no reference but its nodes' meaning
            checking.check_call(layer, self._job.chip, *call)
        self._observer.call(self._job, layer, *call)

    def _require_as_inferred(self, layer: Layer, results: list[Any]) -> None:
        """Later layers have been made for what ONNX infers."""
        name = layer.handler.operator.name if layer.handler and layer.handler.operator else "emu"
        for index, output in enumerate(layer.outputs):
            result = results[index] if index < len(results) else None
            if not isinstance(result, np.ndarray):
                if output.name and output.name not in layer.last_reads:
                    raise Unsupported(
                        f"{name} does not give its output {index}, {output.name}. Export it without that."
                    )
                continue
            dtype_differs = output.dtype is not None and result.dtype not in (
                output.dtype,
                self.storage.dtype(output.dtype),
            )
            if dtype_differs or (is_static(output) and result.shape != output.shape):
                raise EmuError(
                    f"{name} gives {dtypes.name_of(result.dtype)} {result.shape} for {output.name}, but the model "
                    f"has {dtypes.name_of(np.dtype(output.dtype))} {output.shape}. Correct the operator or the model."
                )

    def _drop_dead(self, layer: Layer) -> None:
        for name in layer.last_reads:
            self.values.pop(name, None)


def held_input(model: LoweredModel, storage: Storage, name: str, array: NDArray[Any]) -> NDArray[Any]:
    """One that does not fit, or that a node takes as a scale or a size, is left to the layers that read it."""
    try:
        return storage.held(np.asarray(array, order="C"), name, name not in model.read_as_no_data)
    except Unsupported:
        return array


def outputs_of(model: LoweredModel, inputs: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    """In the model's dtypes. None shares its bytes with an input, a weight, a recording or another output."""
    taken = {id(owner_of(each)) for each in (*inputs.values(), *model.weights.values())}
    found = {}
    for name, output in model.outputs.items():
        assert output is not None
        array = values[output.name] if isinstance(output, Value) else output
        if isinstance(array, list):
            raise Unsupported(f"The output {name} is a sequence. Export the model with tensors as its outputs.")
        if isinstance(output, Value):
            array = restored(shaped_as(array, output), output.dtype)
        owner = owner_of(array)
        is_own = array is not output and array.flags.writeable and owner.flags.owndata and id(owner) not in taken
        taken.add(id(owner))
        found[name] = array if is_own else array.copy()
    return found


def _packed(result: Any) -> Any:
    """The host's result as an array of its own, which the job then places in DDR."""
    return np.array(result, order="C") if isinstance(result, np.ndarray) else result
