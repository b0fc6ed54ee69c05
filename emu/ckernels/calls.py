"""The calls by which compiled C enters the emulator. The C library is written in these."""

from __future__ import annotations

from enum import IntEnum, auto

from emu.machine import services

DMA, WAIT, HOST, CORE_ID = "emu.dma", "emu.wait", "emu.host", "emu.core_id"
SYNC = "emu.sync"
"""Does nothing, but has the work so far logged: it comes before an access to a flag."""
INTO_THE_CORE = (DMA, WAIT, HOST, SYNC)

PACKED = 2**40
"""This pitch means that each line follows the last."""


class Service(IntEnum):
    """What is rare enough for Python to do: the first argument of HOST."""

    BARRIER = services.BARRIER
    RETURN = services.FIRST_OF_A_LANGUAGE
    EXIT = auto()
    CLOCK = auto()
    NOTHING = auto()
    """It asks for nothing, but the work so far is logged, as at every call."""
    CACHE_RANGE = auto()
    CACHE_ALL = auto()
    CACHE_SET = auto()
    CACHE_GET = auto()
    OPEN_HANDLE = auto()
    CLOSE_HANDLE = auto()
    ALLOCATE = auto()
    RELEASE = auto()
    BLOCK_BYTES = auto()
