"""Operators that centre each row, add up a term of its elements, and then scale each by that total.

A row that fits in L2 is loaded once. A longer one is loaded once for each of the three passes.
"""

from __future__ import annotations

import functools
import inspect
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from emu.compiler.decorators import INTERNAL
from emu.core.elements import get, put
from emu.errors import EmuError
from emu.math import maximum
from emu.operators.declare import Operator
from emu.operators.families import common
from emu.operators.families.accumulating import add_line, carry_sums, chain_kernel, levels_for, plus, tree_kernel
from emu.operators.families.common import get_each, row_of_each
from emu.operators.families.tolerances import rounding
from emu.runtime.job import Job
from emu.runtime.kernel import Kernel
from emu.values.units import as_axis

_CENTRING, _SUMMING, _FINISHING = range(3)
"""The passes over a row."""
_NUMPY_ERRORS = {"error_model": "numpy"}


class _Row(NamedTuple):
    is_whole: bool
    """Whether a block holds whole rows, so that one step makes all the passes."""
    length: int
    count: Any
    """The length, in the working dtype."""
    first_pivot: Any


@Kernel
def _greater(a: Any, b: Any) -> Any:
    return maximum(a, b)


@Kernel
def _as_pivot(element: Any, pivot: Any) -> Any:
    return type(pivot)(element)


@Kernel
def _centred(element: Any, pivot: Any, offset: Any) -> Any:
    """The centre is `pivot + offset`. Taken off one after the other, they lose no digit of a row far from zero."""
    return type(offset)(type(pivot)(element) - pivot) - offset


def _line(block: Any, slab: int, lane: int) -> Any:
    """A row of an (outer, row) or an (outer, row, inner) block."""
    return block[slab] if block.ndim == 2 else block[slab, :, lane]


overload(_line, strict=False, jit_options=INTERNAL)(
    lambda block, slab, lane: (
        (lambda block, slab, lane: block[slab]) if block.ndim == 2 else lambda block, slab, lane: block[slab, :, lane]
    )
)


@functools.cache
def _centring(centre: str | None) -> Callable[..., Any]:
    """Makes the helper for the first pass over a piece of a row. It gives the pivot, and a sum of distances from it."""
    largest_of, distances_of = chain_kernel(_greater, _as_pivot), tree_kernel(plus, _centred)

    def by_largest(line: NDArray[Any], pivot: Any, zero: Any, begins: bool, partial: NDArray[Any]) -> Any:
        return largest_of(pivot, line, partial, (pivot,)), zero

    def by_mean(line: NDArray[Any], pivot: Any, zero: Any, begins: bool, partial: NDArray[Any]) -> Any:
        """The pivot is the first piece's mean, as near as the dtype has it."""
        if begins:
            pivot = type(pivot)(distances_of(zero, line, partial, (pivot, zero)) / type(zero)(line.size))
        return pivot, distances_of(zero, line, partial, (pivot, zero))

    def by_zero(line: NDArray[Any], pivot: Any, zero: Any, begins: bool, partial: NDArray[Any]) -> Any:
        return pivot, zero

    return Kernel({"max": by_largest, "mean": by_mean, None: by_zero}[centre], _NUMPY_ERRORS)


