"""The chip during one job: the masked cores' states, their L2, their logs and, in a checked run, the shadow."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.chips import Chip
from emu.compiler.decorators import compiled, inlined
from emu.compiler.pointers import address_of, copy_bytes, host_address, plain_release, plain_view, release
from emu.log.counts import TALLY
from emu.log.events import COMPUTE, EVENT, Log, Placement
from emu.machine.checker import Checker
from emu.machine.faults import Finding
from emu.machine.memory import ALIGN_BYTES, Bank, DeviceMemory, Named
from emu.machine.pages import fenced_pages
from emu.machine.state import STATE

_FAULT_FIELDS = ["_fault", "_fault_site", "_fault_a", "_fault_b", "_fault_c"]


def _l2_stride(chip: Chip) -> int:
    return -(-chip["l2.bytes"] // ALIGN_BYTES) * ALIGN_BYTES


@lru_cache(maxsize=1024)
def _initial_states(chip: Chip, cores: tuple[int, ...], l2_address: int) -> bytes:
    states = np.zeros(len(cores), STATE)
    states["id"], states["_index"], states["_group_cores"] = cores, range(len(cores)), len(cores)
    states["_l2"] = [l2_address + (core + 1) * _l2_stride(chip) for core in cores]
    states["_l2_free"], states["_vector_bytes"] = chip.l2_free_bytes, int(chip["core.vector_bytes"])
    return states.tobytes()


class Machine:
    """Cores are named by their index among the job's.

    A job's L2 starts on spare pages of the host, so that buffers never overwrite what a user keeps at an address. It
    moves to the device's own L2 when the first kernel that uses addresses runs.
    """

    def __init__(self, chip: Chip, memory: DeviceMemory, cores: tuple[int, ...], checked: bool) -> None:
        self.chip, self.memory, self.cores = chip, memory, cores
        try:  # a checked run starts from zeroed L2, so that its verdict cannot depend on earlier runs
            self._spare_l2 = self._new_l2() if checked else memory.spare_l2.pop()
        except IndexError:
            self._spare_l2 = self._new_l2()
        self.states = np.frombuffer(bytearray(_initial_states(chip, cores, host_address(self._spare_l2))), STATE)
        self.states["_group"] = self.address = host_address(self.states)
        self.event_ends, self._tally_ends = [[0] * len(cores)], [[0] * len(cores)]
        """They say how many events and tallies each core had logged at the end of each phase."""
        self.names: list[Named] = []
        """What a fault may speak of, beside the job's tensors. The last that holds an address names it."""
        self.warnings: dict[tuple[int, int, int], Finding] = {}
        """These are the warnings that Python code found in the running kernel, by core, fault and site."""
        self.is_addressed = False
        self.programs: Any = None
        """What C kernels keep from one phase to the next."""
        self.checker = Checker(self.states) if checked else None
        if self.checker:
            free = chip["l2.address"] + chip["l2.reserved_bytes"]
            for host in self.states["_l2"].tolist():
                self.checker.declare(host, host + chip.l2_free_bytes, unset=True)
                self.names.append(Named(host, host + chip.l2_free_bytes, free, "L2"))

    def _new_l2(self) -> NDArray[np.uint8]:
        """Allocates all cores' L2, with one core's worth to spare at each end for an unchecked stray index."""
        return fenced_pages((self.chip.cores + 2) * _l2_stride(self.chip))

    def close(self) -> None:
        """Lets go of all but the logs. The job itself may be kept for long."""
        if not self.checker:
            self.memory.spare_l2.append(self._spare_l2)
        del self._spare_l2
        self.checker = self.programs = None

    def use_addresses(self, holds_operands: bool) -> None:
        """Comes before a kernel that reaches memory by the chip's addresses.

        If the device's L2 `holds_operands`, they may lie where buffers would, so the buffers stay where they are.
        """
        if self.is_addressed:
            return
        self.is_addressed, chip = True, self.chip
        for bank in self.memory.banks:
            self.names.append(named := self.memory.named(bank))
            if self.checker:
                self._declare_bank(self.checker, bank, named)
        for state in () if holds_operands else self.states:
            address, nbytes = chip["l2.address"] + chip["l2.reserved_bytes"], int(state["_l2_peak"])
            own = host_address(self.memory.bytes_at(address, chip.l2_free_bytes, state["id"], "L2", by_host=False))
            if nbytes:
                plain_view(own, nbytes, np.uint8)[:] = plain_view(state["_l2"], nbytes, np.uint8)
            if self.checker and nbytes:
                unset = np.zeros(nbytes, np.bool_)
                for start, part in self.checker.unset_bytes(int(state["_l2"]), int(state["_l2"]) + nbytes):
                    unset[start - state["_l2"] :][: len(part)] = part
                self.checker.keep_unset(own, unset)
            state["_l2"] = own

    def _declare_bank(self, checker: Checker, bank: Bank, named: Named) -> None:
        """On-chip memory has no value but where the host has been given it. The SMC also keeps what runs left."""
        checker.cover(named.start, named.stop)
        if bank.region != "ddr":
            checker.declare(named.start, named.stop, unset=True)
        if bank.region == "smc":
            lines = plain_view(named.start, ((named.stop - named.start) // ALIGN_BYTES, ALIGN_BYTES), np.uint8)
            checker.keep_unset(named.start, np.repeat(~lines.any(axis=1), ALIGN_BYTES))
        for start, stop in self.memory.given[bank]:
            checker.declare(start, stop, unset=False)

    @property
    def phases(self) -> int:
        """The number of phases that have ended."""
        return len(self.event_ends) - 1

    @property
    def events_logged(self) -> int:
        return sum(self.event_ends[-1])

    def end_phase(self) -> None:
        self.event_ends.append(self.states["_logged"].tolist())
        self._tally_ends.append(self.states["_tallied"].tolist())

    def open_barrier(self) -> None:
        """Starts the next phase inside a kernel. The timing of a phase's end waits for all DMA."""
        self.end_phase()
        states = self.states
        states["_phase"], states["_phase_tallied"] = self.phases, states["_tallied"]
        states["_waited"] = states["_issued"]
        if self.checker:
            self.checker.open_barrier()

    def has_fault(self) -> bool:
        return bool(self.states["_fault"].any() or self.states["_raised"].any())

    def fault_of(self, core: int) -> Finding:
        return Finding(*self.states[core][_FAULT_FIELDS].tolist())

    def fail(self, core: int, fault: Finding) -> None:
        self.states[_FAULT_FIELDS][core] = fault

    def warn(self, core: int, warning: Finding) -> None:
        self.warnings.setdefault((core, warning.fault, warning.site), warning)

    def events(self, core: int, first_phase: int = 0) -> NDArray[np.void]:
        """A view of one core's log, valid until it logs another event."""
        state = self.states[core]
        events = plain_view(state["_log"], state["_logged"], EVENT) if state["_logged"] else np.empty(0, EVENT)
        return events[self.event_ends[first_phase][core] :]

    def gather(self, phases: tuple[str, ...], tensors: tuple[Placement, ...], launched: bool) -> Log:
        """Moves all cores' logs into one."""
        events, bounds = np.empty(self.events_logged, EVENT), np.array(self.event_ends, np.int64)
        tallies, tally_bounds = np.empty(sum(self._tally_ends[-1]), TALLY), np.array(self._tally_ends, np.int64)
        _move_logs(self.states, events, bounds, tallies, tally_bounds)
        return Log(events, bounds, self.cores, phases, tensors, launched, tallies, tally_bounds)

    def __del__(self) -> None:
        for field in ("_log", "_tallies", "_spare"):
            for block in filter(None, self.states[field].tolist()):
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
