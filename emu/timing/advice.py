"""One line of advice, drawn from an estimate's own numbers.

Each rule gives the cycles that it expects its change to save. The log, not the tiling, shows what the run already
does, so the rules serve a user's own kernel too.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from emu.log.events import STORE
from emu.timing.compute_advice import costliest_loop, stray_fp64
from emu.timing.core_timeline import APART
from emu.timing.ddr_advice import longer_rows, other_banks
from emu.timing.estimate import Estimate
from emu.timing.loop_advice import best_change
from emu.timing.remedy import Remedy

_WORTH_A_LOOK = 0.15
"""The share of the run's cycles that a cost must take before a change is sought."""
_WORTH_SAYING = 0.05
"""The share that the change must then be expected to save."""
_WORTH_A_WORD = 0.01
"""The same, for a slip that one word mends."""
_SEVERAL = 4
"""From how many tiles a core their size and their overlap matter."""


def advise(estimate: Estimate) -> str | None:
    """A change for the largest cost that has one. Failing that, whether more cores would help."""
    if not estimate.cycles or not len(estimate.log.events):
        return None
    remedy = _remedy(estimate)
    return remedy.line(estimate.cycles) if remedy else None


def _remedy(estimate: Estimate) -> Remedy | None:
    core, cycles, in_fp32 = _Busiest(estimate), estimate.cycles, stray_fp64(estimate)
    collided, fewer = _collision_cycles(estimate), _fewer_cores(core)
    wasted = estimate.losses[0] - collided
    rewritten = best_change(estimate)
    stalls = estimate.caches.remedy()
    rules: tuple[tuple[float, Callable[[], Remedy | None]], ...] = (
        (in_fp32.saved_cycles, lambda: in_fp32),
        (rewritten.saved_cycles / core.group_size, rewritten.remedy),
        (stalls.saved_cycles, lambda: stalls),
        (collided, lambda: other_banks(estimate, collided)),
        (wasted, lambda: longer_rows(estimate, wasted)),
        (fewer.saved_cycles, lambda: fewer),
        (min(core.setup_cycles, core.wait_cycles, core.slack_cycles), lambda: _setup(core)),
        (min(core.busy_cycles - core.mean_busy_cycles, core.slack_cycles), lambda: _balance(core)),
        (min(core.compute_cycles, core.wait_cycles, core.slack_cycles), lambda: _overlap(core)),
    )
    for cost, rule in sorted(rules, key=lambda pair: -pair[0]):
        if cost > _WORTH_A_LOOK * cycles and (remedy := rule()) and remedy.saved_cycles > _WORTH_SAYING * cycles:
            return remedy
    if collided > _WORTH_SAYING * cycles:
        return other_banks(estimate, collided)
    if in_fp32.saved_cycles >= _WORTH_A_WORD * cycles:
        return in_fp32
    if remedy := _cores(core):
        return remedy
    if estimate.bound != "compute":
        return None
    # A loop that keeps two kinds of unit equally busy gains nothing from sparing one.
    remedy = costliest_loop(estimate)
    if rewritten.saved_cycles / core.group_size > max(remedy.saved_cycles if remedy else 0, _WORTH_A_WORD * cycles):
        remedy = rewritten.remedy()
    return remedy if remedy and remedy.saved_cycles >= _WORTH_A_WORD * cycles else None


def _collision_cycles(estimate: Estimate) -> int:
    """They are a part of the inefficiency, so a run with little of that is not timed again."""
    if estimate.losses[0] <= _WORTH_SAYING * estimate.cycles or not any(estimate.by_core["worst_clash"]):
        return 0
    return estimate.saved_by({}, APART)


class _Busiest:
    """The core that works longest, and so sets the pace."""

    def __init__(self, estimate: Estimate) -> None:
        by_core, limits = estimate.by_core, estimate.limits
        busy = [sum(pair) for pair in zip(by_core["compute_cycles"], by_core["dma_wait_cycles"], strict=True)]
        self.estimate, self.group_size = estimate, len(busy)
        self.busy_cycles, self.mean_busy_cycles = max(busy), sum(busy) / len(busy)
        self.rank = rank = busy.index(self.busy_cycles)
        self.compute_cycles, self.wait_cycles = by_core["compute_cycles"][rank], by_core["dma_wait_cycles"][rank]
        self.dma_count = by_core["loads"][rank] + by_core["stores"][rank]
        self.setup_cycles = self.dma_count * estimate.chip["dma.setup_cycles"]
        self.slack_cycles = estimate.cycles - limits["sync"] - limits["ddr"]
        """No change of tiling saves more than the time for which DDR is idle."""

    def dmas(self) -> Iterator[NDArray[np.void]]:
        """Its DMA events, phase by phase."""
        log = self.estimate.log
        for start, stop in zip(log.bounds[:-1, self.rank], log.bounds[1:, self.rank], strict=True):
            events = log.events[start:stop]
            yield events[events["kind"] <= STORE]

    def tiles(self) -> NDArray[np.int32]:
        """The tiles of its longest phase. Empty if the kernel does not use `core.tiles`."""
        tiles = max(self.dmas(), key=len)["tile"]
        return np.unique(tiles[tiles >= 0])


