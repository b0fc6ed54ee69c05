"""The `emu` command. Each subcommand is one thin module, imported only when it is asked for."""

from __future__ import annotations

import signal
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from emu.cli.supervisor import continue_in_child, isolating_runs
from emu.cli.terminal import guarded, prepare_streams, watch_for_interrupts
from emu.errors import escaped
from emu.files.claims import protecting_inputs
from emu.values.version import __version__

COMMANDS = ("run", "compare", "sweep", "tune", "model", "ops", "chips", "validate", "calibrate", "cc", "cases")
"""Each names a module here that has a `command`."""
_SUPERVISED = ("run", "compare", "tune", "model")
"""A crash ends these. Sweeps and case suites isolate their runs, and carry on."""
_CAN_FORK = sys.platform == "linux"


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        return import_module(f"emu.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: Any) -> Any:
        with guarded(), protecting_inputs():
            try:
                return super().invoke(ctx)
            except Exception as error:
                if hasattr(error, "format_message"):  # the parser's own refusals quote the command line
                    error.message = escaped(error.message)  # type: ignore[attr-defined]
                raise


def _print_version(asked: bool) -> None:
    if asked:
        print(f"ft-emu {__version__}")
        raise typer.Exit


app = typer.Typer(
    cls=_Commands,
    add_completion=False,
    rich_markup_mode=None,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback(epilog="Example: emu run OP --trace, where OP is a name from `emu ops`")
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Run operators on emulated multi-core DSPs: exact values, cycle estimates and per-core traces.

    Exit status: 0 done, 1 a check or a case failed, 2 refused.
    """


def main() -> None:
    prepare_streams()
    with guarded():
        isolating_runs.set(_CAN_FORK)
        supervised = _CAN_FORK and any(word in _SUPERVISED for word in sys.argv[1:2])
        watch_for_interrupts(continue_in_child() if supervised else signal.SIGINT)
        typer.main.get_command(app)(prog_name="emu")
