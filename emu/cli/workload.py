"""Commands of the form `emu COMMAND OP ...`, whose flags include the operator's own parameters."""

from __future__ import annotations

import inspect
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from emu.cli.options import as_command, claim_operator_file, option
from emu.cli.terminal import keeping_stdout, notify
from emu.errors import EmuError
from emu.operators.origins import installed

if TYPE_CHECKING:
    from emu.operators.declare import Operator


@dataclass(frozen=True)
class Workload:
    """An operator with its parameters, and where its inputs come from."""

    operator: Operator
    spec: str
    """The operator as it was typed."""
    parameters: dict[str, Any]
    """Those given, apart from `dtype`."""
    dtype: str | None
    sources: list[str]
    input_dtype: str | None
    shape: str | None
    density: float | None
    seed: int

    def inputs(self) -> dict[str, Any]:
        """By name: read from their sources, or seeded if there are none."""
        shape = None if self.shape is None else _parse_shape(self.shape)
        if not self.sources:
            return self.operator.make_inputs(shape, self.density, self.seed, **self.parameters, **self._one_dtype())
        from emu.files.arrays import read_array

        inputs: dict[str, Any] = {}
        for name, source in map(self._named, self.sources):
            # The hex words of a dump need a dtype, though no shape.
            typed = shape is not None or self.input_dtype or "dtype" not in self.operator.parameters
            array = read_array(source, shape=shape, raw_dtype=self._raw_dtype() if typed else None, notify=notify)
            if name in self.operator.lists:
                inputs.setdefault(name, []).append(array)
            elif inputs.setdefault(name, array) is not array:
                raise EmuError(f"--input gives {name} twice. Give each input once.")
        return inputs

    def large_seeded_shape(self) -> tuple[int, ...] | None:
        """The shape of seeded inputs, if they would take a while to make."""
        shape = _parse_shape(self.shape) if self.shape and not self.sources else ()
        return shape if math.prod(shape) > 2**26 else None

    def _one_dtype(self) -> dict[str, str]:
        return {"dtype": self.dtype} if self.dtype and "," not in self.dtype else {}

    def _named(self, source: str) -> tuple[str, str]:
        names = self.operator.inputs
        name, equals, rest = source.partition("=")
        if equals and name in names:
            return name, rest
        if len(names) > 1:
            raise EmuError(
                f"{self.operator.name} has the inputs {', '.join(names)}. Write --input {names[0]}=FILE for each."
            )
        return names[0], source

    def _raw_dtype(self) -> Any:
        """Where `--dtype` is a parameter of the operator, it is not the input's: the example's is the likeliest."""
        from emu.values import dtypes

        if self.input_dtype:
            return dtypes.parse(self.input_dtype)
        if "dtype" in self.operator.parameters:
            return next(iter(self.operator.make_inputs((1,), **self.parameters).values())).dtype
        return dtypes.parse(self.dtype) if self._one_dtype() else None


def _sources(
    sources: Annotated[
        list[str] | None,
        option(
            "--input", "A .npy, .npz, .csv, .json or raw file, a literal, or -. With several inputs, NAME=FILE.", "FILE"
        ),
    ] = None,
    dtype: Annotated[str | None, option("--dtype", "The dtype to work in, as in fp32.", "DTYPE")] = None,
    input_dtype: Annotated[str | None, option("--input-dtype", "Of a raw dump, if not --dtype.", "DTYPE")] = None,
    shape: Annotated[str | None, option("--shape", "Of seeded data or a raw dump, as in 64,100.", "SHAPE")] = None,
    density: Annotated[float | None, option("--density", "The share of seeded data that is not zero.", "SHARE")] = None,
    seed: Annotated[int, option("--seed", "Of the data that is used without --input.", "N")] = 0,
) -> None:
    """Lends its parameters to each command."""


def operator_command(name: str, function: Callable[..., None], example: str) -> TyperGroup:
    """`function` takes a `Workload` and then its own options. Each operator becomes a subcommand."""

    class Operators(TyperGroup):
        def list_commands(self, ctx: Any) -> list[str]:
            return sorted(installed().names)

        def get_command(self, ctx: Any, cmd_name: str) -> Any:
            return _for_operator(cmd_name, function, example)

    about = (
        f"{inspect.getdoc(function)}\n\nOP is a name below, or FILE.py:NAME. `emu {name} OP --help` lists the flags."
    )
    return Operators(
        name=name, help=about, epilog=f"Example: {example}", no_args_is_help=True, subcommand_metavar="OP [FLAGS]",
        rich_markup_mode=None,
    )  # fmt: skip


