"""One line of advice, drawn from an estimate's own numbers."""

from __future__ import annotations

import math

from emu.timing.estimate import Estimate

_WORTH_SAYING = 0.1
"""The share of the run's cycles from which a loss is worth a line."""


def advise(estimate: Estimate) -> str | None:
    """About the largest loss that the user can do something about."""
    lanes, limits, cycles = estimate.lanes, estimate.limits, estimate.cycles
    cores = len(estimate.log.cores)
    access, contention = estimate.losses
    dmas = max(map(sum, zip(lanes["loads"], lanes["stores"], strict=True)))
    setup = dmas * estimate.chip["dma.setup_cycles"]
    busy = list(map(sum, zip(lanes["compute_cycles"], lanes["dma_wait_cycles"], strict=True)))
    mean_busy = sum(busy) / cores
    ddr_full = limits["ddr"] > 0.75 * cycles
    # With perfect overlap a core would be busy for the longer of its compute and its DMA.
    serial = max(busy) - max(limits["compute"], limits["dma"] + contention)

    losses = [
        (2 * access, _pattern),  # it also causes much of the contention that remains
        (contention, _contention),
        (
            limits["sync"] * (cores > 1),
            lambda _: f"Launch and barriers take {limits['sync'] / cycles:.0%} of the run: use fewer cores.",
        ),
        (
            setup * (dmas > 8 and not ddr_full),
            lambda _: f"Setting up {dmas:,} DMAs takes {setup / cycles:.0%} of the run on one core: use larger tiles.",
        ),
        (
            (max(busy) - mean_busy) * (not ddr_full),
            lambda _: (
                f"Core {estimate.log.cores[busy.index(max(busy))]} is busy {max(busy) / mean_busy:.1f} times as long "
                "as the average core: use the cyclic schedule or smaller tiles."
            ),
        ),
        (
            serial * (dmas > 8 and not ddr_full),
            lambda _: (
                f"Compute and DMA take turns for {serial / cycles:.0%} of the run: overlap them with two buffers."
            ),
        ),
    ]
    loss, say = max(losses, key=lambda pair: pair[0])
    if loss > _WORTH_SAYING * cycles:
        return say(estimate)
    if estimate.bound == "dma" and dmas > 8 and estimate.log.launched and cores < estimate.chip.cores and not ddr_full:
        return f"The DMA channels limit this run while DDR is {1 - limits['ddr'] / cycles:.0%} idle: add cores."
    return None


def _pattern(estimate: Estimate) -> str:
    chip, lanes = estimate.chip, estimate.lanes
    dma = estimate.log.events[max(zip(lanes["worst_waste"], lanes["worst_event"], strict=True))[1]]
    row_bytes, stride, burst = int(dma["row_bytes"]), abs(int(dma["stride"])), chip["ddr.burst_bytes"]
    page = chip["ddr.page_bytes"]
    banks = chip["ddr.banks"] // math.gcd(round(stride / page), chip["ddr.banks"])
    if dma["rows"] > 1 and stride > page and min(stride % page, -stride % page) < page / 64 and banks <= 2:
        return (
            f"Rows of {row_bytes:,} bytes, {stride:,} apart, keep to {banks} of DDR's {chip['ddr.banks']} banks: "
            "make the rows longer, or pad the stride."
        )
    if row_bytes < burst:
        return (
            f"Rows of {row_bytes} bytes waste {1 - row_bytes / burst:.0%} of each {burst}-byte burst: make them longer."
        )
    return f"Rows of {row_bytes:,} bytes open many pages and straddle bursts: make them longer."


def _contention(estimate: Estimate) -> str:
    cores, (access, contention) = len(estimate.log.cores), estimate.losses
    if not estimate.ddr_busy_cycles:
        return f"Sharing the SMC costs {contention / estimate.cycles:.0%} of the run: fewer cores would do."
    unshared = estimate.cycles - access - contention - estimate.limits["sync"]
    enough = max(1, math.ceil(cores * unshared / estimate.ddr_busy_cycles))
    beside = f" beside {estimate.background_gbps:g} GB/s of background load" if estimate.background_gbps else ""
    return f"DDR is full from {min(enough, cores)} core{'s' * (enough > 1)} on{beside}: more gain little."
