"""A pipeline for functions that are only ever linked into others.

Numba optimises each function and makes machine code for it, and does both again in every caller. For a kernel that
calls helpers that call primitives, that is most of the compile time. Here only the outermost function pays.
"""

from __future__ import annotations

import copy
from typing import Any

import llvmlite.binding
from numba.core import codegen, compiler


class _UnoptimisedLibrary(codegen.JITCodeLibrary):
    attributes: tuple[str, ...] = ()
    _final_module: Any

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration and function.linkage == llvmlite.binding.Linkage.external:
                for attribute in self.attributes:
                    function.add_function_attribute(attribute)

    def _optimize_final_module(self) -> None:
        """Sets the code aside for callers, and leaves the JIT only the environment pointer, which Numba fills in."""
        module = self._final_module
        for function in module.functions:
            if not function.is_declaration and function.linkage == llvmlite.binding.Linkage.external:
                function.linkage = "linkonce_odr"
        self._shared_module = module
        pointers = [str(variable) for variable in module.global_variables if variable.name.startswith("_ZN08NumbaEnv")]
        self._final_module = llvmlite.binding.parse_assembly(
            "\n".join([str(self._codegen._create_empty_module(self.name)), *pointers])
        )

    def get_function(self, name: str) -> Any:
        return self._shared_module.get_function(name)

    def _finalize_dynamic_globals(self) -> None:
        names = [variable.name for variable in self._shared_module.global_variables]
        self._dynamic_globals += [name for name in names if name.startswith("numba.dynamic.globals")]


class Deferred(compiler.Compiler):
    attributes: tuple[str, ...] = ()

    def compile_extra(self, function: Any) -> Any:
        library = self.state.library = _UnoptimisedLibrary(self.state.targetctx.codegen(), function.__name__)
        library.attributes = self.attributes
        library.enable_object_caching()
        return super().compile_extra(function)


class Outlined(Deferred):
    """Inlined, a function would be optimised again at each call."""

    attributes = ("noinline",)


class DeferredLoops(compiler.Compiler):
    """For a function with a `prange`. Numba wraps the loop's body twice, and would compile it anew in each wrapper."""

    def compile_extra(self, function: Any) -> Any:
        context = self.state.targetctx
        self.state.library = context.codegen().create_library(function.__name__)
        self.state.library.enable_object_caching()
        deferring = copy.copy(context.codegen())
        deferring._library_class = _UnoptimisedLibrary
        self.state.targetctx = context.subtarget(_internal_codegen=deferring)
        return super().compile_extra(function)
