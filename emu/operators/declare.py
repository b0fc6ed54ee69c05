"""`@emu.operator`: what an operator states once, and how it is called."""

from __future__ import annotations

import functools
import inspect
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.chips import Chip
from emu.errors import EmuError
from emu.operators import examples
from emu.operators.adapters import Adapter, StandInJob
from emu.operators.calling import arrays_in, call_naming
from emu.operators.compare import Tolerance, mismatch
from emu.operators.hooks import CaseHooks
from emu.operators.inputs import require_kind, shared_dtype, to_chip_dtype
from emu.runtime.device import Device
from emu.runtime.dry_run import DryRun
from emu.runtime.job import Job
from emu.runtime.memory import require_tensor_limit, tensor_bytes
from emu.runtime.options import Options, Request
from emu.runtime.pickling import importable_name
from emu.runtime.report import Report, plain
from emu.runtime.run import Run
from emu.runtime.stages import OperatorCall, shapes_of
from emu.runtime.tiling import Tiling
from emu.values import dtypes
from emu.values.units import as_shape, whole
from emu.values.untyped import Untyped, as_array

RUN_OPTIONS = (*Options.__dataclass_fields__, "tiling", "output_address", "output_region")
_NO_WISHES = Tiling()


@dataclass(eq=False, repr=False)
class Operator:
    function: Callable[..., Any]
    """Takes a `Job`, the inputs and then the parameters. It runs phases, and returns one array or a tuple of them."""
    inputs: Sequence[str]
    """The names of the function's array arguments. One that defaults to None is optional, and may be keyword-only."""
    reference: Callable[..., Any]
    """The right result, by NumPy. It takes the inputs, and those parameters that it names."""
    tolerance: Tolerance | Callable[..., Tolerance] = None
    """Relative and absolute, or one number for both. Without it, a result must match bit for bit.

    A function gives it for a call: it takes the reference's result, and then what the reference takes.
    """
    algorithms: Sequence[str] = ()
    """What `Tiling.algorithm` may be."""
    example: Callable[..., Any] = examples.normal_example
    """Makes the inputs when none is given. It may name `rng`, `shape`, `density`, `count` and any parameter.

    In a mapping by name, a shape stands for seeded values.
    """
    prepare: Callable[[Chip, NDArray[Any], str, Any], NDArray[Any]] = to_chip_dtype
    """Turns an input into what the device holds, given the chip, the array, its name and the call's `dtype`."""
    lists: Sequence[str] = ()
    """The inputs that are lists of arrays."""
    flags: Mapping[str, str] = field(default_factory=dict)
    """Command-line flags for parameters, where the name with dashes will not do."""
    cases: CaseHooks | None = None
    """What white-box case suites need to know beyond this."""
    output: Callable[..., Any] | None = None
    """The result's shape and dtype, or a list of such pairs. It takes what the reference takes, reads only shapes
    and dtypes, and raises for a bad call."""
    kinds: str | None = None
    """The dtypes that mean something to it, in NumPy's letters `bifc`. Its inputs then share one dtype."""
    indices: Sequence[str] | None = None
    """The inputs that hold indices or masks, which `dtype` leaves alone. By default the example shows which."""
    knobs: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """For each parameter that cannot change the result, the values that a search tries."""
    example_parameters: Mapping[str, Any] = field(default_factory=dict)
    """Values for those that have no default, for a starting suite."""
    onnx: str | Mapping[str, Adapter | Callable[..., Any] | None] | None = None
    """The ONNX operators that it serves. With no adapter, a node's attributes are its parameters."""
    c: Sequence[Any] = ()
    """The vendor's C functions that call it, each an `emu.library.CFunction`."""
    host_checks: Sequence[str] | None = None
    """The inputs whose values its function looks at, and that only to refuse them. Mostly there are none.

    To state them is to promise that the function reads no other values, and writes only to scratch that its kernels
    leave alone. A model can then repeat its phases without setting them up again.
    """

    def __post_init__(self) -> None:
        functools.update_wrapper(self, self.function, updated=())
        self.name = self.function.__name__
        self.inputs = (self.inputs,) if isinstance(self.inputs, str) else tuple(self.inputs)
        arguments = list(inspect.signature(self.function).parameters.values())[1:]
        names = [argument.name for argument in arguments]
        self.keyword_inputs = [
            each.name for each in arguments if each.kind is each.KEYWORD_ONLY and each.name in self.inputs
        ]
        if (*names[: len(self.inputs) - len(self.keyword_inputs)], *self.keyword_inputs) != self.inputs:
            raise EmuError(f"The operator {self.name} must take a job, then its inputs {self.inputs}, then parameters.")
        if taken := set(names) & set(RUN_OPTIONS):
            raise EmuError(f"Every operator has the option {min(taken)}. Give {self.name}'s parameter another name.")
        if any(argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD) for argument in arguments):
            raise EmuError(f"The operator {self.name} must name each parameter. Remove its * or ** parameter.")
        self._signature = inspect.Signature(arguments)
        self._defaults = {argument.name: argument.default for argument in arguments}
        self._valid_calls: set[tuple[Any, ...]] = set()
        self.parameters = {argument.name: argument for argument in arguments if argument.name not in self.inputs}
        self.knobs = {name: tuple(values) for name, values in self.knobs.items()}
        for name, values in self.knobs.items():
            if name not in self.parameters or name in vars(_NO_WISHES) or not values:
                raise EmuError(f"The knob {name} must be a parameter of {self.name}'s own, with values to try.")

    def __repr__(self) -> str:
        return f"<Operator {self.name}{self._signature}>"

    def __reduce__(self) -> Any:
        return importable_name(self) or (Operator, tuple(getattr(self, field.name) for field in fields(self)))

    def __call__(
        self,
        device: Device | Job | StandInJob,
        *args: Any,
        core_mask: int | None = None,
        memory: str = "shared",
        check: bool = False,
        tiling: Tiling | None = None,
        background_gbps: float = 0.0,
        output_address: int | None = None,
        output_region: str | None = None,
        **kwargs: Any,
    ) -> Any:
        """On a device it gives a `Run`. Given a job, it runs as a stage of that job, and gives its arrays.

        With `output_address`, the result is written to the device's memory there.
        """
        if isinstance(device, StandInJob):
            return device.call(self, args, kwargs)
        tiling = _NO_WISHES if tiling is None else self.checked_tiling(tiling)
        address = () if output_address is None else (whole(output_address, "output_address"),)
        options = Options(core_mask, memory, check, background_gbps)
        if isinstance(device, Device):
            return self.run(Job(device, options), Request(tiling, None, address, output_region), args, kwargs)
        if not isinstance(device, Job):
            raise EmuError(
                f"{self.name} takes a device first, as in {self.name}(emu.Device('{Device().chip.name}'), ...)."
            )
        for name, value in vars(options).items():
            if name != "core_mask" and value not in (getattr(Options, name), getattr(device.options, name)):
                raise EmuError(f"{name}= is for a whole job. Give it to dev.job, not to {self.name}.")
        with device.stage(self.name) as stage:
            if (setting := stage.guide.setting) and self.name == setting.op != stage.op:
                tiling, core_mask = self.checked_tiling(setting.tiling), setting.core_mask
                kwargs |= setting.knobs
            if tiling is _NO_WISHES:
                known = stage.guide.tiling.algorithm in (None, *self.algorithms)
                tiling = stage.guide.tiling if known else replace(stage.guide.tiling, algorithm=None)
            output, call = self._perform(device, Request(tiling, core_mask, address, output_region), args, kwargs)
            if stage.guide.watch:
                stage.guide.watch(self, args, kwargs, output)
            if stage.op is None or stage.op != self.name == stage.guide.op:
                stage.op, stage.core_mask, stage.parameters = self.name, call.core_mask, plain(call.parameters)
                stage.tiling = dict(vars(call.tiling)) if call.tiling else None
                stage.facts |= shapes_of(call.inputs, arrays_in(output))
        return output

    def run(self, job: Job, request: Request, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Run:
        """Runs it as the whole of a new job."""
        with job:
            subject, (output, call) = job.subject, self._perform(job, request, args, kwargs)
            results, parameters = arrays_in(output), call.parameters or {}
            subject.op, subject.parameters = self.name, plain(parameters)
            subject.tiling = dict(vars(call.tiling)) if call.tiling else None
            subject.shapes = shapes_of(call.inputs, results)
            subject.useful_bytes = sum(array.nbytes for array in (*call.inputs, *results))
            named = kwargs.get("dtype") or parameters.get("dtype")
            starts_with_indices = len(call.inputs) > 1 and self.inputs[0] in (self.indices or ())
            typical = call.inputs[1:] if starts_with_indices else call.inputs
            subject.dtype = dtypes.name_of(dtypes.parse(named) if named else (*typical, *results)[0].dtype)
            if "dtype" in parameters:
                subject.parameters["dtype"] = subject.dtype
            subject.output = job.detached(output) if request.output_addresses and len(results) == 1 else output
        return job.run

    def _perform(
        self, job: Job, request: Request, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Any, OperatorCall]:
        inputs, parameters = self.bind(job.chip, *args, **kwargs)
        with job.calling(self.name, request, parameters, self._declared(job.chip, inputs, parameters)) as call:
            placed = {name: self._each(name, value, job.input) for name, value in inputs.items()}
            call.inputs = arrays_in(tuple(placed.values()))
            named = {name: placed.pop(name) for name in self.keyword_inputs}
            output = self.function(job, *placed.values(), **named, **parameters)
        if not arrays_in(output):
            raise EmuError(f"The operator {self.name} must return its result: an array from job.output.")
        return output, call

    def _declared(self, chip: Chip, inputs: dict[str, Any], parameters: dict[str, Any]) -> list[tuple[Any, Any]]:
        if self.output is None:
            return []
        try:
            pairs = call_naming(self.output, *inputs.values(), **parameters)
        except EmuError as error:
            raise type(error)(f"{self.name}: {error}") from None
        found = [(as_shape(shape), dtypes.parse(dtype)) for shape, dtype in (pairs if type(pairs) is list else [pairs])]
        for shape, dtype in found:
            require_tensor_limit(
                tensor_bytes(shape, chip.require(dtype) if dtype in dtypes.NAMES else dtype, "output"), "output"
            )
        return found

    def plan(self, chip: Chip | Device, *args: Any, **kwargs: Any) -> Any:
        """Stand-ins for the results, with their shapes and dtypes, that a later `plan` can take. Nothing runs.

        Without a declared `output`, it makes a dry run, and a shape that depends on values is that for zeros.
        """
        device = chip if isinstance(chip, Device) else Device(chip)
        if self.output is None:
            with DryRun(device, Options()) as job:
                return self(job, *args, **kwargs)
        inputs, parameters = self.bind(device.chip, *args, **kwargs)
        found = [
            np.broadcast_to(np.zeros((), dtype), shape)
            for shape, dtype in self._declared(device.chip, inputs, parameters)
        ]
        return found[0] if len(found) == 1 else tuple(found)

    def bind(self, chip: Chip, *args: Any, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """A call's inputs, as the device would hold them, and its parameters with their defaults."""
        dtype = None if "dtype" in self.parameters else kwargs.pop("dtype", None)
        if (call := (len(args), *kwargs)) not in self._valid_calls:
            try:
                self._signature.bind(*args, **kwargs)
            except TypeError as error:
                raise EmuError(f"{self.name}: {error}. It takes {', '.join(self._defaults)}.") from None
            self._valid_calls.add(call)
        parameters = self._defaults | dict(zip(self._defaults, args, strict=False)) | kwargs
        dtype = parameters.get("dtype", dtype)
        given = {name: self._each(name, parameters.pop(name), as_array) for name in self.inputs}
        apart = self.index_inputs(parameters) if dtype is not None or self.kinds else ()
        values = arrays_in([value for name, value in given.items() if name not in apart], keep_class=True)
        shared = shared_dtype(chip, values, self.kinds) if self.kinds and dtype is None else None

        def prepare(array: NDArray[Any], name: str) -> NDArray[Any]:
            require_tensor_limit(array.size, name)  # before a conversion allocates it: it may be a broadcast
            if name in apart:
                return self.prepare(chip, array, name, None)
            array = self.prepare(chip, array, name, shared if dtype is None and isinstance(array, Untyped) else dtype)
            return require_kind(chip, array, f"{self.name}'s {name}", self.kinds) if self.kinds else array

        return {name: self._each(name, value, prepare) for name, value in given.items()}, parameters

    def index_inputs(self, parameters: dict[str, Any]) -> Sequence[str]:
        if self.indices is not None or self.kinds or len(self.inputs) < 2 or self.prepare is not to_chip_dtype:
            return self.indices or ()
        return examples.integers_among_floats(self, parameters)

    def expected(self, chip: Chip, *args: Any, **kwargs: Any) -> Any:
        """The reference's result for a call."""
        inputs, parameters = self.bind(chip, *args, **kwargs)
        with np.errstate(all="ignore"):
            return call_naming(self.reference, *inputs.values(), **parameters)

    def judge(self, chip: Chip, *args: Any, **kwargs: Any) -> Callable[[Any], str | None]:
        """For a call, the function that puts into words the first difference of a result from the reference's."""
        expected, tolerance = self.expected(chip, *args, **kwargs), self.tolerance
        if not callable(tolerance):
            return lambda result: mismatch(result, expected, tolerance)
        inputs, parameters = self.bind(chip, *args, **kwargs)
        with np.errstate(all="ignore"):
            own = call_naming(tolerance, expected, *inputs.values(), **parameters)
        return lambda result: mismatch(result, expected, own, same_dtype=True)

    def make_inputs(self, shape: Any = None, density: float | None = None, seed: int = 0, **parameters: Any) -> Any:
        """Seeded inputs, by name. `shape` is one for the example, or a mapping with a shape for some inputs."""
        return examples.make_inputs(self, shape, density, seed, parameters)

    def _each(self, name: str, value: Any, change: Callable[[Any, str], Any]) -> Any:
        if value is None and self._defaults[name] is None:
            return None
        if name in self.lists:
            members = value if isinstance(value, list | tuple) else [value]
            return [change(member, f"{name}[{i}]") for i, member in enumerate(members)]
        return change(value, name)

    def needs(self, name: str) -> bool:
        """Whether a call must give that input or parameter."""
        return self._defaults[name] is inspect.Parameter.empty

    def flag(self, parameter: str) -> str:
        return self.flags.get(parameter, "--" + parameter.replace("_", "-"))

    def flags_of(self, report: Report) -> str:
        """The flags of `emu run` that ask for a report's cores, tiling and knobs."""
        knobs = (word for name in self.knobs for word in self.words(name, (report.parameters or {}).get(name)))
        return shlex.join(["--mask", f"{report.core_mask:#x}", *Tiling(**report.tiling or {}).flags().split(), *knobs])

    def words(self, parameter: str, value: Any) -> list[str]:
        """How a parameter is typed on the command line."""
        flag = self.flag(parameter)
        if value is None:
            return []
        if isinstance(value, bool):
            return [flag if value else f"--no-{flag[2:]}"]
        if isinstance(value, list | tuple):
            return [flag, ",".join(map(str, value)) + ("," if len(value) < 2 else "")]
        return [flag, str(value)]

    def checked_tiling(self, tiling: Tiling) -> Tiling:
        if not isinstance(tiling, Tiling):
            raise EmuError(f"tiling must be an emu.Tiling, as in emu.Tiling(tile_bytes=65536), not {tiling!r}.")
        if tiling.algorithm is not None and tiling.algorithm not in self.algorithms:
            known = f"Use {' or '.join(self.algorithms)}" if self.algorithms else "It has only one: leave that out"
            raise EmuError(f"{self.name} has no algorithm {tiling.algorithm!r}. {known}.")
        return tiling


def operator(
    *, inputs: Sequence[str], reference: Callable[..., Any], **declarations: Any
) -> Callable[[Callable[..., Any]], Operator]:
    """Declares an operator. `declarations` are the other fields of `Operator`."""
    return lambda function: Operator(function, inputs, reference, **declarations)
