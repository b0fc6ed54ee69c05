"""While emu compiles, only the outermost function is optimised and made into machine code.

Numba would do both for each function, and again in every caller, which is most of a kernel's compile time. It would
also vectorise its own helpers for the host before the counter saw them.
"""

from __future__ import annotations

import contextlib
import gc
import inspect
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core import cgutils, codegen, compiler, lowering, targetconfig, types
from numba.core.bytecode import FunctionIdentity
from numba.core.compiler_lock import global_compiler_lock
from numba.core.ir import Assign, Var
from numba.core.registry import cpu_target
from numba.core.typing.templates import _OverloadFunctionTemplate

from emu.compiler import machine_code
from emu.compiler.cache import DiskCache
from emu.compiler.machine_code import DYNAMIC_GLOBAL, NO_CODE, MachineCode
from emu.log.sites import PACKAGE

ROUTINE = '"emu-routine"'
"""The attribute of a function that all kernels share as machine code."""
_CALLED_BY_PYTHON = ("_ZN7cpython", "__ufunc__")


class Library(codegen.JITCodeLibrary):
    outlined = False
    """Whether its function stays a call. Inlined, it would be optimised again at each one."""
    attributes: tuple[str, ...] = ()
    """LLVM's attributes for the functions that it defines."""
    finish: Callable[[llvm.ModuleRef, str], tuple[llvm.ModuleRef, MachineCode]] | None = None
    """A kernel's entry has this. From the linked module and the entry's name, it makes the module to optimise."""
    _routines = NO_CODE
    _final_module: Any

    def add_ir_module(self, module: ir.Module) -> None:
        for function in module.functions:
            if not function.is_declaration:
                set.update(function.attributes, self.attributes)  # llvmlite does not know them
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in _exported(module) if self.outlined else ():
            function.add_function_attribute("noinline")

    def _optimize_final_module(self) -> None:
        module, exported = self._final_module, _exported(self._final_module)
        if self.finish:
            self._final_module, self._routines = self.finish(module, exported[0].name)
            self._routines.load()
            self._final_module.name = self.name
        if self.finish or any(function.name.startswith(_CALLED_BY_PYTHON) for function in exported):
            super()._optimize_final_module()
            return
        # The code is set aside for callers. The JIT gets only the environment's pointer, which Numba fills in.
        for function in exported:
            function.linkage = "linkonce_odr"
        self._shared_module = module
        pointers = [str(variable) for variable in module.global_variables if variable.name.startswith("_ZN08NumbaEnv")]
        self._final_module = llvm.parse_assembly("\n".join([str(machine_code.empty_module()), *pointers]))

    def get_function(self, name: str) -> Any:
        return (self._shared_module or self._final_module).get_function(name)

    def _finalize_dynamic_globals(self) -> None:
        names = [variable.name for variable in (self._shared_module or self._final_module).global_variables]
        self._dynamic_globals += [name for name in names if name.startswith(DYNAMIC_GLOBAL)]

    def outside_symbols(self) -> frozenset[str]:
        return machine_code.outside_symbols(self._get_module_for_linking()) | self._routines.symbols

    def serialize_using_object_code(self) -> Any:
        return self._routines, super().serialize_using_object_code()

    @classmethod
    def _unserialize(cls, codegen: Any, state: Any) -> Any:
        routines, own = state
        routines.load()
        return super()._unserialize(codegen, own)


def _exported(module: llvm.ModuleRef) -> list[Any]:
    return [f for f in module.functions if not f.is_declaration and f.linkage == llvm.Linkage.external]


class Pipeline(compiler.Compiler):
    """Compiles into a `Library`, which explains these settings."""

    outlined = False
    attributes: tuple[str, ...] = ()
    finish: Any = None

    def compile_extra(self, function: Any) -> Any:
        library = self.state.library = Library(self.state.targetctx.codegen(), function.__name__)
        library.outlined, library.attributes, library.finish = self.outlined, self.attributes, self.finish
        library.enable_object_caching()
        return super().compile_extra(function)


class Routine(Pipeline):
    outlined, attributes = True, (ROUTINE,)


class Wide(Pipeline):
    """Lets loops take the host's widest vectors. LLVM avoids those, since they slow down the code around them."""

    attributes = ('"prefer-vector-width"="512"',)


@contextlib.contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


