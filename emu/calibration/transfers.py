"""A table of timed transfers, and each row as an event log for the engine that times kernels."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emu.chips import Chip
from emu.errors import EmuError
from emu.files.tables import read_table
from emu.limits import MAX_CORES, MAX_TENSOR_BYTES
from emu.log.events import DDR, EVENT, LOAD, STORE, Log, Placement
from emu.timing.rates import rates_with
from emu.timing.timeline import time_log

_INT32_MAX = 2**31 - 1
_COUNTS = {
    "readers": (0, MAX_CORES),
    "writers": (0, MAX_CORES),
    "rows": (1, _INT32_MAX),
    "row_bytes": (1, _INT32_MAX),
    "stride_bytes": (0, MAX_TENSOR_BYTES),
}
_TIMES = ("cycles", "min_cycles", "max_cycles")


@dataclass(frozen=True)
class Transfer:
    """`readers` + `writers` cores start together, and each issues one 2-D DMA."""

    line: int
    readers: int
    writers: int
    rows: int
    row_bytes: int
    stride_bytes: int
    cycles: float
    min_cycles: float | None = None
    max_cycles: float | None = None
    includes_setup: bool = False
    """Whether `cycles` runs from the DMA's issue, as on a board, or only from its first byte."""

    @cached_property
    def log(self) -> Log:
        streams = self.readers + self.writers
        events = np.zeros(streams, EVENT)
        events["kind"] = [LOAD] * self.readers + [STORE] * self.writers
        events["region"], events["tensor"], events["tile"] = DDR, range(streams), -1
        events["rows"], events["row_bytes"], events["stride"] = self.rows, self.row_bytes, self.stride_bytes
        span = (self.rows - 1) * self.stride_bytes + self.row_bytes
        tensors = tuple(Placement(f"stream {core}", "ddr", 0, span, 1) for core in range(streams))
        bounds = np.array([range(streams), range(1, streams + 1)], np.int64)
        return Log(events, bounds, tuple(range(streams)), ("transfer",), tensors, launched=False)


def predict(transfers: list[Transfer], chip: Chip, changes: Mapping[str, float]) -> list[int]:
    """Each transfer's cycles on `chip`, with some of its figures changed."""
    rates = {True: rates_with(chip, changes), False: rates_with(chip, {**changes, "dma.setup_cycles": 0})}
    return [time_log(transfer.log, rates[transfer.includes_setup]).cycles for transfer in transfers]


def read_transfers(path: str | os.PathLike[str], chip: Chip) -> list[Transfer]:
    if not isinstance(path, str | os.PathLike):
        raise EmuError(f"The table must be the path of a CSV file, not a {type(path).__name__}. Save it as one.")
    records = read_table(path, (*_COUNTS, _TIMES[0]), (*_TIMES[1:], "includes_setup"))
    return [_transfer(line, record, chip, f"{os.fspath(path)}, line {line}") for line, record in records]


def _transfer(line: int, record: dict[str, float], chip: Chip, location: str) -> Transfer:
    for column, (least, most) in _COUNTS.items():
        if not (record[column].is_integer() and least <= record[column] <= most):
            raise EmuError(f"{location}: {column} is {record[column]:g}. Use a whole number from {least} to {most:,}.")
    times = {column: record[column] for column in _TIMES if column in record}
    for column, cycles in times.items():
        if not (1 if column == "cycles" else 0) <= cycles < 2**63:
            raise EmuError(f"{location}: {column} is {cycles:g}. Give the time as a positive number of core cycles.")
    if (setup := record.get("includes_setup", 0)) not in (0, 1):
        raise EmuError(f"{location}: includes_setup is {setup:g}. Use 1 if cycles has the DMA's set-up in it, else 0.")

    counts = {column: int(record[column]) for column in _COUNTS}
    if not 1 <= (streams := counts["readers"] + counts["writers"]) <= chip.cores:
        raise EmuError(
            f"{location} has {streams} readers and writers, and {chip.name} runs 1 to {chip.cores}, one a core. "
            "Remove the row, or name the chip that it was timed on."
        )
    if counts["rows"] > 1 and counts["stride_bytes"] < counts["row_bytes"]:
        raise EmuError(
            f"{location}: rows of {counts['row_bytes']:,} bytes overlap at a stride of {counts['stride_bytes']:,}. "
            "Give stride_bytes from one row's start to the next row's start."
        )
    if counts["rows"] * counts["row_bytes"] > MAX_TENSOR_BYTES:
        raise EmuError(f"{location}: a stream moves over {MAX_TENSOR_BYTES:,} bytes. Time a smaller transfer.")
    plain = {column: int(cycles) if cycles.is_integer() else cycles for column, cycles in times.items()}
    return Transfer(line, **counts, **plain, includes_setup=bool(setup))  # type: ignore[arg-type]
