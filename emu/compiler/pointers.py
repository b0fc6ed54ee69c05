"""Host addresses: arrays over raw memory, memcpy and realloc."""

from __future__ import annotations

import ctypes
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.np import numpy_support
from numpy.typing import NDArray

from emu.compiler.decorators import Misuse, inlined, twin_of

HALF = numpy_support.from_dtype(np.dtype([("fp16_bits", np.uint16)], align=True))
"""What compiled code sees of fp16, which Numba lacks. It is a record, so that arithmetic on it does not compile."""

wide: Callable[[Any], int] = np.int64  # type: ignore[assignment]
"""Numba's `int` keeps a narrow or unsigned type as it is."""

BUFFER_TAG = "emu_buffer"
"""The metadata on the load of each address in `views`. It holds the array's index."""
HAS_GAPS = (
    "is a view with gaps, such as a column, and a DMA or a vector primitive needs a contiguous buffer. "
    "Pass whole rows, or copy it into a buffer of its own."
)
"""The words of that fault, which follow the operand's name. `flat` knows no name."""
_UNNAMED_HAS_GAPS = f"an operand {HAS_GAPS}"

_ADDRESS_SPACE = memoryview((ctypes.c_char * 2**62).from_address(1))
"""All of the host's memory as one buffer. It starts at 1, since NumPy takes a buffer at 0 for none."""

_realloc = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)(("PyMem_RawRealloc", ctypes.pythonapi))
_free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyMem_RawFree", ctypes.pythonapi))


def element_type(dtype: np.dtype[Any]) -> Any:
    return HALF if dtype == np.float16 else numpy_support.from_dtype(dtype)


def _named_type(dtype: Any) -> Any:
    if not isinstance(dtype, types.DTypeSpec):
        raise Misuse("A dtype must be a NumPy type such as np.float32, or a tensor's .dtype.")
    return HALF if dtype.dtype == types.float16 else dtype.dtype


def _extent_types(shape: Any) -> list[Any]:
    kinds = list(shape) if isinstance(shape, types.BaseTuple) else [shape]
    if not kinds or not all(isinstance(kind, types.Integer) for kind in kinds):
        raise Misuse("A buffer's size must be an integer or a tuple of integers.")
    return kinds


def _extents(context: Any, builder: Any, shape: Any, value: Any) -> list[Any]:
    values = cgutils.unpack_tuple(builder, value) if isinstance(shape, types.BaseTuple) else [value]
    return [context.cast(builder, *pair, types.intp) for pair in zip(values, _extent_types(shape), strict=True)]


def _build_array(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any]) -> Any:
    """A C-ordered array that owns nothing, so that no reference is counted for it or its slices."""
    array = context.make_array(kind)(context, builder)
    strides = [context.get_constant(types.intp, context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    itemsize = strides[0]
    for extent in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], extent))
    pointer = builder.inttoptr(data, array.data.type)
    context.populate_array(array, data=pointer, shape=shape, strides=strides, itemsize=itemsize, meminfo=None)
    return array._getvalue()


class WrappingBuffer(np.ndarray[Any, Any]):
    """A buffer of integers with the JIT off. It stores as compiled code does a number for which NumPy would raise."""

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(value, int | np.integer):
            value = np.uint64(int(value) % 2**64).astype(self.dtype)
        elif isinstance(value, float | np.floating):
            bounds = np.iinfo(self.dtype)
            value = int(min(max(float(value), bounds.min), bounds.max)) if value == value else 0
        super().__setitem__(index, value)

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return result[()] if return_scalar else result


def as_stored(array: NDArray[Any]) -> NDArray[Any]:
    """The checker's own class of buffer is left as it is."""
    return array.view(WrappingBuffer) if type(array) is np.ndarray and array.dtype.kind in "iu" else array


def plain_view(address: int, shape: Any, dtype: Any) -> NDArray[Any]:
    return as_stored(np.ndarray(shape, dtype, _ADDRESS_SPACE, max(int(address) - 1, 0)))


@twin_of(plain_view)
def view(typingctx: Any, address: Any, shape: Any, dtype: Any) -> Any:
    kind = types.Array(_named_type(dtype), len(_extent_types(shape)), "C")

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _build_array(context, builder, kind, args[0], _extents(context, builder, shape, args[1]))

    return kind(types.int64, shape, dtype), lower


def plain_views(holder: Any, address: int) -> tuple[NDArray[Any], ...]:
    """Arrays of the kinds in `holder.views`, which must not overlap.

    From `address` on lie each one's address and extents.
    """
    words = iter(plain_view(address, sum(1 + rank for _, rank in holder.views), np.int64).tolist())
    return tuple(plain_view(next(words), [next(words) for _ in range(rank)], dtype) for dtype, rank in holder.views)


