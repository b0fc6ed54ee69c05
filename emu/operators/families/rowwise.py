"""Operators that centre each row, add up a term of its elements, and then scale each by that total.

A row that fits in L2 is loaded once. A longer one is loaded once for each of the three passes.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from emu.compiler.decorators import INTERNAL
from emu.core.elements import get, put
from emu.errors import EmuError
from emu.math import maximum
from emu.operators.declare import Operator
from emu.operators.families import common
from emu.operators.families.common import get_each
from emu.operators.families.tolerances import rounding
from emu.runtime.job import Job
from emu.runtime.kernel import Kernel
from emu.values.units import as_axis

_CENTRE, _TOTAL, _FINISH, _ALL = range(4)


def _add(a: Any, b: Any) -> Any:
    return a + b


def _greater(a: Any, b: Any) -> Any:
    return maximum(a, b)


def _line(block: Any, slab: int, lane: int) -> Any:
    """A row of an (outer, row) or an (outer, row, inner) block."""
    return block[slab] if block.ndim == 2 else block[slab, :, lane]


overload(_line, strict=False, jit_options=INTERNAL)(
    lambda block, slab, lane: (
        (lambda block, slab, lane: block[slab]) if block.ndim == 2 else lambda block, slab, lane: block[slab, :, lane]
    )
)


@functools.cache
def _kernel(centre: str | None, term: Kernel, finish: Kernel, but_one: bool) -> Kernel:
    add = common.scalar_kernel(_add, False, reordered=True)
    fold, is_mean, is_centred = (
        common.scalar_kernel(_greater, False) if centre == "max" else add,
        centre == "mean",
        bool(centre),
    )

    def each_row(core: Any, blocks: Any, is_whole: bool, initial: Any, count: Any, parameters: Any) -> None:
        kind = type(count)
        for found in core.blocks(blocks):
            step, x, others = found[0], found[1], found[2:-5]
            out, totals, centres, peaks, terms = found[-5:]
            now, begins = _ALL if is_whole else step.start[-1] + 1 - is_centred, step.start[1] == 0
            for slab in range(totals.shape[0]):
                for lane in range(totals.shape[1]):
                    row, results, middle = _line(x, slab, lane), _line(out, slab, lane), initial
                    if now == _CENTRE or (now == _ALL and is_centred):
                        for i in range(row.size):
                            middle = fold(middle, kind(get(row, i)))
                        middle = middle / count if is_mean else middle
                        centres[slab, lane] = middle if begins else fold(centres[slab, lane], middle)
                    if now == _CENTRE:
                        continue
                    middle, total = centres[slab, lane] if is_centred else initial, kind(0)
                    ties = kind(0)
                    for i in range(row.size):
                        centred = kind(get(row, i)) - middle
                        terms[i] = term(centred)
                        if but_one and centred == 0:
                            ties = add(ties, kind(1))
                        else:
                            total = add(total, terms[i])
                    if now != _FINISH:
                        totals[slab, lane] = total if begins else totals[slab, lane] + total
                    total = totals[slab, lane]
                    if but_one:
                        if now != _FINISH:
                            peaks[slab, lane] = ties if begins else peaks[slab, lane] + ties
                        total += kind((peaks[slab, lane] - kind(1)) * term(kind(0)))
                    for i in range(results.size):
                        numbers = kind(get(row, i)) - middle, terms[i], total, count
                        put(results, i, finish(*(numbers + get_each(others, i) + parameters)))

    return Kernel(each_row, {"error_model": "numpy"})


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
        """`x` and `out` are (outer, row, inner), `others` are rows, and `totals` is (outer, inner), if wanted."""
        dtype, (_, length, inner) = common.working_dtype(out.dtype), x.shape
        row_bytes = length * max(x.itemsize, out.itemsize)
        needed = row_bytes * (4 * min(inner, 16) + 2 * len(others)) + length * dtype.itemsize + 1024
        is_whole = needed <= job.l2_free_bytes and row_bytes <= (job.requested.tile_bytes or row_bytes)
        passes = 1 if is_whole else 2 + bool(self.centre)
        row = "o (n i)" if inner == 1 else "o n i"
        late = row.replace("n", f"n+{length}*p-{length * (passes - 1)}")  # only the last pass lies inside the output
        blocks = job.blocks(
            f"{', '.join([row, *['n'] * len(others)])} -> {late}, o i, o i, o i, n",
            *(x, *others, out, dtype if totals is None else totals, dtype, dtype if self.but_one else None, dtype),
            sizes={"p": 1, "n": max(length, 1) if is_whole else None},
            extents={"p": passes},
            inner="p n",
        )
        narrow = common.is_narrow(dtype)
        term, finish = (common.scalar_kernel(each, narrow) for each in (self.term, self.finish))
        kernel = _kernel(self.centre, term, finish, self.but_one)
        initial, numbers = dtype.type(-math.inf if self.centre == "max" else 0), common.scalars(parameters, dtype)
        job.phase(kernel, blocks, is_whole, initial, dtype.type(length), numbers, name=self.finish.__name__)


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
            extents = zip(getattr(other, "shape", ())[::-1], (*row[::-1], *[1] * 32), strict=False)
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
            """A mean's error grows with its distance from zero, measured in the row's spread."""
            axes, scale = row_axes(x, axis), float(np.max(np.abs(result), initial=0, where=np.isfinite(result)))
            if centre == "mean" and x.size and x.ndim:
                along, wide = tuple(range(axes.start, axes.stop)), common.widened(x)
                far = np.abs(wide.mean(along)) / (wide.std(along) + 1e-3)
                scale = max(scale, 1) * (1 + float(np.max(far, initial=0, where=np.isfinite(far))))
            return rounding(result, scale=scale * (2 + math.sqrt(math.prod(x.shape[axes])) / 16))

        own = list(inspect.signature(finish).parameters.values())[4 + len(optional) :]
        inputs = [common.parameter("x"), *(common.parameter(name, None) for name in optional)]
        defaults: dict[str, Any] = {"tolerance": tolerance, "example": lambda shape=(512, 512): {"x": shape}}
        operator = Operator(
            common.disguised(run, finish, [*inputs, common.parameter("axis", -1), *own]),
            ["x", *optional],
            common.in_high_precision(reference, rule),
            output=rule,
            kinds=kinds,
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
