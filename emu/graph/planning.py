"""From a graph and its inputs' shapes to the steps that run, on any chip. Constants are folded on the way."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx.inliner
from numpy.typing import NDArray

from emu.errors import EmuError, Unsupported
from emu.graph.inputs import required
from emu.graph.loading import Graph
from emu.graph.narrowing import held_as, narrowed
from emu.graph.nodes import Node, Operand, is_static
from emu.graph.refusals import Refusal
from emu.graph.serving import Servers
from emu.graph.steps import Layer, Switches, fuse
from emu.operators.adapters import Value
from emu.runtime.memory import require_tensor_limit

_UNSERVED = "No operator serves it. Declare one with onnx= and give it with --operator (operators=)."


def plan_for(graph: Graph, arrays: Mapping[str, NDArray[Any]], choices: Switches) -> ModelPlan:
    fed = tuple(Value(name, each.dtype, each.shape) for name, each in arrays.items())
    if (plan := graph.plans.get((fed, choices))) is None:
        graph.plans.clear()
        plan = graph.plans[fed, choices] = ModelPlan(graph, fed, choices)
    return plan


class ModelPlan:
    def __init__(self, graph: Graph, fed: tuple[Value, ...], choices: Switches) -> None:
        self.name, self.choices = graph.name, choices
        self.refusals: list[Refusal] = []
        self.dry_runs: set[Any] = set()
        """The settings that it is known to run with, and whose kernels are compiled."""
        self._declared, self._servers = graph.declared, Servers(choices.operators)
        self._known: dict[str, Any] = graph.constants | {name: graph.inputs[name] for name in required(graph)}
        self._known |= {each.name: each for each in fed}
        self._of_shapes: set[str] = set()

        nodes = _nodes(graph, self._servers)
        needed = _needed(nodes, set(graph.outputs))
        steps = [step for node in needed if (step := self._visit(node))]
        for name in graph.outputs.keys() - self._known.keys():
            self.refusals.append(Refusal("output", name, "No node gives it. Export the model again."))
        self.outputs: dict[str, Operand] = {name: self._known.get(name) for name in graph.outputs}
        self.steps = fuse(steps, set(graph.outputs), choices)
        self.weights = self._settle_weights()
        """The constants that the chip holds, by name."""
        self._mark_last_reads()
        layers = sum(bool(step.server and step.server.operator) for step in self.steps)
        views, fused = sum(bool(step.server) for step in self.steps) - layers, len(steps) - len(self.steps)
        self.counts = {"nodes": len(nodes), "layers": layers, "fused": fused, "views": views}
        self.counts |= {"folded": len(needed) - layers - views - fused, "unused": len(nodes) - len(needed)}
        del self._known

    def _visit(self, node: Node) -> Layer | None:
        """None for a node that is folded."""
        inputs = tuple(self._known.get(name, Value(name, None, None)) if name else None for name in node.inputs)
        step = Layer(node, inputs, tuple(Value(name, None, None) for name in node.outputs))
        try:
            if absent := [name for name in node.inputs if name and name not in self._known]:
                raise EmuError(f"No earlier node gives its input {absent[0]}. Export the model again.")
            if twice := [name for name in node.outputs if name and name in self._known]:
                raise EmuError(f"Its output {twice[0]} is given earlier too. Export the model again.")
            inferred = node.infer(inputs)
            step.outputs = tuple(self._completed(each, inferred.get(each.name)) for each in step.outputs)
            if self._folds(step):
                return None
            varying = {each.name for each in inputs if isinstance(each, Value)}
            if node.reads_only_shape or (node.can_fold and varying and varying <= self._of_shapes):
                self._of_shapes.update(node.outputs)
            else:
                self._serve(step)
        except EmuError as error:
            step.server, step.is_refused = None, True
            self.refusals.append(Refusal.of(node.kind, node.name, error))
        self._known |= {each.name: each for each in step.outputs}
        return step

    def _completed(self, blank: Value, inferred: Value | None) -> Value:
        """Where ONNX knows nothing of a node, the model's own word for its outputs is taken."""
        return inferred or self._declared.get(blank.name, blank)

    def _folds(self, step: Layer) -> bool:
        node, are_known = step.node, is_static if step.node.reads_only_shape else lambda each: type(each) is not Value
        if not (node.can_fold and all(map(are_known, step.inputs))):
            return False
        for each in filter(is_static, step.outputs):
            require_tensor_limit(math.prod(each.shape) * each.dtype.itemsize, each.name)  # type: ignore[arg-type, union-attr]
        for output, array in zip(step.outputs, node.evaluate(step.inputs), strict=True):
            if output.name:
                self._known[output.name] = np.asarray(array, output.dtype)
        return True

    def _serve(self, step: Layer) -> None:
        step.server = self._servers.find(step.node.proto.domain, step.node.proto.op_type)
        if step.server is None:
            raise Unsupported(_UNSERVED)
        step.keywords = step.server.keywords(step.node)
        step.rewrite(step.ask(step.server.adapter.prepare))

    def _settle_weights(self) -> dict[str, NDArray[Any]]:
        """Puts the steps' constants, and the dtypes in their attributes, as the chip holds them."""
        names = {id(each): name for name, each in self._known.items() if isinstance(each, np.ndarray)}
        done: dict[tuple[int, bool], tuple[Any, NDArray[Any]]] = {}
        weights, floats = {}, self.choices.dtype

        def settled(step: Layer, place: int, each: Any) -> Any:
            if each is None or isinstance(each, Value):
                return each
            if (key := (id(each), step.node.takes_data_at(place))) not in done:
                name = names.get(id(each), f"{step.node.name}:{place}")
                done[key] = each, narrowed(np.asarray(each, order="C"), floats, name, key[1])
                if key[1]:
                    weights[name] = done[key][1]
            return done[key][1]

        for step in (step for step in self.steps if step.server):
            try:
                step.inputs = tuple(settled(step, *each) for each in enumerate(step.inputs))
                for name, value in step.keywords.items():
                    if isinstance(value, np.dtype):
                        step.keywords[name] = held_as(value, floats)
                    elif isinstance(value, np.ndarray):
                        step.keywords[name] = narrowed(value, floats, name)
            except EmuError as error:
                step.server, step.is_refused = None, True
                self.refusals.append(Refusal.of(step.node.kind, step.node.name, error))
        return weights

    def _mark_last_reads(self) -> None:
        seen = set(self.outputs)
        for step in reversed(self.steps):
            names = {each.name for each in (*step.inputs, *step.outputs) if isinstance(each, Value)}
            step.last_reads = list(names - seen)
            seen |= names


def _nodes(graph: Graph, servers: Servers) -> list[Node]:
    """A function of the model's own is replaced by its nodes, unless an operator serves it."""
    model, opsets = graph.outline, graph.opsets
    if inlined := [(each.domain, each.name) for each in model.functions if not servers.find(each.domain, each.name)]:
        try:
            model = onnx.inliner.inline_selected_functions(model, inlined)
        except (onnx.checker.ValidationError, RuntimeError, ValueError) as error:
            raise EmuError(f"The functions of {graph.name} are damaged ({error}). Export it again.") from None
        opsets = {each.domain: each.version for each in model.opset_import} | opsets
    return [Node(proto, place, opsets) for place, proto in enumerate(model.graph.node)]


def _needed(nodes: list[Node], outputs: set[str]) -> list[Node]:
    found = []
    for node in reversed(nodes):
        if not outputs.isdisjoint(node.outputs):
            outputs.update(filter(None, node.inputs))
            found.append(node)
    return found[::-1]
