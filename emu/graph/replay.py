"""Sets a model's layers up once: its first run is recorded, and later runs repeat the same phases on new inputs.

That is right only if nothing that the host did for a layer depended on a value that varies. An operator says so of
itself, in `host_reads`. Of an adapter it shows in the run: each varying tensor must go to a kernel as it is.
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
from emu.runtime.job import Job
from emu.runtime.recording import Recording, RecordingJob, memory_of


class RecordedModel(NamedTuple):
    recording: Recording
    inputs: Mapping[str, NDArray[Any]]
    """Where a run's inputs must be put."""
    values: Mapping[str, Any]
    """Where the values lie from which the outputs are taken."""


def may_be_recorded(model: LoweredModel) -> bool:
    """The host looks at what it computes itself, and at int64 results for an overflow. Users may edit their code."""
    return all(
        layer.role is Role.CHIP and not layer.is_users and all(each.dtype != np.int64 for each in layer.outputs)
        for layer in model.layers
    )


class ReplayJudge(Observer):
    """Watches the run that is being recorded for anything that a replay would get wrong."""

    def __init__(self, model: LoweredModel, job: RecordingJob) -> None:
        self.is_repeatable = True
        self._job, self._judged_phases = job, 0
        constants = (each for layer in model.layers for each in (*layer.inputs, *layer.keywords.values()))
        self._constants = {memory_of(each) for each in constants if isinstance(each, np.ndarray)}

    def call(self, job: Job, layer: Layer, operator: Any, args: Any, keywords: Any, result: Any) -> None:
        if operator.host_reads is None:
            self.is_repeatable = False
            return
        given = dict(zip(operator.inputs, args, strict=False)) | keywords
        read = arrays_in([given.get(name) for name in operator.host_reads])
        self.is_repeatable &= {memory_of(each) for each in read} <= self._constants

    def layer(self, job: Job, layer: Layer, inputs: list[Any], results: list[Any]) -> None:
        phases, self._judged_phases = self._job.recorded[self._judged_phases :], len(self._job.recorded)
        given_to_kernels = {memory for phase in phases for memory in phase.memories}
        for index, (operand, array) in enumerate(zip(layer.inputs, inputs, strict=True)):
            if isinstance(operand, Value):
                # An adapter may read a single number, such as a zero point, and pass it on as well.
                is_data = layer.takes_data_at(index) and np.size(array) > 1
                self.is_repeatable &= is_data and memory_of(array) in given_to_kernels
        for memory in given_to_kernels | {memory_of(each) for each in arrays_in(results)}:
            if memory not in self._job.buffers and memory not in self._constants:
                self.is_repeatable = False  # the host has made it, perhaps from a tensor that varies
