"""The comma lists of `emu sweep` and `emu tune`, and their progress bar."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated

from emu.cli.options import option
from emu.cli.terminal import console, showing_progress
from emu.errors import EmuError

if TYPE_CHECKING:
    from emu.explore.grid import Choices
    from emu.operators.declare import Operator

Listed = list[str] | None
"""The texts of a flag that takes a comma list, and can also be repeated."""

Cores = Annotated[Listed, option("--cores", "One mask by core numbers, as in 0,2-3. Repeat the flag for more.", "LIST")]
TileBytes = Annotated[Listed, option("--tile-bytes", "The largest tile sizes to try, as in 4K,64K.", "LIST")]
Schedules = Annotated[Listed, option("--schedule", "The schedules to try, as in block,cyclic.", "LIST")]
Buffers = Annotated[Listed, option("--buffers", "The numbers of buffers to try, as in 1,2.", "LIST")]
Algorithms = Annotated[Listed, option("--algorithm", "The algorithms to try, if the operator has several.", "LIST")]


def split(texts: Listed) -> list[str] | None:
    if not texts:
        return None
    words = [word.strip() for text in texts for word in text.split(",")]
    if not all(words):
        raise EmuError(f"The list {','.join(texts)!r} has an empty entry. Put one comma between values.")
    return words


def choices(operator: Operator, tile_bytes: Listed, schedule: Listed, buffers: Listed, algorithm: Listed) -> Choices:
    from emu.explore.grid import Choices

    counts = split(buffers)
    return Choices.of(
        operator,
        tile_bytes=split(tile_bytes),
        schedule=split(schedule),
        buffers=counts and [int(word) if word.isdecimal() and len(word) < 20 else word for word in counts],
        algorithm=split(algorithm),
    )


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Callable[..., None]]:
    """Shows a bar on standard error, if that is a terminal.

    Yields a function that takes the number of steps done, the number planned, and optionally a new label.
    """
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    screen = console(stderr=True)
    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    if not screen.is_terminal:
        yield lambda done, planned, now=label: None
        return
    with Progress(*columns, console=screen, transient=True) as bar:
        task = bar.add_task(label, total=None)
        token = showing_progress.set(True)
        try:
            yield lambda done, planned, now=label: bar.update(task, completed=done, total=planned, description=now)
        finally:
            showing_progress.reset(token)
