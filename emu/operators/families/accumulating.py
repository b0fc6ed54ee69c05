"""How kernels add up many floats without losing digits: as a tree, in which no total takes more than 16 terms.

In one long chain each term is rounded against an ever larger total, and a million times 0.1 gives 100,958. The order
here is written out, so it is the same on every host, checked or not, and its loads and stores are counted.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.core.elements import get
from emu.runtime.kernel import Kernel

RUN = 16
"""The most terms in one chain."""
_WAYS = 8


def levels_for(terms: int) -> int:
    """How many levels of totals `carry` needs for that many terms."""
    levels = 1
    while RUN**levels < terms:
        levels += 1
    return levels


@functools.cache
def chain_kernel(combine: Kernel, term: Kernel) -> Callable[..., Any]:
    """As `tree_kernel`, for a short line, or for work that no order changes."""

    def chain(total: Any, line: NDArray[Any], partial: NDArray[Any], arguments: tuple[Any, ...]) -> Any:
        for i in range(line.size):
            total = type(total)(combine(total, term(get(line, i), *arguments)))
        return total

    return Kernel(chain)


@functools.cache
def tree_kernel(combine: Kernel, term: Kernel) -> Callable[..., Any]:
    """Makes the helper that combines `total` with `term(element, *arguments)` for each element of a line in L2.

    Each pass combines the eighths of what is left into one, in the scratch `partial`.
    """

    def tree(total: Any, line: NDArray[Any], partial: NDArray[Any], arguments: tuple[Any, ...]) -> Any:
        kind, eighth = type(total), line.size // _WAYS if line.size > RUN else 0
        for i in range(_WAYS * eighth, line.size):
            total = kind(combine(total, term(get(line, i), *arguments)))
        for i in range(eighth):
            value = kind(term(get(line, i), *arguments))
            for way in range(1, _WAYS):
                value = kind(combine(value, term(get(line, np.uint64(way * eighth + i)), *arguments)))
            partial[i] = value
        while eighth:
            size, eighth = eighth, eighth // _WAYS if eighth > RUN else 0
            for i in range(_WAYS * eighth, size):
                total = kind(combine(total, partial[i]))
            for i in range(eighth):
                value = partial[i]
                for way in range(1, _WAYS):
                    value = kind(combine(value, partial[np.uint64(way * eighth + i)]))
                partial[i] = value
        return total

    return Kernel(tree)


@functools.cache
def carry_kernel(combine: Kernel) -> Callable[..., None]:
    """Makes the helper for terms that arrive one by one, as rows or blocks do.

    `totals` has a row for each level. A kernel adds a term to row 0 and then calls it, with how many it has added.
    A full level is carried into the next. With 0 for `terms`, all is carried into the last, which is the result.
    """

    def carry(totals: NDArray[Any], terms: int, initial: Any) -> None:
        level = 0
        while terms % RUN == 0 and level + 1 < len(totals):
            low, high = totals[level], totals[level + 1]
            for i in range(low.size):
                high[i], low[i] = combine(high[i], low[i]), initial
            level, terms = level + 1, terms // RUN

    return Kernel(carry)


@Kernel
def plus(total: Any, term: Any) -> Any:
    return total + term


@Kernel
def itself(element: Any) -> Any:
    return element


add_line, carry_sums = tree_kernel(plus, itself), carry_kernel(plus)