@twin_of(plain_views)
def views(typingctx: Any, holder: Any, address: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        table = builder.inttoptr(args[1], cgutils.intp_t.as_pointer())
        words = (builder.load(cgutils.gep(builder, table, index)) for index in itertools.count())
        arrays = []
        for index, kind in enumerate(holder.views):
            data = next(words)
            data.set_metadata(BUFFER_TAG, builder.module.add_metadata([cgutils.int32_t(index)]))
            arrays.append(_build_array(context, builder, kind, data, [next(words) for _ in range(kind.ndim)]))
        return context.make_tuple(builder, signature.return_type, arrays)

    return types.Tuple(holder.views)(holder, types.int64), lower


@twin_of(lambda rows, columns: np.empty((rows, columns), np.int64))
def stack_words(typingctx: Any, rows: Any, columns: Any) -> Any:
    """An int64 array of a constant shape, which lasts until the function returns."""
    if not isinstance(rows, types.IntegerLiteral):
        return None
    kind, shape = types.Array(types.int64, 2, "C"), (rows.literal_value, columns.literal_value)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = cgutils.alloca_once(builder, cgutils.intp_t, math.prod(shape))
        address = builder.ptrtoint(words, cgutils.intp_t)
        return _build_array(context, builder, kind, address, list(map(cgutils.intp_t, shape)))

    return kind(rows, columns), lower


def plain_measure(shape: Any, dtype: Any) -> tuple[float, int]:
    """An array's bytes, as a float so that they cannot wrap, and its least extent."""
    extents = np.atleast_1d(shape).tolist()
    return float(math.prod(extents) * np.dtype(dtype).itemsize), min(extents)


@twin_of(plain_measure)
def measure(typingctx: Any, shape: Any, dtype: Any) -> Any:
    element, _ = _named_type(dtype), _extent_types(shape)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        extents = _extents(context, builder, shape, args[0])
        nbytes, least = ir.DoubleType()(context.get_abi_sizeof(context.get_data_type(element))), extents[0]
        for extent in extents:
            nbytes = builder.fmul(nbytes, builder.sitofp(extent, nbytes.type))
            least = builder.select(builder.icmp_signed("<", extent, least), extent, least)
        return context.make_tuple(builder, signature.return_type, [nbytes, least])

    return types.Tuple([types.float64, types.int64])(shape, dtype), lower


def host_address(array: NDArray[Any]) -> int:
    """A quicker `array.ctypes.data`, for what is known to be an array: NumPy's ABI puts that pointer first in it."""
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value


def plain_address_of(array: NDArray[Any]) -> int:
    return array.ctypes.data


@twin_of(plain_address_of)
def address_of(typingctx: Any, array: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(context.make_array(array)(context, builder, args[0]).data, cgutils.intp_t)

    return types.int64(array), lower


@inlined
def end_of(array: Any) -> int:
    return address_of(array) + array.size * array.itemsize


def plain_flat(operand: Any) -> Any:
    """A contiguous array as one dimension; a scalar as it is."""
    if not isinstance(operand, np.ndarray):
        return operand
    _require_contiguous(operand)
    return operand.reshape(-1)


def _require_contiguous(array: Any) -> None:
    if not array.flags.c_contiguous:
        raise ValueError(_UNNAMED_HAS_GAPS)


@twin_of(plain_flat)
def flat(typingctx: Any, operand: Any) -> Any:
    if isinstance(operand, types.Number | types.Boolean) or operand == HALF:
        return operand(operand), lambda context, builder, signature, args: args[0]
    if not isinstance(operand, types.Array):
        raise Misuse(
            f"Expected an L2 buffer from core.alloc, not {operand}. DDR is reached by core.load and core.store."
        )
    kind = types.Array(operand.dtype, 1, "C", readonly=not operand.mutable)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if operand.layout != "C":
            context.compile_internal(builder, _require_contiguous, types.none(operand), args)
        array = context.make_array(operand)(context, builder, args[0])
        return _build_array(context, builder, kind, builder.ptrtoint(array.data, cgutils.intp_t), [array.nitems])

    return kind(operand), lower


@twin_of(lambda number: 0 if number is None else number.__index__())
def integer_or_zero(typingctx: Any, number: Any) -> Any:
    optional = types.Optional(types.int64)
    if not isinstance(getattr(number, "type", number), types.Integer | types.NoneType):
        raise Misuse(f"A ticket must be an integer, not {number}.")

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        given = context.make_helper(builder, optional, args[0])
        return builder.select(cgutils.as_bool_bit(builder, given.valid), given.data, given.data.type(0))

    return types.int64(optional), lower


def plain_copy_bytes(target: int, source: int, nbytes: int) -> None:
    ctypes.memmove(int(target), int(source), int(nbytes))


@twin_of(plain_copy_bytes)
def copy_bytes(typingctx: Any, target: Any, source: Any, nbytes: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = [builder.inttoptr(address, cgutils.voidptr_t) for address in args[:2]]
        cgutils.raw_memcpy(builder, *pointers, args[2], 1)
        return context.get_dummy_value()

    return types.none(types.int64, types.int64, types.int64), lower


def plain_reallocate(address: int, nbytes: int) -> int:
    """Gives the block's new address, or 0 if the host is out of memory. `release` frees the block."""
    return _realloc(int(address), int(nbytes)) or 0


@twin_of(plain_reallocate)
def reallocate(typingctx: Any, address: Any, nbytes: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(cgutils.voidptr_t, [cgutils.voidptr_t, cgutils.intp_t])
        function = cgutils.get_or_insert_function(builder.module, kind, "PyMem_RawRealloc")
        block = builder.call(function, [builder.inttoptr(args[0], cgutils.voidptr_t), args[1]])
        return builder.ptrtoint(block, cgutils.intp_t)

    return types.int64(types.int64, types.int64), lower


def plain_release(address: int) -> None:
    _free(int(address))


@twin_of(plain_release)
def release(typingctx: Any, address: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
        function = cgutils.get_or_insert_function(builder.module, kind, "PyMem_RawFree")
        builder.call(function, [builder.inttoptr(args[0], cgutils.voidptr_t)])
        return context.get_dummy_value()

    return types.none(types.int64), lower
