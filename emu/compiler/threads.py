"""The host's threads, behind functions that use `prange`. They may be called from any thread, and after a fork."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types

from emu.compiler.decorators import DISABLED, compiled, jit, twin_of

_INT = ir.IntType(32)


class _Pool:
    lock = threading.RLock()
    """Numba's `workqueue` layer aborts if two threads enter it at once."""
    running = False
    lost = False
    """GNU OpenMP's threads do not survive a fork. In the child, `prange` is then `range`."""

    @classmethod
    def after_fork(cls) -> None:
        cls.lock, cls.running = threading.RLock(), False
        cls.lost = getattr(sys.modules.get("numba.np.ufunc.parallel"), "_threading_layer", None) == "omp"


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_Pool.after_fork)


def exclusive() -> threading.RLock:
    """Held, it keeps other threads' parallel calls out."""
    return _Pool.lock


def is_running() -> bool:
    """Whether compiled code is running, which no signal can interrupt."""
    return _Pool.running


@cache
def _start() -> None:
    """GNU OpenMP's waiting threads spin for milliseconds, which on a busy host starves the one that they await."""
    chosen = "GOMP_SPINCOUNT" in os.environ or "OMP_WAIT_POLICY" in os.environ
    if not chosen:
        os.environ["GOMP_SPINCOUNT"] = "10000"  # read once, when the library loads
    try:
        numba.get_num_threads()
    finally:
        if not chosen:
            del os.environ["GOMP_SPINCOUNT"]


def available() -> int:
    if DISABLED or _Pool.lost:
        return 1
    with _Pool.lock:
        _start()
    return numba.get_num_threads()


def _plain_limit(most: int) -> int:
    """Lets this thread's next `prange` use at most that many threads. Returns how many it could use before."""
    return 1


@twin_of(_plain_limit)
def limit(typingctx: Any, most: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        before = _call(builder, "get_num_threads", cgutils.intp_t)  # as Numba declares it
        fewer = builder.select(builder.icmp_signed("<", args[0], before), args[0], before)
        _call(builder, "set_num_threads", ir.VoidType(), builder.trunc(fewer, _INT))
        return before

    return types.int64(types.int64), lower


@twin_of(lambda count: None)
def restore(typingctx: Any, count: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _call(builder, "set_num_threads", ir.VoidType(), builder.trunc(args[0], _INT))
        return context.get_dummy_value()

    return types.none(types.int64), lower


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Numba's own `set_num_threads` calls the same function by its address, which cannot be cached."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


class Parallel:
    def __init__(self, function: Callable[..., None]) -> None:
        self.threaded: Any = jit(function, parallel=True, nogil=True, no_cfunc_wrapper=True)
        self._serial: Any = compiled(function)

    def __call__(self, *args: Any) -> None:
        function = self._serial if _Pool.lost else self.threaded
        with _Pool.lock:
            if not (DISABLED or function.overloads):
                available()
                function.compile(tuple(map(numba.typeof, args)))  # not yet `running`: the compiler can be interrupted
            try:
                _Pool.running = not DISABLED
                function(*args)
            finally:
                _Pool.running = False
