"""The tuner beside an exhaustive search, on a matmul with three knobs: `python -m benchmarks.knobs`.

The library's matmul starts from blocks that are nearly right. `naive` is the same kernel, starting from the smallest.
Cycle counts do not depend on the host.
"""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import numpy as np

import emu
from benchmarks.harness import table, verdict
from kernels import matmul
from kernels.products.epilogue import plain_epilogue
from kernels.products.matmul import multiply_into

NEAR, SHARE = 1.02, 0.2


@emu.operator(inputs=["a", "b"], reference=np.matmul, knobs=matmul.knobs)
def naive(job: emu.Job, a: Any, b: Any, rows: int = 16, columns: int = 32, depth: int = 32) -> Any:
    out = job.output((len(a), b.shape[1]), a.dtype)
    multiply_into(job, a, b, out, plain_epilogue(), knobs={"rows": rows, "columns": columns, "depth": depth})
    return out


class Workload(NamedTuple):
    m: int
    k: int
    n: int
    chip: str
    cores: int


class Result(NamedTuple):
    cycles: int
    least_cycles: int
    runs: int
    candidates: int
    """Those of the grid that fit L2. An exhaustive search runs each at least once."""

    @property
    def met(self) -> bool:
        return self.cycles <= NEAR * self.least_cycles and self.runs <= SHARE * self.candidates


SUITE = [
    Workload(256, 512, 512, "FT78NE", 8),
    Workload(256, 512, 512, "MT7004", 4),
    Workload(300, 200, 500, "FT78NE", 4),
    Workload(500, 300, 200, "MT7004", 2),
    Workload(64, 1000, 600, "FT78NE", 8),
    Workload(700, 100, 400, "MT7004", 4),
    Workload(384, 384, 384, "FT78NE", 2),
    Workload(200, 700, 330, "MT7004", 3),
]


def compare(work: Workload) -> dict[str, Result]:
    """By operator. The tuner's cycles are those of the run that it recommends."""
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape).astype(np.float32) for shape in ((work.m, work.k), (work.k, work.n)))
    setting = {"chip": work.chip, "core_mask": (1 << work.cores) - 1}
    grid = emu.tune(naive, a, b, **setting, exhaustive=True).tried
    distinct = len({(*each.parameters.values(), each.tiling["schedule"], each.tiling["buffers"]) for each in grid})
    tunings = {operator.name: emu.tune(operator, a, b, **setting) for operator in (matmul, naive)}
    return {name: Result(each.best.cycles, grid[0].cycles, each.runs, distinct) for name, each in tunings.items()}


def main() -> None:
    found = [(work, name, result) for work in SUITE for name, result in compare(work).items()]
    rows = (
        (*map(str, (*work, name)), f"{each.cycles / each.least_cycles:.3f}", f"{each.runs} of {each.candidates}")
        for work, name, each in found
    )
    table(("M", "K", "N", "Chip", "Cores", "Operator", "Over the grid's best", "Runs"), *rows)
    met = sum(result.met for *_, result in found)
    verdict("Within 2% in a fifth of the runs", f"{met} of {len(found)}", "all", met == len(found))
    sys.exit(met < len(found))


if __name__ == "__main__":
    main()
