"""What a Conv, Gemm or MatMul takes in of its neighbours: `activation(product * scale + shift + residual)`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from emu.graph.layers import Layer, parts_of
from emu.graph.network import Network
from emu.graph.passes.layouts import last_two_swapped, layout_of
from emu.operators.adapters import Effect, Value

_ACTIVATIONS = {"Gelu": "gelu", "emu.Silu": "silu", "HardSwish": "hard_swish", "Sigmoid": "sigmoid", "Tanh": "tanh"}
"""Beside Relu and Clip, which state their bounds as an effect."""
_RESIDUAL_INPUT = 3


def effect_of(layer: Layer) -> Effect | None:
    """All that the layer does to its one varying input, if that is a scale, a shift or bounds."""
    if layer.handler and len(layer.varying) == len(layer.outputs) == 1:
        return layer.ask(layer.handler.adapter.effect)
    return None


def is_activation(layer: Layer) -> bool:
    return layer.kind in _ACTIVATIONS or bool((effect := effect_of(layer)) and effect.bounds)


def scale_and_shift(network: Network, layer: Layer) -> None:
    """A BatchNormalization, or a Mul or Add of a constant for each filter, goes into the weights and the bias."""
    leader = _leader(network, layer, layer.varying[0]) if len(layer.varying) == 1 else None
    if leader and (effect := effect_of(layer)) and not effect.bounds:
        _absorb(network, leader, layer, effect)


def residual(network: Network, layer: Layer) -> None:
    if layer.kind not in ("Add", "Sum") or not layer.is_plain or not len(layer.inputs) == len(layer.varying) == 2:
        return
    choices = []
    for own, other in (layer.varying, layer.varying[::-1]):
        leader = _leader(network, layer, own, reshaped=True)
        if leader and other.shape == own.shape and _takes_residual(leader):
            choices.append((leader, other))
    if choices:
        leader, other = max(choices, key=lambda choice: choice[0].position)
        absent = [None] * (_RESIDUAL_INPUT - len(leader.inputs))
        inputs = *leader.inputs, *absent, other._replace(shape=leader.outputs[0].shape)
        network.replace(layer, network.extend(leader, [layer], inputs=inputs))


def activation(network: Network, layer: Layer) -> None:
    leader = _leader(network, layer, layer.varying[0], reshaped=True) if len(layer.varying) == 1 else None
    if not (leader and leader.handler):
        return
    if (effect := effect_of(layer)) and effect.bounds:
        is_per_filter = effect.scale is not None or effect.shift is not None
        if not is_per_filter or leader.outputs[0].shape == layer.outputs[0].shape:
            _absorb(network, leader, layer, effect)
    elif layer.kind in _ACTIVATIONS and not layer.is_users and not leader.keywords.get("activation"):
        name = "gelu_tanh" if layer.keywords.get("approximate") == "tanh" else _ACTIVATIONS[layer.kind]
        if name in leader.handler.adapter.activations:
            network.replace(layer, network.extend(leader, [layer], keywords=leader.keywords | {"activation": name}))


def transposed_operand(network: Network, layer: Layer) -> None:
    """A product reads a factor whose last two axes are swapped as it lies."""
    if layer.kind not in ("Gemm", "MatMul") or not layer.handler:
        return
    inputs, keywords = list(layer.inputs), layer.keywords.copy()
    transposes: list[Layer] = []
    for index, flag in enumerate(("transA", "transB")):
        factor: Any = inputs[index]
        if network.producer(factor, reshaped=True) and len(factor.shape) > 1 and layer.handler.names(flag):
            layout = layout_of(network, factor)
            if layout.layers and (stored := layout.as_stored(*last_two_swapped(layout.view.ndim))):
                inputs[index], keywords[flag] = stored, int(not keywords.get(flag))
                transposes += layout.layers
    if transposes:
        fused = replace(layer, inputs=tuple(inputs), keywords=keywords, parts=parts_of(layer, *transposes))
        network.replace(layer, fused)


def _leader(network: Network, layer: Layer, value: Value, reshaped: bool = False) -> Layer | None:
    """The layer that gives `value` to this one alone, if this one keeps the value's shape and its float dtype."""
    leader = network.producer(value, reshaped)
    if not leader or network.only_reader(leader) is not layer or len(layer.outputs) != 1:
        return None
    return leader if layer.outputs[0][1:] == value[1:] and np.dtype(value.dtype).kind == "f" else None


def _takes_residual(leader: Layer) -> bool:
    handler = leader.handler
    if not (handler and handler.operator) or len(leader.inputs) > _RESIDUAL_INPUT or leader.keywords.get("activation"):
        return False
    return (handler.input_names or ())[_RESIDUAL_INPUT:][:1] == ("residual",) and "residual" in handler.operator.inputs


def _absorb(network: Network, leader: Layer, layer: Layer, effect: Effect) -> None:
    fused = network.extend(leader, [layer])
    if leader.handler and fused.rewrite(network.storage, leader.handler.adapter.absorb, effect):
        network.replace(layer, fused)
