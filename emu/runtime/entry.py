"""A kernel's entry: the one function that the launcher calls, which unpacks the block of arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

from emu.compiler.cache import describe
from emu.compiler.decorators import Misuse
from emu.core.tensor import Tensor, TensorType

WORD_BYTES = 8
"""A scalar takes whole words of the block, and a tensor one for each field."""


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
            elif isinstance(kind, TensorType):
                offset += WORD_BYTES * len(Tensor.FIELDS)
                yield builder.bitcast(pointer, context.get_value_type(kind))
            elif kind == types.none:
                yield context.get_dummy_value()
            else:
                offset += max(WORD_BYTES, context.get_abi_sizeof(context.get_data_type(kind)))
                pointer = builder.bitcast(pointer, context.get_data_type(kind).as_pointer())
                yield context.unpack_value(builder, kind, pointer, align=1)

    return list(values(kinds))


def entry_function(name: str, variant: Callable[[], Any], kinds: tuple[Any, ...]) -> Callable[..., None]:
    """`variant` gives the kernel's dispatcher. An entry that is in the cache never asks for it."""

    @intrinsic
    def call_kernel(typingctx: Any, core: Any, block: Any) -> Any:
        kernel = types.Dispatcher(variant())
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
