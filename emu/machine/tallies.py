"""A core's tallies: the counts that its COMPUTE events hold."""

from __future__ import annotations

import numpy as np

from emu.compiler.decorators import compiled, inlined, routine
from emu.compiler.pointers import reallocate, view
from emu.log.counts import IN_DDR, MEASURES, MISS_KINDS, PRIMITIVE_WORK, STALL, STALLS, TALLY
from emu.log.events import COMPUTE, DDR, EVENT, L2, PRIMITIVE
from emu.machine.faults import FAULT
from emu.machine.state import Counts, Record, State, append, core_at, fail, unchecked

_TALLY_BYTES = TALLY.itemsize
_FIRST_STALL, _STALL_COUNT = MEASURES.index(STALLS[0]), len(STALLS)
_IS_DDR_BYTES = np.array([name.startswith("line_ddr") for name in STALLS])
_IS_OF_DDR = _IS_DDR_BYTES | np.isin(STALLS, IN_DDR)


@unchecked
@routine
def _grow(core: State) -> None:
    capacity = core._tallied + min(max(core._tallied, 512), 2**22)
    tallies = reallocate(core._tallies, capacity * _TALLY_BYTES)
    if not tallies:
        fail(core, FAULT.host_memory, 0, 0, 0)
    core._tallies, core._tally_capacity = tallies, capacity


@inlined
def new_tally(core: State, measure: int, amount: float, origin: int, piece: int, site: int) -> None:
    if core._tallied == core._tally_capacity:
        _grow(core)
    tally = view(core._tallies + core._tallied * _TALLY_BYTES, 1, TALLY)[0]
    tally["measure"], tally["origin"], tally["piece"], tally["site"] = measure, origin, piece, site
    tally["amount"] = amount
    core._tallied += 1


@inlined
def last_event(core: State) -> Record:
    return view(core._log, core._logged, EVENT)[core._logged - 1]


@inlined
def is_open(core: State) -> bool:
    """Whether the last event is compute of this phase and tile, whose tallies are the last."""
    if not core._logged:
        return False
    last = last_event(core)
    same_place = last["phase"] == core._phase and last["tile"] == core._tile
    is_own_work = last["kind"] == COMPUTE and last["region"] != DDR
    return is_own_work and same_place and last["offset"] + last["count"] == core._tallied


@inlined
def open_event(core: State, primitive: int) -> None:
    event = append(core, COMPUTE)
    event["primitive"], event["offset"] = primitive, core._tallied


@routine
def add_stalls(core: State, counts: Counts, site: int, in_ddr: bool) -> None:
    """Logs and clears what a line's plain accesses have counted: those measures that are of DDR, or the others.

    Those of DDR go into an event of their own, which the engine times against the other cores' traffic.
    """
    for kind in range(MISS_KINDS):
        for stall in range(_STALL_COUNT):
            if counts[kind, stall] and _IS_OF_DDR[stall] == in_ddr:
                if not _takes_stalls(core, in_ddr):
                    open_event(core, PRIMITIVE.code)
                    last_event(core)["site"], last_event(core)["region"] = site, DDR if in_ddr else L2
                new_tally(core, _FIRST_STALL + stall, counts[kind, stall], PRIMITIVE_WORK, kind, site)
                last_event(core)["count"] += 1
                last_event(core)["stride"] += counts[kind, stall] * _IS_DDR_BYTES[stall]
                counts[kind, stall] = 0


@inlined
def _takes_stalls(core: State, in_ddr: bool) -> bool:
    if not core._logged:
        return False
    last = last_event(core)
    is_code = last["kind"] == COMPUTE and last["primitive"] == PRIMITIVE.code and last["phase"] == core._phase
    return is_code and (last["region"] == DDR) == in_ddr and last["offset"] + last["count"] == core._tallied


@compiled
def log_delay(address: int, cycles: int) -> None:
    """Logs a delay on the core whose state lies at `address`."""
    core = core_at(address)
    open_event(core, PRIMITIVE.code)
    new_tally(core, _FIRST_STALL + STALL.delay, cycles, PRIMITIVE_WORK, 0, core._site)
    last_event(core)["count"] += 1
