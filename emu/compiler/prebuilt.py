"""Routines that are made into machine code once, and that kernels call by address instead of taking in their IR."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cached_property
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from emu.compiler.decorators import DISABLED, compiled, twin_of

_plain: list[Callable[..., Any]] = []
"""With the JIT off, an address is an index into this list."""


class Prebuilt:
    """A function of the core and of integers, which returns an integer. The checker does not see into it."""

    def __init__(self, function: Callable[..., int], core: Any) -> None:
        self._function: Any = compiled(function)
        self._signature = (core, *[types.int64] * (function.__code__.co_argcount - 1))

    @cached_property
    def address(self) -> int:
        if DISABLED:
            _plain.append(self._function)
            return len(_plain) - 1
        return self._function.address(self._signature)


@twin_of(lambda address, core, numbers: _plain[address](core, *numbers))
def call_at(typingctx: Any, address: Any, core: Any, numbers: Any) -> Any:
    kinds = (core, *[types.int64] * len(numbers))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        convention = context.call_conv
        function = builder.inttoptr(args[0], convention.get_function_type(types.int64, kinds).as_pointer())
        values = [args[1], *(builder.extract_value(args[2], index) for index in range(len(numbers)))]
        status, result = convention.call_function(builder, function, types.int64, kinds, values)
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return result

    return types.int64(types.int64, core, types.UniTuple(types.int64, len(numbers))), lower


def _plain_call(address: int, numbers: tuple[int, ...]) -> int:
    return ctypes.CFUNCTYPE(*[ctypes.c_int64] * (1 + len(numbers)))(address)(*map(int, numbers))


@twin_of(_plain_call)
def call_function_at(typingctx: Any, address: Any, numbers: Any) -> Any:
    """Calls a function of integers that has C's calling convention."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(cgutils.intp_t, [cgutils.intp_t] * len(numbers))
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), cgutils.unpack_tuple(builder, args[1]))

    return types.int64(types.int64, types.UniTuple(types.int64, len(numbers))), lower


@twin_of(bool)
def likely(typingctx: Any, condition: Any) -> Any:
    """Tells the optimiser to lay the code out for the case that it holds."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(cgutils.bool_t, [cgutils.bool_t] * 2)
        expect = cgutils.get_or_insert_function(builder.module, kind, "llvm.expect.i1")
        return builder.call(expect, [args[0], cgutils.true_bit])

    return types.boolean(types.boolean), lower
