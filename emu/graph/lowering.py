"""From a graph and its inputs' shapes to the layers that run on one chip."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.chips import Chip
from emu.errors import EmuError, Unsupported
from emu.graph import passes
from emu.graph.building import Builder
from emu.graph.handlers import Handlers, UsersOperators
from emu.graph.layers import Layer, Role
from emu.graph.loading import Graph
from emu.graph.network import Network
from emu.graph.nodes import Operand
from emu.graph.quantisation import QUANTISED_KINDS
from emu.graph.refusals import Refusal
from emu.graph.storage import Storage, and_others, underflows
from emu.operators.adapters import Value
from emu.values import dtypes

_MOST_KEPT = 2
"""Each holds its own copy of the weights that it has rewritten."""


class Choices(NamedTuple):
    """All of the user's that decide which layers a model has."""

    operators: UsersOperators
    switched_off: frozenset[str]
    """Names of passes."""
    dtype: np.dtype[Any] | None
    """For all floats, if not the model's own."""
    host_fallback: bool
    sent_to_host: tuple[Refusal, ...] = ()
    """Nodes whose operator has refused them in a dry run."""


def lower(graph: Graph, arrays: Mapping[str, NDArray[Any]], chip: Chip, choices: Choices) -> LoweredModel:
    inputs = tuple(Value(name, each.dtype, each.shape) for name, each in arrays.items())
    key = inputs, chip, choices
    if key not in graph.lowered:
        for old in list(graph.lowered)[: 1 - _MOST_KEPT]:
            del graph.lowered[old]
        graph.lowered[key] = LoweredModel(graph, inputs, chip, choices)
    return graph.lowered[key]


class LoweredModel:
    def __init__(self, graph: Graph, inputs: tuple[Value, ...], chip: Chip, choices: Choices) -> None:
        self.name, self.digest, self.choices = graph.name, graph.digest, choices
        self.storage = Storage("int8" in chip.dtypes, choices.dtype)
        self.dry_runs: set[Any] = set()
        """The settings that it is known to run with, and whose kernels are compiled."""
        self.recorded: dict[Any, Any] = {}
        """By the settings of its last run, the recording of that, or None if it cannot be repeated."""
        self._underflowed: list[str] = []

        network = Network(chip, self.storage, Handlers(choices.operators), choices.switched_off)
        built = Builder(graph, inputs, network, choices.host_fallback, choices.sent_to_host)
        self.outputs: dict[str, Operand] = built.outputs
        passes.run(network, passes.ON_MODELS_CONSTANTS)
        names = built.constant_names()
        self._hold_constants(network.layers, names)
        passes.run(network, passes.ON_HELD_CONSTANTS)
        self.layers = network.layers
        self.weights = _weights(self.layers, names)
        """The constants that the chip holds, by name."""
        read_by_users = {id(each) for layer in self.layers if layer.is_users for each in layer.inputs}
        self.paddable = {name: each for name, each in self.weights.items() if id(each) not in read_by_users}
        """The weights whose layout is free. A user's kernel may compute addresses by itself."""
        self.stages = [layer for layer in self.layers if layer.is_stage]
        self.read_as_no_data = {
            each.name
            for layer in self.layers
            for index, each in enumerate(layer.inputs)
            if isinstance(each, Value) and not layer.takes_data_at(index)
        }
        """The values that some layer takes as a scale, a size or the like."""
        _mark_last_reads(self.layers, self.outputs)

        self.refusals = [layer.refusal for layer in self.layers if layer.refusal and layer.role is Role.REFUSED]
        missing = (name for name, each in self.outputs.items() if each is None)
        self.refusals += [Refusal("output", name, "No node gives it. Export the model again.") for name in missing]
        self.counts = _counts(self.layers, built)
        self.warnings = [*self._dtype_warnings(chip), *_quantisation_warnings(network), *_host_warnings(self.layers)]
        if any(layer.is_users for layer in self.layers) and not self.refusals:
            with_library = LoweredModel(graph, inputs, chip, choices._replace(operators=()))
            self.warnings += _lost_fusions(self.layers, with_library.layers)

    def _hold_constants(self, layers: list[Layer], names: dict[int, str]) -> None:
        """Converts the layers' constants, and the dtypes among their attributes, to those that the chip holds."""
        done: dict[tuple[int, bool], tuple[Any, NDArray[Any]]] = {}

        def held(layer: Layer, index: int, constant: Any) -> Any:
            if constant is None or isinstance(constant, Value):
                return constant
            key = id(constant), layer.takes_data_at(index)
            if key not in done:
                name = names.get(id(constant)) or _input_name(layer, index)
                array = self._held(np.asarray(constant, order="C"), name, key[1])
                done[key], names[id(array)] = (constant, array), name
            return done[key][1]

        for layer in (layer for layer in layers if layer.handler):
            try:
                if layer.kind in QUANTISED_KINDS and self.storage.floats not in (None, np.float32):
                    raise Unsupported("The scales of a quantised model need fp32. Leave dtype= (--dtype) out.")
                inputs = tuple(held(layer, *each) for each in enumerate(layer.inputs))
                for name, value in layer.keywords.items():
                    if isinstance(value, np.dtype):
                        layer.keywords[name] = self.storage.dtype(value)
                    elif isinstance(value, np.ndarray):
                        layer.keywords[name] = self._held(value, f"the {name} of {layer.name}", True)
                layer.inputs = inputs
            except EmuError as error:
                layer.refuse(error)

    def _held(self, constant: NDArray[Any], name: str, is_data: bool) -> NDArray[Any]:
        held = self.storage.held(constant, name, is_data)
        if underflows(constant, held.dtype):
            self._underflowed.append(name)
        return held

    def _dtype_warnings(self, chip: Chip) -> Iterator[str]:
        if (floats := self.storage.floats) is not None and (names := self._underflowed):
            yield (
                f"{dtypes.name_of(floats)} rounds small values of the constant {names[0]}{and_others(len(names))} "
                "to 0, or to few digits. Results that depend on them may be wrong or NaN. Compare with a wider dtype."
            )
        kinds = {part.node.kind for layer in self.layers for part in layer.parts}
        if not self.storage.has_int8 and kinds & QUANTISED_KINDS:
            yield f"{chip.name} has no int8, so quantised tensors are widened to int16 and take twice the bytes."


