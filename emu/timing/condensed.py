"""A log in the form that the engine replays, made once for all the times that a report replays it.

Kernels repeat themselves, and two steps take advantage of that. Events that must have the same price under any figures
are priced only once. And in a long phase, like DMAs that follow each other in a core's queue are timed as one batch.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.compiler.decorators import compiled, inlined
from emu.compiler.pointers import address_of, view, wide
from emu.log.counts import CHARGED_WORK, TALLY
from emu.log.events import CHARGE, COMPUTE, EVENT, STORE, WAIT, WAIT_SIGNAL, Log
from emu.timing.bank_conflicts import find_conflicts
from emu.timing.rates import RATES, Rates

FEWEST_BATCHES = 256
"""A batch holds at most one in so many of a core's events in its phase, so that cores still meet at many points."""
_SLOTS = 4093
"""Of the hash table of distinct events. When two share a slot, one is merely priced twice."""


class Condensed(NamedTuple):
    log: Log
    """With each batch as its first DMA, whose `count` says how many more follow it."""
    distinct: Log
    """The first of each set of events that have one price. Its tallies are theirs, and those that no event holds."""
    likes: NDArray[np.uint32]
    """For each event of `log` that has a price, its index in `distinct`."""
    conflicts: NDArray[np.void]
    """For each event of `log`."""


def condense(log: Log, rates: Rates) -> Condensed:
    burst_bytes = int(rates.view(RATES)[0]["ddr_burst_bytes"])
    log = _in_batches(log, burst_bytes)
    likes, slots = np.zeros(len(log.events), np.uint32), np.zeros(_SLOTS, np.uint32)
    events, tallies = np.empty(len(log.events), EVENT), np.empty(len(log.tallies), TALLY)
    spans = log.tally_bounds if len(log.tallies) else np.zeros_like(log.bounds)
    bounds, new_spans = np.empty_like(log.bounds), np.empty_like(log.bounds)
    _find_likes(
        log.events, log.bounds, log.tallies, spans, burst_bytes, slots, likes, events, bounds, tallies, new_spans
    )
    events, tallies = events[: bounds[-1, -1]], tallies[: new_spans[-1, -1]]
    distinct = Log(events, bounds, log.cores, log.phases, log.tensors, log.launched, tallies, new_spans)
    return Condensed(log, distinct, likes, find_conflicts(log, rates))


def unbatched_times(condensed: Condensed, times: NDArray[np.int64], event_count: int) -> NDArray[np.int64]:
    """From the times of the condensed events to those of the log's own. A batch's DMAs share its span evenly."""
    events = condensed.log.events
    if len(events) == event_count:
        return times
    sizes = np.where(events["kind"] <= STORE, events["count"] + 1, 1)
    batch = np.repeat(np.arange(len(events)), sizes)
    positions = np.arange(event_count) - (np.cumsum(sizes) - sizes)[batch]
    starts, spans = times[batch, :1], np.diff(times)[batch]
    return starts + spans * np.add.outer(positions, (0, 1)) // sizes[batch, np.newaxis]


def _in_batches(log: Log, burst_bytes: int) -> Log:
    if len(log.events) < 2 * FEWEST_BATCHES * len(log.cores):
        return log
    new_index = np.zeros(len(log.events) + 1, np.int64)
    if (count := _form_batches(log.events, log.bounds, burst_bytes, new_index)) == len(log.events):
        return log
    events = np.empty(count, EVENT)
    _gather_batches(log.events, log.bounds, new_index, events)
    return replace(log, events=events, bounds=new_index[log.bounds])


@inlined
def _are_like_dmas(one: Any, other: Any, burst_bytes: int) -> bool:
    """DDR's model sees of a DMA only its shape and where it starts within a burst."""
    return (
        one["kind"] == other["kind"]
        and one["region"] == other["region"]
        and one["rows"] == other["rows"]
        and one["row_bytes"] == other["row_bytes"]
        and one["stride"] == other["stride"]
        and (one["offset"] - other["offset"]) % burst_bytes == 0
    )


@inlined
def _first_of_awaited_core(event: Any, rank: int, bounds: Any) -> int:
    """A wait's ticket counts from this index."""
    return bounds[0, wide(event["tensor"]) if event["kind"] == WAIT_SIGNAL else rank]


