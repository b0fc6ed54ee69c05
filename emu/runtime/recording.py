"""A job that keeps its phases, so that they can run again on new values with none of the host's set-up.

A phase's arguments hold host addresses. So a recording owns the memory of every tensor that is no constant.
"""

from __future__ import annotations

import math
import pickle
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.compiler.pointers import host_address
from emu.log.events import Log
from emu.machine.memory import ALIGN_BYTES, owner_of
from emu.runtime.arguments import Arguments
from emu.runtime.foreign import ForeignKernel
from emu.runtime.job import Hardware, Job
from emu.runtime.kernel import Kernel
from emu.runtime.operands import Operands
from emu.runtime.options import Options
from emu.runtime.run import Subject


def memory_of(array: NDArray[Any]) -> int:
    """A number that an array shares with its views: the host address of the array that holds their bytes."""
    return host_address(owner_of(array))


class RecordedPhase(NamedTuple):
    kernel: Kernel | ForeignKernel
    arguments: Arguments
    name: str
    core_mask: int
    tables: list[NDArray[Any]]
    """Copies of the arguments' tables, from before the kernel worked in them."""
    memories: set[int]
    """The `memory_of` each of its tensors."""


@dataclass
class _Buffer:
    memory: memoryview
    is_shared: bool
    """False for scratch, in which an operator may have left a table from the host."""
    tenant: Callable[[], object] = lambda: None
    """Gives the array that lies in it, for as long as anything refers to that."""


class Recording(NamedTuple):
    options: Options
    phases: list[RecordedPhase]
    operands: Operands
    subject: bytes
    """Pickled, so that no two reports share a list."""
    relocate: Callable[[Log, Subject], Log] | None
    buffers: dict[int, _Buffer]


class RecordingJob(Job):
    def __init__(self, device: Hardware, options: Options) -> None:
        super().__init__(device, options)
        self.recorded: list[RecordedPhase] = []
        self.buffers: dict[int, _Buffer] = {}
        """By the `memory_of` the arrays that lie in them."""

    def recording(self) -> Recording:
        subject = pickle.dumps(self.subject)
        return Recording(self.options, self.recorded, self._operands, subject, self.relocate, self.buffers)

    def copy_of(self, array: NDArray[Any]) -> NDArray[Any]:
        """An input, in memory that the recording owns."""
        copy = self._new_array(array.shape, array.dtype, is_output=True)
        copy[...] = array
        return copy

    def _new_array(self, shape: tuple[int, ...], dtype: np.dtype[Any], is_output: bool) -> NDArray[Any]:
        nbytes = math.prod(shape) * dtype.itemsize
        free = [each for each in self.buffers.values() if each.is_shared and each.tenant() is None]
        fitting = [each for each in free if is_output and len(each.memory) >= nbytes]
        buffer = min(fitting, key=lambda each: len(each.memory)) if fitting else self._new_buffer(nbytes, is_output)
        array = np.frombuffer(buffer.memory[:nbytes], dtype)
        buffer.tenant = weakref.ref(array)
        return array.reshape(shape)

    def _new_buffer(self, nbytes: int, is_shared: bool) -> _Buffer:
        memory = np.empty(nbytes + ALIGN_BYTES, np.uint8)
        aligned = memory[-host_address(memory) % ALIGN_BYTES :]
        self.buffers[host_address(aligned)] = buffer = _Buffer(aligned.data, is_shared)
        return buffer

    def _run_phase(self, kernel: Kernel | ForeignKernel, arguments: Arguments, name: str) -> None:
        tables = [table.copy() for table in arguments.tables]
        memories = {host_address(tensor.allocation.watch()) for tensor in arguments.tensors}
        super()._run_phase(kernel, arguments, name)
        arguments.values = ()  # they would keep each tensor alive, and with it its place on the device
        self.recorded.append(RecordedPhase(kernel, arguments, name, self.core_mask, tables, memories))


class Replay(Job):
    """Its tensors are the recording's, on the device as on the host. Its log and its report are its own."""

    def __init__(self, device: Hardware, recording: Recording) -> None:
        super().__init__(device, recording.options)
        self._operands, self.relocate = recording.operands, recording.relocate
        self.subject = pickle.loads(recording.subject)

    def repeat(self, phase: RecordedPhase) -> None:
        for table, at_first in zip(phase.arguments.tables, phase.tables, strict=True):
            table[...] = at_first
        self._call.core_mask = phase.core_mask
        self._run_phase(phase.kernel, phase.arguments, phase.name)
