"""`python -m benchmarks.speed [WORD]`: the whole emulated call against native libraries that compute only the values.

WORD keeps the workloads whose names match it. Peers that are not installed are skipped.
"""

from __future__ import annotations

import functools
import re
import statistics
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import emu
import kernels
from benchmarks import library_peers, pallas, peers
from benchmarks.harness import host, race, table
from benchmarks.peers import THREADS, host_limit
from emu.values import dtypes
from emu.values.units import format_shape

ROUNDS = 7
_SKIPPED, _UNABLE = "skipped", "n/a"


class Workload(NamedTuple):
    name: str
    """Its first word is the operator's."""
    make: Callable[[np.random.Generator], list[Any]]
    parameters: dict[str, Any]


class Times(NamedTuple):
    """In seconds."""

    name: str
    ours: float
    peers: dict[str, float | str]
    limit: float
    report: float

    @property
    def ratio(self) -> float:
        return self.ours / min(time for time in self.peers.values() if isinstance(time, float))


def _one_hot(shape: tuple[int, ...], depth: int, dtype: Any = np.float32, **more: Any) -> Workload:
    notes = "".join(f", {key} {value}" for key, value in more.items())
    name = f"one_hot {dtypes.name_of(np.dtype(dtype))} {format_shape(shape)}, depth {depth}{notes}"
    return Workload(
        name, lambda rng: [rng.integers(0, depth, shape, np.int32)], {"depth": depth, "dtype": dtype, **more}
    )


def _where(shape: tuple[int, ...], density: float, dtype: Any = np.bool_) -> Workload:
    name = f"where {dtypes.name_of(np.dtype(dtype))} {format_shape(shape)} at {100 * density:g}%"
    return Workload(name, lambda rng: [(rng.random(shape) < density).astype(dtype)], {})


def _dense(op: str, *shapes: tuple[int, ...], dtype: Any = np.float32, **parameters: Any) -> Workload:
    def make(rng: np.random.Generator) -> list[Any]:
        if dtype == np.int8:
            return [rng.integers(-128, 128, shape, dtype) for shape in shapes]
        parts = np.dtype(dtype).itemsize // 4
        return [rng.standard_normal((*shape[:-1], shape[-1] * parts), np.float32).view(dtype) for shape in shapes]

    notes = "".join(f", {key} {value}" for key, value in parameters.items())
    sizes = " by ".join(map(format_shape, shapes[:2]))
    return Workload(f"{op} {dtypes.name_of(np.dtype(dtype))} {sizes}{notes}", make, parameters)


def _table_and_rows(rng: np.random.Generator) -> list[Any]:
    return [rng.standard_normal((32_768, 512), np.float32), rng.integers(0, 32_768, 32_768, np.int32)]


_SQUARE = 4096, 4096
LIBRARY = (
    _dense("add", _SQUARE, (4096,)),
    _dense("exp", _SQUARE),
    *(_dense("reduce_sum", _SQUARE, axis=axis) for axis in (0, 1)),
    _dense("softmax", (16_384, 1024)),
    _dense("layer_norm", (16_384, 1024), (1024,), (1024,)),
    _dense("transpose", _SQUARE),
    Workload("gather fp32 32768 rows of 512", _table_and_rows, {"axis": 0}),
    *(_dense("matmul", (1536, 1536), (1536, 1536), dtype=dtype) for dtype in (np.float32, np.int8)),
    _dense("conv2d", (8, 128, 56, 56), (128, 128, 3, 3), padding=1),
    _dense("fft", (4096, 1024), dtype=np.complex64),
    _dense("fir", (2**23,), (64,)),
)
INDEXING = (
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


def _require_right(call: Callable[[], Any], expected: Any, exact: bool, who: str) -> None:
    found = np.asarray(call())
    if not (
        np.array_equal(found, expected) if exact else np.abs(found - expected).max() < 1e-4 * np.abs(expected).max()
    ):
        sys.exit(f"{who} gave a wrong result.")


def measure(workload: Workload, ways_by_peer: dict[str, Any]) -> Times:
    op, inputs, parameters = workload.name.split()[0], workload.make(np.random.default_rng(0)), workload.parameters
    # The FT78NE has no fp16.
    device = emu.Device("MT7004" if np.float16 in (inputs[0].dtype, parameters.get("dtype")) else "FT78NE")
    operator = getattr(kernels, op)
    expected = operator.expected(device.chip, *inputs, **parameters)
    exact = operator.tolerance is None or expected.dtype.kind == "i"
    ours = functools.partial(operator, device, *inputs, **parameters)
    _require_right(lambda: ours().output, expected, exact, "emu")

    contenders = {"ours": ours, "limit": host_limit(inputs[0], expected.nbytes), "report": ours().retime}
    others: dict[str, float | str] = {}
    for peer, ways_of in ways_by_peer.items():
        try:
            for place, way in enumerate(ways_of(op, *inputs, **parameters)):
                _require_right(way, expected, exact, peer)
                contenders[f"{peer}/{place}"] = way
        except ImportError:
            others[peer] = _SKIPPED
        except Exception:  # each library has its own error for a dtype that it lacks
            others[peer] = _UNABLE
    times = race(contenders, ROUNDS)
    for peer in ways_by_peer:
        others[peer] = others.pop(peer, None) or min(
            time for name, time in times.items() if name.startswith(f"{peer}/")
        )
    return Times(workload.name, times["ours"], others, times["limit"], times["report"])


def _cells(row: Times) -> Iterator[str]:
    yield row.name
    for time in (row.ours, *row.peers.values(), row.limit):
        yield time if isinstance(time, str) else f"{time * 1e3:.1f}"
    yield from (f"{row.ratio:.2f}", f"{row.report / row.ours:.0%}")


def against_pallas() -> None:
    indices = np.random.default_rng(0).integers(0, 128, 65_536, np.int32)
    try:
        theirs = pallas.one_hot_call(indices, 128, 128)
    except ImportError:
        print("JAX Pallas is not installed.")
        return
    ours = functools.partial(kernels.one_hot, emu.Device("FT78NE"), indices, 128, tiling=emu.Tiling(128 * 128 * 4))
    _require_right(theirs, ours().output, True, "Pallas")
    times = race({"ours": ours, "theirs": theirs}, 3)
    print(f"Pallas's TPU interpreter takes {times['theirs'] / times['ours']:.0f} times as long for a one_hot.")


def main(word: str = "") -> None:
    print(f"{host()}, {THREADS} threads. Median ms of {ROUNDS} interleaved calls.\n")
    for workloads, ways_by_peer in ((LIBRARY, library_peers.PEERS), (INDEXING, peers.PEERS)):
        if rows := [measure(each, ways_by_peer) for each in workloads if re.search(word, each.name)]:
            table(
                ("Workload", "ft-emu", *ways_by_peer, "Limit", "Ratio", "Report"), *(tuple(_cells(row)) for row in rows)
            )
            ratios = [row.ratio for row in rows]
            mean = statistics.geometric_mean(ratios)
            print(f"Over the fastest peer: geometric mean {mean:.2f}, worst {max(ratios):.2f}\n")
    if not word:
        against_pallas()


if __name__ == "__main__":
    main(*sys.argv[1:])
