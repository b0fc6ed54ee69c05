"""Mutable structs of int64 fields, passed by pointer, that read the same in compiled code and in plain Python."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, lower_getattr_generic, lower_setattr_generic, models

from emu.compiler.decorators import twin_of
from emu.compiler.pointers import plain_view


class Struct:
    """A subclass declares its fields as annotations."""

    FIELDS: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        for name, annotation in inspect.get_annotations(cls).items():
            if annotation == "int":
                setattr(cls, name, _field(len(cls.FIELDS)))
                cls.FIELDS += (name,)

    def __init__(self, address: int) -> None:
        self._words = plain_view(address, len(self.FIELDS), np.int64)


def _field(index: int) -> property:
    return property(lambda self: int(self._words[index]), lambda self, value: self._words.__setitem__(index, value))


class StructType(types.Type):
    def __init__(self, name: str, fields: tuple[str, ...]) -> None:
        self.fields = fields
        super().__init__(name)


class StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: StructType) -> None:
        super().__init__(manager, kind, cgutils.intp_t.as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> Any:
        return types.int64 if name in kind.fields else None


@lower_getattr_generic(StructType)
def _get(context: Any, builder: Any, kind: StructType, struct: Any, name: str) -> Any:
    return builder.load(cgutils.gep(builder, struct, kind.fields.index(name)))


@lower_setattr_generic(StructType)
def _set(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    kind, given = signature.args
    value = context.cast(builder, args[1], given, types.int64)
    builder.store(value, cgutils.gep(builder, args[0], kind.fields.index(name)))


@twin_of(lambda struct: struct._words.ctypes.data)
def struct_address(typingctx: Any, struct: Any) -> Any:
    return types.int64(struct), lambda context, builder, _, args: builder.ptrtoint(args[0], cgutils.intp_t)


def fields_as_tuple(context: Any, builder: Any, kind: StructType, struct: Any, names: Sequence[str]) -> Any:
    values = [_get(context, builder, kind, struct, name) for name in names]
    return context.make_tuple(builder, types.Tuple([types.int64] * len(names)), values)


def struct_at(cls: type[Struct], kind: StructType) -> Callable[[int], Any]:
    """Makes the function that gives the struct at a host address."""

    def typed(typingctx: Any, address: Any) -> Any:
        return kind(types.int64), lambda context, builder, _, args: builder.inttoptr(
            args[0], context.get_value_type(kind)
        )

    return twin_of(cls)(typed)
