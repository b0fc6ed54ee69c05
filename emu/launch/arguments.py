"""A kernel's arguments, laid out in one block of memory.

One launcher can then serve every kernel. A small entry function for each signature unpacks the block.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

from emu.core.state import CORE
from emu.core.tensor import Tensor, TensorType
from emu.core.tiles import KernelTiling
from emu.errors import EmuError
from emu.events import REGIONS
from emu.jit.cache import describe
from emu.jit.decorators import DISABLED, INTERNAL, jit
from emu.jit.pointers import element_type
from emu.memory import Placed
from emu.tiling import FALLBACK, Tiling

_SLOT_BYTES = 16
"""Holds any scalar. A tensor takes several."""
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
            self._chunks.append(value.tobytes().ljust(_SLOT_BYTES, b"\0"))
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


class _BlockType(types.Type):
    """A pointer to arguments of known types."""

    def __init__(self, kinds: tuple[Any, ...]) -> None:
        self.kinds = kinds
        super().__init__(f"Block[{', '.join(map(describe, kinds))}]")


register_model(_BlockType)(models.OpaqueModel)


def _unpack(context: Any, builder: Any, block: Any, kinds: Any) -> list[Any]:
    offset = 0

    def values(kinds: Any) -> Iterator[Any]:
        nonlocal offset
        for kind in kinds:
            pointer = cgutils.gep(builder, block, offset)
            if isinstance(kind, types.BaseTuple):
                yield context.make_tuple(builder, kind, list(values(kind)))
            elif isinstance(kind, TensorType):
                offset += _TENSOR.size
                yield builder.bitcast(pointer, context.get_value_type(kind))
            elif kind == types.none:
                yield context.get_dummy_value()
            else:
                offset += _SLOT_BYTES
                pointer = builder.bitcast(pointer, context.get_data_type(kind).as_pointer())
                yield context.unpack_value(builder, kind, pointer, align=1)

    return list(values(kinds))


def call_address(context: Any, builder: Any, address: Any, kinds: Any, values: Any) -> Any:
    """Calls a compiled function that returns nothing, and gives the status that says whether it raised."""
    function = builder.inttoptr(address, context.call_conv.get_function_type(types.none, kinds).as_pointer())
    return context.call_conv.call_function(builder, function, types.none, kinds, values)[0]


@intrinsic
def _call_kernel(typingctx: Any, address: Any, core: Any, block: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [args[1], *_unpack(context, builder, args[2], block.kinds)]
        status = call_address(context, builder, args[0], (core, *block.kinds), values)
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(address, core, block), lower


def _entry(address: int, core: Any, block: Any) -> None:
    _call_kernel(address, core, block)


_entries: Any = jit(_entry, _nrt=False, **INTERNAL)


@cache
def entry_address(kinds: tuple[Any, ...]) -> int:
    """The address of `entry(kernel_address, core, block)` for a block of these types."""
    signature = (types.int64, CORE, _BlockType(kinds))
    _entries.compile(signature)
    result = _entries.overloads[signature]
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
