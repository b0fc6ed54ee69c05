"""Follows an operand back through transposes and reshapes, to see how it lies in the tensor that they start from."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.graph.layers import Layer
from emu.graph.network import Network
from emu.graph.passes.patterns import number
from emu.operators.adapters import Value


class Layout(NamedTuple):
    source: Value
    view: NDArray[Any]
    """The operand as a strided view of the source. Only its shape and its strides mean anything."""
    layers: tuple[Layer, ...]
    """Those between the two, which nothing else reads."""
    factor: float = 1.0
    """By which they multiply the source."""

    def as_stored(self, *axes: int) -> Value | None:
        """The operand with its axes in that order, if that is how the source holds it."""
        view = self.view.transpose(axes)
        return self.source._replace(shape=view.shape) if view.flags.c_contiguous else None


def last_two_swapped(rank: int) -> tuple[int, ...]:
    return (*range(rank - 2), rank - 1, rank - 2)


def permutation(transpose: Layer) -> Any:
    """As `ndarray.transpose` takes it."""
    return transpose.node.attributes.get("perm")


def layout_of(network: Network, operand: Any, through_factors: bool = False) -> Layout:
    """The operand must be a `Value` of a known shape."""
    layer = network.producer(operand, reshaped=True)
    if layer and layer.is_plain and len(layer.varying) == 1 and network.only_reader(layer):
        factor = _factor(layer) if through_factors else None
        if layer.kind == "Transpose" or factor is not None:
            source, view, layers, inner_factor = layout_of(network, layer.varying[0], through_factors)
            view = view.transpose(permutation(layer)) if factor is None else view
            if np.may_share_memory(reshaped := view.reshape(operand.shape), view):
                return Layout(source, reshaped, (*layers, layer), inner_factor * (1 if factor is None else factor))
    return Layout(operand, np.empty(operand.shape, np.int8), ())


def _factor(layer: Layer) -> float | None:
    if layer.kind == "Mul":
        return next((value for value in map(number, layer.inputs) if value is not None), None)
    if layer.kind == "Div" and (divisor := number(layer.inputs[1])):
        return 1 / divisor
    return None
