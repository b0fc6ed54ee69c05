"""`emu cases`"""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import typer
from typer.core import TyperGroup

import emu.cli.lists as lists
import emu.cli.options as options
from emu import cases
from emu.chips.masks import parse_mask
from emu.cli.options import as_command, option
from emu.cli.supervisor import isolating_runs
from emu.cli.terminal import FAILED, console, keeping_stdout, notify, print_json, warn
from emu.errors import escaped

_LOG_EVERY_SECONDS = 10
_OPERATOR = "An operator's name, or FILE.py:NAME."

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The suite's folder.", show_default=False)]


def init(
    op: Annotated[str, typer.Argument(metavar="OP", help=_OPERATOR, show_default=False)],
    folder: Folder,
    force: Annotated[bool, option("--force", "Replace files that are there.")] = False,
) -> None:
    """Write out an operator's own path cases, network cases and model."""
    for file in cases.init(op, folder, force=force):
        print(escaped(f"Wrote {file}."))


def merge(
    folder: Folder,
    seed: Annotated[int, option("--seed", "Picks the template of the empty variants. Default: 42.", "N")] = 42,
    op: Annotated[str | None, option("--op", "Works out derived shapes. Default: the model's op_name.", "OP")] = None,
) -> None:
    """Merge path and network cases into the low suite. It adds empty variants."""
    from emu.render.cases import merged_summary

    merged = cases.merge(folder, seed, op)
    warn(merged.warnings)
    _show(merged_summary(merged))


def expand(folder: Folder) -> None:
    """Expand the low suite over value ranges into the high suite."""
    from emu.render.cases import expanded_summary

    _show(expanded_summary(cases.expand(folder)))


def run(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A file of cases.", show_default=False)],
    op: Annotated[str, option("--op", _OPERATOR, "OP")],
    chip: options.Chip = None,
    mask: Annotated[lists.Listed, option("--mask", "Run each case on each, as in 0x1,0xf,all.", "LIST")] = None,
    check: options.Check = False,
    ids: Annotated[list[str] | None, option("--case", "Run only this case. It may be repeated.", "ID")] = None,
    sample: Annotated[int | None, option("--sample", "Run only this many cases, picked by --seed.", "N")] = None,
    seed: Annotated[int, option("--seed", "Of --sample. A case's data depends on its id alone.", "N")] = 0,
    strict: Annotated[bool, option("--strict", "Exit with 1 if a case is unsupported.")] = False,
    baseline: Annotated[
        Path | None, option("--baseline", "An earlier --json result to hold cycles to.", "FILE")
    ] = None,
    max_slowdown: Annotated[str | None, option("--max-slowdown", "As in 2%. Default: 0%.", "PERCENT")] = None,
    scheduler: options.Scheduler = None,
    junit: Annotated[Path | None, option("--junit", "Write the results as JUnit XML.", "FILE")] = None,
    as_json: options.Json = False,
) -> None:
    """Run a suite against the operator's reference.

    Exit status 1 if a case failed or is slower than the baseline allows, or if none ran.
    """
    from emu.explore.executor import open_executor
    from emu.files.output import check_path, write_text
    from emu.render.junit import junit_xml

    options.claim_operator_file(op)
    if junit:
        check_path(junit)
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
    """A bar on a terminal. A log gets a line now and then."""
    due = time.monotonic() + _LOG_EVERY_SECONDS

    def log(done: int, total: int) -> None:
        nonlocal due
        if done == total or time.monotonic() >= due:
            due = time.monotonic() + _LOG_EVERY_SECONDS
            notify(f"Ran {done:,} of {total:,}.")

    with lists.progress_bar("Running cases") as bar:
        yield bar if sys.stderr.isatty() else log


def _show(summary: object) -> None:
    """Lines are not broken, so that a command or a path can be copied."""
    console().print(summary, soft_wrap=True)


command = TyperGroup(
    name="cases",
    commands=[
        as_command("init", init, "emu cases init OP suite"),
        as_command("merge", merge, "emu cases merge suite --seed 7"),
        as_command("expand", expand, "emu cases expand suite"),
        as_command("run", run, "emu cases run suite/S5_mapped_cases_low.json --op OP --junit cases.xml"),
    ],
    help="Build white-box case suites, and run them.",
    epilog="Example: emu cases init where suite && emu cases merge suite && emu cases expand suite",
    no_args_is_help=True,
    rich_markup_mode=None,
)
