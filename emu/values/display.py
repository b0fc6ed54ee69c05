"""Lets a result show itself in `print`, rich and notebooks, without importing its renderer or rich until then."""

from __future__ import annotations

import io
import pkgutil
import shutil
import sys
from typing import Any

_WIDTH = 100
RENDERERS = {
    "Calibration": "emu.render.validation:calibration_summary",
    "Profile": "emu.render.profile:Profile",
    "Report": "emu.render.summary:summary",
    "Results": "emu.render.cases:results_summary",
    "Sweep": "emu.render.sweep:ranking",
    "Trace": "emu.render.trace:Trace",
    "Tuning": "emu.render.tuning:verdict",
    "Validation": "emu.render.validation:validation_summary",
}
"""The renderer of each kind of result. Renderers import the results, so the results can refer to them only by name."""


def printable(name: str, ascii_only: bool = False) -> str:
    """Escapes whatever would break a name over lines, or make its width in columns unknown."""
    return "".join(c if c.isprintable() and (c.isascii() or not ascii_only) else ascii(c)[1:-1] for c in name)


def render(kind: str, *results: Any) -> Any:
    return pkgutil.resolve_name(RENDERERS[kind])(*results)


class Printable:
    """A rich renderable that `print` and notebooks can show too."""

    def _recorded(self, width: int = _WIDTH, encoding: str = "utf-8") -> Any:
        from emu.values.console import PlainConsole

        file = io.TextIOWrapper(io.BytesIO(), encoding, errors="backslashreplace")
        console = PlainConsole(file=file, record=True, width=width, force_jupyter=False, color_system="truecolor")
        console.print(self)
        return console

    def __str__(self) -> str:
        """Renders at the terminal's width, in characters that standard output can encode."""
        width, encoding = shutil.get_terminal_size((_WIDTH, 0)).columns, getattr(sys.stdout, "encoding", None)
        return self._recorded(width, encoding or "utf-8").export_text().rstrip("\n")

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None, **_: Any) -> dict[str, str]:
        console = self._recorded()
        frame = "<pre style=\"font-family:Menlo,'DejaVu Sans Mono',monospace;line-height:normal\">{code}</pre>"
        return {
            "text/plain": console.export_text(clear=False),
            "text/html": console.export_html(inline_styles=True, code_format=frame),
        }


class Displayable(Printable):
    """A result that has an entry in RENDERERS."""

    def __rich__(self) -> Any:
        from emu.values.console import Escaped

        return Escaped(render(type(self).__name__, self))
