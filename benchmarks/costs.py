"""`python -m benchmarks.costs [PART...]`: a tiny call, start-up, long logs, memory and the checker."""

from __future__ import annotations

import functools
import os
import statistics
import subprocess
import sys
import tempfile
from typing import Any

import numpy as np

import emu
from benchmarks.harness import host, race, seconds, verdict
from kernels import one_hot, where

_TINY = {
    "one_hot": ["--input", "[[0,1,2],[3,0,1],[2,3,0]]", "--depth", "4"],
    "where": ["--input", "[[0,1,0],[1,0,1],[0,0,1]]"],
}
_PEAK = """
import timeit, numpy as np, emu, kernels
x = np.ones({size}, "{dtype}")
call = lambda x: kernels.{op}(emu.Device(), x, {arguments})
call(x[:1000000])
took = min(timeit.repeat(lambda: call(x), number=1, repeat=3))
output = call(x).output
peak = int(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]) * 1024
print(peak, x.nbytes + output.nbytes, took)
"""


def _python(*args: str, **env: str) -> str:
    return subprocess.run(
        [sys.executable, *args], env=os.environ | env, check=True, capture_output=True, text=True
    ).stdout


def tiny_calls() -> None:
    device, x = emu.Device("FT78NE"), np.eye(3, dtype=np.int32)
    for name, call in {"one_hot": lambda: one_hot(device, x, 4), "where": lambda: where(device, x)}.items():
        took = statistics.median(seconds(call) for _ in range(2000))
        verdict(f"a warm 3 x 3 {name}, with its report", f"{took * 1e3:.2f} ms", "at most 0.5", took <= 5e-4)


def start_up() -> None:
    for name, flags in _TINY.items():
        with tempfile.TemporaryDirectory() as cache:
            run = functools.partial(_python, "-m", "emu", "run", name, *flags, EMU_CACHE_DIR=cache)
            took = seconds(run)
            verdict(f"the first `emu run {name}`", f"{took:.1f} s", "at most 15", took <= 15)
            times = race({"run": run, "numba": lambda: _python("-c", "import numba")}, 5)
            ratio = times["run"] / times["numba"]
            verdict("a warm one over importing Numba", f"{ratio:.1f} ({times['run']:.2f} s)", "at most 3", ratio <= 3)


def long_logs() -> None:
    costs = {}
    for size in (2**15, 2**18, 2_500_000):
        run = one_hot(emu.Device("FT78NE"), np.zeros(size, np.int32), 4, tiling=emu.Tiling(16, algorithm="compare"))
        costs[len(run.log.events)] = min(seconds(run.retime) for _ in range(2)) / len(run.log.events)
    measured = ", ".join(f"{cost * 1e9:.0f} ns at {events:,}" for events, cost in costs.items())
    verdict("timing and report, for each event", measured, "in line", max(costs.values()) <= 2 * min(costs.values()))


def memory() -> None:
    """Linux only."""
    for op, dtype, arguments in (("one_hot", "int32", "4"), ("where", "bool", "")):
        (_, _, tenth), (peak, data, whole) = (
            map(float, _python("-c", _PEAK.format(op=op, size=size, dtype=dtype, arguments=arguments)).split())
            for size in (10**7, 10**8)
        )
        measured = f"{(peak - data) / 2**20:.0f} MiB over {data / 2**20:,.0f} MiB of input and output"
        verdict(f"peak memory, {op} of 10^8 elements", measured, "10% + 300 MiB", peak <= 1.1 * data + 300 * 2**20)
        verdict("its time over that of 10^7", f"{whole / tenth:.1f}", "in line", whole / tenth <= 15)


@emu.kernel
def _by_element(core: emu.Core, x: emu.Tensor, tiling: Any) -> None:
    buffer = core.alloc(4096, np.float32)
    for tile in core.tiles(x.size, buffer.size, tiling):
        core.wait(core.load(buffer[: tile.size], x, tile.start))
        for i in range(tile.size):
            buffer[i] = 2 * buffer[i]
        core.charge(tile.size)
        core.wait(core.store(x, tile.start, buffer[: tile.size]))


def checker() -> None:
    device, x = emu.Device("FT78NE"), np.zeros(2**22, np.float32)
    calls = {
        "one_hot": lambda: one_hot(device, np.zeros(2**15, np.int32), 128, check=True),
        "where": lambda: where(device, np.ones(2**24, bool), check=True),
        "a kernel that indexes each element": lambda: device.launch(_by_element, x, emu.Tiling(), check=True),
    }
    for name, call in calls.items():
        call()
        took = seconds(call)
        verdict(f"checking 16 MiB of {name}", f"{took:.2f} s", "seconds", took < 10)


if __name__ == "__main__":
    print(host())
    for part in (tiny_calls, start_up, long_logs, memory, checker):
        if not sys.argv[1:] or part.__name__ in sys.argv[1:]:
            part()
