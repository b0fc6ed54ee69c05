"""Advice on a C loop as it is written. Each saving comes from scheduling the loop again with the change."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

from emu.log import sites
from emu.log.loops import CLOSE_TRIPS, TRIPS, Operation
from emu.timing import reasons
from emu.timing.estimate import Estimate
from emu.timing.loops import LoopRun
from emu.timing.remedy import Remedy
from emu.timing.schedule import AS_WRITTEN
from emu.timing.scheduler import Change

_LOOPS_TRIED = 3
_PARTIAL_SUMS = 4
_ALIGNED_TRIPS = 8


class Proposal(NamedTuple):
    saved_cycles: float
    """Over all cores, were nothing overlapped."""
    remedy: Callable[[], Remedy | None]


_NOTHING = Proposal(0, lambda: None)


def best_change(estimate: Estimate) -> Proposal:
    """Only the one that promises most is timed."""
    runs = [run for run in estimate.work.loops[:_LOOPS_TRIED] if run.is_c and run.count(TRIPS)]
    tried = [(run, change, words) for run in runs for change, words in _changes(run)]
    savings = [run.cycles_with(AS_WRITTEN) - run.cycles_with(change) for run, change, _ in tried]
    if not tried or max(savings) <= 0:
        return _NOTHING
    run, change, words = tried[savings.index(max(savings))]
    if not (where := sites.decode(run.graph.site)):
        return _NOTHING
    per_trip = round(run.cycles_per_trip, 2)
    said = (
        f"A trip of the loop at {os.path.basename(where.file)}:{where.line} takes {per_trip:,g} "
        f"cycle{'' if per_trip == 1 else 's'}, as {reasons.cause(run).partition(';')[0]}: {words}"
    )
    if not change.without_calls:
        return Proposal(max(savings), lambda: Remedy(said, estimate.saved_by_changing(run.graph, change)))
    # The log's tuned price still holds the calls, so a replay would save nothing.
    qualifier = {0: "at least ", "call_and_return": "about "}.get(reasons.costliest_call(run).latency, "at most ")
    return Proposal(max(savings), lambda: Remedy(said, max(savings) / len(estimate.log.cores), qualifier))


def _changes(run: LoopRun) -> Iterator[tuple[Change, str]]:
    graph, interval = run.graph, run.interval
    if graph.obstacle == "call" and all(each.name != "the call" for each in graph.operations):
        yield Change(without_calls=True), _instead_of(reasons.costliest_call(run))
    if not interval:
        return
    kind = interval.dependence.kind if interval.dependence else None
    if kind == "alias" and not run.count(CLOSE_TRIPS):
        stores = {graph.operations[each.source] for each in graph.dependences if each.kind == "alias"}
        names = " and ".join(sorted({name for each in stores if (name := reasons.array_of(each))}))
        how = f"declaring {names or 'its pointer'} restrict"
        if "->" in names or "." in names:
            how = f"copying {names} to a local restrict pointer"
        yield Change(restrict=True), f"{how}, if nothing else points there,"
    if kind == "sum":
        yield Change(partial_sums=_PARTIAL_SUMS), f"keeping {_PARTIAL_SUMS} partial results, and joining them after it,"
    if kind is None and not run.schedule.interval_when_close and not graph.unroll:
        yield Change(aligned_trips=_ALIGNED_TRIPS), _declarations(run)


def _declarations(run: LoopRun) -> str:
    nbytes = run.chip["compiler.packed_bytes"]
    trips = f"its trips with #pragma MUST_ITERATE({_ALIGNED_TRIPS}, , {_ALIGNED_TRIPS}),"
    if any(each.stride_bytes and max(each.nbytes, each.alignment) < nbytes for each in run.graph.operations):
        aligned = f"its pointers aligned, each with _nassert((int)p % {nbytes} == 0)"
        return f"packing its operands, with intrinsics or by declaring {aligned}, and {trips}"
    return f"declaring a factor of {trips}"


def _instead_of(call: Operation) -> str:
    if "division" in call.name:
        return "taking it out of the loop, as by multiplying by a reciprocal or masking an index,"
    if "conversion" in call.name:
        return "taking it out of the loop, by converting to int first,"
    if call.name.endswith(("printf", "puts", "putchar")):
        return "taking the call out of the loop"
    if call.latency == "call_and_return":
        return "taking it out of the loop, or making that function static in this source or a header,"
    if call.latency:
        return "taking the call out of the loop"
    return "taking the call out of the loop, or writing its code there,"
