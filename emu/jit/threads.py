"""The host's threads, behind functions that use `prange`. They may be called from any thread, and after a fork."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numba

from emu.jit.decorators import DISABLED, compiled, jit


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


class Parallel:
    def __init__(self, function: Callable[..., None]) -> None:
        self.threaded: Any = jit(function, parallel=True, nogil=True, no_cfunc_wrapper=True)
        self._function = function
        self._serial: Any = None

    def __call__(self, *args: Any, alone: bool = False) -> None:
        """`alone` keeps the work on the calling thread, for work that is over before another has woken."""
        if _Pool.lost and self._serial is None:
            self._serial = compiled(self._function)
        threads = available()
        with _Pool.lock:
            if alone := alone and threads > 1:
                numba.set_num_threads(1)
            try:
                _Pool.running = not DISABLED and bool((self._serial or self.threaded).overloads)
                (self._serial or self.threaded)(*args)
            finally:
                _Pool.running = False
                if alone:
                    numba.set_num_threads(threads)
