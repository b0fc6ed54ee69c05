"""Spreads weights out in DDR, so that the cores that read them side by side do not collide in a bank.

Each core reads its own share of a layer's weights, and shares that lie a multiple of banks times page apart fall into
one bank. A gap after each share mends that. Where a byte lies on the chip does not change a value, so the gaps are
chosen from the finished log, which shows every DMA, and the log is then moved to the addresses with the gaps.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.chips import Chip
from emu.log.events import DDR, LOAD, Log, Placement
from emu.runtime.job import Job
from emu.runtime.run import Subject
from emu.timing.distances import collides

_MOST_WASTE = 1 / 4
"""The gaps may add so much to a tensor."""


class Padding(NamedTuple):
    """A tensor is stored in pieces of `piece_bytes`, with `gap_bytes` unused between one and the next."""

    piece_bytes: int
    gap_bytes: int


class WeightPlacer:
    def __init__(self, job: Job, is_on: bool) -> None:
        """It acts when the job ends."""
        self._chip, self._is_on = job.chip, is_on
        job.relocate = self._relocate
        self._weights: list[Placement] = []
        self.padded: dict[Placement, Padding] = {}
        """By where each weight lay without gaps."""

    def offer(self, weight: Placement) -> None:
        """A tensor that lies in DDR for the whole run, and whose layout is the planner's to choose."""
        if self._is_on and weight.region == "ddr" and weight.nbytes > self._chip["ddr.page_bytes"]:
            self._weights.append(weight)

    @property
    def extra_bytes(self) -> int:
        return sum((weight.nbytes - 1) // piece * gap for weight, (piece, gap) in self.padded.items())

    def moved(self, addresses: Any) -> Any:
        """Where addresses in DDR lie once the gaps are made. All that lies above a gap moves up."""
        spans = sorted((weight.address, weight.nbytes - 1, *padding) for weight, padding in self.padded.items())
        starts, lasts, pieces, gaps = np.array([(0, 0, 1, 0), *spans], np.int64).T
        all_gaps = lasts // pieces * gaps
        below = np.cumsum(all_gaps) - all_gaps
        own = np.searchsorted(starts, addresses, "right") - 1
        return addresses + below[own] + np.minimum(addresses - starts[own], lasts[own]) // pieces[own] * gaps[own]

    def _relocate(self, log: Log, subject: Subject) -> Log:
        """Gives the log of the run with the gaps. They are chosen from the first log, and hold for its replays."""
        if not (self._weights or self.padded) or len(log.cores) < 2:
            return log
        events, bases = log.events, np.array([tensor.address for tensor in log.tensors])
        loads = np.flatnonzero((events["kind"] == LOAD) & (events["region"] == DDR))
        tensors = events["tensor"][loads]
        starts = bases[tensors] + events["offset"][loads]
        if self._weights:
            self._choose(log, loads, starts, self._chip["ddr.bytes"] - subject.peak_bytes["ddr"])
        if not self.padded:
            return log
        subject.peak_bytes["ddr"] += self.extra_bytes
        if subject.model is not None:
            subject.model["padded_weights"] = len(self.padded)
        new_bases = self.moved(bases)
        events["offset"][loads] = self.moved(starts) - new_bases[tensors]
        placements = (
            Placement(tensor.name, "ddr", base, *tensor[3:]) if tensor.region == "ddr" else tensor
            for tensor, base in zip(log.tensors, new_bases.tolist(), strict=True)
        )
        return replace(log, tensors=tuple(placements))

    def _choose(self, log: Log, loads: NDArray[Any], starts: NDArray[Any], free_bytes: int) -> None:
        """`loads` are the indices of the log's loads from DDR, and `starts` their addresses."""
        dmas, ranks = log.events[loads], np.searchsorted(log.bounds[0], loads, "right")
        for weight in self._weights:
            own = np.flatnonzero((starts >= weight.address) & (starts < weight.address + weight.nbytes))
            if padding := _padding(self._chip, dmas[own], starts[own] - weight.address, ranks[own]):
                self.padded[weight] = padding
                if self.extra_bytes > free_bytes:
                    del self.padded[weight]
        self._weights = []


def _padding(chip: Chip, dmas: NDArray[np.void], offsets: NDArray[Any], ranks: NDArray[Any]) -> Padding | None:
    """For the loads from one tensor. None if the cores do not collide, or if a DMA would run across a gap."""
    firsts = np.unique(offsets[np.unique(ranks, return_index=True)[1]])
    if len(firsts) < 2:
        return None
    steps = np.sort(np.diff(firsts))
    distance, piece, page = int(steps[len(steps) // 2]), int(np.gcd.reduce(firsts)), chip["ddr.page_bytes"]
    if not collides(chip, distance, len(firsts)):
        return None
    last_rows = offsets + (dmas["rows"] - 1) * dmas["stride"]
    lowest, highest = np.minimum(offsets, last_rows), np.maximum(offsets, last_rows) + dmas["row_bytes"] - 1
    if (lowest // piece != highest // piece).any():
        return None
    # With an odd number of pages from each core to the next, they go through all the banks.
    pieces_apart, burst = distance // piece, chip["ddr.burst_bytes"]
    gap = -(-((page - distance) % (2 * page)) // (pieces_apart * burst)) * burst
    if gap > _MOST_WASTE * piece or collides(chip, distance + pieces_apart * gap, len(firsts)):
        return None
    return Padding(piece, gap)
