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
from emu.compiler.program import Program, cleaned
from emu.compiler.structs import StructType

_OF_THE_TARGET = re.compile(r'^target .*| "(?:target-cpu|target-features|tune-cpu|frame-pointer)"="[^"]*"', re.M)
_NARROW_LAYOUT = 'target datalayout = "e-p:32:32-i64:64-n8:16:32"\n'


class LinkError(Exception):
    pass


def linked(texts: Sequence[str]) -> str:
    """One module for no target, without the weak functions that nothing uses. Its pointers keep their width."""
    layout = _NARROW_LAYOUT if any(map(ir.has_narrow_pointers, texts)) else ""
    with compiling():
        context = llvm.create_context()
        try:
            module, *others = (llvm.parse_assembly(layout + _OF_THE_TARGET.sub("", text), context) for text in texts)
            for other in others:
                module.link_in(other)
        except RuntimeError as error:
            raise LinkError(str(error).strip()) from None
        return str(module)


def has_symbol(name: str) -> bool:
    """Whether compiled code could call it. The routines that stand in for missing instructions are in libgcc."""
    if not llvm.address_of_symbol(name):
        with contextlib.suppress(RuntimeError):
            llvm.load_library_permanently("libgcc_s.so.1")
    return bool(llvm.address_of_symbol(name))


class ForeignProgram(Program):
    def __init__(self, stub: llvm.ModuleRef, entry: str, core: StructType, text: str, opaque: Collection[str]) -> None:
        """`text` defines `entry` anew. `opaque` names the calls that enter the core."""
        super().__init__(stub, entry, core)
        self.opaque = set(opaque)
        self.host_layout: str = stub.data_layout
        own = llvm.parse_assembly(text)
        own.triple, own.data_layout = stub.triple, own.data_layout or stub.data_layout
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
        compiled = self._dispatcher.overloads[core, types.voidptr]
        self.table: int = compiled.library.get_pointer_to_function(f"{compiled.fndesc.llvm_func_name}.table")
        """The address of a global that the program has named after its entry."""
