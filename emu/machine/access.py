"""The hook for plain loads and stores. All pass it in a checked run, and else those outside the core's own L2."""

from __future__ import annotations

from emu.compiler.decorators import inlined, routine
from emu.compiler.prebuilt import Prebuilt
from emu.log.counts import COLD, STALL
from emu.log.events import L2
from emu.machine import repeats, services
from emu.machine.cached_access import check_polling, through_caches
from emu.machine.caches import caches_of
from emu.machine.faults import FAULT
from emu.machine.objects import bounds_of
from emu.machine.port import (
    ACCESSES,
    ALIGNMENT_SHIFT,
    ARGUMENT,
    BARE,
    BLOCK_MOVE,
    FLAG,
    FOREIGN,
    GUARD_BYTES,
    MAY_BE_PADDING,
    NEAR,
    NUMBER_SHIFT,
    ONLY_MOVED,
    PORT,
    READ_ONLY,
    REGISTERS,
    VOLATILE,
    WRITE,
    port_of,
    window_at,
)
from emu.machine.shadow import check_values, forget, is_unset, make_unset, plain_record, use
from emu.machine.state import CORE, Record, State, fail
from emu.machine.tallies import add_stalls

_REGISTER_OFFSET = PORT.fields["register"][1]  # type: ignore[index]
_MOST_FLAGS_IN_A_ROW = 256
"""A store that touches more addresses than this with nothing in between writes data, and not flags."""


@inlined
def device_address(pointer: int) -> int:
    """The chip's pointers have 32 bits, so an address in DDR may pass through an int, where it is negative."""
    return pointer + 2**32 if -(2**31) <= pointer < 0 else pointer


@inlined
def _window_below(core: State, address: int) -> int:
    """The index of the last window that starts at that address or below, or 0."""
    low, high = 0, port_of(core)["window_count"]
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if window_at(core, middle)["start"] <= address else (low, middle)
    return low


@inlined
def _holds(window: Record, address: int, margin: int) -> bool:
    return window["start"] - margin <= address < window["stop"] + margin


