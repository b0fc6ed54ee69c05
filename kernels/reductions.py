"""Reductions along one axis, several or all."""

import math
from typing import Any

import numpy as np

import emu
from emu.math import divide, maximum, minimum
from kernels.arithmetic import expected_quotient


def sum_dtype(dtype: np.dtype[Any]) -> Any:
    return np.int32 if dtype.kind in "bi" else dtype


@emu.reduction(initial=0, reference=np.sum, kinds="bifc", returns=sum_dtype)
def reduce_sum(total: Any, x: Any) -> Any:
    """The sum. Integers add up in int32."""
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
)
def reduce_mean(total: Any, x: Any) -> Any:
    """The mean. That of integers is truncated."""
    return total + x


@emu.reduction(initial=-math.inf, reference=np.max, kinds="bif")
def reduce_max(best: Any, x: Any) -> Any:
    """The largest, or NaN if there is one."""
    return maximum(best, x)


@emu.reduction(initial=math.inf, reference=np.min, kinds="bif")
def reduce_min(best: Any, x: Any) -> Any:
    """The smallest, or NaN if there is one."""
    return minimum(best, x)
