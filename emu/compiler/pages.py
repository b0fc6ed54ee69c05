"""Makes the host hand out a large array's pages on all threads at once.

Cores that write interleaved parts of a tensor would otherwise fault on the same huge pages, and each thread would
clear every page.
"""

from __future__ import annotations

from typing import Any

from numba.core import cgutils, types

from emu.compiler.decorators import inlined, twin_of

_HUGE_PAGE_BYTES = 2**21


@twin_of(lambda address: None)
def _fault_in(typingctx: Any, address: Any) -> Any:
    """A write that changes nothing, whatever other threads do."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zero = cgutils.int8_t(0)
        builder.cmpxchg(builder.inttoptr(args[0], cgutils.voidptr_t), zero, zero, "monotonic")
        return context.get_dummy_value()

    return types.none(types.int64), lower


@inlined
def commit(address: int, nbytes: int, part: int, parts: int) -> None:
    """Goes once round the array from the start of that part, so that each thread clears pages of its own."""
    pages = nbytes // _HUGE_PAGE_BYTES
    for page in range(pages):
        _fault_in(address + (page + pages * part // parts) % pages * _HUGE_PAGE_BYTES)
