"""The timing model against the DRAM simulator DRAMsim3: whole kernels, the ranking of tilings, and single transfers.

    python -m benchmarks.ddr [--all] [PROGRAMS.json ...]

It exits with 1 if a limit is passed. benchmarks/data/README.md describes the tables.
"""

import argparse
import itertools
import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import emu
from emu.chips import Chip, load_chip
from emu.log.events import CHARGE, DDR, EVENT, WAIT, Log
from emu.timing.estimate import Estimate
from emu.timing.rates import rates_at, rates_with, uncertain
from emu.timing.timeline import time_log

DATA = Path(__file__).with_name("data")
SETUP_CYCLES = 400.0
"""Of the reference's runs. Their other figures are the FT78NE's."""
BACKGROUNDS_GBPS = (0, 0.1, 0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8)

Program = dict[str, Any]


def log_of(program: Program) -> Log:
    cores, phases = program["cores"], program["phases"]
    events = np.zeros(sum(len(steps) for phase in phases for steps in phase), EVENT)
    events["tile"] = -1
    bounds, at = np.zeros((len(phases) + 1, cores), np.int64), 0
    for rank in range(cores):
        bounds[0, rank] = at
        for number, phase in enumerate(phases):
            tickets = []
            for kind, *fields in phase[rank]:
                event, at = events[at], at + 1
                if kind == 2:
                    event["kind"], event["count"] = WAIT, tickets[fields[0]]
                elif kind == 3:
                    event["kind"], event["count"] = CHARGE, fields[0]
                else:
                    event["kind"], event["region"], event["rows"] = kind, DDR, 1
                    for name, value in zip(("tensor", "offset", "row_bytes", "rows", "stride"), fields, strict=False):
                        event[name] = value
                    tickets.append(at - bounds[0, rank])
            bounds[number + 1, rank] = at
    return Log(events, bounds, tuple(range(cores)), tuple(map(str, range(len(phases)))), (), launched=True)


def read(path: Path) -> list[Program]:
    """Each program, with its log, the chip that stands for its reference, and our estimate."""
    programs, base = json.loads(path.read_text()), load_chip("FT78NE")
    chips = {
        setup: base.with_figures({"dma.setup_cycles": replace(base.figures["dma.setup_cycles"], value=setup)})
        for setup in {program.get("setup", SETUP_CYCLES) for program in programs}
    }
    return [p | {"estimate": Estimate(log_of(p), chips[p.get("setup", SETUP_CYCLES)], 0.0)} for p in programs]


def errors(programs: list[Program]) -> np.ndarray:
    return np.array([abs(program["estimate"].cycles / program["cycles"] - 1) for program in programs])


def errors_with_long_turns(programs: list[Program]) -> np.ndarray:
    ours = [p["estimate"].cycles - p["estimate"].saved_by({"ddr.turn_bytes": 1024}) for p in programs]
    return np.abs(np.array(ours) / [program["cycles_1k_turns"] for program in programs] - 1)


def share_in_range(programs: list[Program]) -> float:
    ranges = ((program["cycles"], *program["estimate"].low_and_high) for program in programs)
    return float(np.mean([low <= cycles <= high for cycles, low, high in ranges]))


def regrets(programs: list[Program]) -> dict[str, float]:
    """By sweep, how much slower the tiling that we rank first is, in the reference, than the reference's best."""
    found = {}
    for name, group in itertools.groupby(programs, lambda program: program["sweep"]):
        tilings = list(group)
        ours = min(tilings, key=lambda program: program["estimate"].cycles)
        found[name] = ours["cycles"] / min(program["cycles"] for program in tilings) - 1
    return found


def _ever_slower(log: Log, chip: Chip) -> Iterator[list[int]]:
    yield [time_log(log, rates_at(chip), gbps).cycles for gbps in BACKGROUNDS_GBPS]
    for name, (best, worst) in uncertain(chip).items():
        if name.startswith(("dma.", "ddr.", "sync.")):
            yield [time_log(log, rates_with(chip, {name: value})).cycles for value in np.linspace(best, worst, 5)]


def gain_from_slowing(log: Log, chip: Chip) -> float:
    """The most that more background load, or one slower figure, speeds the run up."""
    return max(float((1 - series / np.maximum.accumulate(series)).max()) for series in _ever_slower(log, chip))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("others", nargs="*", type=Path, help="further programs, in the same format")
    parser.add_argument("--all", action="store_true", help="a line for each program")
    options = parser.parse_args()
    kernels, sweeps = read(DATA / "dma_programs.json"), read(DATA / "dma_sweeps.json")
    others = [program for path in options.others for program in read(path)]
    everything = kernels + sweeps + others
    for program in everything * options.all:
        ours, reference = program["estimate"].cycles, program["cycles"]
        print(f"{program['name']:64} {ours:10,} {reference:10,.0f} {ours / reference - 1:+7.1%}")

    rows: list[tuple[str, float, float | None]] = []
    for name, programs in (("kernels", kernels), ("tilings", sweeps), ("other programs", others)):
        if programs:
            found, name, held = errors(programs), f"{len(programs)} {name}", programs is kernels
            rows += [
                (f"{name}: mean error", found.mean(), 0.1 if held else None),
                (f"{name}: 90th percentile", np.quantile(found, 0.9), 0.25 if held else None),
                (f"{name}: worst", found.max(), None),
                (f"{name}: reference outside the range", 1 - share_in_range(programs), 0.1 if held else None),
            ]
    rows.append(("kernels with turns of 1 KiB: mean error", errors_with_long_turns(kernels).mean(), None))
    rows += [(f"first choice over the best: {name}", regret, 0.1) for name, regret in regrets(sweeps).items()]
    rows.append(("single transfers: mean error", emu.validate(DATA / "ddr3_transfers.csv").mean_error, 0.05))
    gain = max(gain_from_slowing(program["estimate"].log, program["estimate"].chip) for program in everything)
    rows.append(("largest gain from more load or a slower figure", gain, 0.02))
    for name, value, limit in rows:
        verdict = "" if limit is None else f"  {'within' if value <= limit else 'OVER'} {limit:.0%}"
        print(f"{name:64} {value:6.1%}{verdict}")
    return any(limit is not None and value > limit for _, value, limit in rows)


if __name__ == "__main__":
    sys.exit(main())
