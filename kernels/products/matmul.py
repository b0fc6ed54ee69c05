"""matmul: NumPy's, with an epilogue, and with either factor transposed as it is read."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import emu
from emu.library import CFunction, VendorCall, dtypes, even_cuts, in_high_precision, quickest_blocks, widened
from emu.math import maximum, minimum
from kernels.products.adapters import PRODUCTS
from kernels.products.epilogue import (
    BOUNDS,
    Array,
    Epilogue,
    expected_result,
    finishing_kernel,
    plain_epilogue,
    result_dtype,
    result_tolerance,
)
from kernels.products.work import Knobs, checked_knobs, product_work, sum_dtype


@functools.cache
def _kernel(finish: Callable[..., None], operand_count: int) -> Any:
    output = 3 + operand_count

    @emu.kernel
    def multiply_blocks(
        core: emu.Core, blocks: Any, transposes: tuple[bool, bool], finishes: bool, parameters: tuple[Any, ...]
    ) -> None:
        """The sums are the output's own block, unless that has another dtype."""
        for found in core.blocks(blocks):
            (step, a, b), operands, out, sums = found[:3], found[3:output], found[output], found[-1]
            for matrix in range(len(out)):
                left = a[matrix].T if transposes[0] else a[matrix]
                right = b[matrix].T if transposes[1] else b[matrix]
                core.product(sums[matrix], left, right, not step.first)
                if step.last and finishes:
                    finish(out, sums, operands, matrix, parameters)

    return multiply_blocks


def multiply_into(
    job: emu.Job,
    a: Array,
    b: Array,
    out: Array,
    epilogue: Epilogue,
    transpose_a: bool = False,
    transpose_b: bool = False,
    knobs: Knobs | None = None,
) -> dict[str, int]:
    """Runs one phase that fills `out`. All three have two axes or more. It returns the knobs that it used."""
    knobs = knobs or dict.fromkeys(("rows", "columns", "depth"))
    rows, columns, depth = checked_knobs(knobs)
    (m, n), k, sums = out.shape[-2:], a.shape[-2 if transpose_a else -1], sum_dtype(a.dtype)
    added = [np.atleast_2d(each) for each in epilogue.operands]
    inputs = ["... k m" if transpose_a else "... m k", "... n k" if transpose_b else "... k n", *map(_entry, added)]
    outputs = [out] if out.dtype == sums else [out, sums]
    spec = f"{', '.join(inputs)} -> {', '.join('... m n' for _ in outputs)}"
    operands = a, b, *added, *outputs
    sizes = quickest_blocks(
        job,
        spec,
        *operands,
        choices={"m": even_cuts(m, rows, 4), "n": even_cuts(n, columns, 16), "k": even_cuts(k, depth, 16)},
        work=product_work(job, a.dtype, "m", "n", "k"),
        heeds_tile=None in knobs.values(),
    ).sizes
    job.phase(
        _kernel(finishing_kernel(epilogue.compiled(sums)), len(added)),
        job.blocks(spec, *operands, sizes=sizes),
        (bool(transpose_a), bool(transpose_b)),
        out.dtype != sums or not epilogue.is_empty,
        epilogue.parameters,
    )
    return {name: given or size for (name, given), size in zip(knobs.items(), sizes.values(), strict=True)}


def _entry(operand: Array) -> str:
    """An epilogue's operand in the specification. One row, or one column, is not written out in L2."""
    row = "0" if operand.shape[-2] == 1 else "m"
    return f"... ({row} 0)" if operand.shape[-1] == 1 else f"... {row} n"


def _oriented(a: Array, b: Array, transpose_a: bool, transpose_b: bool) -> tuple[Array, Array]:
    """Views of the factors as they are multiplied. A vector is its own transpose."""
    return a.mT if transpose_a and a.ndim > 1 else a, b.mT if transpose_b and b.ndim > 1 else b


def _output(
    a: Array, b: Array, bias: Array | None, residual: Array | None, activation: str | None, transpose_a: bool,
    transpose_b: bool, alpha: complex,
) -> Any:  # fmt: skip
    a, b = _oriented(a, b, transpose_a, transpose_b)
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise emu.EmuError(
            f"The shapes {a.shape} and {b.shape} have no product. a needs as many columns as b has rows."
        )
    shape = product_shape(a, b, bias, residual)
    dtype = result_dtype(a, b, activation, bias=bias, residual=residual)
    dtypes.scalar(alpha, sum_dtype(dtype), "alpha")
    return shape, dtype


def product_shape(a: Array, b: Array, *others: Array | None) -> tuple[int, ...]:
    """The shape of `a @ b`. It refuses batch axes that do not broadcast, and others that do not broadcast to it."""
    given = [each for each in others if each is not None]
    try:
        columns = b.shape[-1:] if b.ndim > 1 else ()
        shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *columns)
        for each in given:
            np.broadcast_to(each, shape)
    except ValueError:
        shapes = " and ".join(str(each.shape) for each in (a, b, *given))
        raise emu.EmuError(
            f"The shapes {shapes} do not broadcast. Batch axes, and those of the other inputs, must be equal or 1."
        ) from None
    return shape


