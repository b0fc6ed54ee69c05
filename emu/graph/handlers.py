"""Which operator serves a node, by the operators' own declarations."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import onnx

from emu.errors import EmuError, Unsupported
from emu.graph.nodes import Node
from emu.graph.views import VIEWS
from emu.operators.adapters import Adapter, Value
from emu.operators.declare import Operator
from emu.operators.origins import installed
from emu.operators.registry import find_operator

UsersOperators = tuple[tuple[str | None, Operator], ...]
"""Each with the ONNX operator that it is to serve, or None for those that it declares."""


class NodeHandler(NamedTuple):
    """An operator with its adapter for one kind of node."""

    operator: Operator | None
    """None for a view."""
    adapter: Adapter
    input_names: tuple[str, ...] | None
    """What it takes by position. None if it takes any number."""
    keyword_names: frozenset[str] | None
    """None if it takes any."""
    is_users: bool = False

    def keywords(self, node: Node, outputs: Sequence[Value]) -> dict[str, Any]:
        """To run that node with. An attribute that it does not name must have its default, or it would be lost."""
        if self.keyword_names is None:
            return node.attributes.copy()
        if lost := [
            f"{name}={value!r}" if np.isscalar(value) or isinstance(value, tuple) else name
            for name, value in node.attributes.items()
            if name not in self.keyword_names and not (name in node.defaults and value == node.defaults[name])
        ]:
            raise Unsupported(
                f"{self.operator.name if self.operator else 'emu'} does not support the attribute {', '.join(lost)}. "
                "Export the model without it, or give an operator that does (--operator)."
            )
        offered = {"operator": self.operator, "opset": node.opset, "outputs": len(outputs)}
        if outputs and outputs[0].dtype is not None:
            offered["output_bits"] = 8 * outputs[0].dtype.itemsize
        return {name: value for name, value in (offered | node.attributes).items() if name in self.keyword_names}

    def names(self, keyword: str) -> bool:
        return keyword in (self.keyword_names or ())

    def takes_inputs(self, count: int) -> bool:
        return self.input_names is None or count <= len(self.input_names)

    def run(self, job: Any, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
        found = self.adapter.run(job, *inputs, **keywords)
        return list(found) if isinstance(found, tuple | list) else [found]


def users_operators(operators: Any) -> UsersOperators:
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


class Handlers:
    """A user's operators prevail over the installed ones, and those over the views."""

    def __init__(self, users: UsersOperators = ()) -> None:
        self._table = _installed().copy()
        for kind, operator in users:
            declared = _declared(operator)
            for name in [kind] if kind else declared:
                self._table[name] = _users_handler(operator, declared.get(name), _installed().get(name))

    def find(self, domain: str, op_type: str) -> NodeHandler | None:
        """A node of another domain is `domain.Name`, or just `Name` if ONNX has no operator of that name."""
        bare = None if domain and onnx.defs.has(op_type) else self._table.get(op_type)
        return self._table.get(f"{domain}.{op_type}", bare)


@functools.cache
def _installed() -> dict[str, NodeHandler]:
    found = {kind: _handler(None, view) for kind, view in VIEWS.items()}
    for operator in (entry.load() for entry in installed().values()):
        if isinstance(operator, Operator):
            found |= {kind: _handler(operator, adapter) for kind, adapter in _declared(operator).items()}
    return found


def _declared(operator: Operator) -> Mapping[str, Any]:
    return {operator.onnx: None} if isinstance(operator.onnx, str) else operator.onnx or {}


def _users_handler(operator: Operator, adapter: Any, library: NodeHandler | None) -> NodeHandler:
    """A scale and a shift fold into a node's weights whoever multiplies them, so it borrows the library's `absorb`."""
    handler = _handler(operator, adapter)._replace(is_users=True)
    if library and not (handler.adapter.absorb or handler.adapter.prepare):
        return handler._replace(adapter=replace(handler.adapter, absorb=library.adapter.absorb))
    return handler


def _handler(operator: Operator | None, adapter: Any) -> NodeHandler:
    if adapter is None:
        assert operator
        direct = Adapter(functools.partial(_call_directly, operator))
        return NodeHandler(
            operator, direct, None if operator.lists else tuple(operator.inputs), frozenset(operator.parameters)
        )
    adapter = adapter if isinstance(adapter, Adapter) else Adapter(adapter)
    parameters = list(inspect.signature(adapter.run).parameters.values())[1:]
    kinds = {each.kind for each in parameters}
    positional = tuple(each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD)
    return NodeHandler(
        operator,
        adapter,
        None if inspect.Parameter.VAR_POSITIONAL in kinds else positional,
        None if inspect.Parameter.VAR_KEYWORD in kinds else frozenset(each.name for each in parameters),
    )


def _call_directly(operator: Operator, job: Any, /, *inputs: Any, **parameters: Any) -> Any:
    return operator(job, *([list(inputs)] if operator.lists else inputs), **parameters)
