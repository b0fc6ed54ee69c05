"""Timing and printing for the speed benchmarks."""

from __future__ import annotations

import platform
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

_SETTLE_SECONDS = 0.03


def race(
    contenders: Mapping[str, Callable[[], Any]], rounds: int, clock: Callable[[], float] = time.perf_counter
) -> dict[str, float]:
    """Median seconds of each, taken in turns so that a slow spell of the host hits all alike."""
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in contenders.items():
            time.sleep(_SETTLE_SECONDS)  # the last contender's threads spin for a while before they sleep
            call()  # wakes this one's, and gives each the same warm caches
            samples[name].append(seconds(call, clock))
    return {name: statistics.median(times) for name, times in samples.items()}


def seconds(call: Callable[[], Any], clock: Callable[[], float] = time.perf_counter) -> float:
    """The result is freed after the clock stops."""
    start = clock()
    _result = call()
    return clock() - start


def table(*rows: tuple[str, ...]) -> None:
    """As Markdown, for docs/performance.md."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in (rows[0], tuple("-" * width for width in widths), *rows[1:]):
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |")
    print(flush=True)


def verdict(what: str, measured: str, target: str, met: bool) -> None:
    print(f"{'met ' if met else 'MISS'}  {what}: {measured} (target: {target})", flush=True)


def host() -> str:
    cpuinfo, huge = Path("/proc/cpuinfo"), Path("/sys/kernel/mm/transparent_hugepage/enabled")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    cpu = next(
        (line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.processor()
    )
    pages = f", huge pages: {huge.read_text().split('[')[1].split(']')[0]}" if huge.exists() else ""
    return f"{cpu}, {platform.system()}, Python {platform.python_version()}{pages}"
