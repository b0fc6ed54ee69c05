"""where on the host: its arguments, its reference, and which kernels run."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

import emu
from emu.library import Untyped, dtypes
from kernels.movement import transpose
from kernels.nonzero import one_pass, two_pass
from kernels.nonzero.cases import HOOKS
from kernels.nonzero.plan import Problem
from kernels.nonzero.stages import scan
from kernels.nonzero.vendor import NONZERO
from kernels.sizing import aligned

_CACHED_ELEMENTS = 2**14


def _device_condition(chip: Any, array: NDArray[Any], name: str, dtype: Any) -> NDArray[Any]:
    """Only which elements are zero must survive a conversion."""
    if dtype is None and isinstance(array, Untyped):
        adopted = dtypes.adopt(chip, array, zeros_only=True)
        return np.asarray(array != 0) if adopted is None else adopted
    wanted = dtypes.parse(array.dtype if dtype is None else dtype)
    if wanted != np.bool_:
        chip.require(wanted, "Convert the condition with dtype= (--dtype), to one of these or to bool.")
    return array if dtype is None else dtypes.convert(array, wanted, name, zeros_only=True)


def _index_dtype(spec: Any) -> np.dtype[Any]:
    if (dtype := dtypes.parse(spec)) not in (np.int64, np.int32):
        raise emu.EmuError(f"index_dtype is {dtypes.name_of(dtype)}. Use int64 or int32.")
    return dtype


def _reference(condition: NDArray[Any], index_dtype: Any) -> NDArray[Any]:
    """`np.argwhere`, in blocks that fit the host's caches. Whole, it takes several times the time and the memory."""
    output, done = np.empty((np.count_nonzero(condition), condition.ndim), _index_dtype(index_dtype)), 0
    for span, block in dtypes.blocks(condition, _CACHED_ELEMENTS):
        rest = span.start + np.flatnonzero(block).astype(np.uint32)  # no tensor has 2^32 elements
        rows, done = output[done : done + rest.size], done + rest.size
        for axis, extent in reversed(list(enumerate(condition.shape))):
            above = rest // extent
            rows[:, axis], rest = rest - above * extent, above
    return output


def _example(rng: np.random.Generator, shape: tuple[int, ...] = (512, 512), density: float = 0.05) -> NDArray[np.bool_]:
    condition = np.empty(shape, np.bool_)
    for _, block in dtypes.blocks(condition):
        block[:] = rng.random(block.size, np.float32) < density
    return condition


def _node(job: emu.Job, x: Any) -> Any:
    return transpose(job, where(job, x, "int32"))


@emu.operator(
    inputs=["condition"],
    reference=_reference,
    algorithms=["two_pass", "one_pass"],
    example=_example,
    prepare=_device_condition,
    cases=HOOKS,
    c=[NONZERO],
    onnx={"NonZero": _node},
)
def where(job: emu.Job, condition: NDArray[Any], index_dtype: Any = "int64") -> NDArray[Any]:
    """The `[count, rank]` coordinates of the non-zero elements, in row-major order."""
    index_dtype, rank = _index_dtype(index_dtype), condition.ndim
    if not condition.size:
        job.tiling(emu.Tiling(algorithm="two_pass"), element_bytes=condition.itemsize)
        return job.output((0, rank), index_dtype)
    if max(condition.shape, default=0) > 2 ** (8 * index_dtype.itemsize - 1):
        raise emu.EmuError(f"int32 cannot hold the coordinates of the shape {condition.shape}. Use index_dtype int64.")

    largest_output = condition.size * (rank * index_dtype.itemsize + 1) * (job.memory == "private")
    spare = max(job.l2_free_bytes - largest_output, 0)
    problem = Problem(condition.size, condition.itemsize, rank, index_dtype.itemsize, len(job.cores), spare)
    default = problem.default(job.chip, job.requested.algorithm, job.operand_free_bytes)
    tiling = job.tiling(default, l2_bytes=problem.l2_bytes, events=problem.events, element_bytes=condition.itemsize)
    sizes = problem.sizes(tiling)
    extents = job.scratch(rank, np.uint32, "shape")
    extents[:] = condition.shape
    counts = job.scratch(problem.tiles(tiling), np.int64, "counts")
    offsets = job.scratch(counts.size + 1, np.int64, "offsets")
    spill = job.scratch(2 * sizes.spill_marks * len(job.cores), np.uint32, "spill")

    flat = condition.reshape(-1)
    buffer_bytes = aligned(8 * sizes.kept_marks, problem.l2_bytes(tiling))
    job.require_l2(buffer_bytes)
    if tiling.algorithm == "two_pass":
        job.phase(two_pass.count, flat, counts, sizes, tiling)
    else:
        job.phase(one_pass.mark, flat, counts, spill, sizes, tiling)
    job.phase(scan, counts, offsets, sizes)

    output = job.output((int(offsets[-1]), rank), index_dtype)
    if output.size:
        job.require_l2(buffer_bytes)
        if tiling.algorithm == "two_pass":
            job.phase(two_pass.write, flat, offsets, extents, output, sizes, tiling)
        else:
            job.phase(one_pass.write, condition.size, spill, offsets, extents, output, sizes, tiling)
    return output
