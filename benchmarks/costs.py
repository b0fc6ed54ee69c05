"""`python -m benchmarks.costs [PART...]`: a tiny call, start-up, the edit loop, counting, logs, memory, the checker."""

from __future__ import annotations

import functools
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any
from unittest import mock

import numpy as np

import emu
from benchmarks.harness import host, race, seconds
from emu.counter.instrument import AddCounters
from kernels import one_hot, where

_EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"
_AXPY = """
import emu

@emu.kernel
def scale_and_add(core, blocks, alpha):
    for _, x, y, out in core.blocks(blocks):
        for i in range(out.size):
            out[i] = alpha * x[i] + y[i] + EDIT

@emu.operator(inputs=["x", "y"], reference=lambda x, y, alpha: alpha * x + y + EDIT, tolerance=1e-6)
def axpy(job, x, y, alpha: float = 2.0):
    out = job.output(x.shape, x.dtype)
    job.phase(scale_and_add, job.blocks("..., ... -> ...", x, y, out), alpha)
    return out
"""
_SCALE = """
#include <78NE/utils.h>
int main(void) {
    float *x = (float *)0xA0000000 + 4096 * DNUM, *tile = (float *)(L2GADDBASE + DNUM * L2GADDOFFSET);
    dma_trans(x, tile, 4 * 4096);
    for (int i = 0; i < 4096; i++) tile[i] = 2 * tile[i] + EDIT;
    dma_trans(tile, x, 4 * 4096);
    return 0;
}
"""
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


def say(what: str, measured: str) -> None:
    print(f"{what}: {measured}", flush=True)


def _python(*args: str, **env: str) -> str:
    """Python keeps its bytecode, as it does in an installed package. Without it, every run would be slower."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | env
    return subprocess.run([sys.executable, *args], env=environment, check=True, capture_output=True, text=True).stdout


def _childrens_seconds() -> float:
    """The processor time of the commands that have ended. Other programs disturb it less than they do the clock."""
    times = os.times()
    return times.children_user + times.children_system


def tiny_calls() -> None:
    device, x = emu.Device("FT78NE"), np.eye(3, dtype=np.int32)
    for name, call in {"one_hot": lambda: one_hot(device, x, 4), "where": lambda: where(device, x)}.items():
        took = statistics.median(seconds(call) for _ in range(2000))
        say(f"a warm 3 x 3 {name}, with its report", f"{took * 1e3:.2f} ms")


def start_up() -> None:
    for name, flags in _TINY.items():
        with tempfile.TemporaryDirectory() as cache:
            run = functools.partial(_python, "-m", "emu", "run", name, *flags, EMU_CACHE_DIR=cache)
            took = seconds(run)
            say(f"the first `emu run {name}`", f"{took:.1f} s")
            times = race({"run": run, "numba": lambda: _python("-c", "import numba")}, 5)
            ratio = times["run"] / times["numba"]
            say("a warm one over importing Numba", f"{ratio:.1f} ({times['run']:.2f} s)")


def edit_loop() -> None:
    """Whole commands, after an edit to one line of a kernel and without one."""
    histogram = (_EXAMPLES / "histogram" / "main.c").read_text().replace("% 200", "% (200 + EDIT)")
    with tempfile.TemporaryDirectory() as folder:
        python, c, board = (Path(folder, name) for name in ("axpy.py", "scale.c", "main.c"))
        on_cores = "cc", "--mask", "0x0f"
        programs = {
            "a Python kernel": (python, _AXPY, ("run", f"{python}:axpy")),
            "a C kernel": (c, _SCALE, (*on_cores, str(c))),
            "a board's C program": (board, histogram, (*on_cores, str(board), str(_EXAMPLES / "histogram/link.cmd"))),
        }
        for title, (path, source, command) in programs.items():
            for flags in ((), ("--check",)):
                run = functools.partial(_python, "-m", "emu", *command, *flags, EMU_CACHE_DIR=folder)
                _time_edits(" ".join([title, *flags]), path, source, run)


def _time_edits(title: str, path: Path, source: str, run: Callable[[], str]) -> None:
    """Each edit puts a new number in the place of the word EDIT."""

    def edit_and_run() -> None:
        path.write_text(source.replace("EDIT", str(next(edits))))
        run()

    edits = itertools.count(1)
    say(f"the first run of {title}", f"{seconds(edit_and_run, _childrens_seconds):.1f} s")
    times = race({"edited": edit_and_run, "warm": run}, 3, _childrens_seconds)
    ratio = times["edited"] / times["warm"]
    say("  an edited run over a warm one", f"{ratio:.2f} ({times['edited']:.2f} s over {times['warm']:.2f} s)")


def _product(core: emu.Core, x: emu.Tensor) -> None:
    a, c = core.alloc((200, 200), np.float32), core.alloc((200, 200), np.float32)
    core.wait(core.load(a, x, 0))
    for _ in range(20):
        core.fill(c, 0)
        for i in range(200):
            for k in range(200):
                for j in range(200):
                    c[i, j] += a[i, k] * a[k, j]
    core.wait(core.store(x, 40_000, c))


def _branchy(core: emu.Core, x: emu.Tensor) -> None:
    a, kept = core.alloc(40_000, np.float32), core.alloc(40_000, np.float32)
    core.wait(core.load(a, x, 0))
    found = 0
    for turn in range(500):
        found = 0
        for i in range(a.size):
            if a[i] > turn / 500:
                kept[found] = np.sqrt(a[i])
                found += 1
    core.wait(core.store(x, 40_000, kept[:found]))


def counting() -> None:
    """Against the same kernels with the counter's rewrite left out."""
    device, x = emu.Device("FT78NE"), np.random.default_rng(0).random(80_000, np.float32)
    for function in (_product, _branchy):
        compiles: dict[bool, list[float]] = {True: [], False: []}
        calls = {}
        for counted in (True, False) * 4:
            rewrite = AddCounters.__call__ if counted else lambda *_: None
            with (
                tempfile.TemporaryDirectory() as cache,
                mock.patch.dict(os.environ, EMU_CACHE_DIR=cache),
                mock.patch.object(AddCounters, "__call__", rewrite),
            ):
                # Under its own name, so that it shares no code with the last.
                copy = FunctionType(
                    function.__code__.replace(co_name=f"k{sum(map(len, compiles.values()))}"), globals()
                )
                call = calls[str(counted)] = functools.partial(device.launch, emu.kernel(copy), x, core_mask=1)
                compiles[counted].append(seconds(call) - seconds(call))
        times, compiling = race(calls, 9), min(compiles[True]) / min(compiles[False])
        say(
            f"counting, on {function.__name__[1:]}",
            f"{times['True'] / times['False']:.2f} of the host's time, {compiling:.2f} of compiling",
        )


