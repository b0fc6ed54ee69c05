"""Plain C loops whose cost under TI's compiler is public, against their price as written.

    python -m benchmarks.compiled_loops [--reasons]

benchmarks/data/README.md says where the figures come from. They have no memory stalls, so the data lies in L2 and
the chip is the FT78NE with stores as quick as loads. A trip's cycles are the slope between two lengths.
"""

import csv
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

import emu
from benchmarks.loops import flat_memory_chip

SOURCE = Path(__file__).with_name("data") / "compiled_loops.c"
L2, BUFFER_BYTES = 0x10820000, 0x18000
ROWS, PITCH_BYTES, BORDER = 4, 4096, 8
LENGTHS = 128, 256


class Row(NamedTuple):
    """Cycles a trip."""

    name: str
    reference: float
    cycles: float
    low: float
    high: float
    tuned: float
    reason: str

    @property
    def error(self):
        return abs(self.cycles / self.reference - 1)


def report_of(kernel, row, n):
    """Among a row's arguments, a to d are buffers, P to S describe images of n by 4, and W one with a border."""
    device, named, dtype = emu.Device(flat_memory_chip()), {"n": n}, np.dtype(row["data"])
    rng, (low, high) = np.random.default_rng(0), (0.01, 0.02) if dtype.kind == "f" else (0, 120)
    for index, name in enumerate("abcd"):
        device.write(L2 + index * BUFFER_BYTES, rng.uniform(low, high, BUFFER_BYTES // dtype.itemsize).astype(dtype))
        named[name] = L2 + index * BUFFER_BYTES + 4096
    for index, name in enumerate("PQRSW"):
        named[name], border = L2 + 4 * BUFFER_BYTES + 64 * index, BORDER if name == "W" else 0
        device.write(named[name], np.array([0, n + border, ROWS + border, PITCH_BYTES], np.uint32))
    arguments = [named[each] if each in named else float(each) for each in row["arguments"].split(",")]
    return device.launch(kernel, *arguments, core_mask=1).report


def compare(source=SOURCE):
    library = emu.compile_c(source)
    for row in csv.DictReader(source.with_suffix(".csv").read_text().splitlines()):
        short, long = (report_of(library[row["function"]], row, n) for n in LENGTHS)
        trips = (LENGTHS[1] - LENGTHS[0]) * float(row["trips_per_n"])
        keys = "cycles", "cycles_low", "cycles_high", "cycles_tuned"
        slopes = [(getattr(long, key) - getattr(short, key)) / trips for key in keys]
        yield Row(row["function"], float(row["cycles"]), *slopes, long.loops[0]["reason"])


def figures(rows):
    return {
        "median error": statistics.median(row.error for row in rows),
        "mean error": statistics.mean(row.error for row in rows),
        "share within 25%": statistics.mean(row.error <= 0.25 for row in rows),
        "share within a factor of two": statistics.mean(0.5 <= row.cycles / row.reference <= 2 for row in rows),
        "share in our range": statistics.mean(row.low <= row.reference <= row.high for row in rows),
        "median of the range's top over its bottom": statistics.median(row.high / row.low for row in rows),
    }


def main():
    print(f"{'Loop':<20}{'TI':>8}{'Written':>9}{'Error':>7}{'Low':>9}{'High':>9}{'Tuned':>9}")
    rows = []
    for row in compare():
        rows.append(row)
        name, reference, cycles, low, high, tuned, reason = row
        line = f"{name:<20}{reference:>8g}{cycles:>9.2f}{cycles / reference - 1:>+7.0%}{low:>9.2f}{high:>9.2f}"
        print(f"{line}{tuned:>9.2f}", reason if "--reasons" in sys.argv else "", flush=True)
    for name, value in figures(rows).items():
        print(f"{name.capitalize()}: {value:.3g}")


if __name__ == "__main__":
    main()
