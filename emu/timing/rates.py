"""A chip's figures in the form that the compiled engine reads."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from emu.chips import Chip
from emu.chips.figures import SPECS
from emu.errors import EmuError
from emu.log.counts import MEASURES
from emu.timing import compute

Rates = NDArray[np.float64]
"""The values of one record of RATES."""

_READ_BY_NAME = [name for name in SPECS if name not in compute.FIGURES or name in (compute.UNTUNED, *compute.RULES)]
RATES = np.dtype(
    [(name.replace(".", "_"), np.float64) for name in _READ_BY_NAME]
    + [
        ("plain_code_factor", np.float64),  # the value of core.untuned_factor. Only a charge has its range
        ("schedule_table", np.float64),  # the address of the keys of a log's loops, which their cycles follow
        ("schedule_counters", np.float64),  # how many keys there are
        ("costs", np.float64, len(MEASURES)),
    ]
)


def rates_with(chip: Chip, changes: Mapping[str, float]) -> Rates:
    """An absent figure belongs to a memory that the chip lacks, so no event asks for it."""
    values = {**chip.values, **changes}
    costs = _own_costs(chip) if compute.FIGURES.isdisjoint(changes) else compute.costs(values)
    return np.concatenate([[values.get(name, np.nan) for name in _READ_BY_NAME], [chip[compute.UNTUNED], 0, 0], costs])


@lru_cache(maxsize=64)
def _own_costs(chip: Chip) -> NDArray[np.float64]:
    return compute.costs(chip.values)


@lru_cache(maxsize=64)
def uncertain(chip: Chip) -> dict[str, tuple[float, float]]:
    """The best and the worst value of each rate and delay that has a range. A range is widened to hold its value."""
    ends = {}
    for name, figure in chip.figures.items():
        if figure.range and name in SPECS and SPECS[name].role in ("rate", "delay"):
            low, high = min(figure.value, *figure.range), max(figure.value, *figure.range)
            if low < high:
                ends[name] = (high, low) if SPECS[name].role == "rate" else (low, high)
    return ends


@lru_cache(maxsize=1024)
def rates_at(chip: Chip, names: tuple[str, ...] = (), worst: bool = False) -> Rates:
    """The chip's rates, with the named figures at the best or the worst end of their ranges."""
    return rates_with(chip, {name: uncertain(chip)[name][worst] for name in names})


def background_rate(chip: Chip, gbps: float | None) -> float:
    if gbps is None or (type(gbps) is float and gbps == 0):
        return 0.0
    peak = chip["ddr.peak_gbps"]
    if isinstance(gbps, bool) or not isinstance(gbps, numbers.Real) or not 0 <= gbps < peak:
        raise EmuError(
            f"background_gbps is {gbps!r}. It must be at least 0 and under {chip.name}'s DDR peak of {peak:g} GB/s."
        )
    return float(gbps)
