"""A timed log as spans: when each core was in each state. Every view of a trace is drawn from these."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from emu.log.counts import MEASURE
from emu.log.events import CHARGE, COMPUTE, KINDS, LOAD, PRIMITIVES, SMC, STORE, WAIT, WAIT_SIGNAL
from emu.render.text import has_stages
from emu.timing.rates import rates_at
from emu.timing.timeline import time_log

if TYPE_CHECKING:
    from emu.runtime.run import Run

CORE_STATES = ("compute", "dma_wait", "barrier", "idle")
"""A core is in just one of these at any time. The report has `<state>_cycles` for each."""
DMA_STATES = ("load", "store")
UNLOGGED = -1
_BYTES = [measure for name, measure in MEASURE._asdict().items() if name.endswith(("read_bytes", "written_bytes"))]

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


class Spans:
    """Ranges of cycles that are sorted and do not overlap. Each has the index of its event in the log, or UNLOGGED."""

    def __init__(self, starts: Ints, ends: Ints, log_indices: Ints | None = None) -> None:
        kept = np.flatnonzero(ends > starts)
        kept = kept[np.argsort(starts[kept], kind="stable")]
        self.starts, self.ends = starts[kept], ends[kept]
        self.log_indices = np.full(kept.size, UNLOGGED) if log_indices is None else log_indices[kept]

    @cached_property
    def _cycles_before(self) -> Ints:
        return np.concatenate(([0], np.cumsum(self.ends - self.starts)))

    def shares(self, edges: Floats) -> Floats:
        """How much of each column the spans cover, from 0 to 1. Every cycle counts, however many spans there are."""
        done = np.searchsorted(self.ends, edges, side="right")
        begun = np.maximum(edges - np.append(self.starts, np.inf)[done], 0)
        return (np.diff(self._cycles_before[done]) + np.diff(begun)) / np.diff(edges)

    def within(self, start: float, stop: float) -> range:
        """Returns the indices of the spans that overlap a window."""
        return range(np.searchsorted(self.ends, start, side="right"), np.searchsorted(self.starts, stop))


class Activity:
    """What one run's cores, DMA queues and memories did over time."""

    def __init__(self, run: Run) -> None:
        self.log, self.chip, self.report = run.log, run.chip, run.report
        self.clock_ghz: float = run.chip["core.clock_ghz"]
        self._timeline = time_log(run.log, rates_at(run.chip), run.background_gbps, with_curve=True)
        self.cycles = self._timeline.cycles
        self.phase_starts: Ints = self._timeline.edges[:, 0, 0]
        """A phase lasts until the next starts, so its barrier is part of it. Before the first, cores are launched."""
        self.phase_ends: Ints = np.append(self.phase_starts, self.cycles)[1:]
        self.stages = [stage for stage in run.report.stages if stage["cycles"]] if has_stages(run.report) else []
        self.spans = {core: self._spans_of(rank) for rank, core in enumerate(run.log.cores)}
        """The spans of each core, by state."""

    def _spans_of(self, rank: int) -> dict[str, Spans]:
        first, stop = self.log.bounds[[0, -1], rank]
        kinds, times = self.log.events["kind"][first:stop].copy(), self._timeline.times[first:stop]
        started, code_ended, done = self._timeline.edges[:, rank].T

        def logged(chosen: NDArray[np.bool_]) -> tuple[Ints, Ints, Ints]:
            at = np.flatnonzero(chosen)
            return times[at, 0], times[at, 1], at + first

        unlogged = np.full(done.size, UNLOGGED)
        draining = code_ended, done, unlogged  # at the end of a phase, a core waits for its last DMA
        at_barriers = done[:-1], started[1:], unlogged[1:]
        return {
            "compute": Spans(*logged((kinds == COMPUTE) | (kinds == CHARGE))),
            "dma_wait": Spans(*map(np.concatenate, zip(logged(kinds == WAIT), draining, strict=True))),
            "barrier": Spans(*map(np.concatenate, zip(logged(kinds == WAIT_SIGNAL), at_barriers, strict=True))),
            "idle": Spans(np.append(0, done[-1:]), np.append(started[:1], self.cycles)),
            "load": Spans(*logged(kinds == LOAD)),
            "store": Spans(*logged(kinds == STORE)),
        }

    @cached_property
    def ddr_curve(self) -> tuple[Floats, Floats]:
        """The cycles at which the DDR bandwidth changes, and its value in GB/s from each of them on."""
        cycles, bytes_per_cycle = self._timeline.curve.T
        return np.append(0.0, cycles), np.append(0.0, bytes_per_cycle * self.clock_ghz)

    @cached_property
    def smc_curve(self) -> tuple[Floats, Floats]:
        """The same for the SMC. The engine keeps no such curve, so each DMA's bytes are spread over its span."""
        events = self.log.events
        at = np.flatnonzero((events["kind"] <= STORE) & (events["region"] == SMC))
        starts, ends = self._timeline.times[at].T
        rates = events["rows"][at].astype(float) * events["row_bytes"][at] / np.maximum(ends - starts, 1)
        cycles, steps = np.unique(np.concatenate(([0], starts, ends)), return_inverse=True)
        flows = np.cumsum(np.bincount(steps, np.concatenate(([0], np.ones(at.size), -np.ones(at.size)))))
        total = np.cumsum(np.bincount(steps, np.concatenate(([0], rates, -rates))))
        return cycles.astype(float), np.where(flows > 0, total * self.clock_ghz, 0.0)

    def gbps(self, region: str, edges: Floats) -> Floats:
        """Returns the mean bandwidth of a memory in each column."""
        cycles, gbps = self.ddr_curve if region == "ddr" else self.smc_curve
        moved = np.append(0.0, np.cumsum(np.diff(cycles) * gbps[:-1]))
        return np.diff(np.interp(edges, cycles, moved)) / np.diff(edges)

    def describe(self, core: int, state: str, index: int) -> tuple[str, dict[str, Any]]:
        """A span's name, and what the log says of it. A wait has the tile and tensor of the DMA that it waits for."""
        if index == UNLOGGED:
            return "wait" if state == "dma_wait" else state, {}
        event = self.log.events[index]
        name = KINDS[event["kind"]]
        facts: dict[str, Any] = {}
        if state == "dma_wait":
            event = self.log.events[self.log.bounds[0, self.log.cores.index(core)] + event["count"] - 1]
            facts["tensor"] = self.log.tensors[event["tensor"]].name
        elif state == "barrier":
            name = f"signal from core {self.log.cores[event['tensor']]}"
        elif state in DMA_STATES:
            tensor, rows = self.log.tensors[event["tensor"]], int(event["rows"])
            ends = tensor.address + int(event["offset"]), self.chip["l2.address"] + int(event["l2_offset"])
            source, target = ends if state == "load" else ends[::-1]
            facts = {"tensor": tensor.name, "bytes": rows * int(event["row_bytes"]), "source": source, "target": target}
            if event["l2_offset"] < 0:
                del facts["target" if state == "load" else "source"]
            if rows > 1:
                facts |= {"rows": rows, "stride_bytes": int(event["stride"])}
        elif name == "compute":
            name = PRIMITIVES[event["primitive"]]
            counted = self.log.tallies[event["offset"] :][: event["count"]]
            facts["bytes"] = int(counted["amount"][np.isin(counted["measure"], _BYTES)].sum())
        if event["tile"] >= 0:
            facts["tile"] = int(event["tile"])
        return name, facts
