"""The console through which all of emu's own output passes."""

from __future__ import annotations

from collections.abc import Iterable

from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment
from rich.text import Text

from emu.errors import escaped


class PlainConsole(Console):
    """Text stays text: no control character in it reaches the terminal, and a closed pipe is an exception."""

    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterable[Segment]:
        if isinstance(renderable, Text) and escaped(renderable.plain) != renderable.plain:
            renderable = Text(escaped(renderable.plain), renderable.style)  # before it is wrapped, since it grows
        for segment in super().render(renderable, options):
            yield segment if segment.control else segment._replace(text=escaped(segment.text))

    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


class Escaped:
    """Wraps a renderable so that its control characters are escaped on a user's own console too."""

    def __init__(self, renderable: RenderableType) -> None:
        self._renderable = renderable

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterable[Segment]:
        return PlainConsole().render(self._renderable, options)
