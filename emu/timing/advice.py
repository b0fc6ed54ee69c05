"""One line of advice, drawn from an estimate's own numbers.

Each rule works out the cycles that its change could save. The log, not the tiling, shows what the run already
does, so the rules serve a user's own kernel too.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from emu.log.events import STORE
from emu.timing.compute_advice import costliest_line, stray_fp64
from emu.timing.estimate import Estimate

_WORTH_SAYING = 0.15
"""The share of the run's cycles that a change must promise to save."""
_WORTH_A_WORD = 0.01
"""The same, for a slip that one word mends."""
_SEVERAL = 4
"""From how many tiles a core their size and their overlap matter."""


def advise(estimate: Estimate) -> str | None:
    """The change that promises most. Failing that, whether more cores would help."""
    if not estimate.cycles or not len(estimate.log.events):
        return None
    core = _Busiest(estimate)
    saved_in_fp32, use_fp32 = stray_fp64(estimate)
    rules = (
        (saved_in_fp32, lambda _: use_fp32),
        (estimate.losses[0], _pattern),
        (_saved_by_fewer_cores(core), _sync),
        (min(core.setup_cycles, core.wait_cycles, core.slack_cycles), _setup),
        (min(core.busy_cycles - core.mean_busy_cycles, core.slack_cycles), _balance),
        (min(core.compute_cycles, core.wait_cycles, core.slack_cycles), _overlap),
    )
    for saving, rule in sorted(rules, key=lambda pair: -pair[0]):
        if saving > _WORTH_SAYING * estimate.cycles and (line := rule(core)):
            return line
    if saved_in_fp32 >= _WORTH_A_WORD * estimate.cycles:
        return use_fp32
    return _cores(core) or (costliest_line(estimate) if estimate.bound == "compute" else None)


class _Busiest:
    """The core that works longest, and so sets the pace."""

    def __init__(self, estimate: Estimate) -> None:
        lanes, limits = estimate.lanes, estimate.limits
        busy = [sum(pair) for pair in zip(lanes["compute_cycles"], lanes["dma_wait_cycles"], strict=True)]
        self.estimate, self.group_size = estimate, len(busy)
        self.busy_cycles, self.mean_busy_cycles = max(busy), sum(busy) / len(busy)
        self.rank = rank = busy.index(self.busy_cycles)
        self.compute_cycles, self.wait_cycles = lanes["compute_cycles"][rank], lanes["dma_wait_cycles"][rank]
        self.dma_count = lanes["loads"][rank] + lanes["stores"][rank]
        self.setup_cycles = self.dma_count * estimate.chip["dma.setup_cycles"]
        self.slack_cycles = estimate.cycles - limits["sync"] - limits["ddr"]
        """No change of tiling saves more than the time for which DDR is idle."""

    def share(self, cycles: float) -> str:
        return f"{cycles / self.estimate.cycles:.0%} of the run"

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


def _pattern(core: _Busiest) -> str:
    estimate = core.estimate
    chip, lanes = estimate.chip, estimate.lanes
    dma = estimate.log.events[max(zip(lanes["worst_waste"], lanes["worst_event"], strict=True))[1]]
    row_bytes, stride = int(dma["row_bytes"]), abs(int(dma["stride"]))
    burst, page, banks = chip["ddr.burst_bytes"], chip["ddr.page_bytes"], chip["ddr.banks"]
    pages = round(stride / page)
    used = banks // math.gcd(pages, banks)
    if dma["rows"] > 1 and pages > 1 and abs(stride - pages * page) < page / 32 and used <= banks / 4:
        return (
            f"Rows of {row_bytes:,} bytes, {stride:,} apart, keep to {used} of DDR's {banks} banks: "
            "make the rows longer, or pad the stride."
        )
    if row_bytes <= burst * 3 / 4:
        waste = 1 - row_bytes / burst
        return f"Rows of {row_bytes} bytes waste {waste:.0%} of each {burst}-byte burst: make them longer."
    return f"Rows of {row_bytes:,} bytes use little of the bursts and pages that they touch: make them longer."


