"""The host's vector and bit instructions, through LLVM's portable types. Each has a plain twin that defines it."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numpy.typing import NDArray

from emu.compiler.decorators import Misuse, twin_of
from emu.compiler.pointers import HALF

GROUP = 32
"""The elements that one call of `nonzero_bits` tests."""
LINE_BYTES = 64


def plain_nonzero_bits(buffer: NDArray[Any], start: int, count: int) -> int:
    """Bit i tells whether `buffer[start + i]` is non-zero, for `count` elements, at most GROUP."""
    group = buffer[start : start + count]
    return sum(1 << int(i) for i in np.flatnonzero(group.view(np.uint8) if group.dtype == bool else group))


@twin_of(plain_nonzero_bits)
def nonzero_bits(typingctx: Any, buffer: Any, start: Any, count: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        itemsize = context.get_abi_sizeof(context.get_data_type(buffer.dtype))
        lane_bits = min(8 * itemsize, 64)
        lanes = ir.VectorType(ir.IntType(lane_bits), GROUP * 8 * itemsize // lane_bits)

        source = builder.gep(context.make_array(buffer)(context, builder, args[0]).data, [args[1]])
        source = builder.bitcast(source, lanes.as_pointer())
        whole = builder.icmp_signed("==", args[2], args[2].type(GROUP))
        padded = cgutils.alloca_once(builder, lanes)
        with cgutils.if_unlikely(builder, builder.not_(whole)):
            builder.store(lanes(None), padded)
            cgutils.raw_memcpy(builder, padded, source, args[2], itemsize)
        values = builder.load(builder.select(whole, source, padded), align=1)

        # A float is zero when all but its sign bit are: no float compare, so no trouble with NaN or subnormals.
        values = builder.and_(values, lanes([_magnitude_mask(buffer.dtype, lane_bits)] * lanes.count))
        if lanes.count > GROUP:
            indices = ir.VectorType(ir.IntType(32), GROUP)
            parts = [builder.shuffle_vector(values, values, indices(list(range(p, 2 * GROUP, 2)))) for p in (0, 1)]
            values = builder.or_(*parts)
        bits = builder.bitcast(builder.icmp_unsigned("!=", values, values.type(None)), ir.IntType(GROUP))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(buffer, types.int64, types.int64), lower


def _magnitude_mask(element: Any, lane_bits: int) -> int:
    if element == types.complex64:
        return 0x7FFFFFFF_7FFFFFFF
    signed_zero = element == HALF or isinstance(element, types.Float | types.Complex)
    return (1 << (lane_bits - 1)) - 1 if signed_zero else -1


def plain_stream_bytes(target: int, source: int, nbytes: int) -> None:
    """Copies whole lines to an aligned target, past the host's caches. `fence` must follow before another reads it."""
    ctypes.memmove(target, source, nbytes)


@twin_of(plain_stream_bytes)
def stream_bytes(typingctx: Any, target: Any, source: Any, nbytes: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        line, word = ir.VectorType(ir.IntType(64), LINE_BYTES // 8).as_pointer(), args[0].type
        with cgutils.for_range_slice(builder, word(0), args[2], word(LINE_BYTES)) as (offset, _):
            to, start = (builder.inttoptr(builder.add(address, offset), line) for address in args[:2])
            store = builder.store(builder.load(start, align=1), to, align=LINE_BYTES)
            store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))
        return context.get_dummy_value()

    return types.none(types.int64, types.int64, types.int64), lower


@twin_of(lambda: None)
def fence(typingctx: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.fence("seq_cst")
        return context.get_dummy_value()

    return types.none(), lower


@twin_of(lambda address, nbytes: None)
def prefetch(typingctx: Any, address: Any, nbytes: Any) -> Any:
    """Starts to bring those bytes into the host's caches. They need not exist."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word, hint = args[0].type, cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, hint, hint, hint])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        with cgutils.for_range_slice(builder, word(0), args[1], word(LINE_BYTES)) as (offset, _):
            line = builder.inttoptr(builder.add(args[0], offset), cgutils.voidptr_t)
            builder.call(function, [line, hint(0), hint(3), hint(1)])  # to read, to keep, and as data
        return context.get_dummy_value()

    return types.none(types.int64, types.int64), lower


def plain_count_ones(bits: int) -> int:
    return int(bits).bit_count()


@twin_of(plain_count_ones)
def count_ones(typingctx: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


def plain_lowest_one(bits: int) -> int:
    """The index of the lowest set bit, of which there must be one."""
    return (int(bits) & -int(bits)).bit_length() - 1


@twin_of(plain_lowest_one)
def lowest_one(typingctx: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.cttz(args[0], cgutils.true_bit)


def extreme(which: str) -> Any:
    """`np.maximum` or `np.minimum` of two real numbers, as one instruction that LLVM can reduce across lanes."""

    def typed(typingctx: Any, a: Any, b: Any) -> Any:
        kind = types.unliteral(typingctx.unify_pairs(a, b))
        if not isinstance(kind, types.Float | types.Integer | types.Boolean):
            raise Misuse(f"{a} and {b} have no order.")

        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            own, signed = args[0].type, getattr(kind, "signed", False)
            name = f"{which}imum" if isinstance(kind, types.Float) else f"{'s' if signed else 'u'}{which}"
            shape = ir.FunctionType(own, [own, own])
            return builder.call(
                cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}.{own.intrinsic_name}"), args
            )

        return kind(kind, kind), lower

    return twin_of(getattr(np, f"{which}imum"))(typed)
