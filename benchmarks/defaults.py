"""How near the library's default tilings come to tuned ones: `python -m benchmarks.defaults [--seed N]`.

The suite is drawn from the seed, so that another seed shows whether a rule holds beyond the cases that it was tried on.
Cycle counts do not depend on the host.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

import emu
import kernels
from benchmarks.harness import table, verdict
from emu.chips import shipped_chips

NEAR, SHARE = 1.15, 0.9
Call = tuple[str, dict[str, Any], dict[str, Any]]
"""An operator, its inputs' shapes, and its parameters."""


def calls(rng: np.random.Generator) -> Iterator[Call]:
    def size(least: int, most: int) -> int:
        """Even in its logarithm, and half the time a power of two."""
        power = rng.uniform(np.log2(least), np.log2(most))
        return 1 << round(power) if rng.random() < 0.5 else int(2**power)

    def matrix() -> tuple[int, int]:
        elements, columns = size(2**14, 2**20), size(16, 4096)
        return elements // columns, columns

    def pick(*values: Any) -> Any:
        return values[rng.integers(len(values))]

    yield pick("add", "multiply", "greater"), {None: (size(2**12, 2**21),)}, {}
    yield pick("relu", "exp", "gelu", "sqrt"), {None: (size(2**12, 2**20),)}, {}
    shape = matrix()
    yield pick("add", "divide"), {"a": shape, "b": pick(shape[1:], (shape[0], 1))}, {}
    yield pick("reduce_sum", "reduce_max", "argmax"), {None: matrix()}, {"axis": pick(None, 0, 1)}
    yield "softmax", {None: matrix()}, {"axis": pick(0, 1, 1)}
    yield "layer_norm", {None: matrix()}, {}
    for least in (32, 1):
        m, k, n = size(least, 768), size(32, 1024), size(32, 768)
        yield "matmul", {"a": (m, k), "b": (k, n)}, {}
    side, channels, taps = pick(14, 28, 56), size(4, 128), pick(1, 3, 3, 5)
    shapes = {"x": (1, channels, side, side), "weights": (size(16, 128), channels, taps, taps)}
    yield "conv2d", shapes, {"stride": pick(1, 1, 2), "padding": taps // 2}
    yield pick("max_pool", "average_pool"), {None: (1, size(8, 128), side, side)}, {"window": pick(2, 3), "stride": 2}
    yield "transpose", {None: matrix()}, {}
    yield pick("concat", "gather"), {None: matrix()}, {"axis": pick(0, 1)}
    points = 1 << int(rng.integers(6, 18))
    yield "fft", {None: (max(size(2**14, 2**18) // points, 1), points)}, {}
    yield "fir", {"x": (size(2**13, 2**19),), "taps": (size(8, 128),)}, {}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=5, help="of one call of each kind")
    options = parser.parse_args()
    rng, rows, ratios = np.random.default_rng(options.seed), [], []
    for name, shapes, parameters in [call for _ in range(options.rounds) for call in calls(rng)]:
        operator, chip = getattr(kernels, name), shipped_chips()[rng.integers(2)]
        cores = int(rng.choice([chip.cores, chip.cores, chip.cores // 2, 1]))
        inputs = operator.make_inputs(shapes, **parameters)
        tuning = emu.tune(operator, **inputs, **parameters, chip=chip, core_mask=(1 << cores) - 1)
        default, quickest = tuning.default, tuning.tried[0]  # not `best`, which keeps the default on a near tie
        ratios.append(default.cycles / quickest.cycles)
        call = " ".join([name, *map(str, shapes.values()), *(f"{key}={value}" for key, value in parameters.items())])
        flags = (operator.flags_of(each).split(" ", 2)[2] for each in (default, quickest))
        rows.append((call, f"{chip.name}, {cores}", f"{default.cycles:,}", f"{ratios[-1]:.2f}", *flags))
    table(("Call", "Chip, cores", "Default's cycles", "Over the quickest", "Default", "Quickest"), *rows)
    near = sum(ratio <= NEAR for ratio in ratios)
    measured = f"{near} of {len(ratios)}; median {np.median(ratios):.2f}, worst {max(ratios):.2f}"
    verdict("Defaults within 15% of the quickest found", measured, "9 in 10", near >= SHARE * len(ratios))
    sys.exit(near < SHARE * len(ratios))


if __name__ == "__main__":
    main()