def _saved_by_fewer_cores(core: _Busiest) -> float:
    """At best, if the same work were dealt evenly to fewer cores."""
    estimate = core.estimate
    # Every core sets up a first load and a last store, so these do not pile up on the cores that remain.
    fixed = min(2 * estimate.chip["dma.setup_cycles"], core.setup_cycles, core.mean_busy_cycles)
    work = (core.mean_busy_cycles - fixed) * core.group_size
    fewer = (estimate.sync_cycles(n) + max(fixed + work / n, core.busy_cycles) for n in range(1, core.group_size))
    return estimate.cycles - min(fewer, default=estimate.cycles)


def _sync(core: _Busiest) -> str:
    return f"Launch and barriers take {core.share(core.estimate.limits['sync'])}: use fewer cores."


def _setup(core: _Busiest) -> str | None:
    if core.dma_count < 2 * _SEVERAL:
        return None
    cost = f"A core sets up {core.dma_count:,} DMAs, which takes {core.share(core.setup_cycles)}"
    tiles = len(core.tiles())
    if not tiles or core.dma_count > 2 * _SEVERAL * tiles:
        return f"{cost}: move the same bytes in fewer DMAs."
    # Twice the size must leave enough tiles to overlap and to share out.
    return f"{cost}: use larger tiles." if tiles >= 2 * _SEVERAL else None


def _balance(core: _Busiest) -> str | None:
    cost = (
        f"Core {core.estimate.log.cores[core.rank]} is busy {core.busy_cycles / core.mean_busy_cycles:.1f} times "
        "as long as the average core"
    )
    tiles = core.tiles()
    if not len(tiles):
        return f"{cost}: deal the work out evenly."
    in_one_block = len(tiles) > 1 and tiles[-1] - tiles[0] < len(tiles)
    if len(tiles) >= _SEVERAL:
        return f"{cost}: use the cyclic schedule." if in_one_block else None
    # Smaller tiles mean more DMAs, which pays only where set-up is a small part of each.
    if _SEVERAL * core.setup_cycles > core.busy_cycles:
        return None
    return f"{cost}: use smaller tiles{' and the cyclic schedule' if in_one_block else ''}."


def _overlap(core: _Busiest) -> str | None:
    repeated = False
    for dmas in core.dmas():
        if len(dmas):
            traffic = np.bincount(dmas["tensor"], dmas["rows"].astype(np.float64) * dmas["row_bytes"])
            for tensor in np.flatnonzero(traffic > traffic.sum() / _SEVERAL):
                buffers = dmas["l2_offset"][dmas["tensor"] == tensor]
                if (buffers != buffers[0]).any():
                    return None
                repeated |= len(buffers) >= _SEVERAL
    if not repeated:
        return None
    return f"A core waits on DMA for {core.share(core.wait_cycles)}, then computes: overlap them with two buffers."


def _cores(core: _Busiest) -> str | None:
    estimate, count = core.estimate, core.group_size
    cycles, limits, (access, contention) = estimate.cycles, estimate.limits, estimate.losses
    if contention > _WORTH_SAYING * cycles:
        if limits["ddr"] < contention:
            return f"Sharing the SMC costs {core.share(contention)}: more cores would gain little."
        unshared = cycles - access - contention - limits["sync"]
        enough = max(1, math.ceil(count * unshared / limits["ddr"]))
        beside = f" beside {estimate.background_gbps:g} GB/s of background load" if estimate.background_gbps else ""
        if enough <= count:
            return f"DDR is full from {enough} core{'s' * (enough > 1)} on{beside}: more gain little."
    elif estimate.log.launched and count < estimate.chip.cores and len(core.tiles()) >= _SEVERAL:
        more = estimate.chip.cores
        at_best = estimate.sync_cycles(more) + max(core.busy_cycles * count / more, limits["ddr"])
        if at_best < (1 - 2 * _WORTH_SAYING) * cycles:
            return f"DDR is idle for {core.share(cycles - limits['ddr'])}: more cores would help, if any are free."
    return None
