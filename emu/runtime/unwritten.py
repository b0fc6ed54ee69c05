"""Under the checker: loads from the job's own tensors where nothing has written, and outputs left unwritten."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.check.layouts import Layouts
from emu.check.written import POISON as POISON
from emu.check.written import Written
from emu.log import sites
from emu.runtime.operands import Allocation, Placed


class _Watched(NamedTuple):
    written: Written
    array: weakref.ref[NDArray[Any]]
    site: int
    is_output: bool


class Unwritten:
    def __init__(self) -> None:
        self._watched: dict[Allocation, _Watched] = {}

    def watch(self, allocation: Allocation, array: NDArray[Any], is_output: bool) -> None:
        if array.size:
            self._watched[allocation] = _Watched(Written(array), weakref.ref(array), sites.caller(), is_output)

    def before_phase(self, tensors: Sequence[Placed]) -> None:
        for allocation in {tensor.allocation for tensor in tensors} & self._watched.keys():
            self._note_host_writes(allocation)

    def _note_host_writes(self, allocation: Allocation) -> None:
        if (array := self._watched[allocation].array()) is not None:
            self._watched[allocation].written.note_host_writes(array)

    def after_phase(self, phase: str, logs: Sequence[NDArray[np.void]], tensors: Sequence[Placed]) -> Iterator[str]:
        for allocation in dict.fromkeys(tensor.allocation for tensor in tensors if tensor.allocation in self._watched):
            written, told = self._watched[allocation].written, False
            layouts = Layouts(
                {
                    t.index: (t.host - allocation.host, t.placement.itemsize, t.extents)
                    for t in tensors
                    if t.allocation is allocation
                }
            )
            for events in logs:
                at, element = written.follow(events, layouts)
                if at >= 0 and not told:
                    told = True
                    yield (
                        f"In phase {phase!r}, a load reads {allocation.name}[{element}], which nothing has written "
                        f"(uninitialised); store to it, or fill it, first ({sites.decode(events[at]['site'])})."
                    )
            if not written.gaps()[0]:
                del self._watched[allocation]

    def of_outputs(self) -> Iterator[str]:
        for allocation, (written, _, site, is_output) in self._watched.items():
            self._note_host_writes(allocation)
            count, first = written.gaps()
            if is_output and count:
                yield (
                    f"{count:,} of the elements of {allocation.name} are left unwritten, "
                    f"from {allocation.name}[{first}] on; store to all of it ({sites.decode(site)})."
                )
