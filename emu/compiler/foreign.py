"""LLVM IR that another compiler made: linked, rewritten as a `Program`, and kept as machine code like a kernel's."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Collection, Sequence

import llvmlite.binding as llvm

from emu.compiler import ir, machine_code
from emu.compiler.cache import log
from emu.compiler.decorators import register_loops
from emu.compiler.libraries import compiling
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
    def __init__(self, entry: str, core: StructType, text: str, opaque: Collection[str]) -> None:
        """`text` defines `entry(result, raised, core, block)`. `opaque` names the calls that enter the core."""
        host = machine_code.empty_module()
        super().__init__(host, entry, core)
        self.opaque = set(opaque)
        self.host_layout: str = host.data_layout
        own = llvm.parse_assembly(text)
        own.triple, own.data_layout = host.triple, own.data_layout or host.data_layout
        self.kernel = ir.Module(str(cleaned(own, {entry}, speed_level=2, closed_loops=True)))


def load(entry: str, build: Callable[[], Program]) -> int:
    """The address of an entry's machine code. Its name must tell its content, since it is the key in the disk cache."""
    with compiling():
        if not (code := machine_code.known(entry)):
            log.info("compiling %s", entry)
            code = machine_code.build(entry, *build().link())
        code.load()
        register_loops(entry)
        return machine_code.address_of(entry)
