"""Warnings about work that an estimate leaves out, or takes on trust."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from emu.log import sites
from emu.log.counts import CHARGED_WORK, MEASURE, PRIMITIVE_WORK
from emu.timing.estimate import Estimate


def caveats(estimate: Estimate) -> Iterator[str]:
    work, chip, tallies = estimate.work, estimate.chip, estimate.condensed.distinct.tallies
    if "uncounted" in work.amounts:
        for where in map(_quote, _sites_of(tallies, MEASURE.uncounted)):
            yield (
                f"A call into outside code is not counted, so the estimate is too good ({where}). "
                "Write it as loops, or in an @emu.primitive that logs its work."
            )
    if "unrecorded" in work.amounts:
        for where in map(_quote, np.setdiff1d(_sites_of(tallies, MEASURE.unrecorded), _recording_sites(tallies))):
            yield (
                f"A primitive records no work, so whatever it does is free and the estimate is too good ({where}). "
                "Have it call core.record and core.count, or declare it with @emu.kernel to have its code counted."
            )
    if work.charged_cycles < work.counted_for_charge_cycles / 2:
        yield (
            f"core.charge gives {work.charged_cycles:,} cycles over all cores, but the plain code that it stands for "
            f"counts as {work.counted_for_charge_cycles:,.0f}, so the estimate is too good. "
            "Remove each charge, and the code is priced by its counts."
        )
    if "fp64" not in chip.dtypes and (wide := sum(n for name, n in work.flops.items() if name.startswith("fp64"))):
        yield (
            f"{chip.name} has no fp64, but the kernel does {wide:,} operations in it, whose cost is a guess. "
            "Keep constants and accumulators in fp32."
        )


def _sites_of(tallies: NDArray[np.void], measure: int) -> NDArray[np.uint32]:
    ran = (tallies["measure"] == measure) & (tallies["amount"] > 0) & (tallies["origin"] != CHARGED_WORK)
    return np.unique(tallies["site"][ran])


def _recording_sites(tallies: NDArray[np.void]) -> NDArray[np.uint32]:
    """A primitive may return early from some calls, having nothing to do."""
    return tallies["site"][tallies["origin"] == PRIMITIVE_WORK]


def _quote(site: int) -> str:
    return where.quote() if (where := sites.decode(site)) else "an unknown line"