@functools.cache
def _kernel(centre: str | None, term: Kernel, finish: Kernel, but_one: bool) -> Kernel:
    find_centre, first_pass, is_mean = _centring(centre), _CENTRING if centre else _SUMMING, centre == "mean"
    keeps_terms = centre == "max"  # those are exponentials, and cost more than a store
    add_terms = tree_kernel(plus, Kernel(lambda element, pivot, offset: term(_centred(element, pivot, offset))))

    def each_row(core: Any, blocks: Any, row: _Row, parameters: tuple[Any, ...]) -> None:
        kind, steps = type(row.count), 0
        zero = kind(0)
        for found in core.blocks(blocks):
            step, x, others = found[0], found[1], found[2:-8]
            out, totals, pivots, distances, sums, ties, terms, partial = found[-8:]
            this_pass, begins = first_pass + step.start[5], step.start[2] == step.start[3] == 0
            lanes = step.size[4]
            if step.first:
                core.fill(pivots, row.first_pivot)
                core.fill(distances, zero)
                core.fill(sums, zero)
            for at in range(pivots.size):
                slab = at // lanes if x.ndim == 3 else at
                line, results = _line(x, slab, at - slab * lanes), _line(out, slab, at - slab * lanes)
                if this_pass == _CENTRING:
                    pivots[at], distance = find_centre(line, pivots[at], zero, begins, partial)
                    distances[0, at] += distance
                    if not row.is_whole:
                        continue
                pivot, offset = pivots[at], distances[-1, at] / row.count if is_mean else zero
                equals = 0
                if keeps_terms:
                    for i in range(line.size):
                        centred = _centred(get(line, i), pivot, offset)
                        is_left_out = but_one and centred == 0
                        terms[i] = zero if is_left_out else kind(term(centred))
                        equals += is_left_out
                if this_pass != _FINISHING:
                    if keeps_terms:
                        sums[0, at] += add_line(zero, terms[: line.size], partial, ())
                    else:
                        sums[0, at] += add_terms(zero, line, partial, (pivot, offset))
                    if but_one:
                        ties[at] = equals if begins else ties[at] + equals
                    if not row.is_whole:
                        continue
                total, rows = sums[-1, at], row_of_each(others, (0, slab))
                if but_one:
                    total += kind(ties[at] - 1) * kind(term(zero))
                if totals.size:
                    put(totals, at, total.real)
                for i in range(results.size):
                    centred = _centred(get(line, i), pivot, offset)
                    own = terms[i] if keeps_terms and not but_one else kind(term(centred))
                    put(results, i, finish(centred, own, total, row.count, *(get_each(rows, i) + parameters)))
            if not row.is_whole and this_pass != _FINISHING:
                ends = (step.start[2] + step.size[2]) * (step.start[3] + step.size[3]) == row.length
                steps = 1 if begins else steps + 1
                carry_sums(distances if this_pass == _CENTRING else sums, 0 if ends else steps, zero)

    return Kernel(each_row, _NUMPY_ERRORS)


@dataclass(frozen=True)
class Rows:
    """`finish(centred, term, total, count, *others, *parameters)` gives each element."""

    finish: Callable[..., Any]
    term: Callable[..., Any]
    centre: str | None
    but_one: bool = False

    def run(
        self,
        job: Job,
        x: NDArray[Any],
        out: NDArray[Any],
        others: Sequence[NDArray[Any]] = (),
        totals: NDArray[Any] | None = None,
        **parameters: Any,
    ) -> None:
        """`x` and `out` are (outer, row, inner), `others` are rows, and `totals` is (outer, inner), if wanted.

        Or, where `others` differ by channel: `x` and `out` are (batch, group, channel, row, inner), a group's channels
        make up one row, and `others` broadcast to (group, channel, row).
        """
        if x.ndim == 3:
            x, out, others = x[None, :, None], out[None, :, None], [each[None, None] for each in others]
        dtype, (_, _, channels, extent, inner) = common.working_dtype(out.dtype), x.shape
        length = channels * extent
        row_bytes = length * max(x.itemsize, out.itemsize)
        needed = row_bytes * (4 * min(inner, 16) + 2 * len(others)) + 2 * length * dtype.itemsize + 2048
        is_whole = needed <= job.l2_free_bytes and row_bytes <= (job.requested.tile_bytes or row_bytes)
        passes, levels = (1, 1) if is_whole else (3 if self.centre else 2, levels_for(length))
        # fp32 cannot tell large integers apart, so they are centred before they are converted.
        pivots = np.dtype(np.int64) if x.dtype.kind == "i" and x.itemsize >= 4 else dtype

        source = "(b o) (c n i)" if inner == 1 else "(b o) (c n) i"
        target = source.replace("n", f"n+{extent}*p-{extent * (passes - 1)}")  # only the last pass lies inside it
        inputs = [source, *("() 0 (c n)" if len(each) == 1 else "() o (c n)" for each in others)]
        kept = [  # in the order in which the kernel takes them
            (target, out),
            ("(b o i)", None if totals is None else totals[None]),
            ("(o i)", pivots),
            ("level (o i)", dtype),
            ("level (o i)", dtype),
            ("(o i)", np.dtype(np.int32)),
            ("(c n)", dtype) if self.centre == "max" else ("()", dtype),
            ("(c n)", dtype),
        ]
        whole_row = {"c": max(channels, 1), "n": max(extent, 1)} if is_whole else {}
        blocks = job.blocks(
            f"{', '.join(inputs)} -> {', '.join(entry for entry, _ in kept)}",
            *(x, *others, *(operand for _, operand in kept)),
            sizes={"b": 1, "p": 1, "level": levels} | whole_row,
            extents={"p": passes, "level": levels},
            inner="p c n",
        )
        term, finish = (common.scalar_kernel(each, common.is_narrow(dtype)) for each in (self.term, self.finish))
        lowest = np.iinfo(np.int32).min if pivots.kind == "i" else -math.inf
        row = _Row(is_whole, length, dtype.type(length), pivots.type(lowest if self.centre == "max" else 0))
        kernel = _kernel(self.centre, term, finish, self.but_one)
        job.phase(kernel, blocks, row, common.scalars(parameters, dtype), name=self.finish.__name__)


