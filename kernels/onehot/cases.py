"""What case suites need to know of one_hot."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.library import Case, CaseHooks, Params, Shapes, whole
from kernels.onehot.suite import output_shape, suite


def _output_shapes(inputs: Shapes, params: Params) -> Shapes:
    depth, axis = whole(params.get("depth"), "depth"), whole(params.get("axis", -1), "axis")
    return {"output": output_shape(inputs["indices"], depth, axis)}


def _indices(rng: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype[Any], params: Params) -> NDArray[Any]:
    """Most are in range and a fifth are negative. Those on each side of -depth, 0 and depth are there if they fit."""
    depth = min(max(whole(params["depth"], "depth"), 1), 2**31 - 2)
    indices = rng.integers(0, depth, shape, np.int32).reshape(-1)
    indices[rng.random(indices.size, np.float32) < 0.2] -= depth
    edges = np.resize([-1, depth, 0, depth - 1, -depth, -depth - 1], min(max(indices.size // 8, 6), indices.size // 2))
    indices[rng.choice(indices.size, edges.size, replace=False)] = edges
    if dtype.kind in "iu":
        indices = indices.clip(max(np.iinfo(dtype).min, -depth - 1), min(np.iinfo(dtype).max, depth))
    return indices.astype(dtype, copy=False).reshape(shape)


def _parameters(case: Case) -> Params:
    params, output = case["params"], case["tensors"]["outputs"].get("output")
    values = {name: _number(params[name]) for name in ("on", "off") if name in params}
    return values | ({"dtype": output["dtype"]} if output else {})


def _number(value: Any) -> Any:
    """JSON has no complex numbers, NaN or infinities: they come as `[re, im]` and as strings."""
    if isinstance(value, list) and len(value) == 2:
        return complex(*map(float, value))
    return float(value) if value in ("nan", "inf", "-inf") else value


HOOKS = CaseHooks(output_shapes=_output_shapes, normal={"indices": _indices}, parameters=_parameters, suite=suite)
