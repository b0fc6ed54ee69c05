"""Runs one kernel on each virtual core, spread over the host's threads."""

from __future__ import annotations

from typing import NamedTuple

import numba
import numpy as np

from emu.compiler import threads
from emu.compiler.decorators import routine
from emu.compiler.entry import try_entry
from emu.compiler.pointers import host_address, view
from emu.compiler.vector import count_ones
from emu.core import Core
from emu.core.elements import wide
from emu.machine.state import STATE
from emu.runtime.arguments import Arguments
from emu.runtime.crash import last_words
from emu.runtime.kernel import Kernel

_STATE_BYTES = STATE.itemsize
_WORTH_THREADS_BYTES = 32 * 1024
"""A phase on less data than this is over before a second thread has woken."""


class Phase(NamedTuple):
    states: int
    """The host address of the job's cores' states."""
    cores: int
    number: int
    operand_bytes: int
    """Of L2, that hold private operands."""
    active: int
    """A bit for each of the job's cores that runs it."""


def _run_cores(entry: int, block: int, states: int, cores: int, number: int, held: int, active: int, most: int) -> None:
    before = threads.limit(most)
    for place in numba.prange(cores):
        state = states + wide(place) * _STATE_BYTES
        runs = _begin_phase(state, wide(place), number, held, active)
        _end_phase(state, held, try_entry(entry, state, block) if runs else 0)
    threads.restore(before)


@routine
def _begin_phase(address: int, place: int, phase: int, operand_bytes: int, active: int) -> bool:
    state = view(address, 1, STATE)[0]
    state["rank"], state["group_size"] = count_ones(active & ~(-1 << place)), count_ones(active)
    state["_phase"], state["_tile"] = phase, -1
    state["_l2_used"], state["_l2_limit"] = 0, state["_l2_free"] - operand_bytes
    state["_phase_tallied"], state["_heap_bytes"], state["_heap_peak"] = state["_tallied"], 0, 0
    state["_waited"] = state["_issued"]  # the last phase's end waited for all DMA
    state["_seen"], state["_seen_waited"], state["_unwritten_sites"] = state["_logged"], state["_issued"], 0
    return active >> place & 1 != 0


@routine
def _end_phase(address: int, operand_bytes: int, raised: int) -> None:
    state = view(address, 1, STATE)[0]
    state["_raised"] = raised
    state["_l2_peak"] = max(state["_l2_peak"], max(state["_l2_used"], state["_heap_peak"]) + operand_bytes)


_run = threads.Parallel(_run_cores)


def run_cores(kernel: Kernel, arguments: Arguments, phase: Phase, checked: bool) -> None:
    """Runs each active core to its end."""
    code = kernel.entry(arguments.forms, checked), host_address(arguments.block)
    # Checked cores run one at a time, so that not even a racy kernel's verdict depends on the host's threads.
    most_threads = phase.cores if arguments.tensor_bytes >= _WORTH_THREADS_BYTES and not checked else 1
    with threads.exclusive(), last_words():
        _run(*code, *phase[:-1], (phase.active + 2**63) % 2**64 - 2**63, most_threads)


def interpret(kernel: Kernel, arguments: Arguments, phase: Phase, checked: bool) -> dict[int, Exception]:
    """`run_cores` with the JIT off. Returns by rank what the cores raised."""
    from emu.check.interpreted import WatchedCore

    raised = {}
    with threads.exclusive(), np.errstate(all="ignore"):
        for rank in range(phase.cores):
            state = phase.states + rank * _STATE_BYTES
            try:
                if _begin_phase(state, rank, *phase[2:]):
                    kernel.py_func((WatchedCore if checked else Core)(state), *arguments.unpacked())
            except Exception as error:
                raised[rank] = error
            _end_phase(state, phase.operand_bytes, 0)
    return raised
