"""What a job needs of a kernel that is not written in Python."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from emu.chips import Chip
from emu.runtime.arguments import Arguments
from emu.runtime.group import Group
from emu.runtime.memory import DeviceMemory
from emu.runtime.operands import Operands


class Launch(NamedTuple):
    chip: Chip
    memory: DeviceMemory
    group: Group
    operands: Operands
    arguments: Arguments
    core_mask: int
    phase: str


class ForeignKernel(ABC):
    name: str

    @abstractmethod
    def bind(self, args: tuple[Any, ...]) -> tuple[tuple[str, ...], tuple[Any, ...]]:
        """The names of its parameters, and the arguments as arrays and numbers."""

    @abstractmethod
    def run(self, launch: Launch) -> list[str]:
        """Raises for a fault, or gives warnings. It ends a phase of the group at each barrier, and at its own end."""
