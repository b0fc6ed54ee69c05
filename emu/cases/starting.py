"""A suite to start from, for an operator that ships none: its own example, on paths that every tiled kernel has."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from emu.chips import shipped_chips
from emu.errors import EmuError
from emu.operators.calling import arrays_in
from emu.operators.declare import Operator
from emu.operators.examples import example_parameters
from emu.operators.hooks import Case, Suite, new_case
from emu.operators.inputs import dtypes_of
from emu.runtime.report import plain
from emu.values import dtypes


def starting_suite(operator: Operator) -> Suite:
    parameters = example_parameters(operator)
    try:
        usual = _case(operator, None, parameters, use="the operator's example")
    except (EmuError, TypeError, ValueError) as error:
        raise EmuError(
            f"{operator.name}'s example does not run ({error}). Give it example_parameters=, or write a case yourself."
        ) from None
    outputs = [{"name": name} for name in usual["tensors"]["outputs"]]
    shapes = _linked(operator, usual, parameters)
    shapes |= {name: {"constraints": "ValueDepend"} for name in operator.inputs if name in usual["params"]}
    inputs = []
    for name in operator.inputs:
        entry: dict[str, Any] = {"name": name, "param_type": "REQUIRED" if operator.needs(name) else "OPTIONAL"}
        if name in operator.lists:
            entry["param_type"] = "DYNAMIC"
        if name in shapes:
            entry["shape"] = shapes[name]
        inputs.append(entry)
    cases = []
    for shape, changes, fields in _paths(operator, usual):
        with contextlib.suppress(EmuError, ValueError, IndexError):  # the operator does not take that one
            cases.append(_case(operator, shape, parameters | changes, **fields))
    return Suite({"inputs": inputs, "outputs": outputs}, cases or [usual], [usual])


def _linked(operator: Operator, usual: Case, parameters: dict[str, Any]) -> dict[str, dict[str, str]]:
    """Finds the inputs that follow the first one's shape, by asking for an example whose extents all differ."""
    tensors = usual["tensors"]["inputs"]
    if len(tensors) < 2 or operator.lists:
        return {}
    first, *others = tensors
    try:
        made = operator.make_inputs(tuple(range(2, 2 + max(len(tensors[first]["shape"]), 2))), **parameters)
    except (EmuError, ValueError, IndexError):
        return {}
    return {name: {"sync_with": first} for name in others if made[name].shape == made[first].shape}


def _paths(operator: Operator, usual: Case) -> Iterator[tuple[Any, dict[str, Any], dict[str, Any]]]:
    """Yields for each path case its input shape, its changes to the parameters, and its further `params`."""
    first = next(iter(usual["tensors"]["inputs"].values()), None)
    extents = (first[0] if isinstance(first, list) else first)["shape"] if first else []
    most = round(4096 ** (1 / max(len(extents), 1)))
    small = tuple(min(extent, 1 << most.bit_length() - 1) for extent in extents) if first else None
    yield small, {}, {"_group": "default"}
    yield small and tuple(extent + 3 for extent in small), {}, {"_group": "ragged", "tiling": {"tile_bytes": 256}}
    yield small and (1,) * len(small), {}, {"_group": "one_element"}
    yield small, {}, {"_group": "one_buffer", "tiling": {"tile_bytes": 1024, "buffers": 1}}
    yield small, {}, {"_group": "cyclic", "tiling": {"tile_bytes": 1024, "schedule": "cyclic"}, "core_mask": 0b1010}
    yield small, {}, {"_group": "private", "memory": "private"}
    for algorithm in operator.algorithms:
        yield small, {}, {"_group": "algorithm", "tiling": {"algorithm": algorithm}}
    for name, values in operator.knobs.items():
        yield from ((small, {name: value}, {"_group": "knob"}) for value in (values[0], values[-1]))
    names = (name for chip in shipped_chips() for name in dtypes_of(chip, operator.kinds)) if operator.kinds else ()
    yield from ((small, {"dtype": name}, {"_group": "dtype"}) for name in dict.fromkeys(names))


def _case(operator: Operator, shape: Any, parameters: dict[str, Any], **fields: Any) -> Case:
    """Index inputs are written out, since drawn values would be out of range."""
    inputs = operator.make_inputs(shape, **parameters)
    chip = next((c for c in shipped_chips() if parameters.get("dtype", "fp32") in c.dtypes), shipped_chips()[0])
    results = arrays_in(operator.expected(chip, **inputs, **parameters))

    def entry(value: Any) -> Any:
        return list(map(entry, value)) if isinstance(value, list) else (value.shape, dtypes.parse(value.dtype).name)

    stated = {name: value for name, value in parameters.items() if name in operator.parameters}
    indices = (name for name in operator.index_inputs(parameters) if name in inputs)  # one may be optional
    stated |= {name: inputs[name].tolist() for name in indices if inputs[name].dtype.kind in "iu"}
    outputs = {"output" if len(results) == 1 else f"output_{index}": entry(each) for index, each in enumerate(results)}
    return new_case({name: entry(value) for name, value in inputs.items()}, outputs, plain(stated) | fields)
