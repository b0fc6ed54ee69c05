"""Which strategy wins where, and how close the default tiling comes: `python -m benchmarks.strategies`.

Cycle counts do not depend on the host, so the table is the same everywhere. A bold choice leads the best tiling tried
with another choice by the share shown, and a tie is within 1%. Default is the default's cycles over the best's.
"""

from __future__ import annotations

import argparse
import math
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import emu
from emu.explore.tune import TIE, Tuning
from emu.values import dtypes
from emu.values.units import format_bytes, size_flag
from kernels import one_hot, where

CHIPS = ("FT78NE", "MT7004")
NEAR = 1.1


@dataclass(frozen=True)
class OneHot:
    shape: tuple[int, ...]
    depth: int
    axis: int = -1
    dtype: str = "fp32"
    core_mask: int | None = None
    operator = one_hot

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.depth * dtypes.parse(self.dtype).itemsize

    def arguments(self) -> dict[str, Any]:
        return one_hot.make_inputs(self.shape, depth=self.depth) | {"depth": self.depth, "axis": self.axis}

    def __str__(self) -> str:
        return f"depth {self.depth:,}, axis {self.axis}"


@dataclass(frozen=True)
class Where:
    shape: tuple[int, ...]
    density: float
    dtype: str = "fp32"
    clustered: bool = field(default=False, kw_only=True)
    """All hits lie in one stretch of the input, of which they fill half or more."""
    core_mask: int | None = None
    operator = where

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * dtypes.parse(self.dtype).itemsize

    def arguments(self) -> dict[str, Any]:
        size = math.prod(self.shape)
        stretch = min(math.ceil(2 * self.density * size), size) if self.clustered else size
        start = (size - stretch) // 3
        condition = np.zeros(size, dtypes.parse(self.dtype))
        hits = where.make_inputs((stretch,), min(self.density * size / stretch, 1))["condition"]
        condition[start : start + stretch] = hits
        return {"condition": condition.reshape(self.shape)}

    def __str__(self) -> str:
        return f"{self.density * 100:g}% dense, {'clustered' if self.clustered else 'uniform'}"


SUITE: list[OneHot | Where] = [
    OneHot((3, 3), 4, 1),
    OneHot((64,), 10),
    OneHot((1797,), 10),
    OneHot((4096,), 2, 0),
    OneHot((32, 128), 100, 1),
    OneHot((4096,), 100, core_mask=0x1),
    OneHot((8,), 100_000),
    OneHot((16,), 100_000, 0, "int16"),
    OneHot((262_144,), 2),
    OneHot((262_144,), 3, 0, "int16", core_mask=0x3),
    OneHot((131_072,), 2, core_mask=0x1),
    OneHot((65_536,), 16, dtype="cplx64", core_mask=0x7),
    OneHot((4, 128, 128), 21, 1),
    OneHot((2048, 3), 300, 1),
    OneHot((1024,), 1000, 0),
    OneHot((1000,), 4000, 0),
    OneHot((8, 16), 32_000),
    OneHot((2, 512, 512), 19, 1),
    OneHot((16_384,), 1024),
    OneHot((1024,), 16_384, 0),
    OneHot((8_388_608,), 2),
    OneHot((671,), 100_000),
    OneHot((64, 1024), 1024, 1),
    Where((4, 4), 0.5),
    Where((64, 64), 0.1),
    Where((100, 100), 1.0, "bool"),
    Where((512, 512), 0.05, "bool"),
    Where((512, 512), 0.0001),
    Where((512, 512), 0.01),
    Where((512, 512), 0.05, clustered=True),
    Where((512, 512), 0.5, core_mask=0x1),
    Where((512, 512), 1.0),
    Where((64, 64, 64), 0.1, "int16", clustered=True, core_mask=0x3),
    Where((1_000_000,), 0.3, "cplx64"),
    Where((1024, 1024), 0.001, clustered=True),
    Where((2048, 2048), 0.0001, "bool"),
    Where((2048, 2048), 0.01, "bool", clustered=True),
    Where((16, 256, 256), 0.2, "int16"),
    Where((2048, 2048), 0.1, clustered=True),
    Where((2048, 2048), 1.0),
    Where((4096, 4096), 0.01),
    Where((8192, 8192), 0.0001),
    Where((8192, 8192), 0.01, clustered=True),
]


def tuned(workload: OneHot | Where, chip: str, **options: Any) -> Tuning:
    arguments = workload.arguments() | {"dtype": workload.dtype, "core_mask": workload.core_mask}
    return emu.tune(workload.operator, chip=chip, **arguments, **options)


def winner(tuning: Tuning, name: str) -> str:
    """The best's value of a tiling's field, with its lead over the best tried with another value."""
    value = tuning.best.tiling[name]
    rival = next((report for report in tuning.tried if report.tiling[name] != value), None)
    if rival is None:
        return str(value)
    lead = rival.cycles / tuning.best.cycles
    return f"**{value}** +{lead - 1:.0%}" if lead > TIE else "tie"


def table(results: list[tuple[OneHot | Where, Tuning]]) -> Iterator[str]:
    gains = [tuning.gain for _, tuning in results]
    yield (
        f"The default is within 10% of the tuned tiling on {sum(gain <= NEAR for gain in gains)} of {len(gains)} "
        f"workloads. At worst it takes {max(gains):.2f} times as long."
    )
    for operator in (one_hot, where):
        yield f"\n### {operator.name}\n"
        yield "| Input | Workload | Size | Chip | Mask | Algorithm | Schedule | Buffers | Tile | Cycles | Default |"
        yield "|---|---|--:|---|--:|---|---|---|--:|--:|--:|"
        for workload, tuning in results:
            if workload.operator is operator:
                best = tuning.best
                cells = (
                    *("x".join(map(str, workload.shape)), f"{workload.dtype}, {workload}"),
                    *(format_bytes(workload.nbytes), best.chip, f"{best.core_mask:#x}"),
                    *(winner(tuning, name) for name in ("algorithm", "schedule", "buffers")),
                    *(size_flag(best.tiling["tile_bytes"]), f"{best.cycles:,}", f"{tuning.gain:.2f}"),
                )
                yield f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--max-mib", type=float, default=math.inf, help="leave out larger workloads")
    parser.add_argument("--exhaustive", action="store_true", help="also compare the tuner with the whole grid")
    options = parser.parse_args()
    chosen = [workload for workload in SUITE if workload.nbytes <= options.max_mib * 2**20]
    if not chosen:
        parser.error("--max-mib leaves no workload")

    results = []
    for workload in chosen:
        for chip in CHIPS:
            started = time.perf_counter()
            results.append((workload, tuning := tuned(workload, chip)))
            note = f"{len(tuning.tried)} tried in {time.perf_counter() - started:.1f} s, default {tuning.gain:.3f}"
            if options.exhaustive:
                note += f", tuned/grid {tuning.best.cycles / tuned(workload, chip, exhaustive=True).best.cycles:.3f}"
            print(f"{chip} {workload.operator.name} {workload.shape} {workload}: {note}", file=sys.stderr)
    print(*table(results), sep="\n")


if __name__ == "__main__":
    main()
