"""Takes emu's routines out of a kernel's module. Each is made into machine code once, and kernels call it by name.

A routine's name holds a number that Numba drew when it compiled the routine, so one name always means the same code.
"""

from __future__ import annotations

import re
from collections.abc import Callable

import llvmlite.binding as llvm

from emu.compiler import ir, machine_code
from emu.compiler.libraries import ROUTINE
from emu.compiler.machine_code import NO_CODE, MachineCode

PLAIN, REWRITTEN = ".routine", ".checked.routine"
"""The endings of the names that a routine has as machine code: as it was written, and with the checker's calls."""
_LINKAGE = r"\b(?:linkonce_odr|weak_odr|internal|private|dso_local|hidden) "


def defined_with(module: llvm.ModuleRef, attribute: str) -> list[llvm.ValueRef]:
    """The functions of the module that have a body and that attribute."""
    wanted = attribute.encode()
    return [each for each in module.functions if not each.is_declaration and wanted in b" ".join(each.attributes)]


def without_bodies(text: str, is_dropped: Callable[[str], bool]) -> llvm.ModuleRef:
    """Parses a module, but only declares the functions with those names."""

    def declared(definition: re.Match[str]) -> str:
        if not is_dropped(definition[2].strip('"')):
            return definition[0]
        parameters = ", ".join(ir.split(definition[3]))
        return f"declare {re.sub(_LINKAGE, '', definition[1])}@{definition[2]}({parameters})\n"

    return llvm.parse_assembly(ir.DEFINITION.sub(declared, text))


def keep_only(module: llvm.ModuleRef, kept: set[str], linkage: str = "private") -> None:
    """Hides the other functions from the process, and drops those that nothing calls."""
    for function in module.functions:
        if not function.is_declaration:
            function.linkage = "external" if function.name in kept else linkage
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, machine_code.pass_builder())


def split_off(module: llvm.ModuleRef, entry: str) -> tuple[llvm.ModuleRef, MachineCode]:
    """The entry's module without its routines, and their machine code."""
    for function in defined_with(module, ROUTINE):
        if not _is_routine(function.name):
            function.name += PLAIN
    # The optimiser may drop a hidden function's parameters. If it were only `internal`, the JIT would keep its
    # name, and bind to it the calls of later code that has its own weak copy.
    keep_only(module, {entry})
    return _alone(entry, str(module))


def _is_routine(name: str) -> bool:
    return name.endswith(PLAIN)


def _alone(name: str, text: str) -> tuple[llvm.ModuleRef, MachineCode]:
    module = without_bodies(text, lambda other: other != name and _is_routine(other))
    if _is_routine(name):
        for variable in module.global_variables:  # they are the entry's to show
            if not variable.is_declaration:
                variable.linkage = "private"
    keep_only(module, {name})
    called = [each.name for each in module.functions if each.is_declaration and _is_routine(each.name)]
    codes = (machine_code.known(each) or machine_code.build(each, *_alone(each, text)) for each in called)
    return module, NO_CODE.joined(*codes)
