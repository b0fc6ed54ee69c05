"""Seeded inputs, for a command that is given none."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from emu.errors import EmuError
from emu.limits import MAX_RANK
from emu.operators.calling import arrays_in, call_naming
from emu.runtime.memory import require_tensor_limit, tensor_bytes
from emu.values import dtypes

Shape = tuple[int, ...]
_PLACEHOLDER = 4


class Declared(Protocol):
    name: str
    inputs: Sequence[str]
    lists: Sequence[str]
    example_parameters: Mapping[str, Any]
    parameters: dict[str, inspect.Parameter]

    @property
    def example(self) -> Callable[..., Any]: ...


def example_parameters(operator: Declared) -> dict[str, Any]:
    """A value for each parameter that has no default: the declared one, or else a small number."""
    required = {name: _PLACEHOLDER for name, each in operator.parameters.items() if each.default is each.empty}
    return required | dict(operator.example_parameters)


def normal_example(
    rng: np.random.Generator, count: int, shape: Shape = (1 << 18,), density: float = 1.0, dtype: Any = "fp32"
) -> list[NDArray[Any]]:
    """Standard normal values for each input, of which the share `density` is kept and the rest zeroed."""
    arrays = [_thinned(rng, np.asarray(rng.standard_normal(shape, np.float32)), density) for _ in range(count)]
    return [array.astype(dtypes.parse(dtype or "fp32"), copy=False) for array in arrays]


def _thinned(rng: np.random.Generator, array: NDArray[Any], density: float) -> NDArray[Any]:
    if density < 1:
        array[rng.random(array.shape, np.float32) >= density] = 0
    return array


def seeded(rng: np.random.Generator, shape: Shape, dtype: Any = None, density: float = 1.0) -> NDArray[Any]:
    """Floats are standard normal, in both parts if complex. Integers lie within 100 of zero."""
    dtype = dtypes.parse(dtype or "fp32")
    require_tensor_limit(tensor_bytes(shape, dtype, "The input"), "The input")
    if dtype.kind in "biu":
        values = rng.integers(-100 * (dtype.kind == "i"), 2 if dtype.kind == "b" else 101, shape, dtype)
    elif dtype.kind == "c":
        values = rng.standard_normal(2 * math.prod(shape), np.float32).view(np.complex64).reshape(shape)
    else:
        values = rng.standard_normal(shape, np.float32)
    return _thinned(rng, np.asarray(values).astype(dtype, copy=False), density)


def make_inputs(
    operator: Declared, shape: Any, density: float | None, seed: int, parameters: dict[str, Any]
) -> dict[str, Any]:
    if density is not None and not 0 <= density <= 1:
        raise EmuError(f"density is {density}. Use a share from 0 to 1, as in 0.05.")
    if seed < 0:
        raise EmuError(f"seed is {seed}. Use 0 or more.")
    own: dict[Any, Any] = dict(shape) if isinstance(shape, Mapping) else {None: shape}
    shape = own.pop(None, None)
    if unknown := own.keys() - set(operator.inputs):
        raise EmuError(f"{operator.name} has no input {min(unknown)}. It has {', '.join(operator.inputs) or 'none'}.")
    if shape is None and own:
        shape = own.get(operator.inputs[0])
    if shape is not None and (len(shape) > MAX_RANK or math.prod(filter(None, shape)) > 2**20):
        samples(operator, shape, parameters)
    rng = np.random.default_rng(seed)
    made = _example(operator, rng, shape, density, parameters)

    def filled(name: str, value: Any) -> Any:
        if name in operator.lists and isinstance(value, list):
            return [filled(name, member) for member in value]
        wanted = own.get(name, value if type(value) is tuple else None)
        if wanted is None or getattr(value, "shape", None) == wanted:
            return value
        if isinstance(value, np.ndarray) and value.size and value.dtype.kind not in "fc":  # they may be indices
            return np.asarray(rng.choice(value.reshape(-1), wanted))
        return seeded(
            rng, wanted, getattr(value, "dtype", parameters.get("dtype")), 1.0 if density is None else density
        )

    return {name: filled(name, made.get(name)) for name in operator.inputs if name in made or name in own}


def _example(
    operator: Declared, rng: np.random.Generator, shape: Shape | None, density: float | None, parameters: dict[str, Any]
) -> dict[str, Any]:
    defaults = {name: p.default for name, p in operator.parameters.items() if p.default is not p.empty}
    given = {name: value for name, value in (("shape", shape), ("density", density)) if value is not None}
    made = call_naming(operator.example, **defaults | parameters | given | {"rng": rng, "count": len(operator.inputs)})
    if isinstance(made, Mapping):
        return dict(made)
    return dict(zip(operator.inputs, [made] if isinstance(made, np.ndarray) else made, strict=False))


def samples(operator: Declared, shape: Shape, parameters: dict[str, Any]) -> dict[str, Any]:
    """The inputs with one element, which show whether inputs of `shape` would pass emu's limits."""
    found = make_inputs(operator, (1,) * min(len(shape), MAX_RANK), None, 0, parameters)
    for array in arrays_in(tuple(found.values())):
        require_tensor_limit(tensor_bytes(shape, array.dtype, "The input"), "The input")
    return found


def integers_among_floats(operator: Declared, parameters: dict[str, Any]) -> list[str]:
    """The inputs that an example makes of integers or bools, though it makes others of floats."""
    if operator.example is normal_example:
        return []
    try:
        made = _example(operator, np.random.default_rng(0), None, None, parameters | {"dtype": "fp32"})
    except (TypeError, ValueError):  # it needs a shape, and so shows nothing
        return []
    kinds = {name: value.dtype.kind for name, value in made.items() if isinstance(value, np.ndarray)}
    return [name for name, kind in kinds.items() if kind in "biu" and set(kinds.values()) & set("fc")]
