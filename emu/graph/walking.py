"""Takes a job through a plan's steps: first one that is only a dry run, and then the real one."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.errors import EmuError, KernelFault, Unsupported
from emu.graph import checking
from emu.graph.narrowing import held_as, narrowed
from emu.graph.nodes import is_static
from emu.graph.planning import ModelPlan
from emu.graph.refusals import Refusal, refuse
from emu.graph.steps import Layer
from emu.operators.adapters import Value
from emu.runtime.dry_run import DryRun
from emu.runtime.job import Job
from emu.runtime.memory import owner_of
from emu.runtime.stages import Guide
from emu.runtime.tiling import Tiling
from emu.values import dtypes
from emu.values.units import exact_bytes


class Placing(NamedTuple):
    """How the layers are cut, and where their results go."""

    tiling: Tiling
    smc: bool
    output_region: str | None


class ModelWalk:
    """The job gives a tensor's room back once nothing refers to it, so to drop each after its last read is the plan."""

    def __init__(self, plan: ModelPlan, job: Job, arrays: Mapping[str, NDArray[Any]], placing: Placing) -> None:
        self._plan, self._job, self._placing = plan, job, placing
        self._floats = plan.choices.dtype
        self._fed = {name: self._held(name, each) for name, each in arrays.items()}
        self._values = self._fed.copy()
        self._results = set(plan.outputs)
        """The values whose bytes are an output's."""
        for step in reversed(plan.steps):
            if step.server and not step.server.operator and step.outputs[0].name in self._results:
                self._results.add(step.node.inputs[0])

    def _held(self, name: str, array: NDArray[Any]) -> NDArray[Any]:
        """What does not fit is refused by the nodes that take it as data."""
        try:
            return narrowed(np.asarray(array, order="C"), self._floats, name)
        except Unsupported:
            return array

    def run_dry(self) -> Iterator[Refusal]:
        """Goes on past a refusal, wherever inference tells the shapes that follow."""
        assert isinstance(self._job, DryRun)
        yield from (too_large := self._place())
        for step in self._plan.steps:
            varying = [each for each in step.inputs if isinstance(each, Value)]
            try:
                self._require_dtypes(step)
            except EmuError as error:
                yield Refusal.of(step.node.kind, step.node.name, error)
            else:
                try:
                    if not (step.is_refused or too_large) and all(self._stands_in(each) for each in varying):
                        self._take(step)
                except Exception as error:
                    # Zeros stand in for results here, and mislead a node that takes a shape from them.
                    are_real = all(each.name in self._fed for each in varying)
                    if are_real or all(map(is_static, (*varying, *step.outputs))):
                        if not isinstance(error, EmuError):
                            raise
                        yield Refusal.of(step.node.kind, step.node.name, error)
            self._drop(step)

    def _stands_in(self, value: Any) -> bool:
        if value.name not in self._values and is_static(value) and self._holds(value.dtype):
            dtype = held_as(value.dtype, self._floats)
            if math.prod(value.shape) * dtype.itemsize <= self._job.operand_free_bytes:
                self._values[value.name] = np.zeros(value.shape, dtype)
        return value.name in self._values

    def run(self, progress: Callable[[str, int, int], None]) -> dict[str, NDArray[Any]]:
        """Gives the outputs, in the model's dtypes."""
        refuse(self._plan.name, self._place())
        for done, step in enumerate(self._plan.steps):
            progress("Running", done, len(self._plan.steps))
            try:
                self._take(step)
            except KernelFault as fault:
                fault.message = f"In the layer {step.node.name!r}: {fault.message}"
                raise
            except checking.LayerDiffers:
                raise
            except EmuError as error:
                refuse(self._plan.name, [Refusal.of(step.node.kind, step.node.name, error)])
            self._drop(step)
        progress("Running", len(self._plan.steps), len(self._plan.steps))
        return self._outputs()

    def _place(self) -> list[Refusal]:
        """The weights and the inputs are on the device from the start, and stay there."""
        job, resident = self._job, self._plan.weights | self._fed
        resident = {name: each for name, each in resident.items() if self._holds(each.dtype)}
        nbytes = sum({id(each): each.nbytes for each in resident.values()}.values())
        if nbytes > job.operand_free_bytes:
            where = "DDR" if job.memory == "shared" else "L2 free on a core"
            reason = (
                f"Its weights and inputs need {exact_bytes(nbytes)}, and {job.chip.name} has "
                f"{exact_bytes(job.operand_free_bytes)} of {where}. Use a narrower dtype, or split the model."
            )
            return [Refusal("model", self._plan.name, reason, True)]
        for name, each in resident.items():
            job.input(each, name)
        return []

    def _holds(self, dtype: np.dtype[Any]) -> bool:
        return dtype == np.bool_ or dtypes.name_of(held_as(dtype, self._floats)) in self._job.chip.dtypes

    def _require_dtypes(self, step: Layer) -> None:
        tensors = (each for each in (*step.inputs, *step.outputs) if each is not None and each.dtype is not None)
        lacking = {np.dtype(each.dtype): None for each in tensors if not self._holds(np.dtype(each.dtype))}
        if lacking and (step.server or step.is_refused):
            chip, names = self._job.chip, ("string" if each.kind == "O" else dtypes.name_of(each) for each in lacking)
            way = (
                "Convert its floats with dtype= (--dtype)"
                if all(d.kind == "f" for d in lacking)
                else "Export it in those"
            )
            raise Unsupported(
                f"{chip.name} does not support {', '.join(names)}. It has {', '.join(chip.dtypes)}. {way}."
            )

    def _take(self, step: Layer) -> None:
        node, job = step.node, self._job
        inputs: list[Any] = [self._values[each.name] if isinstance(each, Value) else each for each in step.inputs]
        if step.server is None:
            results = node.evaluate(inputs)
        else:
            for place, each in enumerate(step.inputs):
                if isinstance(each, Value):
                    inputs[place] = narrowed(inputs[place], self._floats, each.name, node.takes_data_at(place))
            results = (
                self._layer(step, operator.name, inputs)
                if (operator := step.server.operator)
                else self._view(step, inputs)
            )
            self._require_declared(step, results)
            if step.server.operator and not isinstance(job, DryRun):
                if any(each.dtype == np.int64 for each in step.outputs):
                    checking.require_no_overflow(step, self._values)
                if job.check and step.server.is_users:
                    checking.judge_meaning(step, self._values, results)
        self._values |= {output.name: each for output, each in zip(step.outputs, results, strict=False)}

    def _view(self, step: Layer, inputs: list[Any]) -> list[Any]:
        try:
            return self._call(step, inputs)
        except (ValueError, IndexError, TypeError) as error:
            raise EmuError(f"It cannot take the shape {inputs[0].shape}: {error}.") from None

    def _layer(self, step: Layer, op: str, inputs: list[Any]) -> list[Any]:
        job, placing = self._job, self._placing
        is_result = any(each.name in self._results for each in step.outputs)
        is_judged = job.check and not isinstance(job, DryRun)
        with job.stage(step.node.name) as stage:
            stage.facts = {"node": step.node.kind, "fused": [node.name for node in step.fused]}
            stage.guide = Guide(
                placing.tiling,
                placing.output_region == "smc" if is_result else placing.smc,
                op,
                functools.partial(checking.judge_call, step, job.chip) if is_judged else None,
            )
            return self._call(step, inputs)

    def _call(self, step: Layer, inputs: list[Any]) -> list[Any]:
        assert step.server
        found = step.server.adapter.run(self._job, *inputs, **step.keywords)
        return list(found) if isinstance(found, tuple | list) else [found]

    def _require_declared(self, step: Layer, results: list[Any]) -> None:
        """Later nodes have been planned for what ONNX infers."""
        name = step.server.operator.name if step.server and step.server.operator else "emu"
        for place, output in enumerate(step.outputs):
            result = results[place] if place < len(results) else None
            if not isinstance(result, np.ndarray):
                if output.name and output.name not in step.last_reads:
                    raise Unsupported(
                        f"{name} does not give its output {place}, {output.name}. Export it without that."
                    )
            elif (
                output.dtype is not None and result.dtype not in (output.dtype, held_as(output.dtype, self._floats))
            ) or (is_static(output) and result.shape != output.shape):
                raise EmuError(
                    f"{name} gives {dtypes.name_of(result.dtype)} {result.shape} for {output.name}, but the model "
                    f"has {dtypes.name_of(np.dtype(output.dtype))} {output.shape}. Correct the operator or the model."
                )

    def _drop(self, step: Layer) -> None:
        for name in step.last_reads:
            self._values.pop(name, None)

    def _outputs(self) -> dict[str, NDArray[Any]]:
        """None shares its bytes with an input, a weight or another."""
        taken = {id(owner_of(each)) for each in (*self._fed.values(), *self._plan.weights.values())}
        found = {}
        for name, output in self._plan.outputs.items():
            assert output is not None
            array = self._values[name] if isinstance(output, Value) else output
            is_own = array is not output and array.flags.writeable and id(owner_of(array)) not in taken
            taken.add(id(owner_of(array)))
            found[name] = array.astype(array.dtype if output.dtype is None else output.dtype, copy=not is_own)
        return found
