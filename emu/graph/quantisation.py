"""Which nodes work on quantised tensors, and their spellings brought to one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from emu.errors import Unsupported
from emu.graph.nodes import Node
from emu.operators.adapters import Value

QUANTISED_KINDS = frozenset(
    {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"}
    | {"QLinearConv", "QLinearMatMul", "ConvInteger", "MatMulInteger"}
)
_SELECTING_KINDS = frozenset(
    {"Transpose", "Concat", "Split", "Slice", "Gather", "GatherElements", "GatherND", "Expand", "Tile", "Pad"}
    | {"DepthToSpace", "SpaceToDepth", "MaxPool", "GlobalMaxPool", "ReduceMax", "ReduceMin", "Max", "Min"}
)
_OPSET = 21
"""Of the QuantizeLinear and DequantizeLinear nodes made here."""
_ZERO_POINTS = {"DequantizeLinear": {2: 0}, "ConvInteger": {2: 0, 3: 1}, "MatMulInteger": {2: 0, 3: 1}}
"""For each optional zero point, the input that it belongs to."""
_QLINEAR = ("Add", "Mul", "Sigmoid", "LeakyRelu", "Softmax", "AveragePool", "GlobalAveragePool", "Concat", "Where")
RUNTIME_KINDS = {
    **{f"com.microsoft.QLinear{kind}": kind for kind in _QLINEAR},
    **{f"com.microsoft.{kind}": kind for kind in ("QuantizeLinear", "DequantizeLinear")},
    "com.microsoft.QGemm": "Gemm",
}
"""What ONNX Runtime's quantiser writes where ONNX has no quantised operator, and the operator that each stands for."""


def only_selects(node: Node) -> bool:
    """True if each element of its result is one of its data's. It then does the same to moved or widened integers."""
    if node.kind in ("Resize", "Upsample"):
        crops = node.attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize"
        return node.attributes["mode"] == "nearest" and not crops
    return node.kind in _SELECTING_KINDS


def with_zero_points(kind: str, inputs: Sequence[Any], outputs: Sequence[Value]) -> tuple[Any, ...]:
    """Spells out each zero point that is left out, since that of an unsigned type moves with its values."""
    if kind == "QuantizeLinear":
        wanted = {2: outputs[0].dtype}
    elif kind == "Pad" and len(inputs) > 1 and np.dtype(inputs[0].dtype).kind == "u":
        wanted = {2: inputs[0].dtype}  # what it pads with
    else:
        wanted = {index: inputs[owner].dtype for index, owner in _ZERO_POINTS.get(kind, {}).items()}
    found = [*inputs, *[None] * (max(wanted, default=0) + 1 - len(inputs))] if wanted else list(inputs)
    for index, dtype in wanted.items():
        if found[index] is None:
            found[index] = np.zeros((), np.uint8 if dtype is None else dtype)
    return tuple(found)


def spelt_out(node: Node, inputs: Sequence[Any]) -> Iterator[Node]:
    """One of `RUNTIME_KINDS` as ONNX's own nodes: dequantise, compute and quantise. The passes fuse those again."""
    kind, names, result = RUNTIME_KINDS[node.kind], [*node.inputs, *[""] * 9], node.outputs[0]
    attributes = dict(node.attributes)

    def new(kind: str, inputs: Sequence[str], output: str, opset: int = _OPSET, **attributes: Any) -> Node:
        name = node.name if kind == RUNTIME_KINDS[node.kind] else f"{output}/{kind}"
        return Node(helper.make_node(kind, inputs, [output], name, **attributes), 0, {"": opset})

    if kind.endswith("Linear"):
        yield new(kind, node.inputs, result, **attributes)
        return
    if attributes.pop("channels_last", 0):
        raise Unsupported("It has channels_last=1, which ONNX Runtime's optimiser sets. Give the model as quantised.")
    firsts, output_scale = _layout(kind, len(node.inputs))
    operands = [names[0]] if kind == "Where" else []
    for first in firsts:
        operands.append(f"{result}/input{first}")
        filter_axis = 0 if attributes.get("transB") else 1
        yield new("DequantizeLinear", names[first : first + 3], operands[-1], axis=filter_axis)
    if kind == "Gemm" and names[6]:  # the bias is counted in units of the sums, and so is scaled by alpha too
        operands.append(f"{result}/bias")
        attributes["beta"] = attributes.get("alpha", 1.0)
        yield new("Cast", [names[6]], f"{result}/whole", to=onnx.TensorProto.FLOAT)
        yield new("Mul", [names[1], names[4]], f"{result}/unit")
        yield new("Mul", [f"{result}/whole", f"{result}/unit"], operands[-1])
    opset = attributes.pop("opset", _OPSET)
    yield new(kind, operands, f"{result}/real" if names[output_scale] else result, opset, **attributes)
    if names[output_scale]:
        dtype = helper.np_dtype_to_tensor_dtype(np.dtype(inputs[firsts[0]].dtype or np.uint8))
        typed = {} if names[output_scale + 1] else {"output_dtype": dtype}
        yield new("QuantizeLinear", [f"{result}/real", *names[output_scale : output_scale + 2]], result, **typed)


def _layout(kind: str, count: int) -> tuple[Sequence[int], int]:
    """Where each quantised input lies, with its scale and zero point behind it; and where the output's scale does."""
    if kind == "Concat":
        return range(2, count, 3), 0
    return {"Add": ((0, 3), 6), "Mul": ((0, 3), 6), "Gemm": ((0, 3), 7), "Where": ((1, 4), 7)}.get(kind, ((0,), 3))
