"""What a node means, computed on the host: to fold constants, to check an operator, and for the host's fallback.

A node that the library serves goes through the same adapter as on the chip, with each operator replaced by its NumPy
reference. So it cannot mean one thing for a constant and another for an input. Any other node goes to ONNX's own
reference, but not in the forms which that is known to get wrong.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from emu.errors import EmuError, Unsupported
from emu.graph.handlers import Handlers
from emu.graph.loading import all_nodes
from emu.graph.nodes import Node, is_static
from emu.graph.quantisation import QUANTISED_KINDS, only_selects, with_zero_points
from emu.graph.storage import Storage, restored
from emu.operators.adapters import StandInJob, Value
from emu.values import dtypes

_TRUSTED_FROM_OPSET = {"Softmax": 13, "LogSoftmax": 13, "Hardmax": 13, "Resize": 11, "RoiAlign": 16, "Scan": 9}
"""ONNX's reference gives their older forms the meaning of the newest."""
_DOUBTFUL: dict[str, Callable[[Node], Any]] = {
    **dict.fromkeys(("BatchNormalization", "GroupNormalization", "LRN", "AveragePool", "MaxPool"), lambda node: True),
    **dict.fromkeys(
        ("RNN", "LSTM", "GRU"),
        lambda node: any(node.inputs[4:5]) or any(map(node.attributes.get, ("clip", "activations", "input_forget"))),
    ),
    "LpNormalization": lambda node: node.attributes["p"] != 2,
}
"""The nodes for which it ignores an input or an attribute, or is wrong, in some release of onnx."""
_CURRENT_FORM = {"QuantizeLinear": 21, "DequantizeLinear": 21}
"""The reference lacks their older forms, each of which is a special case of this opset's."""


class _AnyChip:
    name = "The host"
    dtypes = tuple(dtypes.NAMES.values())

    def require(self, spec: Any, advice: str = "") -> np.dtype[Any]:
        return dtypes.parse(spec)


class _ReferenceJob(StandInJob):
    chip: Any = _AnyChip()

    def call(self, operator: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return operator.expected(self.chip, *args, **keywords)


def evaluate(node: Node, inputs: Sequence[Any], outputs: Sequence[Value]) -> list[Any]:
    """Takes and gives arrays in the model's dtypes. `outputs` is what ONNX infers, and each result is held to it."""
    if node.kind == "Constant" and "value" in node.attributes:
        return [node.attributes["value"]]
    if node.reads_only_shape:
        shape = inputs[0].shape[node.attributes.get("start") : node.attributes.get("end")]
        return [np.array(shape if node.kind == "Shape" else np.prod(shape), np.int64)]
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        results = _by_library(node, inputs, outputs) or _by_onnx(node, inputs, outputs)
    for result, output in zip(results, outputs, strict=True):
        if output.name and is_static(output) and result.shape != output.shape:
            raise Unsupported(
                f"On the host it gives the shape {result.shape} for {output.name}, but ONNX infers {output.shape}. "
                "Neither can be trusted. Export the model with a newer opset."
            )
    return results


def require_trusted(outer: Node) -> None:
    """Raises unless ONNX's reference can stand for the node, and for all in its subgraphs."""
    for node in (Node(proto, 0, outer.opsets) for proto in all_nodes([outer.proto])):
        if node.schema is None:
            raise Unsupported(f"ONNX does not define {node.kind}, so only an operator of your own can run it.")
        if node.opset < (least := _TRUSTED_FROM_OPSET.get(node.kind, 0)):
            way = f"Export it with opset {least} or later"
        elif node.kind in _DOUBTFUL and _DOUBTFUL[node.kind](node):
            way = "Give an operator of your own"
        else:
            continue
        raise Unsupported(f"The host cannot compute it, since ONNX's reference gets such a {node.kind} wrong. {way}.")


def _by_library(node: Node, inputs: Sequence[Any], outputs: Sequence[Value]) -> list[Any] | None:
    """None if the library does not take this node, in these dtypes."""
    if (handler := Handlers().find(node.proto.domain, node.proto.op_type)) is None:
        return None
    inputs = list(with_zero_points(node.kind, inputs, outputs))
    if not all(each is None or isinstance(each, np.ndarray) for each in inputs):
        return None
    moves_zero = node.kind in QUANTISED_KINDS or only_selects(node)
    if moves_zero:
        inputs = [Storage().held(x, "") if x is not None and x.dtype.kind == "u" else x for x in inputs]
    try:
        results = handler.run(_ReferenceJob(), inputs, handler.keywords(node, outputs))
    except (EmuError, ValueError, IndexError, TypeError):
        return None
    if len(results) < len(outputs):
        return None
    results = [np.asarray(each) for each in results[: len(outputs)]]
    has_int64 = any(x is not None and x.dtype == np.int64 and node.takes_data_at(i) for i, x in enumerate(inputs))
    if has_int64 and any(y.dtype == np.int32 != output.dtype for y, output in zip(results, outputs, strict=True)):
        return None  # the library adds integers up in int32, as the chip does
    convert = restored if moves_zero else np.asarray
    return [convert(result, output.dtype) for result, output in zip(results, outputs, strict=True)]


def _by_onnx(node: Node, inputs: Sequence[Any], outputs: Sequence[Value]) -> list[Any]:
    from onnx.reference import ReferenceEvaluator  # it takes long to import, and most models never need it

    require_trusted(node)
    feeds = {name: each for name, each in zip(node.inputs, inputs, strict=True) if name}
    ins, outs = ([onnx.ValueInfoProto(name=name) for name in names if name] for names in (feeds, node.outputs))
    opsets = {**node.opsets, "": max(node.opsets.get("", 1), _CURRENT_FORM.get(node.kind, 1))}
    try:
        graph = onnx.helper.make_graph([node.proto], "node", ins, outs)
        results = iter(ReferenceEvaluator(graph, opsets).run(None, feeds))
        return [_as_declared(next(results), output) if output.name else None for output in outputs]
    except Exception as error:  # the reference raises whatever NumPy does
        reason = str(error.__cause__ or error).partition("\n")[0]
        raise EmuError(f"ONNX's reference cannot compute it: {reason}") from None


def _as_declared(result: Any, output: Value) -> NDArray[Any] | list[Any]:
    """A sequence stays a list."""
    return result if isinstance(result, list) else np.asarray(result, output.dtype)
