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
from emu.core.tensor import Tensor, TensorType
from emu.core.tiles import KernelTiling
from emu.errors import EmuError
from emu.log.events import REGIONS
from emu.runtime.memory import Placed
from emu.runtime.tiling import FALLBACK, Tiling

Form = Any
"""An argument's type, in terms that are quicker to hash than Numba's: a scalar's class, a tensor's dtype, or a pair
of a tuple's class and its members' forms."""


class Arguments:
    def __init__(self, values: tuple[Any, ...], place: Callable[[np.ndarray[Any, Any], int], Placed]) -> None:
        """`place` maps an array into device memory. It is told the position of the argument that holds it."""
        self._place = place
        self._words: list[int] = []
        self.tensor_bytes = 0
        self.tiling: Tiling | None = None
        self.forms = tuple([self._pack(value, position) for position, value in enumerate(values)])
        try:
            self.block = np.array(self._words, np.int64)
        except OverflowError:
            raise EmuError(f"The kernel argument {max(self._words, key=abs)} does not fit in 64 bits.") from None

    def _pack(self, value: Any, position: int) -> Form:
        cls = type(value)
        if cls is int or cls is bool:
            self._words.append(value)
        elif isinstance(value, np.ndarray):
            index, placement, array, host = self._place(value, position)
            region = REGIONS.index(placement.region)
            self._words += (array.size, placement.itemsize, host, index, region, array.flags.writeable)
            self.tensor_bytes += placement.nbytes
            return array.dtype
        elif isinstance(value, tuple):
            members = tuple(map(type, value))
            if members.count(int) == len(members):
                self._words += value
            else:
                members = tuple([self._pack(member, position) for member in value])
            return cls if hasattr(cls, "_fields") else tuple, members
        elif cls is Tiling:
            self.tiling, packed = _completed(value)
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

    def unpacked(self) -> tuple[Any, ...]:
        """The arguments as a kernel gets them with the JIT off."""
        at = 0

        def take(form: Form) -> Any:
            nonlocal at
            if isinstance(form, tuple):
                members = [take(member) for member in form[1]]
                return tuple(members) if form[0] is tuple else form[0](*members)
            if form is type(None):
                return None
            words = self.block[at:]
            if isinstance(form, np.dtype):
                at += len(Tensor.FIELDS)
                return Tensor(words.ctypes.data, form)
            at += -(-np.dtype(form).itemsize // WORD_BYTES)
            return form(np.frombuffer(words, form, 1)[0])

        return tuple(map(take, self.forms))


def _is_plain(scalar: np.ndarray[Any, Any]) -> bool:
    return scalar.dtype.char not in "gGmO"


@lru_cache(maxsize=256)
def _completed(tiling: Tiling) -> tuple[Tiling, KernelTiling]:
    whole: Any = tiling.over(FALLBACK)
    return whole, KernelTiling(whole.tile_bytes, whole.buffers, int(whole.schedule == "cyclic"))


def numba_type(form: Form) -> Any:
    if isinstance(form, tuple):
        return types.BaseTuple.from_types(tuple(map(numba_type, form[1])), form[0])
    if isinstance(form, np.dtype):
        return TensorType(element_type(form))
    return types.none if form is type(None) else element_type(np.dtype(form))
