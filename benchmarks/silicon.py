"""The library's estimates on the FT78NE, beside published timings of TI's C66x chips: `python -m benchmarks.silicon`.

No figure of a chip file is fitted to these. Cycle counts do not depend on the host.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import emu
from benchmarks.harness import table, verdict
from emu.library import seeded
from kernels import add, fft, matmul


class Result(NamedTuple):
    work: str
    unit: str
    ours: float
    published: tuple[float, ...]
    source: str
    target: tuple[float, float] | None = None

    @property
    def met(self) -> bool:
        return self.target is None or self.target[0] <= self.ours <= self.target[1]


def results() -> Iterator[Result]:
    dev, rng = emu.Device("FT78NE"), np.random.default_rng(0)

    def report(operator, dtype, *shapes, **options) -> emu.Report:
        inputs = [seeded(rng, shape, dtype) for shape in shapes]
        run = operator(dev, *inputs, **options)
        if difference := operator.judge(dev.chip, *inputs)(run.output):
            raise emu.EmuError(f"{operator.name} differs from its reference: {difference}.")
        return run.report

    def compute_cycles(*call) -> int:
        return report(*call, memory="private").cores[0].compute_cycles

    for dtype, published, target in (("fp32", (80, 93.7), (60, 110)), ("fp64", (22, 25.9), (16, 30))):
        gflops = report(matmul, dtype, (2048, 2048), (2048, 2048)).gflops
        yield Result(f"matmul, 2048³, {dtype}, 8 cores", "GFLOPS", gflops, published, "C6678; 66AK2H", target)
    seconds = report(fft, "cplx64", (2**20,)).seconds
    yield Result("fft, 2²⁰ points, cplx64, 8 cores", "ms", 1e3 * seconds, (6.4,), "C6678", (3, 10))
    share = report(add, "fp32", (2**23,), (2**23,)).effective_gbps / dev.chip["ddr.peak_gbps"]
    yield Result("add, 2²³ elements, fp32, 8 cores", "% of DDR's peak", 100 * share, (), "", (75, 100))
    for dtype, published in (("cplx64", (816, 1481)), ("cplx128", (1670, 3174))):
        for n, cycles in zip((128, 256), published, strict=True):
            ours = compute_cycles(fft, dtype, (n,))
            yield Result(f"fft, {n} points, {dtype}, compute alone", "cycles", ours, (cycles,), "TI's simulator")
    n = 1024
    ours, published = compute_cycles(add, "int32", (n,), (n,)), (1.25 * n + 22, 0.75 * n + 22)
    yield Result(f"add, {n:,} elements, int32, compute alone", "cycles", ours, published, "AM273x; TI's simulator")


def cached_results() -> Iterator[Result]:
    """Plain C on one core, whose loads and stores go to DDR."""
    library, ddr, l2 = emu.compile_c(Path(__file__).with_name("plain_accesses.c")), 0x80000000, 0x00810000
    words = 10_000
    cycles = emu.Device().launch(library.copy, l2, ddr, words, core_mask=1).report.cycles
    yield Result("copy from DDR, no cache", "cycles a word", cycles / words, (85, 88), "C6678")
    for kib, measured in ((4, 670), (64, 10_278), (512, 82_449), (1024, 1_064_632), (16384, 17_033_208)):
        dev = emu.Device(l2_cache_bytes=512 * 1024)
        twice, thrice = (dev.launch(library.fill, ddr, 1024 * kib, n, core_mask=1).report.cycles for n in (2, 3))
        yield Result(f"memset of {kib:,} KiB, repeated", "cycles", thrice - twice, (measured,), "C6678")


def cells(result: Result) -> tuple[str, ...]:
    def number(value: float) -> str:
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    ratios = "; ".join(f"{result.ours / each:.2f}" for each in result.published)
    published = "; ".join(map(number, result.published)) or "none"
    return result.work, result.unit, number(result.ours), published, result.source, ratios


HEADINGS = ("Work", "Unit", "Ours", "Published", "On", "Ours over theirs")


def main() -> None:
    found = list(results())
    table(HEADINGS, *map(cells, found))
    table(HEADINGS, *map(cells, cached_results()))
    for each in found:
        if each.target:
            verdict(each.work, f"{each.ours:.3g} {each.unit}", "{} to {}".format(*each.target), each.met)
    sys.exit(not all(each.met for each in found))


if __name__ == "__main__":
    main()
