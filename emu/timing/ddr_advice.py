"""Advice on where a run's DMAs lie in DDR. Each saving comes from timing the log again without that cost."""

from __future__ import annotations

import itertools
import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from emu.chips import Chip
from emu.log.events import DDR, Log
from emu.timing.distances import collides
from emu.timing.estimate import Estimate
from emu.timing.remedy import Remedy


def longer_rows(estimate: Estimate, saved_cycles: float) -> Remedy:
    chip, by_core = estimate.chip, estimate.by_core
    dma = estimate.condensed.log.events[max(zip(by_core["worst_waste"], by_core["worst_event"], strict=True))[1]]
    row_bytes, stride = int(dma["row_bytes"]), abs(int(dma["stride"]))
    burst, page, banks = chip["ddr.burst_bytes"], chip["ddr.page_bytes"], chip["ddr.banks"]
    pages = round(stride / page)
    used = banks // math.gcd(pages, banks)
    change = "making them longer"
    if dma["rows"] > 1 and pages > 1 and abs(stride - pages * page) < page / 32 and used <= banks / 4:
        cause = f"Rows of {row_bytes:,} bytes, {stride:,} apart, keep to {used} of DDR's {banks} banks"
        change += ", or padding the stride,"
    elif row_bytes <= burst * 3 / 4:
        cause = f"Rows of {row_bytes} bytes waste {1 - row_bytes / burst:.0%} of each {burst}-byte burst"
    else:
        cause = f"Rows of {row_bytes:,} bytes use little of the bursts and pages that they touch"
    return Remedy(f"{cause}: {change}", saved_cycles, "at most ")


def other_banks(estimate: Estimate, saved_cycles: float) -> Remedy:
    log, chip, by_core = estimate.condensed.log, estimate.chip, estimate.by_core
    at = max(zip(by_core["worst_clash"], by_core["clash_event"], strict=True))[1]
    dma, conflict, spacing = log.events[at], estimate.condensed.conflicts[at], _spacing(log, at)
    name = log.tensors[dma["tensor"]].name if dma["tensor"] < len(log.tensors) else "one tensor"
    most = math.ceil(conflict["pages"])
    cause = f"Cores lie {spacing.distance_bytes:,} bytes apart in {name}, so up to {most} collide in a bank of DDR"
    change = _other_tiles(chip, spacing, int(conflict["peers"])) if dma["rows"] <= 1 else None
    return Remedy(f"{cause}: {change or _padding(chip, spacing.distance_bytes)}", saved_cycles)


class _Spacing(NamedTuple):
    distance_bytes: int
    distance_tiles: int
    """From one core to the next. 0 if the kernel does not use `core.tiles`."""
    turns: int
    """The most tiles that a core has."""


def _spacing(log: Log, at: int) -> _Spacing:
    """Of the cores' first DMAs that are like this one, the middle gap."""
    dma = log.events[at]
    [[phase, _]] = np.argwhere((log.bounds[:-1] <= at) & (at < log.bounds[1:]))
    firsts, turns = {}, 1
    for start, stop in zip(log.bounds[phase].tolist(), log.bounds[phase + 1].tolist(), strict=True):
        events = log.events[start:stop]
        alike = (events["kind"] == dma["kind"]) & (events["tensor"] == dma["tensor"]) & (events["region"] == DDR)
        if len(tiles := events["tile"][alike]):
            firsts[int(events["offset"][alike.argmax()])] = int(tiles[0])  # cores at one offset share a page
            turns = max(turns, 1 + int(np.count_nonzero(np.diff(tiles))))
    gaps = sorted((b[0] - a[0], abs(b[1] - a[1])) for a, b in itertools.pairwise(sorted(firsts.items()))) or [(0, 0)]
    return _Spacing(*gaps[len(gaps) // 2], turns)


def _other_tiles(chip: Chip, spacing: _Spacing, cores: int) -> str | None:
    """The cyclic schedule puts cores one tile apart. A few more tiles each keep their shares even."""
    if not spacing.distance_tiles:
        return None
    tile_bytes, turns = spacing.distance_bytes / spacing.distance_tiles, min(spacing.turns, chip["ddr.banks"])
    for more in range(turns + (spacing.distance_tiles == 1), 4 * chip["ddr.banks"]):
        if not collides(chip, round(tile_bytes * turns / more), cores):
            smaller = f", with tiles {Fraction(turns, more)} as large," if more > turns else ""
            return f"the cyclic schedule{smaller}"
    return None


def _padding(chip: Chip, distance_bytes: int) -> str:
    """An odd number of pages goes through every bank, whatever the DMAs' shape."""
    page = chip["ddr.page_bytes"]
    if pad := (page - distance_bytes) % (2 * page):
        return f"placing them {pad:,} bytes further apart"
    return "dealing the work along another axis"
