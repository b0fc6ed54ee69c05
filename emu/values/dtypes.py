"""The chips' element types: their three spellings, and conversions that lose nothing in silence."""

from __future__ import annotations

import cmath
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from emu.errors import EmuError, Unsupported
from emu.limits import MAX_TENSOR_BYTES
from emu.values.untyped import Untyped

_BLOCK_ELEMENTS = 2**20


class DType(NamedTuple):
    name: str
    c_prefix: str
    numpy: np.dtype[Any]


TABLE = (
    DType("int8", "i8", np.dtype(np.int8)),
    DType("int16", "i16", np.dtype(np.int16)),
    DType("int32", "i32", np.dtype(np.int32)),
    DType("fp16", "hp", np.dtype(np.float16)),
    DType("fp32", "fp", np.dtype(np.float32)),
    DType("fp64", "dp", np.dtype(np.float64)),
    DType("cplx64", "c64", np.dtype(np.complex64)),
    DType("cplx128", "c128", np.dtype(np.complex128)),
)
NAMES = {row.numpy: row.name for row in TABLE}
SPELLINGS = {spelling: row.numpy for row in TABLE for spelling in (row.name, row.c_prefix, row.numpy.name)}

# bool, int64 and the unsigned types are no chip's, but conditions, indices and counts come in them.
_OTHERS = ("bool", "int64", "uint8", "uint16", "uint32", "uint64")
_KNOWN: dict[Any, np.dtype[Any]] = {**SPELLINGS, **{name: np.dtype(name) for name in _OTHERS}}
_KNOWN |= {dtype.type: dtype for dtype in _KNOWN.values()}


def parse(spec: Any) -> np.dtype[Any]:
    """The NumPy dtype, in the host's byte order. Strings are read by `TABLE` alone: to NumPy, `i8` is int64."""
    if isinstance(spec, np.dtype) and spec.isnative:
        return spec
    key = spec.strip().lower() if isinstance(spec, str) else spec
    if isinstance(key, str | type) and key in _KNOWN:
        return _KNOWN[key]
    if isinstance(spec, np.dtype) or (isinstance(spec, type) and issubclass(spec, np.generic | int | float | complex)):
        try:
            return np.dtype(spec).newbyteorder("=")
        except TypeError:
            pass
    raise EmuError(f"Unknown dtype {spec!r}. The chips' dtypes are {', '.join(NAMES.values())}.")


def name_of(dtype: np.dtype[Any]) -> str:
    return NAMES.get(dtype) or dtype.name


def bits_of(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """One dtype for each element width. A kernel that only moves elements is compiled once for all that share it."""
    return np.dtype(f"u{dtype.itemsize}" if dtype.itemsize <= 8 else np.complex128)


def scalar(value: Any, dtype: np.dtype[Any], name: str) -> Any:
    """`value` as a NumPy scalar of `dtype`. Floats round to nearest; what the dtype cannot hold is refused."""
    if type(value) in (int, float) and value in (0, 1):  # every dtype holds these
        return dtype.type(value)
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if not isinstance(value, int | float | complex | np.number | np.bool_):
        raise EmuError(f"{name} must be a number, not {value!r}.")
    if isinstance(value, np.generic) and value.dtype == dtype:
        return value
    if dtype.kind == "c" or value.imag == 0:
        number: Any = value if dtype.kind == "c" else value.real
        try:
            with np.errstate(all="ignore"):
                held = dtype.type(number if dtype.kind in "fc" else int(number))
            if _is_held(number, held):
                return held
        except (OverflowError, ValueError):
            pass
    raise EmuError(f"{name_of(dtype)} cannot hold {name}={value}. Choose another value or a wider dtype.")


def _is_held(number: Any, held: Any) -> bool:
    if held.dtype.kind not in "fc":
        return bool(int(held) == number)
    return all(cmath.isinf(a) == cmath.isinf(b) for a, b in ((number.real, held.real), (number.imag, held.imag)))


def convert(array: NDArray[Any], dtype: np.dtype[Any], name: str, *, zeros_only: bool = False) -> NDArray[Any]:
    """`array` in `dtype`. Floats round to nearest, but no non-zero may become zero.

    Unless `zeros_only`, neither may a value wrap, overflow, or lose its fraction or imaginary part.
    """
    converted, lost = _cast(array, dtype, zeros_only)
    if lost is not None:
        raise EmuError(
            f"Converting {name} to {name_of(dtype)} would turn {array.flat[lost]} (element {lost}) into "
            f"{converted.flat[lost]}. Choose a wider dtype."
        )
    return converted


class HasDTypes(Protocol):
    @property
    def dtypes(self) -> list[str]: ...


def adopt(chip: HasDTypes, array: Untyped, *, zeros_only: bool = False) -> NDArray[Any] | None:
    """`array` in the first of the chip's dtypes that keeps its values, or None."""
    kinds = {"b": "b", "i": "if", "u": "if"}.get(array.dtype.kind, array.dtype.kind)
    for name in ("bool", "int32", "int16", "int8", "fp32", "fp64", "fp16", "cplx64", "cplx128"):
        dtype = _KNOWN[name]
        if dtype.kind in kinds and (name == "bool" or name in chip.dtypes):
            converted, lost = _cast(array, dtype, zeros_only)
            rounded = not zeros_only and array.dtype.kind in "iu" and not np.array_equal(converted, array)
            if lost is None and not rounded:
                return converted
    return None


def blocks(array: NDArray[Any], size: int = _BLOCK_ELEMENTS) -> Iterator[tuple[slice, NDArray[Any]]]:
    """Row-major pieces of `array` with their flat ranges, so that checks need no temporaries of its size."""
    flat: Any = array.reshape(-1) if array.flags.c_contiguous or array.ndim == 1 else array.flat
    for start in range(0, array.size, size):
        span = slice(start, start + size)
        yield span, np.asarray(flat[span])


def _cast(array: NDArray[Any], dtype: np.dtype[Any], zeros_only: bool) -> tuple[NDArray[Any], int | None]:
    """The converted array, and the flat position of the first element that did not survive."""
    if array.dtype == dtype:
        return np.asarray(array), None
    if array.size * dtype.itemsize > MAX_TENSOR_BYTES:
        raise Unsupported(
            f"As {name_of(dtype)}, {array.size:,} elements pass emu's limit of {MAX_TENSOR_BYTES:,} bytes. "
            "Use a narrower dtype, or split the work."
        )
    converted = np.empty(array.shape, dtype)
    for span, old in blocks(array):
        new = converted.reshape(-1)[span]
        with np.errstate(all="ignore"):
            np.copyto(new, old if dtype.kind in "bc" else old.real, casting="unsafe")
            lost = (old != 0) != (new != 0)
            if dtype.kind in "iu" and old.dtype.kind in "fc":
                lost |= ~np.isfinite(old)  # what the cast gives for these depends on the host
            if not zeros_only and dtype.kind in "fc":
                lost |= (np.isfinite(old) != np.isfinite(new)) | ((old.imag != 0) & (dtype.kind == "f"))
            elif not zeros_only:
                lost |= old != new
        if lost.any():
            return converted, span.start + int(lost.argmax())
    return converted, None
