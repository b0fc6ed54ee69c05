"""Finds an expression among the layers. A pattern is written as the expression is:

- a tuple is a node: its kind, and then a pattern for each of its first inputs. Add and Mul match either way round;
- a name matches any operand, and the same operand wherever it stands again;
- a number matches a constant of one element with that value;
- a list matches any one of its members, and the earlier ones first.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from emu.graph.layers import Layer
from emu.graph.network import Network
from emu.graph.nodes import Operand
from emu.operators.adapters import Value

Pattern = tuple[Any, ...] | list[Any] | str | float

_COMMUTATIVE = ("Add", "Mul")
_CLOSE = 1e-4
"""Exporters round constants such as the root of 2, and people type them with five digits."""


class Match(NamedTuple):
    operands: dict[str, Any]
    """By their names in the pattern."""
    layers: tuple[Layer, ...]
    """The one that gives the result comes first."""

    def of_kind(self, kind: str) -> list[Layer]:
        return [layer for layer in self.layers if layer.kind == kind]

    @property
    def earliest(self) -> Layer:
        return min(self.layers, key=lambda layer: layer.position)


def matches(network: Network, root: Layer, pattern: Pattern) -> Iterator[Match]:
    """Each way in which the pattern gives the root's float result, with nothing else reading a value within it."""
    if len(root.outputs) == 1 and np.dtype(root.outputs[0].dtype).kind == "f":
        for match in _match(network, root.outputs[0], pattern, Match({}, ())):
            if all(network.is_read_only_by(layer, match.layers) for layer in match.layers[1:]):
                yield match


def number(operand: Operand) -> float | None:
    """The value of a constant that has one element."""
    return float(operand.item()) if isinstance(operand, np.ndarray) and operand.size == 1 else None


def _match(network: Network, operand: Any, pattern: Pattern, so_far: Match) -> Iterator[Match]:
    if isinstance(pattern, list):
        for alternative in pattern:
            yield from _match(network, operand, alternative, so_far)
    elif isinstance(pattern, str):
        bound = so_far.operands.get(pattern, operand)
        if bound is operand or (isinstance(bound, Value) and isinstance(operand, Value) and bound == operand):
            yield Match(so_far.operands | {pattern: operand}, so_far.layers)
    elif isinstance(pattern, tuple):
        kind, *patterns = pattern
        if (layer := network.producer(operand)) and layer.is_plain and layer.kind == kind:
            inputs = layer.parts[0].inputs
            extended = so_far if layer in so_far.layers else Match(so_far.operands, (*so_far.layers, layer))
            for order in (inputs, inputs[::-1]) if kind in _COMMUTATIVE else (inputs,):
                yield from _match_all(network, order, patterns, extended)
    elif (value := number(operand)) is not None:
        closeness = max(_CLOSE, float(np.finfo(operand.dtype).eps)) if operand.dtype.kind == "f" else 0
        if math.isclose(value, pattern, rel_tol=closeness):
            yield so_far


def _match_all(network: Network, operands: Sequence[Any], patterns: list[Pattern], so_far: Match) -> Iterator[Match]:
    if not patterns:
        yield so_far
    elif operands:
        for match in _match(network, operands[0], patterns[0], so_far):
            yield from _match_all(network, operands[1:], patterns[1:], match)
