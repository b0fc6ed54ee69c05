"""An If whose condition is known before the run is replaced by the nodes of the branch that it takes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import helper

from emu.errors import EmuError
from emu.graph.loading import all_nodes, subgraphs
from emu.graph.nodes import Node, local_names


def taken_branch(node: Node, condition: NDArray[Any]) -> Iterator[Node]:
    """The branch's own values are renamed after the If's first output, since other branches may use the same names."""
    branch = node.attributes.get("then_branch" if condition.all() else "else_branch")
    if condition.size != 1 or not isinstance(branch, onnx.GraphProto) or len(branch.output) < len(node.outputs):
        raise EmuError("It needs one condition, and two branches that give all its outputs. Export the model again.")
    protos = [helper.make_node("Constant", [], [each.name], value=each) for each in branch.initializer]
    protos += [onnx.NodeProto.FromString(each.SerializeToString()) for each in branch.node]
    renamed = {name: f"{node.outputs[0]}/{name}" for name in local_names(branch)}
    for proto in all_nodes(protos):
        proto.input[:] = [renamed.get(name, name) for name in proto.input]
        proto.output[:] = [renamed.get(name, name) for name in proto.output]
        for graph in subgraphs(proto):
            for value in (*graph.input, *graph.initializer, *graph.output):
                value.name = renamed.get(value.name, value.name)
    for inner, outer in zip(branch.output, node.outputs, strict=False):
        protos.append(helper.make_node("Identity", [renamed.get(inner.name, inner.name)], [outer]))
    for position, proto in enumerate(protos):
        proto.name = proto.name or f"{node.name}/{proto.op_type}_{position}"
        yield Node(proto, position, node.opsets)
