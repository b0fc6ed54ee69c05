"""A kernel's handle on a tensor: a shape and a dtype, but no elements."""

from __future__ import annotations

import operator
from typing import Any, NoReturn

import numpy as np
from numba import types
from numba.extending import overload, overload_attribute, register_model

from emu.compiler.decorators import Misuse, inlined, twin_of
from emu.compiler.pointers import HALF, view
from emu.compiler.structs import Struct, StructModel, StructType, fields_as_tuple, struct_address, struct_at

OPAQUE = (
    "A tensor lies outside the core and cannot be indexed. "
    "Bring a tile into L2 with core.load(buffer, tensor, start), and write it back with core.store."
)


class Tensor(Struct):
    """How a NumPy array arrives in a kernel: its elements in row-major order, reached only by DMA.

    After the fields lie its shape, and then its strides on the host.
    """

    size: int
    itemsize: int
    ndim: int
    _host: int
    _index: int
    _region: int
    _writable: int
    _strided: int  # whether the host holds it in another order
    _swapped_bytes: int  # of each number, if the host holds it in the other byte order

    def __init__(self, address: int, dtype: Any = None) -> None:
        super().__init__(address)
        self.dtype = dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(view(extents_address(self), self.ndim, np.int64).tolist())

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, *_: Any) -> NoReturn:
        raise TypeError(OPAQUE)

    __setitem__ = __getitem__


def type_name(element: Any) -> str:
    return "float16" if element == HALF else str(element)


class TensorType(StructType):
    def __init__(self, element: Any, rank: int) -> None:
        self.element, self.rank = element, rank
        extents = (f"_{what}_{axis}" for what in ("extent", "stride") for axis in range(rank))
        super().__init__(f"Tensor[{type_name(element)}, {rank}d]", (*Tensor.FIELDS, *extents))


register_model(TensorType)(StructModel)
ANY_TENSOR = TensorType(types.none, 0)
tensor_at = struct_at(Tensor, ANY_TENSOR)
_FIELD_BYTES = 8 * len(Tensor.FIELDS)


@inlined
def extents_address(tensor: Tensor) -> int:
    return struct_address(tensor) + _FIELD_BYTES


@inlined
def host_run(extents: Any, element: int) -> tuple[int, int]:
    """Of an array with this shape and these strides: an element's offset, and how many are left on its line."""
    rank, offset = len(extents) // 2, 0
    left = extents[rank - 1] - element % extents[rank - 1] if rank else 1
    for axis in range(rank - 1, -1, -1):
        offset, element = offset + element % extents[axis] * extents[rank + axis], element // extents[axis]
    return offset, left


@overload_attribute(TensorType, "shape", strict=False)
def _shape(tensor: TensorType) -> Any:
    return lambda tensor: _shape_of(tensor)


@twin_of(operator.attrgetter("shape"))
def _shape_of(typingctx: Any, tensor: TensorType) -> Any:
    names = tensor.fields[len(Tensor.FIELDS) :][: tensor.rank]
    return types.Tuple([types.int64] * tensor.rank)(tensor), lambda context, builder, _, args: fields_as_tuple(
        context, builder, tensor, args[0], names
    )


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
