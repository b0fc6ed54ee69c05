"""Reductions along any axes. Each run of neighbouring axes is a phase, which cores share if it has few results."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.compiler.pointers import flat
from emu.core.elements import get, put
from emu.errors import EmuError
from emu.operators.calling import call_naming
from emu.operators.declare import Operator
from emu.operators.families import common
from emu.operators.families.accumulating import RUN, carry_kernel, chain_kernel, levels_for, tree_kernel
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
def _along_rows(combine: Kernel, fold: Kernel, finish: Kernel) -> Kernel:
    carry = carry_kernel(combine)

    def along(core: Any, blocks: Any, initial: Any, count: Any) -> None:
        steps = 0
        for step, x, out, totals, partial in core.blocks(blocks):
            steps = 1 if step.first else steps + 1
            if step.first:
                core.fill(totals, initial)
            for row in range(len(x)):
                totals[0, row] = combine(totals[0, row], fold(initial, flat(x[row]), partial, ()))
            carry(totals, 0 if step.last else steps, initial)
            if step.last:
                for row in range(len(x)):
                    put(out[row], 0, finish(totals[-1, row], count))

    return Kernel(along)


@functools.cache
def _across_rows(combine: Kernel, term: Kernel, finish: Kernel) -> Kernel:
    carry = carry_kernel(combine)

    def across(core: Any, blocks: Any, initial: Any, count: Any) -> None:
        for step, x, out, totals, _ in core.blocks(blocks):
            (slabs, rows, width), earlier, done = x.shape, step.start[2], 0
            if step.first:
                core.fill(totals, initial)
            while done < rows:
                stop = min(rows, done + RUN - (earlier + done) % RUN) if len(totals) > 1 else rows
                for slab in range(slabs):
                    sums = totals[0, slab * width :]
                    for row in range(done, stop):
                        for i in range(width):
                            sums[i] = combine(sums[i], term(get(x[slab, row], i)))
                done = stop
                carry(totals, earlier + done, initial)
            if step.last:
                carry(totals, 0, initial)
                for i in range(out.size):
                    put(flat(out), i, finish(totals[-1, i], count))

    return Kernel(across)


def _same(x: Any) -> Any:
    return x


def _total(total: Any, count: Any) -> Any:
    return total


class _Pass(NamedTuple):
    """One phase of a reduction, which reduces each part of the middle axis to one element."""

    shape: tuple[int, int, int]
    """Its input, as (outer, reduced, inner)."""
    part_length: int
    is_first: bool = False
    is_last: bool = False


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
        passes = list(_passes(job, x.shape, axes, x.itemsize))
        passes[0] = passes[0]._replace(is_first=True)
        passes[-1] = passes[-1]._replace(is_last=True)
        terms = math.prod(x.shape[each] for each in axes)
        for each in passes:
            outer, reduced, inner = each.shape
            results = outer, _parts(reduced, each.part_length), inner
            target = out.reshape(results) if each.is_last else job.scratch(results, dtype, "partial")
            self._phase(job, each, x.reshape(each.shape), target, dtype, terms)
            x = target
        return out

    def _phase(
        self, job: Job, this: _Pass, x: NDArray[Any], out: NDArray[Any], dtype: np.dtype[Any], terms: int
    ) -> None:
        """Runs one pass, which accumulates in `dtype`. Each result of the whole reduction has `terms` terms."""
        is_float, narrow = dtype.kind in "fc", common.is_narrow(dtype)
        rounds = is_float and not math.isinf(self.initial)
        combine = common.scalar_kernel(self.combine, narrow, reordered=not rounds)
        term = common.scalar_kernel(self.term if this.is_first else _same, narrow)
        finish = common.scalar_kernel(self.finish if this.is_last else _total, narrow)
        levels = levels_for(this.part_length) if rounds else 1
        if x.shape[2] == 1:
            kernel = _along_rows(combine, (tree_kernel if levels > 1 else chain_kernel)(combine, term), finish)
        else:
            kernel = _across_rows(combine, term, finish)
        blocks = job.blocks(
            f"o {this.part_length}*p+r i -> (o p) i, level (o p i), r",
            *(x, out, dtype, dtype if x.shape[2] == 1 and levels > 1 else None),
            sizes={"p": 1, "level": levels},
            extents={"r": this.part_length, "level": levels},
        )
        initial = dtype.type(self.initial if is_float else np.clip(self.initial, *_bounds(dtype)))
        count = np.finfo(dtype).dtype.type(terms) if is_float else terms
        job.phase(kernel, blocks, initial, count, name="reduce" if this.is_first else "combine")


def _bounds(dtype: np.dtype[Any]) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _parts(extent: int, length: int) -> int:
    return -(-extent // length) if extent else 1


def _passes(job: Job, shape: tuple[int, ...], axes: tuple[int, ...], itemsize: int) -> Iterator[_Pass]:
    """Each run of reduced axes takes one pass, or two if cores share it. The longest run goes first."""
    dimensions = ((axis in axes, extent) for axis, extent in enumerate(shape) if extent != 1)
    runs = [(key, math.prod(n for _, n in run)) for key, run in itertools.groupby(dimensions, lambda each: each[0])]
    extents = [extent for _, extent in runs]
    reduced = [axis for axis, (is_reduced, _) in enumerate(runs) if is_reduced]
    if not reduced:
        yield _Pass((1, 1, math.prod(shape)), 1)
    for axis in sorted(reduced, key=lambda axis: -extents[axis]):
        folded = math.prod(extents[:axis]), extents[axis], math.prod(extents[axis + 1 :])
        length = part_length(job, folded, itemsize)
        yield _Pass(folded, length)
        if (parts := _parts(folded[1], length)) > 1:
            yield _Pass((folded[0], parts, folded[2]), parts)
        extents[axis] = 1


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
            host_checks=(),
            **defaults | declarations,
        )

    return declare
