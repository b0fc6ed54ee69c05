"""A log's compute, added up: by source line, by operation, and by the figure that prices it."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from emu.chips import Chip
from emu.compiler.decorators import compiled, inlined, routine
from emu.compiler.pointers import address_of, view
from emu.log import sites
from emu.log.counts import CHARGED_WORK, FLOATS, MEASURES, OPERATIONS, PRIMITIVE_WORK
from emu.log.events import CHARGE, COMPUTE, Log
from emu.timing import compute
from emu.timing.compute import ADDER, CHARGED, FUNCTION, LIMITS, MULTIPLIER, NO_DMA, RESOURCES, UNTUNED
from emu.timing.rates import RATES, rates_at, uncertain

_TABLE_SIZES = 2**7, 2**11, 2**15
"""Of the hash table of lines. Clearing a large one takes longer than most logs do."""
_MEASURES = len(MEASURES)
_LINE = np.dtype([("site", np.int64), ("used", np.int64), ("cycles", np.float64, len(LIMITS))])
_SUMS = np.dtype(
    [(name, np.float64, _MEASURES) for name in ("amounts", "on_a_core", "in_a_phase", "on_busiest_cores")]
    + [(name, np.float64) for name in ("charged", "counted_for_charge", "doubted")]
)
_OPERATION = {name: name.removesuffix("_call") for name in MEASURES if name.removesuffix("_call") in OPERATIONS}
_NO_FLOPS = ("compare", "convert")


class Line(NamedTuple):
    file: str
    line: int
    cycles: int
    """Over all cores."""
    limit: str


class Work:
    """What the cores computed in a run, or in a range of its phases."""

    def __init__(self, log: Log, chip: Chip, phases: range | None = None) -> None:
        self._chip, self._cores = chip, len(log.cores)
        bounds = log.bounds if phases is None else log.bounds[phases.start : phases.stop + 1]
        spans = log.tally_bounds if phases is None else log.tally_bounds[phases.start : phases.stop + 1]
        for places in _TABLE_SIZES:
            self._lines, sums = np.zeros(places, _LINE), np.zeros(1, _SUMS)
            _add_up(rates_at(chip), log.events, bounds, log.tallies, spans, self._lines, sums)
            if not self._lines["used"].all():
                break
        self._sums = sums = sums[0]
        self._used = sums["amounts"].nonzero()[0].tolist()
        self.amounts: dict[str, float] = {MEASURES[measure]: float(sums["amounts"][measure]) for measure in self._used}
        self.charged_cycles = round(sums["charged"])
        self.counted_for_charge_cycles = float(sums["counted_for_charge"])
        """What the plain code of the kernels that call `charge` would have cost by its counts."""

        self.operations: dict[str, int] = {}
        for measure, amount in self.amounts.items():
            if name := _OPERATION.get(measure):
                self.operations[name] = self.operations.get(name, 0) + round(amount)
        self.flops = {
            name: n for name, n in self.operations.items() if name.startswith(FLOATS) and not name.endswith(_NO_FLOPS)
        }

    def gflops(self, cycles: int) -> float | None:
        return sum(self.flops.values()) * self._chip["core.clock_ghz"] / cycles if self.flops and cycles else None

    @property
    def peak_gflops(self) -> float | None:
        """With both units busy in every cycle, in the quickest of the dtypes that occur."""
        chip, dtypes = self._chip, {name.partition("_")[0] for name in self.flops}
        rates = [chip[f"{dtype}.multiply_per_cycle"] + chip[f"{dtype}.add_per_cycle"] for dtype in dtypes]
        return max(rates) * self._cores * chip["core.clock_ghz"] if rates else None

    def lines(self) -> list[Line]:
        """The costliest first. Plain accesses outside L2 get an entry of their own where another limit hides them."""
        found = []
        for site, _, cycles in self._lines[self._lines["used"].nonzero()].tolist():
            spent = cycles.tolist()
            if (total := round(sum(spent))) and (place := sites.decode(site)):
                limit = spent.index(max(spent))
                if limit != NO_DMA and (far := round(spent[NO_DMA])):
                    found.append(Line(*place, far, LIMITS[NO_DMA]))
                    total -= far
                found.append(Line(*place, total, LIMITS[limit]))
        return sorted(found, key=lambda line: (-line.cycles, line))

    def reach(self) -> dict[str, float]:
        """By uncertain figure, how far its range would move the run if none of the work that it prices overlapped."""
        reach: dict[str, float] = {}
        for measure in self._used:
            for figure, cycles in _spreads(self._chip, measure):
                reach[figure] = reach.get(figure, 0.0) + cycles * float(self._sums["on_busiest_cores"][measure])
        if self._sums["doubted"] and (ends := uncertain(self._chip).get(UNTUNED)):
            reach[UNTUNED] = float(self._sums["doubted"]) * (ends[1] - ends[0]) / self._chip[UNTUNED]
        return reach


@lru_cache(maxsize=4096)
def _spreads(chip: Chip, measure: int) -> list[tuple[str, float]]:
    """The uncertain figures in a measure's price, each with the cycles between its two ends."""
    name, ends = MEASURES[measure], uncertain(chip)
    values = {figure: chip[figure] for figure in compute.PRICES[name][1:] if figure}
    costs = {f: [compute.cost(name, values | {f: end}) for end in ends[f]] for f in values if f in ends}
    return [(figure, worst - best) for figure, (best, worst) in costs.items()]


