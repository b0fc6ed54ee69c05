"""Finds bytes that two cores touch in one phase, when one of them writes. It reads only the event log."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.compiler.decorators import compiled
from emu.log.events import STORE


class Race(NamedTuple):
    ranks: tuple[int, ...]
    """All that take part in any race."""
    pair: tuple[tuple[int, np.void], tuple[int, np.void]]
    """The rank and the DMA event of each side of one race: the first in memory that the lowest rank is part of."""
    first: int
    stop: int
    """The bytes that both touch, as host addresses."""


def find_race(logs: Sequence[NDArray[np.void]], hosts: NDArray[np.int64]) -> Race | None:
    """`logs` are one phase's events by rank. Tensors are compared by their `hosts` addresses, as they may alias."""
    transfers = [log[log["kind"] <= STORE] for log in logs]
    dmas = np.concatenate(transfers)
    if len(logs) < 2 or not (dmas["kind"] == STORE).any():
        return None
    ranks = np.repeat(np.arange(len(logs)), [len(log) for log in transfers])

    # One interval for each row, so that interleaved rows that do not overlap are no race.
    owner = np.repeat(np.arange(len(dmas)), dmas["rows"])
    row = np.arange(len(owner)) - (np.cumsum(dmas["rows"]) - dmas["rows"])[owner]
    starts = (hosts[dmas["tensor"]] + dmas["offset"])[owner] + row * dmas["stride"][owner]
    order = np.argsort(starts, kind="stable")
    owner, starts = owner[order], starts[order]
    stops = starts + dmas["row_bytes"][owner]

    found = np.full((len(logs), 2), -1)
    reach = np.full((len(logs), 2), -1)
    _sweep(starts, stops, ranks[owner], (dmas["kind"] == STORE)[owner], reach, found)
    racing = np.flatnonzero(found[:, 0] >= 0)
    if not racing.size:
        return None
    mine, theirs = found[racing[0]]
    pair = (int(ranks[owner[mine]]), dmas[owner[mine]]), (int(ranks[owner[theirs]]), dmas[owner[theirs]])
    first, stop = max(starts[mine], starts[theirs]), min(stops[mine], stops[theirs])
    return Race(tuple(racing.tolist()), pair, int(first), int(stop))


@compiled
def _sweep(
    starts: NDArray[np.int64],
    stops: NDArray[np.int64],
    ranks: NDArray[np.int64],
    stores: NDArray[np.bool_],
    reach: NDArray[np.int64],
    found: NDArray[np.int64],
) -> None:
    """`reach[rank, is_store]` is the interval that ends furthest so far; `found[rank]` is that rank's first race."""
    for i in range(starts.size):
        rank, is_store = ranks[i], 1 if stores[i] else 0
        for other in range(len(reach)):
            for their_store in range(1 - is_store, 2):
                j = reach[other, their_store]
                if other != rank and j >= 0 and stops[j] > starts[i]:
                    if found[rank, 0] < 0:
                        found[rank, 0], found[rank, 1] = i, j
                    if found[other, 0] < 0:
                        found[other, 0], found[other, 1] = j, i
        if reach[rank, is_store] < 0 or stops[i] > stops[reach[rank, is_store]]:
            reach[rank, is_store] = i
