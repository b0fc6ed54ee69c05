"""The masked cores during one job: their states, their L2 and their logs."""

from __future__ import annotations

import ctypes

import numpy as np
from numpy.typing import NDArray

from emu.check.shadow import SHADOW_BYTES
from emu.chips import Chip
from emu.core.dma import ALIGN_BYTES
from emu.core.state import STATE
from emu.events import EVENT
from emu.jit.pointers import free, plain_view
from emu.launch.arguments import Arguments
from emu.launch.kernel import Kernel
from emu.launch.launcher import run_cores


def new_l2(chip: Chip) -> NDArray[np.uint8]:
    """Host memory for all cores' L2, with a core's worth to spare at each end for an unchecked stray index."""
    return np.zeros((chip.cores + 2, -(-chip["l2.bytes"] // ALIGN_BYTES) * ALIGN_BYTES), np.uint8)


class Group:
    def __init__(self, chip: Chip, cores: tuple[int, ...], l2: NDArray[np.uint8], checked: bool) -> None:
        self.cores, self.checked = cores, checked
        self.states = states = np.zeros(len(cores), STATE)
        self.ends = [[0] * len(cores)]
        """By phase and rank, how many events had been logged."""
        self._l2_free = chip.l2_free_bytes
        self.l2_peak_bytes = np.zeros(len(cores), np.int64)

        first = l2.ctypes.data // ALIGN_BYTES * ALIGN_BYTES + l2.shape[1]
        states["id"], states["rank"], states["group_size"] = cores, range(len(cores)), len(cores)
        states["_l2"] = [first + core * l2.shape[1] for core in cores]
        states["_l2_free"], states["_group"] = self._l2_free, states.ctypes.data
        states["_vector_bytes"] = int(chip["core.vector_bytes"])
        if checked:
            self._shadows = [np.zeros(SHADOW_BYTES * self._l2_free, np.uint8) for _ in cores]
            states["_shadow"] = [shadow.ctypes.data for shadow in self._shadows]

    def run(self, kernel: Kernel, arguments: Arguments, operand_bytes: int) -> dict[int, Exception]:
        """Runs one phase. `operand_bytes` of each L2 hold private operands."""
        states = self.states
        states["_phase"], states["_tile"], states["_l2_used"] = len(self.ends) - 1, -1, 0
        states["_l2_limit"] = self._l2_free - operand_bytes
        states["_waited"] = states["_issued"]  # a phase's end waits for all DMA
        if self.checked:
            states["_charged"] = states["_plain_write_site"] = states["_unwritten_site"] = 0
        raised = run_cores(kernel, arguments, states, self.checked)
        self.ends.append(states["_logged"].tolist())
        np.maximum(self.l2_peak_bytes, states["_l2_used"] + operand_bytes, out=self.l2_peak_bytes)
        return raised

    def events(self, rank: int) -> NDArray[np.void]:
        """A view of one core's log, valid until the next phase."""
        state = self.states[rank]
        return plain_view(state["_log"], state["_logged"], EVENT) if state["_logged"] else np.empty(0, EVENT)

    def gather(self) -> tuple[NDArray[np.void], NDArray[np.int64]]:
        """Moves all logs into one array, and returns it with the bounds of `emu.events.Log`."""
        events = np.empty(sum(self.ends[-1]), EVENT)
        target, starts, start = events.ctypes.data, [], 0
        logs = self.states["_log"]
        for rank, (log, count) in enumerate(zip(logs.tolist(), self.ends[-1], strict=True)):
            starts.append(start)
            if log:
                ctypes.memmove(target + start * EVENT.itemsize, log, count * EVENT.itemsize)
                logs[rank] = 0
                free(log)
            start += count
        return events, np.add(self.ends, starts)

    def __del__(self) -> None:
        for log in self.states["_log"].tolist():
            if log:
                free(log)
