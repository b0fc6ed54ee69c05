"""What the families share: how a scalar function is compiled, and how it becomes an operator's function."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType
from typing import Any

import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from emu.compiler.decorators import INTERNAL
from emu.compiler.iterators import over_members
from emu.core.elements import get
from emu.errors import EmuError
from emu.operators.calling import call_naming
from emu.runtime.kernel import Kernel
from emu.values import dtypes

get_each = over_members(get)
"""Takes buffers and an index, and gives that element of each."""


def _row_of(block: NDArray[Any], position: tuple[int, int]) -> Any:
    return block[position[0], min(position[1], block.shape[1] - 1)]


overload(_row_of, strict=False, jit_options=INTERNAL)(lambda block, position: _row_of)
row_of_each = over_members(_row_of)
"""Takes blocks of matrices and `(matrix, row)`, and gives that row of each, or its only one.

A block with two axes has a number in place of each row, which `get` gives for any index.
"""


def working_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """fp16 is computed in fp32, and rounded once."""
    return np.dtype(np.float32) if dtype == np.float16 else dtype


@functools.cache
def scalar_kernel(function: Callable[..., Any], narrow: bool, reordered: bool = False) -> Kernel:
    """With `narrow`, its literal numbers do not widen fp32, as in NumPy. Division by zero is NumPy's too."""
    function = getattr(function, "py_func", function)
    if not isinstance(function, FunctionType):
        raise EmuError(f"{function!r} is no plain function. Wrap it in one, as in lambda x: np.sqrt(x).")
    if narrow:
        source = function
        function = FunctionType(_narrowed(source.__code__), source.__globals__, None, None, source.__closure__)
        function.__qualname__ = source.__qualname__
    return Kernel(function, {"error_model": "numpy"} | ({"fastmath": {"reassoc"}} if reordered else {}))


def _narrowed(code: CodeType) -> CodeType:
    def narrowed(value: Any) -> Any:
        if type(value) is int and abs(value) < 2**15:
            return np.int16(value)
        return {float: np.float32, complex: np.complex64}.get(type(value), lambda same: same)(value)

    return code.replace(co_consts=tuple(map(narrowed, code.co_consts)))


def is_narrow(dtype: np.dtype[Any]) -> bool:
    return working_dtype(dtype) in (np.float32, np.complex64)


def scalars(parameters: dict[str, Any], dtype: np.dtype[Any]) -> tuple[Any, ...]:
    """As a kernel takes them: in the dtype that it works in, or None."""
    dtype = working_dtype(dtype)
    return tuple(None if value is None else dtypes.scalar(value, dtype, name) for name, value in parameters.items())


def widened(array: Any) -> Any:
    """In the highest precision of its kind, for a reference."""
    kind = getattr(getattr(array, "dtype", None), "kind", "b")
    return array if kind == "b" else np.asarray(array, {"f": np.float64, "c": np.complex128}.get(kind, np.int64))


def in_high_precision(reference: Callable[..., Any], rule: Callable[..., Any]) -> Callable[..., Any]:
    """The reference on widened inputs, rounded to the dtype that the operator's `output` rule gives."""

    def rounded(*inputs: NDArray[Any], **parameters: Any) -> NDArray[Any]:
        wide = [list(map(widened, each)) if isinstance(each, list) else widened(each) for each in inputs]
        return np.asarray(call_naming(reference, *wide, **parameters)).astype(
            call_naming(rule, *inputs, **parameters)[1]
        )

    return rounded


def disguised(function: Any, like: Callable[..., Any], parameters: Iterable[inspect.Parameter]) -> Any:
    """`function` with the name of `like`, and a signature of a job and then these."""
    functools.update_wrapper(function, getattr(like, "py_func", like), updated=())
    job = inspect.Parameter("job", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    function.__signature__ = inspect.Signature([job, *parameters])
    return function


def parameter(name: str, default: Any = inspect.Parameter.empty) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=default)
