"""How long the trace of a million events takes to draw. The target is under a second: python -m benchmarks.trace"""

import io
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np
from rich.console import Console

import emu
from emu.render.trace import Trace
from kernels import where

TARGET_SECONDS = 1.0
LEAST_EVENTS = 1_000_000
COLUMNS = 200
REPEATS = 5


def long_run() -> emu.Run:
    """where on tiles so small that it logs a million events or more."""
    device, rng, size = emu.Device(), np.random.default_rng(0), 2**20
    while True:
        run = where(device, rng.random(size, np.float32) < 0.05, tiling=emu.Tiling(tile_bytes=64))
        if len(run.log.events) >= LEAST_EVENTS:
            return run
        size = int(1.02 * size * LEAST_EVENTS / len(run.log.events))


def median_seconds(make: Callable[[], object]) -> float:
    """To make a renderable and to print it in colour."""
    seconds = []
    for _ in range(REPEATS):
        console = Console(file=io.StringIO(), width=COLUMNS, force_terminal=True, color_system="truecolor")
        start = time.perf_counter()
        console.print(make())
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def main() -> int:
    run = long_run()
    trace, middle = run.trace, run.report.cycles // 2
    first = median_seconds(lambda: Trace(run))
    print(f"{len(run.log.events):,} events on {len(run.log.cores)} cores, {COLUMNS} columns, median of {REPEATS}")
    print(f"time the log and draw it  {first:.3f} s (target: under {TARGET_SECONDS:g} s)")
    print(f"zoom and draw again       {median_seconds(lambda: trace.zoom(middle, middle + 10_000)):.3f} s")
    print(f"list the first events     {median_seconds(trace.events):.3f} s")
    return int(first >= TARGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
