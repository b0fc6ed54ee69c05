"""LLVM IR that another compiler made: linked, rewritten as a `Program`, and kept as machine code like a kernel's."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

import llvmlite.binding as llvm
from numba.core import types

from emu.compiler import ir
from emu.compiler.decorators import INTERNAL, dispatcher
from emu.compiler.libraries import Pipeline, compiling
from emu.compiler.program import Program, cleaned, parsed_beside
from emu.compiler.structs import StructType

_OF_THE_TARGET = re.compile(r'^target .*| "(?:target-cpu|target-features|tune-cpu|frame-pointer)"="[^"]*"', re.M)


class LinkError(Exception):
    pass


def linked(texts: Sequence[str]) -> str:
    """One module for the host, without the weak functions that nothing uses."""
    with compiling():
        context = llvm.create_context()
        try:
            module, *others = (llvm.parse_assembly(_OF_THE_TARGET.sub("", text), context) for text in texts)
            for other in others:
                module.link_in(other)
        except RuntimeError as error:
            raise LinkError(str(error).strip()) from None
        return str(module)


def define_symbol(name: str, address: int) -> None:
    llvm.add_symbol(name, address)


def has_symbol(name: str) -> bool:
    """Whether compiled code could call it. The routines that stand in for missing instructions are in libgcc."""
    if not llvm.address_of_symbol(name):
        with contextlib.suppress(RuntimeError):
            llvm.load_library_permanently("libgcc_s.so.1")
    return bool(llvm.address_of_symbol(name))


class ForeignProgram(Program):
    """A value that leaves one of its loops does so through a phi, so that a loop can be copied."""

    def __init__(self, stub: llvm.ModuleRef, entry: str, core: StructType, text: str, opaque: Collection[str]) -> None:
        """`text` defines `entry` anew. `opaque` names the calls that enter the core."""
        super().__init__(stub, entry, core)
        self.opaque = set(opaque)
        own = parsed_beside(stub, text)
        self.kernel = ir.Module(str(cleaned(own, {entry}, speed_level=2, closed_loops=True)))


class ForeignEntry:
    """The machine code of `entry(result, raised, core, block)`."""

    def __init__(self, identity: str, core: StructType, build: Callable[[Any, str], Program]) -> None:
        """From Numba's module for an empty entry and that entry's name, `build` makes the program to take its place.

        It is not called if the disk cache has that `identity`.
        """

        def entry(core: Any, block: Any) -> None:
            pass

        entry.__qualname__ = f"foreign_{identity}"
        pipeline = type("Entry", (Pipeline,), {"finish": staticmethod(lambda stub, name: build(stub, name).link())})
        self._dispatcher = dispatcher(entry, identity, pipeline, **INTERNAL)
        self.address: int = self._dispatcher.address((core, types.voidptr))
