"""One run on a device: its operands, its phases, and at its end the log and the report."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from emu.chips import masks
from emu.compiler import pages
from emu.errors import EmuError
from emu.limits import MAX_EVENTS
from emu.log.events import STORE
from emu.runtime import precompile
from emu.runtime.arguments import Arguments
from emu.runtime.fitting import fit, too_large
from emu.runtime.group import Group, new_l2
from emu.runtime.kernel import Kernel, as_kernel
from emu.runtime.memory import tensor_bytes
from emu.runtime.operands import Operands
from emu.runtime.report import Report
from emu.runtime.run import Run, Subject
from emu.runtime.tiling import FALLBACK, Tiling
from emu.runtime.verdict import Verdict
from emu.timing.rates import background_rate
from emu.values import dtypes
from emu.values.units import as_shape

if TYPE_CHECKING:
    from emu.runtime.device import Device

_POISON = 0xA5
_NO_WISHES = Tiling()


class Rehearsed(Exception):
    """Nothing was refused up to the first phase."""


class Job:
    """Made by `Device.job`, and given to an operator's function. Between phases the host may read results."""

    def __init__(self, device: Device, core_mask: int | None, memory: str, check: bool, background_gbps: float) -> None:
        masks.require_memory_form(memory)
        self.chip = device.chip
        self.memory, self.check = memory, bool(check)
        self.core_mask, self._warnings = masks.resolve(self.chip, core_mask, memory)
        self.cores = masks.cores_of(self.core_mask)
        self.background_gbps = background_rate(self.chip, background_gbps)
        self.requested = _NO_WISHES
        """The tiling that the caller asked for."""
        self.most_events = MAX_EVENTS
        """`tiling` refuses one that would log more."""
        self.declared_events = 0
        self.rehearsal = False
        """Whether to stop before the first phase, with `Rehearsed`."""
        self.outputs: list[NDArray[Any]] = []
        self.spare_outputs: list[NDArray[Any]] = []
        """An earlier job's `outputs`, which nobody will read. To use them again saves the host its page faults."""
        self.subject = Subject()

        self._device = device
        self.output_address: int | None = None
        self._operands = Operands(self.chip, device.memory, self.cores[0] if memory == "private" else None)
        self._phases: list[str] = []
        self._run: Run | None = None
        try:  # a checked run starts from zeroed L2, so that its verdict cannot depend on earlier runs
            self._l2 = new_l2(self.chip) if check else device._idle_l2.pop()
        except IndexError:
            self._l2 = new_l2(self.chip)
        self._group: Group | None = Group(self.chip, self.cores, self._l2, self.check)

    def __enter__(self) -> Job:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        group, self._group = self._group, None
        if group is not None and error is None:
            self._run = self._finish(group)
        if group is not None and not self.check:
            self._device._idle_l2.append(self._l2)

    @property
    def run(self) -> Run:
        if self._run is None:
            raise EmuError(
                "The job has no result: it has not ended, or a phase failed. Read it after the `with` block."
            )
        return self._run

    @property
    def report(self) -> Report:
        return self.run.report

    @property
    def trace(self) -> Any:
        return self.run.trace

    @property
    def l2_free_bytes(self) -> int:
        """What a kernel can allocate, beside the private operands so far."""
        return self.chip.l2_free_bytes - self._operands.l2_bytes

    @property
    def operand_free_bytes(self) -> int:
        """What is left for more operands: of DDR, or in the private form of L2."""
        return self._operands.allocator.capacity_bytes - self._operands.allocator.used_bytes

    def input(self, array: NDArray[Any], name: str) -> NDArray[Any]:
        """Places an input, and returns it as kernels should get it: contiguous and read-only."""
        view = array.view(np.ndarray)
        view.flags.writeable = False
        self.subject.inputs.setdefault(
            name, {"shape": list(array.shape), "dtype": dtypes.name_of(dtypes.parse(array.dtype))}
        )
        return self._operands.place(view, name).array

    def output(
        self, shape: int | tuple[int, ...], dtype: Any, name: str = "output", *, interleaved: bool = False
    ) -> NDArray[Any]:
        """A new tensor for a result. One that the chip cannot hold is refused before the host allocates it.

        `interleaved` says that each core will write all over it, and changes only the host's speed.
        """
        address, self.output_address = self.output_address, None
        if address is None:
            spare = self.spare_outputs.pop(0) if self.spare_outputs else None
            self.outputs.append(array := self._operands.create(as_shape(shape), dtypes.parse(dtype), name, spare))
            if interleaved and array is not spare:
                pages.commit(array)
            return self._poisoned(array)
        extents, dtype = as_shape(shape), dtypes.parse(dtype)
        data = self._device.memory.bytes_at(address, tensor_bytes(extents, dtype, name), self.cores[0], name)
        for tensor in self._operands.tensors:
            if np.may_share_memory(data, tensor.array):
                other = tensor.placement
                raise EmuError(
                    f"{name} at {address:#x} ({data.size:,} bytes) overlaps {other.name} at {other.address:#x} "
                    f"({other.nbytes:,} bytes). Move one of them."
                )
        return self._operands.place(data.view(dtype).reshape(extents), name).array

    def scratch(self, shape: int | tuple[int, ...], dtype: Any, name: str = "scratch") -> NDArray[Any]:
        """A new tensor for what one phase leaves to the next."""
        return self._poisoned(self._operands.create(as_shape(shape), dtypes.parse(dtype), name))

    def _poisoned(self, array: NDArray[Any]) -> NDArray[Any]:
        if self.check or self._device.poison:
            array.reshape(-1).view(np.uint8).fill(_POISON)
        return array

    def tiling(
        self,
        default: Tiling = FALLBACK,
        *,
        l2_bytes: Callable[[Tiling], int] | None = None,
        events: Callable[[Tiling], int] | None = None,
        element_bytes: int = 1,
    ) -> Tiling:
        """The caller's tiling, completed from `default`. It goes into the report.

        `l2_bytes` and `events` say what a tiling would need. With them, a default tile is made to fit, and a
        caller's that does not fit is refused before it runs, with one that would.
        """
        chosen = fit(self, default, l2_bytes, events, element_bytes)
        self.subject.tiling = dict(vars(chosen))
        return chosen

    def require_l2(self, nbytes: int) -> None:
        """Refuses to go on if private operands placed since `tiling` leave too little L2 for the next phase."""
        if nbytes > self.l2_free_bytes:
            raise too_large(self, nbytes, None, False)

    def phase(self, kernel: Kernel, *args: Any, name: str | None = None) -> None:
        """Runs `kernel(core, *args)` on each masked core. Its end is the only barrier."""
        if (group := self._group) is None:
            raise EmuError("The job has ended, or one of its phases failed. Start another with dev.job().")
        if (found := as_kernel(kernel)) is None:
            raise EmuError(f"{getattr(kernel, '__name__', kernel)!r} is not a kernel. Decorate it with @emu.kernel.")
        if self.rehearsal:
            raise Rehearsed
        names, args = _bind(found, args)
        self._operands.refresh_copies()
        arguments = Arguments(args, lambda array, position: self._operands.place(array, names[position]))
        if arguments.tiling and self.subject.tiling is None:
            self.subject.tiling = dict(vars(arguments.tiling))
        self.subject.op = self.subject.op or found.name

        self._group = None  # a phase that fails leaves the outputs undefined, and so ends the job
        self._phases.append(found.name if name is None else str(name))
        precompile.start()
        raised = group.run(found, arguments, self._operands.l2_bytes)
        verdict = Verdict(group, found, self._phases[-1], self._operands.tensors)
        verdict.enforce(raised)
        self._warnings += group.caveats(self._phases[-1])
        if self.check:
            self._warnings += verdict.warnings()
        if self._operands.has_copies:
            logs = group.last_phase_events()
            self._operands.write_back({int(i) for log in logs for i in np.unique(log["tensor"][log["kind"] == STORE])})
        self._group = group

    def _finish(self, group: Group) -> Run:
        subject, operand_bytes = self.subject, self._operands.l2_bytes
        subject.core_mask, subject.memory, subject.warnings = self.core_mask, self.memory, self._warnings
        subject.tiles = group.states["_tiles"].tolist()
        subject.l2_peak_bytes = [max(peak, operand_bytes) for peak in group.states["_l2_peak"].tolist()]
        if subject.useful_bytes is None:
            subject.useful_bytes = sum({t.host: t.placement.nbytes for t in self._operands.tensors}.values())
        tensors = tuple(tensor.placement for tensor in self._operands.tensors)
        log = group.gather(tuple(self._phases), tensors, launched=self.memory == "shared")
        precompile.wait()
        return Run(subject, log, self.chip, self.background_gbps)


def _bind(kernel: Kernel, args: tuple[Any, ...]) -> tuple[tuple[str, ...], tuple[Any, ...]]:
    """The names of the kernel's parameters after the core, and the arguments with any defaults."""
    code, defaults = kernel.py_func.__code__, kernel.py_func.__defaults__ or ()
    names = code.co_varnames[1 : code.co_argcount]
    missing = len(names) - len(args)
    if code.co_flags & inspect.CO_VARARGS or code.co_kwonlyargcount or not code.co_argcount:
        raise EmuError(f"The kernel {kernel.name} must take the core and then plain positional parameters.")
    if not 0 <= missing <= len(defaults):
        raise EmuError(
            f"The kernel {kernel.name} takes ({', '.join(names)}) after the core, but got {len(args)} arguments."
        )
    return names, args + defaults[len(defaults) - missing :]
