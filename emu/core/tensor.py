"""A kernel's handle on a tensor: a size and a dtype, but no elements."""

from __future__ import annotations

import operator
from typing import Any, NoReturn

import numpy as np
from numba import types
from numba.extending import overload, overload_attribute, register_model

from emu.compiler.decorators import Misuse, twin_of
from emu.compiler.pointers import HALF
from emu.compiler.structs import Struct, StructModel, StructType

OPAQUE = (
    "A tensor lies outside the core and cannot be indexed. "
    "Bring a tile into L2 with core.load(buffer, tensor, start), and write it back with core.store."
)


class Tensor(Struct):
    """How a NumPy array arrives in a kernel: flat, and reached only by DMA."""

    size: int
    itemsize: int
    _host: int
    _index: int
    _region: int
    _writable: int

    def __init__(self, address: int, dtype: np.dtype[Any]) -> None:
        super().__init__(address)
        self.dtype = dtype

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, *_: Any) -> NoReturn:
        raise TypeError(OPAQUE)

    __setitem__ = __getitem__


def type_name(element: Any) -> str:
    return "float16" if element == HALF else str(element)


class TensorType(StructType):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"Tensor[{type_name(element)}]", Tensor.FIELDS)


register_model(TensorType)(StructModel)
ANY_TENSOR = TensorType(types.none)


@overload_attribute(TensorType, "dtype", strict=False)
def _dtype(tensor: TensorType) -> Any:
    return lambda tensor: _dtype_of(tensor)


@twin_of(operator.attrgetter("dtype"))
def _dtype_of(typingctx: Any, tensor: TensorType) -> Any:
    return types.DType(tensor.element)(tensor), lambda context, *_: context.get_dummy_value()


@overload(len, strict=False)
def _len(tensor: Any) -> Any:
    return (lambda tensor: tensor.size) if isinstance(tensor, TensorType) else None


def _mismatch(buffer: Any, tensor: Any) -> str:
    return (
        f"A DMA does not convert: the buffer is {buffer} and the tensor {tensor}. Allocate it with the tensor's .dtype."
    )


def plain_matching(tensor: Any, buffer: Any) -> Tensor:
    """`tensor`, if it is one and has `buffer`'s dtype. Compiled, the dtype is erased, so one routine serves all."""
    if tensor.dtype != buffer.dtype:
        raise TypeError(_mismatch(buffer.dtype, tensor.dtype))
    return tensor


@twin_of(plain_matching)
def matching(typingctx: Any, tensor: Any, buffer: Any) -> Any:
    if not (isinstance(tensor, TensorType) and isinstance(buffer, types.Array)):
        raise Misuse(
            "A DMA takes its target first: core.load(buffer, tensor, start), core.store(tensor, start, buffer)."
        )
    if tensor.element != buffer.dtype:
        raise Misuse(_mismatch(type_name(buffer.dtype), type_name(tensor.element)))
    return ANY_TENSOR(tensor, buffer), lambda context, builder, signature, args: args[0]
