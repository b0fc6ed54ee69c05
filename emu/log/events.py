"""The event log: what each core did, with no prices. Kernels write it; timing, traces and the checker read it."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.log.counts import MEASURE, MEASURES, TALLY
from emu.log.loops import COUNTERS, LoopGraph

LOAD, STORE, WAIT, COMPUTE, CHARGE, SIGNAL, WAIT_SIGNAL = range(7)
KINDS = ("load", "store", "wait", "compute", "charge", "signal", "wait_signal")
"""A core that waits for a signal names an event of another core: a SIGNAL, or the DMA that sets a flag."""

L2, DDR, SMC = range(3)
REGIONS = ("l2", "ddr", "smc")

PRIMITIVES = (
    *("fill", "copy", "add", "subtract", "multiply", "divide", "minimum", "maximum"),
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "select"),
    *("sum", "min", "max", "prefix_sum", "count_nonzero", "scatter", "gather"),
    "product",
    "primitive",  # one that was written outside emu
    "code",  # a stretch of plain code
)
Primitive = NamedTuple("Primitive", [(name, int) for name in PRIMITIVES])  # type: ignore[misc]
PRIMITIVE: Any = Primitive(*range(len(PRIMITIVES)))

EVENT = np.dtype(
    [
        ("kind", np.uint8),
        ("primitive", np.uint8),  # COMPUTE: a place in PRIMITIVES
        ("region", np.uint8),  # COMPUTE: DDR if it stalls for that. DMA: where its tensor lies, a place in REGIONS
        ("phase", np.int32),
        ("tile", np.int32),  # -1 outside `core.tiles`
        ("site", np.uint32),  # the kernel's source line: see emu.log.sites
        ("tensor", np.int32),  # DMA: its index in Log.tensors. WAIT_SIGNAL: the other core's rank
        ("l2_offset", np.int32),  # DMA: where its buffer starts, in bytes; -1 if it lies outside the core's L2
        ("rows", np.int32),  # DMA
        ("row_bytes", np.int32),  # DMA
        ("l2_gap", np.int32),  # DMA: from one row's end to the next one's start in L2, in bytes
        ("offset", np.int64),  # DMA: where in the tensor the first row starts, in bytes. COMPUTE: its first tally
        ("stride", np.int64),  # DMA: from one row's start to the next, in bytes. COMPUTE: its bytes in DDR
        ("count", np.int64),  # COMPUTE: its tallies. CHARGE: cycles. WAIT, WAIT_SIGNAL: the ticket
    ],
    align=True,
)
"""An event's ticket is its position in its core's log, counted from 1."""


class Placement(NamedTuple):
    """Where a tensor lay during a run."""

    name: str
    region: str
    address: int
    nbytes: int
    itemsize: int
    dtype: str = ""


@dataclass(frozen=True)
class Log:
    events: NDArray[np.void]
    """All cores' events, core after core."""
    bounds: NDArray[np.int64]
    """`events[bounds[p, r] : bounds[p + 1, r]]` are those of phase p on the core of rank r."""
    cores: tuple[int, ...]
    phases: tuple[str, ...]
    tensors: tuple[Placement, ...]
    launched: bool
    """Whether the cores had to be started and joined, as they are in the shared form."""
    tallies: NDArray[np.void] = field(default_factory=lambda: np.empty(0, TALLY))
    """What the COMPUTE events counted, core after core."""
    tally_bounds: NDArray[np.int64] = field(default_factory=lambda: np.empty((0, 0), np.int64))
    """As `bounds`. A log without tallies needs none."""

    @cached_property
    def loop_counters(self) -> dict[int, tuple[LoopGraph, int]]:
        """By key, in rising order: the counters of loops' graphs that its tallies name."""
        measures = self.tallies["measure"]
        is_schedule = (measures == MEASURE.c_schedule) | (measures == MEASURE.python_schedule)
        return {key: COUNTERS[key] for key in sorted(set(self.tallies["site"][is_schedule].tolist()))}

    def far_bytes(self, region: str, way: str) -> list[int]:
        """By rank, what plain accesses there `read` or `write`."""
        measures = [MEASURES.index(f"{how}_{region}_{way}_bytes") for how in ("far", "line")]
        spans = (self.tallies[start:stop] for start, stop in zip(*self.tally_bounds[[0, -1]], strict=True))
        return [int(span["amount"][np.isin(span["measure"], measures)].sum()) for span in spans]
