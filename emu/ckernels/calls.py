"""The calls by which compiled C enters the emulator. dialect.c is written in these."""

from __future__ import annotations

from enum import IntEnum

DMA, WAIT, HOST, CORE_ID = "emu.dma", "emu.wait", "emu.host", "emu.core_id"
PRINTS = ("printf", "fprintf")
INTO_THE_CORE = (DMA, WAIT, HOST, *PRINTS)

PACKED = 2**40
"""As a pitch: each line follows the last."""


class Service(IntEnum):
    """What is rare enough for Python to do. Those from DIVIDED on are faults."""

    BARRIER = 0
    CLOCK = 1
    OPEN_HANDLE = 2
    CLOSE_HANDLE = 3
    ALLOCATE = 4
    RELEASE = 5
    EXIT = 6
    PRINT = 7
    DIVIDED = 8
    ABORTED = 9
    UNDEFINED = 10
    STACK_FULL = 11
    SPINS = 12
    NO_FUNCTION = 13
