"""A run's result and report, for the terminal."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from rich.console import Console, ConsoleOptions, Group, RenderResult
from rich.table import Table
from rich.text import Text

from emu.render.stages import StageTable
from emu.render.tables import add_row, new_facts, new_table
from emu.render.text import counted, has_stages, printable, tiling_words, warning_lines
from emu.values import dtypes
from emu.values.units import format_bytes, format_seconds

if TYPE_CHECKING:
    from emu.runtime.report import Report

_CORE_HEADINGS = ("Core", "Tiles", "Compute", "DMA wait", "Barrier", "Idle", "Read", "Written", "L2 peak")
_BOUNDS = {
    "ddr": "ddr: DDR is the busiest resource",
    "dma": "dma: a core's DMA channel is the busiest resource",
    "compute": "compute: a core's own work takes longest",
    "sync": "sync: launch and barriers take longest",
}
_NODE_COUNTS = {
    "layers": "run as layers",
    "fused": "fused into those",
    "folded": "folded on the host",
    "views": "that move nothing",
    "unused": "unused",
}


def preview(array: NDArray[Any], name: str = "Result") -> Text:
    edge = min(max(5 - array.ndim, 1), 3)  # with more axes, fewer elements of each are shown
    values = np.array2string(array, threshold=60, edgeitems=edge, precision=6) if array.ndim <= 6 else "[...]"
    return Text.assemble(
        (f"{printable(name)}: shape {array.shape}, {dtypes.name_of(array.dtype)}", "bold"), f"\n{values}\n"
    )


def summary(report: Report) -> Group:
    title = printable(" ".join(filter(None, (report.op, report.dtype, "on", report.chip))))
    mask = f", mask {report.core_mask:#x} ({counted(len(report.cores), 'core')}), {report.memory} memory"
    caveat = "An estimate from the chip file's figures, not a measurement."
    if report.assumed:
        figures = f"{len(report.assumed)} figures are assumed or from related chips"
        caveat = f"An estimate, not a measurement: {figures}. See `emu chips`."
    return Group(
        Text.assemble((title, "bold"), mask),
        _facts(report),
        "",
        _Cores(report),
        "",
        *([Group(StageTable(report), "")] if has_stages(report) else []),
        Text(caveat, "dim"),
        *warning_lines(report.warnings),
    )


def _facts(report: Report) -> Table:
    facts: dict[str, Any] = {}
    if model := report.model:
        counts = (
            f"{model[key]:,} {words}"
            for key, words in _NODE_COUNTS.items()
            if model[key] or key in ("layers", "folded")
        )
        facts["Model"] = f"{counted(model['nodes'], 'node')}: {', '.join(counts)}"
    if tiling := report.tiling:
        facts["Tiling"] = tiling_words(tiling, f"tiles up to {format_bytes(tiling['tile_bytes'])}")
    facts["Cycles"] = Text.assemble(
        (f"{report.cycles:,}", "bold"),
        f" = {format_seconds(report.seconds)}",
        (f" (range {report.cycles_low:,} to {report.cycles_high:,}; floor {report.floor_cycles:,})", "dim"),
    )
    background = f", beside {report.background_gbps:g} GB/s of background load" if report.background_gbps else ""
    facts["Bandwidth"] = (
        f"{report.bandwidth_gbps:.2f} of {report.peak_bandwidth_gbps:g} GB/s DDR peak "
        f"({report.bandwidth_gbps / report.peak_bandwidth_gbps:.0%}), "
        f"{report.effective_gbps:.2f} GB/s effective{background}"
    )
    if cache := report.cache:
        facts["Caches"] = (
            f"L1D {cache['l1d_hits']:,} hits, {cache['l1d_misses']:,} misses; L2 {cache['l2_hits']:,} hits, "
            f"{cache['l2_misses']:,} misses; {cache['uncached_accesses']:,} uncached; "
            f"{cache['stall_cycles']:,} cycles of stalls"
        )
    if report.smc_read_bytes or report.smc_write_bytes:
        facts["SMC"] = f"{format_bytes(report.smc_read_bytes)} read, {format_bytes(report.smc_write_bytes)} written"
    if has_stages(report):
        peaks = (f"{format_bytes(nbytes)} of {region.upper()}" for region, nbytes in report.peak_bytes.items())
        facts["Memory"] = f"{' and '.join(peaks)} at the peak"
        if model:
            facts["Memory"] += f", with {format_bytes(model['weight_bytes'])} of weights"
    if report.cycles_as_written != report.cycles_tuned:
        facts["Loops"] = f"{report.cycles_as_written:,} cycles as written, {report.cycles_tuned:,} if tuned"
    rates = [(report.gflops, report.peak_gflops, "GFLOPS"), (report.gops, report.peak_gops, "integer GOPS")]
    if used := [(rate / peak, f"{rate:,.3g} of {peak:,g} {unit}") for rate, peak, unit in rates if rate and peak]:
        shown = [(share, words) for share, words in used if share >= max(used)[0] / 10]
        facts["Arithmetic"] = "; ".join(f"{words} peak ({share:.0%})" for share, words in shown)
    compute_cycles = sum(core.compute_cycles for core in report.cores)
    if report.declared_cycles:
        share = report.declared_cycles / compute_cycles
        facts["Declared"] = f"{share:.0%} of the compute is in vector primitives, which are timed by formula"
    if regions := [each for each in report.regions or () if each["used_bytes"]]:
        facts["Regions"] = "; ".join(
            f"{each['name']} {format_bytes(each['used_bytes'])} of {format_bytes(each['bytes'])}"
            f" ({'shared' if each['shared'] else 'private'})"
            for each in regions
        )
    if report.charged_cycles:
        share = report.charged_cycles / compute_cycles
        facts["Charged"] = f"{share:.0%} of the compute is the kernel's own core.charge, not counted work"
    facts["Bound"] = _BOUNDS[report.bound]
    if report.contention_cycles or report.inefficiency_cycles:
        facts["Lost"] = (
            f"{report.contention_cycles:,} cycles to contention, {report.inefficiency_cycles:,} to inefficient access"
        )
    if figure := report.most_uncertain:
        facts["Least sure"] = "{figure}: its range alone gives {cycles_low:,} to {cycles_high:,}".format(**figure)
    if report.advice:
        facts["Advice"] = report.advice

    grid = new_facts()
    for name, fact in facts.items():
        add_row(grid, name, fact)
    return grid


class _Cores:
    """A row for each core. A narrow terminal gets the times and the bytes as two tables, not broken numbers."""

    def __init__(self, report: Report) -> None:
        self._rows = []
        for core in report.cores:
            cycles = core.compute_cycles, core.dma_wait_cycles, core.barrier_cycles, core.idle_cycles
            counts = [f"{count:,}" for count in (core.core, core.tiles, *cycles)]
            sizes = [format_bytes(nbytes) for nbytes in (core.ddr_read_bytes, core.ddr_write_bytes, core.l2_peak_bytes)]
            self._rows.append(counts + sizes)

    def _table(self, columns: Sequence[int]) -> Table:
        table = new_table(*(f">{_CORE_HEADINGS[column]}" for column in columns))
        for row in self._rows:
            add_row(table, *(row[column] for column in columns))
        return table

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        whole = self._table(range(len(_CORE_HEADINGS)))
        if console.measure(whole, options=options.update_width(1000)).maximum <= options.max_width:
            yield whole
        else:
            yield from (self._table(range(6)), "", self._table((0, 6, 7, 8)))
