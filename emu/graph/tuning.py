"""`emu.tune_model`: searches the tiling and the knobs of each distinct layer once."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.chips import Chip
from emu.errors import EmuError
from emu.explore.executor import open_executor, run_all
from emu.explore.grid import Choices
from emu.explore.knobs import KnobSearch
from emu.explore.search import RunCounter
from emu.explore.study import Bench, Study, WrongOutput
from emu.explore.tune import choose
from emu.files.claims import protecting_inputs
from emu.files.output import check_path
from emu.graph import planning
from emu.graph.deployment import Deployment, Request
from emu.graph.execution import Progress
from emu.graph.layers import Layer
from emu.graph.placement import WeightPlacer
from emu.graph.plan import LayerPlan, Plan
from emu.operators.calling import arrays_in
from emu.operators.compare import mismatch
from emu.operators.declare import Operator
from emu.runtime.device import Device
from emu.runtime.job import Job
from emu.runtime.memory import owner_of
from emu.runtime.options import Options
from emu.runtime.options import Request as CallRequest
from emu.runtime.run import Run
from emu.runtime.tiling import Tiling

_WORK = 4e8
"""Of one layer's search, in the units of `explore.search`: about a hundred runs."""
_TOLERANCE = 1e-3
"""Of the largest value. Another tiling adds in another order."""

Found = dict[str, Any] | None
"""A layer's best tiling and knobs, as its plan has them. None if nothing beats its defaults."""


