"""One run on a device: its operands, its stages and phases, and at its end the log and the report."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from emu.blocks.plan import plan_for
from emu.chips import Chip, masks
from emu.compiler.pointers import host_address
from emu.errors import EmuError
from emu.log.events import Log, Placement
from emu.machine import pages
from emu.machine.checker import POISON
from emu.machine.machine import Machine
from emu.machine.memory import DeviceMemory
from emu.runtime import precompile
from emu.runtime.arguments import Arguments
from emu.runtime.fitting import Capacity, Needs, fit, too_large
from emu.runtime.foreign import ForeignKernel, Launch
from emu.runtime.kernel import Kernel, as_kernel
from emu.runtime.launcher import run_kernel
from emu.runtime.memory import tensor_bytes
from emu.runtime.operands import Operands
from emu.runtime.options import Options, Request
from emu.runtime.pipelining import Blocks, cut_of, default_tiling
from emu.runtime.report import Report
from emu.runtime.run import Run, Subject
from emu.runtime.stages import Guide, OperatorCall, Stage, Watched
from emu.runtime.tiling import FALLBACK, Tiling
from emu.runtime.unwritten import Unwritten
from emu.timing.rates import background_rate
from emu.values import dtypes
from emu.values.units import as_shape

Shape = int | tuple[int, ...]


class Hardware(Protocol):
    """What a job needs of its `Device`."""

    chip: Chip
    poison: bool
    memory: DeviceMemory


class Job:
    """Made by `Device.job`, and given to an operator's function. Between phases the host may read results."""

    def __init__(self, device: Hardware, options: Options) -> None:
        self.chip, self.options = device.chip, options
        self.memory, self.check = options.memory, bool(options.check)
        self.background_gbps = background_rate(self.chip, options.background_gbps)
        mask, warnings = options.mask_on(self.chip)
        self.subject = Subject(core_mask=mask, memory=self.memory, warnings=warnings)
        self._device, self._call = device, OperatorCall(None, Request(), mask)
        self._operands = Operands(self.chip, device.memory, self.cores[0] if self.memory == "private" else None)
        self._machine = Machine(self.chip, device.memory, self.cores, self.check)
        self._unwritten = Unwritten(self._machine.checker) if self._machine.checker else None
        self._phases: list[str] = []
        self._stage: Stage | None = None
        self._run: Run | None = None
        self._is_open = True
        self.relocate: Callable[[Log, Subject], Log] | None = None
        """A planner's last word on where the tensors lie, before the log is timed."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        was_open, self._is_open = self._is_open, False
        self._operands.close()
        if was_open and error is None:
            self._run = self._finish(self._machine)
        if was_open:
            self._machine.close()
        self._unwritten = None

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
    def core_mask(self) -> int:
        """Of the running operator, which may have been given fewer than the job's cores."""
        return self._call.core_mask

    @property
    def cores(self) -> tuple[int, ...]:
        return masks.cores_of(self._call.core_mask)

    @property
    def requested(self) -> Tiling:
        """The tiling that the caller asked for."""
        return self._watched(self._call.request.tiling)

    @property
    def l2_free_bytes(self) -> int:
        """What a kernel can allocate, beside the private operands so far."""
        return self.chip.l2_free_bytes - self._operands.l2_bytes

    @property
    def operand_free_bytes(self) -> int:
        """What is left for more operands: of DDR, or in the private form of L2."""
        return self._operands.home.capacity_bytes - self._operands.used_bytes

    def has_room(self, nbytes: int, region: str) -> bool:
        """Whether a new tensor of that size would fit there now."""
        return f"{region}.bytes" in self.chip.figures and self._operands.allocator(region).fits(nbytes)

    def placement(self, array: NDArray[Any]) -> Placement:
        """Where a tensor of this job lies."""
        return self._operands.place(array, "tensor").placement

    def input(self, array: NDArray[Any], name: str) -> NDArray[Any]:
        """Places an input, and returns it as kernels should get it: contiguous and read-only."""
        view, dtype = array.view(np.ndarray), dtypes.parse(array.dtype)
        if not (view.flags.c_contiguous and view.dtype.isnative):
            self._operands.require(view.shape, dtype, name)
            if (allocation := self._operands.allocation_at(host := host_address(view), host + 1)) and allocation.made:
                self.subject.warnings.append(
                    f"{name} is a strided view of a result of this job. The host has packed it, at no cost in "
                    "cycles: on a board that takes a stage of its own, such as a transpose or a slice."
                )
            view = np.array(view, dtype, order="C")
        view.flags.writeable = False
        placed = self._operands.place(view, name)
        if not placed.allocation.made:
            self.subject.inputs.setdefault(name, {"shape": list(array.shape), "dtype": dtypes.name_of(dtype)})
        return view

    def output(
        self,
        shape: Shape | None = None,
        dtype: Any = None,
        name: str = "output",
        *,
        region: str | None = None,
        interleaved: bool = False,
    ) -> NDArray[Any]:
        """A new tensor for a result, by default the next that the operator declares. `interleaved` does nothing.

        One that the chip cannot hold is refused before the host allocates it.
        """
        call = self._call
        if shape is None:
            if not call.declared:
                raise EmuError("job.output needs a shape and a dtype, unless the operator declares them in output=.")
            shape, dtype = call.declared.pop(0)
        extents, dtype, addresses = as_shape(shape), dtypes.parse(dtype), call.request.output_addresses
        if not addresses:
            return self._create(extents, dtype, name, region or call.request.output_region, is_output=True)
        address, call.request = addresses[0], call.request._replace(output_addresses=addresses[1:])
        data = self._device.memory.bytes_at(address, tensor_bytes(extents, dtype, name), self.cores[0], name)
        if data.size and (other := self._operands.overlapping(host := host_address(data), host + data.size)):
            raise EmuError(
                f"{name} at {address:#x} ({data.size:,} bytes) overlaps {other.name} at {other.address:#x} "
                f"({other.nbytes:,} bytes). Move one of them."
            )
        self._operands.place(array := data.view(dtype).reshape(extents), name, made=True)
        return array

    def detached(self, output: NDArray[Any]) -> NDArray[Any]:
        """A copy of a result at a device address, which later runs leave alone. One in the SMC stays there."""
        copy, located = output.copy(), self._device.memory.locate(host_address(output))
        if located and located[0].region == "smc":
            self._device.memory.keep_in_smc(copy)
        return copy

    def scratch(self, shape: Shape, dtype: Any, name: str = "scratch", *, region: str | None = None) -> NDArray[Any]:
        """A new tensor for what one phase leaves to the next."""
        return self._create(as_shape(shape), dtypes.parse(dtype), name, region, is_output=False)

    def _create(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], name: str, region: str | None, is_output: bool
    ) -> NDArray[Any]:
        if region is None and self._stage and self._stage.guide.prefers_smc and self.memory == "shared":
            region = "smc" if self.has_room(tensor_bytes(shape, dtype, name), "smc") else None
        self._operands.require(shape, dtype, name, region)
        try:
            array = self._new_array(shape, dtype, is_output)
        except MemoryError:
            raise EmuError(f"The host has no memory left for {name}. Free some, or split the work.") from None
        allocation = self._operands.place(array, name, region, made=True).allocation
        if allocation.region == "smc":
            self._device.memory.keep_in_smc(array)
        if self._unwritten:
            self._unwritten.watch(allocation, array, is_output)
        return array

    def _new_array(self, shape: tuple[int, ...], dtype: np.dtype[Any], is_output: bool) -> NDArray[Any]:
        array = pages.TENSORS.empty(shape, dtype)
        if self.check or self._device.poison:
            array.reshape(-1).view(np.uint8).fill(POISON)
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
        self._call.tiling = self._fit(self._call.request.tiling, default, Needs(l2_bytes, events, element_bytes))
        return self._watched(self._call.tiling)

    def _fit(self, asked: Tiling, default: Tiling, needs: Needs) -> Tiling:
        return fit(asked, default, needs, self._capacity())

    def _capacity(self) -> Capacity:
        return Capacity(self.chip, self.l2_free_bytes, self.memory)

    def _watched(self, tiling: Tiling) -> Tiling:
        return Watched.of(tiling, self._call.heeded) if any(vars(self._call.request.tiling).values()) else tiling

    def blocks(
        self,
        spec: str,
        *operands: Any,
        sizes: Mapping[str, int | None] | None = None,
        extents: Mapping[str, int] | None = None,
        inner: str | None = None,
        pad: Any = None,
        spare_bytes: int = 0,
        algorithm: str | None = None,
    ) -> Blocks:
        """Cuts the operands into blocks for a kernel's `core.blocks`. docs/kernels.md has the rules.

        `spec` gives each operand's axes, as in `m k, k n -> m n`. A dtype in an array's place is scratch in L2.
        `sizes` fixes a block's length on some axes, and the tiling decides the others. `spare_bytes` of L2 are
        left for the kernel's own `alloc`, and `algorithm` goes into the report's tiling.
        """
        cut, call = cut_of(spec, operands, sizes or {}, extents or {}, inner, pad is not None), self._call
        element_bytes = 1
        if cut.is_open and not call.tiling:
            element_bytes = max(each.itemsize for each in operands if isinstance(each, np.ndarray))
        needs = Needs(
            lambda tiling: plan_for(cut, tiling.tile_bytes or 0).l2_bytes(tiling.buffers or 1) + spare_bytes,
            lambda tiling: plan_for(cut, tiling.tile_bytes or 0).events(),
            element_bytes,
        )
        if call.tiling:  # a later phase follows the first, so that the report's tiling gives the run again
            tiling = self._fit(Tiling(), call.tiling, needs)
        else:
            default = default_tiling(cut, self.chip, len(self.cores), self.l2_free_bytes - spare_bytes, algorithm)
            tiling = call.tiling = self._fit(call.request.tiling, default, needs)
            call.block_bytes = plan_for(cut, tiling.tile_bytes or 0).tile_bytes
        call.heeded |= {"buffers", "schedule"}
        if cut.is_open:
            call.heeded.add("tile_bytes")
        return Blocks(plan_for(cut, tiling.tile_bytes or 0), tiling, operands, pad)

    def settle(self, **knobs: Any) -> None:
        """Puts into the report the values that the operator chose for knobs that the caller left open."""
        self._call.parameters = (self._call.parameters or {}) | knobs

    def require_l2(self, nbytes: int) -> None:
        """Refuses to go on if private operands placed since `tiling` leave too little L2 for the next phase."""
        if nbytes > self.l2_free_bytes:
            raise too_large(self._capacity(), nbytes, None, False)

    def phase(self, kernel: Kernel | ForeignKernel, *args: Any, name: str | None = None) -> None:
        """Runs `kernel(core, *args)` on each masked core. Its end is a barrier."""
        if not self._is_open:
            raise EmuError("The job has ended, or one of its phases failed. Start another with dev.job().")
        if (found := kernel if isinstance(kernel, ForeignKernel) else as_kernel(kernel)) is None:
            raise EmuError(f"{getattr(kernel, '__name__', kernel)!r} is not a kernel. Decorate it with @emu.kernel.")
        names, args = found.bind(args)
        arguments = Arguments(args, lambda array, index: self._operands.place(array, names[index]), len(self.cores))
        if arguments.tiling and isinstance(found, Kernel):
            self._call.tiling = self._call.tiling or arguments.tiling
            self._call.heeded |= found.fingerprint.attributes
        self._run_phase(found, arguments, found.name if name is None else str(name))

    def _run_phase(self, kernel: Kernel | ForeignKernel, arguments: Arguments, name: str) -> None:
        machine, self._is_open = self._machine, False  # a phase that fails leaves the outputs undefined
        self.subject.op = self.subject.op or kernel.name
        precompile.start()
        if self._unwritten:
            self._unwritten.before_phase(arguments.tensors, arguments.writable)
        active = [index for index, core in enumerate(machine.cores) if self.core_mask >> core & 1]
        launch = Launch(self.chip, machine, self._operands, arguments, active, name)
        outcome = kernel.run(launch) if isinstance(kernel, ForeignKernel) else run_kernel(kernel, launch)
        barriers = machine.phases - len(self._phases) - 1  # each one inside the kernel starts another phase
        self._phases += [name, *(f"{name} {number}" for number in range(2, barriers + 2))]
        self.subject.warnings += outcome.warnings
        self.subject.returned = outcome.returned
        self.subject.regions = outcome.regions or self.subject.regions
        if self._unwritten:
            self._unwritten.after_phase(arguments.tensors)
        self._is_open = True

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[Stage]:
        """What runs inside is one row of the report's stages. An operator given the job opens one by itself."""
        if self._stage:
            yield self._stage
            return
        self._stage = stage = Stage(str(name), None, len(self._phases), self.core_mask)
        try:
            yield stage
        finally:
            self._stage, stage.stop_phase, stage.guide = None, len(self._phases), Guide()
        self.subject.stages.append(stage)

    @contextlib.contextmanager
    def calling(self, op: str, request: Request, parameters: dict[str, Any], declared: Any) -> Iterator[OperatorCall]:
        """Within it, the job's tiling, cores and outputs are those of one operator's call."""
        mask = self.core_mask
        if request.core_mask is not None:
            mask, warnings = masks.resolve(self.chip, request.core_mask, self.memory)
            if mask & ~self.core_mask:
                raise EmuError(f"{op} is given the mask {mask:#x}, but its job has only {self.core_mask:#x}.")
            self.subject.warnings += warnings
        outer, first_phase = self._call, len(self._phases)
        self._call = OperatorCall(op, request, mask, parameters, declared)
        try:
            yield self._call
            if len(self._phases) > first_phase:
                self.subject.ignored = self._call.ignored()
                self.subject.warnings += filter(None, self.subject.ignored.values())
        finally:
            self._call = outer

    def _finish(self, machine: Machine) -> Run:
        subject, operands = self.subject, self._operands
        subject.settle(len(self._phases), self._call.tiling)
        subject.warnings += self._unwritten.of_outputs() if self._unwritten else ()
        subject.tiles = machine.states["_tiles"].tolist()
        least = operands.home.peak_bytes if self.memory == "private" else 0
        subject.l2_peak_bytes = [max(peak, least) for peak in machine.states["_l2_peak"].tolist()]
        subject.peak_bytes = {region: each.peak_bytes for region, each in operands.allocators.items()}
        if subject.useful_bytes is None:
            subject.useful_bytes = operands.total_bytes
        tensors = tuple(tensor.placement for tensor in operands.tensors)
        log = machine.gather(tuple(self._phases), tensors, launched=self.memory == "shared")
        log = self.relocate(log, subject) if self.relocate else log
        precompile.wait()
        return Run(subject, log, self.chip, self.background_gbps)
