"""A kernel's arguments, laid out in one block of memory, so that one launcher can serve every kernel."""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba.core import types

from emu.core.tensor import Tensor, TensorType
from emu.core.tiles import KernelTiling
from emu.errors import EmuError
from emu.events import REGIONS
from emu.jit.decorators import DISABLED
from emu.jit.pointers import element_type
from emu.launch.entry import SLOT_BYTES
from emu.memory import Placed
from emu.tiling import FALLBACK, Tiling

_TENSOR = struct.Struct(f"={len(Tensor.FIELDS)}q")
_SCALARS = {
    bool: (types.boolean, struct.Struct("=?15x")),
    int: (types.int64, struct.Struct("=q8x")),
    float: (types.float64, struct.Struct("=d8x")),
}


class Arguments:
    def __init__(self, values: tuple[Any, ...], place: Callable[[np.ndarray[Any, Any], int], Placed]) -> None:
        """`place` maps an array into device memory. It is told the position of the argument that holds it."""
        self._place = place
        self._chunks: list[bytes] = []
        self._handles: list[np.ndarray[Any, Any]] = []
        self.tensors: list[Placed] = []
        self.tiling: Tiling | None = None
        packed = [self._pack(value, position) for position, value in enumerate(values)]
        self.kinds = tuple(kind for kind, _ in packed)
        self.plain = tuple(value for _, value in packed)
        """As the kernel gets them with the JIT off."""
        self.block = np.frombuffer(b"".join(self._chunks), np.int64)

    def _pack(self, value: Any, position: int) -> tuple[Any, Any]:
        if scalar := _SCALARS.get(type(value)):
            try:
                self._chunks.append(scalar[1].pack(value))
            except struct.error:
                raise EmuError(f"The kernel argument {value} does not fit in 64 bits.") from None
            return scalar[0], value
        if isinstance(value, np.ndarray):
            return self._pack_tensor(self._place(value, position))
        if isinstance(value, tuple):
            members = [self._pack(member, position) for member in value]
            plain = [member for _, member in members]
            kind = _tuple_type(type(value), tuple(kind for kind, _ in members))
            return kind, type(value)(*plain) if hasattr(value, "_fields") else tuple(plain)
        if isinstance(value, Tiling):
            self.tiling = tiling = value.over(FALLBACK)
            fields: Any = tiling.tile_bytes, tiling.buffers, int(tiling.schedule == "cyclic")
            return self._pack(KernelTiling(*fields), position)
        if isinstance(value, np.number | np.bool_ | complex) and np.asarray(value).dtype.char not in "gGm":
            value = np.float32(value) if isinstance(value, np.float16) else np.asarray(value)[()]
            self._chunks.append(value.tobytes().ljust(SLOT_BYTES, b"\0"))
            return _element_type(value.dtype), value
        if value is None:
            return types.none, None
        raise EmuError(
            f"A kernel cannot take a {type(value).__name__} (argument {position + 1} after the core). "
            "Pass NumPy arrays, numbers, an emu.Tiling, or tuples of these."
        )

    def _pack_tensor(self, tensor: Placed) -> tuple[Any, Any]:
        array = tensor.array
        region = REGIONS.index(tensor.placement.region)
        fields = _TENSOR.pack(array.size, array.itemsize, tensor.host, tensor.index, region, array.flags.writeable)
        self._chunks.append(fields)
        self.tensors.append(tensor)
        if not DISABLED:
            return _tensor_type(array.dtype), None
        self._handles.append(np.frombuffer(fields, np.int64))
        return None, Tensor(self._handles[-1].ctypes.data, array.dtype)


_element_type = cache(element_type)


@cache
def _tensor_type(dtype: np.dtype[Any]) -> TensorType:
    return TensorType(element_type(dtype))


@cache
def _tuple_type(cls: type, members: tuple[Any, ...]) -> Any:
    return None if DISABLED else types.BaseTuple.from_types(members, cls if hasattr(cls, "_fields") else None)