_subroutines: dict[Any, Any] = {}
_overloads: defaultdict[Any, dict[Any, Any]] = defaultdict(dict)
_unique_ids = iter(lambda: int.from_bytes(os.urandom(6)), None)
"""Numba counts from 1 in each process, but we link code that different processes have cached."""
_numbas_get_impl = _OverloadFunctionTemplate._get_impl
_numbas_get_jit_decorator = _OverloadFunctionTemplate._get_jit_decorator
_numbas_lower_assign = lowering.Lower.lower_assign


def _get_impl(template: Any, args: Any, kws: Any) -> Any:
    with replaced(template, "_impl_cache", _overloads[type(template)]):
        return _numbas_get_impl(template, args, kws)


def _get_jit_decorator(template: Any) -> Any:
    """Gives a disk cache to the implementations of emu's own overloads, such as the core's methods."""

    def decorate(options: dict[str, Any], function: Any) -> Any:
        dispatcher, code = _numbas_get_jit_decorator(template)(**options)(function), function.__code__
        if code.co_filename.startswith(PACKAGE) and not function.__closure__:
            inherited = targetconfig.ConfigStack.top_or_none()
            source = function.__module__, code.co_firstlineno, code.co_code, code.co_names
            dispatcher._cache = DiskCache(function.__name__, repr((source, options, inherited and inherited.summary())))
        return dispatcher

    return lambda **options: partial(decorate, options)


def _lower_assign(lower: Any, kind: Any, assignment: Any) -> Any:
    """Numba keeps each callee's address in the caller, which then cannot be cached. A call does not use it."""
    if isinstance(kind, types.Dispatcher) and _only_names_a_callee(assignment, lower.func_ir):
        return lower.context.get_dummy_value()
    return _numbas_lower_assign(lower, kind, assignment)


def _only_names_a_callee(assignment: Any, function: Any) -> bool:
    """Copies of the name count too. Numba makes them for a call whose arguments branch, as in `f(a if c else b)`."""
    if getattr(assignment.value, "op", "getattr") != "getattr":
        return False
    statements = [each for block in function.blocks.values() for each in block.body if each is not assignment]
    names, pending = {assignment.target.name}, [assignment.target.name]
    while pending:
        name = pending.pop()
        for statement in statements:
            uses = [each.name for each in statement.list_vars()].count(name)
            if uses and isinstance(statement, Assign) and isinstance(statement.value, Var):
                if statement.target.name not in names:
                    names.add(statement.target.name)
                    pending.append(statement.target.name)
            elif uses and (uses > 1 or _callee_of(statement) != name):
                return False
    return True


def _callee_of(statement: Any) -> str | None:
    if isinstance(statement, Assign) and getattr(statement.value, "op", None) == "call":
        return statement.value.func.name
    return None


def _is_users(template: Any) -> bool:
    functions = template._overload_func, template.key
    homes = {str(getattr(each, "__module__", "")).partition(".")[0] for each in functions if inspect.isfunction(each)}
    return not homes <= {"numba", "numpy", "emu"}


def _saturating(conversion: str) -> Callable[..., Any]:
    """LLVM leaves a float past the integer's range undefined, so a loop's vector body and its tail would differ."""

    def convert(builder: Any, value: Any, kind: Any, name: str = "") -> Any:
        symbol = f"llvm.{conversion}.sat.{kind.intrinsic_name}.{value.type.intrinsic_name}"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [value.type]), symbol), [value]
        )

    return convert


@contextlib.contextmanager
def _not_collecting() -> Iterator[None]:
    """The compiler makes millions of objects, and collecting among them takes a fifth of its time."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


def between_compilations() -> Any:
    """Held across a fork, it keeps the child from finding the compiler locked by a thread that has not come along."""
    return global_compiler_lock


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Numba's helpers are kept apart from those of the user's other code, which are optimised already."""
    context = cpu_target.target_context
    if not global_compiler_lock.is_locked():  # a user's `overload` may have frozen a global that has changed since
        for template in [each for each in _overloads if _is_users(each)]:
            del _overloads[template]
    with (
        global_compiler_lock,
        _not_collecting(),
        replaced(type(context.codegen()), "_library_class", Library),
        replaced(context, "cached_internal_func", _subroutines),
        replaced(FunctionIdentity, "_unique_ids", _unique_ids),
        replaced(_OverloadFunctionTemplate, "_get_impl", _get_impl),
        replaced(_OverloadFunctionTemplate, "_get_jit_decorator", _get_jit_decorator),
        replaced(lowering.Lower, "lower_assign", _lower_assign),
        replaced(ir.IRBuilder, "fptosi", _saturating("fptosi")),
        replaced(ir.IRBuilder, "fptoui", _saturating("fptoui")),
    ):
        yield
