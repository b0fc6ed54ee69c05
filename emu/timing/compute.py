"""The price of a core's own work. docs/compute.md gives the model.

The units of a core work side by side, so a piece of code takes as long as its busiest resource, plus what is serial.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.compiler.decorators import inlined
from emu.log.counts import DTYPES, FAR_BYTES, INSTRUCTIONS, MEASURES, PRIMITIVE_WORK, functions_of
from emu.log.events import CHARGE

LIMITS = ("memory", "multiplier", "adder", "recurrence", "function", "overhead", "branch", "scalar", "charge", "no_dma")
MEMORY, MULTIPLIER, ADDER, RECURRENCE, FUNCTION, OVERHEAD, BRANCH, SCALAR, CHARGED, NO_DMA = range(len(LIMITS))
"""A vector function keeps both units busy. What follows it in the list is serial."""

UNTUNED = "core.untuned_factor"


class Price(NamedTuple):
    """One of a measure keeps `resource` busy for the figure `times` over the figure `per`. A figure left out is 1."""

    resource: int
    times: str | None = None
    per: str | None = None


PRICES = {
    "call": Price(OVERHEAD, "core.call_cycles"),
    "loop": Price(OVERHEAD, "core.loop_cycles"),
    "loop_lane_bytes": Price(OVERHEAD, "core.loop_cycles", "core.vector_bytes"),
    "step": Price(SCALAR, "core.scalar_cycles"),
    "branch": Price(BRANCH, "core.branch_cycles"),
    "read_bytes": Price(MEMORY, per="core.vector_bytes"),
    "written_bytes": Price(MEMORY, per="core.fill_bytes_per_cycle"),
    "reread_bytes": Price(MEMORY, "core.reload_share", "core.vector_bytes"),
    "rewritten_bytes": Price(MEMORY, "core.reload_share", "core.fill_bytes_per_cycle"),
    "lone_access": Price(MEMORY, per="core.accesses_per_cycle"),
    "load_latency": Price(RECURRENCE, "core.load_latency_cycles"),
    "uncounted": Price(OVERHEAD),
}
for _name in FAR_BYTES:
    PRICES[_name] = Price(NO_DMA, f"far.{_name.removeprefix('far_').removesuffix('_bytes')}_cycles")
for _dtype in DTYPES:
    for _name in INSTRUCTIONS:
        _unit = MULTIPLIER if _name == "multiply" else ADDER
        PRICES[f"{_dtype}_{_name}"] = Price(_unit, per=f"{_dtype}.{_name}_per_cycle")
        PRICES[f"{_dtype}_{_name}_latency"] = Price(RECURRENCE, f"{_dtype}.{_name}_latency_cycles")
    for _name in functions_of(_dtype):
        PRICES[f"{_dtype}_{_name}"] = Price(FUNCTION, f"{_dtype}.{_name}_cycles")
        PRICES[f"{_dtype}_{_name}_call"] = Price(SCALAR, f"{_dtype}.{_name}_call_cycles")

FIGURES = frozenset(figure for price in PRICES.values() for figure in price[1:] if figure) | {UNTUNED}
"""Those that price a core's own work, and nothing else."""
RESOURCES = np.array([PRICES[name].resource for name in MEASURES], np.uint8)


def cost(measure: str, values: Mapping[str, float]) -> float:
    """The cycles for which one of a measure keeps its resource busy, given the figures' values."""
    _, times, per = PRICES[measure]
    return (values[times] if times else 1.0) / (values[per] if per else 1.0) if times or per else 0.0


def costs(values: Mapping[str, float]) -> NDArray[np.float64]:
    return np.array([cost(name, values) for name in MEASURES])


@inlined
def tally_cycles(rates: Any, tally: Any) -> float:
    doubt = 1.0 if tally["origin"] == PRIMITIVE_WORK else rates["core_untuned_factor"]
    return tally["amount"] * rates["costs"][tally["measure"]] * doubt


@inlined
def piece_cycles(rates: Any, tallies: Any, start: int, stop: int) -> tuple[float, int, int]:
    """Of the piece that begins at `start`: its cycles, the resource that bounds it, and where the next piece begins."""
    memory = multiplier = adder = recurrence = function = serial = 0.0
    at = start
    while at < stop and tallies[at]["piece"] == tallies[start]["piece"]:
        resource, cycles = RESOURCES[tallies[at]["measure"]], tally_cycles(rates, tallies[at])
        memory += cycles if resource == MEMORY else 0.0
        multiplier += cycles if resource == MULTIPLIER else 0.0
        adder += cycles if resource == ADDER else 0.0
        recurrence += cycles if resource == RECURRENCE else 0.0
        function += cycles if resource == FUNCTION else 0.0
        serial += cycles if resource > FUNCTION else 0.0
        at += 1
    busiest, limit = function + (multiplier if multiplier >= adder else adder), MULTIPLIER + (adder > multiplier)
    if memory > busiest:
        busiest, limit = memory, MEMORY
    if recurrence > busiest:
        busiest, limit = recurrence, RECURRENCE
    return serial + busiest, limit, at


@inlined
def event_cycles(rates: Any, tallies: Any, event: Any) -> float:
    """Of a COMPUTE or a CHARGE event. A charge is a guess about plain code, so it shares that code's doubt."""
    if event["kind"] == CHARGE:
        return event["count"] * rates["core_untuned_factor"]
    total, at, stop = 0.0, event["offset"], event["offset"] + event["count"]
    while at < stop:
        cycles, _, at = piece_cycles(rates, tallies, at, stop)
        total += cycles
    return total
