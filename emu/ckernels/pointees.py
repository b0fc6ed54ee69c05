"""What a function's pointers point to. The IR does not say, so it is read from Clang's debug information."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np

_NODE = re.compile(r"^(!\d+) = (.*)", re.MULTILINE)
_EXPORTED = re.compile(r'!DISubprogram\(name: "(\w+)".* type: (!\d+).* spFlags: DISPFlagDefinition')
_NUMBER = re.compile(r'!DIBasicType\(name: "(.*)", size: (\d+), encoding: DW_ATE_(\w+)')
_DERIVED = re.compile(r"tag: DW_TAG_(\w+).* baseType: (!\d+)")


class ElementType(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    """For a complex number, this is the dtype of one part."""

    def takes(self, given: np.dtype[Any]) -> bool:
        """Bytes may stand for anything, and 16-bit integers for fp16."""
        given = np.finfo(given).dtype if given.kind == "c" else given
        if self.dtype.itemsize == 1 or given == np.uint8:
            return True
        same_kind = (given.kind == "f") == (self.dtype.kind == "f")
        return given.itemsize == self.dtype.itemsize and (same_kind or given.itemsize == 2)


def pointees(text: str) -> dict[str, list[ElementType | None]]:
    """Gives what each function's parameters point to. None stands for anything but a pointer to numbers."""
    nodes = dict(_NODE.findall(text))

    def pointee(node: str) -> ElementType | None:
        pointers = 0
        while derived := _DERIVED.search(nodes.get(node, "")):
            pointers, node = pointers + (derived[1] == "pointer_type"), derived[2]
        if pointers != 1 or not (number := _NUMBER.match(nodes.get(node, ""))):
            return None
        name, bits, encoding = number.groups()
        nbytes = int(bits) // (16 if encoding == "complex_float" else 8)
        kind = "f" if encoding.endswith("float") else "i"
        return ElementType(name, np.dtype(f"{kind}{nbytes}")) if nbytes <= 8 else None

    found = {}
    for name, signature in _EXPORTED.findall(text):
        _, *parameters = nodes[re.findall(r"!\d+", nodes[signature])[0]][2:-1].split(", ")
        found[name] = list(map(pointee, parameters))
    return found


def with_unsigned_results(text: str) -> set[str]:
    """The functions that return an unsigned integer."""
    nodes, found = dict(_NODE.findall(text)), set()
    for name, signature in _EXPORTED.findall(text):
        node = nodes[re.findall(r"!\d+", nodes[signature])[0]][2:-1].split(", ")[0]
        while derived := _DERIVED.search(nodes.get(node, "")):
            node = derived[2]
        if "DW_ATE_unsigned" in nodes.get(node, ""):
            found.add(name)
    return found
