"""Element-wise layers that feed each other become one kernel, whose intermediate values stay in registers.

A layer is element-wise if all that its adapter does is to call `map_elements`. Those calls are traced, and the chain's
function of numbers calls their functions one after another.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.chips import Chip
from emu.errors import EmuError, Unsupported
from emu.graph.handlers import NodeHandler
from emu.graph.layers import Layer, parts_of
from emu.graph.network import Network
from emu.graph.nodes import is_static
from emu.graph.passes.products import effect_of, is_activation
from emu.operators.adapters import Adapter, StandInJob, Value
from emu.operators.calling import call_naming
from emu.operators.declare import Operator
from emu.operators.families import common
from emu.operators.families.elementwise import element_kernel
from emu.runtime.job import Job
from emu.runtime.kernel import Kernel
from emu.values import dtypes

CHAIN = "emu.Chain"
_CONVERSIONS = ("QuantizeLinear", "DequantizeLinear")
"""Even a chain of one of these gains, since its scale and its zero point become numbers in registers."""
_STEP_MARK = "\0"
"""In the name of a value within a layer, it stands between the layer's output and the step's number."""
_MOST_LAYERS, _MOST_TENSORS = 24, 6
"""A longer chain would take long to compile, and each tensor needs its buffers in L2."""


class _Step(NamedTuple):
    """One call of `map_elements`."""

    function: Kernel
    arguments: tuple[Any, ...]
    """Each a `Value`, a constant array, or a number."""
    result: Value


def chain(network: Network, layer: Layer) -> None:
    """Grows a chain backwards from its last layer."""
    gains_alone = layer.kind in _CONVERSIONS and not layer.is_users
    if not (gains_alone or any(map(network.producer, layer.varying))) or not (steps := _trace(network, layer)):
        return
    members = [layer]
    shared: set[Layer] = set()
    while len(members) < _MOST_LAYERS:
        for producer in _candidates(network, members, shared):
            if (more := _trace(network, producer)) and len(_tensors(more + steps)) <= _MOST_TENSORS:
                if not network.is_read_only_by(producer, members):
                    shared.add(producer)
                members.append(producer)
                steps = _in_order(more + steps, members)
                break
        else:
            break
    if len(members) > 1 or gains_alone:
        network.replace(layer, _fused(members, steps))


def _candidates(network: Network, members: list[Layer], shared: set[Layer]) -> list[Layer]:
    """The layers that could join. To dequantise again is cheaper than to load floats, so such a layer may be shared."""
    found = []
    shape, has_users = members[0].outputs[0].shape, any(each.is_users for each in members)
    own = [each for each in members if each not in shared]
    reads = [value for member in members for value in member.varying]
    for value in reads:
        producer = network.producer(value)
        if not producer or producer in members or (producer.is_users and has_users):
            continue
        if producer.kind in ("Cast", "CastLike") and value.dtype == np.float16:
            continue  # it asks for a rounding that a chain, which computes in fp32, would leave out
        is_read_whole = all(each.shape == shape for each in reads if each.name == value.name)
        if is_read_whole and (network.is_read_only_by(producer, own) or producer.kind == "DequantizeLinear"):
            found.append(producer)
    return found


def _in_order(steps: list[_Step], members: list[Layer]) -> list[_Step]:
    """By their layers' positions. A step's result is named after its layer's output."""
    positions = {member.outputs[0].name: member.position for member in members}
    return sorted(steps, key=lambda step: positions[step.result.name.partition(_STEP_MARK)[0]])


def _trace(network: Network, layer: Layer) -> list[_Step] | None:
    """None unless the layer is element-wise, and may be fused."""
    if not (layer.handler and layer.varying and len(layer.outputs) == 1):
        return None
    if not all(map(is_static, (*layer.varying, *layer.outputs))) or _stays_apart(network, layer):
        return None
    varying: list[Any] = layer.varying
    held = {x: np.zeros(x.shape, network.storage.dtype(x.dtype)) for x in varying}
    if not all(each.size for each in held.values()):
        return None
    tracer = _Tracer(network.chip, layer.outputs[0].name, held)
    try:
        inputs = [held[each] if isinstance(each, Value) else each for each in layer.inputs]
        result = tracer.operand(layer.handler.run(tracer, inputs, layer.keywords)[0])
    except EmuError:
        return None
    steps = tracer.steps
    read = {each.name for step in steps for each in step.arguments if isinstance(each, Value)}
    if not steps or not isinstance(result, Value) or result != steps[-1].result:
        return None
    if result.shape != layer.outputs[0].shape or any(each.name not in read for each in layer.varying):
        return None  # the adapter reads an input on the host, as Clip does its bounds
    return [*steps[:-1], steps[-1]._replace(result=result._replace(name=layer.outputs[0].name))]


def _stays_apart(network: Network, layer: Layer) -> bool:
    assert layer.handler
    assert layer.handler.operator
    if layer.outputs[0].dtype == np.int64:  # each such result is checked for overflow
        return True
    if layer.is_users and not _only_maps_elements(layer.handler):
        return True
    if "activations" in network.switched_off and is_activation(layer):
        return True
    return "norms" in network.switched_off and effect_of(layer) is not None and not is_activation(layer)


def _only_maps_elements(handler: NodeHandler) -> bool:
    """Any other code of a user's might read the values of the tensors, which a trace does not have."""
    function = handler.operator and handler.operator.function
    return isinstance(handler.adapter.run, functools.partial) and hasattr(function, "only_maps_elements")


