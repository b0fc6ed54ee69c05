"""Wording that several views share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from rich.text import Text

from emu.values.display import printable as printable


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def has_stages(report: Any) -> bool:
    """True if the stages are worth showing. The one stage of a single operator would only repeat the report."""
    is_one_operator = report.parameters is not None
    return len(report.stages) > (1 if is_one_operator else 0)


def tiling_words(tiling: dict[str, Any], tile: str) -> str:
    """Describes a tiling. `tile` is the text for the size of its tiles."""
    return ", ".join(
        filter(None, (tiling["algorithm"], tile, tiling["schedule"], counted(tiling["buffers"], "buffer")))
    )


def warning_lines(warnings: Iterable[str]) -> Iterator[Text]:
    return (Text.assemble(("warning: ", "bold"), warning) for warning in warnings)
