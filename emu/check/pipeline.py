"""Numba's pipeline with two passes more: one links a kernel to its helpers, one adds source lines and checks."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from numba.core import ir, ir_utils, types
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.typed_passes import NopythonRewrites

from emu.check.instrument import Call, Checks, core_method
from emu.check.shadow import watched
from emu.compiler.decorators import inlined
from emu.compiler.frontend import KernelPipeline
from emu.log import sites


@inlined
def _mark_watched(site: int) -> None:
    watched()._site = site


class _Pass(FunctionPass):
    def __init__(self) -> None:
        super().__init__()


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
                calls_core = core_method(statement, state.typemap)
                before, after = list(checks.before(statement)), list(checks.after(statement))
                if before or calls_core:
                    before.insert(0, (_mark_watched, site))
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


class CheckedPipeline(KernelPipeline):
    def define_pipelines(self) -> list[Any]:
        (passes,) = super().define_pipelines()
        passes.add_pass_after(Instrument, NopythonRewrites)
        passes.finalize()
        return [passes]
