"""Warnings about work that an estimate leaves out, or takes on trust."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from emu.log import sites
from emu.log.counts import CHARGED_WORK, MEASURE
from emu.timing.estimate import Estimate


def caveats(estimate: Estimate) -> Iterator[str]:
    work, chip, tallies = estimate.work, estimate.chip, estimate.log.tallies
    if "uncounted" in work.amounts:
        unseen = (
            (tallies["measure"] == MEASURE.uncounted) & (tallies["amount"] > 0) & (tallies["origin"] != CHARGED_WORK)
        )
        for site in np.unique(tallies["site"][unseen]):
            where = place.quote() if (place := sites.decode(site)) else "an unknown line"
            yield (
                f"A call into outside code is not counted, so the estimate is too good ({where}). "
                "Write it as loops, or in an @emu.primitive that logs its work."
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
