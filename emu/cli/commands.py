"""How a function becomes a command: the layout of its help, and what it says about a mistyped command line."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import Any, cast

import typer
from typer.core import TyperCommand, TyperGroup

from emu.errors import EmuError

_SECTIONS = {
    "Input": ("--input", "--shape", "--dtype", "--input-dtype", "--density", "--seed"),
    "Chip and cores": ("--chip", "--mask", "--cores", "--memory", "--output-region", "--background-gbps"),
    "Tiling": ("--tile-bytes", "--schedule", "--buffers", "--algorithm", "--tune", "--plan", "--exhaustive"),
    "Planning": ("--no-smc", "--no-fold-norms", "--no-fold-activations", "--no-fuse", "--no-pad-weights"),
    "Results": ("--check", "--profile", "--output", "--json", "--csv"),
    "Trace": (
        "--trace",
        "--zoom",
        "--trace-cores",
        "--trace-width",
        "--events",
        "--event-limit",
        "--perfetto",
        "--svg",
    ),
}
"""The headings under which a command that takes input tensors lists its many flags."""
OPERATOR_PREFIX = "op_"
"""Starts the Python name of each flag that is a parameter of the operator."""


class Command(TyperCommand):
    allow_extra_args = True  # `parse_args` refuses them, in better words
    example = ""
    unknown_flag_hint = ""
    extra_argument_hint = ""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            extra = super().parse_args(ctx, args)
        except typer.TyperException as error:
            raise self._refusal(ctx, self._describe(ctx, error)) from None
        if extra:
            raise self._refusal(ctx, f"Unexpected argument {extra[0]!r}. {self.extra_argument_hint}")
        return extra

    def _describe(self, ctx: Any, error: Any) -> str:
        if not hasattr(error, "possibilities"):  # only the error for an unknown flag has them
            message = error.format_message().partition(", unable to parse")[0]  # pydantic says the same thing twice
            return message.removesuffix(".") + "."
        flags = [flag for parameter in self.get_params(ctx) for flag in parameter.opts if flag.startswith("--")]
        return f"Unknown flag {error.option_name}. {did_you_mean(error.option_name, flags) or self.unknown_flag_hint}"

    def _refusal(self, ctx: Any, cause: str) -> EmuError:
        return EmuError(f"{cause.strip()}\nExample: {self.example}\n`{ctx.command_path} --help` lists the flags.")

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [each for each in self.params if each.param_type_name == "argument"]
        return [*(str(each.metavar) for each in arguments), "[FLAGS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """The command's description explains its arguments, so only the flags are listed."""
        flags = [each for each in self.get_params(ctx) if each.param_type_name == "option"]
        has_sections = any("--input" in each.opts for each in flags)
        sections: dict[str, list[Any]] = {title: [] for title in ("Parameters of the operator", *_SECTIONS)}
        for each in flags:
            sections.setdefault(_section_of(each) if has_sections else "Flags", []).append(each.get_help_record(ctx))
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows, col_max=24)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        formatter.write(f"\nExample: {self.example}\n")  # not wrapped, so that it can be pasted


def _section_of(flag: Any) -> str:
    if flag.name.startswith(OPERATOR_PREFIX):
        return "Parameters of the operator"
    return next((title for title, flags in _SECTIONS.items() if flag.opts[0] in flags), "Other flags")


class Group(TyperGroup):
    """A command whose first argument names a subcommand. Its epilog is printed as it is written."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        own_flags = [flag for parameter in self.get_params(ctx) for flag in parameter.opts]
        if args and args[0].startswith("-") and args[0] not in own_flags:
            usage = f"{ctx.command_path} {self.subcommand_metavar}"
            raise EmuError(f"{args[0]} cannot come first. Write `{usage}`, or see `{ctx.command_path} --help`.")
        return super().parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if (command := self.get_command(ctx, args[0])) is None:
            raise EmuError(f"Unknown command {args[0]!r}. {self.next_step(ctx, args[0])}")
        return args[0], command, args[1:]

    def next_step(self, ctx: Any, unknown: str) -> str:
        suggestion = did_you_mean(unknown, self.list_commands(ctx))
        return f"{suggestion} `{ctx.command_path} --help` lists the commands.".lstrip()

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [self.subcommand_metavar]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        self.format_commands(ctx, formatter)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        formatter.write(f"\n{self.epilog}\n")


def as_command(
    name: str, function: Callable[..., Any], example: str, cls: type[Command] = Command, **settings: Any
) -> Command:
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(name, cls=cls, **settings)(function)
    command = cast(Command, typer.main.get_command(app))
    command.example = example
    return command


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A question that names the known word which is most like `word`, or nothing if none is close."""
    by_letters = {each.lstrip("-"): each for each in known}
    close = get_close_matches(word.lstrip("-").lower(), by_letters, n=1, cutoff=0.65)
    return f"Did you mean {by_letters[close[0]]}?" if close else ""
