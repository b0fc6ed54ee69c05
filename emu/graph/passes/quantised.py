"""Nodes between DequantizeLinear and QuantizeLinear work on the bytes themselves."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.graph.layers import Layer, parts_of
from emu.graph.network import Network
from emu.graph.nodes import Operand
from emu.graph.passes.products import effect_of
from emu.graph.quantisation import only_selects, with_zero_points
from emu.operators.adapters import Value

_CONV_ATTRIBUTES = ("auto_pad", "dilations", "group", "kernel_shape", "pads", "strides")
_MOST_BIAS = 2**31 * (1 + 1e-6)
"""The largest of int32, after it has been dequantised and rounded."""


class Quantised(NamedTuple):
    """A tensor of bytes whose scale and zero point are constants."""

    data: Any
    scale: NDArray[Any]
    zero: NDArray[Any]
    axis: int | None
    """Along which the scale varies, counted from the end. None if there is one scale."""
    layers: tuple[Layer, ...]
    """The one that converts it during the run, if any does."""

    def has_steps_of(self, other: Quantised) -> bool:
        pairs = (self.scale, other.scale), (self.zero, other.zero)
        return self.axis is other.axis is None and all(a.dtype == b.dtype and a.item() == b.item() for a, b in pairs)


def integer_product(network: Network, layer: Layer) -> None:
    """A Conv, Gemm or MatMul of two dequantised factors multiplies their bytes, and requantises its own sums."""
    if layer.kind not in ("Conv", "Gemm", "MatMul") or not layer.is_plain:
        return
    left, right, bias, *_ = *layer.parts[0].inputs, None
    x, weights, attributes = _dequantised(network, left), _dequantised(network, right), layer.node.attributes
    if not (x and weights) or x.axis is not None or attributes.get("transA") or isinstance(bias, Value):
        return
    if attributes.get("transB"):
        if isinstance(weights.data, Value):
            return
        weights = weights._replace(data=weights.data.T, axis=weights.axis and -3 - weights.axis)
    filter_axis = -len(weights.data.shape) if layer.kind == "Conv" else -1
    if weights.axis not in (None, filter_axis) or min(len(x.data.shape), len(weights.data.shape)) < 2:
        return
    scale = weights.scale * weights.scale.dtype.type(attributes.get("alpha", 1))
    sums_bias = None
    if bias is not None:
        unit = x.scale.astype(float) * scale
        sums_bias = _as_sums(attributes.get("beta", 1) * bias.astype(float) / unit, weights.data.shape[filter_axis])
        if sums_bias is None:
            return

    followers, output, bounds = _requantising(network, layer)
    inputs = [*x[:3], weights.data, scale, weights.zero, *(output[1:3] if output else (None, None))]
    keywords = {name: attributes[name] for name in _CONV_ATTRIBUTES if name in attributes}
    keywords |= {"bounds": bounds} if bounds else {}
    kind = "QLinearConv" if layer.kind == "Conv" else "QLinearMatMul"
    replaced = [*x.layers, *weights.layers, layer, *followers]
    fused = network.new_layer(kind, inputs if sums_bias is None else [*inputs, sums_bias], replaced, layer, **keywords)
    if fused and (output or not fused.is_users):  # ONNX's own node always requantises
        fused.outputs = (fused.outputs[0]._replace(shape=layer.outputs[0].shape),)
        network.replace(replaced[-1], fused)


def select_bytes(network: Network, layer: Layer) -> None:
    """A pool, a transpose or the like runs on bytes, if they are quantised again in the steps that they had."""
    if layer.kind != "QuantizeLinear" or not (output := _parameters(layer)) or not (output.scale > 0).all():
        return
    middle = network.producer(layer.inputs[0], reshaped=True)
    if (source := _dequantised(network, layer.inputs[0])) and source.has_steps_of(output):
        fused = network.new_layer("Identity", [source.data], [*source.layers, layer], layer)
    elif (
        middle
        and middle.is_plain
        and only_selects(middle.node)
        and middle.kind != "Pad"
        and network.only_reader(middle)
    ):
        inputs, replaced = list(middle.inputs), [middle, layer]
        for index, each in enumerate(middle.parts[0].inputs):
            if index == 0 or middle.kind in ("Concat", "Max", "Min"):  # any other input is an index or a size
                if not ((source := _dequantised(network, each)) and source.has_steps_of(output)):
                    return
                inputs[index] = source.data
                replaced += source.layers
        fused = replace(network.extend(middle, [layer]), inputs=tuple(inputs), parts=parts_of(*replaced))
    else:
        return
    if fused:
        network.replace(layer, fused)


def multiply_by_reciprocal(network: Network, layer: Layer) -> None:
    """A division takes a DSP several times as long. The product differs from it only at a tie, by one step.

    The model's own inputs keep the division, and so their exact result. A computed value has a doubtful last bit.
    """
    if layer.kind == "QuantizeLinear" and network.producer(layer.inputs[0], reshaped=True):
        x, _, zero = layer.inputs
        if (output := _parameters(layer)) and output.scale.dtype == np.float32 and (output.scale > 1e-30).all():
            inputs, keywords = (x, np.asarray(1 / output.scale), zero), layer.keywords | {"multiplies": True}
            network.replace(layer, replace(layer, inputs=inputs, keywords=keywords))


def _parameters(layer: Layer) -> Quantised | None:
    """Of a QuantizeLinear or a DequantizeLinear, if it is of the kind that integer kernels take."""
    _, node, inputs, outputs = layer.parts[0]
    data, scale, zero = with_zero_points(node.kind, inputs, outputs)
    if not layer.is_plain or isinstance(scale, Value) or isinstance(zero, Value) or data.shape is None:
        return None
    if zero.dtype not in (np.int8, np.uint8) or node.attributes.get("block_size") or scale.dtype.kind != "f":
        return None
    if scale.size == 1:
        return Quantised(data, scale.reshape(()), zero.reshape(()), None, (layer,)) if zero.size == 1 else None
    axis = node.attributes.get("axis", 1)
    return Quantised(data, scale, zero, axis if axis < 0 else axis - len(data.shape), (layer,))


def _dequantised(network: Network, operand: Operand) -> Quantised | None:
    """The bytes that an operand is made from."""
    if not isinstance(operand, Value):
        found = _parameters(network.dequantised[id(operand)]) if id(operand) in network.dequantised else None
        return found and found._replace(layers=())
    layer = network.producer(operand, reshaped=True)
    if not (layer and layer.kind == "DequantizeLinear" and (found := _parameters(layer))):
        return None
    if not isinstance(found.data, Value) or (found.axis is not None and found.data.shape != operand.shape):
        return None
    return found._replace(data=found.data._replace(shape=operand.shape))


def _as_sums(bias: NDArray[Any], filters: int) -> NDArray[Any] | None:
    """A bias that is counted in the units of the sums, as int32 for each filter. None if it is not of that form."""
    if math.prod(bias.shape[:-1]) > 1 or not (np.abs(bias) <= _MOST_BIAS).all():
        return None
    limits = np.iinfo(np.int32)
    return np.broadcast_to(np.rint(bias).clip(limits.min, limits.max).ravel(), filters).astype(np.int32)


def _requantising(network: Network, layer: Layer) -> tuple[list[Layer], Quantised | None, tuple[int, int] | None]:
    """The QuantizeLinear after a product, with any Relu or Clip before it; its parameters; and the bounds in steps."""
    followers, bounds = [], None
    reader = network.only_reader(layer)
    effect = effect_of(reader) if reader and "activations" not in network.switched_off else None
    if reader and effect and effect.bounds and effect.scale is effect.shift is None:
        followers, bounds, reader = [reader], effect.bounds, network.only_reader(reader)
    output = _parameters(reader) if reader and reader.kind == "QuantizeLinear" else None
    if not (reader and output) or output.axis is not None or not output.scale > 0:
        return [], None, None
    steps = bounds and tuple(np.rint(np.array(bounds, np.float32) / output.scale).clip(-256, 256).astype(int).tolist())
    return [*followers, reader], output, steps
