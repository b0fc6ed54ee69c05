"""Finds bytes that two cores touch in one phase, when one of them writes. It reads only the event log.

It keeps two bits for each byte of the tensors that the phase stores to: touched, and written, by the cores so far.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from emu.check import bits
from emu.check.layouts import Layouts, run_at
from emu.compiler.decorators import compiled
from emu.log.events import LOAD, STORE, Placement

_NONE = 2**62


class OnHost(Protocol):
    @property
    def placement(self) -> Placement: ...
    @property
    def host(self) -> int: ...
    @property
    def extents(self) -> tuple[int, ...]: ...
    @property
    def span(self) -> tuple[int, int]: ...


class Race(NamedTuple):
    ranks: tuple[int, ...]
    """All that take part in any race."""
    pair: tuple[tuple[int, np.void], tuple[int, np.void]]
    """The rank and the DMA event of each side of one race: the first in memory that the lowest rank is part of."""
    first: int
    stop: int
    """The bytes that both touch, from the start of the first side's tensor."""


def find_race(logs: Sequence[NDArray[np.void]], tensors: Mapping[int, OnHost]) -> Race | None:
    """`logs` are one phase's events by rank, and `tensors` those that they name."""
    stored = {int(i) for log in logs for i in np.unique(log["tensor"][log["kind"] == STORE])}
    if len(logs) < 2 or not stored:
        return None
    layouts, size = _layouts(tensors, stored)
    cores = {rank: (log, layouts.rows_of(log), layouts.table) for rank, log in enumerate(logs)}
    with_earlier = _first_clashes(cores, size)
    if min(with_earlier.values()) == _NONE:
        return None
    with_later = _first_clashes(dict(reversed(cores.items())), size)
    racing = tuple(rank for rank in cores if min(with_earlier[rank], with_later[rank]) < _NONE)
    runs = [
        (rank, kind, *run)
        for rank in racing
        for run, kind in sorted((_run_over(*cores[rank], with_later[racing[0]], kind), kind) for kind in (LOAD, STORE))
        if run[0] >= 0
    ]
    (rank, _, mine, offset, start, stop), (other, _, theirs, _, their_start, their_stop) = next(
        (a, b) for a in runs for b in runs if a[0] == racing[0] != b[0] and STORE in (a[1], b[1])
    )
    shared = max(start, their_start), min(stop, their_stop)
    return Race(
        racing, ((rank, logs[rank][mine]), (other, logs[other][theirs])), *(offset + end - start for end in shared)
    )


def _layouts(tensors: Mapping[int, OnHost], stored: set[int]) -> tuple[Layouts, int]:
    """Of those that a store can reach, and the bits that they need. Tensors that overlap share theirs."""
    groups: list[tuple[int, int, list[int]]] = []
    for index, tensor in sorted(tensors.items(), key=lambda item: item[1].span):
        start = tensor.span[0]
        first, stop, members = groups.pop() if groups and start < groups[-1][1] else (start, start, [])
        groups.append((first, max(stop, tensor.span[1]), [*members, index]))
    placed, size = {}, 0
    for first, stop, members in groups:
        if not stored.isdisjoint(members):
            for index in members:
                tensor = tensors[index]
                placed[index] = size + tensor.host - first, tensor.placement.itemsize, tensor.extents
            size += stop - first
    return Layouts(placed), size


def _first_clashes(cores: Mapping[int, tuple[Any, Any, Any]], size: int) -> dict[int, int]:
    touched, written = bits.new_bits(size), bits.new_bits(size)
    return {rank: _clash_and_mark(*core, touched, written) for rank, core in cores.items()}


@compiled
def _clash_and_mark(events: Any, rows: Any, table: Any, touched: Any, written: Any) -> int:
    """The first place at which these events clash with what is marked. Then it marks them."""
    first = _NONE
    for marking in range(2):
        for at in range(len(events)):
            event = events[at]
            for row in range(event["rows"] if rows[at] >= 0 else 0):
                offset = event["offset"] + row * event["stride"]
                end = offset + event["row_bytes"]
                while offset < end:
                    start, nbytes = run_at(table[rows[at]], offset, end)
                    offset, stop = offset + nbytes, start + nbytes
                    if marking:
                        bits.set_range(touched, start, stop)
                        if event["kind"] == STORE:
                            bits.set_range(written, start, stop)
                    else:
                        found = bits.find(touched if event["kind"] == STORE else written, start, stop, 1)
                        first = min(first, found if found < stop else _NONE)
    return first


@compiled
def _run_over(events: Any, rows: Any, table: Any, place: int, kind: int) -> tuple[int, int, int, int]:
    """The first DMA of a kind that holds this place, or -1; then its run's offset in the tensor, and its places."""
    for at in range(len(events)):
        event = events[at]
        for row in range(event["rows"] if rows[at] >= 0 and event["kind"] == kind else 0):
            offset = event["offset"] + row * event["stride"]
            end = offset + event["row_bytes"]
            while offset < end:
                start, nbytes = run_at(table[rows[at]], offset, end)
                if start <= place < start + nbytes:
                    return at, offset, start, start + nbytes
                offset += nbytes
    return -1, 0, 0, 0
