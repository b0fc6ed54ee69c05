"""The routines that the rewrites put calls to into a kernel. Each takes the core and integers."""

from __future__ import annotations

import numpy as np

from emu.ckernels.context import context_of
from emu.compiler.decorators import inlined, routine
from emu.compiler.pointers import address_of, stack_words
from emu.compiler.prebuilt import Prebuilt, call_at, likely
from emu.machine import objects, services
from emu.machine.access import log_counts
from emu.machine.faults import FAULT
from emu.machine.port import port_of
from emu.machine.repeats import repeat
from emu.machine.shadow import warn
from emu.machine.state import CORE, State, fail_at

_HOST_STACK_BYTES = 2**21
SITE_BITS = 32


@routine
def hook(core: State, address: int, nbytes: int, root: int, extent: int, how: int, site: int, value: int) -> int:
    return call_at(port_of(core)["access"], core, (address, nbytes, root, extent, how, site, value))


@routine
def _far(core: State, address: int, nbytes: int, root: int, extent: int, how: int, site: int, value: int) -> int:
    return repeat(core, address, nbytes, how) or hook(core, address, nbytes, root, extent, how, site, value)


@inlined
def _fits(offset: int, nbytes: int, extent: int) -> bool:
    return nbytes >= 0 and bool(np.uint64(offset) < np.uint64(max(extent + 1 - nbytes, 0)))


@inlined
def fast_path(
    core: State, address: int, nbytes: int, root: int, extent: int, how: int, site: int, value: int, l2_host: int,
    l2_global: int, l2_local: int, l2_bytes: int, private_host: int, private_start: int, private_bytes: int,
    is_invariant: int,
) -> int:  # fmt: skip
    """The host's address. The root chooses the window, so a loop is left with one comparison for each access.

    An inner loop's load that `is_invariant` is likely to read a parameter in DDR, and so to repeat itself.
    """
    is_private = np.uint64(root - private_start) <= np.uint64(private_bytes)
    l2_start = l2_global if np.uint64(root - l2_global) <= np.uint64(l2_bytes) else l2_local
    start = private_start if is_private else l2_start
    host = private_host if is_private else l2_host
    room = private_bytes if is_private else l2_bytes
    if extent > 0:
        start, host, room = root, host + root - start, extent if _fits(root - start, extent, room) else 0
    if likely(_fits(address - start, nbytes, room)):
        return host + address - start
    repeated = repeat(core, address, nbytes, how) if is_invariant else 0
    return repeated or _far(core, address, nbytes, root, extent, how, site, value)


def _host(core: State, service: int, a: int, b: int) -> int:
    log_counts(core)
    return services.ask(core, service, a, b)


HOST = Prebuilt(_host, CORE)


@routine
def host(core: State, service: int, a: int, b: int) -> int:
    return call_at(context_of(core)["host"], core, (service, a, b))


@routine
def wait(core: State, handle: int) -> int:
    return call_at(context_of(core)["wait"], core, (handle,))


@routine
def dma(
    core: State, handle: int, source: int, target: int, nbytes: int, lines: int, source_pitch: int, target_pitch: int,
    source_root: int, source_extent: int, target_root: int, target_extent: int, is_polled: int,
) -> int:  # fmt: skip
    shape = handle, source, target, nbytes, lines, source_pitch, target_pitch
    origins = source_root, source_extent, target_root, target_extent, is_polled
    return call_at(context_of(core)["dma"], core, shape + origins)


@routine
def trap(core: State, fault: int, site: int) -> None:
    fail_at(core, site, fault, 0, 0, 0)


@inlined
def function_number(core: State, offset: int, count: int, site: int) -> int:
    """`offset` is the pointer's from the first function's, in functions."""
    if not 0 <= offset < count:
        fail_at(core, site, FAULT.no_function, 0, 0, 0)
    return offset


@inlined
def stack_pointer(core: State) -> int:
    return context_of(core)["stack"]


@routine
def push(core: State, nbytes: int, alignment: int, site: int) -> int:
    """The kernel's arrays lie on the chip's stack. The host's holds only what no pointer can reach."""
    context, here = context_of(core), address_of(stack_words(1, 1))
    if not context["host_stack"]:
        context["host_stack"] = here - _HOST_STACK_BYTES
    frame = (context["stack"] - nbytes) & -alignment
    if nbytes < 0 or frame < context["stack_start"] or here < context["host_stack"]:
        fail_at(core, site, FAULT.stack_full, context["stack_stop"] - context["stack_start"], 0, 0)
    context["stack"], context["stack_low"] = frame, min(frame, context["stack_low"])
    return frame


@inlined
def pop(core: State, pointer: int) -> None:
    context_of(core)["stack"] = pointer


@inlined
def begin_local(core: State, address: int, nbytes: int) -> None:
    objects.begin_local(core, address + context_of(core)["stack_shift"], nbytes)


@inlined
def end_locals(core: State, start: int, stop: int) -> None:
    shift = context_of(core)["stack_shift"]
    objects.end_locals(core, start + shift, stop + shift)


@inlined
def use_value(core: State, taint: int, site: int) -> None:
    """`taint` is 0 for a sound value. Else it has a fault's number, and the site where that arose if it is known."""
    if not likely(taint == 0):
        _use_unsound(core, taint >> SITE_BITS, taint & (2**SITE_BITS - 1) or site)


@routine
def _use_unsound(core: State, fault: int, site: int) -> None:
    if fault == FAULT.unset_variable:
        warn(core, fault, site, 0, 0, 0)
    else:
        fail_at(core, site, fault, 0, 0, 0)