def _fewer_cores(core: _Busiest) -> Remedy:
    """If the same work were dealt evenly to fewer cores."""
    estimate = core.estimate
    # Every core sets up a first load and a last store, so these do not pile up on the cores that remain.
    fixed = min(2 * estimate.chip["dma.setup_cycles"], core.setup_cycles, core.mean_busy_cycles)
    work, syncs = (core.mean_busy_cycles - fixed) * core.group_size, estimate.sync_cycles
    fewer = ((syncs[n] + max(fixed + work / n, core.busy_cycles), n) for n in range(1, core.group_size))
    cycles, count = min(fewer, default=(estimate.cycles, 1))
    words = f"Launch and barriers take {estimate.limits['sync']:,} cycles: using fewer cores, {count} of them,"
    return Remedy(words, estimate.cycles - cycles)


def _setup(core: _Busiest) -> Remedy | None:
    if core.dma_count < 2 * _SEVERAL:
        return None
    estimate, tiles = core.estimate, len(core.tiles())
    if not tiles or core.dma_count > 2 * _SEVERAL * tiles:
        factor, exposed = _SEVERAL, 0.0
        change = f"moving the same bytes in fewer DMAs, one for every {factor},"
    elif tiles >= 2 * _SEVERAL:  # the larger size must leave enough tiles to overlap and to share out
        factor = _SEVERAL if tiles >= _SEVERAL**2 else 2
        # Of the work that DMA hides now, the first tile's stays exposed, and that tile grows.
        hidden = max(estimate.by_core["channel_cycles"][core.rank] - core.wait_cycles, 0)
        exposed = (factor - 1) * hidden / tiles
        change = f"using larger tiles, {factor} times the size,"
    else:
        return None
    saved = min(core.setup_cycles * (1 - 1 / factor), core.wait_cycles, core.slack_cycles)
    return Remedy(f"A core sets up {core.dma_count:,} DMAs: {change}", saved - exposed)


def _balance(core: _Busiest) -> Remedy | None:
    tiles = core.tiles()
    in_one_block = len(tiles) > 1 and tiles[-1] - tiles[0] < len(tiles)
    if not len(tiles):
        change = "dealing the work out evenly"
    elif len(tiles) >= _SEVERAL and in_one_block:
        change = "using the cyclic schedule"
    # Smaller tiles mean more DMAs, which pays only where set-up is a small part of each.
    elif len(tiles) < _SEVERAL and _SEVERAL * core.setup_cycles <= core.busy_cycles:
        change = f"using smaller tiles{' and the cyclic schedule' if in_one_block else ''}"
    else:
        return None
    cause = (
        f"Core {core.estimate.log.cores[core.rank]} is busy {core.busy_cycles / core.mean_busy_cycles:.1f} times "
        "as long as the average core"
    )
    return Remedy(f"{cause}: {change}", min(core.busy_cycles - core.mean_busy_cycles, core.slack_cycles), "at most ")


def _overlap(core: _Busiest) -> Remedy | None:
    turns = 0
    for dmas in core.dmas():
        if len(dmas):
            traffic = np.bincount(dmas["tensor"], dmas["rows"].astype(np.float64) * dmas["row_bytes"])
            for tensor in np.flatnonzero(traffic > traffic.sum() / _SEVERAL):
                buffers = dmas["l2_offset"][dmas["tensor"] == tensor]
                if (buffers != buffers[0]).any():
                    return None
                turns = max(turns, len(buffers))
    if turns < _SEVERAL:
        return None
    # The first tile has nothing to hide behind.
    saved = min(min(core.compute_cycles, core.wait_cycles) * (1 - 1 / turns), core.slack_cycles)
    return Remedy("A core waits on DMA, then computes: overlapping them with two buffers", saved)


def _cores(core: _Busiest) -> Remedy | None:
    estimate, count = core.estimate, core.group_size
    cycles, limits, (access, contention) = estimate.cycles, estimate.limits, estimate.losses
    if contention > _WORTH_A_LOOK * cycles:
        if limits["ddr"] < contention:
            idle = cycles - limits["sync"] - sum(estimate.by_core["smc_cycles"])
            return Remedy(f"Sharing the SMC costs {contention:,} cycles: more cores", idle, "at most ")
        unshared = cycles - access - contention - limits["sync"]
        enough = max(1, math.ceil(count * unshared / limits["ddr"]))
        beside = f" beside {estimate.background_gbps:g} GB/s of background load" if estimate.background_gbps else ""
        if enough <= count:
            words = f"DDR is full from {enough} core{'s' * (enough > 1)} on{beside}: more cores"
            return Remedy(words, core.slack_cycles, "at most ")
    elif estimate.log.launched and count < estimate.chip.cores and len(core.tiles()) >= _SEVERAL:
        more = estimate.chip.cores
        at_best = estimate.sync_cycles[more] + max(core.busy_cycles * count / more, limits["ddr"])
        if at_best < (1 - 2 * _WORTH_A_LOOK) * cycles:
            return Remedy("DDR is often idle: more cores, if any are free,", cycles - at_best, "at most ")
    return None
