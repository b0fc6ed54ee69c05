"""An operator's part of a job, while it runs and as a row of the report."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from emu.runtime.options import Request
from emu.runtime.tiling import Tiling
from emu.timing.estimate import Estimate

_READ_AS = {"tile_bytes": {"tile_bytes"}, "buffers": {"buffers", "slot"}, "schedule": {"tiles", "cyclic"}}
"""By field of a tiling, the attributes that a kernel cannot follow it without."""


class Setting(NamedTuple):
    """All that can be tuned of an operator's call."""

    op: str
    tiling: Tiling
    core_mask: int
    knobs: dict[str, Any]


class Guide(NamedTuple):
    """What the opener of a stage asks of the operators that others call in it."""

    tiling: Tiling = Tiling()
    """For those that are given none."""
    prefers_smc: bool = False
    """Whether their tensors go to the SMC while it has room."""
    op: str | None = None
    """Of several, the one that the stage's row describes. By default it is the first."""
    watch: Callable[..., None] | None = None
    """Is told of each call: the operator, its arguments, its keywords and its result."""
    setting: Setting | None = None
    """For the first call of the operator that it names."""


@dataclass
class Stage:
    name: str
    op: str | None
    first_phase: int
    core_mask: int
    stop_phase: int = 0
    tiling: dict[str, Any] | None = None
    parameters: dict[str, Any] | None = None
    guide: Guide = field(default_factory=Guide)
    facts: dict[str, Any] = field(default_factory=dict)
    """More keys for its row."""


@dataclass
class OperatorCall:
    """The innermost operator's, or the job's own between operators."""

    op: str | None
    request: Request
    core_mask: int
    parameters: dict[str, Any] | None = None
    declared: list[tuple[Any, Any]] = field(default_factory=list)
    """The shapes and dtypes of the outputs that are still to be made."""
    inputs: list[Any] = field(default_factory=list)
    tiling: Tiling | None = None
    """The first that it settled."""
    block_bytes: int = 0
    """Of the largest block of its first `job.blocks`."""
    heeded: set[str] = field(default_factory=set)
    """The attributes that its kernels or its host code read of a tiling."""

    def ignored(self) -> dict[str, str | None]:
        """The fields that were asked for in vain, each with its warning, unless that is how it ran anyway."""
        found: dict[str, str | None] = {}
        for name, attributes in _READ_AS.items():
            value = vars(self.request.tiling)[name]
            if value and name not in self.heeded and attributes.isdisjoint(self.heeded):
                warning = f"{self.op} ignores {Tiling(**{name: value}).flags()}: nothing in it depends on that."
                found[name] = None if name == "tile_bytes" and value == self.block_bytes else warning
        return found


class Watched(Tiling):
    """Notes which fields an operator reads on the host. To hash or compare it is to read all."""

    __slots__ = ("_heeded",)

    @classmethod
    def of(cls, tiling: Tiling, heeded: set[str]) -> Watched:
        watched = cls(**vars(tiling))
        object.__setattr__(watched, "_heeded", heeded)
        return watched

    def __getattribute__(self, name: str) -> Any:
        if name in _READ_AS and (heeded := getattr(self, "_heeded", None)) is not None:
            heeded.add(name)
        return super().__getattribute__(name)

    def __eq__(self, other: object) -> bool:
        return Tiling(self.tile_bytes, self.schedule, self.buffers, self.algorithm) == other

    def __repr__(self) -> str:
        return repr(Tiling(**vars(self)))

    def __reduce__(self) -> Any:
        return Tiling, tuple(vars(self).values())

    __hash__ = Tiling.__hash__


def shapes_of(inputs: Sequence[Any], outputs: Sequence[Any]) -> dict[str, list[list[int]]]:
    """As a stage's row has them."""
    return {"input_shapes": [list(x.shape) for x in inputs], "output_shapes": [list(y.shape) for y in outputs]}


def rows(stages: Sequence[Stage], estimate: Estimate) -> Iterator[dict[str, Any]]:
    clock_ghz = estimate.chip["core.clock_ghz"]
    parts = estimate.totals.parts([(stage.first_phase, stage.stop_phase) for stage in stages])
    for stage, part in zip(stages, parts, strict=True):
        yield {
            "name": stage.name,
            "op": stage.op,
            **{"input_shapes": [], "output_shapes": [], "on_host": False} | stage.facts,
            "start_cycle": part.start_cycle,
            "cycles": part.cycles,
            "core_mask": stage.core_mask,
            "tiling": stage.tiling,
            "parameters": stage.parameters,
            **part.traffic,
            "gflops": part.flops * clock_ghz / part.cycles if part.flops and part.cycles else None,
            "bound": part.bound,
        }
