"""A node, and what ONNX says of it: whether it is valid, and its outputs' types."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from emu.errors import EmuError, Unsupported
from emu.graph.loading import subgraphs, value_of
from emu.graph.tensors import TensorReader, dtype_of
from emu.operators.adapters import Value

Operand = Value | NDArray[Any] | None
"""An array is a constant, and None an optional input that is left out."""

_LEAST_OPSET = 7
"""Earlier forms broadcast by other rules, and have other defaults."""
_MOST_INFERRED_ELEMENTS = 1024
"""Inference reads shapes, axes and bounds, and never weights."""
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")
_CHECKS = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError, RuntimeError, IndexError)


def is_static(operand: Operand) -> bool:
    return operand is None or (operand.dtype is not None and operand.shape is not None and None not in operand.shape)


def shaped_as(array: NDArray[Any], value: Value) -> NDArray[Any]:
    """Applies the views that lie between a tensor and one of its readers."""
    return array.reshape(value.shape) if is_static(value) and array.shape != value.shape else array  # type: ignore[arg-type]


class Node:
    def __init__(self, proto: onnx.NodeProto, position: int, opsets: Mapping[str, int]) -> None:
        self.proto, self.opsets = proto, opsets
        self.kind = f"{proto.domain}.{proto.op_type}" if proto.domain else proto.op_type
        self.name = proto.name or f"{proto.op_type}_{position}"
        self.has_graphs = any(True for _ in subgraphs(proto))
        self.inputs = _trimmed(proto.input) + list(dict.fromkeys(_captured(proto)))
        """Its own, and then the outer values that its subgraphs read."""
        self.outputs = _trimmed(proto.output)
        self.opset = opsets.get(proto.domain, 0)
        self.schema: Any = None
        if onnx.defs.has(proto.op_type, self.opset, proto.domain):
            self.schema = onnx.defs.get_schema(proto.op_type, self.opset, proto.domain)

    @property
    def can_fold(self) -> bool:
        return bool(self.schema) and not self.has_graphs and not self.kind.startswith(_RANDOM)

    @property
    def reads_only_shape(self) -> bool:
        return self.kind in ("Shape", "Size")

    @cached_property
    def defaults(self) -> dict[str, Any]:
        declared = (each.default_value for each in self.schema.attributes.values()) if self.schema else ()
        return {each.name: _attribute(each) for each in declared if each.name}

    @cached_property
    def attributes(self) -> dict[str, Any]:
        """With ONNX's defaults. Strings are text, lists tuples, tensors arrays, and a cast's `to` is a dtype."""
        found = self.defaults | {each.name: _attribute(each) for each in self.proto.attribute}
        return found | ({"to": dtype_of(found["to"])} if self.kind == "Cast" else {})

    def takes_data_at(self, index: int) -> bool:
        """Other inputs are shapes, axes, bounds, indices or scales, whose dtype is fixed whatever the data's is."""
        if not self.schema or not (formals := self.schema.inputs):
            return True
        return formals[min(index, len(formals) - 1)].type_str not in ("tensor(int64)", "tensor(float)", "Tind")

    def infer(self, inputs: Sequence[Operand]) -> dict[str, Value]:
        """What ONNX can tell of the outputs. It raises for a node that is not valid."""
        if self.schema is None or self.has_graphs:
            return {}
        is_old = not self.proto.domain and self.opset < _LEAST_OPSET
        if is_old and onnx.defs.get_schema(self.kind, _LEAST_OPSET).since_version > self.opset:
            raise Unsupported(f"It has the form of opset {self.opset}. Convert the model with onnx.version_converter.")
        given = {name: each for name, each in zip(self.inputs, inputs, strict=True) if each is not None}
        # Only the newest pools drop a last window that starts in the padding, though runtimes always have. And the
        # first form of Squeeze takes its axes to be sorted.
        schema = onnx.defs.get_schema(self.kind) if "ceil_mode" in self.defaults else self.schema
        if self.kind == "Squeeze":
            schema = onnx.defs.get_schema(self.kind, max(self.opset, 11))
        try:
            context = onnx.checker.C.CheckerContext()
            context.ir_version, context.opset_imports = onnx.IR_VERSION, dict(self.opsets)
            onnx.checker.check_node(self.proto, context)
            if any(each.dtype is None for each in given.values()):
                return {}
            types = {
                name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(np.dtype(each.dtype)), each.shape)
                for name, each in given.items()
            }
            data = {
                name: onnx.numpy_helper.from_array(each)
                for name, each in given.items()
                if isinstance(each, np.ndarray) and each.size <= _MOST_INFERRED_ELEMENTS
            }
            opsets = [helper.make_opsetid(*each) for each in self.opsets.items()]
            found = onnx.shape_inference.infer_node_outputs(schema, self.proto, types, data, opset_imports=opsets)
        except _CHECKS as error:
            shapes = ", ".join(str(each.shape) for each in given.values())
            reason = str(error).partition("\n")[0].rstrip(". ")
            raise EmuError(f"It is not valid ONNX for inputs of the shapes {shapes}: {reason}.") from None
        return {name: value_of(name, kind) for name, kind in found.items()}


def local_names(graph: onnx.GraphProto) -> set[str]:
    """The values that a graph itself defines."""
    given = {each.name for each in (*graph.input, *graph.initializer)}
    return given | {name for node in graph.node for name in node.output if name}


def _captured(node: onnx.NodeProto) -> Iterator[str]:
    for graph in subgraphs(node):
        read = [name for inner in graph.node for name in (*inner.input, *_captured(inner))]
        local = local_names(graph)
        yield from (name for name in (*read, *(each.name for each in graph.output)) if name and name not in local)


def _trimmed(names: Sequence[str]) -> list[str]:
    found = list(names)
    while found and not found[-1]:
        found.pop()
    return found


def _attribute(attribute: onnx.AttributeProto) -> Any:
    def plain(value: Any) -> Any:
        if isinstance(value, onnx.TensorProto):
            return TensorReader(None).array(value)
        if isinstance(value, list):
            return tuple(map(plain, value))
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    try:
        return plain(helper.get_attribute_value(attribute))
    except ValueError:
        raise EmuError(f"Its attribute {attribute.name} is damaged. Export the model again.") from None
