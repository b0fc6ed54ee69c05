"""The price of a core's own work. docs/timing.md gives the model.

The units of a core work side by side, so a piece of code takes as long as its busiest resource, plus what is serial.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.compiler.decorators import inlined
from emu.compiler.pointers import view
from emu.log.counts import (
    DTYPES,
    FAR_BYTES,
    IN_DDR,
    INSTRUCTIONS,
    LINE_BYTES,
    MEASURES,
    ON_THE_CHIP,
    PRIMITIVE_WORK,
    STALLS,
    functions_of,
)
from emu.log.events import CHARGE

LIMITS = (
    *("memory", "multiplier", "adder", "recurrence", "function", "schedule"),
    *("overhead", "branch", "scalar", "charge", "no_dma"),
)
MEMORY, MULTIPLIER, ADDER, RECURRENCE, FUNCTION, SCHEDULE, OVERHEAD, BRANCH, SCALAR, CHARGED, NO_DMA = range(
    len(LIMITS)
)
"""A vector function keeps both units busy. The schedule as written stands against all the others together. What
follows it in the list is serial."""

UNTUNED = "core.untuned_factor"
C_AS_WRITTEN, PYTHON_AS_WRITTEN = "compiler.schedule_factor", "compiler.python_as_written"
"""They multiply the schedules of each language's loops. At 0, the tuned price is left."""
RULES = (
    *("core.multipliers", "core.alus", "compiler.assumes_aliasing", "compiler.tests_pointers"),
    *("compiler.packed_bytes", "compiler.partial_sums", "compiler.loop_start_cycles"),
)
"""The figures that only a schedule reads."""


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
    "unrecorded": Price(OVERHEAD),
    "store_latency": Price(RECURRENCE, "core.store_latency_cycles"),
    "call_and_return": Price(BRANCH, "compiler.call_cycles"),
    "convert_call": Price(SCALAR, "compiler.convert_call_cycles"),
    "c_schedule": Price(SCHEDULE, C_AS_WRITTEN),
    "python_schedule": Price(SCHEDULE, PYTHON_AS_WRITTEN),
}
PRICES |= dict.fromkeys(STALLS, Price(NO_DMA)) | {"delay": Price(BRANCH)}
PRICES |= {name: Price(NO_DMA, f"cache.{name}_cycles") for name in (*IN_DDR, *ON_THE_CHIP)}
for _name in (*FAR_BYTES, *LINE_BYTES):
    PRICES[_name] = Price(NO_DMA, f"far.{_name.partition('_')[2].removesuffix('_bytes')}_cycles")
_IN_CYCLES = ("buffer_full", "delay")
for _dtype in DTYPES:
    for _name in INSTRUCTIONS:
        _unit = MULTIPLIER if _name == "multiply" else ADDER
        PRICES[f"{_dtype}_{_name}"] = Price(_unit, per=f"{_dtype}.{_name}_per_cycle")
        PRICES[f"{_dtype}_{_name}_latency"] = Price(RECURRENCE, f"{_dtype}.{_name}_latency_cycles")
    for _name in functions_of(_dtype):
        PRICES[f"{_dtype}_{_name}"] = Price(FUNCTION, f"{_dtype}.{_name}_cycles")
        PRICES[f"{_dtype}_{_name}_call"] = Price(SCALAR, f"{_dtype}.{_name}_call_cycles")

FIGURES = frozenset(figure for price in PRICES.values() for figure in price[1:] if figure) | {UNTUNED, *RULES}
"""Those that price a core's own work, and nothing else."""
RESOURCES = np.array([PRICES[name].resource for name in MEASURES], np.uint8)


def cost(measure: str, values: Mapping[str, float]) -> float:
    """The cycles for which one of a measure keeps its resource busy, given the figures' values.

    A chip prices what plain accesses move either by the stalls of its caches or, if it has none, by the byte.
    """
    _, times, per = PRICES[measure]
    if not (times or per):
        return float(measure in _IN_CYCLES)
    if measure in LINE_BYTES and "cache.l1d_bytes" in values:
        return 0.0
    return (values.get(times, 0.0) if times else 1.0) / (values[per] if per else 1.0)


def costs(values: Mapping[str, float]) -> NDArray[np.float64]:
    return np.array([cost(name, values) for name in MEASURES])


@inlined
def counter_index(rates: Any, key: int) -> int:
    """Where a loop's counter stands in the table that emu.timing.schedule.with_schedules puts behind the rates."""
    keys = view(int(rates["schedule_table"]), int(rates["schedule_counters"]), np.float64)
    low, high = 0, len(keys) - 1
    while low < high:
        middle = (low + high) // 2
        if keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def scheduled_cycles(rates: Any, index: int) -> float:
    """For one count of that counter, by the compiler's rules."""
    count = int(rates["schedule_counters"])
    return view(int(rates["schedule_table"]), 2 * count, np.float64)[count + index]


@inlined
def tally_cycles(rates: Any, tally: Any) -> float:
    cycles = tally["amount"] * rates["costs"][tally["measure"]]
    if RESOURCES[tally["measure"]] == SCHEDULE:
        return cycles * scheduled_cycles(rates, counter_index(rates, tally["site"])) if cycles else 0.0
    return cycles if tally["origin"] == PRIMITIVE_WORK else cycles * rates["plain_code_factor"]


@inlined
def piece_cycles(rates: Any, tallies: Any, start: int, stop: int) -> tuple[float, int, float, int]:
    """Of the piece that begins at `start`: its tuned cycles, the resource that bounds those, its schedule's cycles,
    and where the next piece begins. It takes the longer of the two times.
    """
    memory = multiplier = adder = recurrence = function = schedule = serial = 0.0
    at = start
    while at < stop and tallies[at]["piece"] == tallies[start]["piece"]:
        resource, cycles = RESOURCES[tallies[at]["measure"]], tally_cycles(rates, tallies[at])
        memory += cycles if resource == MEMORY else 0.0
        multiplier += cycles if resource == MULTIPLIER else 0.0
        adder += cycles if resource == ADDER else 0.0
        recurrence += cycles if resource == RECURRENCE else 0.0
        function += cycles if resource == FUNCTION else 0.0
        schedule += cycles if resource == SCHEDULE else 0.0
        serial += cycles if resource > SCHEDULE else 0.0
        at += 1
    busiest, limit = function + multiplier, MULTIPLIER
    if adder > multiplier:
        busiest, limit = function + adder, ADDER
    if memory > busiest:
        busiest, limit = memory, MEMORY
    if recurrence > busiest:
        busiest, limit = recurrence, RECURRENCE
    return serial + busiest, limit, schedule, at


@inlined
def event_cycles(rates: Any, tallies: Any, event: Any) -> float:
    """Of a COMPUTE or a CHARGE event."""
    if event["kind"] == CHARGE:
        return event["count"] * rates["core_untuned_factor"]
    total, at, stop = 0.0, event["offset"], event["offset"] + event["count"]
    while at < stop:
        tuned, _, schedule, at = piece_cycles(rates, tallies, at, stop)
        total += schedule if schedule > tuned else tuned
    return total
