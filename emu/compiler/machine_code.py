"""Object code that emu makes and loads by itself, for a routine or for a C program."""

from __future__ import annotations

from typing import NamedTuple

import llvmlite.binding as llvm
from numba.core.registry import cpu_target

from emu.compiler import cache

DYNAMIC_GLOBAL = "numba.dynamic.globals"
"""Numba gives this name to a variable that holds an address in this process."""


class MachineCode(NamedTuple):
    """Some functions, with all the routines that they call."""

    objects: dict[str, bytes]
    """An object file for each function, by its name."""
    symbols: frozenset[str]
    """The names that they take from the process around them."""

    def joined(self, *others: MachineCode) -> MachineCode:
        objects = {name: data for code in (self, *others) for name, data in code.objects.items()}
        return MachineCode(objects, self.symbols.union(*(code.symbols for code in others)))

    def load(self) -> None:
        """Defines its functions in this process, for good."""
        engine = cpu_target.target_context.codegen()._engine
        for name, data in self.objects.items():
            if not engine.is_symbol_defined(name):
                engine._ee.add_object_file(llvm.ObjectFileRef.from_data(data))
                engine._defined_symbols.add(name)


NO_CODE = MachineCode({}, frozenset())
_known: dict[str, MachineCode] = {}


def known(name: str) -> MachineCode | None:
    """The code of that function, if this process has made it or the disk cache has it."""
    if name not in _known and (stored := cache.read(cache.path_for(name))):
        _known[name] = stored
    return _known.get(name)


def build(name: str, module: llvm.ModuleRef, routines: MachineCode) -> MachineCode:
    """Optimises the module of that function, which calls those routines, and keeps its code."""
    codegen = cpu_target.target_context.codegen()
    passes, builder = codegen._module_pass_manager()
    passes.run(module, builder)
    module.verify()
    code = _known[name] = routines.joined(MachineCode({name: codegen._tm.emit_object(module)}, outside_symbols(module)))
    cache.write(cache.path_for(name), code, code.symbols)
    return code


def empty_module() -> llvm.ModuleRef:
    """It has the host's triple and data layout."""
    return llvm.parse_assembly(str(cpu_target.target_context.codegen()._create_empty_module("empty")))


def pass_builder() -> llvm.PassBuilder:
    return cpu_target.target_context.codegen()._pass_builder()


def outside_symbols(module: llvm.ModuleRef) -> frozenset[str]:
    """The names that the module takes from this process. No process defines a dynamic global, so none can reuse it."""
    declared = (value.name for value in (*module.functions, *module.global_variables) if value.is_declaration)
    dynamic = (variable.name for variable in module.global_variables if variable.name.startswith(DYNAMIC_GLOBAL))
    return frozenset((*filter(llvm.address_of_symbol, declared), *dynamic))


def address_of(name: str) -> int:
    """The address of a function or a variable that has been loaded, or 0."""
    return cpu_target.target_context.codegen()._engine.get_global_value_address(name)
