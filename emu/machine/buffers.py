"""The checks of a Python kernel's own accesses, which all go to its buffers in L2."""

from __future__ import annotations

from emu.compiler.decorators import inlined, routine
from emu.compiler.pointers import wide
from emu.compiler.prebuilt import Prebuilt, call_at
from emu.machine.faults import FAULT
from emu.machine.shadow import check_values, find_write, plain_record, record_at, shadow_of, use, warn
from emu.machine.state import CORE, State, fail_at


def _touch(core: State, address: int, nbytes: int, write: int, site: int) -> int:
    offset, site = address - core._l2, site or core._site
    if offset < 0 or offset + nbytes > core._l2_used:
        fail_at(core, site, FAULT.outside_buffers, offset, core._l2_used, 0)
    # No other core can reach a buffer, so a read need not be remembered.
    unset = use(core, address, nbytes, write, plain_record(core, site, 1) if write else 0, site)
    if unset:
        check_values(core, unset, address + nbytes, 0, site)
    return 0


def _keep_input(core: State, address: int, nbytes: int) -> int:
    """The block pipeline is about to show an input's block again. It has filled the block's padding itself."""
    record = find_write(core, address, nbytes, 1, core._site)
    if record:
        warn(core, FAULT.changed_input, wide(record_at(shadow_of(core), record)["site"]), 0, 0, 0)
    return 0


TOUCH, KEEP_INPUT = Prebuilt(_touch, CORE), Prebuilt(_keep_input, CORE)


@routine
def touch(core: State, address: int, nbytes: int, write: int, site: int) -> None:
    """Comes before each read or write of memory. A `site` of 0 stands for the line that called the core."""
    if nbytes > 0 and -core._l2_free <= address - core._l2 < 2 * core._l2_free:
        call_at(shadow_of(core)["touch"], core, (address, nbytes, write, site))


@inlined
def keep_input(core: State, address: int, nbytes: int) -> None:
    call_at(shadow_of(core)["keep_input"], core, (address, nbytes))


@routine
def check_index(core: State, position: int, extent: int, site: int) -> None:
    """`position` is the index, plus the extent if it was negative."""
    if not 0 <= position < extent or (core._fault and site == core._fault_site):
        fail_at(core, site, FAULT.outside_buffer, position - extent if position < 0 else position, extent, 0)
