"""The exceptions that emu raises."""

from __future__ import annotations

from dataclasses import dataclass


class EmuError(Exception):
    """A refusal. Its message names the cause and the way out."""


class Unsupported(EmuError):
    """A sound request that this chip cannot hold: a dtype that it lacks, or more memory than it has."""


@dataclass(eq=False)
class KernelFault(EmuError):
    """A kernel broke a rule of the chip. Its outputs are undefined."""

    message: str
    kind: str
    """`l2-overflow`, `out-of-bounds`, `missing-wait`, `race`, `deadlock`, or `exception` for one that it raised."""
    cores: tuple[int, ...]
    phase: str
    tensor: str | None = None
    elements: tuple[int, int] | None = None
    """The first element concerned and one past the last: of `tensor` if there is one, else of the L2 buffer."""
    file: str | None = None
    line: int | None = None

    @property
    def core(self) -> int:
        """The lowest of the cores concerned."""
        return min(self.cores)

    def __str__(self) -> str:
        return self.message

    def __reduce__(self) -> tuple[type[KernelFault], tuple[object, ...]]:
        return type(self), tuple(getattr(self, name) for name in self.__dataclass_fields__)
