"""A kernel between its front end and the host's optimiser, where it can be counted and checked.

Its own code is inlined and cleaned up in a way that does not depend on the host. What is `noinline`, which is emu's
routines and the primitives, is set aside meanwhile, so that the kernel only calls it.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

import llvmlite.binding as llvm
from numba.core import itanium_mangler, types

from emu.compiler import ir, marks
from emu.compiler.entry import CORE_KEY
from emu.compiler.structs import StructType

_LINKAGE = r"\b(?:linkonce_odr|weak_odr|internal|private|dso_local|hidden) "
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
        self.opaque = {
            f.name for f in module.functions if not f.is_declaration and b"noinline" in b" ".join(f.attributes)
        }
        """The names of the routines."""
        own = llvm.parse_assembly(ir.DEFINITION.sub(self._without_routine, str(module)))
        self.kernel = ir.Module(str(cleaned(own, {entry}, speed_level=2)))

    def _without_routine(self, definition: re.Match[str]) -> str:
        if definition[2].strip('"') not in self.opaque:
            return definition[0]
        parameters = ", ".join(ir.split(definition[3]))
        return f"declare {re.sub(_LINKAGE, '', definition[1])}@{definition[2]}({parameters})\n"

    @cached_property
    def routines(self) -> ir.Module:
        """With their own helpers inlined. Parsing them takes time, so only a checked kernel asks."""
        return ir.Module(str(cleaned(self._module, self.opaque, speed_level=1)))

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

    def link(self) -> llvm.ModuleRef:
        """One module again, which shows the process nothing but the entry."""
        module = self._finished(self.kernel)
        routines = self._finished(self.routines) if "routines" in vars(self) else self._module
        for function in routines.functions:
            if function.name == self.entry:
                function.name += ".uncounted"
            if not function.is_declaration and function.linkage != llvm.Linkage.internal:
                function.linkage = "linkonce_odr"
        module.link_in(routines)
        for library, _ in self._thunks.values():
            module.link_in(library._get_module_for_linking(), preserve=True)
        while bodies := list(filter(None, [marks.body_of(each) for each in module.functions if each.is_declaration])):
            for text, library in bodies:
                module.link_in(parsed_beside(module, text))
                module.link_in(library._get_module_for_linking(), preserve=True)
        for text in (*self.bodies, marks.BODIES):
            module.link_in(parsed_beside(module, text))
        # The optimiser may drop a hidden function's parameters. If it were only `internal`, the JIT would keep its
        # name, and bind to it the calls of later code that has its own weak copy.
        _hide(module, {self.entry}, "private")
        return module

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


Rewrite = Callable[[Program], None]


def rewritten(module: llvm.ModuleRef, entry: str, core: StructType, rewrites: Sequence[Rewrite]) -> llvm.ModuleRef:
    program = Program(module, entry, core)
    for rewrite in rewrites:
        rewrite(program)
    return program.link()


def is_symbol_of(routine: Any, name: str) -> bool:
    """Whether that is the name of one of the routine's compiled forms."""
    function = routine.py_func
    return name.startswith(f"_Z{itanium_mangler.mangle_identifier(f'{function.__module__}.{function.__name__}')[:-1]}B")


def parsed_beside(other: llvm.ModuleRef, text: str) -> llvm.ModuleRef:
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = other.triple, other.data_layout
    return module


def _hide(module: llvm.ModuleRef, kept: set[str], linkage: str) -> None:
    for function in module.functions:
        if not function.is_declaration:
            function.linkage = "external" if function.name in kept else linkage


@cache
def _generic_machine() -> llvm.TargetMachine:
    return llvm.Target.from_default_triple().create_target_machine(cpu="", features="")


def cleaned(module: llvm.ModuleRef, kept: set[str], speed_level: int, closed_loops: bool = False) -> llvm.ModuleRef:
    """Inlined and simplified, but neither vectorised nor unrolled."""
    _hide(module, kept, "internal")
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