def _expected(
    a: Array, b: Array, *added: Array | None, activation: str | None, transpose_a: bool = False,
    transpose_b: bool = False, alpha: complex = 1,
) -> Array:  # fmt: skip
    product = exact_product(*_oriented(a, b, transpose_a, transpose_b))
    return expected_result(product if alpha == 1 else product * alpha, *added, activation=activation)


def exact_product(a: Array, b: Array) -> Array:
    """NumPy's product of integers is slow, and that of floats is exact while the sums stay small."""
    small = a.dtype.kind == "i" and float(np.abs(a).max(initial=0)) * np.abs(b).max(initial=0) * a.shape[-1] < 2**53
    return np.asarray(np.matmul(a, b, dtype=float).astype(np.int64) if small else a @ b)


def _tolerance(
    expected: Array, a: Array, b: Array, *added: Array | None, activation: str | None, transpose_a: bool,
    transpose_b: bool, alpha: complex,
) -> Any:  # fmt: skip
    if expected.dtype.kind == "i":
        return None
    a, b = _oriented(a, b, transpose_a, transpose_b)
    magnitudes = abs(alpha) * (np.abs(widened(a)) @ np.abs(widened(b)))
    return result_tolerance(expected, a.shape[-1], magnitudes, *added, activation=activation)


def _clamped(total: int, least: int, most: int) -> int:
    return minimum(maximum(total, least), most)


def _biased_and_clamped(total: int, bias: int, least: int, most: int) -> int:
    return minimum(maximum(type(total)(total + bias), least), most)


@emu.operator(inputs=["a", "b", "bias"], reference=_expected)
def _saturating(job: emu.Job, a: Array, b: Array, bias: Array | None, activation: str | None) -> Array:
    """The product of two matrices of narrow integers, in their own dtype."""
    out, limits = job.output((len(a), b.shape[1]), a.dtype), np.iinfo(a.dtype)
    bounds = tuple(np.clip(BOUNDS[activation], limits.min, limits.max).astype(np.int32))
    epilogue = Epilogue(_clamped, (), bounds) if bias is None else Epilogue(_biased_and_clamped, (bias,), bounds)
    multiply_into(job, a, b, out, epilogue)
    return out


def _c_fused(call: VendorCall, a: Any, b: Any, c: Any, bias: Any, *numbers: Any) -> emu.Run:
    """C = act(A @ B + bias), at device addresses. `bias` is M by N, or 0. `params` is M, N, K and act."""
    m, n, k, act = numbers if len(numbers) > 1 else call.fields("params", numbers[0], 4, np.int32)[1]
    m, n, k = map(call.within, "MNK", (m, n, k))
    activation = (None, "relu", "relu6")[call.within("act", act, 0, 2)]
    factors = call.operand("A", a, (m, k)), call.operand("B", b, (k, n))
    added = None if bias is None or (np.ndim(bias) == 0 and bias == 0) else call.operand("bias", bias, (m, n))
    call.output("C", c, (m, n))
    narrow = call.dtype in (np.int8, np.int16)
    return call.run(*factors, added, variant=_saturating if narrow else None, activation=activation)


_C_FUSED = [
    CFunction("matmulfusion", f"T *A, T *B, T *C, T *bias, {sizes}", _c_fused, "inferred", chip=chip)
    for chip, sizes in (("FT78NE", "int *params"), ("MT7004", "int M, int N, int K, int act"))
]


@emu.operator(
    inputs=["a", "b", "bias", "residual"],
    reference=in_high_precision(_expected, _output),
    output=_output,
    tolerance=_tolerance,
    kinds="ifc",
    example=lambda shape=(256, 256): {"a": shape, "b": shape[-1:] * 2},
    knobs={"rows": (16, 32, 64, 128, 256), "columns": (32, 64, 128, 256, 512), "depth": (32, 64, 128, 256, 512)},
    c=_C_FUSED,
    onnx=PRODUCTS,
    host_checks=(),
)
def matmul(
    job: emu.Job,
    a: Array,
    b: Array,
    bias: Array | None = None,
    activation: str | None = None,
    rows: int | None = None,
    columns: int | None = None,
    depth: int | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: float = 1,
    *,
    residual: Array | None = None,
) -> Array:
    """activation(alpha * a @ b + bias + residual), batched. Integers give int32."""
    out = job.output()
    added = [each.reshape((1,) * (out.ndim - each.ndim) + each.shape) for each in (bias, residual) if each is not None]
    results = [out, *added]
    if b.ndim == 1:
        b, transpose_b, results = b[:, None], False, [each[..., None] for each in results]
    if a.ndim == 1:
        a, transpose_a, results = a[None], False, [np.expand_dims(each, -2) for each in results]
    all_rows = math.prod(a.shape[:-1])
    if b.ndim == 2 and not transpose_a and all(math.prod(each.shape[:-1]) in (1, all_rows) for each in results):
        # One b serves all, so the batch is more rows.
        a, *results = (each.reshape(math.prod(each.shape[:-1]), each.shape[-1]) for each in (a, *results))
    scale = None if alpha == 1 else dtypes.scalar(alpha, sum_dtype(out.dtype), "alpha")
    epilogue = plain_epilogue(*results[1:], activation=activation, alpha=scale)
    knobs = {"rows": rows, "columns": columns, "depth": depth}
    job.settle(**multiply_into(job, a, b, results[0], epilogue, transpose_a, transpose_b, knobs))
    return out
