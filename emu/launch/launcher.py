"""Runs one kernel on each virtual core, spread over the host's threads."""

from __future__ import annotations

import os
import sys
import threading
from typing import Any

import numba
import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from emu.check.shadow import WATCHED
from emu.core import Core
from emu.core.state import STATE
from emu.jit.decorators import DISABLED, compiled, jit
from emu.launch.arguments import Arguments
from emu.launch.kernel import Kernel

_STATE_BYTES = STATE.itemsize
_ENTRY = (types.voidptr, types.voidptr)


@intrinsic
def _try_entry(typingctx: Any, entry: Any, core: Any, block: Any) -> Any:
    """An exception that crossed `prange` could vanish, so it is returned: the address of Numba's record of it."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = [builder.inttoptr(address, cgutils.voidptr_t) for address in args[1:]]
        function = builder.inttoptr(args[0], context.call_conv.get_function_type(types.none, _ENTRY).as_pointer())
        status, _ = context.call_conv.call_function(builder, function, types.none, _ENTRY, pointers)
        raised = builder.select(
            status.is_user_exc, builder.ptrtoint(status.excinfoptr, cgutils.intp_t), args[0].type(-1)
        )
        return builder.select(status.is_error, raised, args[0].type(0))

    return types.int64(types.int64, types.int64, types.int64), lower


@intrinsic
def _raise_record(typingctx: Any, record: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        slot = context.call_conv._get_excinfo_argument(builder.function)
        builder.store(builder.inttoptr(args[0], slot.type.pointee), slot)
        with builder.if_then(cgutils.true_bit):
            builder.ret(builder.function.function_type.return_type(1))  # Numba's code for a user's exception
        return context.get_dummy_value()

    return types.none(types.int64), lower


@compiled
def _raise_again(record: int) -> None:
    _raise_record(record)


def _run_cores(entry: int, states: int, block: int, raised: NDArray[np.int64]) -> None:
    for rank in numba.prange(raised.size):
        raised[rank] = _try_entry(entry, states + np.int64(rank) * _STATE_BYTES, block)


class _Threads:
    """The host's thread pool. Numba's `workqueue` layer aborts if two threads enter it at once."""

    lock = threading.Lock()
    run = jit(_run_cores, parallel=True, nogil=True, no_cfunc_wrapper=True)

    @classmethod
    def after_fork(cls) -> None:
        cls.lock = threading.Lock()
        if getattr(sys.modules.get("numba.np.ufunc.parallel"), "_threading_layer", None) == "omp":
            cls.run = compiled(_run_cores)  # GNU OpenMP's threads do not survive a fork: `prange` becomes `range`


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_Threads.after_fork)


def is_running() -> bool:
    """Whether compiled kernels are running, which no signal can interrupt."""
    return not DISABLED and _Threads.lock.locked()


def run_cores(kernel: Kernel, arguments: Arguments, states: NDArray[np.void], checked: bool) -> dict[int, Exception]:
    """Runs each core to its end, and returns by rank what those that raised have raised."""
    first = states.ctypes.data
    if DISABLED:
        return _interpret(kernel, arguments, first, len(states), checked)
    entry = kernel.entry(arguments.kinds, checked)
    raised = np.zeros(len(states), np.int64)
    with _Threads.lock:
        if checked:  # one at a time, so that not even a racy kernel's verdict depends on the host's threads
            for rank in range(len(states)):
                WATCHED[0] = state = first + rank * _STATE_BYTES
                _Threads.run(entry, state, arguments.block.ctypes.data, raised[rank : rank + 1])
        else:
            _Threads.run(entry, first, arguments.block.ctypes.data, raised)
    return {rank: _exception(record) for rank, record in enumerate(raised.tolist()) if record}


def _exception(record: int) -> Exception:
    try:
        if record > 0:
            _raise_again(record)
    except Exception as error:
        return error
    return RuntimeError("an error inside Python code that the kernel called")


def _interpret(kernel: Kernel, arguments: Arguments, first: int, count: int, checked: bool) -> dict[int, Exception]:
    from emu.check.interpreted import WatchedCore

    raised = {}
    with _Threads.lock, np.errstate(all="ignore"):
        for rank in range(count):
            WATCHED[0] = state = first + rank * _STATE_BYTES
            try:
                kernel.py_func((WatchedCore if checked else Core)(state), *arguments.plain)
            except Exception as error:
                raised[rank] = error
    return raised
