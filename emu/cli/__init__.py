"""The `emu` command. Each subcommand is one thin module, imported only when it is asked for."""

from __future__ import annotations

import atexit
import gc
import signal
import sys
from importlib import import_module
from typing import Annotated, Any

import typer

from emu.cli.commands import Group
from emu.cli.supervisor import continue_in_child, isolating_runs
from emu.cli.terminal import guarded, prepare_streams, watch_for_interrupts
from emu.files.claims import protecting_inputs
from emu.operators.origins import command_for_file, installed
from emu.values.version import __version__

COMMANDS = ("cc", "run", "model", "compare", "sweep", "tune", "cases", "ops", "chips", "validate", "calibrate")
"""Each names a module here that has a `command`."""
_FIRST_STEPS = """\
To start:
  emu run matmul --trace          run an operator of the library, and draw what each core did
  emu cc --mask 0x0f main.c       run your C program on cores 0 to 3 (docs/bring-your-c.md)
  emu run my.py:NAME --check      run and check your Python operator (docs/write-an-operator.md)
  emu model net.onnx              run your network (docs/deploy-a-network.md)

`emu COMMAND --help` explains a command, and `emu --version` prints the version.
The exit status is 0 on success, 1 if a check or a case failed, and 2 on an error."""
_SUPERVISED = ("run", "compare", "tune", "model")
"""A crash in a kernel ends these commands. Sweeps and case suites isolate each run, and go on after a crash."""
_OBJECTS_BETWEEN_COLLECTIONS = 20_000
_CAN_FORK = sys.platform == "linux"


class _Commands(Group):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        return import_module(f"emu.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with guarded():
            return super().parse_args(ctx, [*args[1:], "--help"] if args[:1] == ["help"] else args)

    def next_step(self, ctx: Any, unknown: str) -> str:
        if unknown in installed():
            return f"To run that operator, write `emu run {unknown}`."
        return command_for_file(unknown) or super().next_step(ctx, unknown)

    def invoke(self, ctx: Any) -> Any:
        with guarded(), protecting_inputs():
            return super().invoke(ctx)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"ft-emu {__version__}")
        raise typer.Exit


app = typer.Typer(
    cls=_Commands,
    add_completion=False,
    rich_markup_mode=None,
    no_args_is_help=True,
    subcommand_metavar="COMMAND [FLAGS]",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


@app.callback(epilog=_FIRST_STEPS)
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Run C programs, Python operators and ONNX models on an emulated multi-core DSP.

    Each run gives the computed result, an estimate of its cycles, and a timeline of every core.
    """


def main() -> None:
    # Numba's import makes many objects that live on. Collecting among them, then and at exit, takes a fifth of a run.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    prepare_streams()
    with guarded():
        isolating_runs.set(_CAN_FORK)
        supervised = _CAN_FORK and any(word in _SUPERVISED for word in sys.argv[1:2])
        watch_for_interrupts(continue_in_child() if supervised else signal.SIGINT)
        typer.main.get_command(app)(prog_name="emu")
