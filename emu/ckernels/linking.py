"""From a project's sources to one module of IR, which holds all that they need of the C library."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import NamedTuple

from emu.ckernels import clang, refusals
from emu.ckernels.addresses import Map
from emu.ckernels.intrinsics.source import stand_ins
from emu.ckernels.layout import HEAP_BYTES
from emu.ckernels.libc import members
from emu.ckernels.project import Macros, Project
from emu.ckernels.toolchain import calls, command_file, ti
from emu.ckernels.toolchain.linker import overlap
from emu.ckernels.toolchain.listing import users_code
from emu.ckernels.toolchain.placement import Placement
from emu.compiler import foreign, ir
from emu.counter.calls import operations_named
from emu.errors import EmuError
from emu.values.units import format_bytes

_ALLOCATORS = {"malloc", "calloc", "realloc", "memalign", "strdup"}
_SPARE_STACK_BYTES = 8192


class Linked(NamedTuple):
    text: str
    placement: Placement | None
    """It is None unless the project is a board's."""
    warnings: list[str]


def link(project: Project, addresses: Map) -> Linked:
    board, macros = project.board, (*addresses.macros().items(), *project.macros)
    texts = [_compiled(source, macros, board, ()) for source in project.texts]
    if own := tuple(name for text in texts for name in ir.exported_by(text) if operations_named(name)):
        texts = [_compiled(source, macros, board, own) for source in project.texts]
    wanted = {name for text in texts for name in ir.undefined_in(text)}
    registers = sorted(wanted & members.control_registers() - {name for text in texts for name in ir.exported_by(text)})
    texts += stand_ins(texts, lambda source: clang.to_ir(source, {}, board))
    texts += members.needed_by(texts, partial(_member, addresses=addresses, board=board))
    try:
        module = ir.Module(ir.made_internal(foreign.linked(texts)))
    except foreign.LinkError as error:
        raise EmuError(f"The C sources do not link: {error} Define each name once, or make it static.") from None
    warnings = calls.match(module)
    if registers:
        warnings.append(
            f"These control registers are not modelled: {', '.join(registers)}. Each reads back what was written, so "
            "no interrupt comes, and the modes of addressing and arithmetic stay as after a reset."
        )
    text, placement = str(module), None
    if board:
        placement = _placement(project, module, addresses, uses_heap=bool(wanted & _ALLOCATORS))
        warnings += _over_buffers(project, placement, addresses)
        undefined = set(ir.undefined_in(text))
        text = ir.with_addresses(text, {name: at for name, at in placement.symbols.items() if name in undefined})
    refusals.enforce(ir.Module(text))
    return Linked(text, placement, warnings)


def with_types(project: Project, addresses: Map) -> list[str]:
    """Gives each source's IR, with full debug information."""
    sources = map(ti.for_clang, project.texts) if project.board else project.texts
    return [clang.with_types(source, addresses.macros() | dict(project.macros), project.board) for source in sources]


@lru_cache(maxsize=256)
def _compiled(source: bytes, macros: Macros, board: bool, own: tuple[str, ...]) -> str:
    """`own` names the functions of the maths library that the sources define anew."""
    if b"_Pragma" in source and not board:  # expanding turns each one into a #pragma line
        source = clang.expanded(source, dict(macros))
    text = clang.to_ir(ti.for_clang(source) if board else source, dict(macros), board, [*members.names(), *own])
    return ti.with_sections(text, source) if board else text


@lru_cache(maxsize=64)
def _member(source: bytes, addresses: Map, board: bool) -> str:
    return clang.to_ir(source, addresses.macros() | members.macros(), board, members.names())


def _over_buffers(project: Project, placement: Placement, addresses: Map) -> Iterator[str]:
    """Warns of variables in the free L2, all of which a kernel may take if no command file says otherwise."""
    free = range(addresses.l2 + addresses.reserved_bytes, addresses.l2 + addresses.l2_bytes)
    intruders = [name for name, each in placement.ranges.items() if overlap(each, free)]
    code = (line for text in project.texts for _, line in users_code(text))
    if intruders and not project.commands and any("get_l2_addr" in line or "EMU_L2_BASE" in line for line in code):
        yield (
            f"The variables outgrow the {format_bytes(addresses.reserved_bytes)} of L2 that are kept for them, so the "
            f"part that get_l2_addr gives holds {', '.join(intruders[:5])}. Keep buffers clear of that, or place the "
            "variables with a linker command file."
        )


def _placement(project: Project, module: ir.Module, addresses: Map, uses_heap: bool) -> Placement:
    allocas = (each for function in module.functions for each in function if each.opcode == "alloca")
    frames_bytes = sum(module.size_of(each.type) for each in allocas)
    needs = {"stack": frames_bytes + -frames_bytes % 8 + _SPARE_STACK_BYTES}
    if uses_heap:
        needs["heap"] = HEAP_BYTES
    return Placement(command_file.parsed(project.commands), ti.variables(module), addresses.memories, needs)
