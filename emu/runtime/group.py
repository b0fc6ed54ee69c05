"""The masked cores during one job: their states, their L2 and their logs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.check import shadow
from emu.chips import Chip
from emu.compiler.decorators import DISABLED, compiled, inlined
from emu.compiler.entry import exception_of
from emu.compiler.pointers import address_of, copy_bytes, host_address, plain_release, plain_view, release
from emu.core.dma import ALIGN_BYTES
from emu.log import sites
from emu.log.counts import TALLY
from emu.log.events import COMPUTE, EVENT, Log, Placement
from emu.machine.state import STATE, Stop
from emu.runtime.arguments import Arguments
from emu.runtime.crash import fenced_pages
from emu.runtime.kernel import Kernel
from emu.runtime.launcher import Phase, interpret, run_cores
from emu.values.units import exact_bytes


def _l2_stride(chip: Chip) -> int:
    return -(-chip["l2.bytes"] // ALIGN_BYTES) * ALIGN_BYTES


def new_l2(chip: Chip) -> NDArray[np.uint8]:
    """Host memory for all cores' L2, with a core's worth to spare at each end for an unchecked stray index."""
    return np.frombuffer(fenced_pages((chip.cores + 2) * _l2_stride(chip)), np.uint8)


@lru_cache(maxsize=1024)
def _initial_states(chip: Chip, cores: tuple[int, ...], l2_address: int) -> bytes:
    states = np.zeros(len(cores), STATE)
    states["id"], states["_group_cores"] = cores, len(cores)
    states["_l2"] = [l2_address // ALIGN_BYTES * ALIGN_BYTES + (core + 1) * _l2_stride(chip) for core in cores]
    states["_l2_free"], states["_vector_bytes"] = chip.l2_free_bytes, int(chip["core.vector_bytes"])
    return states.tobytes()


class Group:
    def __init__(self, chip: Chip, cores: tuple[int, ...], l2: NDArray[np.uint8], checked: bool) -> None:
        self.cores, self.checked = cores, checked
        self.states = states = np.frombuffer(bytearray(_initial_states(chip, cores, host_address(l2))), STATE)
        self.ends = [[0] * len(cores)]
        """By phase and rank, how many events had been logged."""
        self._tally_ends = [[0] * len(cores)]
        self.foreign: Any = None
        """What kernels in another language keep from one phase to the next."""
        states["_group"] = self._address = host_address(states)
        if checked:
            self._shadows = [shadow.new_shadow(chip.l2_free_bytes) for _ in cores]
            states["_shadow"] = list(map(host_address, self._shadows))

    def run(self, kernel: Kernel, arguments: Arguments, operand_bytes: int, core_mask: int) -> dict[int, Exception]:
        """Runs one phase on the cores of that mask, and returns by rank what they raised."""
        active = sum(1 << rank for rank, core in enumerate(self.cores) if core_mask >> core & 1)
        which = Phase(self._address, len(self.cores), len(self.ends) - 1, operand_bytes, active)
        phase = kernel, arguments, which, self.checked
        if DISABLED:
            raised = interpret(*phase)
        else:
            run_cores(*phase)
            raised = {
                rank: exception_of(record) for rank, record in enumerate(self.states["_raised"].tolist()) if record
            }
        for rank in range(len(self.cores) if self.checked else 0):
            with contextlib.suppress(Stop):  # the fault is in the core's state
                shadow.end_phase(self._address + rank * STATE.itemsize)
        self.end_phase()
        return raised

    def end_phase(self) -> None:
        self.ends.append(self.states["_logged"].tolist())
        self._tally_ends.append(self.states["_tallied"].tolist())

    def caveats(self, phase: str) -> Iterator[str]:
        """What the last phase did that a board could not, or that went uncounted."""
        if DISABLED:
            yield "With NUMBA_DISABLE_JIT=1 plain code is not counted: only DMAs, primitives and charges have cycles."
        peaks = self.states["_heap_peak"].tolist()
        if max(peaks) and (state := self.states[peaks.index(max(peaks))])["_heap_peak"] > state["_l2_limit"]:
            yield (
                f"In phase {phase!r}, arrays made outside core.alloc bring L2 to {exact_bytes(max(peaks))}, and a core "
                f"has {exact_bytes(int(state['_l2_limit']))} free ({sites.decode(state['_heap_site'])}). "
                "They would not fit on a board: work in smaller tiles, or in place."
            )

    def unwritten_sites(self, rank: int) -> list[int]:
        """Where the core read L2 that nothing had written, in the last phase."""
        return self._shadows[rank][: 8 * self.states[rank]["_unwritten_sites"]].view(np.int64).tolist()

    def events(self, rank: int) -> NDArray[np.void]:
        """A view of one core's log, valid until the next phase."""
        state = self.states[rank]
        return plain_view(state["_log"], state["_logged"], EVENT) if state["_logged"] else np.empty(0, EVENT)

    def last_phase_events(self, phases: int = 1) -> list[NDArray[np.void]]:
        """By rank."""
        return [self.events(rank)[start:] for rank, start in enumerate(self.ends[-1 - phases])]

    def gather(self, phases: tuple[str, ...], tensors: tuple[Placement, ...], launched: bool) -> Log:
        """Moves all cores' logs into one."""
        events, bounds = np.empty(sum(self.ends[-1]), EVENT), np.array(self.ends, np.int64)
        tallies, tally_bounds = np.empty(sum(self._tally_ends[-1]), TALLY), np.array(self._tally_ends, np.int64)
        _move_logs(self.states, events, bounds, tallies, tally_bounds)
        return Log(events, bounds, self.cores, phases, tensors, launched, tallies, tally_bounds)

    def __del__(self) -> None:
        for block in (
            *self.states["_log"].tolist(),
            *self.states["_tallies"].tolist(),
            *self.states["_spare"].tolist(),
        ):
            if block:
                plain_release(block)


@inlined
def _move(block: int, size: int, target: Any, start: int, bounds: Any, rank: int) -> None:
    if block:
        copy_bytes(address_of(target) + start * target.itemsize, block, size * target.itemsize)
        release(block)
    for phase in range(len(bounds)):
        bounds[phase, rank] += start


@compiled
def _move_logs(states: Any, events: Any, bounds: Any, tallies: Any, tally_bounds: Any) -> None:
    first_event = first_tally = 0
    for rank in range(states.size):
        state = states[rank]
        _move(state["_log"], state["_logged"], events, first_event, bounds, rank)
        _move(state["_tallies"], state["_tallied"], tallies, first_tally, tally_bounds, rank)
        state["_log"] = state["_tallies"] = 0
        for at in range(first_event, first_event + state["_logged"]):
            if events[at]["kind"] == COMPUTE:
                events[at]["offset"] += first_tally
        first_event, first_tally = first_event + state["_logged"], first_tally + state["_tallied"]