def tune_model(
    device: Device,
    model: Any,
    inputs: Mapping[str, Any] | None = None,
    *,
    file: str | os.PathLike[str] | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> Plan:
    """Finds the quickest tiling and knobs for each layer, and returns the plan. `options` are those of `run_model`.

    The searches run in this process, on `executor`, or on the Dask cluster at the address `scheduler`. With `file`, the
    plan is saved there after each search, and what that file already has for this model is not searched again.
    After Ctrl-C it returns the plan so far, with a warning.
    """
    if executor is not None and (scheduler is not None or not isinstance(executor, Executor)):
        raise EmuError("Give either executor=, a concurrent.futures.Executor, or scheduler=, a Dask address.")
    if unknown := options.keys() - {each.name for each in fields(Request)}:
        raise EmuError(f"tune_model has no option {min(unknown)}. It takes those of run_model, but for plan.")
    request = Request(device, **options)
    if request.tiling not in (None, Tiling()):
        raise EmuError("Tuning chooses each layer's tiling. Leave the tiling out.")
    if file is not None:
        check_path(file)
    tuner = _Tuner(Deployment.of(request, model, inputs), file)
    with contextlib.nullcontext(executor) if executor else open_executor(scheduler) as pool:
        try:
            tuner.search(pool, request.progress or (lambda *_: None))
        except KeyboardInterrupt:
            warnings.warn("The tuning was interrupted. The plan has what it had found.", stacklevel=2)
    return tuner.finish()


@dataclass
class _Call:
    """An operator's call as a layer makes it, with where its tensors lie."""

    operator: Operator
    args: tuple[Any, ...]
    keywords: dict[str, Any]
    in_smc: list[NDArray[Any]]
    weights: list[NDArray[Any]]
    """Those that the planner may pad."""
    output_region: str | None
    layers: list[int] = field(default_factory=list)
    """The indices of all layers that make such a call."""


class _Collector(planning.Recorder):
    """Keeps one copy of each distinct call, since to keep a tensor itself would keep its memory taken."""

    def __init__(self, deployment: Deployment) -> None:
        super().__init__(deployment)
        self._paddable = {id(owner_of(each)) for each in deployment.model.paddable.values()}
        self._constants = {id(owner_of(each)) for each in deployment.model.weights.values()}
        self.calls: dict[str, _Call] = {}
        self.keys: dict[tuple[Layer, str], str] = {}
        """By layer and operator, the key of the first call."""

    def call(self, job: Job, layer: Layer, operator: Any, args: Any, keywords: Any, result: Any) -> None:
        super().call(job, layer, operator, args, keywords, result)
        if (layer, operator.name) in self.keys:
            return

        def in_smc(array: NDArray[Any]) -> bool:
            return self._deployment.request.device.memory.region_of(array) == "smc"

        call = _Call(operator, (), {}, [], [], "smc" if in_smc(arrays_in(result)[0]) else None)
        forms: list[Any] = [id(operator.function), call.output_region]

        def kept(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return type(value)(map(kept, value))
            if not isinstance(value, np.ndarray):
                forms.append(value)
                return value
            is_in_smc, is_paddable = in_smc(value), id(owner_of(value)) in self._paddable
            forms.append((value.shape, value.dtype, is_in_smc, is_paddable))
            array = value if id(owner_of(value)) in self._constants else value.copy()
            if is_in_smc:
                call.in_smc.append(array)
            if is_paddable:
                call.weights.append(array)
            return array

        call.args, call.keywords = kept(args), {name: kept(value) for name, value in keywords.items()}
        self.keys[layer, operator.name] = key = repr((forms, list(keywords)))
        self.calls.setdefault(key, call)


class _Tuner:
    def __init__(self, deployment: Deployment, file: str | os.PathLike[str] | None) -> None:
        self._file = file
        self._deployment = replace(deployment, request=replace(deployment.request, check=False))
        collector = _Collector(self._deployment)
        self._default = collector.plan(self._deployment.run(collector))
        self._plan = self._default.model_copy(deep=True)
        self._resume()
        for index, (layer, planned) in enumerate(zip(deployment.model.stages, self._plan.layers, strict=True)):
            if planned.tiling is None or planned.kernel is None:
                planned.tuned = True
            elif not planned.tuned:
                collector.calls[collector.keys[layer, planned.kernel]].layers.append(index)
        costliest_first = sorted(collector.calls.values(), key=lambda call: -self._cycles_of(call))
        self._calls = [call for call in costliest_first if call.layers]

    def _cycles_of(self, call: _Call) -> int:
        return sum(self._default.layers[index].default_cycles for index in call.layers)

    def _resume(self) -> None:
        """A file that holds anything but a plan for this very run is replaced, as any output is."""
        if self._file is None or not os.path.isfile(self._file):
            return
        with contextlib.suppress(EmuError), protecting_inputs():  # apart from the command's, which also writes it
            earlier = Plan.load(self._file)
            same = ("emu_version", "chip", "operators", "options")
            if all(getattr(earlier, key) == getattr(self._default, key) for key in same):
                planning.following(earlier, self._deployment)
                for layer, old in zip(self._plan.layers, earlier.layers, strict=True):
                    if old.tuned:
                        layer.tiling, layer.knobs, layer.core_mask = old.tiling, old.knobs, old.core_mask
                        layer.tuned = True

    def search(self, executor: Executor, progress: Progress) -> None:
        request = self._deployment.request
        options = replace(request.options(), core_mask=self._default.options.core_mask)
        shared = _Searches(request.device.chip, options, bool(request.pad_weights), self._calls)
        progress("Tuning", 0, len(self._calls))
        with contextlib.closing(run_all(executor, _Searches.best, shared, range(len(self._calls)))) as finished:
            for done, (position, found) in enumerate(finished, 1):
                for index in self._calls[position].layers:
                    changes = (found or {}) | {"tuned": True, "cycles": None}
                    self._plan.layers[index] = self._plan.layers[index].model_copy(update=changes)
                self._plan.cycles = None
                self._save(self._plan)
                progress("Tuning", done, len(self._calls))

    def finish(self) -> Plan:
        """Runs the whole model, where a layer keeps its new setting only if that is quicker there too."""
        plan = self._measured(self._plan)
        if any(map(_is_slower, plan.layers)):
            pairs = zip(plan.layers, self._default.layers, strict=True)
            plan.layers = [old.model_copy(update={"tuned": True}) if _is_slower(new) else new for new, old in pairs]
            plan = self._measured(plan)
        self._save(plan)
        return plan

    def _measured(self, plan: Plan) -> Plan:
        deployment = planning.following(plan, self._deployment)
        recorder = planning.Recorder(deployment)
        measured = recorder.plan(deployment.run(recorder))
        for layer, asked in zip(measured.layers, plan.layers, strict=True):
            layer.tuned, layer.default_cycles = asked.tuned, asked.default_cycles
        measured.default_cycles, measured.complete = plan.default_cycles, all(layer.tuned for layer in plan.layers)
        return measured

    def _save(self, plan: Plan) -> None:
        if self._file is not None:
            plan.save(self._file)


def _is_slower(layer: LayerPlan) -> bool:
    return layer.tuned and (layer.cycles or 0) > layer.default_cycles


@dataclass
class _Searches:
    """All that a worker needs."""

    chip: Chip
    options: Options
    pads_weights: bool
    calls: list[_Call]

    def best(self, index: int) -> Found:
        call, mask = self.calls[index], self.options.core_mask or 0
        bench = _LayerBench(self, call)
        search = KnobSearch(bench, mask, Choices.of(call.operator), {}, RunCounter())
        search.explore(_WORK)
        default = search.default()
        if default is None or (best := choose(search.trials, default)).report.cycles >= default.report.cycles:
            return None
        runs = bench.run(mask, Tiling()), bench.with_knobs(best.knobs).run(mask, best.asked)
        for expected, result in zip(*(arrays_in(run.output) for run in runs), strict=True):
            if difference := mismatch(result, expected, _tolerance(expected)):
                flags = call.operator.flags_of(best.report)
                raise WrongOutput(f"With {flags}, {call.operator.name} differs from its default result: {difference}.")
        parameters = best.report.parameters or {}
        return {"tiling": best.report.tiling, "knobs": {name: parameters[name] for name in call.operator.knobs}}


def _tolerance(expected: NDArray[Any]) -> tuple[float, float]:
    if expected.dtype.kind not in "fc":
        return 0, 0
    share = _TOLERANCE * (10 if expected.dtype == np.float16 else 1)
    return share, share * float(np.abs(expected).max(initial=0, where=np.isfinite(expected)))


class _LayerBench(Bench):
    """Runs a call with its tensors in the regions that they have in the model, and its weights padded as there."""

    def __init__(self, searches: _Searches, call: _Call) -> None:
        super().__init__(Study(call.operator, call.args, call.keywords, searches.options), searches.chip, None)
        self._call, self._pads_weights, self._device = call, searches.pads_weights, Device(searches.chip)
        for array in call.in_smc:
            self._device.memory.keep_in_smc(array)

    def run(self, core_mask: int, tiling: Tiling, new_job: Callable[..., Job] = Job, poison: bool = False) -> Run:
        call = self._call
        job = new_job(self._device, replace(self.options, core_mask=core_mask))
        placer = WeightPlacer(job, self._pads_weights)
        for array in call.weights:
            placer.offer(job.placement(array))
        request = CallRequest(tiling, output_region=call.output_region)
        return call.operator.run(job, request, call.args, call.keywords | dict(self.knobs))
