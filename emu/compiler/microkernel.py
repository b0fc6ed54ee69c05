"""The host's register-blocked matrix product, on a tile of ROWS rows and PANEL_BYTES of columns."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, codegen, config, types

from emu.compiler.decorators import twin_of

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
_IS_WIDE = "+avx512f" in _FEATURES
HAS_QUADS = "+avx512vnni" in _FEATURES
QUAD = np.uint32
"""As the factors' dtype, on a host that has them: four bytes, unsigned in `a` and signed in the panel."""
ROWS = 6
_VECTORS, _VECTOR_BYTES = (4, 64) if _IS_WIDE else (2, 32)
"""The sums then take three quarters of the registers."""
PANEL_BYTES = _VECTORS * _VECTOR_BYTES


def plain_tile_product(tile: Any, a: Any, row: int, first: int, panel: Any, column: int) -> None:
    """`tile` gets `a` from (row, first) on, times `panel` from `column` on. Rows past the end of `a` are undefined."""
    product = a[row : row + ROWS, first : first + len(panel)] @ panel[:, column : column + tile.shape[1]]
    tile[: len(product)] = product


@twin_of(plain_tile_product)
def tile_product(typingctx: Any, tile: Any, a: Any, row: Any, first: Any, panel: Any, column: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums, left, right = (
            context.make_array(kind)(context, builder, args[at]) for at, kind in ((0, tile), (1, a), (4, panel))
        )
        element, word = context.get_data_type(a.dtype), args[2].type
        vector = ir.VectorType(element, _VECTOR_BYTES // context.get_abi_sizeof(element))
        multiply_add = _multiply_add_quads if a.dtype == types.uint32 else _multiply_add
        height, width = cgutils.unpack_tuple(builder, left.shape)
        starts = []
        for step in range(ROWS):
            wanted = builder.add(args[2], word(step))
            inside = builder.select(builder.icmp_signed("<", wanted, height), wanted, args[2])
            starts.append(builder.gep(left.data, [builder.add(builder.mul(inside, width), args[3])]))
        totals = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(ROWS * _VECTORS)]

        def vector_at(pointer: Any, number: int) -> Any:
            return builder.gep(builder.bitcast(pointer, vector.as_pointer()), [word(number)])

        depth, stride = cgutils.unpack_tuple(builder, right.shape)
        with cgutils.for_range(builder, depth) as loop:
            line = builder.gep(right.data, [builder.add(builder.mul(loop.index, stride), args[5])])
            columns = [builder.load(vector_at(line, number), align=1) for number in range(_VECTORS)]
            for step, start in enumerate(starts):
                spread = _broadcast(builder, vector, builder.load(builder.gep(start, [loop.index])))
                for total, factor in zip(totals[step * _VECTORS :], columns, strict=False):
                    builder.store(multiply_add(builder, spread, factor, builder.load(total)), total)
        for number, total in enumerate(totals):
            builder.store(builder.load(total), vector_at(sums.data, number), align=1)
        return context.get_dummy_value()

    return types.none(tile, a, types.int64, types.int64, panel, types.int64), lower


def _broadcast(builder: Any, vector: Any, value: Any) -> Any:
    lanes = ir.VectorType(ir.IntType(32), vector.count)
    return builder.shuffle_vector(
        builder.insert_element(vector(None), value, lanes.element(0)), vector(None), lanes(None)
    )


def _multiply_add(builder: Any, a: Any, b: Any, total: Any) -> Any:
    if isinstance(a.type.element, ir.IntType):
        return builder.add(builder.mul(a, b), total)
    return builder.fadd(builder.fmul(a, b, flags=["contract"]), total, flags=["contract"])


def _multiply_add_quads(builder: Any, a: Any, b: Any, total: Any) -> Any:
    quads = ir.VectorType(ir.IntType(8), _VECTOR_BYTES)
    kind = ir.FunctionType(total.type, [total.type, quads, quads])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512.vpdpbusd.512")
    return builder.call(function, [total, builder.bitcast(a, quads), builder.bitcast(b, quads)])
