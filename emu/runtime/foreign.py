"""One call of a kernel, and what a job needs of a kernel that is not written in Python."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from emu.chips import Chip
from emu.machine.faults import Dialect
from emu.machine.machine import Machine
from emu.machine.verdict import Verdict
from emu.runtime.arguments import Arguments
from emu.runtime.operands import Operands


class Launch(NamedTuple):
    chip: Chip
    machine: Machine
    operands: Operands
    arguments: Arguments
    active: list[int]
    """The cores that run it, by their index among the job's."""
    phase: str

    def verdict(self, dialect: Dialect) -> Verdict:
        return Verdict(self.machine, self.phase, dialect, self.operands.tensors, self.arguments.tensors)


class Outcome(NamedTuple):
    warnings: list[str]
    returned: dict[int, int | float]
    """By core."""
    regions: list[dict[str, Any]] | None = None
    """For a program that a linker has placed, the use of each region of memory."""


class ForeignKernel(ABC):
    name: str

    @abstractmethod
    def bind(self, args: tuple[Any, ...]) -> tuple[tuple[str, ...], tuple[Any, ...]]:
        """The names of its parameters, and the arguments as arrays and numbers."""

    @abstractmethod
    def run(self, launch: Launch) -> Outcome:
        """Raises for a fault. It ends a phase of the machine at each barrier, and at its own end."""
