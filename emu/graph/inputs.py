"""A model's inputs: checked against what it declares, or seeded."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.errors import EmuError
from emu.graph.loading import Graph
from emu.graph.refusals import Refusal
from emu.operators.examples import seeded
from emu.values import dtypes
from emu.values.untyped import Untyped, as_array

Shape = tuple[int, ...]


def required(graph: Graph) -> list[str]:
    return [name for name in graph.inputs if name not in graph.constants]


def accept(graph: Graph, given: Mapping[str, Any]) -> tuple[dict[str, NDArray[Any]], list[Refusal]]:
    """Those that are sound, in the model's dtypes, and what is wrong with the others. An error stands for itself."""
    arrays, refusals = {}, []
    for name in dict.fromkeys((*required(graph), *given)):
        try:
            if name not in graph.inputs:
                raise EmuError(f"The model has no such input. It has {', '.join(required(graph)) or 'none'}.")
            if graph.inputs[name].dtype is None:
                raise EmuError("It is no tensor. Sequences, maps and optional values cannot go to the chip.")
            if name not in given:
                raise EmuError(f"It is missing. Give it as {_described(graph, name)}.")
            if isinstance(given[name], EmuError):
                raise given[name]
            arrays[name] = _checked(graph, name, as_array(given[name], "It"))
        except EmuError as error:
            refusals.append(Refusal.of("input", str(name), error))
    return arrays, refusals


def _checked(graph: Graph, name: str, array: NDArray[Any]) -> NDArray[Any]:
    _, dtype, shape = graph.inputs[name]
    assert dtype is not None
    if shape is not None and (
        len(shape) != array.ndim or any(n not in (None, own) for n, own in zip(shape, array.shape, strict=True))
    ):
        raise EmuError(f"Its shape is {array.shape}. Give it as {_described(graph, name)}.")
    own = dtypes.parse(array.dtype)
    if own != dtype and not (isinstance(array, Untyped) or (own.kind in "iu" and dtype.kind in "iu")):
        raise EmuError(
            f"It is {dtypes.name_of(own)}, and the model takes {dtypes.name_of(dtype)}. "
            "Convert it with astype (--input-dtype)."
        )
    return dtypes.convert(array, dtype, "it")


def _described(graph: Graph, name: str) -> str:
    _, dtype, shape = graph.inputs[name]
    extents = (dim or "?" if n is None else str(n) for n, dim in zip(shape or (), graph.dimensions[name], strict=True))
    return dtypes.name_of(np.dtype(dtype)) + ("" if shape is None else f" of the shape ({', '.join(extents)})")


def shape_of(graph: Graph, name: str, shapes: Mapping[str | None, Shape]) -> Shape | None:
    """`shapes` has an input's by its name, a dynamic dimension by its name, and under None the other inputs'.

    An input's shape also sets the dimensions that it shares with others.
    """
    if name in shapes or None in shapes:
        return shapes.get(name, shapes.get(None))
    pairs = (
        pair for key, shape in shapes.items() for pair in zip(graph.dimensions.get(key, [key]), shape, strict=False)
    )
    known = {dim: extent for dim, extent in pairs if dim}
    if (declared := graph.inputs[name].shape) is None:
        return None
    found: Any = tuple(
        known.get(dim) if n is None else n for n, dim in zip(declared, graph.dimensions[name], strict=True)
    )
    return None if None in found else found


def seeded_inputs(graph: Graph, shapes: Mapping[str | None, Shape], seed: int, density: float = 1.0) -> dict[str, Any]:
    """Integers are 0 or 1, which suits indices and masks alike. An input of unknown shape is an error for `accept`."""
    rng, found = np.random.default_rng(seed), {}
    for name in required(graph):
        dtype, shape = np.dtype(graph.inputs[name].dtype), shape_of(graph, name, shapes)
        unset = f"It has a dynamic dimension that is not set: it is {_described(graph, name)}."
        if shape is None:
            named = next(filter(None, graph.dimensions[name]), "")
            by_dimension = f"--shape {named}=N for that dimension, " if named.isidentifier() else ""
            found[name] = EmuError(f"{unset} Give {by_dimension}--shape {name}=SHAPE, or the input itself.")
        else:
            found[name] = seeded(rng, shape, dtype if dtype.kind in "fc" else bool, density).astype(dtype)  # type: ignore[assignment]
    return found
