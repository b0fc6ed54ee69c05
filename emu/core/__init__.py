"""The kernel API. Each method is written once: Numba compiles it, and with the JIT off Python runs it."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from numba.extending import overload_method

from emu.compiler.decorators import INTERNAL
from emu.core import plugin_primitives
from emu.core.arithmetic import Arithmetic
from emu.core.blocks import Pipelining
from emu.core.counting import Counting
from emu.core.dma import Dma
from emu.core.indexing import Indexing
from emu.core.product import Product
from emu.core.synchronising import Synchronising
from emu.core.tiles import Scheduling
from emu.machine.state import CoreType


class Core(
    Dma,
    Synchronising,
    Scheduling,
    Pipelining,
    Arithmetic,
    Product,
    Indexing,
    Counting,
    plugin_primitives.PluginPrimitives,
):
    """A kernel's first argument: one virtual core, with its L2, its DMA queue and its vector unit."""


METHODS = {
    name: method
    for name, method in inspect.getmembers(Core, inspect.isfunction)
    if not name.startswith("_") and name not in plugin_primitives.NAMES
}


def _register(name: str, method: Callable[..., Any]) -> None:
    @wraps(method)
    def choose(*args: Any, **kwargs: Any) -> Callable[..., Any]:
        return method

    overload_method(CoreType, name, strict=False, jit_options=INTERNAL)(choose)


for _name, _method in METHODS.items():
    _register(_name, _method)
