"""A job whose phases do not run. It refuses what a real one would, and learns its kernels and its memory."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.runtime.arguments import Arguments, Form
from emu.runtime.device import Device
from emu.runtime.foreign import ForeignKernel
from emu.runtime.job import Job
from emu.runtime.kernel import Kernel
from emu.runtime.options import Options


class DryRun(Job):
    """Its tensors hold zeros, which cost the host nothing until they are read."""

    def __init__(self, device: Device, options: Options) -> None:
        super().__init__(device, options)
        self.kernels: dict[tuple[Kernel | ForeignKernel, tuple[Form, ...]], None] = {}
        """Each with the forms of its arguments, in the order of first use."""

    def __exit__(self, *_: object) -> None:
        super().__exit__(DryRun)

    def _new_array(self, shape: tuple[int, ...], dtype: np.dtype[Any], is_output: bool) -> NDArray[Any]:
        return np.zeros(shape, dtype)

    def _run_phase(self, kernel: Kernel | ForeignKernel, arguments: Arguments, name: str) -> None:
        self.kernels[kernel, arguments.forms] = None
