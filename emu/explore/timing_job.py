"""The job in which a search times a candidate, whose output nobody will read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.errors import EmuError
from emu.limits import MAX_EVENTS
from emu.runtime.device import Device
from emu.runtime.fitting import Needs
from emu.runtime.job import Job
from emu.runtime.options import Options
from emu.runtime.tiling import Tiling


@dataclass
class BufferPool:
    """What one such job leaves to the next."""

    spare_arrays: list[NDArray[Any]]
    most_events: int = MAX_EVENTS
    declared_events: int = 0


class TimingJob(Job):
    """A job that reuses the arrays of the job before it, which saves the host their page faults.

    It also refuses a tiling whose log would use up the search's budget. Such a tiling has far more DMAs than the
    default, and their set-up keeps it from winning.
    """

    def __init__(self, pool: BufferPool, device: Device, options: Options) -> None:
        super().__init__(device, options)
        self._pool, self._spare = pool, pool.spare_arrays.copy()
        pool.spare_arrays.clear()

    def _new_array(self, shape: tuple[int, ...], dtype: np.dtype[Any], is_output: bool) -> NDArray[Any]:
        if self.check or self._stage:  # a stage's array must be free to die
            return super()._new_array(shape, dtype, is_output)
        spare = self._spare.pop(0) if self._spare else None
        if spare is None or (spare.shape, spare.dtype, spare.flags.writeable) != (shape, dtype, True):
            spare = super()._new_array(shape, dtype, is_output)
        self._pool.spare_arrays.append(spare)
        return spare

    def _fit(self, asked: Tiling, default: Tiling, needs: Needs) -> Tiling:
        tiling = super()._fit(asked, default, needs)
        self._pool.declared_events = needs.events(tiling) if needs.events else 0
        if self._pool.declared_events > self._pool.most_events:
            raise EmuError(f"{tiling.flags()} is too fine to be worth timing.")
        return tiling
