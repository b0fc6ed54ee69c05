"""All that stands in a model's way, gathered so that the user hears of it at once."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from emu.errors import EmuError, Unsupported
from emu.values.display import printable


class Refusal(NamedTuple):
    kind: str
    """An ONNX operator, or a word such as `input`."""
    name: str
    reason: str
    is_sound: bool = False
    """Whether the request is valid, and only this chip or these operators cannot meet it."""

    @classmethod
    def of(cls, kind: str, name: str, error: Exception) -> Refusal:
        return cls(kind, name, " ".join(str(error).split()), isinstance(error, Unsupported))


def refuse(model: str, refusals: Iterable[Refusal]) -> None:
    """Raises if there are any. Those with one reason share a line."""
    lines: dict[tuple[str, str], list[str]] = {}
    found = list(dict.fromkeys(refusals))
    for each in found:
        lines.setdefault((each.kind, each.reason), []).append(each.name)
    if lines:
        listed = (printable(f"{kind} {', '.join(names)}: {reason}") for (kind, reason), names in lines.items())
        error = Unsupported if all(each.is_sound for each in found) else EmuError
        raise error("\n  ".join((f"{printable(model)} cannot run:", *listed)))
