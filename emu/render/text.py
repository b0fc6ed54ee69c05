"""Wording that several views share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from rich.text import Text

from emu.values.display import printable as printable


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def has_stages(report: Any) -> bool:
    """An operator that ran by itself is its report's one stage, which would only repeat the report."""
    return len(report.stages) > (report.parameters is not None)


def tiling_words(tiling: dict[str, Any], tile: str) -> str:
    """`tile` words the tile's size."""
    return ", ".join(
        filter(None, (tiling["algorithm"], tile, tiling["schedule"], counted(tiling["buffers"], "buffer")))
    )


def warning_lines(warnings: Iterable[str]) -> Iterator[Text]:
    return (Text.assemble(("warning: ", "bold"), warning) for warning in warnings)
