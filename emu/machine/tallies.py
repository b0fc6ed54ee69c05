"""A core's tallies: the counts that its COMPUTE events hold."""

from __future__ import annotations

from typing import Any

from emu.compiler.decorators import inlined, routine
from emu.compiler.pointers import reallocate, view
from emu.log.counts import PRIMITIVE_WORK, TALLY
from emu.log.events import COMPUTE, EVENT, PRIMITIVE
from emu.machine.faults import FAULT
from emu.machine.state import State, append, fail, unchecked

_TALLY_BYTES = TALLY.itemsize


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
def last_event(core: State) -> Any:
    return view(core._log, core._logged, EVENT)[core._logged - 1]


@inlined
def is_open(core: State) -> bool:
    """Whether the last event is compute of this phase and tile, whose tallies are the last."""
    if not core._logged:
        return False
    last = last_event(core)
    same_place = last["phase"] == core._phase and last["tile"] == core._tile
    return last["kind"] == COMPUTE and same_place and last["offset"] + last["count"] == core._tallied


@inlined
def open_event(core: State, primitive: int) -> None:
    event = append(core, COMPUTE)
    event["primitive"], event["offset"] = primitive, core._tallied


@unchecked
@routine
def add_stall(core: State, measure: int, amount: int, site: int) -> None:
    """Logs what holds plain code up by as much however well it is tuned."""
    if not (is_open(core) and last_event(core)["primitive"] == PRIMITIVE.code):
        open_event(core, PRIMITIVE.code)
        last_event(core)["site"] = site
    new_tally(core, measure, amount, PRIMITIVE_WORK, 0, site)
    last_event(core)["count"] += 1
