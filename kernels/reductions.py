"""Reductions along one axis, several or all."""

import math
from typing import Any

import numpy as np

import emu
from emu.library import as_axes, dtypes, reduced_shape, rounding, seeded, working_dtype
from emu.math import divide, maximum, minimum, sqrt
from kernels.arithmetic import expected_quotient
from kernels.movement import expand


def _reduce(
    job: emu.Job, x: Any, axes: Any = None, *, operator: Any, keepdims: int, noop_with_empty_axes: int = 0
) -> Any:
    """`axes` is an input in later opsets, and an attribute in earlier ones."""
    axes = () if axes is None else tuple(np.ravel(axes).tolist())
    if not axes and noop_with_empty_axes:
        return operator(job, x, ()) if operator is reduce_l2 else x
    axes = as_axes(axes or None, x.ndim)
    if operator in (reduce_max, reduce_min) and any(x.shape[axis] == 0 for axis in axes):
        return expand(job, _bound(x.dtype, operator is reduce_min), reduced_shape(x.shape, axes, bool(keepdims)))
    return operator(job, x, axes, bool(keepdims))


def _bound(dtype: np.dtype[Any], upper: bool) -> Any:
    """ONNX's extreme of no elements, where NumPy has none."""
    if dtype.kind == "i":
        return dtype.type(np.iinfo(dtype).max if upper else np.iinfo(dtype).min)
    return np.bool_(upper) if dtype.kind == "b" else dtype.type(np.inf if upper else -np.inf)


def _pool(job: emu.Job, x: Any, *, operator: Any) -> Any:
    return operator(job, x, tuple(range(2, x.ndim)), True)


def sum_dtype(dtype: np.dtype[Any]) -> Any:
    return np.int32 if dtype.kind in "bi" else dtype


@emu.reduction(initial=0, reference=np.sum, kinds="bifc", returns=sum_dtype, onnx={"ReduceSum": _reduce})
def reduce_sum(total: Any, x: Any) -> Any:
    """The sum. Integers add up in int32."""
    return total + x


def _factors_near_one(rng: np.random.Generator, dtype: Any = None, shape: tuple[int, ...] = (512, 512)) -> Any:
    """So that their product neither overflows nor vanishes."""
    return np.asarray(1 + seeded(rng, shape) / 1024).astype(dtypes.parse(dtype or "fp32"))


def _product_tolerance(expected: Any, x: Any) -> Any:
    """Each factor may cost half a last place, in any order. A subnormal product has lost more."""
    if not (one_step := rounding(expected, scale=0)):
        return None
    limits = np.finfo(working_dtype(x.dtype))
    return one_step[0] + x.size / max(expected.size, 1) * limits.eps, one_step[1] + limits.smallest_normal


@emu.reduction(
    initial=1,
    reference=np.prod,
    kinds="ifc",
    returns=sum_dtype,
    tolerance=_product_tolerance,
    example=_factors_near_one,
    onnx={"ReduceProd": _reduce},
)
def reduce_prod(total: Any, x: Any) -> Any:
    """The product. Integers multiply in int32."""
    return total * x


@emu.reduction(
    initial=0,
    reference=lambda x, **axes: np.sqrt(np.sum(x * x, **axes)),
    term=lambda x: x * x,
    finish=lambda total, count: sqrt(total),
    onnx={"ReduceL2": _reduce},
)
def reduce_l2(total: Any, x: Any) -> Any:
    """The root of the sum of the squares."""
    return total + x


def mean_dtype(dtype: np.dtype[Any]) -> Any:
    """What to add up in."""
    return np.int64 if dtype.kind == "i" else dtype


def _expected_mean(x: Any, axis: tuple[int, ...], keepdims: bool) -> Any:
    return expected_quotient(x.sum(axis, keepdims=keepdims), np.int64(math.prod(x.shape[each] for each in axis)))


@emu.reduction(
    initial=0,
    reference=_expected_mean,
    kinds="ifc",
    accumulates=mean_dtype,
    finish=lambda total, count: divide(total, count),
    onnx={"ReduceMean": _reduce, "GlobalAveragePool": _pool},
)
def reduce_mean(total: Any, x: Any) -> Any:
    """The mean. That of integers is truncated."""
    return total + x


@emu.reduction(initial=-math.inf, reference=np.max, kinds="bif", onnx={"ReduceMax": _reduce, "GlobalMaxPool": _pool})
def reduce_max(best: Any, x: Any) -> Any:
    """The largest, or NaN if there is one."""
    return maximum(best, x)


@emu.reduction(initial=math.inf, reference=np.min, kinds="bif", onnx={"ReduceMin": _reduce})
def reduce_min(best: Any, x: Any) -> Any:
    """The smallest, or NaN if there is one."""
    return minimum(best, x)