def row_tolerance(result: NDArray[Any], length: int, is_centred_on_mean: bool) -> Any:
    """Of a result whose rows have that length. Around a mean, errors are of the row's spread, which is scaled to 1."""
    largest = float(np.max(np.abs(result), initial=0, where=np.isfinite(result)))
    return rounding(result, scale=(max(largest, 1) if is_centred_on_mean else largest) * (2 + math.sqrt(length) / 16))


def rowwise(
    *,
    term: Callable[..., Any],
    reference: Callable[..., Any],
    centre: str | None = None,
    others: Mapping[str, float] | None = None,
    trailing: bool = False,
    but_one: bool = False,
    kinds: str = "f",
    **declarations: Any,
) -> Callable[[Callable[..., Any]], Operator]:
    """Makes an operator `(x, *others, axis=-1, *parameters)` of `finish(centred, term, total, count, ...)`.

    `centre` is `max`, `mean` or None: it is taken off each element, and `term` of the rest is added up over the row.
    `others` are optional inputs as long as a row, each with the value that stands in for it.
    With `trailing`, a row is all axes from `axis` on. Integers give fp32.
    With `but_one`, the total leaves out one of the row's largest elements, whose term would swamp small ones.
    """
    optional = dict(others or {})
    if centre not in ("max", "mean", None):
        raise EmuError(f"centre is {centre!r}. Use 'max', 'mean' or None.")
    if but_one and centre != "max":
        raise EmuError("but_one leaves out a row's largest element, which needs centre='max'.")

    def row_axes(x: NDArray[Any], axis: Any) -> slice:
        first = as_axis(axis, max(x.ndim, 1))
        return slice(first, max(x.ndim, 1) if trailing else first + 1)

    def rule(x: NDArray[Any], *given: Any, axis: Any) -> tuple[tuple[int, ...], Any]:
        row = x.shape[row_axes(x, axis)]
        for name, other in zip(optional, given, strict=True):
            extents = itertools.zip_longest(reversed(getattr(other, "shape", ())), reversed(row), fillvalue=1)
            if any(own not in (1, wanted) for own, wanted in extents):
                raise EmuError(f"{name} has the shape {other.shape}, which does not broadcast to a row's, {row}.")
        return x.shape, x.dtype if x.dtype.kind in "fc" else np.float32

    def declare(finish: Callable[..., Any]) -> Operator:
        rows = Rows(finish, term, centre, but_one)

        def run(job: Job, x: NDArray[Any], *given: Any, axis: Any, **parameters: Any) -> NDArray[Any]:
            out, axes = job.output(), row_axes(x, axis)
            shape = math.prod(x.shape[: axes.start]), math.prod(x.shape[axes]), math.prod(x.shape[axes.stop :])
            lines = [
                _as_row(job, *each, x.shape[axes], out.dtype) for each in zip(optional.items(), given, strict=True)
            ]
            rows.run(job, x.reshape(shape), out.reshape(shape), lines, **parameters)
            return out

        def tolerance(result: NDArray[Any], x: NDArray[Any], *_: Any, axis: Any) -> Any:
            return row_tolerance(result, math.prod(x.shape[row_axes(x, axis)]), centre == "mean")

        own = list(inspect.signature(finish).parameters.values())[4 + len(optional) :]
        inputs = [common.parameter("x"), *(common.parameter(name, None) for name in optional)]
        defaults: dict[str, Any] = {"tolerance": tolerance, "example": lambda shape=(512, 512): {"x": shape}}
        operator = Operator(
            common.disguised(run, finish, [*inputs, common.parameter("axis", -1), *own]),
            ["x", *optional],
            common.in_high_precision(reference, rule),
            output=rule,
            kinds=kinds,
            host_checks=(),
            **defaults | declarations,
        )
        operator.rows = rows  # type: ignore[attr-defined]
        return operator

    return declare


def _as_row(job: Job, named: tuple[str, float], given: Any, row: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """One element, or one for each of a row's."""
    if given is not None and given.size in (1, math.prod(row)):
        return given.reshape(-1)
    line = job.scratch(1 if given is None else row, dtype, named[0])
    line[...] = named[1] if given is None else given
    return line.reshape(-1)
