"""Which blocks to use for a product when the caller names none. It is a rough comparison, not the run's estimate."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from emu.library import Chip, dtypes, working_dtype


class StepSizes(NamedTuple):
    """One choice of blocks, as the product of (rows, depth) and (depth, columns)."""

    rows: int
    columns: int
    depth: int
    outer_steps: int
    inner_steps: int
    loads: tuple[tuple[float, int, int], ...]
    """For each factor: the share of the steps that load it, its elements, and those of one of its rows."""
    stored_row: int
    unfolded: int = 0
    """Elements that are laid out in L2 before each product."""


class Setting(NamedTuple):
    chip: Chip
    cores: int
    l2_bytes: int
    tile_bytes: int | None
    dtype: np.dtype[np.generic]


def cuts(extent: int, given: int | None, grain: int = 8) -> list[int]:
    """Sizes that cut an axis into equal pieces, in multiples of `grain`."""
    if given is not None:
        return [max(min(given, extent), 1)]
    pieces = {-(-extent // size) for shift in range(14) for size in (1 << shift, 3 << shift) if extent}
    sizes = {-(-extent // count) for count in (*pieces, *range(1, 9))} - {0}
    return sorted({min(size + -size % grain, extent) if size > grain else size for size in sizes}) or [1]


def quickest(setting: Setting, choices: Iterable[list[int]], step_of: Callable[..., StepSizes]) -> tuple[int, ...]:
    """Of the product of the lists, whose third is the depth. It climbs to the best that differs in one or two.

    One climb starts from the smallest. Another starts from the whole depth, with which a factor can stay in L2.
    """
    lists = list(choices)

    @cache
    def cost(places: tuple[int, ...]) -> float:
        return _cycles(setting, step_of(*(values[place] for values, place in zip(lists, places, strict=True))))

    def climb(best: tuple[int, ...]) -> tuple[int, ...]:
        before = None
        while best != before:
            before = best
            for one, other in itertools.combinations(range(len(lists)), 2):
                near = (range(max(best[i] - 2, 0), min(best[i] + 3, len(lists[i]))) for i in (one, other))
                moves = (
                    (*best[:one], a, *best[one + 1 : other], b, *best[other + 1 :]) for a, b in itertools.product(*near)
                )
                best = min((best, *moves), key=cost)
            for one, values in enumerate(lists):  # a whole axis spares reloads, and may lie beyond worse sizes
                best = min((best, *((*best[:one], a, *best[one + 1 :]) for a in range(len(values)))), key=cost)
        return best

    starts = (tuple((len(values) - 1) * (axis == whole) for axis, values in enumerate(lists)) for whole in (None, 2))
    best = min(map(climb, starts), key=cost)
    return tuple(values[place] for values, place in zip(lists, best, strict=True))


@lru_cache(maxsize=64)
def _rates(chip: Chip, dtype: np.dtype[np.generic]) -> tuple[float, ...]:
    real = np.finfo(working_dtype(dtype)).dtype if dtype.kind in "fc" else dtype
    products = min(chip[f"{dtypes.name_of(real)}.multiply_per_cycle"], chip["fp32.add_per_cycle"])
    copying = 1 / chip["core.vector_bytes"] + 1 / chip["core.fill_bytes_per_cycle"]
    ddr = chip["ddr.peak_gbps"] / chip["core.clock_ghz"]
    others = ("core.vector_bytes", "core.loop_cycles", "dma.setup_cycles", "dma.bytes_per_cycle", "ddr.burst_bytes")
    return products / (4 if dtype.kind == "c" else 1), copying, ddr, *(chip[name] for name in others)


def _excess_bytes(setting: Setting, step: StepSizes) -> int:
    """By how much its buffers pass L2, and its largest block the tile that was asked for."""
    size, sum_size, sums = setting.dtype.itemsize, max(setting.dtype.itemsize, 4), step.rows * step.columns
    largest, loaded = (
        max(sums * sum_size, *(size * each[1] for each in step.loads)),
        sum(each[1] for each in step.loads),
    )
    needed = (2 * loaded + step.unfolded) * size + 2 * (sums + step.rows + step.columns) * sum_size + 1024
    return max(needed - setting.l2_bytes, 0) + max(largest - (setting.tile_bytes or largest), 0)


def fits(setting: Setting, step: StepSizes) -> bool:
    return not _excess_bytes(setting, step)


def _cycles(setting: Setting, step: StepSizes) -> float:
    if excess := _excess_bytes(setting, step):
        return 1e30 * excess
    chip, cores, _, _, dtype = setting
    products, copying, ddr, vector, loop, setup, channel, burst = _rates(chip, dtype)
    size, sum_size, sums = dtype.itemsize, max(dtype.itemsize, 4), step.rows * step.columns
    rate = ddr / min(cores, step.outer_steps or 1)

    def dma(nbytes: int, row_bytes: int) -> float:
        return setup + nbytes * max(1 / channel, (1 + 2 * burst / row_bytes) / rate)

    loads = [(share, dma(count * size, max(row, 1) * size)) for share, count, row in step.loads]
    packing = ((step.rows + step.columns) * step.depth + step.unfolded) * size * copying
    work = step.inner_steps * (sums * step.depth / products + packing + sums * sum_size / vector * loop + 200)
    store = dma(sums * sum_size, step.stored_row * sum_size)
    turns = max(-(-step.outer_steps // cores), 1)
    exposed = sum(cycles for _, cycles in loads) + store  # a core's first loads and last store overlap nothing
    hidden = sum(max(turns * step.inner_steps * share, 1) * cycles for share, cycles in loads) + turns * store - exposed
    return exposed + max(turns * work, hidden) + 0.1 * min(turns * work, hidden)
