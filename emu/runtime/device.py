"""An emulated chip, to run kernels and operators on."""

from __future__ import annotations

import os
from typing import Any

from numpy.typing import ArrayLike, NDArray

from emu.chips import Chip, load_chip
from emu.errors import EmuError
from emu.machine.memory import DeviceMemory
from emu.runtime.foreign import ForeignKernel
from emu.runtime.job import Job
from emu.runtime.kernel import Kernel
from emu.runtime.memory import tensor_bytes
from emu.runtime.options import Options
from emu.runtime.run import Run
from emu.values import dtypes
from emu.values.units import as_shape, whole
from emu.values.untyped import Untyped, as_array


class Device:
    """One chip with its memories. It serves any number of runs, from any thread."""

    def __init__(
        self,
        chip: str | os.PathLike[str] | Chip | None = None,
        *,
        poison: bool = False,
        l2_cache_bytes: int | None = None,
    ) -> None:
        """`chip` is a name in any letter case, or the path of a chip file.

        With `poison`, outputs start as a byte pattern, so that an element that no kernel wrote cannot be right by luck.
        With `l2_cache_bytes`, each run starts with that much of the top of L2 as cache, and with DDR cacheable.
        """
        self.chip = load_chip(chip)
        if l2_cache_bytes is not None:
            self.chip = self.chip.with_l2_cache(whole(l2_cache_bytes, "l2_cache_bytes"))
        self.poison = poison
        self.memory = DeviceMemory(self.chip)

    def __repr__(self) -> str:
        return f"<Device {self.chip.name}: {self.chip.cores} cores>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets a device of its own, with empty memory."""
        return Device, (self.chip,), {"poison": self.poison}

    def job(
        self, core_mask: int | None = None, *, memory: str = "shared", check: bool = False, background_gbps: float = 0.0
    ) -> Job:
        """A run of several phases, with a barrier between them. Use it in a `with` block."""
        return Job(self, Options(core_mask, memory, check, background_gbps))

    def launch(
        self,
        kernel: Kernel | ForeignKernel,
        *args: Any,
        core_mask: int | None = None,
        memory: str = "shared",
        check: bool = False,
        background_gbps: float = 0.0,
    ) -> Run:
        """Runs `kernel(core, *args)` on each masked core. Arrays are read and written in place."""
        with Job(self, Options(core_mask, memory, check, background_gbps)) as job:
            job.phase(kernel, *args)
        return job.run

    def view(self, address: int, shape: int | tuple[int, ...], dtype: Any, *, core: int = 0) -> NDArray[Any]:
        """The array at a device address, with no copy. As an operand it stays where it lies.

        `core` says whose L2 a local address means.
        """
        address, dtype = whole(address, "address"), dtypes.parse(dtype)
        extents = as_shape(shape)
        if not 0 <= whole(core, "core") < self.chip.cores:
            raise EmuError(f"{self.chip.name} has no core {core}. Use 0 to {self.chip.cores - 1}.")
        data = self.memory.bytes_at(address, tensor_bytes(extents, dtype, "The array"), core, "The array")
        return data.view(dtype).reshape(extents)

    def read(self, address: int, shape: int | tuple[int, ...], dtype: Any, *, core: int = 0) -> NDArray[Any]:
        """A copy of the array at a device address."""
        return self.view(address, shape, dtype, core=core).copy()

    def write(self, address: int, values: ArrayLike, dtype: Any = None, *, core: int = 0) -> None:
        """Puts `values` at a device address, row-major. A list needs a `dtype`."""
        array = as_array(values, "values")
        if dtype is None and isinstance(array, Untyped):
            raise EmuError(
                "The values have no dtype of their own. Pass a NumPy array, or name one, as in dtype='int32'."
            )
        array = dtypes.convert(array, dtypes.parse(array.dtype if dtype is None else dtype), "values")
        self.view(address, array.shape, array.dtype, core=core)[...] = array
