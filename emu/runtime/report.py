"""A run's report: plain data. docs/report.md defines each key."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from emu.values import dtypes
from emu.values.display import Displayable

SCHEMA = 1
PROFILE_LINES = 10


@dataclass
class CoreReport:
    """The four counts of cycles sum to the run's."""

    core: int
    tiles: int
    compute_cycles: int
    dma_wait_cycles: int
    barrier_cycles: int
    idle_cycles: int
    ddr_read_bytes: int
    ddr_write_bytes: int
    l2_peak_bytes: int


@dataclass(repr=False)
class Report(Displayable):
    schema: int
    chip: str
    op: str | None
    dtype: str | None
    core_mask: int
    memory: str
    tiling: dict[str, Any] | None
    inputs: dict[str, Any] | None
    parameters: dict[str, Any] | None
    background_gbps: float
    emu_version: str
    chip_digest: str
    cycles: int
    seconds: float
    cycles_low: int
    cycles_high: int
    floor_cycles: int
    ddr_read_bytes: int
    ddr_write_bytes: int
    smc_read_bytes: int
    smc_write_bytes: int
    peak_bytes: dict[str, int]
    bandwidth_gbps: float
    peak_bandwidth_gbps: float
    effective_gbps: float
    operations: dict[str, int]
    gflops: float | None
    peak_gflops: float | None
    charged_cycles: int
    profile: list[dict[str, Any]]
    cache: dict[str, int] | None
    cache_lines: list[dict[str, Any]]
    bound: str
    contention_cycles: int
    inefficiency_cycles: int
    most_uncertain: dict[str, Any] | None
    advice: str | None
    assumed: list[str]
    warnings: list[str]
    cores: list[CoreReport]
    stages: list[dict[str, Any]]
    model: dict[str, Any] | None = None
    cycles_as_written: int = 0
    cycles_tuned: int = 0
    declared_cycles: int = 0
    loops: list[dict[str, Any]] = field(default_factory=list)
    gops: float | None = None
    peak_gops: float | None = None
    regions: list[dict[str, Any]] | None = None

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        return plain(vars(self) | {"cores": [vars(core) for core in self.cores]})

    def __repr__(self) -> str:
        return f"<Report of {self.op} on {self.chip}, mask {self.core_mask:#x}: {self.cycles:,} cycles>"


def plain(value: Any) -> Any:
    """`value` as strict JSON holds it: a complex number as `[re, im]`, and NaN and infinities as strings."""
    if value is None or type(value) in (bool, int, str):
        return value
    if isinstance(value, dict):
        return {str(key): plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [plain(member) for member in value]
    if isinstance(value, np.generic | np.ndarray):
        return str(value) if value.dtype.char in "gG" else plain(value.tolist())
    if isinstance(value, complex):
        return [plain(value.real), plain(value.imag)]
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    is_dtype = isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic))
    return dtypes.name_of(np.dtype(value)) if is_dtype else str(value)
