"""Numba's pipeline with two passes more: one links a kernel to its helpers, one adds source lines and checks."""

from __future__ import annotations

from collections.abc import Iterator
from types import ModuleType
from typing import Any

from numba.core import compiler, ir, ir_utils, types
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import IRProcessing

from emu.check.instrument import Call, Checks, core_method
from emu.check.shadow import watched
from emu.compiler.decorators import inlined
from emu.compiler.deferred import Deferred
from emu.core.state import State
from emu.log import sites
from emu.runtime.kernel import as_kernel


@inlined
def _mark(core: State, site: int) -> None:
    core._site = site


@inlined
def _mark_watched(site: int) -> None:
    watched()._site = site


class _Pass(FunctionPass):
    def __init__(self) -> None:
        super().__init__()


@register_pass(mutates_CFG=False, analysis_only=False)
class LinkHelpers(_Pass):
    """Points each reference to a helper at its variant of the same kind, checked or not."""

    _name = "emu_link_helpers"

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
                elif helper := as_kernel(found):
                    statement.value = ir.Global(helper.name, helper.variant(state.checked), statement.loc)
        state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
        return True


@register_pass(mutates_CFG=False, analysis_only=False)
class Instrument(_Pass):
    """Tells the core which line each call comes from and, in a checked kernel, surrounds each access with checks."""

    _name = "emu_instrument"

    def run_pass(self, state: Any) -> bool:
        function = state.func_ir
        function._definitions = ir_utils.build_definitions(function.blocks)
        checks = Checks(function, state.typemap)
        for block in function.blocks.values():
            body = []
            for statement in block.body:
                site = sites.encode(statement.loc.filename, statement.loc.line or 0)
                before: list[Call] = []
                after: list[Call] = []
                calls_core = core_method(statement, state.typemap)
                if state.checked:
                    before, after = list(checks.before(statement)), list(checks.after(statement))
                    if before or calls_core:
                        before.insert(0, (_mark_watched, site))
                elif calls_core:
                    method = ir_utils.guard(ir_utils.get_definition, function, statement.value.func)
                    if method is not None and method.op == "getattr":
                        before = [(_mark, method.value, site)]
                body += [new for call in before for new in _emit(state, block, statement.loc, call)]
                body += [statement, *(new for call in after for new in _emit(state, block, statement.loc, call))]
            block.body = body
        function._definitions = ir_utils.build_definitions(function.blocks)
        return True


def _emit(state: Any, block: ir.Block, loc: ir.Loc, call: Call) -> Iterator[ir.Assign]:
    """The typed statements of one call."""

    def assign(value: Any, kind: Any) -> ir.Assign:
        variable = ir.Var(block.scope, ir_utils.mk_unique_var("$emu"), loc)
        state.typemap[variable.name] = kind
        return ir.Assign(value, variable, loc)

    function, *given = call
    kind = state.typingctx.resolve_value_type(function)
    yield (callee := assign(ir.Global("emu", function, loc), kind))
    args = []
    for value in given:
        if not isinstance(value, ir.Var):
            yield (constant := assign(ir.Const(value, loc), types.int64))
            value = constant.target
        args.append(value)
    signature = state.typingctx.resolve_function_type(kind, [state.typemap[arg.name] for arg in args], {})
    expr = ir.Expr.call(callee.target, args, (), loc)
    state.calltypes[expr] = signature
    yield assign(expr, signature.return_type)


class Pipeline(Deferred):
    checked = False

    def define_pipelines(self) -> list[Any]:
        self.state.checked = self.checked
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(LinkHelpers, IRProcessing)
        passes.add_pass_after(Instrument, NopythonRewrites)
        passes.finalize()
        return [passes]


class CheckedPipeline(Pipeline):
    checked = True
