"""Time and peak memory of `emu cases merge` and `expand`: `python -m benchmarks.cases`.

The target is 10,000 cases with three inputs in under 20 s and 1 GiB, at a cost that grows in line with the output.
"""

from __future__ import annotations

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from emu.cases import layout
from emu.library import new_case

SIZES = (2_500, 5_000, 10_000, 20_000)
TARGET_CASES, TARGET_SECONDS, TARGET_BYTES = 10_000, 20, 2**30
MOST_GROWTH = 1.5
"""Of the time for each byte written, from the smallest suite to the largest."""


def write_folder(folder: Path, count: int) -> None:
    """No input has a domain, so each case expands as far as one can: into 33."""
    rng, cases = random.Random(0), []
    for number in range(count):
        tensor = [rng.randint(1, 64) for _ in range(rng.randint(1, 4))], "float32"
        case = new_case(dict.fromkeys("abc", tensor), {"y": tensor}, {"_group": f"path{number % 50}", "axis": -1})
        cases.append({"id": f"case{number:05d}"} | case)
    model = {
        "inputs": [{"name": "a"}, {"name": "b", "shape": {"sync_with": "a"}}, {"name": "c"}],
        "outputs": [{"name": "y", "shape": {"rule": "same_as_input:a"}}],
    }
    files = {layout.PATH_FILE: {"cases": cases}, layout.NETWORK_FILE: {"cases": []}, layout.MODEL_FILE: model}
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))


def measure(step: str, folder: Path) -> tuple[float, int]:
    """The seconds and peak resident bytes of the whole command, start-up included."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "emu", "cases", step, folder], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"emu cases {step} failed")
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main() -> int:
    print(f"{'cases':>7} {'merge s':>8} {'expand s':>9} {'peak MiB':>9} {'output MiB':>11} {'ms/MiB':>7}")
    costs, met = [], False
    for count in SIZES:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_folder(folder, count)
            seconds, peaks = zip(measure("merge", folder), measure("expand", folder), strict=True)
            output_mib = sum((folder / file).stat().st_size for file in (layout.LOW_FILE, layout.HIGH_FILE)) / 2**20
        costs.append(1000 * sum(seconds) / output_mib)
        times = f"{seconds[0]:8.2f} {seconds[1]:9.2f}"
        print(f"{count:7,} {times} {max(peaks) / 2**20:9.0f} {output_mib:11.1f} {costs[-1]:7.1f}")
        if count == TARGET_CASES:
            met = sum(seconds) < TARGET_SECONDS and max(peaks) < TARGET_BYTES
    linear = costs[-1] <= MOST_GROWTH * costs[0]
    print(f"{TARGET_CASES:,} cases in under {TARGET_SECONDS} s and 1 GiB: {'met' if met else 'MISSED'}")
    print(f"Cost in line with the output: {'met' if linear else 'MISSED'}")
    return 0 if met and linear else 1


if __name__ == "__main__":
    sys.exit(main())
