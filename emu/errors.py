"""The exceptions that emu raises, and the escaping that their messages share with all that emu prints."""

from __future__ import annotations

import re
from dataclasses import dataclass

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
"""All control characters but the tab and the line feed, and the marks that reverse the direction of text."""


def escaped(text: str) -> str:
    """Names and lines come from users' files, and must not steer the terminal. So those characters are spelt out."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


class EmuError(Exception):
    """A refusal. Its message names the cause and the way out."""

    def __str__(self) -> str:
        return escaped(super().__str__())


def missing_extra(need: str, extra: str) -> EmuError:
    """The command never names the package alone, which pip would look for on PyPI."""
    return EmuError(
        f'{need}, which the extra "{extra}" installs. In a clone of ft-emu, run: pip install ".[{extra}]"\n'
        f'Without a clone, give the URL of the repository or the wheel: pip install "ft-emu[{extra}] @ URL"'
    )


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
        return escaped(self.message)

    def __reduce__(self) -> tuple[type[KernelFault], tuple[object, ...]]:
        return type(self), tuple(getattr(self, name) for name in self.__dataclass_fields__)
