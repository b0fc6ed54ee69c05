"""What case suites need to know of where."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.library import Case, CaseHooks, Params, Shapes, dtypes
from kernels.nonzero.suite import largest_output, suite


def _restated(inputs: Shapes) -> Params:
    """The arguments of the vendor's C function that follow from the shape."""
    if (shape := inputs.get("condition")) is None:
        return {}
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return {"shape": shape, "length": math.prod(shape), "dim_strides": strides}


def _condition(rng: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype[Any], params: Params) -> NDArray[Any]:
    """A mix of every kind of zero with the non-zeros that are most easily taken for one."""
    zeros, others = _kinds(dtype)
    condition = np.empty(shape, zeros.dtype)
    for _, block in dtypes.blocks(condition):
        block[:] = rng.choice(zeros, block.size)
        hits = rng.random(block.size, np.float32) < params.get("density", 0.4)
        block[hits] = rng.choice(others, np.count_nonzero(hits))
    return condition.view(dtype)


def _kinds(dtype: np.dtype[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The zeros, and some non-zeros."""
    if dtype.kind in "biu":  # one bit set, at each position: any such byte is a true bool
        bits = dtypes.bits_of(dtype)
        return np.zeros(1, bits), np.array([*(1 << bit for bit in range(8 * bits.itemsize)), np.iinfo(bits).max], bits)
    info = np.finfo(dtype)
    zeros = [0.0, -0.0]
    others = [1.0, -2.0, float(info.smallest_subnormal), -float(info.smallest_subnormal), math.inf, math.nan]
    if dtype.kind == "f":
        return np.array(zeros, dtype), np.array(others, dtype)
    one_part = [value for z in zeros for other in others for value in (complex(z, other), complex(other, z))]
    return np.array([complex(a, b) for a in zeros for b in zeros], dtype), np.array([*one_part, 1 - 1j], dtype)


def _parameters(case: Case) -> Params:
    output = case["tensors"]["outputs"].get("output")
    implied = output["dtype"] if output and output["dtype"] in ("int32", "i32") else "int64"
    return {"index_dtype": case["params"].get("index_dtype", implied)}


HOOKS = CaseHooks(
    output_shapes=lambda inputs, params: {"output": largest_output(inputs["condition"])},
    outputs_vary=True,
    restated=_restated,
    normal={"condition": _condition},
    parameters=_parameters,
    suite=suite,
)
