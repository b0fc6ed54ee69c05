"""Runs one kernel on each virtual core, spread over the host's threads."""

from __future__ import annotations

import numba
import numpy as np

from emu.compiler import threads
from emu.compiler.decorators import routine
from emu.compiler.entry import try_entry
from emu.compiler.pointers import host_address, view
from emu.core import Core
from emu.core.elements import wide
from emu.core.state import STATE
from emu.runtime.arguments import Arguments
from emu.runtime.kernel import Kernel

_STATE_BYTES = STATE.itemsize
_WORTH_THREADS_BYTES = 32 * 1024
"""A phase on less data than this is over before a second thread has woken."""


def _run_cores(entry: int, block: int, states: int, count: int, phase: int, operand_bytes: int, most: int) -> None:
    before = threads.limit(most)
    for rank in numba.prange(count):
        state = states + wide(rank) * _STATE_BYTES
        _begin_phase(state, phase, operand_bytes)
        _end_phase(state, operand_bytes, try_entry(entry, state, block))
    threads.restore(before)


@routine
def _begin_phase(address: int, phase: int, operand_bytes: int) -> None:
    state = view(address, 1, STATE)[0]
    state["_phase"], state["_tile"] = phase, -1
    state["_l2_used"], state["_l2_limit"] = 0, state["_l2_free"] - operand_bytes
    state["_phase_tallied"], state["_heap_bytes"], state["_heap_peak"] = state["_tallied"], 0, 0
    state["_waited"] = state["_issued"]  # the last phase's end waited for all DMA
    state["_seen"], state["_seen_waited"], state["_unwritten_sites"] = state["_logged"], state["_issued"], 0


@routine
def _end_phase(address: int, operand_bytes: int, raised: int) -> None:
    state = view(address, 1, STATE)[0]
    state["_raised"] = raised
    state["_l2_peak"] = max(state["_l2_peak"], max(state["_l2_used"], state["_heap_peak"]) + operand_bytes)


_run = threads.Parallel(_run_cores)


def run_cores(
    kernel: Kernel, arguments: Arguments, states: int, count: int, phase: int, operand_bytes: int, checked: bool
) -> None:
    """Runs to its end each of the `count` cores whose states start at that address."""
    code = kernel.entry(arguments.forms, checked), host_address(arguments.block)
    # Checked cores run one at a time, so that not even a racy kernel's verdict depends on the host's threads.
    most_threads = count if arguments.tensor_bytes >= _WORTH_THREADS_BYTES and not checked else 1
    _run(*code, states, count, phase, operand_bytes, most_threads)


def interpret(
    kernel: Kernel, arguments: Arguments, states: int, count: int, phase: int, operand_bytes: int, checked: bool
) -> dict[int, Exception]:
    """`run_cores` with the JIT off. Returns by rank what the cores raised."""
    from emu.check.interpreted import WatchedCore

    raised = {}
    with threads.exclusive(), np.errstate(all="ignore"):
        for rank in range(count):
            state = states + rank * _STATE_BYTES
            _begin_phase(state, phase, operand_bytes)
            try:
                kernel.py_func((WatchedCore if checked else Core)(state), *arguments.unpacked())
            except Exception as error:
                raised[rank] = error
            _end_phase(state, operand_bytes, 0)
    return raised
