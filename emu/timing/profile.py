"""A log's compute, added up: by source line, by loop, by operation, and by the figure that prices it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from emu.chips import Chip
from emu.compiler.decorators import compiled, inlined
from emu.compiler.pointers import address_of, view
from emu.log import sites
from emu.log.counts import CHARGED_WORK, FLOATS, INTEGERS, MEASURES, OPERATIONS
from emu.log.events import CHARGE, COMPUTE, PRIMITIVE
from emu.timing import compute, loops
from emu.timing.compute import ADDER, CHARGED, FUNCTION, LIMITS, MULTIPLIER, NO_DMA, RESOURCES, SCHEDULE, UNTUNED
from emu.timing.condensed import Condensed
from emu.timing.loops import COUNTER_SUMS, LoopRun
from emu.timing.rates import RATES, rates_at, uncertain
from emu.timing.schedule import with_schedules
from emu.timing.usage import FLOPS, TRAFFIC, USAGE

_TABLE_SIZES = 2**7, 2**11, 2**15
"""Of the hash table of lines. Clearing a large one takes longer than most logs do."""
_MEASURES, _PLAIN_CODE, _C_SCHEDULE = len(MEASURES), PRIMITIVE.code, MEASURES.index("c_schedule")
_LINE = np.dtype([("site", np.int64), ("used", np.int64), ("cycles", np.float64, len(LIMITS))])
_SUMS = np.dtype(
    [(name, np.float64, _MEASURES) for name in ("amounts", "priced", "on_a_core", "in_a_phase", "on_busiest_cores")]
    + [(name, np.float64) for name in ("charged", "charged_on_busiest_cores", "counted_for_charge")]
)
"""The amounts of each measure, and then cycles. `on_busiest_cores` adds up each phase's most on one core."""
_OPERATION = {name: name.removesuffix("_call") for name in MEASURES if name.removesuffix("_call") in OPERATIONS}
_NO_ARITHMETIC = ("compare", "convert")
_LOOPS_IN_REACH = 10
"""A figure's reach comes from scheduling so many of the costliest loops again."""


def _usage_of(measure: str) -> int:
    """The column of a table of usage to which a measure adds, or -1."""
    operation, traffic = _OPERATION.get(measure, ""), measure.removeprefix("far_").removeprefix("line_")
    if operation.startswith(FLOATS) and not operation.endswith(_NO_ARITHMETIC):
        return FLOPS
    return TRAFFIC.index(traffic) if traffic in TRAFFIC else -1


_USAGE_OF = np.array([_usage_of(measure) for measure in MEASURES], np.int8)


class Line(NamedTuple):
    file: str
    line: int
    cycles: int
    """Over all cores."""
    limit: str


