"""How a Python kernel's cores wait for each other within a phase."""

from __future__ import annotations

from emu.machine import services
from emu.machine.dma import wait_for
from emu.machine.state import State

WAITS = frozenset({"barrier", "signal", "wait_signal"})
"""The cores of a kernel that names one of these run in turns."""


class Synchronising(State):
    def barrier(self) -> None:
        """Waits for this core's DMA, and then for all masked cores. Locals and buffers live on."""
        wait_for(self, self._issued, 0)
        services.ask(self, services.BARRIER, self.group_size, self.rank)

    def signal(self, rank: int) -> None:
        """Gives the core of that rank one more signal. It does not wait for this core's DMA."""
        services.send(self, services.SEND, rank, 0)

    def wait_signal(self, rank: int) -> None:
        """Waits for one signal from the core of that rank."""
        services.receive(self, services.RECEIVE, rank, 0)
