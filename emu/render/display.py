"""Lets a rich renderable show itself in a notebook and in `print`, without importing rich until then."""

from __future__ import annotations

import io
import shutil
import sys
from typing import Any

_WIDTH = 100


class Displayable:
    def _recorded(self, width: int = _WIDTH, encoding: str = "utf-8") -> Any:
        from rich.console import Console

        file = io.TextIOWrapper(io.BytesIO(), encoding, errors="backslashreplace")
        console = Console(file=file, record=True, width=width, force_jupyter=False, color_system="truecolor")
        console.print(self)
        return console

    def __str__(self) -> str:
        """As wide as the terminal, and in marks that standard output can encode."""
        width, encoding = shutil.get_terminal_size((_WIDTH, 0)).columns, getattr(sys.stdout, "encoding", None)
        return self._recorded(width, encoding or "utf-8").export_text().rstrip("\n")

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None, **_: Any) -> dict[str, str]:
        console = self._recorded()
        frame = "<pre style=\"font-family:Menlo,'DejaVu Sans Mono',monospace;line-height:normal\">{code}</pre>"
        return {
            "text/plain": console.export_text(clear=False),
            "text/html": console.export_html(inline_styles=True, code_format=frame),
        }
