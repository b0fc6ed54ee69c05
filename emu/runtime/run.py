"""What a run gives: its output, its report and its trace."""

from __future__ import annotations

import itertools
import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from emu.chips import Chip, load_chip
from emu.errors import EmuError
from emu.log.events import Log
from emu.runtime.report import PROFILE_LINES, SCHEMA, CoreReport, Report
from emu.runtime.stages import Stage, rows
from emu.runtime.tiling import Tiling
from emu.timing.advice import advise
from emu.timing.cache_advice import CacheUse
from emu.timing.caveats import caveats
from emu.timing.condensed import condense
from emu.timing.estimate import Estimate
from emu.timing.profile import Work
from emu.timing.rates import background_rate, rates_at
from emu.timing.reasons import summaries
from emu.values.display import render
from emu.values.version import __version__


@dataclass
class Subject:
    """What was run: the part of a report that no timing changes."""

    op: str | None = None
    dtype: str | None = None
    core_mask: int = 0
    memory: str = "shared"
    tiling: dict[str, Any] | None = None
    inputs: dict[str, Any] = field(default_factory=dict)
    parameters: dict[str, Any] | None = None
    warnings: list[str] = field(default_factory=list)
    tiles: list[int] = field(default_factory=list)
    l2_peak_bytes: list[int] = field(default_factory=list)
    useful_bytes: int | None = None
    output: Any = None
    returned: dict[int, int | float] = field(default_factory=dict)
    regions: list[dict[str, Any]] | None = None
    ignored: dict[str, str | None] = field(default_factory=dict)
    stages: list[Stage] = field(default_factory=list)
    peak_bytes: dict[str, int] = field(default_factory=dict)
    model: dict[str, Any] | None = None
    shapes: dict[str, Any] = field(default_factory=dict)

    def settle(self, phases: int, tiling: Tiling | None) -> None:
        """At the job's end. If it was one operator's call, that operator's own phases become stages too."""
        if self.model is not None:
            return
        if self.parameters is None:
            self.tiling = dict(vars(tiling)) if tiling else None
            if names := [stage.op or stage.name for stage in self.stages]:
                self.op = " + ".join(names) if len(names) <= 3 else f"{len(names)} stages"
            return
        firsts = [0, *(stage.stop_phase for stage in self.stages)]
        stops = [*(stage.first_phase for stage in self.stages), phases]
        self.stages += [
            Stage(str(self.op), self.op, first, self.core_mask, stop, self.tiling, self.parameters, facts=self.shapes)
            for first, stop in zip(firsts, stops, strict=True)
            if first < stop or not self.stages
        ]
        self.stages.sort(key=lambda stage: stage.first_phase)


class Run:
    def __init__(self, subject: Subject, log: Log, chip: Chip, background_gbps: float) -> None:
        self._subject = subject
        self.output = subject.output
        """An operator's result, which later runs leave alone. None after a launch, whose arrays change in place."""
        self.returned = subject.returned
        """By core, the number that a C function returned. In a job, it is the last phase's."""
        self.ignored = subject.ignored
        """The fields of the tiling that were asked for and had no effect, with their warnings."""
        self.log, self.chip, self.background_gbps = log, chip, background_gbps
        self.report = _report(subject, Estimate(log, chip, background_gbps))

    def __repr__(self) -> str:
        return f"<Run{repr(self.report).removeprefix('<Report')}"

    @cached_property
    def trace(self) -> Any:
        """What each core did and when, as a rich renderable."""
        return render("Trace", self)

    @cached_property
    def profile(self) -> Any:
        """The kernels' source with the cycles of each line, as a rich renderable."""
        work = Work(condense(self.log, rates_at(self.chip)), self.chip)
        cached = CacheUse(self.log, self.chip, work.amounts).lines()
        return render("Profile", work.lines, list(summaries(work.loops)), cached)

    def retime(self, chip: str | os.PathLike[str] | Chip | None = None, background_gbps: float | None = None) -> Run:
        """The same log under other figures or another background load, without running the kernels again."""
        other = self.chip if chip is None else load_chip(chip)
        regions = {tensor.region for tensor in self.log.tensors} - {window.region for window in other.windows}
        if max(self.log.cores) >= other.cores or regions or max(self._subject.l2_peak_bytes) > other.l2_free_bytes:
            raise EmuError(f"This run uses cores or memory that {other.name} lacks. Run it there with its own tiling.")
        load = self.background_gbps if background_gbps is None else background_gbps
        return Run(self._subject, self.log, other, background_rate(other, load))


