"""A kernel between its front end and the host's optimiser, where it can be counted and checked.

Its own code is inlined and cleaned up in a way that does not depend on the host. What is `noinline`, which is emu's
routines and the primitives, is set aside meanwhile, so that the kernel only calls it.
"""

from __future__ import annotations

import itertools
import re
from functools import cache, cached_property
from typing import Any

import llvmlite.binding as llvm
from numba.core import itanium_mangler, types

from emu.compiler import ir, machine_code, marks
from emu.compiler.entry import CORE_KEY
from emu.compiler.libraries import ROUTINE
from emu.compiler.machine_code import MachineCode
from emu.compiler.routines import REWRITTEN, defined_with, keep_only, split_off, without_bodies
from emu.compiler.structs import StructType

_JUMP_BYTES = 512
LEAVE_IF = "emu.leave_if"
"""Takes the core and a condition, on which the kernel ends at once."""


class Program:
    def __init__(self, module: llvm.ModuleRef, entry: str, core: StructType) -> None:
        """`entry` has Numba's calling convention, and takes the core first."""
        self.entry, self._core, self._module = entry, core, module
        self._names = itertools.count()
        self._thunks: dict[str, tuple[Any, int]] = {}
        self.bodies: list[str] = []
        """Modules of IR that define calls of the kernel, and are linked in after it is counted."""
        self.opaque = {function.name for function in defined_with(module, "noinline")}
        """The names of the routines and the primitives."""
        self._text = str(module)

    @cached_property
    def kernel(self) -> ir.Module:
        own = without_bodies(self._text, lambda name: name in self.opaque)
        return ir.Module(str(cleaned(own, {self.entry}, speed_level=2)))

    @cached_property
    def _shared(self) -> set[str]:
        return {function.name for function in defined_with(self._module, ROUTINE)}

    @cached_property
    def routines(self) -> ir.Module:
        """The code for the checker to rewrite: the primitives, and the routines that no other kernel has checked."""
        done = {name for name in self._shared if machine_code.known(name + REWRITTEN)}
        others = without_bodies(self._text, lambda name: name in done)
        return ir.Module(str(cleaned(others, self.opaque, speed_level=1)))

    def fresh(self) -> str:
        return f"%emu.{next(self._names)}"

    def field(self, name: str) -> str:
        """The instruction that gives the address of a field of the core."""
        return f"getelementptr i64, ptr {ir.CORE}, i64 {self._core.fields.index(name)}"

    def call(self, routine: Any, *operands: int | str) -> str:
        """The line that calls `routine(core, *operands)`, all of them int64. Its name, the result's, comes first.

        If the routine faults, the kernel ends there.
        """
        signature = (self._core, *[types.int64] * len(operands))
        routine.compile(signature)
        compiled = routine.overloads[signature]
        self._thunks[name := compiled.fndesc.llvm_func_name] = compiled.library, len(operands)
        return f'{self.fresh()} = call i64 @"emu.call.{name}"(ptr {ir.CORE}{"".join(f", i64 {o}" for o in operands)})'

    def link(self) -> tuple[llvm.ModuleRef, MachineCode]:
        """One module again, which shows the process nothing but the entry, and the routines that it calls."""
        module, is_checked = self._finished(self.kernel), "routines" in vars(self)
        routines = self._finished(self.routines) if is_checked else self._module
        for function in routines.functions:
            if function.name == self.entry:
                function.name += ".uncounted"
            if not function.is_declaration and function.linkage != llvm.Linkage.internal:
                function.linkage = "linkonce_odr"
        module.link_in(routines)
        for function in module.functions:
            if is_checked and function.name in self._shared:
                function.name += REWRITTEN
        for library, _ in self._thunks.values():
            module.link_in(library._get_module_for_linking(), preserve=True)
        while bodies := list(filter(None, [marks.body_of(each) for each in module.functions if each.is_declaration])):
            for text, library in bodies:
                module.link_in(parsed_beside(module, text))
                module.link_in(library._get_module_for_linking(), preserve=True)
        for text in (*self.bodies, marks.BODIES):
            module.link_in(parsed_beside(module, text))
        return split_off(module, self.entry)

    def _finished(self, module: ir.Module) -> llvm.ModuleRef:
        for function in module.functions:
            if function.name == self.entry:
                self._open(function)
            elif ir.CORE in str(function):
                function.prologue.insert(0, f"{ir.CORE} = call ptr @PyThread_tss_get(ptr @{CORE_KEY})")
        module.append(f"@{CORE_KEY} = external global i8")
        module.declare("ptr", "PyThread_tss_get", "ptr")
        module.declare("void", "_longjmp", "ptr, i32")
        module.append(self._leave_if())
        for name, (_, count) in self._thunks.items():
            if not any(function.name == name for function in module.functions):
                module.declare("i32", name, "ptr, ptr, ptr" + ", i64" * count)
            module.append(_thunk(name, "".join(f", i64 %a{index}" for index in range(count))))
        return llvm.parse_assembly(str(module))

    def _leave_if(self) -> str:
        return f"""
            define internal void @{LEAVE_IF}(ptr {ir.CORE}, i1 %stop) alwaysinline {{
              br i1 %stop, label %leave, label %done
            leave:
              %field = {self.field("_escape")}
              %escape = load ptr, ptr %field
              call void @_longjmp(ptr %escape, i32 1) noreturn
              unreachable
            done:
              ret void
            }}"""

    def _open(self, entry: ir.Function) -> None:
        """Puts a function around the entry, to which a fault can jump. `setjmp` would hinder the kernel's own."""
        entry.prologue.insert(0, f"{ir.CORE} = getelementptr i8, ptr {entry.parameters[2]}, i64 0")
        entry.header = re.sub(rf"@{ir.NAME}\(", "@emu.kernel(", entry.header, count=1)
        entry.module.declare("i32", "PyThread_tss_set", "ptr, ptr")
        entry.module.declare("i32", "_setjmp", "ptr")
        entry.module.append(f"""
            define i32 @"{self.entry}"(ptr %result, ptr %raised, ptr {ir.CORE}, ptr %block) {{
              %escape = alloca [{_JUMP_BYTES} x i8], align 16
              %field = {self.field("_escape")}
              store ptr %escape, ptr %field
              %kept = call i32 @PyThread_tss_set(ptr @{CORE_KEY}, ptr {ir.CORE})
              %jumped = call i32 @_setjmp(ptr %escape) returns_twice
              %failed = icmp ne i32 %jumped, 0
              br i1 %failed, label %left, label %run
            run:
              %status = call i32 @emu.kernel(ptr %result, ptr %raised, ptr {ir.CORE}, ptr %block) noinline
              ret i32 %status
            left:
              ret i32 -1
            }}""")


