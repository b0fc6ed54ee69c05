"""Which operator a name in a model stands for."""

from __future__ import annotations

from emu.operators.origins import installed


def installed_name(op_name: str | None) -> str | None:
    """CANN spells one_hot `OneHot`. A model can name only an installed operator, never a file to run."""
    if not op_name:  # listing them imports the library
        return None
    names = {name.replace("_", "").lower(): name for name in installed()}
    return names.get(op_name.replace("_", "").lower())
