"""The routines that all C kernels share. They are compiled once, and cached code finds them by name."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

from emu.ckernels.access import access
from emu.ckernels.dma import dma, wait
from emu.compiler.foreign import define_symbol
from emu.compiler.prebuilt import Prebuilt
from emu.machine.state import CORE

_FUNCTIONS: tuple[Callable[..., int], ...] = access, dma, wait
ROUTINES = {each.__name__: (f"ft_emu_c_{each.__name__}", each.__code__.co_argcount - 1) for each in _FUNCTIONS}
"""By name: the symbol, and how many integers follow the core."""
HOST_SYMBOL = "ft_emu_c_host"

servers: dict[int, Callable[[int, int, int], int]] = {}
"""By the address of a running core's state, what answers its calls for a `Service`."""


@ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)
def _serve(core: int, service: int, a: int, b: int) -> int:
    return servers[core](service, a, b)


@cache
def define_all() -> list[Any]:
    """Gives what must be kept for as long as they are called."""
    routines = [Prebuilt(function, CORE) for function in _FUNCTIONS]
    for (symbol, _), routine in zip(ROUTINES.values(), routines, strict=True):
        define_symbol(symbol, routine.address)
    define_symbol(HOST_SYMBOL, ctypes.cast(_serve, ctypes.c_void_p).value or 0)
    return routines
