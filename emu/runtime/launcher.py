"""Runs one kernel on each virtual core: side by side on the host's threads, or in turns if they wait for each other."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator
from functools import cache

import numba
import numpy as np

from emu.compiler import threads
from emu.compiler.decorators import DISABLED, compiled, routine
from emu.compiler.entry import exception_of, try_entry
from emu.compiler.pointers import host_address, view, wide
from emu.compiler.vector import count_ones
from emu.core import Core
from emu.core.synchronising import WAITS
from emu.log import sites
from emu.machine import faults
from emu.machine.scheduler import Scheduler
from emu.machine.state import STATE, Stop
from emu.runtime.crash import last_words
from emu.runtime.foreign import Launch, Outcome
from emu.runtime.kernel import Kernel
from emu.values.units import exact_bytes

_STATE_BYTES = STATE.itemsize
_WORTH_THREADS_BYTES = 32 * 1024
"""A phase on less data than this is over before a second thread has woken."""


@routine
def _begin_phase(address: int, phase: int, operand_bytes: int, active: int) -> bool:
    """`operand_bytes` of L2 hold private operands. `active` has a bit for each of the job's cores that runs it."""
    state = view(address, 1, STATE)[0]
    index = state["_index"]
    state["rank"], state["group_size"] = count_ones(active & ~(-1 << index)), count_ones(active)
    state["_phase"], state["_tile"] = phase, -1
    state["_l2_used"], state["_l2_limit"] = 0, state["_l2_free"] - operand_bytes
    state["_phase_tallied"], state["_heap_bytes"], state["_heap_peak"] = state["_tallied"], 0, 0
    state["_waited"] = state["_issued"]  # the last phase's end waited for all DMA
    return active >> index & 1 != 0


@routine
def _end_phase(address: int, operand_bytes: int, raised: int) -> None:
    state = view(address, 1, STATE)[0]
    state["_raised"] = 0 if state["_stop"] else raised
    state["_l2_peak"] = max(state["_l2_peak"], max(state["_l2_used"], state["_heap_peak"]) + operand_bytes)


@threads.Parallel
def _run_cores(entry: int, block: int, states: int, cores: int, phase: int, held: int, active: int, most: int) -> None:
    before = threads.limit(most)
    for index in numba.prange(cores):
        state = states + wide(index) * _STATE_BYTES
        runs = _begin_phase(state, phase, held, active)
        _end_phase(state, held, try_entry(entry, state, block) if runs else 0)
    threads.restore(before)


@compiled
def _run_core(entry: int, block: int, state: int, phase: int, held: int, active: int) -> None:
    _begin_phase(state, phase, held, active)
    _end_phase(state, held, try_entry(entry, state, block))


@cache
def _compile_run_core() -> None:
    """On the caller's thread, where Ctrl-C can interrupt it."""
    _run_core.compile((numba.int64,) * 6)  # type: ignore[attr-defined]


def _phase_of(launch: Launch) -> tuple[int, int, int]:
    """The last arguments of `_begin_phase`."""
    active = sum(1 << index for index in launch.active)
    return launch.machine.phases, launch.operands.l2_bytes, (active + 2**63) % 2**64 - 2**63


def run_in_turns(launch: Launch, scheduler: Scheduler, entry: int, block_of: Callable[[int], int]) -> None:
    """`block_of` gives the address of a core's arguments."""
    states, phase = launch.machine.address, _phase_of(launch)
    _compile_run_core()
    with threads.exclusive(), last_words():  # another thread's kernel may work in the same L2
        scheduler.run(lambda index: _run_core(entry, block_of(index), states + index * _STATE_BYTES, *phase))
    launch.machine.end_phase()


def run_kernel(kernel: Kernel, launch: Launch) -> Outcome:
    """Runs a Python kernel, and raises for a fault."""
    machine = launch.machine
    raised = _interpret(kernel, launch) if DISABLED else _run_compiled(kernel, launch)
    verdict = launch.verdict(faults.PYTHON)
    verdict.enforce({index: (error, _site_of(error, kernel)) for index, error in raised.items()})
    return Outcome([*_caveats(launch), *(verdict.warnings() if machine.checker else ())], {})


def _run_compiled(kernel: Kernel, launch: Launch) -> dict[int, Exception]:
    machine, arguments, checked = launch.machine, launch.arguments, launch.machine.checker is not None
    entry, block = kernel.entry(arguments.forms, checked), host_address(arguments.block)
    if not WAITS.isdisjoint(kernel.attributes):
        run_in_turns(launch, Scheduler(machine, launch.active), entry, lambda _: block)
    else:
        # Checked cores run one at a time, so that not even a racy kernel's verdict depends on the host's threads.
        most_threads = len(machine.cores) if arguments.tensor_bytes >= _WORTH_THREADS_BYTES and not checked else 1
        with threads.exclusive(), last_words():
            _run_cores(entry, block, machine.address, len(machine.cores), *_phase_of(launch), most_threads)
        machine.end_phase()
    return {index: exception_of(record) for index, record in enumerate(machine.states["_raised"].tolist()) if record}


def _interpret(kernel: Kernel, launch: Launch) -> dict[int, Exception]:
    """With the JIT off. Returns what the cores raised."""
    from emu.check.interpreted import WatchedCore

    machine, (phase, operand_bytes, active), raised = launch.machine, _phase_of(launch), {}

    def run_core(index: int) -> None:
        state = machine.address + index * _STATE_BYTES
        _begin_phase(state, phase, operand_bytes, active)
        try:
            with np.errstate(all="ignore"):
                kernel.py_func((WatchedCore if machine.checker else Core)(state), *launch.arguments.unpacked())
        except Stop:
            pass
        except Exception as error:
            raised[index] = error
        _end_phase(state, operand_bytes, -1 if index in raised else 0)

    with threads.exclusive():
        if WAITS.isdisjoint(kernel.fingerprint.attributes):  # on this thread, where a debugger can stop it
            for index in launch.active:
                run_core(index)
        else:
            Scheduler(machine, launch.active).run(run_core)
    machine.end_phase()
    return raised


def _site_of(error: Exception, kernel: Kernel) -> sites.Site | None:
    frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename in kernel.fingerprint.files]
    return sites.Site(frames[-1].filename, frames[-1].lineno or 0) if frames else None


def _caveats(launch: Launch) -> Iterator[str]:
    """What the phase did that a board could not, or that went uncounted."""
    if DISABLED:
        yield "With NUMBA_DISABLE_JIT=1 plain code is not counted: only DMAs, primitives and charges have cycles."
    states = launch.machine.states
    peaks = states["_heap_peak"].tolist()
    peak = max(peaks[index] for index in launch.active)
    if peak and peak > (state := states[peaks.index(peak)])["_l2_limit"]:
        yield (
            f"In phase {launch.phase!r}, arrays made outside core.alloc bring L2 to {exact_bytes(peak)}, and a core "
            f"has {exact_bytes(int(state['_l2_limit']))} free ({sites.decode(state['_heap_site'])}). "
            "They would not fit on a board: work in smaller tiles, or in place."
        )
