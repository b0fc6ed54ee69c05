"""one_hot on the host: its arguments, its reference, and which kernels run."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emu
from emu.library import dtypes, whole
from kernels.functions import cast
from kernels.onehot.cases import HOOKS
from kernels.onehot.compare import compare
from kernels.onehot.patch import patch, stream
from kernels.onehot.plan import Problem
from kernels.onehot.scatter import scatter
from kernels.onehot.vendor import ONE_HOT

_INT32 = np.iinfo(np.int32)


def _device_indices(chip: Any, array: NDArray[Any], name: str, dtype: Any) -> NDArray[np.int32]:
    """An index that int32 cannot hold becomes its least or its greatest, which are out of range at any depth."""
    if array.dtype.kind == "c":
        raise emu.EmuError(f"{name} must be whole numbers, not complex. Pass the real part.")
    if np.can_cast(array.dtype, np.int32):
        return array.astype(np.int32, "C", copy=False)
    if array.dtype.kind == "f":
        for span, block in dtypes.blocks(array):
            if (broken := ~np.isfinite(block) | (block != np.floor(block))).any():
                at = int(broken.argmax())
                raise emu.EmuError(
                    f"{name} must be whole numbers, but element {span.start + at} is {block[at]}. Round them."
                )
    least, most = np.array([0 if array.dtype.kind == "u" else _INT32.min, _INT32.max], f"{array.dtype.kind}8")
    return np.clip(np.asarray(array), least, most, out=np.empty(array.shape, np.int32), casting="unsafe")


def _reference(
    indices: NDArray[Any], depth: int, axis: int, on: Any, off: Any, dtype: Any, support_neg_index: bool
) -> NDArray[Any]:
    dtype, axis = dtypes.parse(dtype), axis % (indices.ndim + 1)
    index = np.where((indices < 0) & bool(support_neg_index), indices.astype(np.int64) + depth, indices)
    positions = np.arange(depth if indices.size else 0).reshape((-1,) + (1,) * (indices.ndim - axis))
    output = np.full((*indices.shape[:axis], depth, *indices.shape[axis:]), dtypes.scalar(off, dtype, "off"))
    if output.size:
        output[np.expand_dims(index, axis) == positions] = dtypes.scalar(on, dtype, "on")
    return output


def _example(rng: np.random.Generator, depth: int, shape: tuple[int, ...] = (4096,)) -> NDArray[np.int32]:
    return rng.integers(0, min(max(whole(depth, "depth"), 1), _INT32.max), shape, np.int32)


def _node(job: emu.Job, indices: Any, depth: Any, values: Any, *, axis: int, opset: int) -> Any:
    """ONNX truncates indices that are floats, and counts negative ones from the end since opset 11."""
    indices = cast(job, indices, np.int32) if indices.dtype.kind == "f" else indices
    off, on = values.reshape(2)
    return one_hot(job, indices, int(depth.item()), axis, on, off, values.dtype, support_neg_index=opset >= 11)


@emu.operator(
    inputs=["indices"],
    reference=_reference,
    algorithms=["compare", "scatter", "patch"],
    example=_example,
    prepare=_device_indices,
    flags={"support_neg_index": "--neg-index"},
    cases=HOOKS,
    c=[ONE_HOT],
    onnx={"OneHot": _node},
)
def one_hot(
    job: emu.Job,
    indices: NDArray[np.int32],
    depth: int,
    axis: int = -1,
    on: complex = 1,
    off: complex = 0,
    dtype: Any = "fp32",
    support_neg_index: bool = False,
) -> NDArray[Any]:
    """Inserts an axis of length `depth` at `axis`: `on` where the position along it is the index, else `off`."""
    dtype, depth, axis = job.chip.require(dtype), whole(depth, "depth"), whole(axis, "axis")
    if depth < 0:
        raise emu.EmuError(f"depth is {depth}. It must be 0 or more.")
    if not -indices.ndim - 1 <= axis <= indices.ndim:
        raise emu.EmuError(
            f"axis is {axis}. For indices of rank {indices.ndim}, use {-indices.ndim - 1} to {indices.ndim}."
        )
    if getattr(support_neg_index, "ndim", 0) or support_neg_index not in (False, True):
        raise emu.EmuError(f"support_neg_index is {support_neg_index!r}. Use True or False.")
    bits = dtypes.bits_of(dtype)
    on, off = (dtypes.scalar(value, dtype, name).view(bits) for value, name in ((on, "on"), (off, "off")))

    axis %= indices.ndim + 1
    before, after = indices.shape[:axis], indices.shape[axis:]
    output = job.output((*before, depth, *after), dtype)
    if depth > _INT32.max:
        raise emu.EmuError(f"depth is {depth}, but the device's indices are int32. Use at most {_INT32.max}.")
    if not output.size:
        job.tiling(emu.Tiling(algorithm="compare"), element_bytes=dtype.itemsize)
        return output

    slabs = math.prod(before), depth, math.prod(after)
    problem = Problem(slabs, dtype.itemsize, bool(support_neg_index), len(job.cores))
    default = problem.default(job.chip, job.requested.algorithm, job.l2_free_bytes)
    tiling = job.tiling(default, l2_bytes=problem.l2_bytes, events=problem.events, element_bytes=dtype.itemsize)
    layout, indices, target = problem.layout(tiling), indices.reshape(-1), output.reshape(-1).view(bits)
    if tiling.algorithm == "patch":
        job.phase(stream, target, off, tiling)
        job.phase(patch, indices, target, layout, on, tiling)
    else:
        job.phase(compare if tiling.algorithm == "compare" else scatter, indices, target, layout, on, off, tiling)
    return output
