"""`@emu.operator`: what an operator states once, and how it is called."""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.chips import Chip
from emu.errors import EmuError
from emu.limits import MAX_RANK
from emu.operators.hooks import CaseHooks
from emu.operators.inputs import normal_example, to_chip_dtype
from emu.runtime.device import Device
from emu.runtime.job import Job, Rehearsed
from emu.runtime.memory import require_tensor_limit, tensor_bytes
from emu.runtime.pickling import importable_name
from emu.runtime.report import plain
from emu.runtime.run import Run
from emu.runtime.tiling import Tiling
from emu.values import dtypes
from emu.values.units import whole
from emu.values.untyped import as_array

RUN_OPTIONS = ("core_mask", "memory", "check", "tiling", "background_gbps", "output_address")


@dataclass(eq=False, repr=False)
class Operator:
    function: Callable[..., Any]
    """Takes a `Job`, the inputs and then the parameters. It runs phases, and returns one array or a tuple of them."""
    inputs: Sequence[str]
    """The names of the function's array arguments. One that defaults to None is optional."""
    reference: Callable[..., Any]
    """The right result, by NumPy. It takes the inputs, and those parameters that it names."""
    tolerance: float | tuple[float, float] | None = None
    """Relative and absolute, or one number for both. Without it, a result must match bit for bit."""
    algorithms: Sequence[str] = ()
    """What `Tiling.algorithm` may be."""
    example: Callable[..., Any] = normal_example
    """Makes the inputs when none is given. It may name `rng`, `shape`, `density`, `count` and any parameter."""
    prepare: Callable[[Chip, NDArray[Any], str, Any], NDArray[Any]] = to_chip_dtype
    """Turns an input into what the device holds, given the chip, the array, its name and the call's `dtype`."""
    lists: Sequence[str] = ()
    """The inputs that are lists of arrays."""
    flags: Mapping[str, str] = field(default_factory=dict)
    """Command-line flags for parameters, where the name with dashes will not do."""
    cases: CaseHooks | None = None
    """What white-box case suites need to know beyond this."""

    def __post_init__(self) -> None:
        functools.update_wrapper(self, self.function, updated=())
        self.name = self.function.__name__
        self.inputs = (self.inputs,) if isinstance(self.inputs, str) else tuple(self.inputs)
        arguments = list(inspect.signature(self.function).parameters.values())[1:]
        names = [argument.name for argument in arguments]
        if not self.inputs or tuple(names[: len(self.inputs)]) != self.inputs:
            raise EmuError(f"The operator {self.name} must take a job, then its inputs {self.inputs}, then parameters.")
        if taken := set(names) & set(RUN_OPTIONS):
            raise EmuError(f"Every operator has the option {min(taken)}. Give {self.name}'s parameter another name.")
        if any(argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD) for argument in arguments):
            raise EmuError(f"The operator {self.name} must name each parameter. Remove its * or ** parameter.")
        self._signature = inspect.Signature(arguments)
        self._defaults = {argument.name: argument.default for argument in arguments}
        self._valid_calls: set[tuple[Any, ...]] = set()
        self.parameters = {argument.name: argument for argument in arguments[len(self.inputs) :]}

    def __repr__(self) -> str:
        return f"<Operator {self.name}{self._signature}>"

    def __reduce__(self) -> Any:
        return importable_name(self) or (Operator, tuple(getattr(self, field.name) for field in fields(self)))

    def __call__(
        self,
        device: Device,
        *args: Any,
        core_mask: int | None = None,
        memory: str = "shared",
        check: bool = False,
        tiling: Tiling | None = None,
        background_gbps: float = 0.0,
        output_address: int | None = None,
        **kwargs: Any,
    ) -> Run:
        """Runs the operator. With `output_address`, the result is written to the device's memory there."""
        if not isinstance(device, Device):
            raise EmuError(
                f"{self.name} takes a device first, as in {self.name}(emu.Device('{Device().chip.name}'), ...)."
            )
        with Job(device, core_mask, memory, check, background_gbps) as job:
            if tiling is not None:
                job.requested = self.checked_tiling(tiling)
            job.output_address = None if output_address is None else whole(output_address, "output_address")
            inputs, parameters = self.bind(device.chip, *args, **kwargs)
            placed = {name: self._each(name, value, job.input) for name, value in inputs.items()}
            subject = job.subject
            subject.op, subject.parameters = self.name, plain(parameters)
            output = self.function(job, *placed.values(), **parameters)
            operands, results = arrays_in(tuple(placed.values())), arrays_in(output)
            if not results:
                raise EmuError(f"The operator {self.name} must return its result: an array from job.output.")
            subject.useful_bytes = sum(array.nbytes for array in (*operands, *results))
            named = kwargs.get("dtype") or parameters.get("dtype")
            subject.dtype = dtypes.name_of(dtypes.parse(named) if named else (operands or results)[0].dtype)
            if "dtype" in parameters:
                subject.parameters["dtype"] = subject.dtype
            subject.output = output.copy() if output_address is not None and len(results) == 1 else output
        return job.run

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

        def prepare(value: Any, name: str) -> NDArray[Any]:
            array = as_array(value, name)
            require_tensor_limit(array.size, name)  # before a conversion allocates it: it may be a broadcast
            return self.prepare(chip, array, name, dtype)

        return {name: self._each(name, parameters.pop(name), prepare) for name in self.inputs}, parameters

    def expected(self, chip: Chip, *args: Any, **kwargs: Any) -> Any:
        """The reference's result for a call."""
        inputs, parameters = self.bind(chip, *args, **kwargs)
        with np.errstate(all="ignore"):
            return call_naming(self.reference, *inputs.values(), **parameters)

    def rehearse(self, device: Device, shape: tuple[int, ...], **kwargs: Any) -> None:
        """Raises what a call on seeded inputs of this shape would be refused for, without the wait to make them.

        Zeros stand in for the inputs, which cost the host nothing until they are read.
        """

        @functools.wraps(self.function)
        def up_to_first_phase(job: Job, *args: Any, **parameters: Any) -> Any:
            job.rehearsal = True
            return self.function(job, *args, **parameters)

        parameters = {name: value for name, value in kwargs.items() if name not in RUN_OPTIONS}
        samples = self._samples(shape, parameters)
        if all(getattr(sample, "shape", None) == (1,) * len(shape) for sample in samples.values()):
            zeros: dict[str, Any] = {name: np.zeros(shape, sample.dtype) for name, sample in samples.items()}
            with contextlib.suppress(Rehearsed):
                replace(self, function=up_to_first_phase)(device, **zeros, **kwargs)

    def _samples(self, shape: tuple[int, ...], parameters: dict[str, Any]) -> dict[str, Any]:
        """The inputs with one element, which show whether inputs of `shape` would pass emu's limits."""
        samples = self.make_inputs((1,) * min(len(shape), MAX_RANK), **parameters)
        for array in arrays_in(tuple(samples.values())):
            require_tensor_limit(tensor_bytes(shape, array.dtype, "The input"), "The input")
        return samples

    def make_inputs(
        self, shape: tuple[int, ...] | None = None, density: float | None = None, seed: int = 0, **parameters: Any
    ) -> dict[str, Any]:
        """Seeded inputs, by name."""
        if density is not None and not 0 <= density <= 1:
            raise EmuError(f"density is {density}. Use a share from 0 to 1, as in 0.05.")
        if seed < 0:
            raise EmuError(f"seed is {seed}. Use 0 or more.")
        if shape is not None and (len(shape) > MAX_RANK or math.prod(filter(None, shape)) > 2**20):
            self._samples(shape, parameters)
        defaults = {name: p.default for name, p in self.parameters.items() if p.default is not p.empty}
        given = {name: value for name, value in (("shape", shape), ("density", density)) if value is not None}
        offered = defaults | parameters | given | {"rng": np.random.default_rng(seed), "count": len(self.inputs)}
        made = call_naming(self.example, **offered)
        if isinstance(made, Mapping):
            return dict(made)
        return dict(zip(self.inputs, [made] if isinstance(made, np.ndarray) else made, strict=False))

    def _each(self, name: str, value: Any, change: Callable[[Any, str], Any]) -> Any:
        if value is None and self._defaults[name] is None:
            return None
        if name in self.lists:
            members = value if isinstance(value, list | tuple) else [value]
            return [change(member, f"{name}[{i}]") for i, member in enumerate(members)]
        return change(value, name)

    def flag(self, parameter: str) -> str:
        return self.flags.get(parameter, "--" + parameter.replace("_", "-"))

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


def arrays_in(value: Any) -> list[NDArray[Any]]:
    """The arrays in a result or in inputs, however they are nested in tuples and lists."""
    if isinstance(value, list | tuple):
        return [array for member in value for array in arrays_in(member)]
    return [np.asarray(value)] if isinstance(value, np.ndarray | np.generic) else []


def call_naming(function: Callable[..., Any], *args: Any, **offered: Any) -> Any:
    """Calls `function` with those of the offered keywords that it names."""
    if not inspect.isfunction(function):  # NumPy's own, whose keywords mean other things
        return function(*args)
    takes = inspect.signature(function).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in takes.values()):
        return function(*args, **offered)
    return function(*args, **{name: value for name, value in offered.items() if name in takes})
