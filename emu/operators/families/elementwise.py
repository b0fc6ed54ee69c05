"""Element-wise operators, with NumPy's broadcasting."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.chips import Chip
from emu.core.elements import put
from emu.errors import EmuError
from emu.operators.adapters import StandInJob
from emu.operators.declare import Operator
from emu.operators.families import common
from emu.operators.families.common import get_each
from emu.operators.families.tolerances import rounding
from emu.operators.inputs import to_chip_dtype
from emu.runtime.job import Job
from emu.runtime.kernel import Kernel
from emu.values import dtypes
from emu.values.untyped import Untyped

_LEAST_FP16 = float(np.finfo(np.float16).smallest_normal)


@functools.cache
def element_kernel(function: Kernel) -> Kernel:
    def each_element(core: Any, blocks: Any, parameters: tuple[Any, ...]) -> None:
        for step in core.blocks(blocks):
            inputs, out = step[1:-1], step[-1]
            for i in range(out.size):
                put(out, i, function(*(get_each(inputs, i) + parameters)))

    return Kernel(each_element)


def map_elements(
    job: Job, function: Callable[..., Any], inputs: Sequence[NDArray[Any]], out: NDArray[Any], **parameters: Any
) -> NDArray[Any]:
    """Runs one phase that fills `out` with `function(*elements, *parameters)`, and returns it."""
    if isinstance(job, StandInJob):
        return job.map_elements(function, inputs, out, parameters)
    dtype = np.result_type(*inputs)
    kernel = element_kernel(common.scalar_kernel(function, common.is_narrow(dtype)))
    blocks = job.blocks(f"{', '.join(['...'] * len(inputs))} -> ...", *inputs, out)
    job.phase(kernel, blocks, common.scalars(parameters, dtype), name=function.__name__.strip("_<>"))
    return out


def broadcast_shape(*arrays: NDArray[Any]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*(array.shape for array in arrays))
    except ValueError:
        shapes = " and ".join(str(array.shape) for array in arrays)
        raise EmuError(
            f"The shapes {shapes} do not broadcast. From the last axis on, extents must be equal or 1."
        ) from None


def _keeping_small_constants(chip: Chip, array: NDArray[Any], name: str, dtype: Any) -> NDArray[Any]:
    """A Python number that is too small for fp16, such as an epsilon, stays in fp32. It is still marked `Untyped`."""
    is_number = isinstance(array, Untyped) and not array.ndim and array.dtype.kind == "f"
    if is_number and dtype is not None and dtypes.parse(dtype) == np.float16 and 0 < abs(array) < _LEAST_FP16:
        return to_chip_dtype(chip, array, name, "fp32").view(Untyped)
    return to_chip_dtype(chip, array, name, dtype)


def elementwise(
    function: Callable[..., Any] | None = None,
    /,
    *,
    reference: Callable[..., Any] | None = None,
    kinds: str = "f",
    returns: Any = None,
    integers: Callable[..., Any] | None = None,
    **declarations: Any,
) -> Any:
    """Makes an operator of a function of numbers. Arguments without a default are inputs, and the rest parameters.

    `reference` gets arrays in the highest precision; by default it is the function itself, on each element.
    `returns` is the result's dtype or a function from the inputs' to it. `integers` replaces the function for those.
    """
    if function is None:
        return functools.partial(
            elementwise, reference=reference, kinds=kinds, returns=returns, integers=integers, **declarations
        )
    arguments = inspect.signature(getattr(function, "py_func", function)).parameters.values()
    inputs, masks = [each.name for each in arguments if each.default is each.empty], declarations.get("indices", ())

    def dtype_of(arrays: Sequence[NDArray[Any]]) -> np.dtype[Any]:
        values = (array for name, array in zip(inputs, arrays, strict=True) if name not in masks)
        return np.result_type(*(np.float16 if isinstance(array, Untyped) else array for array in values))

    def rule(*arrays: NDArray[Any]) -> tuple[tuple[int, ...], Any]:
        dtype = dtype_of(arrays)
        return broadcast_shape(*arrays), returns(dtype) if inspect.isfunction(returns) else returns or dtype

    def chosen(arrays: Sequence[NDArray[Any]]) -> Any:
        return integers if integers and dtype_of(arrays).kind in "biu" else function

    def run(job: Job, *arrays: NDArray[Any], **parameters: Any) -> NDArray[Any]:
        return map_elements(job, chosen(arrays), arrays, job.output(), **parameters)

    run.only_maps_elements = True  # type: ignore[attr-defined]  # so a model may fuse it with its neighbours

    def itself(*arrays: NDArray[Any], **parameters: Any) -> Any:
        plain = getattr(chosen(arrays), "py_func", chosen(arrays))
        found = [plain(*elements, **parameters) for elements in np.broadcast(*arrays)]
        return np.reshape(found, broadcast_shape(*arrays))

    defaults: dict[str, Any] = {
        "tolerance": rounding,
        "example": lambda shape=(1 << 18,): dict.fromkeys(inputs, shape),
        "prepare": _keeping_small_constants,
    }
    return Operator(
        common.disguised(run, function, arguments),
        inputs,
        common.in_high_precision(reference or itself, rule),
        output=rule,
        kinds=kinds,
        host_checks=(),
        **defaults | declarations,
    )
