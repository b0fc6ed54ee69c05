"""All that stands in a model's way, gathered so that the user hears of it at once."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from emu.errors import EmuError, Unsupported
from emu.values.display import printable

UNSERVED = "No operator serves it."
_WAYS_TO_SERVE = (
    "Run such nodes on the host with --host-fallback (host_fallback=True), "
    "or declare an operator with onnx= and give it with --operator (operators=)."
)


class Refusal(NamedTuple):
    kind: str
    """An ONNX operator, or a word such as `input`."""
    name: str
    reason: str
    is_valid: bool = False
    """True if the request is valid, and only this chip or these operators cannot meet it."""

    @classmethod
    def of(cls, kind: str, name: str, error: Exception) -> Refusal:
        return cls(kind, name, " ".join(str(error).split()), isinstance(error, Unsupported))


def refuse(model: str, refusals: Iterable[Refusal]) -> None:
    """Raises if there are any. Each input has a line, and each operator one line for all its nodes."""
    found = list(dict.fromkeys(refusals))
    if not found:
        return
    groups: dict[tuple[str, str], list[Refusal]] = {}
    for each in found:
        groups.setdefault((each.kind, each.name if each.kind == "input" else ""), []).append(each)
    lines = [printable(_line(group)) for group in groups.values()]
    message = "\n  ".join((f"{printable(model)} cannot run:", *lines))
    if any(each.reason == UNSERVED for each in found):
        message += f"\n{_WAYS_TO_SERVE}"
    raise (Unsupported if all(each.is_valid for each in found) else EmuError)(message)


def _line(group: list[Refusal]) -> str:
    first = group[0]
    if len(group) == 1:
        return f"{first.kind} {first.name}: {first.reason}"
    noun = "nodes" if first.kind not in ("tensor", "output") else "in all"
    return f"{first.kind} ({len(group):,} {noun}, such as {first.name}): {first.reason}"