@compiled
def _add_up(figures: Any, events: Any, bounds: Any, tallies: Any, spans: Any, lines: Any, all_sums: Any) -> None:
    rates, sums = view(address_of(figures), 1, RATES)[0], all_sums[0]
    on_a_core, in_a_phase = sums["on_a_core"], sums["in_a_phase"]
    for phase in range(len(bounds) - 1):
        most_doubted = 0.0
        for rank in range(bounds.shape[1]):
            doubted = 0.0
            for at in range(bounds[phase, rank], bounds[phase + 1, rank]):
                event = events[at]
                if event["kind"] == CHARGE:
                    cycles = compute.event_cycles(rates, tallies, event)
                    _line(lines, event["site"])["cycles"][CHARGED] += cycles
                    sums["charged"] += cycles
                    doubted += cycles
                elif event["kind"] == COMPUTE and event["count"]:
                    cycles = _attribute(rates, tallies, event["offset"], event["offset"] + event["count"], lines)
                    doubted += cycles if tallies[event["offset"]]["origin"] != PRIMITIVE_WORK else 0.0
            most_doubted = doubted if doubted > most_doubted else most_doubted
            if len(tallies):
                _count(rates, tallies, spans[phase, rank], spans[phase + 1, rank], sums)
            for measure in range(_MEASURES):
                if on_a_core[measure] > in_a_phase[measure]:
                    in_a_phase[measure] = on_a_core[measure]
                on_a_core[measure] = 0.0
        sums["doubted"] += most_doubted
        for measure in range(_MEASURES):
            sums["on_busiest_cores"][measure] += in_a_phase[measure]
            in_a_phase[measure] = 0.0


@inlined
def _count(rates: Any, tallies: Any, start: int, stop: int, sums: Any) -> None:
    priced = start
    for at in range(start, stop):
        tally = tallies[at]
        sums["amounts"][tally["measure"]] += tally["amount"]
        if tally["origin"] != CHARGED_WORK:
            sums["on_a_core"][tally["measure"]] += tally["amount"]
        elif at >= priced:
            cycles, _, priced = compute.piece_cycles(rates, tallies, at, stop)
            sums["counted_for_charge"] += cycles


@routine
def _attribute(rates: Any, tallies: Any, start: int, stop: int, lines: Any) -> float:
    """A piece's cycles go to the lines whose work bounds it. What hides behind that work costs nothing."""
    total = 0.0
    while start < stop:
        cycles, limit, end = compute.piece_cycles(rates, tallies, start, stop)
        for at in range(start, end):
            resource = RESOURCES[tallies[at]["measure"]]
            if resource == limit or resource > FUNCTION or (resource == FUNCTION and MULTIPLIER <= limit <= ADDER):
                _line(lines, tallies[at]["site"])["cycles"][resource] += compute.tally_cycles(rates, tallies[at])
        total, start = total + cycles, end
    return total


@inlined
def _line(lines: Any, site: int) -> Any:
    """A hash table. If it fills, a new site joins the one that it would have displaced."""
    place = (site ^ site >> 18) & (len(lines) - 1)
    for _ in range(len(lines)):
        if not lines[place]["used"]:
            lines[place]["used"], lines[place]["site"] = 1, site
        if lines[place]["site"] == site:
            break
        place = (place + 1) & (len(lines) - 1)
    return lines[place]
