"""A kernel's arguments, laid out in one block of memory, so that one launcher can serve every kernel."""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numba import types

from emu.compiler.entry import WORD_BYTES
from emu.compiler.pointers import element_type
from emu.core.blocks import Grid, GridType
from emu.core.tensor import Tensor, TensorType
from emu.core.tiles import KernelTiling
from emu.errors import EmuError
from emu.log.events import REGIONS
from emu.machine.memory import Placed
from emu.runtime.pipelining import Blocks
from emu.runtime.tiling import FALLBACK, Tiling
from emu.values import dtypes

Form = Any
"""An argument's type, in terms that are quicker to hash than Numba's: a scalar's class, or a tuple of a class and
its facts: a tensor's dtype and rank, a grid's views, or a tuple's members' forms."""


class Arguments:
    def __init__(
        self, values: tuple[Any, ...], place: Callable[[np.ndarray[Any, Any], int], Placed], cores: int
    ) -> None:
        """`place` maps an array into device memory. It is told the position of the argument that holds it."""
        self._place, self._cores = place, cores
        self.values = values
        self.tables: list[np.ndarray[Any, Any]] = []
        """The block pipelines' own, which `block` points to."""
        self.tensors: list[Placed] = []
        self.writable: list[bool] = []
        """For each of those."""
        self._words: list[int] = []
        self.tensor_bytes = 0
        self.tiling: Tiling | None = None
        self.forms = tuple([self._pack(value, position) for position, value in enumerate(values)])
        del self._place  # it refers to the job, which a recording outlives
        try:
            self.block = np.array(self._words, np.int64)
        except OverflowError:
            raise EmuError(f"The kernel argument {max(self._words, key=abs)} does not fit in 64 bits.") from None

    def _pack(self, value: Any, position: int) -> Form:
        cls = type(value)
        if cls is int or cls is bool:
            self._words.append(value)
        elif isinstance(value, np.ndarray):
            self._words += (*self._describe(value, position), *value.shape, *value.strides)
            return Tensor, dtypes.parse(value.dtype), value.ndim
        elif cls is Blocks:
            words, tables = value.words(lambda array: self._describe(array, position), self._cores)
            self._words += words
            self.tables.append(tables)
            return Grid, value.views
        elif isinstance(value, tuple):
            members = tuple(map(type, value))
            if members.count(int) == len(members):
                self._words += value
            else:
                members = tuple([self._pack(member, position) for member in value])
            return cls if hasattr(cls, "_fields") else tuple, members
        elif isinstance(value, Tiling):
            self.tiling, packed = _completed(value if cls is Tiling else Tiling(**vars(value)))
            return self._pack(packed, position)
        elif isinstance(value, int | float | complex | np.number | np.bool_) and _is_plain(scalar := np.asarray(value)):
            scalar = scalar.astype(np.float32) if scalar.dtype == np.float16 else scalar
            data = scalar.tobytes().ljust(WORD_BYTES, b"\0")
            self._words += struct.unpack(f"={len(data) // WORD_BYTES}q", data)
            return cls if cls in (float, complex) else scalar.dtype.type
        elif value is not None:
            raise EmuError(
                f"A kernel cannot take a {cls.__name__} (argument {position + 1} after the core). "
                "Pass NumPy arrays, numbers, an emu.Tiling, or tuples of these."
            )
        return cls

    def _describe(self, array: np.ndarray[Any, Any], position: int) -> list[int]:
        """The fields of its `Tensor`."""
        self.tensors.append(placed := self._place(array, position))
        self.writable.append(array.flags.writeable)
        self.tensor_bytes += array.nbytes
        swapped = 0 if array.dtype.isnative else array.itemsize // (1 + (array.dtype.kind == "c"))
        where = placed.host, placed.index, REGIONS.index(placed.placement.region), array.flags.writeable
        return [array.size, array.itemsize, array.ndim, *where, bool(placed.extents or swapped), swapped]

    def unpacked(self) -> tuple[Any, ...]:
        """The arguments as a kernel gets them with the JIT off."""
        return _unpack((tuple, self.forms), self.block)[0]


def _unpack(form: Form, words: np.ndarray[Any, Any]) -> tuple[Any, np.ndarray[Any, Any]]:
    """The value at the start of the words, and the rest of them."""
    if form is type(None):
        return None, words
    if not isinstance(form, tuple):
        return form(np.frombuffer(words, form, 1)[0]), words[-(-np.dtype(form).itemsize // WORD_BYTES) :]
    if form[0] in (Tensor, Grid):
        return form[0](words.ctypes.data, form[1]), words[len(numba_type(form).fields) :]
    members = []
    for each in form[1]:
        member, words = _unpack(each, words)
        members.append(member)
    return tuple(members) if form[0] is tuple else form[0](*members), words


def _is_plain(scalar: np.ndarray[Any, Any]) -> bool:
    return scalar.dtype.char not in "gGmO"


@lru_cache(maxsize=256)
def _completed(tiling: Tiling) -> tuple[Tiling, KernelTiling]:
    full: Any = tiling.over(FALLBACK)
    return full, KernelTiling(full.tile_bytes, full.buffers, int(full.schedule == "cyclic"))


def numba_type(form: Form) -> Any:
    if not isinstance(form, tuple):
        return types.none if form is type(None) else element_type(np.dtype(form))
    if form[0] is Tensor:
        return TensorType(element_type(form[1]), form[2])
    if form[0] is Grid:
        return GridType(tuple(types.Array(element_type(dtype), rank, "C") for dtype, rank in form[1]))
    return types.BaseTuple.from_types(tuple(map(numba_type, form[1])), form[0])
