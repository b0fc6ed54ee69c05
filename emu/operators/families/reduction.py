"""Reductions along any axes. Each run of neighbouring axes is a phase, which cores share if it has few results."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.compiler.pointers import flat
from emu.core.elements import get, put
from emu.errors import EmuError
from emu.operators.calling import call_naming
from emu.operators.declare import Operator
from emu.operators.families import common
from emu.operators.families.tolerances import summing
from emu.runtime.job import Job
from emu.runtime.kernel import Kernel
from emu.timing.distances import collides
from emu.values.units import as_axes

_LEAST_ROW_BYTES = 2048
"""A shorter row wastes DDR's time, so cores rather share the reduced axis than cut rows finer."""
_WORTH_SHARING_BYTES = 32 * 1024
_WORTH_TRYING = 4


def part_length(job: Job, shape: tuple[int, int, int], itemsize: int) -> int:
    """How to cut the middle axis of an (outer, reduced, inner) array, so that all cores work, in different banks."""
    cores, results = len(job.cores), shape[0] * max(shape[2] * itemsize // _LEAST_ROW_BYTES, 1)
    if results >= 4 * cores or shape[1] < 4 * cores or math.prod(shape) * itemsize < _WORTH_SHARING_BYTES:
        return shape[1]
    parts, row_bytes = cores // math.gcd(shape[0], cores), shape[2] * itemsize
    even, step = -(-shape[1] // parts), -(-job.chip["ddr.page_bytes"] // row_bytes)
    lengths = range(even, min(even + even // 4, shape[1]), step)[:_WORTH_TRYING]
    return next((length for length in lengths if not collides(job.chip, length * row_bytes, parts)), even)


def reduced_shape(shape: tuple[int, ...], axes: tuple[int, ...], keepdims: bool) -> tuple[int, ...]:
    return tuple(1 if axis in axes else extent for axis, extent in enumerate(shape) if keepdims or axis not in axes)


@functools.cache
def _kernel(combine: Kernel, term: Kernel, finish: Kernel, along_rows: bool) -> Kernel:
    def along(core: Any, blocks: Any, initial: Any, count: Any) -> None:
        for step, x, out, totals in core.blocks(blocks):
            for row in range(len(x)):
                line, total = flat(x[row]), initial
                for i in range(line.size):
                    total = type(initial)(combine(total, term(get(line, i))))
                totals[row, 0] = total if step.first else combine(totals[row, 0], total)
                if step.last:
                    put(out[row], 0, finish(totals[row, 0], count))

    def across(core: Any, blocks: Any, initial: Any, count: Any) -> None:
        for step, x, out, totals in core.blocks(blocks):
            for slab in range(len(x)):
                sums = totals[slab]
                for i in range(sums.size * step.first):
                    sums[i] = initial
                for row in range(x.shape[1]):
                    for i in range(sums.size):
                        sums[i] = combine(sums[i], term(get(x[slab, row], i)))
                for i in range(sums.size * step.last):
                    put(out[slab], i, finish(sums[i], count))

    return Kernel(along if along_rows else across)


def _same(x: Any) -> Any:
    return x


def _total(total: Any, count: Any) -> Any:
    return total


@dataclass(frozen=True)
class _Reduction:
    combine: Callable[..., Any]
    initial: float
    term: Callable[..., Any]
    finish: Callable[..., Any]
    returns: Callable[[np.dtype[Any]], Any]
    accumulates: Callable[[np.dtype[Any]], Any] | None

    def rule(self, x: NDArray[Any], axis: Any, keepdims: bool) -> tuple[tuple[int, ...], Any]:
        axes = as_axes(axis, x.ndim)
        if math.isinf(self.initial) and any(x.shape[each] == 0 for each in axes):
            raise EmuError(f"The shape {x.shape} has nothing to choose from along the axes {axes}. Reduce others.")
        return reduced_shape(x.shape, axes, keepdims), self.returns(x.dtype)

    def run(self, job: Job, x: NDArray[Any], axis: Any, keepdims: bool) -> NDArray[Any]:
        axes, out = as_axes(axis, x.ndim), job.output()
        dtype = common.working_dtype(np.dtype((self.accumulates or self.returns)(x.dtype)))
        initial = dtype.type(np.clip(self.initial, *_bounds(dtype)) if dtype.kind in "biu" else self.initial)
        count = (np.finfo(dtype).dtype.type if dtype.kind in "fc" else int)(math.prod(x.shape[each] for each in axes))
        passes, narrow = list(_passes(job, x.shape, axes, x.itemsize)), common.is_narrow(dtype)
        for number, (shape, length) in enumerate(passes, 1):
            last, results = number == len(passes), (shape[0], _parts(shape[1], length), shape[2])
            target = out.reshape(results) if last else job.scratch(results, dtype, "partial")
            kernel = _kernel(
                common.scalar_kernel(self.combine, narrow, reordered=True),
                common.scalar_kernel(self.term if number == 1 else _same, narrow),
                common.scalar_kernel(self.finish if last else _total, narrow),
                shape[2] == 1,
            )
            spec = f"o {length}*p+r i -> (o p) i, (o p) i"
            blocks = job.blocks(spec, x.reshape(shape), target, dtype, sizes={"p": 1}, extents={"r": length})
            job.phase(kernel, blocks, initial, count, name="reduce" if number == 1 else "combine")
            x = target
        return out


def _bounds(dtype: np.dtype[Any]) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _parts(extent: int, length: int) -> int:
    return -(-extent // length) if extent else 1


def _passes(job: Job, shape: tuple[int, ...], axes: tuple[int, ...], itemsize: int) -> Iterator[tuple[Any, int]]:
    """Each as an (outer, reduced, inner) shape, with the length of the middle's parts. The longest goes first."""
    dimensions = ((axis in axes, extent) for axis, extent in enumerate(shape) if extent != 1)
    runs = [(key, math.prod(n for _, n in run)) for key, run in itertools.groupby(dimensions, lambda each: each[0])]
    extents, reduced = [extent for _, extent in runs], [place for place, (key, _) in enumerate(runs) if key]
    if not reduced:
        yield (1, 1, math.prod(shape)), 1
    for place in sorted(reduced, key=lambda place: -extents[place]):
        folded = math.prod(extents[:place]), extents[place], math.prod(extents[place + 1 :])
        yield folded, (length := part_length(job, folded, itemsize))
        if (parts := _parts(folded[1], length)) > 1:
            yield (folded[0], parts, folded[2]), parts
        extents[place] = 1


def reduction(
    *,
    initial: float,
    reference: Callable[..., Any],
    kinds: str = "f",
    term: Callable[..., Any] = _same,
    finish: Callable[..., Any] = _total,
    returns: Callable[[np.dtype[Any]], Any] = _same,
    accumulates: Callable[[np.dtype[Any]], Any] | None = None,
    **declarations: Any,
) -> Callable[[Callable[..., Any]], Operator]:
    """Makes an operator `(x, axis=None, keepdims=False)` of a function that combines two totals, in any order.

    `initial` changes no total; an infinity stands for an integer's bound. `term` is applied to each element first,
    and `finish(total, count)` last. `returns` and `accumulates` give a dtype for the input's.
    """

    def expected(x: NDArray[Any], axis: Any, keepdims: bool) -> Any:
        axes = as_axes(axis, x.ndim)
        return reference(x, axis=axes, keepdims=bool(keepdims))

    def tolerance(result: NDArray[Any], x: NDArray[Any], axis: Any) -> Any:
        magnitudes = call_naming(expected, np.abs(common.widened(x)), axis=axis, keepdims=False)
        return summing(result, x.size // max(result.size, 1), 0.0 if math.isinf(initial) else magnitudes)

    def declare(combine: Callable[..., Any]) -> Operator:
        family = _Reduction(combine, initial, term, finish, returns, accumulates)

        def run(job: Job, x: NDArray[Any], **parameters: Any) -> NDArray[Any]:
            return family.run(job, x, **parameters)

        def rule(x: NDArray[Any], axis: Any, keepdims: bool) -> Any:
            return family.rule(x, axis, keepdims)

        signature = common.parameter("x"), common.parameter("axis", None), common.parameter("keepdims", False)
        defaults: dict[str, Any] = {"tolerance": tolerance, "example": lambda shape=(512, 512): {"x": shape}}
        return Operator(
            common.disguised(run, combine, signature),
            ["x"],
            common.in_high_precision(expected, rule),
            output=rule,
            kinds=kinds,
            **defaults | declarations,
        )

    return declare