def _report(subject: Subject, estimate: Estimate) -> Report:
    chip, by_core, cycles = estimate.chip, estimate.by_core, estimate.cycles
    nanoseconds = cycles / chip["core.clock_ghz"]
    # A kernel that does not use `core.tiles` is taken to store once for each tile.
    tiles = subject.tiles if any(subject.tiles) else by_core["stores" if any(by_core["stores"]) else "loads"]
    cores = []
    for rank, core in enumerate(estimate.log.cores):
        times = by_core["compute_cycles"][rank], by_core["dma_wait_cycles"][rank], by_core["barrier_cycles"][rank]
        moved = by_core["ddr_read_bytes"][rank], by_core["ddr_write_bytes"][rank]
        cores.append(CoreReport(core, tiles[rank], *times, cycles - sum(times), *moved, subject.l2_peak_bytes[rank]))
    figure = estimate.most_uncertain()
    return Report(
        schema=SCHEMA,
        chip=chip.name,
        op=subject.op,
        dtype=subject.dtype,
        core_mask=subject.core_mask,
        memory=subject.memory,
        tiling=subject.tiling,
        inputs=subject.inputs or None,
        parameters=subject.parameters,
        background_gbps=estimate.background_gbps,
        emu_version=__version__,
        chip_digest=chip.digest,
        cycles=cycles,
        seconds=nanoseconds / 1e9,
        cycles_low=estimate.low_and_high[0],
        cycles_high=estimate.low_and_high[1],
        floor_cycles=estimate.floor_cycles,
        **estimate.whole.traffic,
        peak_bytes=subject.peak_bytes,
        bandwidth_gbps=estimate.ddr_bytes / nanoseconds if cycles else 0.0,
        peak_bandwidth_gbps=chip["ddr.peak_gbps"],
        effective_gbps=(subject.useful_bytes or 0) / nanoseconds if cycles else 0.0,
        operations=estimate.work.operations,
        gflops=estimate.work.gflops(cycles),
        peak_gflops=estimate.work.peak_gflops,
        charged_cycles=estimate.work.charged_cycles,
        profile=[line._asdict() for line in estimate.work.lines[:PROFILE_LINES]],
        loops=[loop._asdict() for loop in itertools.islice(summaries(estimate.work.loops), PROFILE_LINES)],
        cycles_as_written=estimate.cycles_as_written,
        cycles_tuned=estimate.cycles_tuned,
        declared_cycles=estimate.work.declared_cycles,
        gops=estimate.work.gops(cycles),
        peak_gops=estimate.work.peak_gops,
        cache=estimate.caches.totals(),
        cache_lines=[line._asdict() for line in estimate.caches.lines()[:PROFILE_LINES]],
        bound=estimate.bound,
        inefficiency_cycles=estimate.losses[0],
        contention_cycles=estimate.losses[1],
        most_uncertain=figure and dict(zip(("figure", "cycles_low", "cycles_high"), figure, strict=True)),
        advice=advise(estimate),
        assumed=list(chip.assumed),
        warnings=[*dict.fromkeys(subject.warnings), *caveats(estimate)],
        cores=cores,
        model=subject.model,
        regions=subject.regions,
        stages=list(rows(subject.stages, estimate)),
    )
