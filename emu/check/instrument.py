"""Decides which checks go around each statement of a typed kernel."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from numba.core import ir, types

from emu.check.access import READ, VIEW, WRITE, touch, touch_at
from emu.check.shadow import after_dma
from emu.check.uses import DMA_METHODS, function_uses, method_uses
from emu.core.state import CORE

Call = tuple[Any, ...]
"""A function and its arguments: variables of the kernel, or constants."""


class Checks:
    def __init__(self, function: ir.FunctionIR, typemap: dict[str, Any]) -> None:
        self._function, self._types = function, typemap

    def before(self, statement: ir.Stmt) -> Iterator[Call]:
        if isinstance(statement, ir.SetItem | ir.StaticSetItem):
            yield from self._whole(statement.value, READ)
            index = statement.index_var if isinstance(statement, ir.StaticSetItem) else statement.index
            yield from self._indexed(statement.target, index, WRITE)
        elif isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Expr):
            yield from self._expression(statement.value, self._types[statement.target.name])

    def after(self, statement: ir.Stmt) -> Iterator[Call]:
        if core_method(statement, self._types) in DMA_METHODS:
            yield after_dma, statement.target

    def _expression(self, expr: ir.Expr, result: Any) -> Iterator[Call]:
        if expr.op in ("getitem", "static_getitem"):
            index = expr.index_var if expr.op == "static_getitem" else expr.index
            is_view = isinstance(result, types.Array) and not (index and self._holds_arrays(self._types[index.name]))
            yield from self._indexed(expr.value, index, VIEW if is_view else READ)
        elif expr.op == "inplace_binop":
            yield from self._whole(expr.rhs, READ)
            yield from self._whole(expr.lhs, WRITE)
        elif expr.op == "call":
            for variable, how in self._call_uses(expr):
                yield from self._whole(variable, how)
        elif expr.op in ("getiter", "exhaust_iter"):
            if getattr(self._types[expr.value.name], "ndim", 0) == 1:  # more dimensions give views
                yield from self._whole(expr.value, READ)
        elif expr.op in ("binop", "unary", "arrayexpr"):
            for variable in expr.list_vars():
                yield from self._whole(variable, READ)

    def _call_uses(self, call: ir.Expr) -> Iterator[tuple[ir.Var, int]]:
        callee, kwargs = self._types[call.func.name], dict(call.kws)
        args = [*call.args, *filter(None, [call.vararg])]
        if isinstance(callee, types.BoundFunction):
            if (method := _definition(self._function, call.func)) is None:
                return
            if callee.this == CORE:
                yield from method_uses(method.attr, args, kwargs)
            elif isinstance(callee.this, types.Array):
                yield from function_uses(method.attr, [method.value, *args], kwargs)
        elif isinstance(callee, types.Function):  # a kernel's helpers are instrumented themselves
            yield from function_uses(callee.typing_key, args, kwargs)

    def _whole(self, variable: ir.Var, how: int) -> Iterator[Call]:
        if isinstance(self._types[variable.name], types.Array):
            yield touch, variable, how

    def _indexed(self, array: ir.Var, index: ir.Var | None, how: int) -> Iterator[Call]:
        kind = self._types[array.name]
        if isinstance(kind, types.NumpyFlatType):
            if flat := _definition(self._function, array):
                yield from self._whole(flat.value, how)
        elif isinstance(kind, types.Array):
            if index is None or isinstance(self._types[index.name], types.StringLiteral):
                yield touch, array, how
            else:
                yield from self._whole(index, READ)
                yield touch_at, array, index, how

    @staticmethod
    def _holds_arrays(index: Any) -> bool:
        parts = index if isinstance(index, types.BaseTuple) else [index]
        return any(isinstance(part, types.Array | types.List) for part in parts)


def core_method(statement: ir.Stmt, typemap: dict[str, Any]) -> str | None:
    """The name of the core's method that the statement calls, if it calls one."""
    if isinstance(statement, ir.Assign) and isinstance(call := statement.value, ir.Expr) and call.op == "call":
        callee = typemap[call.func.name]
        if isinstance(callee, types.BoundFunction) and callee.this == CORE:
            return str(callee.typing_key[1])
    return None


def _definition(function: ir.FunctionIR, variable: ir.Var) -> ir.Expr | None:
    """The `getattr` that gave the variable its value."""
    try:
        value = function.get_definition(variable)
    except KeyError:
        return None
    return value if isinstance(value, ir.Expr) and value.op == "getattr" else None
