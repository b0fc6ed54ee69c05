"""Commands of the form `emu COMMAND OP ...`, whose flags include the operator's own parameters."""

from __future__ import annotations

import inspect
import shlex
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from emu.cli.options import as_command, claim_operator_file, option
from emu.cli.sources import Workload as Workload
from emu.cli.terminal import keeping_stdout
from emu.cli.words import parse_value
from emu.errors import EmuError
from emu.operators.origins import installed

if TYPE_CHECKING:
    from emu.operators.declare import Operator


def _sources(
    sources: Annotated[
        list[str] | None,
        option(
            "--input", "A .npy, .npz, .csv, .json or raw file, a literal, or -. With several inputs, NAME=FILE.", "FILE"
        ),
    ] = None,
    dtype: Annotated[
        list[str] | None, option("--dtype", "To work in, as in fp32; or one input's, as in b=int8.", "DTYPE")
    ] = None,
    input_dtype: Annotated[list[str] | None, option("--input-dtype", "Of a raw dump, if not --dtype.", "DTYPE")] = None,
    shape: Annotated[
        list[str] | None, option("--shape", "Of seeded data or a dump: 64,100 or b=256,128.", "SHAPE")
    ] = None,
    density: Annotated[float | None, option("--density", "The share of seeded data that is not zero.", "SHARE")] = None,
    seed: Annotated[int, option("--seed", "Of the data that is used without --input.", "N")] = 0,
) -> None:
    """Lends its parameters to each command."""


def operator_command(name: str, function: Callable[..., None], example: str) -> TyperGroup:
    """`function` takes a `Workload` and then its own options. Each operator becomes a subcommand.

    `example` has flags that suit any operator.
    """

    class Operators(TyperGroup):
        def list_commands(self, ctx: Any) -> list[str]:
            return sorted(installed())

        def get_command(self, ctx: Any, cmd_name: str) -> Any:
            return _for_operator(name, cmd_name, function, example)

    about = (
        f"{inspect.getdoc(function)}\n\nOP is a name below, or FILE.py:NAME. `emu {name} OP --help` lists the flags."
    )
    return Operators(
        name=name, help=about, epilog=f"Example: emu {name} OP {example}", no_args_is_help=True,
        subcommand_metavar="OP [FLAGS]", rich_markup_mode=None,
    )  # fmt: skip


def _for_operator(command: str, spec: str, function: Callable[..., None], example: str) -> Any:
    from emu.operators.examples import example_parameters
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
        parameters = {
            name: parse_value(text, own[name], name in operator.knobs)
            for name, text in typed.items()
            if text is not None
        }
        origin: dict[str, Any] = {parameter.name: given.pop(parameter.name) for parameter in sources}
        function(Workload.typed(operator, spec, parameters, **origin), **given)

    parameters = [
        _as_option(parameter, flags[name], operator.knobs.get(name)) for name, parameter in own.items()
    ] + common
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    needed = (word for name, value in example_parameters(operator).items() for word in operator.words(name, value))
    return as_command(spec, run, f"emu {command} {shlex.join([spec, *needed])} {example}", help=_about(operator))


def _about(operator: Operator) -> str:
    from emu.chips import shipped_chips
    from emu.operators.inputs import dtypes_of

    def described(name: str) -> str:
        words = f"{name} (one --input each)" if name in operator.lists else name
        return words if operator.needs(name) else f"{words} (optional)"

    facts = {"Inputs": list(map(described, operator.inputs)), "Algorithms": operator.algorithms}
    facts |= {f"On {chip.name}": dtypes_of(chip, operator.kinds) for chip in shipped_chips() if operator.kinds}
    lines = [f"{label}: {', '.join(words)}." for label, words in facts.items() if words]
    if lines:
        lines.insert(0, "\n\b")  # Click leaves the lines of a paragraph that starts so as they are
    return "\n".join([inspect.getdoc(operator.function) or operator.name, *lines])


def _typed_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    parameters = inspect.signature(function, eval_str=True).parameters.values()
    return [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]


def _flags_of(parameter: inspect.Parameter) -> list[Any]:
    """Inside `Annotated`, Typer takes the first argument of an option for its flag."""
    return [info.default for info in getattr(parameter.annotation, "__metadata__", ())]


def _as_option(parameter: inspect.Parameter, flag: str, tried: Sequence[Any] | None) -> inspect.Parameter:
    required = parameter.default is parameter.empty
    kind: Any = str | None
    about = f"A knob, as in {', '.join(map(str, tried))}." if tried else f"The operator's {parameter.name}."
    if not required and parameter.default is not None:
        about += f" Default: {parameter.default}."
    info = option(flag, about, "VALUE")
    if isinstance(parameter.default, bool):
        kind = bool | None
        info = typer.Option(f"{flag}/--no-{flag[2:]}", help=info.help, show_default=False)
    default = parameter.empty if required else None
    return inspect.Parameter(
        f"op_{parameter.name}", parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, info]
    )
