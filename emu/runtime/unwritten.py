"""Under the checker: tells the shadow which bytes of a job's tensors have no value, and finds outputs left so."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.log import sites
from emu.machine.checker import POISON, Checker
from emu.machine.memory import Allocation, Placed


class _Made(NamedTuple):
    array: weakref.ref[NDArray[Any]]
    itemsize: int
    site: int
    is_output: bool
    gaps: tuple[int, int]
    """When it was last looked at: how many elements had no value, and the first of them."""


class Unwritten:
    def __init__(self, checker: Checker) -> None:
        self._checker = checker
        self._made: dict[Allocation, _Made] = {}
        self._known: set[Allocation] = set()

    def watch(self, allocation: Allocation, array: NDArray[Any], is_output: bool) -> None:
        """For a tensor that the job has just made."""
        self._checker.declare(allocation.host, allocation.host + array.nbytes, unset=True)
        self._known.add(allocation)
        if array.size:
            self._made[allocation] = _Made(
                weakref.ref(array), array.itemsize, sites.caller(), is_output, (array.size, 0)
            )

    def before_phase(self, tensors: Sequence[Placed], writable: Sequence[bool]) -> None:
        for tensor in tensors:
            if tensor.allocation not in self._known:  # it may lie where a dead tensor of the job did
                self._checker.declare(*tensor.span, unset=False)
        for allocation in self._made.keys() & {tensor.allocation for tensor in tensors}:
            self._note_host_writes(allocation)
        written = [tensor.span for tensor, is_writable in zip(tensors, writable, strict=True) if is_writable]
        read = [tensor.span for tensor, is_writable in zip(tensors, writable, strict=True) if not is_writable]
        self._checker.begin_call(any(one[0] < other[1] and other[0] < one[1] for one in written for other in read))

    def after_phase(self, tensors: Sequence[Placed]) -> None:
        for allocation in self._made.keys() & {tensor.allocation for tensor in tensors}:
            self._count_gaps(allocation)

    def _note_host_writes(self, allocation: Allocation) -> None:
        """An element with any byte that is no longer the poison has been written. So has a lone byte between two."""
        made = self._made[allocation]
        if (array := made.array()) is None or not any(self._checker.unset_bytes(*_span(allocation))):
            return
        data = array.reshape(-1).view(np.uint8)
        if data.min() == data.max() == POISON:
            return
        is_poison = (data == POISON).reshape(-1, made.itemsize).all(axis=1)
        if made.itemsize == 1:
            is_poison[1:-1] &= is_poison[:-2] | is_poison[2:]
        self._checker.keep_unset(allocation.host, np.repeat(is_poison, made.itemsize))

    def _count_gaps(self, allocation: Allocation) -> None:
        made, nbytes, first = self._made[allocation], 0, None
        for start, unset in self._checker.unset_bytes(*_span(allocation)):
            if count := int(np.count_nonzero(unset)):
                nbytes += count
                first = start + int(unset.argmax()) - allocation.host if first is None else first
        if first is None:
            del self._made[allocation]
        else:
            self._made[allocation] = made._replace(gaps=(-(-nbytes // made.itemsize), first // made.itemsize))

    def of_outputs(self) -> Iterator[str]:
        for allocation in [each for each, made in self._made.items() if made.is_output and made.array() is not None]:
            self._note_host_writes(allocation)
            self._count_gaps(allocation)
        for allocation, (_, _, site, is_output, (count, first)) in self._made.items():
            if is_output:
                yield (
                    f"{count:,} of the elements of {allocation.name} are left unwritten, "
                    f"from {allocation.name}[{first}] on; store to all of it ({sites.decode(site)})."
                )


def _span(allocation: Allocation) -> tuple[int, int]:
    return allocation.host, allocation.host + allocation.nbytes
