"""GELU, SiLU and layer norm, which exporters spell out in several nodes, each become one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from emu.graph.layers import Layer
from emu.graph.network import Network
from emu.graph.nodes import is_static
from emu.graph.passes.patterns import Match, Pattern, matches, number


def _product(a: Pattern, b: Pattern, c: Pattern) -> list[Pattern]:
    return [("Mul", ("Mul", a, b), c), ("Mul", ("Mul", a, c), b), ("Mul", ("Mul", b, c), a)]


_ERF = ("Erf", [("Div", "x", math.sqrt(2)), ("Mul", "x", math.sqrt(0.5))])
_CUBIC_TERM = [("Mul", ("Pow", "x", 3), 0.044715), *_product(("Mul", "x", "x"), "x", 0.044715)]
_TANH = ("Tanh", ("Mul", ("Add", "x", _CUBIC_TERM), math.sqrt(2 / math.pi)))
_GELU = {"none": _product("x", 0.5, ("Add", _ERF, 1)), "tanh": _product("x", 0.5, ("Add", _TANH, 1))}
_SILU = ("Mul", "x", ("Sigmoid", "x"))

_CENTRED = ("Sub", "x", ("ReduceMean", "x"))
_DEVIATION = ("Sqrt", ("Add", ("ReduceMean", [("Pow", _CENTRED, 2), ("Mul", _CENTRED, _CENTRED)]), "epsilon"))
_NORMAL = [("Div", _CENTRED, _DEVIATION), ("Mul", _CENTRED, ("Reciprocal", _DEVIATION))]
_LAYER_NORM = [("Add", ("Mul", _NORMAL, "scale"), "bias"), ("Mul", _NORMAL, "scale"), _NORMAL]


def gelu(network: Network, layer: Layer) -> None:
    for approximate, pattern in _GELU.items():
        for match in matches(network, layer, pattern):
            if _replace(network, match, "Gelu", approximate=approximate):
                return


def silu(network: Network, layer: Layer) -> None:
    if match := next(matches(network, layer, _SILU), None):
        _replace(network, match, "emu.Silu")


def layer_norm(network: Network, layer: Layer) -> None:
    for match in matches(network, layer, _LAYER_NORM):
        x, epsilon = match.operands["x"], number(match.operands["epsilon"])
        axes = {_first_reduced_axis(x, mean) for mean in match.of_kind("ReduceMean")}
        if epsilon is None or x.shape != layer.outputs[0].shape or len(axes) != 1 or (axis := axes.pop()) is None:
            continue
        given = [match.operands[name] for name in ("scale", "bias") if name in match.operands] or [np.ones((), x.dtype)]
        if all(isinstance(each, np.ndarray) and math.prod(each.shape[: axis - len(x.shape)]) == 1 for each in given):
            row = x.shape[axis:]
            vectors = [each if each.shape == row else _along_row(each, row) for each in given]
            if _replace(network, match, "LayerNormalization", vectors, axis=axis, epsilon=epsilon):
                return


def _along_row(constant: Any, row: tuple[int, ...]) -> Any:
    return np.broadcast_to(constant.reshape(constant.shape[-len(row) :]), row).copy()


def _first_reduced_axis(x: Any, mean: Layer) -> int | None:
    """None unless the mean is over all of x's axes from that one on, and keeps them."""
    shape, reduced = x.shape, mean.outputs[0].shape
    if not is_static(x):
        return None
    axes = range(len(shape) - 1, -1, -1)
    return next((axis for axis in axes if reduced == shape[:axis] + (1,) * (len(shape) - axis)), None)


def _replace(network: Network, match: Match, kind: str, constants: Sequence[Any] = (), **attributes: Any) -> bool:
    root, x = match.layers[0], match.operands["x"]
    if x.shape != root.outputs[0].shape:  # a constant has broadcast it
        return False
    if fused := network.new_layer(kind, [x, *constants], match.layers, match.earliest, **attributes):
        network.replace(root, fused)
    return bool(fused)
