"""Finds bytes that two cores touch in one phase, when one of them writes. It reads only the event log.

It keeps two bits for each byte of the tensors that the phase stores to: read, and written, by the cores so far.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.check import bits
from emu.compiler.decorators import compiled
from emu.core.elements import wide
from emu.log.events import STORE

_NONE = 2**62


class Race(NamedTuple):
    ranks: tuple[int, ...]
    """All that take part in any race."""
    pair: tuple[tuple[int, np.void], tuple[int, np.void]]
    """The rank and the DMA event of each side of one race: the first in memory that the lowest rank is part of."""
    first: int
    stop: int
    """The bytes that both touch, from the start of the first side's tensor."""


def find_race(logs: Sequence[NDArray[np.void]], spans: Mapping[int, tuple[int, int]]) -> Race | None:
    """`logs` are one phase's events by rank. `spans` has each tensor's host address and bytes, as tensors may alias."""
    stored = {int(i) for log in logs for i in np.unique(log["tensor"][log["kind"] == STORE])}
    if len(logs) < 2 or not stored:
        return None
    places, size = _places(spans, stored)
    ranks = range(len(logs))
    with_earlier = _first_clashes(logs, ranks, places, size)
    if min(with_earlier.values()) == _NONE:
        return None
    with_later = _first_clashes(logs, ranks[::-1], places, size)
    racing = tuple(rank for rank in ranks if min(with_earlier[rank], with_later[rank]) < _NONE)

    byte = with_later[racing[0]]
    rows = {rank: list(_rows_at(logs[rank], places, byte)) for rank in racing}
    (mine, my_start), rank, (theirs, their_start) = next(
        (own, rank, other)
        for own in rows[racing[0]]
        for rank in racing[1:]
        for other in rows[rank]
        if STORE in (own[0]["kind"], other[0]["kind"])
    )
    first, stop = max(my_start, their_start), min(my_start + mine["row_bytes"], their_start + theirs["row_bytes"])
    origin = places[mine["tensor"]]
    return Race(racing, ((racing[0], mine), (rank, theirs)), int(first - origin), int(stop - origin))


def _places(spans: Mapping[int, tuple[int, int]], stored: set[int]) -> tuple[NDArray[np.int64], int]:
    """Each tensor's first bit, or -1 if no store can reach it. Tensors that overlap share their bits."""
    groups: list[tuple[int, int, list[int]]] = []
    for index, (start, nbytes) in sorted(spans.items(), key=lambda item: item[1]):
        first, stop, members = groups.pop() if groups and start < groups[-1][1] else (start, start, [])
        groups.append((first, max(stop, start + nbytes), [*members, index]))
    places, size = np.full(max(spans) + 1, -1, np.int64), 0
    for first, stop, members in groups:
        if not stored.isdisjoint(members):
            places[members] = [size + spans[index][0] - first for index in members]
            size += stop - first
    return places, size


def _first_clashes(logs: Sequence[Any], ranks: range, places: NDArray[np.int64], size: int) -> dict[int, int]:
    touched, written = bits.new_bits(size), bits.new_bits(size)
    return {rank: _clash_and_mark(logs[rank], places, touched, written) for rank in ranks}


@compiled
def _clash_and_mark(events: Any, places: Any, touched: Any, written: Any) -> int:
    """The first byte at which these events clash with what is marked. Then it marks them."""
    first = _NONE
    for marking in range(2):
        for at in range(len(events)):
            event = events[at]
            if event["kind"] <= STORE and places[event["tensor"]] >= 0:
                for row in range(event["rows"]):
                    start = places[event["tensor"]] + event["offset"] + row * event["stride"]
                    stop = start + wide(event["row_bytes"])
                    if marking:
                        bits.set_range(touched, start, stop)
                        if event["kind"] == STORE:
                            bits.set_range(written, start, stop)
                    elif (found := bits.find(touched if event["kind"] == STORE else written, start, stop, 1)) < stop:
                        first = min(first, found)
    return first


def _rows_at(log: NDArray[np.void], places: NDArray[np.int64], byte: int) -> list[tuple[np.void, int]]:
    """The first load and the first store that hold this byte, each with the start of its row."""
    dmas = log[log["kind"] <= STORE]
    dmas = dmas[places[dmas["tensor"]] >= 0]
    step = np.abs(dmas["stride"])
    lowest = places[dmas["tensor"]] + dmas["offset"] + np.minimum(dmas["stride"], 0) * (dmas["rows"] - 1)
    starts = lowest + np.clip((byte - lowest) // np.maximum(step, 1), 0, dmas["rows"] - 1) * step
    holding = np.flatnonzero((starts <= byte) & (byte < starts + dmas["row_bytes"]))
    firsts = holding[np.unique(dmas["kind"][holding], return_index=True)[1]]
    return [(dmas[at], int(starts[at])) for at in sorted(firsts)]
