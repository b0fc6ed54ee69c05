"""How long a step of a product computes, in the terms that `quickest_blocks` takes, and the knobs that bound it."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import DTypeLike

import emu
from emu.library import Estimator, whole, working_dtype

Knobs = Mapping[str, int | None]
CALLS_PER_STEP = 7
"""About how many primitives and loops a step starts."""


def checked_knobs(knobs: Knobs) -> list[int | None]:
    values = [None if value is None else whole(value, name) for name, value in knobs.items()]
    for name, value in zip(knobs, values, strict=True):
        if value is not None and value < 1:
            raise emu.EmuError(f"{name} is {value}. Use 1 or more.")
    return values


def sum_dtype(dtype: np.dtype[np.generic]) -> np.dtype[np.generic]:
    """What `core.product` adds up in, for factors of that dtype."""
    return np.dtype(np.int32) if dtype.kind == "i" else working_dtype(dtype)


def product_work(job: emu.Job, dtype: DTypeLike, rows: str, columns: str, depth: str) -> dict[str, float]:
    """Of `core.product`. Each of its three extents is named by the axes that make it up."""
    estimator, dtype = Estimator(job.chip, len(job.cores)), np.dtype(dtype)
    real_products, sums = 4 if dtype.kind == "c" else 1, sum_dtype(dtype)
    return {
        f"{rows} {columns} {depth}": max(
            estimator.compute_cycles(dtype, multiply=real_products), estimator.compute_cycles(sums, add=real_products)
        ),
        f"{rows} {depth}": estimator.copy_cycles(dtype.itemsize),
        f"{depth} {columns}": estimator.copy_cycles(dtype.itemsize),
        f"{rows} {columns}": estimator.compute_cycles(loop_lane_bytes=sums.itemsize),
        "": estimator.compute_cycles(call=CALLS_PER_STEP),
    }
