"""softmax(q @ k.T * scale + mask) @ v becomes one layer, which keeps the scores in L2."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from emu.graph.layers import Layer, parts_of
from emu.graph.network import Network
from emu.graph.nodes import is_static
from emu.graph.passes.layouts import Layout, layout_of, permutation
from emu.graph.passes.patterns import Match, matches, number
from emu.operators.adapters import Adapter, Value

_SCORES = ("MatMul", "q", "k")
_SCALED = [("Mul", _SCORES, "factor"), ("Div", _SCORES, "divisor"), _SCORES]
_WEIGHTS = ("Softmax", [("Add", _SCALED, "mask"), _SCALED])
_ATTENTION = ("MatMul", [("Where", ("IsNaN", _WEIGHTS), 0, _WEIGHTS), _WEIGHTS], "v")
"""PyTorch puts zeros in a row that is masked as a whole, and so does the kernel."""
_HEADS_INSIDE = (0, 2, 1, 3)
"""From (batch, head, token, feature) to the order in which a projection leaves them."""


def attention(network: Network, layer: Layer) -> None:
    match = next((each for each in matches(network, layer, _ATTENTION) if _is_attention(each)), None)
    if match is None:
        return
    q, k, v = (layout_of(network, match.operands[name], through_factors=name != "v") for name in "qkv")
    k = k._replace(view=k.view.swapaxes(-1, -2))
    factor, divisor = (number(match.operands.get(name, np.ones(()))) for name in ("factor", "divisor"))
    if factor is None or not divisor:
        return
    scale = q.factor * k.factor * factor / divisor
    mask = match.operands.get("mask")
    masks = [] if mask is None or (isinstance(mask, np.ndarray) and not mask.any()) else [mask]
    if not _fuse_with_heads(network, match, (q, k, v), masks, scale):
        _fuse(network, match, (q, k, v), masks, scale)


def projections(network: Network, layer: Layer) -> None:
    """The products that make q, k and v of one tensor run as one batch, so each hides the first loads of the next."""
    if layer.kind != "emu.Attention":
        return
    found = (network.producer(each, reshaped=True) for each in layer.inputs[:3])
    products = [each for each in dict.fromkeys(found) if each and _is_projection(each)]
    products = [each for each in products if _form(each) == _form(products[-1])]
    if len(products) < 2:
        return
    first = min(products, key=lambda each: each.position)
    x: Any = first.inputs[0]
    weights, *bias = (np.stack(each) for each in zip(*map(_constants, products), strict=True))
    rows, handler = math.prod(x.shape[:-1]), first.handler
    assert handler

    def unstacked(*args: Any, **keywords: Any) -> tuple[Any, ...]:
        return tuple(handler.adapter.run(*args, **keywords))

    batch = replace(
        first,
        inputs=(x._replace(shape=(rows, x.shape[-1])), weights, *(each.reshape(len(each), 1, -1) for each in bias)),
        outputs=tuple(each.outputs[0]._replace(shape=(rows, weights.shape[-1])) for each in products),
        parts=parts_of(*products),
        handler=handler._replace(adapter=Adapter(unstacked)),
    )
    network.merge(products, batch)


def _is_projection(layer: Layer) -> bool:
    """True for the library's product with a constant matrix, and at most a constant bias for each column."""
    if layer.kind not in ("Gemm", "MatMul") or layer.is_users or any(map(layer.keywords.get, ("transA", "transB"))):
        return False
    x = layer.inputs[0]
    if not isinstance(x, Value) or len(layer.varying) > 1 or not is_static(x):
        return False
    weights, *bias = _constants(layer)
    return weights.ndim == 2 and all(each.shape in (weights.shape[1:], (1, weights.shape[1])) for each in bias)


def _constants(projection: Layer) -> list[Any]:
    """Its weights, and its bias if it has one."""
    return [each for each in projection.inputs[1:] if each is not None]


def _form(projection: Layer) -> Any:
    """All that two projections must share to be one batch."""
    return projection.inputs[0], [each.shape for each in _constants(projection)], projection.keywords


def _is_attention(match: Match) -> bool:
    q, k, v = operands = [match.operands[name] for name in "qkv"]
    if not all(isinstance(x, Value) and is_static(x) for x in operands):
        return False
    if any(len(x.shape) < 2 or 0 in x.shape for x in operands):
        return False
    softmax, *others = match.of_kind("Softmax")
    scores = (*q.shape[:-1], k.shape[-1])
    is_last_axis = softmax.keywords["axis"] % len(scores) == len(scores) - 1
    is_batched_alike = q.shape[:-2] == k.shape[:-2] == v.shape[:-2]
    return not others and is_last_axis and is_batched_alike and softmax.outputs[0].shape == scores


def _fuse_with_heads(
    network: Network, match: Match, layouts: tuple[Layout, ...], masks: list[Any], scale: float
) -> bool:
    """Where the heads are split off by a transpose and joined by another, the kernel does without both."""
    root = match.layers[0]
    joining: Any = network.only_reader(root)
    if not (joining and joining.is_plain and joining.kind == "Transpose" and layouts[0].view.ndim == 4):
        return False
    batch, heads, tokens, features = (*layouts[0].view.shape[:3], layouts[2].view.shape[3])
    result = np.empty((batch, tokens, heads, features), np.int8).transpose(_HEADS_INSIDE)
    read = result.reshape(joining.varying[0].shape)
    if not (np.may_share_memory(read, result) and read.transpose(permutation(joining)).flags.c_contiguous):
        return False
    stored: list[Any] = [layout.as_stored(*_HEADS_INSIDE) for layout in layouts]
    if None in stored:
        return False
    inputs = [x._replace(shape=(*x.shape[:2], math.prod(x.shape[2:]))) for x in stored]
    replaced = [*match.layers, joining, *(each for layout in layouts for each in layout.layers)]
    fused = network.new_layer("emu.Attention", inputs + masks, replaced, _named_after(match), scale=scale, heads=heads)
    if fused:
        fused.outputs = (fused.outputs[0]._replace(shape=(batch, tokens, heads * features)),)
        network.replace(joining, fused)
    return bool(fused)


def _fuse(network: Network, match: Match, layouts: tuple[Layout, ...], masks: list[Any], scale: float) -> None:
    """An operand that does not lie as the kernel reads it gets one transpose in place of those that it had."""
    inputs, transposes, replaced = [], [], list(match.layers)
    for layout in layouts:
        if stored := layout.as_stored(*range(layout.view.ndim)):
            inputs.append(stored)
            replaced += layout.layers
        elif transpose := _one_transpose(network, layout):
            inputs.append(transpose.outputs[0])
            transposes.append(transpose)
        else:
            return
    if fused := network.new_layer("emu.Attention", inputs + masks, replaced, _named_after(match), scale=scale):
        for transpose in transposes:
            network.add(transpose)
        network.replace(match.layers[0], fused)


def _one_transpose(network: Network, layout: Layout) -> Layer | None:
    if not (first := next((layer for layer in layout.layers if layer.kind == "Transpose"), None)):
        return None
    order = np.argsort([-stride for stride in layout.view.strides], kind="stable")
    source, perm = layout.as_stored(*order), tuple(np.argsort(order).tolist())
    if transpose := source and network.new_layer("Transpose", [source], layout.layers, first, perm=perm):
        output = transpose.outputs[0]
        transpose.outputs = (Value(f"{output.name}/rows", output.dtype, layout.view.shape),)
    return transpose


def _named_after(match: Match) -> Layer:
    return match.of_kind("Softmax")[0]
