"""Commands of the form `emu COMMAND OP ...`, whose flags include the operator's own parameters."""

from __future__ import annotations

import inspect
import shlex
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from emu.cli.commands import OPERATOR_PREFIX, Command, Group, as_command
from emu.cli.options import Seed, claim_operator_file, option
from emu.cli.sources import Workload as Workload
from emu.cli.terminal import keeping_stdout
from emu.cli.words import parse_value
from emu.errors import EmuError
from emu.operators.origins import installed

if TYPE_CHECKING:
    from emu.operators.declare import Operator


Texts = list[str] | None


def _input_flags(
    sources: Annotated[
        Texts,
        option(
            "--input",
            "A .npy, .npz, .csv, .json or raw file, values such as 1,0,2, or - for standard input. "
            "If there are several inputs, write NAME=FILE for each. Default: random data.",
            "FILE",
        ),
    ] = None,
    shape: Annotated[
        Texts, option("--shape", "The shape of the random data or of a raw dump: 64,100 or b=256,128.", "SHAPE")
    ] = None,
    dtype: Annotated[
        Texts, option("--dtype", "The dtype to compute in, as in fp32, or one input's, as in b=int8.", "DTYPE")
    ] = None,
    input_dtype: Annotated[
        Texts, option("--input-dtype", "The dtype of a raw dump, if it differs from --dtype.", "DTYPE")
    ] = None,
    density: Annotated[
        float | None, option("--density", "The share of the random data that is not zero.", "SHARE")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Never called. Its parameters are added to each command that runs an operator."""


def operator_command(name: str, function: Callable[..., None], example: str) -> Group:
    """Makes a command in which each operator is a subcommand.

    `function` takes a `Workload` and then its own flags. `example` has flags that suit any operator.
    """

    class Operators(Group):
        def get_command(self, ctx: Any, cmd_name: str) -> Command:
            return _for_operator(name, cmd_name, function, example)

        def format_commands(self, ctx: Any, formatter: Any) -> None:
            with formatter.section("Operators, which `emu ops` describes"):
                formatter.write_text(", ".join(sorted(installed())))

    return Operators(
        name=name,
        help=f"{inspect.getdoc(function)}\n\nOP is one of the operators below, or one of your own as FILE.py:NAME.",
        epilog=f"The flags follow the operator's name, and `emu {name} OP --help` lists them.\n"
        f"Example: emu {name} OP {example}",
        subcommand_metavar="OP [FLAGS]",
        no_args_is_help=True,
        rich_markup_mode=None,
    )


def _for_operator(command: str, spec: str, function: Callable[..., None], example: str) -> Command:
    from emu.operators.examples import example_parameters
    from emu.operators.registry import find_operator

    with keeping_stdout(True):
        operator = find_operator(spec)
    claim_operator_file(spec)
    own = {name: parameter for name, parameter in operator.parameters.items() if name != "dtype"}
    sources = _typed_parameters(_input_flags)
    common = [*sources, *_typed_parameters(function)[1:]]
    flags = {name: operator.flag(name) for name in own}
    taken = {declared for parameter in common for declared in _flags_of(parameter)}
    if clash := taken & set(flags.values()):
        raise EmuError(f"{min(clash)} is a flag of emu's own. Give {operator.name}'s parameter another with flags=.")

    def run(**given: Any) -> None:
        typed = {name: given.pop(OPERATOR_PREFIX + name) for name in own}
        parameters = {
            name: parse_value(text, own[name], name in operator.knobs)
            for name, text in typed.items()
            if text is not None
        }
        origin: dict[str, Any] = {parameter.name: given.pop(parameter.name) for parameter in sources}
        function(Workload.typed(operator, spec, parameters, **origin), **given)

    parameters = [_as_option(parameter, flags[name], operator.knobs.get(name)) for name, parameter in own.items()]
    parameters += common
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    needed = (word for name, value in example_parameters(operator).items() for word in operator.words(name, value))
    about = f"{inspect.getdoc(function)}\n\n{_about(operator)}"
    subcommand = as_command(spec, run, f"emu {command} {shlex.join([spec, *needed])} {example}", help=about)
    subcommand.extra_argument_hint = "Put --input before each input, and a flag before each parameter."
    return subcommand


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
    return "\n".join([f"{operator.name}: {inspect.getdoc(operator.function) or 'It has no docstring.'}", *lines])


def _typed_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    parameters = inspect.signature(function, eval_str=True).parameters.values()
    return [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]


def _flags_of(parameter: inspect.Parameter) -> list[Any]:
    """Inside `Annotated`, Typer takes the first argument of an option for its flag."""
    return [info.default for info in getattr(parameter.annotation, "__metadata__", ())]


def _as_option(parameter: inspect.Parameter, flag: str, tried: Sequence[Any] | None) -> inspect.Parameter:
    required = parameter.default is parameter.empty
    kind: Any = str | None
    about = f"A knob, which affects only the speed: {', '.join(map(str, tried))}." if tried else ""
    if not required and parameter.default is not None:
        about += f" Default: {parameter.default}."
    elif not required and not tried:
        about = "Optional."
    info = option(flag, about.strip(), "VALUE")
    if isinstance(parameter.default, bool):
        kind = bool | None
        info = typer.Option(f"{flag}/--no-{flag[2:]}", help=info.help, show_default=False)
    default = parameter.empty if required else None
    return inspect.Parameter(
        OPERATOR_PREFIX + parameter.name, parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, info]
    )
