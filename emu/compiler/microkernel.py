"""The host's register-blocked matrix product, on a tile of ROWS rows and PANEL_BYTES of columns."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, codegen, config, types

from emu.compiler.decorators import twin_of

FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
HAS_WIDE_VECTORS = "+avx512f" in FEATURES
HAS_QUADS = "+avx512vnni" in FEATURES
QUAD = np.uint32
"""This dtype of the factors stands for four bytes, unsigned in `a` and signed in the panel, on a host that has it."""
ROWS = 6
_VECTORS, VECTOR_BYTES = (4, 64) if HAS_WIDE_VECTORS else (2, 32)
"""The sums then take three quarters of the registers."""
PANEL_BYTES = _VECTORS * VECTOR_BYTES
_WORD = cgutils.intp_t


def plain_tile_product(sums: Any, a: Any, panel: Any, width: int, adds: bool) -> None:
    """Sets or adds to the first `width` columns of the first ROWS rows of `sums`, with the product of `a` and `panel`.

    All three have contiguous rows. The panel's are read up to a whole vector, whatever their length.
    """
    product = (a[:ROWS, : len(panel)] @ panel[:, :width]).astype(sums.dtype)
    sums[:ROWS, :width] = product + sums[:ROWS, :width] if adds else product


@twin_of(plain_tile_product)
def tile_product(typingctx: Any, sums: Any, a: Any, panel: Any, width: Any, adds: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        tile = _Tile(context, builder, signature.args, args)
        done = builder.append_basic_block()
        switch = builder.switch(builder.udiv(builder.add(tile.width, _WORD(tile.lanes - 1)), _WORD(tile.lanes)), done)
        for vectors in range(1, _VECTORS + 1):  # a narrow tile has a loop of its own, which does less
            switch.add_case(vectors, case := builder.append_basic_block())
            builder.position_at_end(case)
            totals, whole_width = tile.multiply(vectors), _WORD(vectors * tile.lanes)
            with builder.if_else(builder.icmp_signed("==", tile.width, whole_width)) as (whole, ragged):
                with whole:  # LLVM drops a constant mask, and a masked store is very slow on some hosts
                    tile.store(totals, whole_width)
                with ragged:
                    tile.store(totals, tile.width)
            builder.branch(done)
        builder.position_at_end(done)
        return context.get_dummy_value()

    return types.none(sums, a, panel, types.int64, types.boolean), lower


class _Tile:
    """Writes the IR of `tile_product`. A row past the end of `a` repeats the first, so no code tests for it."""

    def __init__(self, context: Any, builder: Any, kinds: Any, args: Any) -> None:
        self.builder, self.width, self.adds = builder, args[3], args[4]
        self.sums, self.a, self.panel = (context.make_array(kinds[i])(context, builder, args[i]) for i in range(3))
        self.lanes = VECTOR_BYTES // context.get_abi_sizeof(self.a.data.type.pointee)
        self.multiply_add = _multiply_add_quads if kinds[1].dtype == types.uint32 else _multiply_add
        height = builder.extract_value(self.a.shape, 0)
        self.rows = [
            builder.select(builder.icmp_signed("<", _WORD(row), height), _WORD(row), _WORD(0)) for row in range(ROWS)
        ]

    def multiply(self, vectors: int) -> list[list[Any]]:
        """Returns the variables that hold the products, by row and vector."""
        builder, vector = self.builder, ir.VectorType(self.a.data.type.pointee, self.lanes)
        totals = [[cgutils.alloca_once_value(builder, vector(None)) for _ in range(vectors)] for _ in self.rows]
        with cgutils.for_range(builder, builder.extract_value(self.panel.shape, 0)) as loop:
            factors = [builder.load(self._vector_at(self.panel, loop.index, i), align=1) for i in range(vectors)]
            for row, own in zip(self.rows, totals, strict=True):
                spread = _broadcast(builder, vector, builder.load(builder.gep(self._row(self.a, row), [loop.index])))
                for total, factor in zip(own, factors, strict=True):
                    builder.store(self.multiply_add(builder, spread, factor, builder.load(total)), total)
        return totals

    def store(self, totals: list[list[Any]], width: Any) -> None:
        """All loads come before the first store, since rows may repeat."""
        builder, results = self.builder, []
        lanes = ir.VectorType(ir.IntType(32), self.lanes)
        widths = _broadcast(builder, lanes, builder.trunc(width, lanes.element))
        for i, column in enumerate(zip(*totals, strict=True)):
            inside = builder.icmp_signed("<", lanes(list(range(i * self.lanes, (i + 1) * self.lanes))), widths)
            added = builder.select(self.adds, inside, inside.type(None))
            for row, total in zip(self.rows, column, strict=True):
                target = self._vector_at(self.sums, row, i)
                vector = target.type.pointee
                old = _masked(builder, "load", vector, vector, target, added, vector(None))
                results.append((_add(builder, builder.load(total), old), target, inside))
        for result, target, inside in results:
            _masked(builder, "store", result.type, ir.VoidType(), result, target, inside)

    def _row(self, array: Any, row: Any) -> Any:
        offset = self.builder.mul(row, self.builder.extract_value(array.strides, 0))
        return self.builder.bitcast(
            self.builder.gep(self.builder.bitcast(array.data, cgutils.voidptr_t), [offset]), array.data.type
        )

    def _vector_at(self, array: Any, row: Any, number: int) -> Any:
        vector = ir.VectorType(array.data.type.pointee, self.lanes)
        return self.builder.gep(self.builder.bitcast(self._row(array, row), vector.as_pointer()), [_WORD(number)])


def _masked(builder: Any, access: str, vector: Any, result: Any, *args: Any) -> Any:
    name = f"llvm.masked.{access}.v{vector.count}{vector.element.intrinsic_name}.p0"
    kind = ir.FunctionType(result, [each.type for each in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _add(builder: Any, product: Any, total: Any) -> Any:
    """Products of bytes may have been made in fp32, where they are exact."""
    if not isinstance(total.type.element, ir.IntType):
        return builder.fadd(product, total)
    if product.type != total.type:
        builder._insert(product := ir.CastInstr(builder.block, "fptosi", product, total.type))  # it need not saturate
    return builder.add(product, total)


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
    quads = ir.VectorType(ir.IntType(8), VECTOR_BYTES)
    kind = ir.FunctionType(total.type, [total.type, quads, quads])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512.vpdpbusd.512")
    return builder.call(function, [total, builder.bitcast(a, quads), builder.bitcast(b, quads)])
