"""`emu.sweep`: one workload under every combination of chips, dtypes, masks and tilings."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import asdict, dataclass
from typing import Any

from emu.errors import EmuError
from emu.explore.executor import open_executor, run_all
from emu.explore.grid import Choices, candidates, take_knobs
from emu.explore.study import Candidate, Row, Study
from emu.operators.declare import Operator
from emu.operators.registry import find_operator
from emu.runtime.options import Options
from emu.runtime.report import Report
from emu.values.display import Displayable

Progress = Callable[[int, int], None]
"""Is told how many candidates are done, and how many there are."""

INTERRUPTED = "Interrupted."
COLUMNS = (
    *("rank", "chip", "op", "dtype", "core_mask", "cores", "memory", "tile_bytes", "schedule", "buffers", "algorithm"),
    *("cycles", "cycles_low", "cycles_high", "floor_cycles", "seconds", "speedup", "efficiency", "bound"),
    *("bandwidth_gbps", "effective_gbps", "ddr_read_bytes", "ddr_write_bytes", "background_gbps", "error"),
)


@dataclass(frozen=True, repr=False)
class Sweep(Displayable):
    """The finished rows, in the order of the grid."""

    rows: list[Row]
    planned: int
    stopped: str | None = None
    """Why there are fewer rows than planned."""
    operator: Operator | None = None

    @property
    def knobs(self) -> tuple[str, ...]:
        return tuple(self.operator.knobs) if self.operator else ()

    @property
    def columns(self) -> tuple[str, ...]:
        """The keys of each row of `records`."""
        return (*COLUMNS, *(name for name in self.knobs if name not in COLUMNS))

    @property
    def flags(self) -> str | None:
        """The flags of `emu run` for the best row's cores, tiling and knobs."""
        return self.operator.flags_of(self.best) if self.best and self.operator else None

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __getitem__(self, position: int) -> Row:
        return self.rows[position]

    @property
    def best(self) -> Report | None:
        """The report with the least time, if any candidate ran."""
        return min((row.report for row in self if row.report), key=lambda report: report.seconds, default=None)

    @property
    def warnings(self) -> list[str]:
        """The warnings of all the reports, without repeats."""
        return list(dict.fromkeys(warning for row in self if row.report for warning in row.report.warnings))

    def to_list(self) -> list[dict[str, Any]]:
        """As `--json` prints it."""
        return [row.to_dict() for row in self]

    def records(self) -> list[dict[str, Any]]:
        """Flat rows, the quickest first, as `--csv` writes them.

        `speedup` and `efficiency` are against the row that has the fewest cores and is otherwise asked for alike.
        """
        ranked = sorted(self, key=lambda row: (row.report is None, row.report.seconds if row.report else 0))
        peers: dict[Any, list[Report]] = {}
        for row in ranked:
            if row.report:
                peers.setdefault(_apart_from_mask(row), []).append(row.report)
        records = []
        for rank, row in enumerate(ranked, 1):
            facts = row.to_dict()
            facts |= facts["tiling"] or asdict(row.candidate.tiling)
            if report := row.report:
                facts |= {"rank": rank, "cores": len(report.cores)} | _scaling(report, peers[_apart_from_mask(row)])
            records.append({column: (facts.get("parameters", {}) | facts).get(column) for column in self.columns})
        return records

    def __repr__(self) -> str:
        return f"<Sweep: {len(self)} of {self.planned} candidates, best {self.best!r}>"


def _apart_from_mask(row: Row) -> tuple[Any, ...]:
    asked = row.candidate
    return asked.chip.name, asked.chip.digest, asked.dtype, asked.tiling, asked.knobs


def _scaling(report: Report, peers: list[Report]) -> dict[str, float]:
    if len(peers) == 1 or not report.cycles:
        return {}
    base = min(peers, key=lambda peer: len(peer.cores))
    speedup = base.cycles / report.cycles
    return {"speedup": speedup, "efficiency": speedup * len(base.cores) / len(report.cores)}


def sweep(
    operator: Operator | str,
    /,
    *inputs: Any,
    chip: Any = None,
    core_mask: Any = None,
    tile_bytes: Any = None,
    schedule: Any = None,
    buffers: Any = None,
    algorithm: Any = None,
    dtype: Any = None,
    memory: str = "shared",
    background_gbps: float = 0.0,
    check: bool = False,
    executor: Executor | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **parameters: Any,
) -> Sweep:
    """Runs every combination of the listed settings, and checks each output.

    The keywords from `chip` to `dtype`, and the operator's knobs, each take one value or a list.
    The candidates run in this process, on `executor`, or on the Dask cluster at the address `scheduler`.
    After Ctrl-C it returns the finished rows, with a warning.
    """
    if executor is not None and (scheduler is not None or not isinstance(executor, Executor)):
        raise EmuError("Give either executor=, a concurrent.futures.Executor, or scheduler=, a Dask address.")
    operator = find_operator(operator)
    knobs = take_knobs(operator, parameters)
    study = Study(operator, inputs, parameters, Options(None, memory, check, background_gbps))
    choices = Choices.of(study.operator, tile_bytes=tile_bytes, schedule=schedule, buffers=buffers, algorithm=algorithm)
    grid = candidates(study, chip, dtype, core_mask, choices, knobs)
    with contextlib.nullcontext(executor) if executor else open_executor(scheduler) as pool:
        result = run_grid(study, grid, pool, progress)
    if result.stopped:
        warnings.warn(f"{result.stopped} {len(result)} of {result.planned} candidates finished.", stacklevel=2)
    return result


def run_grid(study: Study, grid: list[Candidate], executor: Executor, progress: Progress | None = None) -> Sweep:
    rows: dict[int, Row] = {}
    stopped = None
    tell = progress or (lambda done, planned: None)
    try:
        tell(0, len(grid))
        with contextlib.closing(run_all(executor, Study.row, study, grid, _crashed)) as finished:
            for position, row in finished:
                rows[position] = row
                tell(len(rows), len(grid))
    except KeyboardInterrupt:
        stopped = INTERRUPTED
    except EmuError as error:  # the executor's: a candidate's own is in its row
        if not rows:
            raise
        stopped = str(error)
    return Sweep([rows[position] for position in sorted(rows)], len(grid), stopped, study.operator)


def _crashed(candidate: Candidate, why: str) -> Row:
    return Row(candidate, error=why, failed=True)
