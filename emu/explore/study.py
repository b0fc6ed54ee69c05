"""One workload, run and checked under many choices of chip, dtype, cores and tiling."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from typing import Any

from emu.chips import Chip
from emu.errors import EmuError, KernelFault
from emu.operators.declare import RUN_OPTIONS, Operator
from emu.runtime.device import Device
from emu.runtime.job import Job
from emu.runtime.options import Options, Request
from emu.runtime.report import Report, plain
from emu.runtime.run import Run
from emu.runtime.tiling import Tiling

Knobs = tuple[tuple[str, Any], ...]
"""Values for some of an operator's knobs, by name."""


class WrongOutput(EmuError):
    """A result that differs from the reference's."""


@dataclass(frozen=True)
class Candidate:
    chip: Chip
    dtype: str | None
    core_mask: int
    tiling: Tiling
    """As it was asked for. The report has the fields that the operator chose."""
    knobs: Knobs = ()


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
            **({"parameters": plain(dict(asked.knobs))} if asked.knobs else {}),
        }


@dataclass
class Study:
    """What all candidates share. It is all that a worker needs."""

    operator: Operator
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    options: Options = field(default_factory=Options)
    inputs_by_dtype: Mapping[str | None, dict[str, Any]] = field(default_factory=dict)
    """More keywords, where each dtype has inputs of its own."""
    _bench: Bench | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        if any(isinstance(arg, Device) for arg in self.args):
            raise EmuError("The inputs come right after the operator. Name the device with chip=.")
        if taken := set(self.kwargs) & set(RUN_OPTIONS):
            raise EmuError(f"{min(taken)}= is for one run. Use tile_bytes=, schedule=, buffers= and algorithm=.")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_bench": None}

    def bench(self, chip: Chip, dtype: str | None) -> Bench:
        """Returns the bench for this chip and dtype. Only the last one is kept, since it holds a whole output."""
        bench = self._bench
        if bench is None or (bench.key != (chip.name, chip.digest, dtype)):
            bench = self._bench = Bench(self, chip, dtype)
        return bench

    def row(self, candidate: Candidate) -> Row:
        try:
            bench = self.bench(candidate.chip, candidate.dtype).with_knobs(candidate.knobs)
            return Row(candidate, bench.verified(candidate.core_mask, candidate.tiling).report)
        except EmuError as error:
            return Row(candidate, None, str(error), isinstance(error, KernelFault | WrongOutput))


class Bench:
    """A study on one chip in one dtype. The inputs are converted once, and the reference runs once."""

    def __init__(self, study: Study, chip: Chip, dtype: str | None) -> None:
        self.key, self.chip, self.options = (chip.name, chip.digest, dtype), chip, study.options
        self.knobs: Knobs = ()
        self._args = study.args
        self._kwargs: dict[str, Any] = (
            study.kwargs | study.inputs_by_dtype.get(dtype, {}) | ({"dtype": dtype} if dtype else {})
        )
        self._devices = {poison: Device(chip, poison=poison) for poison in (False, True)}
        self.spare_arrays: list[Any] = []
        """The arrays of the last run that was only timed, which the next one can reuse."""
        prepared: dict[str, Any] = {}

        def prepare_once(chip: Chip, array: Any, name: str, dtype: Any) -> Any:
            if name not in prepared:
                prepared[name] = study.operator.prepare(chip, array, name, dtype)
            return prepared[name]

        self.operator = replace(study.operator, prepare=prepare_once, indices=study.operator.index_inputs(self._kwargs))
        self._judge = cache(lambda: self.operator.judge(chip, *self._args, **self._kwargs))

    def with_knobs(self, knobs: Knobs) -> Bench:
        """Returns a copy that runs with these values of the knobs."""
        bench = copy.copy(self)
        bench.knobs = knobs
        return bench

    def run(self, core_mask: int, tiling: Tiling, new_job: Callable[..., Job] = Job, poison: bool = False) -> Run:
        job = new_job(self._devices[poison], replace(self.options, core_mask=core_mask))
        return self.operator.run(job, Request(tiling), self._args, self._kwargs | dict(self.knobs))

    def verified(self, core_mask: int, tiling: Tiling) -> Run:
        """Runs, and then checks the output. In that order, a huge result is refused before the reference makes it."""
        self.spare_arrays.clear()
        run = self.run(core_mask, tiling, poison=True)
        if difference := self._judge()(run.output):
            ran = self.operator.flags_of(run.report)
            raise WrongOutput(f"With {ran}, the output differs from the reference: {difference}.")
        return run