def call_or_leave(symbol: str, operands: str) -> str:
    """The lines that call a routine with the core and `operands`, and give `%value`. If it faults, the kernel ends."""
    return f"""
        %result = alloca i64
        %raised = alloca ptr
        %status = call i32 @"{symbol}"(ptr %result, ptr %raised, ptr {ir.CORE}{operands})
        %failed = icmp sgt i32 %status, 0
        call void @{LEAVE_IF}(ptr {ir.CORE}, i1 %failed)
        %value = load i64, ptr %result"""


def _thunk(name: str, operands: str) -> str:
    return f"""
        define internal i64 @"emu.call.{name}"(ptr {ir.CORE}{operands}) alwaysinline {{
          {call_or_leave(name, operands)}
          ret i64 %value
        }}"""


def is_symbol_of(routine: Any, name: str) -> bool:
    """Whether that is the name of one of the routine's compiled forms."""
    function = routine.py_func
    return name.startswith(f"_Z{itanium_mangler.mangle_identifier(f'{function.__module__}.{function.__name__}')[:-1]}B")


def parsed_beside(other: llvm.ModuleRef, text: str) -> llvm.ModuleRef:
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = other.triple, other.data_layout
    return module


@cache
def _generic_machine() -> llvm.TargetMachine:
    return llvm.Target.from_default_triple().create_target_machine(cpu="", features="")


def cleaned(module: llvm.ModuleRef, kept: set[str], speed_level: int, closed_loops: bool = False) -> llvm.ModuleRef:
    """Inlined and simplified, but neither vectorised nor unrolled."""
    keep_only(module, kept, "internal")
    for function in module.functions:
        if (
            not function.is_declaration
            and function.name not in kept
            and b"noinline" not in b" ".join(function.attributes)
        ):
            function.add_function_attribute("alwaysinline")
    options = llvm.create_pipeline_tuning_options(speed_level=speed_level)
    options.loop_vectorization = options.slp_vectorization = options.loop_interleaving = options.loop_unrolling = False
    builder = llvm.create_pass_builder(_generic_machine(), options)
    passes = builder.getModulePassManager()
    passes.add_refprune_pass()
    passes.add_loop_simplify_pass()
    if closed_loops:
        passes.add_lcssa_pass()
        passes.add_instruction_namer_pass()  # numbered values would have to stay in order as code is added
    passes.run(module, builder)
    return module
