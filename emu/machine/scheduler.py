"""Runs cores that may wait for each other: one at a time, each until it must wait, in an order that never varies.

A barrier ends a phase of the log. A signal is an event that another core's wait names, and so is a store to a flag.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from emu.errors import EmuError
from emu.log import sites
from emu.machine import services
from emu.machine.checker import Epochs
from emu.machine.faults import FAULT, Faulted, Finding
from emu.machine.machine import Machine
from emu.machine.threads import CoreThread

_MOST_BARRIERS = 2**20
_ROUNDS_OF_A_TIME_OUT = 2**16

Service = Callable[[int, int, int], int]
"""Takes the core's index in the job, and two integers. It may raise `Faulted`."""


class Signal(NamedTuple):
    core: int
    event: int
    """Counted from 1 in that core's log."""
    phase: int
    epochs: Epochs | None


class Wait(NamedTuple):
    service: int
    a: int
    b: int
    site: int


class Scheduler:
    """Cores are named by their index among the job's."""

    def __init__(self, machine: Machine, cores: Sequence[int], cycles_of: Callable[[int], int] | None = None) -> None:
        """`cycles_of` gives a core's clock, for kernels that `await_turn`."""
        self._machine, self._cores, self._cycles_of = machine, cores, cycles_of
        self.services: dict[int, Service] = {services.SEND: self._send, services.SET_FLAG: self.set_flag}
        """These are the services that never wait. A language adds its own."""
        self.services[services.READ_FLAG] = self.read_flag
        self._threads: dict[int, CoreThread] = {}
        self.waits: dict[int, Wait] = {}
        self._signals: defaultdict[tuple[int, int], deque[Signal]] = defaultdict(deque)
        """It holds the signals that have not been received yet, by sender and receiver."""
        self._flags: dict[int, Signal] = {}
        """It holds the last store to each flag, by its byte's host address or its semaphore's complemented number."""
        self._received: dict[tuple[int, int], int] = {}
        """It holds the last event that was waited for, by sender and receiver."""
        self._progress = 0
        """Grows whenever a core may have changed what another polls."""
        self._polled_at: dict[int, int] = {}
        self._spun_at: dict[int, int] = {}
        """They hold the progress when each core last looked at its flags, and when it last went on spinning alone."""
        self._error: BaseException | None = None

    def run(self, work: Callable[[int], None]) -> None:
        """Calls `work` for each core. Faults, a deadlock among them, are left in the cores' states."""
        states = self._machine.states
        keys = {core: int(states[core]["_group"]) + core for core in self._cores}
        self._threads = {core: CoreThread(partial(work, core)) for core in self._cores}
        services.answering |= {keys[core]: partial(self._answer, core) for core in self._cores}
        states["_serve"] = services.SERVE
        try:
            while (core := self._next()) is not None:
                states[core]["_turns"] += 1
                self._threads[core].resume()
                if self._error:
                    raise self._error
                wait = self.waits.get(core)
                is_still_polling = wait and wait.service == services.POLL and wait.a > 1
                self._progress += not is_still_polling
                self._polled_at[core] = self._progress
            self._name_deadlock()
        finally:
            states["_stop"] = 1
            for core, thread in self._threads.items():
                thread.end()
                del services.answering[keys[core]]
            states["_stop"] = 0
            self.services.clear()

    def _next(self) -> int | None:
        live = [core for core in self._cores if not self._threads[core].done]
        ready = [core for core in live if self._is_ready(core)]
        if ready:
            turns = {
                core: self.waits[core].a
                for core in ready
                if core in self.waits and self.waits[core].service == services.TURN
            }
            return min(ready, key=lambda core: turns.get(core, -1))
        polling = [core for core in live if self.waits[core].service == services.POLL]
        for core in polling:
            if self._spun_at.get(core) != self._progress or not self.waits[core].b:
                self._spun_at[core] = self._progress
                return core
        return live[0] if live and self._open_barrier(live) else None

    def _is_ready(self, core: int) -> bool:
        wait = self.waits.get(core)
        if wait is None or wait.service == services.TURN:
            return True
        if wait.service == services.POLL:
            return self._polled_at[core] != self._progress
        return wait.service == services.RECEIVE and bool(self._signals[wait.a, core])

    def _open_barrier(self, live: list[int]) -> bool:
        """It opens once all the cores that have not ended are at it, if they are as many as each one named."""
        machine, waits = self._machine, [self.waits[core] for core in live]
        if any(wait.service != services.BARRIER or wait.a != len(live) for wait in waits) or machine.has_fault():
            return False
        ranks = [wait.b for wait in waits]
        for core, wait in zip(live, waits, strict=True):
            if not 0 <= wait.b < len(live) or ranks.count(wait.b) > 1:
                machine.warn(core, Finding(FAULT.wrong_barrier_rank, wait.site))
        if machine.phases > _MOST_BARRIERS:
            raise EmuError(
                f"The run passes more than {_MOST_BARRIERS:,} barriers, which is emu's limit. "
                f"See that the loop at {sites.decode(waits[0].site)} ends."
            )
        machine.open_barrier()
        self.waits.clear()
        return True

    def _name_deadlock(self) -> None:
        """A core that waits at a barrier is blamed only if none waits for anything else."""
        if self._machine.has_fault():
            return
        ids = self._machine.cores
        others = {core: wait for core, wait in self.waits.items() if wait.service != services.BARRIER}
        ended = sum(1 << ids[core] for core in self._cores if core not in self.waits)
        for core, wait in (others or self.waits).items():
            if wait.service == services.RECEIVE:
                self._machine.fail(core, Finding(FAULT.no_signal, wait.site, ids[wait.a]))
            elif wait.service == services.POLL:
                self._machine.fail(core, Finding(FAULT.no_flag, wait.site))
            elif wait.a != len(self.waits):
                fault, cause = (FAULT.short_barrier, ended) if ended else (FAULT.wrong_barrier, len(self._cores))
                self._machine.fail(core, Finding(fault, wait.site, wait.a, len(self.waits), cause))

    def _answer(self, core: int, service: int, a: int, b: int, site: int) -> int:
        """Runs on the core's own thread."""
        state = self._machine.states[core]
        try:
            if state["_stop"]:
                return 0
            if service in self.services:
                return self.services[service](core, a, b)
            return self._wait(core, Wait(service, self._of_rank(a) if service == services.RECEIVE else a, b, site))
        except Faulted as faulted:
            fault, *numbers = faulted.args
            self._machine.fail(core, Finding(fault, site, *numbers))
        except BaseException as error:
            self._error = error
        state["_stop"] = 1
        return 0

    def _wait(self, core: int, wait: Wait) -> int:
        if wait.service == services.BARRIER and wait.a == 1:
            return 0
        self.waits[core] = wait
        if wait.service != services.RECEIVE or not self._is_ready(core):
            self._threads[core].pause()
        if self._machine.states[core]["_stop"]:
            return 0
        self.waits.pop(core, None)
        if wait.service == services.RECEIVE:
            return self._receive(core, self._signals[wait.a, core].popleft())
        if wait.service == services.POLL and self._spun_at.get(core) == self._progress:
            return wait.b or _ROUNDS_OF_A_TIME_OUT
        return 0

    def await_turn(self, core: int) -> None:
        """Lets each core whose clock is behind this one's catch up. It runs on the core's own thread."""
        if self._cycles_of and len(self._cores) > 1:
            self._wait(core, Wait(services.TURN, self._cycles_of(core), 0, 0))

    def _of_rank(self, rank: int) -> int:
        if not 0 <= rank < len(self._cores):
            raise Faulted(FAULT.no_such_rank, rank, len(self._cores) - 1)
        return self._cores[rank]

    def _signal_of(self, core: int) -> Signal:
        """The event that it logged last."""
        machine = self._machine
        epochs = machine.checker.release(core) if machine.checker else None
        return Signal(core, int(machine.states[core]["_logged"]), machine.phases, epochs)

    def _receive(self, core: int, signal: Signal) -> int:
        if self._machine.checker and signal.epochs is not None:
            self._machine.checker.acquire(core, signal.epochs)
        self._received[signal.core, core] = max(signal.event, self._received.get((signal.core, core), 0))
        return signal.core << services.EVENT_BITS | signal.event

    def _receive_if_new(self, core: int, signal: Signal | None) -> int:
        """Gives a service's answer for a signal, which is 0 if the core is known to come after it already."""
        if signal is None or signal.core == core or signal.phase != self._machine.phases:
            return 0
        return self._receive(core, signal) if signal.event > self._received.get((signal.core, core), 0) else 0

    def _send(self, core: int, rank: int, _: int) -> int:
        self._signals[core, self._of_rank(rank)].append(self._signal_of(core))
        return 0

    def set_flag(self, core: int, host: int, nbytes: int) -> int:
        self._flags |= dict.fromkeys(range(host, host + nbytes), self._signal_of(core))
        self._progress += 1
        return 0

    def read_flag(self, core: int, host: int, nbytes: int) -> int:
        """Several cores may have set a byte each, so the core asks again until there is no more to wait for."""
        answers = (self._receive_if_new(core, self._flags.get(byte)) for byte in range(host, host + nbytes))
        return next(filter(None, answers), 0)
