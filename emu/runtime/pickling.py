"""How a decorated function, which has replaced its own name in its module, travels to another process."""

import sys
from typing import Any


def importable_name(decorated: Any) -> str | None:
    """The name under which pickle can refer to it, if the other process can import its module.

    Without one it goes by value, which takes cloudpickle.
    """
    module = sys.modules.get(decorated.__module__)
    findable = decorated.__module__ != "__main__" and getattr(module, "__spec__", None) is not None
    name: str = decorated.__name__
    return name if findable and getattr(module, name, None) is decorated else None
