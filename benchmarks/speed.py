"""`python -m benchmarks.speed [WORD]`: the whole emulated call against native libraries that compute only the values.

WORD keeps the workloads whose names contain it. Peers that are not installed are skipped.
"""

from __future__ import annotations

import functools
import statistics
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numba
import numpy as np

import emu
import kernels
from benchmarks import pallas
from benchmarks.harness import host, race, table, verdict
from benchmarks.peers import PEERS, THREADS, host_limit
from emu.values import dtypes
from emu.values.units import format_shape

ROUNDS = 7
_SKIPPED, _UNABLE = "skipped", "n/a"


class Workload(NamedTuple):
    name: str
    op: str
    make: Callable[[], Any]
    parameters: dict[str, Any]


class Row(NamedTuple):
    name: str
    ours: float
    peers: dict[str, float | str]
    limit: float
    report: float
    scaling: float
    limit_scaling: float

    @property
    def fastest(self) -> float:
        return min(time for time in self.peers.values() if isinstance(time, float))


def _one_hot(shape: tuple[int, ...], depth: int, dtype: Any = np.float32, **more: Any) -> Workload:
    notes = "".join(f", {key} {value}" for key, value in more.items())
    name = f"one_hot {dtypes.name_of(np.dtype(dtype))} {format_shape(shape)}, depth {depth}{notes}"
    make = functools.partial(np.random.default_rng(0).integers, 0, depth, shape, np.int32)
    return Workload(name, "one_hot", make, {"depth": depth, "dtype": dtype, **more})


def _where(shape: tuple[int, ...], density: float, dtype: Any = np.bool_) -> Workload:
    name = f"where {dtypes.name_of(np.dtype(dtype))} {format_shape(shape)} at {100 * density:g}%"
    return Workload(name, "where", lambda: (np.random.default_rng(0).random(shape) < density).astype(dtype), {})


WORKLOADS = (
    _one_hot((4_194_304,), 10),
    _one_hot((65_536,), 1000),
    _one_hot((2048,), 32_000),
    *(_where((4096, 4096), density) for density in (0.001, 0.05, 0.5)),
    _one_hot((65_536,), 1000, axis=0),
    _one_hot((16, 128, 128), 150, axis=1),
    _one_hot((262_144,), 1000, np.int8),
    _one_hot((131_072,), 1000, np.float16),
    _one_hot((16_384,), 1000, np.complex128),
    _one_hot((65_536,), 1000, off=-1),
    *(_where((4096, 4096), 0.05, dtype) for dtype in (np.float32, np.float16, np.complex64)),
    _where((2**24,), 0.05),
    _where((64,) * 4, 0.05),
)


def _on_one_thread(call: Callable[[], Any]) -> Any:
    numba.set_num_threads(1)
    try:
        return call()
    finally:
        numba.set_num_threads(THREADS)


def _checked(call: Callable[[], Any], expected: Any, who: str) -> None:
    if not np.array_equal(np.asarray(call()), expected):
        sys.exit(f"{who} gave a wrong result.")


def measure(workload: Workload) -> Row:
    x, parameters, operator = workload.make(), workload.parameters, getattr(kernels, workload.op)
    # The FT78NE has no fp16.
    device = emu.Device("MT7004" if np.float16 in (x.dtype, parameters.get("dtype")) else "FT78NE")
    expected = operator.expected(device.chip, x, **parameters)
    ours, limit = functools.partial(operator, device, x, **parameters), host_limit(x, expected.nbytes)
    _checked(lambda: ours().output, expected, "emu")

    contenders: dict[str, Callable[[], Any]] = {"ours": ours, "limit": limit, "report": ours().retime}
    contenders |= {f"{name} alone": functools.partial(_on_one_thread, contenders[name]) for name in ("ours", "limit")}
    peers: dict[str, float | str] = {}
    for peer, ways_of in PEERS.items():
        try:
            for place, way in enumerate(ways_of(workload.op, x, **parameters)):
                _checked(way, expected, peer)
                contenders[f"{peer}/{place}"] = way
        except ImportError:
            peers[peer] = _SKIPPED
        except Exception:  # each library has its own error for a dtype that it lacks
            peers[peer] = _UNABLE
    times = race(contenders, ROUNDS)
    for peer in PEERS:
        peers[peer] = peers.pop(peer, None) or min(time for name, time in times.items() if name.startswith(f"{peer}/"))
    scalings = (times[f"{name} alone"] / times[name] for name in ("ours", "limit"))
    return Row(workload.name, times["ours"], peers, times["limit"], times["report"], *scalings)


def _cells(row: Row) -> Iterator[str]:
    yield row.name
    for time in (row.ours, *row.peers.values(), row.limit):
        yield time if isinstance(time, str) else f"{time * 1e3:.1f}"
    yield from (f"{row.ours / row.fastest:.2f}", f"{row.ours / row.limit:.2f}")
    yield from (f"{row.scaling:.2f} ({row.limit_scaling:.2f})", f"{row.report / row.ours:.0%}")


def against_pallas() -> None:
    indices = np.random.default_rng(0).integers(0, 128, 65_536, np.int32)
    try:
        theirs = pallas.one_hot_call(indices, 128, 128)
    except ImportError:
        print("skipped  JAX Pallas is not installed")
        return
    ours = functools.partial(kernels.one_hot, emu.Device("FT78NE"), indices, 128, tiling=emu.Tiling(128 * 128 * 4))
    _checked(theirs, ours().output, "Pallas")
    times = race({"ours": ours, "theirs": theirs}, 3)
    ratio = times["theirs"] / times["ours"]
    verdict("speed over Pallas's TPU interpreter", f"{ratio:.0f} times", "at least 100", ratio >= 100)


def main(word: str = "") -> None:
    print(f"{host()}, {THREADS} threads. Median ms of {ROUNDS} interleaved calls.\n")
    rows = [measure(workload) for workload in WORKLOADS if word in workload.name]
    heading = "Workload", "ft-emu", *PEERS, "Limit", "/ fastest", "/ limit", "Threads (limit's)", "Report"
    table(heading, *(tuple(_cells(row)) for row in rows))
    if word:
        return
    mean = statistics.geometric_mean(row.ours / row.fastest for row in rows)
    verdict("over the fastest peer, geometric mean", f"{mean:.2f}", "at most 0.7", mean <= 0.7)
    worst = max(row.ours / max(row.fastest, row.limit) for row in rows)
    verdict("worst workload, over the limit where a peer beats that", f"{worst:.2f}", "at most 1.5", worst <= 1.5)
    worst = max(row.ours / float(row.peers["NumPy"]) for row in rows)
    verdict("worst workload over NumPy", f"{worst:.2f}", "at most 2", worst <= 2)
    scalable = [row for row in rows if row.limit_scaling >= 1.6]
    good = sum(row.scaling >= 1.6 for row in scalable)
    verdict("threads give 1.6 where they do for the limit", f"{good} of {len(scalable)}", "all", good == len(scalable))
    good = sum(row.report <= row.ours / 10 for row in rows)
    verdict("timing and report within a tenth of the run", f"{good} of {len(rows)}", "all", good == len(rows))
    against_pallas()


if __name__ == "__main__":
    main(*sys.argv[1:])
