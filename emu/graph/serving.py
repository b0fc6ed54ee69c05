"""Which operator serves a node, by the operators' own declarations."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx

from emu.errors import EmuError, Unsupported
from emu.graph.nodes import Node
from emu.graph.views import VIEWS
from emu.operators.adapters import Adapter
from emu.operators.declare import Operator
from emu.operators.origins import installed
from emu.operators.registry import find_operator

_OFFERED = ("operator", "opset", "outputs")

Chosen = tuple[tuple[str | None, Operator], ...]
"""A user's operators, each with the ONNX operator that it is to serve, or None for those that it declares."""


class Server(NamedTuple):
    operator: Operator | None
    """None for a view."""
    adapter: Adapter
    names: frozenset[str] | None
    """The keywords that it takes. None for any."""
    is_users: bool = False

    def keywords(self, node: Node) -> dict[str, Any]:
        """To run that node with. An attribute that it does not name must have its default, or it would be lost."""
        offered = dict(zip(_OFFERED, (self.operator, node.opset, len(node.outputs)), strict=True))
        if self.names is None:
            return node.attributes.copy()
        if lost := [
            f"{name}={value!r}" if np.isscalar(value) or isinstance(value, tuple) else name
            for name, value in node.attributes.items()
            if name not in self.names and not (name in node.defaults and value == node.defaults[name])
        ]:
            raise Unsupported(
                f"{self.operator.name if self.operator else 'emu'} does not support the attribute {', '.join(lost)}. "
                "Export the model without it, or give an operator that does (--operator)."
            )
        return {name: value for name, value in (offered | node.attributes).items() if name in self.names}


def chosen_operators(operators: Any) -> Chosen:
    """From a list of operators or their names, or a mapping to them from ONNX's names."""
    if isinstance(operators, str | Operator):
        operators = [operators]
    pairs: Iterable[Any] = operators.items() if isinstance(operators, Mapping) else operators
    found = tuple(
        (each[0], find_operator(each[1])) if isinstance(each, tuple) else (None, find_operator(each)) for each in pairs
    )
    if idle := [operator.name for kind, operator in found if not (kind or operator.onnx)]:
        raise EmuError(
            f"{idle[0]} declares no ONNX operator, so it would serve no node. Declare one, as in onnx='Relu', "
            f"or name it here: {{'Relu': {idle[0]}}} (--operator Relu=FILE.py:{idle[0]})."
        )
    return found


class Servers:
    """A user's operators prevail over the installed ones, and those over the views."""

    def __init__(self, chosen: Chosen) -> None:
        self._table = {kind: _server(None, view, False) for kind, view in VIEWS.items()} | _installed()
        for kind, operator in chosen:
            declared = _declared(operator)
            for name in [kind] if kind else declared:
                self._table[name] = _server(operator, declared.get(name), True)

    def find(self, domain: str, op_type: str) -> Server | None:
        """A node of another domain is `domain.Name`, or just `Name` if ONNX has no operator of that name."""
        bare = None if domain and onnx.defs.has(op_type) else self._table.get(op_type)
        return self._table.get(f"{domain}.{op_type}", bare)


@functools.cache
def _installed() -> dict[str, Server]:
    operators = (entry.load() for entry in installed().values())
    return {
        kind: _server(each, adapter, False)
        for each in operators
        if isinstance(each, Operator)
        for kind, adapter in _declared(each).items()
    }


def _declared(operator: Operator) -> Mapping[str, Any]:
    return {operator.onnx: None} if isinstance(operator.onnx, str) else operator.onnx or {}


def _server(operator: Operator | None, adapter: Any, is_users: bool) -> Server:
    if adapter is None:
        assert operator
        return Server(
            operator, Adapter(functools.partial(_directly, operator)), frozenset(operator.parameters), is_users
        )
    adapter = adapter if isinstance(adapter, Adapter) else Adapter(adapter)
    parameters = list(inspect.signature(adapter.run).parameters.values())[1:]
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
    return Server(operator, adapter, None if takes_any else frozenset(each.name for each in parameters), is_users)


def _directly(operator: Operator, job: Any, /, *inputs: Any, **parameters: Any) -> Any:
    return operator(job, *([list(inputs)] if operator.lists else inputs), **parameters)
