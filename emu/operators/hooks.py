"""What an operator may tell the case pipeline. All of it is optional."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Case = dict[str, Any]
"""As its file holds it."""
Params = Mapping[str, Any]
Shapes = Mapping[str, Any]
"""By name: a shape, a list of shapes for a list of tensors, or None for an absent tensor."""


class Suite(NamedTuple):
    """What `emu cases init` writes. It numbers the cases, and puts the network cases in their group."""

    model: dict[str, Any]
    path: Sequence[Case]
    network: Sequence[Case] = ()


@dataclass(frozen=True)
class CaseHooks:
    output_shapes: Callable[[Shapes, Params], Shapes] | None = None
    """The shapes of the derived outputs, from those of the inputs."""
    outputs_vary: bool = False
    """Whether those shapes are only the largest that the values could give."""
    restated: Callable[[Shapes], Params] | None = None
    """The parameters that restate the inputs' shapes. Only those that a case has are changed."""
    normal: Mapping[str, Callable[[np.random.Generator, tuple[int, ...], np.dtype[Any], Params], NDArray[Any]]] = field(
        default_factory=dict
    )
    """For an input's name, what the label `normal` means: an array of the given shape and dtype."""
    parameters: Callable[[Case], Params] | None = None
    """The parameters of a case's call, where they differ from its `params` of the same names."""
    suite: Callable[[], Suite] | None = None
    """The operator's own cases."""


def new_case(inputs: Mapping[str, Any], outputs: Mapping[str, Any], params: Params) -> Case:
    """A case for a `Suite`. Each tensor is given as `(shape, dtype)`, a list of those, or None."""

    def entry(given: Any) -> Any:
        if isinstance(given, list):
            return [entry(member) for member in given]
        return given and {"shape": list(given[0]), "dtype": given[1]}

    sides = {"inputs": inputs, "outputs": outputs}
    tensors = {side: {name: entry(given) for name, given in named.items()} for side, named in sides.items()}
    return {"params": dict(params), "tensors": tensors}
