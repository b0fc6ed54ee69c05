"""What each core uses in each phase. A stage's row of a report is a sum of these, and so is the whole run's."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

TRAFFIC = ("ddr_read_bytes", "ddr_write_bytes", "smc_read_bytes", "smc_write_bytes")
"""Both DMAs and plain accesses count."""
USAGE = (*TRAFFIC, "flops", "channel_cycles", "compute_cycles")
"""The last axis of a table of usage. The first two are the phase and the rank."""
DDR_READ, DDR_WRITE, SMC_READ, SMC_WRITE, FLOPS, CHANNEL_CYCLES, COMPUTE_CYCLES = range(len(USAGE))


class Part(NamedTuple):
    """Some phases in a row. It lasts from the end of the phase before it, so the first part has the launch."""

    start_cycle: int
    cycles: int
    traffic: dict[str, int]
    flops: int
    limits: dict[str, float]
    """The cycles that each resource needs. The largest bounds it."""

    @property
    def bound(self) -> str:
        return max(self.limits, key=self.limits.__getitem__) if self.cycles else "sync"


class RunningTotals(NamedTuple):
    """Of a run, up to the start of each phase and then up to its end."""

    usage: NDArray[np.float64]
    cycles: list[int]
    ddr_busy_cycles: list[float]
    launch_cycles: int
    barrier_cycles: int
    """Of one barrier."""

    def parts(self, spans: Sequence[tuple[int, int]]) -> Iterator[Part]:
        """A span is a part's first phase, and the one after its last."""
        edges = self.usage[list(itertools.chain.from_iterable(spans))]
        used = edges[1::2] - edges[::2]
        on_all_cores, on_busiest_core = used.sum(axis=1).round().astype(np.int64).tolist(), used.max(axis=1).tolist()
        for (first, stop), total, most in zip(spans, on_all_cores, on_busiest_core, strict=True):
            limits = {
                "ddr": self.ddr_busy_cycles[stop] - self.ddr_busy_cycles[first],
                "dma": most[CHANNEL_CYCLES],
                "compute": round(most[COMPUTE_CYCLES]),
                "sync": (0 if first else self.launch_cycles) + max(stop - first - 1, 0) * self.barrier_cycles,
            }
            traffic = dict(zip(TRAFFIC, total, strict=False))
            yield Part(self.cycles[first], self.cycles[stop] - self.cycles[first], traffic, total[FLOPS], limits)