def _input_name(layer: Layer, index: int) -> str:
    """For a constant that a hook or a pass has made."""
    if layer.kind == layer.node.kind and index < len(layer.node.inputs) and layer.node.inputs[index]:
        return layer.node.inputs[index]
    return f"{layer.name}:{index}"


def _weights(layers: list[Layer], names: dict[int, str]) -> dict[str, NDArray[Any]]:
    found: dict[str, NDArray[Any]] = {}
    seen: set[int] = set()
    for layer in (layer for layer in layers if layer.role is Role.CHIP):
        for index, each in enumerate(layer.inputs):
            if isinstance(each, np.ndarray) and layer.takes_data_at(index) and id(each) not in seen:
                seen.add(id(each))
                name = names.get(id(each)) or _input_name(layer, index)
                found[f"{name} of {layer.name}:{index}" if name in found else name] = each
    return found


def _mark_last_reads(layers: list[Layer], outputs: dict[str, Operand]) -> None:
    read_later = {each.name for each in outputs.values() if isinstance(each, Value)}
    for layer in reversed(layers):
        names = {each.name for each in (*layer.varying, *layer.outputs)}
        layer.last_reads = sorted(names - read_later)
        read_later |= names


def _counts(layers: list[Layer], built: Builder) -> dict[str, int]:
    """What has become of the model's nodes."""
    roles = Counter(layer.role for layer in layers)
    found = {
        "layers": roles[Role.CHIP] + roles[Role.HOST],
        "fused": len({id(part) for layer in layers for part in layer.parts}) - len(layers),
        "views": roles[Role.VIEW] + built.views,
        "folded": roles[Role.SHAPE] + built.folded,
    }
    found = {"nodes": built.nodes, **found, "unused": built.nodes - sum(found.values())}
    return found | ({"on_host": roles[Role.HOST]} if roles[Role.HOST] else {})


def _quantisation_warnings(network: Network) -> Iterator[str]:
    in_floats = [
        layer.name
        for layer in network.layers
        if layer.kind in ("Conv", "ConvTranspose", "Gemm", "MatMul")
        and any(id(each) in network.dequantised for part in layer.parts for each in part.inputs[:2])
        and layer.role is Role.CHIP
    ]
    if in_floats:
        yield (
            f"The layer {in_floats[0]}{and_others(len(in_floats))} will run in floats, on weights that are dequantised "
            "before the run. Integers need a Conv, Gemm or MatMul with both factors in 8 bits, and constant scales for "
            "each tensor or filter."
        )


def _host_warnings(layers: list[Layer]) -> Iterator[str]:
    if kinds := Counter(layer.kind for layer in layers if layer.role is Role.HOST):
        yield f"These nodes ran on the host, and their time is not in the cycles: {_listed(kinds)}."


def _lost_fusions(layers: list[Layer], with_library: list[Layer]) -> Iterator[str]:
    """For each of the user's operators, the nodes that would share a layer with its own if the library served it."""
    shared_with = {part.position: layer.parts for layer in with_library for part in layer.parts}
    lost: dict[str, dict[float, str]] = {}
    for layer in layers:
        if layer.handler and layer.handler.operator and layer.is_users:
            own = {part.position for part in layer.parts}
            named = next(part for part in layer.parts if part.node is layer.node)
            others = {p.position: p.node.kind for p in shared_with.get(named.position, ()) if p.position not in own}
            lost.setdefault(layer.handler.operator.name, {}).update(others)
    for operator, kinds in lost.items():
        if kinds:
            yield (
                f"{operator} loses fusions that the library's operator has, so these nodes run apart from it: "
                f"{_listed(Counter(kinds.values()))}."
            )


def _listed(kinds: Counter[str]) -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
