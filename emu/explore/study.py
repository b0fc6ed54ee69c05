"""One workload, run and checked under many choices of chip, dtype, cores and tiling."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from emu.chips import Chip
from emu.chips.masks import require_memory_form
from emu.errors import EmuError, KernelFault
from emu.operators.compare import mismatch
from emu.operators.declare import RUN_OPTIONS, Operator
from emu.runtime.device import Device
from emu.runtime.report import Report
from emu.runtime.run import Run
from emu.runtime.tiling import Tiling


class WrongOutput(EmuError):
    """A result that differs from the reference's."""


@dataclass(frozen=True)
class Candidate:
    chip: Chip
    dtype: str | None
    core_mask: int
    tiling: Tiling
    """As it was asked for. The report has the fields that the operator chose."""


@dataclass(frozen=True)
class Row:
    """A candidate with its report, or with the reason why it has none."""

    candidate: Candidate
    report: Report | None = None
    error: str | None = None
    failed: bool = False
    """The kernel faulted, or its output was wrong. A row with an error that has not failed was refused."""

    def to_dict(self) -> dict[str, Any]:
        if self.report:
            return self.report.to_dict()
        asked = self.candidate
        return {
            "error": self.error,
            "failed": self.failed,
            "chip": asked.chip.name,
            "dtype": asked.dtype,
            "core_mask": asked.core_mask,
            "tiling": asdict(asked.tiling),
        }


@dataclass
class Study:
    """What all candidates share. It is all that a worker needs."""

    operator: Operator
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    memory: str = "shared"
    background_gbps: float = 0.0
    check: bool = False
    inputs_by_dtype: Mapping[str | None, dict[str, Any]] = field(default_factory=dict)
    """More keywords, where each dtype has inputs of its own."""
    _bench: Bench | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        require_memory_form(self.memory)
        if any(isinstance(arg, Device) for arg in self.args):
            raise EmuError("The inputs come right after the operator. Name the device with chip=.")
        if taken := set(self.kwargs) & set(RUN_OPTIONS):
            raise EmuError(f"{min(taken)}= is for one run. Use tile_bytes=, schedule=, buffers= and algorithm=.")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_bench": None}

    def bench(self, chip: Chip, dtype: str | None) -> Bench:
        """Only the last one is kept, since it holds a whole output."""
        bench = self._bench
        if bench is None or (bench.key != (chip.name, chip.digest, dtype)):
            bench = self._bench = Bench(self, chip, dtype)
        return bench

    def row(self, candidate: Candidate) -> Row:
        try:
            bench = self.bench(candidate.chip, candidate.dtype)
            return Row(candidate, bench.verified(candidate.core_mask, candidate.tiling).report)
        except EmuError as error:
            return Row(candidate, None, str(error), isinstance(error, KernelFault | WrongOutput))


class Bench:
    """A study on one chip in one dtype. The inputs are converted once, and the reference runs once."""

    def __init__(self, study: Study, chip: Chip, dtype: str | None) -> None:
        self.key, self.chip = (chip.name, chip.digest, dtype), chip
        self._args = study.args
        self._kwargs: dict[str, Any] = (
            study.kwargs | study.inputs_by_dtype.get(dtype, {}) | ({"dtype": dtype} if dtype else {})
        )
        self._options: dict[str, Any] = {name: getattr(study, name) for name in ("memory", "check", "background_gbps")}
        self._devices = {poison: Device(chip, poison=poison) for poison in (False, True)}
        self.spare_outputs: list[Any] = []
        """Of the last run that was only timed."""
        prepared: dict[str, Any] = {}

        def prepare_once(chip: Chip, array: Any, name: str, dtype: Any) -> Any:
            if name not in prepared:
                prepared[name] = study.operator.prepare(chip, array, name, dtype)
            return prepared[name]

        self.operator = replace(study.operator, prepare=prepare_once)

    def run(self, core_mask: int, tiling: Tiling, operator: Operator | None = None, poison: bool = False) -> Run:
        options: dict[str, Any] = self._options | {"core_mask": core_mask, "tiling": tiling}
        return (operator or self.operator)(self._devices[poison], *self._args, **self._kwargs, **options)

    def verified(self, core_mask: int, tiling: Tiling) -> Run:
        """The run comes first: it refuses a result that is too large before the reference would allocate it."""
        self.spare_outputs = []
        run = self.run(core_mask, tiling, poison=True)
        if difference := mismatch(run.output, self._expected, self.operator.tolerance):
            ran = Tiling(**run.report.tiling or {}).flags()
            where = f"With {ran}, the" if ran else "The"
            raise WrongOutput(f"{where} output differs from the reference: {difference}.")
        return run

    @cached_property
    def _expected(self) -> Any:
        return self.operator.expected(self.chip, *self._args, **self._kwargs)
