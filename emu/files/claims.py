"""The files that one command reads and writes, so that no output takes the place of an input."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Literal

from emu.errors import EmuError

_claims: ContextVar[dict[tuple[int, int], tuple[str, str]] | None] = ContextVar("claims", default=None)


@contextmanager
def protecting_inputs() -> Iterator[None]:
    """Outside this block nothing is refused: a program may well read a file and then replace it."""
    token = _claims.set({})
    try:
        yield
    finally:
        _claims.reset(token)


def claim(file: str | int, name: str, use: Literal["read", "write"]) -> None:
    """Refuse a file that has been claimed for the other use, under whatever name or link."""
    with suppress(OSError):
        if (claims := _claims.get()) is not None and stat.S_ISREG((status := os.stat(file)).st_mode):
            earlier_use, earlier = claims.setdefault((status.st_dev, status.st_ino), (use, name))
            if earlier_use != use:
                output, source = (name, earlier) if use == "write" else (earlier, name)
                raise EmuError(f"Writing {output} would overwrite an input, {source}. Name another file.")
