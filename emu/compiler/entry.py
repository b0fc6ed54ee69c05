"""A kernel's entry: the one function that the launcher calls, and how it is called."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator
from typing import Any

import llvmlite.binding
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

from emu.compiler.cache import describe
from emu.compiler.decorators import Misuse, compiled
from emu.compiler.structs import StructType

WORD_BYTES = 8
"""A scalar takes whole words of the block, and a struct one for each field."""
_ENTRY = (types.voidptr, types.voidptr)

CORE_KEY = "ft_emu_core_key"
"""Under this key each thread keeps its running core, since the JIT has no thread-local globals."""
ctypes.pythonapi.PyThread_tss_alloc.restype = ctypes.c_void_p
_key = ctypes.c_void_p(ctypes.pythonapi.PyThread_tss_alloc())
ctypes.pythonapi.PyThread_tss_create(_key)
llvmlite.binding.add_symbol(CORE_KEY, _key.value)


class BlockType(types.Type):
    """A pointer to arguments of known types."""

    def __init__(self, kinds: tuple[Any, ...]) -> None:
        self.kinds = kinds
        super().__init__(f"Block[{', '.join(map(describe, kinds))}]")


register_model(BlockType)(models.OpaqueModel)


def _unpack(context: Any, builder: Any, block: Any, kinds: Any) -> list[Any]:
    offset = 0

    def values(kinds: Any) -> Iterator[Any]:
        nonlocal offset
        for kind in kinds:
            pointer = cgutils.gep(builder, block, offset)
            if isinstance(kind, types.BaseTuple):
                yield context.make_tuple(builder, kind, list(values(kind)))
            elif isinstance(kind, StructType):
                offset += WORD_BYTES * len(kind.fields)
                yield builder.bitcast(pointer, context.get_value_type(kind))
            elif kind == types.none:
                yield context.get_dummy_value()
            else:
                offset += max(WORD_BYTES, context.get_abi_sizeof(context.get_data_type(kind)))
                pointer = builder.bitcast(pointer, context.get_data_type(kind).as_pointer())
                yield context.unpack_value(builder, kind, pointer, align=1)

    return list(values(kinds))


def entry_function(name: str, dispatcher: Callable[[], Any], kinds: tuple[Any, ...]) -> Callable[..., None]:
    """`dispatcher` gives the kernel's dispatcher. An entry that is in the cache never asks for it."""

    @intrinsic
    def call_kernel(typingctx: Any, core: Any, block: Any) -> Any:
        kernel = types.Dispatcher(dispatcher())
        call = kernel.get_call_type(typingctx, (core, *kinds), {})
        if call.return_type != types.none:
            raise Misuse("A kernel returns nothing. Store its results to a tensor.")

        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return context.get_function(kernel, call)(builder, [args[0], *_unpack(context, builder, args[1], kinds)])

        return types.none(core, block), lower

    def entry(core: Any, block: Any) -> None:
        call_kernel(core, block)

    entry.__qualname__ = name
    return entry


@intrinsic
def try_entry(typingctx: Any, entry: Any, core: Any, block: Any) -> Any:
    """An exception that crossed `prange` could vanish, so it is returned: the address of Numba's record of it."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = [builder.inttoptr(address, cgutils.voidptr_t) for address in args[1:]]
        function = builder.inttoptr(args[0], context.call_conv.get_function_type(types.none, _ENTRY).as_pointer())
        status, _ = context.call_conv.call_function(builder, function, types.none, _ENTRY, pointers)
        raised = builder.select(
            status.is_user_exc, builder.ptrtoint(status.excinfoptr, cgutils.intp_t), args[0].type(-1)
        )
        return builder.select(status.is_error, raised, args[0].type(0))

    return types.int64(types.int64, types.int64, types.int64), lower


@intrinsic
def _raise_record(typingctx: Any, record: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        slot = context.call_conv._get_excinfo_argument(builder.function)
        builder.store(builder.inttoptr(args[0], slot.type.pointee), slot)
        with builder.if_then(cgutils.true_bit):
            builder.ret(builder.function.function_type.return_type(1))  # Numba's code for a user's exception
        return context.get_dummy_value()

    return types.none(types.int64), lower


@compiled
def _raise_again(record: int) -> None:
    _raise_record(record)


def exception_of(record: int) -> Exception:
    try:
        if record > 0:
            _raise_again(record)
    except Exception as error:
        return error
    return RuntimeError("an error inside Python code that the kernel called")
