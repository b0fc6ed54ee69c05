"""The layers of a model while the passes rewrite them, with what produces and what reads each value."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import helper

from emu.chips import Chip
from emu.errors import Unsupported
from emu.graph.handlers import Handlers, NodeHandler
from emu.graph.layers import Layer, Role, parts_of
from emu.graph.nodes import Node, Operand, is_static
from emu.graph.storage import Storage
from emu.operators.adapters import Value

_OPSET = 21
"""Of the nodes that passes make."""


class Network:
    """A pass replaces the last layer of what it has matched. The others then go, unless something else reads them."""

    def __init__(self, chip: Chip, storage: Storage, handlers: Handlers, switched_off: frozenset[str]) -> None:
        self.chip, self.storage, self.handlers, self.switched_off = chip, storage, handlers, switched_off
        self.dequantised: dict[int, Layer] = {}
        """By the id of a folded constant, the DequantizeLinear that gave it."""
        self._layers: dict[Layer, None] = {}
        self._producers: dict[str, Layer] = {}
        self._readers: defaultdict[str, list[Layer]] = defaultdict(list)
        self._outputs: set[str] = set()
        self._held_integers: dict[int, tuple[NDArray[Any], NDArray[Any]]] = {}

    @property
    def layers(self) -> list[Layer]:
        return sorted(self._layers, key=lambda layer: layer.position)

    def __contains__(self, layer: Layer) -> bool:
        return layer in self._layers

    def add(self, layer: Layer) -> None:
        self._layers[layer] = None
        self._producers |= {each.name: layer for each in layer.outputs if each.name}
        for each in layer.varying:
            self._readers[each.name].append(layer)

    def keep_only(self, outputs: Iterable[Operand]) -> None:
        """Drops each layer that none of the model's outputs depends on."""
        self._outputs = {each.name for each in outputs if isinstance(each, Value)}
        for layer in reversed(self.layers):
            if layer in self and not self._is_needed(layer):
                self._remove(layer)

    def replace(self, old: Layer, new: Layer) -> None:
        """`new` runs when `old` would have."""
        new.position = old.position
        self.add(new)
        self._remove(old)

    def merge(self, old: Sequence[Layer], new: Layer) -> None:
        """`new` gives the outputs of all those, and keeps its own position."""
        self.add(new)
        for layer in old:
            self._remove(layer)

    def extend(self, leader: Layer, followers: Sequence[Layer], **changes: Any) -> Layer:
        """A copy of `leader` that also stands for the layers after it, to replace the last of those."""
        output = followers[-1].outputs[0]._replace(shape=leader.outputs[0].shape)
        return replace(leader, outputs=(output,), parts=parts_of(leader, *followers), **changes)

    def new_layer(
        self, kind: str, inputs: Sequence[Operand], replaced: Sequence[Layer], named_after: Layer, **attributes: Any
    ) -> Layer | None:
        """One that runs as a node of `kind`, with the outputs of the last layer that it replaces.

        None if no operator serves such a node.
        """
        domain, _, op_type = kind.rpartition(".")
        if (handler := self.handlers.find(domain, op_type)) is None or not handler.takes_inputs(len(inputs)):
            return None
        node = Node(helper.make_node(op_type, [], [], domain=domain), 0, {"": _OPSET})
        node.attributes.update(attributes)
        last = max(replaced, key=lambda layer: layer.position)
        layer = Layer(named_after.node, kind, tuple(inputs), last.outputs, parts_of(*replaced), last.position)
        try:
            self.attach(layer, handler, node)
        except Unsupported:
            return None
        return layer

    def attach(self, layer: Layer, handler: NodeHandler, node: Node) -> None:
        """Lets the handler serve the layer as that node, and do its work on constants."""
        layer.role, layer.handler = Role.CHIP if handler.operator else Role.VIEW, handler
        layer.keywords = handler.keywords(node, layer.outputs)
        layer.inputs = tuple(map(self._held_if_quantised, layer.inputs))
        layer.rewrite(self.storage, handler.adapter.prepare)

    def _held_if_quantised(self, operand: Operand) -> Operand:
        """What `prepare` folds into a bias depends on the zero point as the chip holds it."""
        if not isinstance(operand, np.ndarray) or operand.dtype not in (np.int8, np.uint8, np.uint16):
            return operand
        if id(operand) not in self._held_integers:
            self._held_integers[id(operand)] = operand, self.storage.held(operand, "")
        return self._held_integers[id(operand)][1]

    def producer(self, operand: Operand, reshaped: bool = False) -> Layer | None:
        """The layer on the chip whose one output this is. With `reshaped`, views may lie between the two."""
        if not isinstance(operand, Value) or not is_static(operand):
            return None
        layer = self._producers.get(operand.name)
        if layer is None or layer.role is not Role.CHIP or len(layer.outputs) != 1:
            return None
        return layer if reshaped or layer.outputs[0].shape == operand.shape else None

    def only_reader(self, layer: Layer) -> Layer | None:
        """The layer on the chip that reads this one's output once, if nothing else needs that."""
        name = layer.outputs[0].name
        readers = self._readers[name]
        if len(layer.outputs) == len(readers) == 1 and name not in self._outputs and readers[0].role is Role.CHIP:
            return readers[0]
        return None

    def is_read_only_by(self, layer: Layer, readers: Sequence[Layer]) -> bool:
        names = [each.name for each in layer.outputs]
        return all(name not in self._outputs and all(r in readers for r in self._readers[name]) for name in names)

    def _is_needed(self, layer: Layer) -> bool:
        return not self.is_read_only_by(layer, ())

    def _remove(self, layer: Layer) -> None:
        dead = [layer]
        while dead:
            layer = dead.pop()
            del self._layers[layer]
            for each in layer.varying:
                self._readers[each.name].remove(layer)
                producer = self._producers.get(each.name)
                if producer and producer in self and producer not in dead and not self._is_needed(producer):
                    dead.append(producer)
