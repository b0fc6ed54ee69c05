"""A node, and what ONNX says of it: whether it is valid, its outputs' types, and their values."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from emu.errors import EmuError, Unsupported
from emu.graph.loading import value_of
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


class Node:
    def __init__(self, proto: onnx.NodeProto, place: int, opsets: Mapping[str, int]) -> None:
        self.proto, self._opsets = proto, opsets
        self.kind = f"{proto.domain}.{proto.op_type}" if proto.domain else proto.op_type
        self.name = proto.name or f"{proto.op_type}_{place}"
        self.inputs, self.outputs = _trimmed(proto.input), _trimmed(proto.output)
        self.opset = opsets.get(proto.domain, 0)
        self.has_graphs = any(each.type in (each.GRAPH, each.GRAPHS) for each in proto.attribute)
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

    def takes_data_at(self, place: int) -> bool:
        """Other inputs are shapes, axes, bounds or indices, which are int64 whatever the data is."""
        formals = self.schema.inputs if self.schema else ()
        return not formals or formals[min(place, len(formals) - 1)].type_str not in ("tensor(int64)", "Tind")

    def infer(self, inputs: Sequence[Operand]) -> dict[str, Value]:
        """What ONNX can tell of the outputs. It raises for a node that is not valid."""
        if self.schema is None or self.has_graphs:
            return {}
        is_old = not self.proto.domain and self.opset < _LEAST_OPSET
        if is_old and onnx.defs.get_schema(self.kind, _LEAST_OPSET).since_version > self.opset:
            raise Unsupported(f"It has the form of opset {self.opset}. Convert the model with onnx.version_converter.")
        given = {name: each for name, each in zip(self.inputs, inputs, strict=True) if each is not None}
        # Only the newest pools drop a last window that starts in the padding, though runtimes always have.
        schema = onnx.defs.get_schema(self.kind) if "ceil_mode" in self.defaults else self.schema
        try:
            context = onnx.checker.C.CheckerContext()
            context.ir_version, context.opset_imports = onnx.IR_VERSION, dict(self._opsets)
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
            opsets = [helper.make_opsetid(*each) for each in self._opsets.items()]
            found = onnx.shape_inference.infer_node_outputs(schema, self.proto, types, data, opset_imports=opsets)
        except _CHECKS as error:
            shapes = ", ".join(str(each.shape) for each in given.values())
            reason = str(error).partition("\n")[0].rstrip(". ")
            raise EmuError(f"It is not valid ONNX for inputs of the shapes {shapes}: {reason}.") from None
        return {name: value_of(name, kind) for name, kind in found.items()}

    def evaluate(self, inputs: Sequence[Any]) -> list[Any]:
        """Its outputs by ONNX's reference, on the host."""
        if self.kind == "Constant" and "value" in self.attributes:
            return [self.attributes["value"]]
        if self.reads_only_shape:
            shape = inputs[0].shape[self.attributes.get("start") : self.attributes.get("end")]
            return [np.array(shape if self.kind == "Shape" else np.prod(shape), np.int64)]
        from onnx.reference import ReferenceEvaluator  # it takes long to import, and many models fold nothing

        feeds = {name: each for name, each in zip(self.inputs, inputs, strict=True) if name}
        ins, outs = ([onnx.ValueInfoProto(name=name) for name in names if name] for names in (feeds, self.outputs))
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                graph = helper.make_graph([self.proto], "node", ins, outs)
                results = iter(ReferenceEvaluator(graph, dict(self._opsets)).run(None, feeds))
                return [np.asarray(next(results)) if name else None for name in self.outputs]
        except Exception as error:  # the reference raises whatever NumPy does
            raise EmuError(f"ONNX's reference cannot compute it: {error.__cause__ or error}") from None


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