def _for_operator(spec: str, function: Callable[..., None], example: str) -> Any:
    from emu.operators.registry import find_operator

    with keeping_stdout(True):
        operator = find_operator(spec)
    claim_operator_file(spec)
    own = {name: parameter for name, parameter in operator.parameters.items() if name != "dtype"}
    sources = _typed_parameters(_sources)
    common = [*sources, *_typed_parameters(function)[1:]]
    flags = {name: operator.flag(name) for name in own}
    taken = {declared for parameter in common for declared in _flags_of(parameter)}
    if clash := taken & set(flags.values()):
        raise EmuError(f"{min(clash)} is a flag of emu's own. Give {operator.name}'s parameter another with flags=.")

    def run(**given: Any) -> None:
        typed = {name: given.pop(f"op_{name}") for name in own}
        parameters = {name: _parse_value(text, own[name]) for name, text in typed.items() if text is not None}
        origin: dict[str, Any] = {parameter.name: given.pop(parameter.name) for parameter in sources}
        origin["sources"] = origin["sources"] or []
        function(Workload(operator, spec, parameters, **origin), **given)

    parameters = [_as_option(parameter, flags[name]) for name, parameter in own.items()] + common
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    algorithms = f"\n\nAlgorithms: {', '.join(operator.algorithms)}." if operator.algorithms else ""
    return as_command(spec, run, example, help=(inspect.getdoc(operator.function) or operator.name) + algorithms)


def _typed_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    parameters = inspect.signature(function, eval_str=True).parameters.values()
    return [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]


def _flags_of(parameter: inspect.Parameter) -> list[Any]:
    """Inside `Annotated`, Typer takes the first argument of an option for its flag."""
    return [info.default for info in getattr(parameter.annotation, "__metadata__", ())]


def _as_option(parameter: inspect.Parameter, flag: str) -> inspect.Parameter:
    required = parameter.default is parameter.empty
    kind: Any = str | None
    info = option(
        flag, f"The operator's {parameter.name}." + f" Default: {parameter.default}." * (not required), "VALUE"
    )
    if isinstance(parameter.default, bool):
        kind = bool | None
        info = typer.Option(f"{flag}/--no-{flag[2:]}", help=info.help, show_default=False)
    default = parameter.empty if required else None
    return inspect.Parameter(
        f"op_{parameter.name}", parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, info]
    )


def _parse_value(text: str | bool, parameter: inspect.Parameter) -> Any:
    """The number that `text` spells, or the text itself if the parameter is no number."""
    declared = getattr(parameter.annotation, "__name__", parameter.annotation)
    if isinstance(text, bool) or declared == "str" or isinstance(parameter.default, str):
        return text
    kinds: tuple[Any, ...] = (
        (float, complex) if declared == "float" or isinstance(parameter.default, float) else (int, float, complex)
    )
    for kind in kinds:
        try:
            value = kind(text)
        except ValueError:
            continue
        if kind is not int and abs(value) == float("inf") and "inf" not in text.lower():
            raise EmuError(f"{parameter.name} is {text}, which is too large for any dtype.")
        if kind is int and value == 0 and text.strip().startswith("-") and declared != "int":
            return -0.0
        return int(value) if declared == "int" and kind is float and value.is_integer() else value
    if declared in ("int", "float", "complex"):
        raise EmuError(f"{parameter.name} must be a number, not {text!r}.")
    return text


def _parse_shape(text: str) -> tuple[int, ...]:
    words = [word for word in re.split(r"[\s,x*\u00d7]+", text.strip().strip("()[]").lower()) if word]
    if not all(re.fullmatch(r"[0-9]{1,30}", word) for word in words):
        raise EmuError(f"{text!r} is not a shape. Write whole numbers, as in 64,100 or 64x100; '()' is a scalar.")
    return tuple(map(int, words))
