"""Numba's pipeline for a kernel or a helper: it links helpers, keeps source lines, and marks each index."""

from __future__ import annotations

import os
from collections.abc import Callable
from types import ModuleType
from typing import Any, ClassVar

from llvmlite import ir as llvm_ir
from numba.core import cgutils, compiler, config, debuginfo, ir, ir_utils, lowering, targetconfig, types
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.typed_passes import NativeLowering
from numba.core.untyped_passes import IRProcessing
from numba.cpython import slicing
from numba.extending import register_jitable
from numba.np import arrayobj

from emu.compiler import marks
from emu.compiler.libraries import Wide, replaced

_numbas_boundscheck, _numbas_wrap = cgutils.do_boundscheck, slicing.fix_index
_numbas_fit_shape = register_jitable(arrayobj.normalize_reshape_value)


def _fit_shape(size: int, shape: Any) -> None:
    """Numba's `reshape` mixes an unsigned size with signed extents, so it would count as arithmetic in fp64."""
    _numbas_fit_shape(types.intp(size), shape)


@register_pass(mutates_CFG=False, analysis_only=False)
class LinkHelpers(FunctionPass):
    """Points each reference to a helper at its dispatcher."""

    _name = "emu_link_helpers"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        constants: dict[str, Any] = {}
        for block in state.func_ir.blocks.values():
            for statement in block.find_insts(ir.Assign):
                value = statement.value
                if isinstance(value, ir.Global | ir.FreeVar):
                    found = value.value
                elif isinstance(value, ir.Expr) and value.op == "getattr" and value.value.name in constants:
                    found = getattr(constants[value.value.name], value.attr, None)
                else:
                    continue
                if isinstance(found, ModuleType):
                    constants[statement.target.name] = found
                elif helper := state.dispatcher_of(found):
                    statement.value = ir.Global(helper.__name__, helper, statement.loc)
        state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
        return True


class _Lines(debuginfo.DummyDIBuilder):
    """The least debug information that carries lines through LLVM. Numba's own describes every variable too."""

    def __init__(self, module: llvm_ir.Module, path: str) -> None:
        self._module, self.muted = module, False
        # LLVM would shorten the path by a directory, which a name such as `<stdin>` lacks.
        self._file = module.add_debug_info(
            "DIFile", {"filename": os.fsencode(path).decode(errors="replace"), "directory": ""}
        )

    def mark_subprogram(self, function: Any, qualname: str, argnames: Any, argtypes: Any, line: int) -> None:
        module = self._module
        about = {"language": llvm_ir.DIToken("DW_LANG_C"), "emissionKind": llvm_ir.DIToken("NoDebug")}
        unit = module.add_debug_info("DICompileUnit", about | {"file": self._file}, is_distinct=True)
        kind = module.add_debug_info("DISubroutineType", {"types": module.add_metadata([])})
        fields = {"name": "kernel", "file": self._file, "type": kind, "unit": unit, "isDefinition": True}
        self._scope = module.add_debug_info("DISubprogram", fields, is_distinct=True)
        function.set_metadata("dbg", self._scope)
        module.add_named_metadata("llvm.dbg.cu", unit)
        if "llvm.module.flags" not in module.namedmetadata:  # a generator is several functions
            version = [cgutils.int32_t(2), "Debug Info Version", cgutils.int32_t(3)]
            module.add_named_metadata("llvm.module.flags", version)

    def mark_location(self, builder: Any, line: int) -> None:
        if not self.muted:
            builder.debug_metadata = self._module.add_debug_info(
                "DILocation", {"line": line or 0, "scope": self._scope}
            )


