"""Goes through a graph's nodes once: folds the constants, drops the views, and makes a layer of each other node."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx.inliner

from emu.chips import Chip
from emu.errors import EmuError, Unsupported
from emu.graph import host
from emu.graph.branches import taken_branch
from emu.graph.handlers import Handlers, NodeHandler
from emu.graph.inputs import required
from emu.graph.layers import Layer, Part, Role
from emu.graph.loading import Graph
from emu.graph.network import Network
from emu.graph.nodes import Node, Operand, is_static
from emu.graph.quantisation import QUANTISED_KINDS, RUNTIME_KINDS, only_selects, spelt_out, with_zero_points
from emu.graph.refusals import UNSERVED, Refusal
from emu.graph.views import moves_nothing
from emu.operators.adapters import Value
from emu.runtime.memory import require_tensor_limit
from emu.values import dtypes


class Builder:
    """Fills a network. A view leaves no layer: its readers get a `Value` with its input's name and the new shape."""

    def __init__(
        self,
        graph: Graph,
        inputs: Iterable[Value],
        network: Network,
        host_fallback: bool,
        sent_to_host: Iterable[Refusal],
    ) -> None:
        self._network, self._declared, self._host_fallback = network, graph.declared, host_fallback
        self._sent_to_host = {(each.kind, each.name): each.reason for each in sent_to_host}
        self._known: dict[str, Any] = graph.constants | {name: graph.inputs[name] for name in required(graph)}
        self._known |= {each.name: each for each in inputs}
        self._from_shapes: set[str] = set()
        """Values that the host computes during the run from tensors' shapes alone."""

        nodes = _nodes(graph, network.handlers)
        waiting = _needed(nodes, set(graph.outputs))[::-1]
        self.nodes, self.folded, self.views = len(nodes), 0, 0
        self._position = 0
        while waiting:
            if inner := self._visit(waiting.pop()):
                self.nodes += len(inner) - 1
                waiting += reversed(inner)
        self.outputs: dict[str, Operand] = {name: self._known.get(name) for name in graph.outputs}
        network.keep_only(self.outputs.values())

    def constant_names(self) -> dict[int, str]:
        """By the id of each constant. One that a view only passes on keeps its first name."""
        return {id(each): name for name, each in reversed(self._known.items()) if isinstance(each, np.ndarray)}

    def _visit(self, node: Node) -> list[Node] | None:
        """Returns the nodes to visit in its place, if it stands for others."""
        self._position += 1
        inputs = tuple(self._known.get(name, Value(name, None, None)) if name else None for name in node.inputs)
        outputs = tuple(self._declared.get(name, Value(name, None, None)) for name in node.outputs)
        layer = Layer(node, node.kind, inputs, outputs, [], self._position)
        handler = self._network.handlers.find(node.proto.domain, node.proto.op_type)
        try:
            self._require_connected(node)
            if handler is None and node.kind == "If" and inputs and isinstance(inputs[0], np.ndarray):
                return list(taken_branch(node, inputs[0]))
            if handler is None and node.kind in RUNTIME_KINDS:
                return list(spelt_out(node, inputs))
            inferred = node.infer(inputs)  # where ONNX knows nothing of a node, the model's own word is taken
            layer.outputs = tuple(inferred.get(each.name, each) for each in outputs)
            layer.parts = [Part(self._position, node, inputs, layer.outputs)]
            if self._fold(layer, handler) or self._drop_view(layer, handler):
                return None
            self._assign(layer, handler)
        except EmuError as error:
            layer.parts = [Part(self._position, node, inputs, layer.outputs)]
            layer.refuse(error)
        self._known |= {each.name: each for each in layer.outputs}
        self._network.add(layer)
        return None

    def _require_connected(self, node: Node) -> None:
        if absent := [name for name in node.inputs if name and name not in self._known]:
            raise EmuError(f"No earlier node gives its input {absent[0]}. Export the model again.")
        if twice := [name for name in node.outputs if name and name in self._known]:
            raise EmuError(f"Its output {twice[0]} is given earlier too. Export the model again.")

    def _fold(self, layer: Layer, handler: NodeHandler | None) -> bool:
        node = layer.node
        are_known = is_static(layer.inputs[0]) if node.reads_only_shape else not layer.varying
        if not (node.can_fold and are_known) or any(each.name and each.dtype is None for each in layer.outputs):
            return False
        for each in filter(is_static, layer.outputs):
            require_tensor_limit(math.prod(each.shape) * each.dtype.itemsize, each.name)  # type: ignore[arg-type, union-attr]
        try:
            results = host.evaluate(node, layer.inputs, layer.outputs)
        except Unsupported:
            if handler:
                return False  # the chip computes it from the constants, or says why it cannot
            raise
        self._known |= {each.name: array for each, array in zip(layer.outputs, results, strict=True) if each.name}
        if node.kind == "DequantizeLinear":
            self._network.dequantised[id(results[0])] = layer
        self.folded += 1
        return True

    def _drop_view(self, layer: Layer, handler: NodeHandler | None) -> bool:
        if not handler or handler.is_users or not moves_nothing(layer.node, layer.inputs, layer.outputs):
            return False
        self._known[layer.outputs[0].name] = layer.varying[0]._replace(shape=layer.outputs[0].shape)
        self.views += 1
        return True

    def _assign(self, layer: Layer, handler: NodeHandler | None) -> None:
        """Decides where it runs."""
        node, varying = layer.node, {each.name for each in layer.varying}
        if node.reads_only_shape or (node.can_fold and varying and varying <= self._from_shapes):
            layer.role = Role.SHAPE
            self._from_shapes.update(node.outputs)
            return
        lacks_only_dtypes = False
        try:
            if handler is None:
                raise Unsupported(UNSERVED)
            if reason := self._sent_to_host.get((node.kind, node.name)):
                raise Unsupported(reason)
            if lacking := self._lacking_dtypes(layer, handler):
                lacks_only_dtypes = not handler.is_users
                raise _without_dtypes(self._network.chip, lacking)
            layer.inputs = with_zero_points(node.kind, layer.inputs, layer.outputs)
            self._network.attach(layer, handler, node)
        except Unsupported as error:
            if not self._host_fallback:
                raise
            if not lacks_only_dtypes:  # or else the library's own reference computes it
                host.require_trusted(node)
            layer.refuse(error)
            layer.role, layer.inputs = Role.HOST, layer.parts[0].inputs

    def _lacking_dtypes(self, layer: Layer, handler: NodeHandler) -> list[np.dtype[Any]]:
        chip, storage = self._network.chip, self._network.storage
        may_move = layer.kind in QUANTISED_KINDS or only_selects(layer.node) or not handler.operator

        def is_held(dtype: np.dtype[Any]) -> bool:
            if dtype.kind in "iu" and dtype != np.int64 and not may_move:  # arithmetic would wrap elsewhere
                return dtypes.name_of(dtype) in chip.dtypes
            return dtype == np.bool_ or dtypes.name_of(storage.dtype(dtype)) in chip.dtypes

        tensors = (each for each in (*layer.inputs, *layer.outputs) if each is not None)
        return list(dict.fromkeys(x.dtype for x in tensors if x.dtype is not None and not is_held(x.dtype)))


