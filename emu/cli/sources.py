"""What a command was told to run: an operator, its parameters, and where its inputs come from."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from emu.cli.terminal import notify
from emu.cli.words import by_name, parse_shape
from emu.errors import EmuError

if TYPE_CHECKING:
    from emu.operators.declare import Operator
    from emu.runtime.device import Device
    from emu.runtime.options import Options, Request

_SLOW_TO_SEED = 2**26


@dataclass(frozen=True)
class Workload:
    operator: Operator
    spec: str
    """The operator as it was typed."""
    parameters: dict[str, Any]
    """The operator's parameters that were given, apart from `dtype`."""
    dtype: str | None
    sources: list[str]
    input_dtypes: dict[str | None, str]
    shapes: dict[str | None, str]
    """Both are keyed by the input's name. The key None stands for all the other inputs."""
    density: float | None
    seed: int

    @classmethod
    def typed(
        cls, operator: Operator, spec: str, parameters: dict[str, Any], density: float | None, seed: int, **lists: Any
    ) -> Workload:
        dtypes, shapes = by_name(lists["dtype"], "--dtype"), by_name(lists["shape"], "--shape")
        dtype, dtypes = dtypes.pop(None, None), by_name(lists["input_dtype"], "--input-dtype") | dtypes
        for name in filter(None, (*dtypes, *shapes)):
            if name not in operator.inputs:
                raise EmuError(f"{operator.name} has no input {name}. It has {', '.join(operator.inputs) or 'none'}.")
        return cls(operator, spec, parameters, dtype, lists["sources"] or [], dtypes, shapes, density, seed)

    def inputs(self) -> dict[str, Any]:
        """Returns the inputs by name. They are read from their sources, or are random data if no source was given."""
        from emu.values import dtypes

        shapes = {name: parse_shape(text) for name, text in self.shapes.items()}
        if not self.sources:
            made = self.operator.make_inputs(shapes, self.density, self.seed, **self.parameters, **self._one_dtype())
            for name in made.keys() & self.input_dtypes.keys():
                own = self.parameters | {"dtype": (dtype := dtypes.parse(self.input_dtypes[name]))}
                value = self.operator.make_inputs(shapes, self.density, self.seed, **own)[name]
                made[name] = [each.astype(dtype) for each in value] if type(value) is list else value.astype(dtype)
            return made
        from emu.files.arrays import read_array

        inputs: dict[str, Any] = {}
        for name, source in map(self._named, self.sources):
            shape = shapes.get(name, shapes.get(None))
            array = read_array(source, shape=shape, raw_dtype=self._raw_dtype(name, shape is not None), notify=notify)
            if name in self.input_dtypes:
                array = dtypes.convert(array, dtypes.parse(self.input_dtypes[name]), name)
            if name in self.operator.lists:
                inputs.setdefault(name, []).append(array)
            elif inputs.setdefault(name, array) is not array:
                raise EmuError(f"--input gives {name} twice. Give each input once.")
        for name in self.operator.inputs:
            if self.operator.needs(name) and name not in inputs:
                raise EmuError(
                    f"{self.operator.name} is missing a required argument: {name!r}.\n"
                    f"Add --input {name}=FILE, or leave out every --input to run on random data."
                )
        return inputs

    def run_dry(self, device: Device, options: Options, request: Request, keywords: dict[str, Any]) -> None:
        """Refuses an impossible call on large random inputs at once, before the time is spent to make them."""
        shape = parse_shape(self.shapes[None]) if list(self.shapes) == [None] and not self.sources else ()
        if math.prod(shape) <= _SLOW_TO_SEED:
            return
        import numpy as np

        from emu.operators.examples import samples
        from emu.runtime.dry_run import DryRun

        found = samples(self.operator, shape, keywords)
        if all(getattr(sample, "shape", None) == (1,) * len(shape) for sample in found.values()):
            zeros: dict[str, Any] = {name: np.zeros(shape, sample.dtype) for name, sample in found.items()}
            with (job := DryRun(device, options)):
                try:
                    self.operator(job, **zeros, **keywords, tiling=request.tiling, output_region=request.output_region)
                except Exception:
                    if not job.kernels:  # after a phase, zeros may have misled the operator
                        raise

    def words(self) -> Iterator[str]:
        """Yields the command-line arguments that describe this workload."""
        yield self.spec
        for source in self.sources:
            yield from ("--input", source)
        for name, value in self.parameters.items():
            yield from self.operator.words(name, value)
        if self.dtype:
            yield from ("--dtype", self.dtype)
        for flag, values in (("--input-dtype", self.input_dtypes), ("--shape", self.shapes)):
            for key, text in values.items():
                yield from (flag, f"{key}={text}" if key else text)
        if self.density is not None:
            yield from ("--density", str(self.density))
        if self.seed:
            yield from ("--seed", str(self.seed))

    def _one_dtype(self) -> dict[str, str]:
        return {"dtype": self.dtype} if self.dtype and "," not in self.dtype else {}

    def _named(self, source: str) -> tuple[str, str]:
        names = self.operator.inputs
        name, equals, rest = source.partition("=")
        if equals and name in names:
            return name, rest
        required = [name for name in names if self.operator.needs(name)]
        if not names:
            raise EmuError(f"{self.operator.name} has no inputs. Leave --input out.")
        if len(required) > 1:
            raise EmuError(
                f"{self.operator.name} has the inputs {', '.join(names)}. Write --input {names[0]}=FILE for each."
            )
        return names[0], source

    def _raw_dtype(self, name: str, has_shape: bool) -> Any:
        """Returns the dtype in which to read a raw dump or a dump of hex words.

        If `--dtype` does not describe this input, the likeliest dtype is that of the operator's example.
        """
        from emu.values import dtypes

        if named := self.input_dtypes.get(name, self.input_dtypes.get(None)):
            return dtypes.parse(named)
        if "dtype" in self.operator.parameters or name in self.operator.index_inputs(self.parameters):
            if not has_shape:  # without a shape it is no raw dump, and hex words have a width of their own
                return None
            return getattr(self.operator.make_inputs((1,), **self.parameters).get(name), "dtype", None)
        return dtypes.parse(self.dtype) if self._one_dtype() else None
