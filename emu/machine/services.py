"""How a running core asks Python for what is rare: to wait for another core, or a service of its language."""

from __future__ import annotations

import ctypes
from collections.abc import Callable

import numpy as np

from emu.compiler.decorators import inlined, routine
from emu.compiler.pointers import view
from emu.compiler.prebuilt import call_function_at
from emu.log.events import SIGNAL, WAIT_SIGNAL
from emu.machine.faults import FAULT
from emu.machine.state import Record, State, Stop, append, fail_at, unchecked, words

BARRIER, SEND, RECEIVE, SET_FLAG, READ_FLAG, POLL, TURN = range(7)
AWAIT_REGISTER, READ_REGISTER, WRITE_REGISTER, FIRST_OF_A_LANGUAGE = range(7, 11)
"""The scheduler's services. Those that wait for a signal answer with its core and its event, or with 0 for none."""
EVENT_BITS = 32

Answer = Callable[[int, int, int, int], int]
"""Takes the service, its two integers and the site."""
answering: dict[int, Answer] = {}
"""It holds the function that answers each running core, under the core's `_group` plus its `_index`."""


@ctypes.CFUNCTYPE(*[ctypes.c_int64] * 6)
def _serve(core: int, service: int, a: int, b: int, site: int) -> int:
    return answering[core](service, a, b, site)


SERVE = ctypes.cast(_serve, ctypes.c_void_p).value


@unchecked
@routine
def ask(core: State, service: int, a: int, b: int) -> int:
    """No exception can cross the kernel's frames, so a service that fails tells the core to stop."""
    if core._fault:
        raise Stop
    answer = call_function_at(core._serve, (core._group + core._index, service, a, b, core._site))
    if core._stop:
        raise Stop
    return answer


@inlined
def send(core: State, service: int, a: int, b: int) -> int:
    append(core, SIGNAL)
    return ask(core, service, a, b)


@inlined
def receive(core: State, service: int, a: int, b: int) -> bool:
    """Whether there was a signal to wait for."""
    signal = ask(core, service, a, b)
    if signal:
        event = append(core, WAIT_SIGNAL)
        event["tensor"], event["count"] = signal >> EVENT_BITS, signal & (2**EVENT_BITS - 1)
    return signal != 0


_SEARCH = np.dtype(words("trip", "anchor", "trips"))
SPIN = np.dtype([("reads", _SEARCH), ("state", _SEARCH), *words("rounds", "unasked", "has_cycled")])
"""What is kept of a polling loop while it runs: a search for a cycle in what it reads, and one in that together with
its counters. `trip` is a hash of this trip's. A round ends when it reads what it has read before."""


@inlined
def _mix(search: Record, value: int) -> None:
    search["trip"] = search["trip"] * 6364136223846793005 + value + 1


@inlined
def polled(core: State, spin: int, address: int, value: int) -> None:
    _mix(view(spin, 1, SPIN)[0]["reads"], address)
    _mix(view(spin, 1, SPIN)[0]["reads"], value)


@inlined
def counted(core: State, spin: int, value: int) -> None:
    _mix(view(spin, 1, SPIN)[0]["state"], value)


@inlined
def _has_repeated(search: Record) -> bool:
    """Brent's method: the anchor is the trip whose number was last a power of two."""
    trip, trips = search["trip"], search["trips"]
    search["trip"], search["trips"] = 0, trips + 1
    has_repeated = trips > 1 and trip == search["anchor"]
    if trips & (trips - 1) == 0:
        search["anchor"] = trip
    return has_repeated


@routine
def begin_trip(core: State, spin: int, patience: int, site: int) -> None:
    """The core yields after each round. It is stuck after `patience` rounds alone, unless that is 0 or it counts."""
    loop = view(spin, 1, SPIN)[0]
    _mix(loop["state"], loop["reads"]["trip"])
    loop["has_cycled"] |= _has_repeated(loop["state"])
    if _has_repeated(loop["reads"]):
        loop["reads"]["trips"], loop["rounds"], loop["unasked"] = 1, loop["rounds"] + 1, loop["unasked"] - 1
        if loop["unasked"] < 0:
            core._site = site
            loop["unasked"] = ask(core, POLL, loop["rounds"], patience if loop["has_cycled"] else 0)
            loop["has_cycled"] = 0


@inlined
def endless(core: State, trips: int, site: int) -> None:
    """Starts each trip of a loop that never ends once it has gone round twice."""
    if trips > 1:
        fail_at(core, site, FAULT.endless, 0, 0, 0)