def _without_dtypes(chip: Chip, lacking: list[np.dtype[Any]]) -> Unsupported:
    names = ", ".join("string" if each.kind == "O" else dtypes.name_of(each) for each in lacking)
    are_floats = all(each.kind == "f" for each in lacking)
    way = "Convert its floats with dtype= (--dtype)" if are_floats else "Export it in those"
    return Unsupported(f"{chip.name} does not support {names}. It has {', '.join(chip.dtypes)}. {way}.")


def _nodes(graph: Graph, handlers: Handlers) -> list[Node]:
    """A function of the model's own is replaced by its nodes, unless an operator serves it."""
    model, opsets = graph.outline, graph.opsets
    if inlined := [(each.domain, each.name) for each in model.functions if not handlers.find(each.domain, each.name)]:
        try:
            model = onnx.inliner.inline_selected_functions(model, inlined)
        except (onnx.checker.ValidationError, RuntimeError, ValueError) as error:
            raise EmuError(f"The functions of {graph.name} are damaged ({error}). Export it again.") from None
        opsets = {each.domain: each.version for each in model.opset_import} | opsets
    return [Node(proto, position, opsets) for position, proto in enumerate(model.graph.node)]


def _needed(nodes: list[Node], outputs: set[str]) -> list[Node]:
    found = []
    for node in reversed(nodes):
        if not outputs.isdisjoint(node.outputs):
            outputs.update(filter(None, node.inputs))
            found.append(node)
    return found[::-1]