@routine
def _fail_in_tensor(core: State, fault: int, index: int, address: int, nbytes: int) -> None:
    window = window_at(core, index)
    offset = address - window["origin"]
    fail(core, fault, window["tensor"], offset // window["itemsize"], -(-(offset + nbytes) // window["itemsize"]))


@routine
def find(
    core: State, address: int, nbytes: int, write: int, root: int, extent: int, by_dma: int
) -> tuple[int, int, int]:
    """The index of the window that holds all these bytes, and the addresses between which the access could as well lie.

    `root` is the pointer that the address was worked out from, and `extent` the bytes of its variable, if known.
    """
    if nbytes < 0:
        fail(core, FAULT.negative, nbytes, 0, 0)
    index, home = _window_below(core, address), _window_below(core, root)
    port = port_of(core)
    is_global = window_at(core, index)["region"] == L2 and window_at(core, index)["flags"] & ARGUMENT == 0
    if 0 <= root - port["l2_local"] < port["l2_bytes"] and is_global and _holds(window_at(core, index), address, 0):
        root += window_at(core, index)["origin"] - port["l2_local"]  # a local address has been made a global one
    if extent > 0 and not (0 <= address - root <= extent - nbytes):
        fail(core, FAULT.off_variable, address - root, nbytes, extent)
    window, outside = window_at(core, index), FAULT.dma_outside_tensor if by_dma else FAULT.outside_tensor
    is_inside = _holds(window, address, 0)
    # A pointer to an argument's end may also be one to the start of the next.
    has_left_home = not is_inside or (core._shadow != 0 and not window["start"] <= root <= window["stop"])
    if has_left_home and window_at(core, home)["flags"] & ARGUMENT and _holds(window_at(core, home), root, 0):
        _fail_in_tensor(core, outside, home, address, nbytes)
    if not is_inside:
        for near in range(index, min(index + 2, port["window_count"])):
            if window_at(core, near)["flags"] & ARGUMENT and _holds(window_at(core, near), address, GUARD_BYTES):
                _fail_in_tensor(core, outside, near, address, nbytes)
        fail(core, FAULT.wild_dma if by_dma else FAULT.wild, address, nbytes, 0)
    shift = window["host"] - window["start"]
    if nbytes > window["stop"] - address:
        if window["flags"] & ARGUMENT:
            _fail_in_tensor(core, outside, index, address, nbytes)
        fail(core, FAULT.off_memory, address + shift, address + shift + nbytes, window["stop"])
    if window["flags"] & REGISTERS:
        if by_dma:
            fail(core, FAULT.wild_dma, address, nbytes, 0)
        return index, window["start"], window["stop"]
    cache_start = port["l2_host"] + port["l2_memory_bytes"]
    if cache_start < address + shift + nbytes <= cache_start + port["l2_cache_bytes"]:
        first = max(address + shift, cache_start)
        fail(core, FAULT.l2_is_cache, first, address + shift + nbytes, port["l2_cache_bytes"])
    if write and window["flags"] & READ_ONLY:
        _fail_in_tensor(core, FAULT.read_only, index, address, nbytes)
    start, stop = (root, root + extent) if extent > 0 else (window["start"], window["stop"])
    if port["l2_host"] <= address + shift < cache_start:
        stop = min(stop, cache_start - shift)
    if core._shadow:
        if write and window["flags"] & FOREIGN:
            fail(core, FAULT.foreign_l2, address + shift, address + shift + nbytes, 0)
        low, high = bounds_of(core, address + shift, nbytes, root + shift)
        start, stop = max(start, low - shift), min(stop, high - shift)
    return index, start, stop


@routine
def log_counts(core: State) -> None:
    """Comes before each event but those of compute."""
    port = port_of(core)
    for of_ddr in range(2 if port["listed_count"] else 0):
        for order in range(port["listed_count"]):
            access = port["accesses"][port["listed"][order]]
            repeats.count_repeats(core, access)
            add_stalls(core, access["counts"], access["site"], of_ddr != 0)
            access["is_listed"] = 0
    port["listed_count"] = 0
    if port["caches"]:
        caches_of(core)["credit"] = 2**32  # the write buffer has drained


@routine
def _look_up(core: State, address: int, nbytes: int, root: int, extent: int, how: int, site: int) -> None:
    port = port_of(core)
    access, core._site = port["accesses"][how >> NUMBER_SHIFT & (ACCESSES - 1)], site
    if access["site"] != site and access["is_listed"]:
        log_counts(core)
    access["window"], access["start"], access["stop"] = find(core, address, nbytes, how & WRITE, root, extent, 0)
    window = window_at(core, access["window"])
    access["key"], access["root"], access["site"] = port["generation"] + how, root, site
    access["shift"] = window["host"] - window["start"]


@routine
def _copy_state(core: State, target: int, source: int, nbytes: int, is_near: bool, site: int) -> None:
    """Within the core's own memory, bytes without a value may be copied, and still have none."""
    if not is_near:
        check_values(core, source, source + nbytes, port_of(core)["padding_bytes"], site)
    elif not target - nbytes < source < target + nbytes:
        for offset in range(nbytes):
            if is_unset(core, source + offset):
                make_unset(core, target + offset)


@routine
def _check(core: State, address: int, host: int, nbytes: int, how: int, site: int, value: int, is_near: bool) -> None:
    alignment, write = 1 << (how >> ALIGNMENT_SHIFT & 15), how & WRITE
    core._site = site
    if address & (alignment - 1):
        fail(core, FAULT.misaligned, address, nbytes, alignment)
    if how & FLAG and not write:
        forget(core, host, nbytes, 0)
        return
    unset = use(core, host, nbytes, write, plain_record(core, site, write), site)
    if how & BLOCK_MOVE:
        port = port_of(core)
        if write and value and port["copies_unset"]:
            _copy_state(core, host, value, nbytes, is_near, site)
        port["copies_unset"] = unset
    elif unset and not how & MAY_BE_PADDING:
        # The optimiser copies a small struct as one integer, padding and all.
        check_values(core, unset, host + nbytes, nbytes - 1 if how & ONLY_MOVED else 0, site)


@routine
def _touch_flag(core: State, host: int, nbytes: int, how: int, site: int) -> None:
    access, core._site = port_of(core)["accesses"][how >> NUMBER_SHIFT & (ACCESSES - 1)], site
    if how & WRITE:
        access["flags_in_a_row"] = access["flags_in_a_row"] + 1 if access["flag_time"] == core._logged else 0
        if access["flags_in_a_row"] < _MOST_FLAGS_IN_A_ROW:
            if not access["flags_in_a_row"]:
                log_counts(core)
            services.send(core, services.SET_FLAG, host, nbytes)
            access["flag_time"] = core._logged
    elif access["flag"] != host or access["flag_time"] != core._turns:  # or no other core has run since it looked
        access["flag"], access["flag_time"] = host, core._turns
        log_counts(core)
        while services.receive(core, services.READ_FLAG, host, nbytes):
            if how & BARE and core._shadow and port_of(core)["caches"]:
                check_polling(core, window_at(core, access["window"])["region"], host - access["shift"])


@inlined
def _list(port: Record, access: Record, number: int) -> None:
    if not access["is_listed"]:
        access["is_listed"], port["listed"][port["listed_count"]] = 1, number
        port["listed_count"] += 1


@routine
def _touch_register(core: State, address: int, nbytes: int, how: int, site: int, value: int) -> bool:
    """Whether it is a device's. Then a load finds its value in the port."""
    port, number, core._site = port_of(core), how >> NUMBER_SHIFT & (ACCESSES - 1), site
    if not (how & VOLATILE or port["has_plain_registers"]):
        fail(core, FAULT.wild, address, nbytes, 0)
    log_counts(core)
    if how & WRITE:
        services.send(core, services.WRITE_REGISTER, address, value)
        return False
    services.receive(core, services.AWAIT_REGISTER, address, 0)
    _list(port, port["accesses"][number], number)
    port["accesses"][number]["counts"][COLD, STALL.remote_read] += 1
    log_counts(core)
    port["register"] = services.send(core, services.READ_REGISTER, address, 0)
    return port["register"] >= 0


def _access(core: State, address: int, nbytes: int, root: int, extent: int, how: int, site: int, value: int) -> int:
    """Gives the host's address. For the target of a copy, `value` is the host's address of the source."""
    if not nbytes:
        return core._port
    port, number = port_of(core), how >> NUMBER_SHIFT & (ACCESSES - 1)
    access, address, root = port["accesses"][number], device_address(address), device_address(root)
    repeats.count_repeats(core, access)
    is_known = access["key"] == port["generation"] + how and access["start"] <= address <= access["stop"] - nbytes
    if not is_known or nbytes < 0 or (access["root"] != root and (extent > 0 or core._shadow != 0)):
        _look_up(core, address, nbytes, root, extent, how, site)
    host, window = address + access["shift"], window_at(core, access["window"])
    if window["flags"] & REGISTERS:
        return core._port + _REGISTER_OFFSET if _touch_register(core, address, nbytes, how, site, value) else host
    is_flag = how & FLAG and core.group_size > 1
    if is_flag and not how & WRITE:
        _touch_flag(core, host, nbytes, how, site)
    if core._shadow:
        _check(core, address, host, nbytes, how, site, value, window["flags"] & NEAR != 0)
    if not window["flags"] & NEAR:
        _list(port, access, number)
        if port["caches"]:
            through_caches(core, access, window, address, nbytes, how, site)
        else:
            access["counts"][COLD, 2 * window["region"] + (how & WRITE)] += nbytes
            if not (core._shadow or how & (BLOCK_MOVE | FLAG)):
                repeats.allow(access, repeats.BY_THE_BYTE, access["start"], access["stop"], nbytes, 0, 0)
    if is_flag and how & WRITE:
        _touch_flag(core, host, nbytes, how, site)
    return host


ACCESS_HOOK = Prebuilt(_access, CORE)