@compiled
def _form_batches(events: Any, bounds: Any, burst_bytes: int, new_index: Any) -> int:
    """Gives each event the index of its batch, and returns their count. A DMA that is awaited ends its batch."""
    cores, starts_a_batch = bounds.shape[1], new_index  # each mark is read just before it is overwritten
    for rank in range(cores):
        for at in range(bounds[0, rank], bounds[-1, rank]):
            if events[at]["kind"] == WAIT or events[at]["kind"] == WAIT_SIGNAL:
                starts_a_batch[_first_of_awaited_core(events[at], rank, bounds) + events[at]["count"]] = 1
    count = 0
    for rank in range(cores):
        for phase in range(len(bounds) - 1):
            logged = 0
            for each in range(cores):
                logged += bounds[phase + 1, each] - bounds[phase, each]
            largest, first = logged // (cores * FEWEST_BATCHES), bounds[phase, rank]
            for at in range(first, bounds[phase + 1, rank]):
                event = events[at]
                has_room = 0 < at - first < largest and not starts_a_batch[at]
                is_of_its_stream = event["kind"] <= STORE and event["tensor"] == events[first]["tensor"]
                if not (has_room and is_of_its_stream and _are_like_dmas(event, events[first], burst_bytes)):
                    first, count = at, count + 1
                new_index[at] = count - 1
    new_index[-1] = count
    return count


@compiled
def _gather_batches(events: Any, bounds: Any, new_index: Any, batches: Any) -> None:
    for rank in range(bounds.shape[1]):
        for at in range(bounds[0, rank], bounds[-1, rank]):
            event, index = events[at], new_index[at]
            if at and index == new_index[at - 1]:
                batches[index]["count"] += 1
                continue
            batches[index] = event
            if event["kind"] == WAIT or event["kind"] == WAIT_SIGNAL:
                first = _first_of_awaited_core(event, rank, bounds)
                batches[index]["count"] = new_index[first + event["count"] - 1] - new_index[first] + 1


@inlined
def _slot_of(event: Any, tallies: Any, burst_bytes: int) -> int:
    if event["kind"] <= STORE:
        shape = 31 * wide(event["rows"]) + 7 * wide(event["row_bytes"]) + event["stride"] // 3
        return (shape + event["offset"] % burst_bytes + 257 * wide(event["kind"])) % _SLOTS
    key = float(wide(event["site"]) + event["count"])
    for at in range(event["count"] if event["kind"] == COMPUTE else 0):
        key += (at + 1) * tallies[event["offset"] + at]["amount"]
    return wide(min(key, 2.0**62)) % _SLOTS


@inlined
def _have_one_price(event: Any, tallies: Any, known: Any, known_tallies: Any, burst_bytes: int) -> bool:
    if event["kind"] <= STORE:
        return _are_like_dmas(event, known, burst_bytes)
    if event["kind"] != known["kind"] or event["count"] != known["count"] or event["site"] != known["site"]:
        return False
    if event["kind"] == CHARGE:
        return True
    words, differing = event["count"] * tallies.itemsize // 8, 0
    own = view(address_of(tallies) + event["offset"] * tallies.itemsize, words, np.int64)
    theirs = view(address_of(known_tallies) + known["offset"] * tallies.itemsize, words, np.int64)
    for at in range(words):
        differing |= own[at] ^ theirs[at]
    return differing == 0 and event["primitive"] == known["primitive"]


@compiled
def _find_likes(
    events: Any, bounds: Any, tallies: Any, spans: Any, burst_bytes: int, slots: Any, likes: Any,
    distinct: Any, new_bounds: Any, new_tallies: Any, new_spans: Any,
) -> None:  # fmt: skip
    found = tallied = 0
    for rank in range(bounds.shape[1]):
        new_bounds[0, rank], new_spans[0, rank] = found, tallied
        for phase in range(len(bounds) - 1):
            held = 0
            for at in range(bounds[phase, rank], bounds[phase + 1, rank]):
                event = events[at]
                if event["kind"] > STORE and event["kind"] != COMPUTE and event["kind"] != CHARGE:
                    continue
                own_tallies = event["count"] if event["kind"] == COMPUTE else 0
                held += own_tallies
                slot = _slot_of(event, tallies, burst_bytes)
                if not (found and _have_one_price(event, tallies, distinct[slots[slot]], new_tallies, burst_bytes)):
                    slots[slot], distinct[found] = found, event
                    if event["kind"] == COMPUTE:
                        distinct[found]["offset"] = tallied
                    for each in range(own_tallies):
                        new_tallies[tallied + each] = tallies[event["offset"] + each]
                    found, tallied = found + 1, tallied + own_tallies
                likes[at] = slots[slot]
            if held < spans[phase + 1, rank] - spans[phase, rank]:
                for at in range(spans[phase, rank], spans[phase + 1, rank]):
                    if tallies[at]["origin"] == CHARGED_WORK:
                        new_tallies[tallied] = tallies[at]
                        tallied += 1
            new_bounds[phase + 1, rank], new_spans[phase + 1, rank] = found, tallied
