"""What an operator declares in `onnx=` to serve a model's nodes. Nothing here imports onnx."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.errors import Unsupported


class Value(NamedTuple):
    """A tensor whose elements are known only once the model runs. What cannot be inferred of it is None."""

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | None, ...] | None


class Effect(NamedTuple):
    """All that a node does to its one varying input: `clip(x * scale + shift, *bounds)`."""

    scale: Any = None
    shift: Any = None
    bounds: tuple[float, float] | None = None


Rewritten = tuple[tuple[Any, ...], dict[str, Any]]
"""A node's new inputs, and those of its attributes that change."""


@dataclass(frozen=True)
class Adapter:
    """An adapter with what can be done before the model runs. A plain function is one with `run` alone.

    All four take the node's inputs in order and then the attributes that they name. The last three get an array for
    a constant input and a `Value` for any other, and give None where they can do nothing.
    """

    run: Callable[..., Any]
    """Takes the job first, and gives the node's outputs. It may also name `operator`, `opset` and `outputs`."""
    prepare: Callable[..., Rewritten | None] | None = None
    """Does once, on the host, the work that depends only on constants."""
    effect: Callable[..., Effect | None] | None = None
    """Lets the node be folded into the one before it."""
    absorb: Callable[..., Rewritten | None] | None = None
    """Takes the next node's effect first, and makes this node do that too."""
    activations: tuple[str, ...] = ()
    """What `run` takes as its `activation`, beside what `absorb` gives it: names such as gelu and silu."""


class StandInJob:
    """Takes a job's place to learn what an adapter would do. It is told of calls, and runs no kernel."""

    def call(self, operator: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        raise NotImplementedError

    def map_elements(
        self, function: Callable[..., Any], inputs: Any, out: NDArray[Any], parameters: dict[str, Any]
    ) -> NDArray[Any]:
        raise Unsupported("It runs only on the chip.")

    def __getattr__(self, name: str) -> Any:
        raise Unsupported("It runs only on the chip.")


def are_constant(*inputs: Any) -> bool:
    """One that is left out is constant too."""
    return not any(isinstance(each, Value) for each in inputs)


def by_position(job: Any, *inputs: NDArray[Any], operator: Any) -> Any:
    """The adapter of a node that has no attributes."""
    return operator(job, *inputs)