class _Tracer(StandInJob):
    def __init__(self, chip: Chip, name: str, inputs: dict[Value, NDArray[Any]]) -> None:
        self.chip, self._name = chip, name
        self.steps: list[_Step] = []
        self._arrays = [(value.name, array) for value, array in inputs.items()]
        self._declared: Any = None

    def call(self, operator: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        inputs, parameters = operator.bind(self.chip, *args, **keywords)
        self._declared = operator.output and call_naming(operator.output, *inputs.values(), **parameters)
        named = {name: inputs.pop(name) for name in operator.keyword_inputs}
        return operator.function(self, *inputs.values(), **named, **parameters)

    def output(self, *shape_and_dtype: Any, **_: Any) -> NDArray[Any]:
        if shape_and_dtype or not isinstance(self._declared, tuple):
            raise Unsupported("It is not element-wise.")
        return np.zeros(self._declared[0], dtypes.parse(self._declared[1]))

    def map_elements(
        self, function: Callable[..., Any], inputs: Any, out: NDArray[Any], parameters: dict[str, Any]
    ) -> NDArray[Any]:
        dtype = np.result_type(*inputs)
        arguments = (*map(self.operand, inputs), *common.scalars(parameters, dtype))
        result = Value(f"{self._name}{_STEP_MARK}{len(self.steps)}", out.dtype, out.shape)
        self.steps.append(_Step(common.scalar_kernel(function, common.is_narrow(dtype)), arguments, result))
        self._arrays.append((result.name, out))
        return out

    def operand(self, array: NDArray[Any]) -> Any:
        """A `Value` for a tensor that varies, a number for a constant of one element, or else the constant."""
        for name, known in self._arrays:
            if np.may_share_memory(array, known):
                is_whole = array.flags.c_contiguous and (array.size, array.dtype) == (known.size, known.dtype)
                if not is_whole or (_STEP_MARK in name and array.shape != known.shape):
                    raise Unsupported("It is not element-wise.")
                return Value(name, array.dtype, array.shape)
        return common.working_dtype(array.dtype).type(array.item()) if array.size == 1 else array


def _key(operand: Any) -> Any:
    return operand if isinstance(operand, Value) else id(operand)


def _tensors(steps: Sequence[_Step]) -> list[Any]:
    """What the chain loads."""
    results = {step.result.name for step in steps}
    arguments = (each for step in steps for each in step.arguments)
    loaded = (x for x in arguments if isinstance(x, np.ndarray) or (isinstance(x, Value) and x.name not in results))
    return list({_key(each): each for each in loaded}.values())


def _fused(members: list[Layer], steps: list[_Step]) -> Layer:
    tensors = _tensors(steps)
    numbers: list[Any] = []
    variables = {_key(each): f"x{index}" for index, each in enumerate(tensors)}
    results: dict[str, str] = {}
    calls: list[tuple[Kernel, str, np.dtype[Any]]] = []
    for step in steps:
        arguments = []
        for each in step.arguments:
            if isinstance(each, Value) and each.name in results:
                arguments.append(results[each.name])
            elif isinstance(each, Value | np.ndarray):
                arguments.append(variables[_key(each)])
            else:
                arguments.append(f"c{len(numbers)}")
                numbers.append(each)
        results[step.result.name] = f"y{len(calls)}"
        calls.append((step.function, ", ".join(arguments), common.working_dtype(np.dtype(step.result.dtype))))
    function = _composed(tuple(calls), len(tensors), len(numbers))

    # A user's operator keeps its row in the report, and the others are fused into it.
    named_after = min(members, key=lambda each: (not each.is_users, each.kind == "DequantizeLinear", each.position))
    assert named_after.handler
    assert named_after.handler.operator
    name = named_after.handler.operator.name if named_after.is_users or len(members) == 1 else "chain"
    operator, shape = _operator(name, function, steps[-1].result.dtype), steps[-1].result.shape
    adapter = Adapter(lambda job, *arrays: operator(job, list(arrays), shape, tuple(numbers)))
    handler = NodeHandler(operator, adapter, None, frozenset(), named_after.is_users)
    as_in_model = {x.name: x.dtype for member in members for x in member.varying}
    inputs = tuple(x._replace(dtype=as_in_model[x.name]) if isinstance(x, Value) else x for x in tensors)
    return Layer(named_after.node, CHAIN, inputs, members[0].outputs, parts_of(*members), 0, handler=handler)


@functools.cache
def _composed(calls: tuple[tuple[Kernel, str, np.dtype[Any]], ...], tensors: int, numbers: int) -> Kernel:
    """Numba compiles only plain functions, so this one is written out. Each value keeps its node's dtype."""
    parameters = [*(f"x{i}" for i in range(tensors)), *(f"c{i}" for i in range(numbers))]
    lines = [f"def chain({', '.join(parameters)}):"]
    names: dict[str, Any] = {"__name__": __name__}
    for i, (function, arguments, dtype) in enumerate(calls):
        lines.append(f"    y{i} = dtype{i}(function{i}({arguments}))")
        names |= {f"function{i}": function, f"dtype{i}": dtype.type}
    exec(compile("\n".join([*lines, f"    return y{len(calls) - 1}"]), "<chain>", "exec"), names)
    return Kernel(names["chain"])


@functools.cache
def _operator(name: str, function: Kernel, dtype: np.dtype[Any]) -> Operator:
    def run(job: Job, arrays: list[NDArray[Any]], shape: tuple[int, ...], constants: tuple[Any, ...]) -> NDArray[Any]:
        out = job.output(shape, dtype)
        blocks = job.blocks(f"{', '.join(['...'] * len(arrays))} -> ...", *arrays, out)
        job.phase(element_kernel(function), blocks, constants, name="chain")
        return out

    run.__name__ = name
    return Operator(run, ["arrays"], _no_reference, lists=["arrays"], host_checks=())


def _no_reference(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    raise Unsupported("A chain is checked against the nodes that it stands for.")
