"""What a virtual core holds, how it logs an event, and how it faults."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numba.extending import register_model
from numpy.typing import NDArray

from emu.compiler.decorators import DISABLED, inlined, routine
from emu.compiler.pointers import reallocate, view
from emu.compiler.structs import Struct, StructModel, StructType, struct_at
from emu.limits import MAX_EVENTS
from emu.log import sites
from emu.log.events import EVENT
from emu.machine.faults import FAULT as FAULT

F = TypeVar("F", bound=Callable[..., Any])
Record: TypeAlias = Any
"""One element of an array with a structured dtype. It is indexed by field name, and writes go to the array."""
Counts: TypeAlias = NDArray[np.int64]
"""The stalls that a line's plain accesses have counted, by the kind of miss and the measure."""


class State(Struct):
    id: int
    """The physical core."""
    rank: int
    """Its position among the masked cores."""
    group_size: int
    """How many cores the mask selects."""

    _vector_bytes: int
    _l2: int  # host address of the part that is free for buffers
    _l2_free: int
    _l2_limit: int  # less the private operands
    _l2_used: int
    _l2_peak: int  # with the private operands
    _raised: int  # the address of Numba's record of an exception, or -1 if it has none
    _log: int  # host address
    _logged: int
    _log_capacity: int
    _tallies: int  # host address
    _tallied: int
    _tally_capacity: int
    _phase_tallied: int  # at the start of this phase
    _pieces_logged: int  # a bit for each piece of plain code, modulo 63, that its last compute event may hold
    _heap_bytes: int  # of the arrays that the kernel has made outside `alloc`, and still holds
    _heap_peak: int  # the most L2 in use as such an array was made, in this phase
    _heap_site: int
    _escape: int  # host address: how to leave the kernel from code that Numba did not write
    _port: int  # host address of its PORT, for a kernel that uses device addresses
    _group: int  # host address of the job's first core's state
    _group_cores: int  # the job's, of which a stage may use fewer
    _index: int  # its position among the job's cores, which is its rank in the log
    _issued: int  # the last ticket given
    _waited: int  # the last ticket waited for
    _stored_to: int  # host address of the end of its last store to a large tensor
    _committed: int  # host address of the last tensor whose pages it has asked for
    _phase: int
    _tile: int
    _tiles: int
    _site: int
    _charged: int  # cycles, in this job
    _spare: int  # host address, of room for copies of operands
    _spare_bytes: int
    _fault: int
    _fault_site: int
    _fault_a: int
    _fault_b: int
    _fault_c: int
    _serve: int  # host address of the function by which it asks the scheduler for a service
    _turns: int  # how often the scheduler has let it run
    _stop: int  # whether the scheduler has told it to leave its kernel
    _shadow: int  # host address of the job's SHADOW, in a checked run
    _watch: int  # host address of its own WATCH, in a checked run


if DISABLED:
    State._site = property(lambda self: sites.caller(), lambda self, site: None)  # type: ignore[assignment]

STATE = np.dtype(
    {"names": State.FIELDS, "formats": [np.int64] * len(State.FIELDS), "itemsize": 512}  # cores share no cache line
)


class CoreType(StructType):
    pass


register_model(CoreType)(StructModel)
CORE = CoreType("Core", State.FIELDS)
core_at = struct_at(State, CORE)

_EVENT_BYTES = EVENT.itemsize


def words(*names: str) -> list[tuple[str, Any]]:
    """Fields of 64 bits, for a record's dtype."""
    return [(name, np.int64) for name in names]


class Stop(Exception):
    """Unwinds a core that has faulted, or has been told to stop."""


def writes(*names: str) -> Callable[[F], F]:
    """Marks a primitive for the checker that runs with the JIT off: it writes these buffers, and reads the others."""

    def mark(method: F) -> F:
        method.writes = names  # type: ignore[attr-defined]
        return method

    return mark


UNCHECKED: list[Any] = []


def unchecked(function: F) -> F:
    """Marks a routine that the checker need not look into: it touches no buffer, or its caller says which."""
    UNCHECKED.append(function)
    return function


@unchecked
@routine
def fail(core: State, fault: int, a: int, b: int, c: int) -> None:
    """The first fault is kept in the core's state, where no `except` in the kernel can swallow it."""
    if not core._fault:
        core._fault = fault
        if not core._fault_site:
            core._fault_site = core._site
        core._fault_a, core._fault_b, core._fault_c = a, b, c
    raise Stop


@inlined
def fail_at(core: State, site: int, fault: int, a: int, b: int, c: int) -> None:
    """Faults at `site`. A check in plain code needs this, as its line is not that of the last call into the core."""
    if not core._fault:
        core._fault_site = site
    fail(core, fault, a, b, c)


@unchecked
@routine
def _grow_log(core: State) -> None:
    # Other cores' counts only rise, so a stale one delays this stop but never causes it.
    group = view(core._group, core._group_cores, STATE)
    logged = 0
    for rank in range(core._group_cores):
        logged += group[rank]["_logged"]
    if logged > MAX_EVENTS:
        fail(core, FAULT.log_full, 0, 0, 0)
    capacity = core._logged + min(max(core._logged, 256), MAX_EVENTS // 16)
    log = reallocate(core._log, capacity * _EVENT_BYTES)
    if not log:
        fail(core, FAULT.host_memory, 0, 0, 0)
    core._log, core._log_capacity = log, capacity


@unchecked
@routine
def append(core: State, kind: int) -> Record:
    """A new event at the end of the core's log, for the caller to fill in."""
    if core._logged == core._log_capacity:
        _grow_log(core)
    address = core._log + core._logged * _EVENT_BYTES
    core._logged += 1
    cleared = view(address, _EVENT_BYTES // 8, np.int64)
    for i in range(_EVENT_BYTES // 8):
        cleared[i] = 0
    event = view(address, 1, EVENT)[0]
    event["kind"], event["phase"], event["tile"], event["site"] = kind, core._phase, core._tile, core._site
    return event
