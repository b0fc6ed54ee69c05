"""Lets a rich renderable show itself in a notebook and in `print`, without importing rich until then."""

from __future__ import annotations

import io
from typing import Any

_WIDTH = 100


class Displayable:
    def _recorded(self) -> Any:
        from rich.console import Console

        console = Console(file=io.StringIO(), record=True, width=_WIDTH, force_jupyter=False, color_system="truecolor")
        console.print(self)
        return console

    def __str__(self) -> str:
        return self._recorded().export_text().rstrip("\n")

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None, **_: Any) -> dict[str, str]:
        console = self._recorded()
        frame = "<pre style=\"font-family:Menlo,'DejaVu Sans Mono',monospace;line-height:normal\">{code}</pre>"
        return {
            "text/plain": console.export_text(clear=False),
            "text/html": console.export_html(inline_styles=True, code_format=frame),
        }
