"""The extents of variables and of the heap's blocks, by which the checker names an overrun and a use after free."""

from __future__ import annotations

from emu.compiler.decorators import inlined, routine
from emu.compiler.pointers import view
from emu.machine.faults import FAULT
from emu.machine.port import FREED, GENERATION, OBJECT, VARIABLE, port_of
from emu.machine.shadow import forget
from emu.machine.state import Record, State, fail

_OBJECT_BYTES = OBJECT.itemsize
_ANYWHERE = 2**62


@inlined
def _object(table: int, index: int) -> Record:
    return view(table + _OBJECT_BYTES * (index + 1), 1, OBJECT)[0]


@inlined
def _count(table: int) -> int:
    return _object(table, -1)["start"]


@routine
def _search(table: int, host: int, descending: bool) -> int:
    """The index of the object that starts nearest below that address or at it. If none does, it is out of range."""
    low, high = 0, _count(table)
    while low < high:
        middle = (low + high) >> 1
        if (_object(table, middle)["start"] <= host) != descending:
            low = middle + 1
        else:
            high = middle
    return low if descending else low - 1


@inlined
def _object_near(core: State, host: int) -> tuple[int, int, int, int]:
    """The start, stop, kind and site of the object that holds that address or ends at it, or zeros."""
    port = port_of(core)
    on_stack = port["stack_start"] <= host <= port["stack_stop"]
    table = port["locals"] if on_stack else port["objects"]
    index = _search(table, host, on_stack)
    if 0 <= index < _count(table) and host <= _object(table, index)["stop"]:
        found = _object(table, index)
        return found["start"], found["stop"], found["kind"], found["site"]
    return 0, 0, 0, 0


@routine
def bounds_of(core: State, host: int, nbytes: int, root: int) -> tuple[int, int]:
    """Faults unless the access keeps to the object that `root` points to. Gives the range in which it would do so.

    A pointer to an object's end may also be one to the start of the next.
    """
    port = port_of(core)
    start, stop, kind, site = _object_near(core, host)
    if not (start and start <= root <= stop) and _object_near(core, root)[0]:
        start, stop, kind, site = _object_near(core, root)
    if start and (host < stop or start <= root <= stop):
        if kind == FREED:
            fail(core, FAULT.freed, host, host + nbytes, site)
        if not start <= host <= stop - nbytes:
            fail(core, FAULT.off_variable if kind == VARIABLE else FAULT.off_block, host - start, nbytes, stop - start)
        return start, stop
    if port["stack_start"] <= host < port["stack_stop"] or port["heap_start"] <= host < port["heap_stop"]:
        fail(core, FAULT.no_object, host, host + nbytes, 0)
    table = port["objects"]
    below = _search(table, host, False)
    above = _object(table, below + 1)["start"] if below + 1 < _count(table) else _ANYWHERE
    return _object(table, below)["stop"] if below >= 0 else 0, above


@routine
def require_no_object(core: State, start: int, stop: int) -> None:
    """Faults if a DMA to a fixed address reaches one of the program's objects, or its stack."""
    port = port_of(core)
    table = port["objects"]
    below = _search(table, stop - 1, False)
    if below >= 0 and _object(table, below)["stop"] > start and _object(table, below)["kind"] != FREED:
        fail(core, FAULT.over_variable, max(start, _object(table, below)["start"]), stop, 0)
    if start < port["stack_stop"] and stop > port["stack_start"]:
        fail(core, FAULT.over_variable, max(start, port["stack_start"]), stop, 0)


@inlined
def _put(table: int, index: int, start: int, stop: int) -> None:
    _object(table, index)["start"], _object(table, index)["stop"] = start, stop


@routine
def end_locals(core: State, start: int, stop: int) -> None:
    """Forgets the locals that reach into that range of the stack. Their table descends, as the stack grows."""
    port = port_of(core)
    table = port["locals"]
    kept = _count(table)
    while kept and _object(table, kept - 1)["start"] < stop:
        kept -= 1
    for index in range(kept, _count(table)):
        if _object(table, index)["stop"] <= start:
            _put(table, kept, _object(table, index)["start"], _object(table, index)["stop"])
            kept += 1
    _object(table, -1)["start"] = kept
    port["generation"] += GENERATION


@routine
def begin_local(core: State, start: int, nbytes: int) -> None:
    port = port_of(core)
    end_locals(core, start, start + max(nbytes, 1))
    table = port["locals"]
    _object(table, -1)["start"] += 1
    index = _count(table) - 1
    while index and _object(table, index - 1)["start"] < start:
        _put(table, index, _object(table, index - 1)["start"], _object(table, index - 1)["stop"])
        index -= 1
    _put(table, index, start, start + nbytes)
    if nbytes:
        forget(core, start, nbytes, 1)