class Work:
    """What the cores computed in a run."""

    def __init__(self, condensed: Condensed, chip: Chip) -> None:
        log, distinct = condensed.log, condensed.distinct
        self._log, self._chip = distinct, chip
        rates = with_schedules(distinct, rates_at(chip)[np.newaxis])[0]
        sums, occurrences = np.zeros(1, _SUMS), np.zeros((2, len(distinct.events)), np.int64)
        self.usage = np.zeros((len(log.phases), len(log.cores), len(USAGE)))
        """With the plain accesses and the flops filled in."""
        _add_up(
            rates, log.events, condensed.likes, log.bounds, distinct.events, distinct.tallies, distinct.tally_bounds,
            occurrences, self.usage, sums,
        )  # fmt: skip
        for size in _TABLE_SIZES:
            self._lines, self._counters = np.zeros(size, _LINE), np.zeros(len(distinct.loop_counters), COUNTER_SUMS)
            declared = _attribute(rates, distinct.events, occurrences[0], distinct.tallies, self._lines, self._counters)
            if not self._lines["used"].all():
                break
        self._sums = sums = sums[0]
        self._used = sums["amounts"].nonzero()[0].tolist()
        self.amounts: dict[str, float] = {MEASURES[measure]: float(sums["amounts"][measure]) for measure in self._used}
        self.declared_cycles, self.charged_cycles = round(declared), round(sums["charged"])
        self.counted_for_charge_cycles = float(sums["counted_for_charge"])
        """What the plain code of the kernels that call `charge` would have cost by its counts."""

        self.operations: dict[str, int] = {}
        for measure, amount in self.amounts.items():
            if name := _OPERATION.get(measure):
                self.operations[name] = self.operations.get(name, 0) + round(amount)
        self.flops = self._of_dtypes(FLOATS, _NO_ARITHMETIC)
        self._integer_operations = self._of_dtypes(INTEGERS, ())

    def _of_dtypes(self, dtypes: tuple[str, ...], left_out: tuple[str, ...]) -> dict[str, int]:
        return {
            name: n for name, n in self.operations.items() if name.startswith(dtypes) and not name.endswith(left_out)
        }

    def gflops(self, cycles: int) -> float | None:
        return self._billions_a_second(self.flops, cycles)

    def gops(self, cycles: int) -> float | None:
        return self._billions_a_second(self._integer_operations, cycles)

    def _billions_a_second(self, operations: dict[str, int], cycles: int) -> float | None:
        return sum(operations.values()) * self._chip["core.clock_ghz"] / cycles if operations and cycles else None

    @property
    def peak_gflops(self) -> float | None:
        return self._peak(self.flops)

    @property
    def peak_gops(self) -> float | None:
        return self._peak(self._integer_operations)

    def _peak(self, operations: dict[str, int]) -> float | None:
        """With both units busy in every cycle, in the quickest of the dtypes that occur."""
        chip, dtypes = self._chip, {name.partition("_")[0] for name in operations}
        rates = [chip[f"{dtype}.multiply_per_cycle"] + chip[f"{dtype}.add_per_cycle"] for dtype in dtypes]
        return max(rates) * len(self._log.cores) * chip["core.clock_ghz"] if rates else None

    @property
    def arithmetic_cycles(self) -> float:
        """What the operations would take if the cores shared them evenly, and their units never waited."""
        busy: defaultdict[int, float] = defaultdict(float)
        for measure in self._used:
            if name := _OPERATION.get(MEASURES[measure]):
                cost = min(compute.cost(each, self._chip.values) for each in (name, MEASURES[measure]))
                busy[compute.PRICES[name].resource] += float(self._sums["priced"][measure]) * cost
        return (max(busy[MULTIPLIER], busy[ADDER]) + busy[FUNCTION]) / len(self._log.cores)

    @cached_property
    def loops(self) -> list[LoopRun]:
        """The costliest first."""
        used = self._lines[self._lines["cycles"][:, NO_DMA] > 0]
        stalls = dict(zip(used["site"].tolist(), used["cycles"][:, NO_DMA].tolist(), strict=True))
        return loops.runs_of(self._log, self._chip, self._counters, stalls)

    @cached_property
    def lines(self) -> list[Line]:
        """The costliest first. Plain accesses outside L2 get an entry of their own where another limit hides them."""
        spent: defaultdict[int, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
        for site, _, cycles in self._lines[self._lines["used"].nonzero()].tolist():
            spent[site].update(zip(LIMITS, cycles.tolist(), strict=True))
        for loop in self.loops:
            for site, limit, share in loop.blame():
                spent[site][limit] += share
        found = [line for site, by_limit in spent.items() for line in _entries(site, by_limit)]
        return sorted(found, key=lambda line: (-line.cycles, line))

    def reach(self) -> dict[str, float]:
        """By uncertain figure, how far its range would move the run if none of the work that it prices overlapped."""
        chip, ends, reach = self._chip, uncertain(self._chip), defaultdict[str, float](float)
        on_busiest_cores = self._sums["on_busiest_cores"]
        for measure in self._used:
            for figure, cycles in _spreads(chip, measure):
                reach[figure] += cycles * float(on_busiest_cores[measure])
        if (charged := float(self._sums["charged_on_busiest_cores"])) and UNTUNED in ends:
            reach[UNTUNED] = charged * (ends[UNTUNED][1] - ends[UNTUNED][0]) / chip[UNTUNED]
        if all_cores := self.amounts.get("c_schedule"):
            busiest_share = float(on_busiest_cores[_C_SCHEDULE]) / all_cores
            for loop in self.loops[:_LOOPS_IN_REACH]:
                for figure, cycles in loop.spreads():
                    reach[figure] += cycles * busiest_share
        return dict(reach)


def _entries(site: int, by_limit: dict[str, float]) -> Iterator[Line]:
    if (total := round(sum(by_limit.values()))) and (where := sites.decode(site)):
        limit = max(by_limit, key=by_limit.__getitem__)
        if limit != LIMITS[NO_DMA] and (far := round(by_limit[LIMITS[NO_DMA]])):
            yield Line(*where, far, LIMITS[NO_DMA])
            total -= far
        yield Line(*where, total, limit)


@lru_cache(maxsize=4096)
def _spreads(chip: Chip, measure: int) -> list[tuple[str, float]]:
    """The uncertain figures in a measure's price, each with the cycles between its two ends."""
    name, ends = MEASURES[measure], uncertain(chip)
    figures = [figure for figure in compute.PRICES[name][1:] if figure in ends]
    costs = {f: [compute.cost(name, chip.values | {f: end}) for end in ends[f]] for f in figures}
    return [(figure, worst - best) for figure, (best, worst) in costs.items()]


@compiled
def _add_up(
    figures: Any, events: Any, likes: Any, bounds: Any, distinct: Any, tallies: Any, spans: Any, occurrences: Any,
    usage: Any, all_sums: Any,
) -> None:  # fmt: skip
    """Leaves in the first row of `occurrences` how often each distinct event occurs. The second is scratch."""
    rates, sums = view(address_of(figures), 1, RATES)[0], all_sums[0]
    on_a_core, in_a_phase, priced = sums["on_a_core"], sums["in_a_phase"], sums["priced"]
    on_busiest_cores, in_the_run, here = sums["on_busiest_cores"], occurrences[0], occurrences[1]
    for phase in range(len(bounds) - 1):
        most_charged = 0.0
        for rank in range(bounds.shape[1]):
            charged, used = 0.0, usage[phase, rank]
            for at in range(bounds[phase, rank], bounds[phase + 1, rank]):
                if events[at]["kind"] == CHARGE or events[at]["kind"] == COMPUTE:
                    here[likes[at]] += 1
            for at in range(bounds[phase, rank], bounds[phase + 1, rank]):
                if events[at]["kind"] != CHARGE and events[at]["kind"] != COMPUTE:
                    continue
                index = likes[at]
                if here[index] and distinct[index]["kind"] == CHARGE:
                    charged += here[index] * compute.event_cycles(rates, tallies, distinct[index])
                elif here[index]:
                    _count_event(rates, distinct[index], tallies, here[index], sums, used)
                in_the_run[index] += here[index]
                here[index] = 0
            _count_charged_code(rates, tallies, spans[phase, rank], spans[phase + 1, rank], sums, used)
            sums["charged"] += charged
            most_charged = max(charged, most_charged)
            for each in range(_MEASURES):
                priced[each] += on_a_core[each]
                in_a_phase[each] = max(on_a_core[each], in_a_phase[each])
                on_a_core[each] = 0.0
        sums["charged_on_busiest_cores"] += most_charged
        for each in range(_MEASURES):
            on_busiest_cores[each] += in_a_phase[each]
            in_a_phase[each] = 0.0


@inlined
def _count(rates: Any, tally: Any, times: int, sums: Any, used: Any) -> float:
    """Adds a tally so many times, and returns that amount. The amount of a schedule is its cycles."""
    measure, amount = tally["measure"], times * tally["amount"]
    if RESOURCES[measure] == SCHEDULE:
        amount *= compute.scheduled_cycles(rates, compute.counter_index(rates, tally["site"]))
    sums["amounts"][measure] += amount
    if _USAGE_OF[measure] >= 0:
        used[_USAGE_OF[measure]] += amount
    return amount


@inlined
def _count_event(rates: Any, event: Any, tallies: Any, times: int, sums: Any, used: Any) -> None:
    for at in range(event["offset"], event["offset"] + event["count"]):
        amount = _count(rates, tallies[at], times, sums, used)
        sums["on_a_core"][tallies[at]["measure"]] += amount


@inlined
def _count_charged_code(rates: Any, tallies: Any, start: int, stop: int, sums: Any, used: Any) -> None:
    """The plain code of a kernel that calls `charge` is counted, but no event holds it."""
    priced = start
    for at in range(start, stop):
        if tallies[at]["origin"] == CHARGED_WORK:
            _count(rates, tallies[at], 1, sums, used)
            if at >= priced:
                cycles, _, _, priced = compute.piece_cycles(rates, tallies, at, stop)
                sums["counted_for_charge"] += cycles


@compiled
def _attribute(figures: Any, distinct: Any, occurrences: Any, tallies: Any, lines: Any, counters: Any) -> float:
    """Shares the cycles out to lines and to loops' counters. Returns those that primitives have declared."""
    rates, declared = view(address_of(figures), 1, RATES)[0], 0.0
    for at in range(len(distinct)):
        event, times = distinct[at], occurrences[at]
        if event["kind"] == CHARGE:
            _line(lines, event["site"])["cycles"][CHARGED] += times * compute.event_cycles(rates, tallies, event)
        elif event["kind"] == COMPUTE:
            start, stop = event["offset"], event["offset"] + event["count"]
            while start < stop:
                cycles, start = _attribute_piece(rates, tallies, start, stop, times, lines, counters)
                declared += 0.0 if event["primitive"] == _PLAIN_CODE else times * cycles
    return declared


@inlined
def _attribute_piece(
    rates: Any, tallies: Any, start: int, stop: int, times: int, lines: Any, counters: Any
) -> tuple[float, int]:
    """A piece's cycles go to the lines whose work bounds it, and what hides behind that work costs nothing.

    Returns the cycles of one run of the piece, and where the next piece begins.
    """
    tuned, limit, schedule, end = compute.piece_cycles(rates, tallies, start, stop)
    is_first_counter = True
    for at in range(start, end):
        tally = tallies[at]
        resource = RESOURCES[tally["measure"]]
        bounds_it = resource == limit or (resource == FUNCTION and MULTIPLIER <= limit <= ADDER)
        if resource == SCHEDULE:
            counter = counters[compute.counter_index(rates, tally["site"])]
            counter["count"] += times * tally["amount"]
            if schedule > tuned:
                counter["billed_cycles"] += times * compute.tally_cycles(rates, tally)
            if is_first_counter and tuned:
                counter["tuned_cycles"] += times * tuned
                counter["tuned_limit"] = limit
            is_first_counter = False
            counter["is_c"] = tally["measure"] == _C_SCHEDULE
        elif schedule <= tuned and (bounds_it or resource > SCHEDULE):
            _line(lines, tally["site"])["cycles"][resource] += times * compute.tally_cycles(rates, tally)
    return schedule if schedule > tuned else tuned, end


@inlined
def _line(lines: Any, site: int) -> Any:
    """A hash table. If it fills, a new site joins the one that it would have displaced."""
    index = (site ^ site >> 18) & (len(lines) - 1)
    for _ in range(len(lines)):
        if not lines[index]["used"]:
            lines[index]["used"], lines[index]["site"] = 1, site
        if lines[index]["site"] == site:
            break
        index = (index + 1) & (len(lines) - 1)
    return lines[index]
