"""`emu cases`"""

from __future__ import annotations

import contextlib
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import typer

import emu.cli.lists as lists
import emu.cli.options as options
from emu import cases
from emu.chips.masks import parse_mask
from emu.cli.commands import Group, as_command
from emu.cli.options import option
from emu.cli.supervisor import isolating_runs
from emu.cli.terminal import FAILED, console, keeping_stdout, notify, print_json, warn
from emu.errors import escaped

_LOG_EVERY_SECONDS = 10

Folder = Annotated[Path, typer.Argument(metavar="DIR")]


def init(
    op: Annotated[str, typer.Argument(metavar="OP")],
    folder: Folder,
    force: Annotated[bool, option("--force", "Replace existing files.")] = False,
) -> None:
    """Write a starting suite for the operator OP into the folder DIR.

    OP is a name from `emu ops`, or FILE.py:NAME. The suite has path cases, which reach each code path, network
    cases, which have realistic shapes, and a model of the operator.
    """
    for file in cases.init(op, folder, force=force):
        print(escaped(f"Wrote {file}."))
    _suggest("merge", folder)


def merge(
    folder: Folder,
    seed: Annotated[int, option("--seed", "Picks the case to make empty variants of. Default: 42.", "N")] = 42,
    op: Annotated[
        str | None, option("--op", "The operator that gives the output shapes. Default: the model's.", "OP")
    ] = None,
) -> None:
    """Join the path and network cases in DIR, and add cases with empty tensors.

    The result is called the low suite.
    """
    from emu.render.cases import merged_summary

    merged = cases.merge(folder, seed, op)
    warn(merged.warnings)
    _show(merged_summary(merged))
    _suggest("expand", folder)


def expand(folder: Folder) -> None:
    """Repeat each merged case in DIR with other values, such as zeros and NaN.

    The result is called the high suite.
    """
    from emu.render.cases import expanded_summary

    expanded = cases.expand(folder)
    _show(expanded_summary(expanded))
    _suggest("run", expanded.file, "--op", "OP")


def run(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    op: Annotated[str, option("--op", "The operator to test: a name, or FILE.py:NAME.", "OP")],
    chip: options.Chip = None,
    mask: Annotated[lists.Listed, option("--mask", "Run each case on each mask, as in 0x1,0xf,all.", "LIST")] = None,
    check: options.Check = False,
    ids: Annotated[list[str] | None, option("--case", "Run only this case. It may be repeated.", "ID")] = None,
    sample: Annotated[int | None, option("--sample", "Run only this many cases, picked by --seed.", "N")] = None,
    seed: Annotated[int, option("--seed", "The seed of --sample. It does not change a case's data.", "N")] = 0,
    strict: Annotated[bool, option("--strict", "Exit with 1 if a case is unsupported.")] = False,
    baseline: Annotated[
        Path | None, option("--baseline", "Fail if a case is slower than in this earlier --json result.", "FILE")
    ] = None,
    max_slowdown: Annotated[
        str | None, option("--max-slowdown", "The slowdown that --baseline allows, as in 2%. Default: 0%.", "PERCENT")
    ] = None,
    scheduler: options.Scheduler = None,
    junit: Annotated[Path | None, option("--junit", "Write the results as JUnit XML.", "FILE")] = None,
    as_json: options.Json = False,
) -> None:
    """Run the cases in FILE, and compare each result with the operator's reference.

    The exit status is 1 if a case failed or is slower than the baseline allows, or if no case ran.
    """
    from emu.explore.executor import open_executor
    from emu.files.output import write_text
    from emu.render.junit import junit_xml

    options.claim_operator_file(op)
    options.check_outputs(junit)
    masks = [parse_mask(word) for word in lists.split(mask) or ["all"]]
    with keeping_stdout(as_json), open_executor(scheduler, isolating_runs.get()) as executor, _progress() as progress:
        results = cases.run(
            file,
            op,
            chip,
            masks=masks,
            check=check,
            strict=strict,
            ids=ids or (),
            sample=sample,
            seed=seed,
            baseline=baseline,
            max_slowdown=max_slowdown,
            executor=executor,
            progress=progress,
        )
    warn(results.warnings)
    try:
        if junit:
            write_text(junit, junit_xml(results))
    finally:
        if as_json:
            print_json(results.to_dict())
        else:
            _show(results)
    if not results.ok:
        raise typer.Exit(FAILED)


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[int, int], None]]:
    """Shows a bar on a terminal, and otherwise prints a line now and then."""
    due = time.monotonic() + _LOG_EVERY_SECONDS

    def log(done: int, total: int) -> None:
        nonlocal due
        if done == total or time.monotonic() >= due:
            due = time.monotonic() + _LOG_EVERY_SECONDS
            notify(f"Ran {done:,} of {total:,}.")

    with lists.progress_bar("Running cases") as bar:
        yield bar if sys.stderr.isatty() else log


def _suggest(*words: str | Path) -> None:
    print(escaped(f"Next: emu cases {shlex.join(map(str, words))}"))


def _show(summary: object) -> None:
    """Lines are not broken, so that a command or a path can be copied."""
    console().print(summary, soft_wrap=True)


command = Group(
    name="cases",
    commands=[
        as_command("init", init, "emu cases init OP suite"),
        as_command("merge", merge, "emu cases merge suite --seed 7"),
        as_command("expand", expand, "emu cases expand suite"),
        as_command("run", run, "emu cases run suite/S5_mapped_cases_low.json --op OP --junit cases.xml"),
    ],
    help="Build a suite of test cases for an operator, and run it.\n\nUse the commands in this order (docs/cases.md).",
    epilog="Example: emu cases init where suite && emu cases merge suite && emu cases expand suite",
    subcommand_metavar="COMMAND [FLAGS]",
    no_args_is_help=True,
    rich_markup_mode=None,
)
