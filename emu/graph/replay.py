"""Sets a model's layers up once: its first run is recorded, and later runs repeat the same phases on new inputs.

That is right only if nothing that the host did for a layer depended on a value that varies. An operator says so of
itself, in `host_checks`. Of an adapter it shows in the run: each varying tensor must be passed on as it is.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.graph.execution import Observer
from emu.graph.layers import Layer, Role
from emu.graph.lowering import LoweredModel
from emu.operators.adapters import Value
from emu.operators.calling import arrays_in
from emu.operators.declare import Operator
from emu.runtime.job import Job
from emu.runtime.recording import Recording, RecordingJob, memory_of


class Call(NamedTuple):
    operator: Operator
    args: tuple[Any, ...]
    keywords: dict[str, Any]


class RecordedModel(NamedTuple):
    recording: Recording
    inputs: Mapping[str, NDArray[Any]]
    """Where a run's inputs must be put."""
    values: Mapping[str, Any]
    """Where the values lie from which the outputs are taken."""
    checks: list[Call]
    """The calls that may refuse an input for its values, as an embedding does a token. Each run tries them first."""


def may_be_recorded(model: LoweredModel) -> bool:
    """The host looks at what it computes itself, and at int64 results for an overflow. Users may edit their code."""
    return all(
        layer.role in (Role.CHIP, Role.VIEW)
        and not layer.is_users
        and (layer.role is Role.VIEW or all(each.dtype != np.int64 for each in layer.outputs))
        for layer in model.layers
    )


class ReplayJudge(Observer):
    """Watches the run that is being recorded for anything that a replay would get wrong."""

    def __init__(self, model: LoweredModel, job: RecordingJob) -> None:
        self.is_repeatable = True
        self.checks: list[Call] = []
        self._job, self._judged_phases = job, 0
        constants = (each for layer in model.layers for each in (*layer.inputs, *layer.keywords.values()))
        self._constants = _memories(list(constants))
        self._residents: set[int] = set()
        """The weights and the inputs, which are there before the first layer runs."""
        self._checked: set[int] = set()
        """Those that the running layer's operators check."""

    def resident(self, job: Job, name: str, array: NDArray[Any]) -> None:
        self._residents.add(memory_of(array))

    def call(self, job: Job, layer: Layer, operator: Any, args: Any, keywords: Any, result: Any) -> None:
        if operator.host_checks is None:
            self.is_repeatable = False
            return
        given = dict(zip(operator.inputs, args, strict=False)) | keywords
        if checked := _memories([given.get(name) for name in operator.host_checks]) - self._constants:
            if _memories(list(given.values())) <= self._residents | self._constants:
                self.checks.append(Call(operator, args, keywords))
                self._checked |= checked
            else:
                self.is_repeatable = False

    def layer(self, job: Job, layer: Layer, inputs: list[Any], results: list[Any]) -> None:
        phases, self._judged_phases = self._job.recorded[self._judged_phases :], len(self._job.recorded)
        passed_on = {memory for phase in phases for memory in phase.memories} | set(map(memory_of, arrays_in(results)))
        if not passed_on <= self._job.buffers.keys() | self._constants:
            self.is_repeatable = False  # the host has made a tensor, perhaps from one that varies
        if not self.is_repeatable:
            return
        for index, (operand, array) in enumerate(zip(layer.inputs, inputs, strict=True)):
            if isinstance(operand, Value):
                # An adapter may read a single number, such as a zero point, and pass it on as well.
                is_data = layer.takes_data_at(index) and array.size > 1
                if not (memory_of(array) in passed_on and (is_data or memory_of(array) in self._checked)):
                    self.is_repeatable = False
        self._checked.clear()


def _memories(values: list[Any]) -> set[int]:
    """Of the arrays among the values. A NumPy scalar has no memory that would last."""
    return {memory_of(each) for each in arrays_in([value for value in values if not isinstance(value, np.generic)])}
