"""Where the bytes of a DMA lie on the host, as places in a bitmap. Tensors may overlap there, and may be strided."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.compiler.decorators import inlined
from emu.core.tensor import host_run
from emu.log.events import STORE


class Layouts:
    def __init__(self, tensors: Mapping[int, tuple[int, int, tuple[int, ...]]]) -> None:
        """By tensor: the place of its first element, its item size, and its shape and strides if it is strided."""
        self._indices = np.array(sorted(tensors), np.int64)
        self.table = np.zeros((len(tensors), 3 + max(len(each[2]) for each in tensors.values())), np.int64)
        for row, (_, (place, itemsize, extents)) in zip(self.table, sorted(tensors.items()), strict=True):
            row[: 3 + len(extents)] = place, itemsize, len(extents), *extents

    def rows_of(self, events: NDArray[np.void]) -> NDArray[np.int64]:
        """For each event its row of `table`, or -1 if it is no DMA of these tensors."""
        known = (events["kind"] <= STORE) & np.isin(events["tensor"], self._indices)
        return np.where(known, np.searchsorted(self._indices, events["tensor"]), -1)


@inlined
def run_at(layout: Any, offset: int, stop: int) -> tuple[int, int]:
    """The place of a tensor's byte, and how many of those up to `stop` follow it there."""
    if not layout[2]:
        return layout[0] + offset, stop - offset
    return layout[0] + host_run(layout[3 : 3 + layout[2]], offset // layout[1])[0], layout[1]