class _Lower(lowering.Lower):
    context: Any

    def init(self) -> None:
        super().init()
        self.debuginfo = _Lines(self.module, self.func_ir.loc.filename)
        self.context = self.context.subtarget(_boundscheck=True)

    def lower(self) -> None:
        with (
            replaced(cgutils, "do_boundscheck", self._mark_index),
            replaced(slicing, "fix_index", self._wrap),
            replaced(arrayobj, "normalize_reshape_value", _fit_shape),
        ):
            super().lower()

    def lower_inst(self, inst: Any) -> None:
        self.debuginfo.muted = inst.loc.filename != self.func_ir.loc.filename  # Numba has inlined code of its own
        if not self._assigns_view_to_itself(inst):
            super().lower_inst(inst)

    def _assigns_view_to_itself(self, inst: Any) -> bool:
        """Python ends `a[i] *= x` by assigning the view `a[i]` to `a[i]`, which Numba would copy twice."""
        if not isinstance(inst, ir.SetItem | ir.StaticSetItem) or not isinstance(
            self.typeof(inst.value.name), types.Array
        ):
            return False
        made = ir_utils.build_definitions(self.func_ir.blocks)
        result = made[inst.value.name][0]
        if len(made[inst.value.name]) > 1 or getattr(result, "op", None) != "inplace_binop":
            return False
        taken, index = made[result.lhs.name][0], inst.index if isinstance(inst, ir.SetItem) else inst.index_var
        if getattr(taken, "op", None) not in ("getitem", "static_getitem") or index is None:
            return False
        kind, taken_index = self.typeof(index.name), taken.index if taken.op == "getitem" else taken.index_var
        parts = kind.types if isinstance(kind, types.BaseTuple) else [kind]
        is_view = all(isinstance(each, types.Integer | types.SliceType | types.EllipsisType) for each in parts)
        is_array = isinstance(self.typeof(inst.target.name), types.Array)
        return is_view and is_array and (taken.value, taken_index) == (inst.target, index) and taken.loc == inst.loc

    def lower_getitem(self, resty: Any, expr: Any, value: Any, index: Any, signature: Any) -> Any:
        self._mark_flat(value, index)
        return super().lower_getitem(resty, expr, value, index, signature)

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> Any:
        self._mark_flat(target, index)
        return super().lower_setitem(target, index, value, signature)

    def _mark_flat(self, flat: Any, index: Any) -> None:
        """Numba has no bounds check for `array.flat[index]`."""
        if isinstance(kind := self.typeof(flat.name), types.NumpyFlatType):
            size = self.context.get_function(len, types.intp(kind))(self.builder, [self.loadvar(flat.name)])
            position = self.context.cast(self.builder, self.loadvar(index.name), self.typeof(index.name), types.intp)
            self._mark_index(self.context, self.builder, position, size)

    def _wrap(self, builder: Any, index: Any, extent: Any) -> Any:
        if builder.module is not self.module or index.type != cgutils.intp_t:
            return _numbas_wrap(builder, index, extent)
        return marks.call(builder, marks.WRAP, cgutils.intp_t, marks.PURE, index, extent)

    def _mark_index(self, context: Any, builder: Any, index: Any, extent: Any, axis: Any = None) -> None:
        """The mark is in checked and unchecked kernels alike, so that both are cleaned up into the same counts."""
        if builder.module is self.module:
            marks.call(
                builder, marks.INDEX, llvm_ir.VoidType(), marks.ORDERED, builder.sext(index, extent.type), extent
            )
        if config.BOUNDSCHECK or targetconfig.ConfigStack().top().boundscheck:
            _numbas_boundscheck(context, builder, index, extent, axis)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):
    _name = "emu_lowering"
    lowering_class = _Lower


class KernelPipeline(Wide):
    dispatcher_of: ClassVar[Callable[[Any], Any]]
    """The dispatcher to call for a value that is a helper, or None."""

    def define_pipelines(self) -> list[Any]:
        self.state.dispatcher_of = type(self).dispatcher_of
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(LinkHelpers, IRProcessing)
        passes.passes = [(_Lowering if step is NativeLowering else step, about) for step, about in passes.passes]
        passes.finalize()
        return [passes]
