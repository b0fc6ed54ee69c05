"""A model's file or proto as plain parts. The last model is kept, since loading takes longer than running."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from emu.errors import EmuError
from emu.files.claims import claim
from emu.files.streams import opened, usable_path
from emu.graph.refusals import Refusal, refuse
from emu.graph.tensors import Stamp, TensorReader, dtype_of, stamp_of
from emu.operators.adapters import Value

_CLOCK_TICK_NS = 20_000_000
"""A file that is younger could change again and keep its times."""


@dataclass(eq=False)
class Graph:
    name: str
    outline: onnx.ModelProto
    """The model without its weights."""
    constants: dict[str, NDArray[Any]]
    opsets: dict[str, int]
    lowered: dict[Any, Any] = field(default_factory=dict)
    """The last few lowered forms of it, by the shapes and the options that they were made for."""

    def __post_init__(self) -> None:
        graph = self.outline.graph
        self.inputs = {each.name: value_of(each.name, each.type) for each in graph.input}
        """With those that have a constant as their default."""
        self.outputs = {each.name: value_of(each.name, each.type) for each in graph.output}
        self.declared = {each.name: value_of(each.name, each.type) for each in graph.value_info} | self.outputs
        self.dimensions = {
            each.name: [dim.dim_param for dim in each.type.tensor_type.shape.dim] for each in graph.input
        }
        """By input, the names of its dynamic dimensions."""
        nodes = b"".join(node.SerializeToString() for node in graph.node)
        self.digest = hashlib.sha256(nodes).hexdigest()[:16]


def value_of(name: str, kind: onnx.TypeProto) -> Value:
    tensor = kind.tensor_type
    shape = tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None for dim in tensor.shape.dim
    )
    return Value(name, dtype_of(tensor.elem_type), shape if tensor.HasField("shape") else None)


_last: list[tuple[Graph, list[Stamp], list[bytes]]] = []
"""With what shows that its source is still the same: its files' stamps, or its proto's bytes."""


def load(source: Any) -> Graph:
    if isinstance(source, Graph):
        return source
    if not isinstance(source, onnx.ModelProto | str | os.PathLike):
        raise EmuError(f"The model is a {type(source).__name__}. Give the path of an .onnx file, or a ModelProto.")
    path = None if isinstance(source, onnx.ModelProto) else usable_path(source)
    if kept := _kept(source, path):
        return kept
    _last.clear()
    stamps = [stamp_of(os.path.abspath(path))] if path and os.path.isfile(path) else []
    model = source if isinstance(source, onnx.ModelProto) else _parse(str(path))
    reader = TensorReader(path)
    name = os.path.basename(path) if path else str(model.graph.name) or "The model"
    pieces = list(_pieces(model))
    graph = _graph(name, model, pieces, reader)
    stamps += [(os.path.abspath(each[0]), *each[1:]) for each in reader.stamps.values()]
    if not path or (stamps and all(time.time_ns() - each[-1] > _CLOCK_TICK_NS for each in stamps)):
        _last[:] = [(graph, stamps, [] if path else pieces)]
    return graph


def _kept(source: Any, path: str | None) -> Graph | None:
    for graph, stamps, pieces in _last[:]:
        try:
            if path is None:
                return graph if all(a == b for a, b in zip(pieces, _pieces(source), strict=True)) else None
            if stamps and stamps[0][0] == os.path.abspath(path) and all(stamp_of(each[0]) == each for each in stamps):
                for each in stamps:
                    claim(each[0], each[0], "read")
                return graph
        except (OSError, ValueError):
            pass
    return None


def _parse(path: str) -> onnx.ModelProto:
    with opened(path) as file:
        try:
            return onnx.ModelProto.FromString(file.read())
        except DecodeError:
            raise EmuError(f"{path} is damaged, or is no ONNX model. Download or export it again.") from None


def _pieces(model: onnx.ModelProto) -> Iterator[bytes]:
    """All that matters of a model: its outline, and then each weight's form and raw data."""
    graph = model.graph
    parts = {name: getattr(graph, name) for name in ("name", "node", "input", "output", "value_info")}
    shared = {name: getattr(model, name) for name in ("ir_version", "opset_import", "functions")}
    try:
        outline = onnx.ModelProto(graph=onnx.GraphProto(**parts, sparse_initializer=graph.sparse_initializer), **shared)
    except ValueError as error:
        raise EmuError(f"The model is damaged ({error}). Download or export it again.") from None
    yield outline.SerializeToString()
    for tensor in graph.initializer:
        raw = tensor.raw_data
        yield repr((tensor.name, tensor.dims, tensor.data_type)).encode() if raw else tensor.SerializeToString()
        yield raw


def _graph(name: str, model: onnx.ModelProto, pieces: list[bytes], reader: TensorReader) -> Graph:
    outline = onnx.ModelProto.FromString(pieces[0])
    opsets = {"" if each.domain == "ai.onnx" else each.domain: each.version for each in outline.opset_import}
    if not outline.graph.output or not opsets or _has_broken_text(outline):
        raise EmuError(f"{name} is damaged, or is no ONNX model. Download or export it again.")
    if opsets.get("", 0) > (newest := onnx.defs.onnx_opset_version()):
        raise EmuError(f"{name} is of opset {opsets['']}, and the newest known is {newest}. Upgrade the onnx package.")
    constants, refusals = {}, []
    for tensor, raw in zip(model.graph.initializer, pieces[2::2], strict=True):
        try:
            constants[tensor.name] = reader.array(tensor, raw)
        except EmuError as error:
            refusals.append(Refusal.of("tensor", str(tensor.name), error))
    for sparse in outline.graph.sparse_initializer:
        refusals.append(Refusal("tensor", sparse.values.name, "It is sparse. Export it as a dense one.", True))
    for node in all_nodes([*outline.graph.node, *(node for function in outline.functions for node in function.node)]):
        node.domain = "" if node.domain == "ai.onnx" else node.domain
        for each in node.attribute:
            sparse_parts = each.sparse_tensor.values, each.sparse_tensor.indices
            for tensor in (each.t, *each.tensors, *sparse_parts, *each.g.initializer):
                try:  # or onnx would look for the file itself, wherever it lies
                    if tensor.data_location == tensor.EXTERNAL:
                        tensor.CopyFrom(onnx.numpy_helper.from_array(reader.array(tensor)))
                except EmuError as error:
                    refusals.append(Refusal.of(node.op_type, node.name, error))
    refuse(name, refusals)
    return Graph(name, outline, {key: np.asarray(each) for key, each in constants.items()}, opsets)


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """These, and those of their subgraphs."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.type == attribute.GRAPH else attribute.graphs


def _has_broken_text(outline: onnx.ModelProto) -> bool:
    """protobuf gives bytes for a name that is not UTF-8."""
    graph = outline.graph
    texts = [text for n in all_nodes(graph.node) for text in (n.name, n.op_type, n.domain, *n.input, *n.output)]
    texts += [each.name for each in (*graph.input, *graph.output, *(a for n in graph.node for a in n.attribute))]
    return any(isinstance(text, bytes) for text in (*texts, *(each.domain for each in outline.opset_import)))