def long_logs() -> None:
    costs = {}
    for size in (2**15, 2**18, 2_500_000):
        run = one_hot(emu.Device("FT78NE"), np.zeros(size, np.int32), 4, tiling=emu.Tiling(16, algorithm="compare"))
        costs[len(run.log.events)] = min(seconds(run.retime) for _ in range(2)) / len(run.log.events)
    measured = ", ".join(f"{cost * 1e9:.0f} ns at {events:,}" for events, cost in costs.items())
    say("timing and report, for each event", measured)


def memory() -> None:
    """Linux only."""
    for op, dtype, arguments in (("one_hot", "int32", "4"), ("where", "bool", "")):
        (_, _, tenth), (peak, data, whole) = (
            map(float, _python("-c", _PEAK.format(op=op, size=size, dtype=dtype, arguments=arguments)).split())
            for size in (10**7, 10**8)
        )
        measured = f"{(peak - data) / 2**20:.0f} MiB over {data / 2**20:,.0f} MiB of input and output"
        say(f"peak memory, {op} of 10^8 elements", measured)
        say("its time over that of 10^7", f"{whole / tenth:.1f}")


@emu.kernel
def _by_element(core: emu.Core, x: emu.Tensor, tiling: Any) -> None:
    buffer = core.alloc(4096, np.float32)
    for tile in core.tiles(x.size, buffer.size, tiling):
        core.wait(core.load(buffer[: tile.size], x, tile.start))
        for i in range(tile.size):
            buffer[i] = 2 * buffer[i]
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
        say(f"checking 16 MiB of {name}", f"{took:.2f} s")


if __name__ == "__main__":
    print(host())
    for part in (tiny_calls, start_up, edit_loop, counting, long_logs, memory, checker):
        if not sys.argv[1:] or part.__name__ in sys.argv[1:]:
            part()
