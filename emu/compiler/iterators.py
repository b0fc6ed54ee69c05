"""Iterators for kernels, each made from one compiled function that takes a step."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, make_attribute_wrapper, models, register_model

from emu.compiler.decorators import twin_of


class Walk:
    """Yields `step(core, state, turn)[1]` for each turn from 0, while `[0]` is true. A subclass names the step."""

    step: Any

    def __init__(self, core: Any, state: Any) -> None:
        self._core, self._state = core, state

    def __iter__(self) -> Iterator[Any]:
        steps = (type(self).step(self._core, self._state, turn) for turn in itertools.count())
        return (item for _, item in itertools.takewhile(lambda found: found[0], steps))


class WalkType(types.SimpleIteratorType):
    def __init__(self, cls: type[Walk], core: Any, state: Any, item: Any) -> None:
        self.cls, self.core, self.state = cls, core, state
        super().__init__(f"{cls.__name__}[{state}]", item)


@register_model(WalkType)
class _Model(models.StructModel):
    def __init__(self, manager: Any, kind: WalkType) -> None:
        members = [("core", kind.core), ("state", kind.state), ("turn", types.CPointer(types.int64))]
        super().__init__(manager, kind, members)


make_attribute_wrapper(WalkType, "state", "_state")


def _step_of(typingctx: Any, cls: type[Walk], core: Any, state: Any) -> tuple[Any, Any]:
    step = types.Dispatcher(cls.step)
    return step, step.get_call_type(typingctx, (core, state, types.int64), {})


def constructor(cls: type[Walk]) -> Callable[[Any, Any], Any]:
    """`cls`, as compiled code can call it."""

    def typed(typingctx: Any, core: Any, state: Any) -> Any:
        kind = WalkType(cls, core, state, _step_of(typingctx, cls, core, state)[1].return_type[1])

        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            walk = context.make_helper(builder, kind)
            walk.core, walk.state = args
            return walk._getvalue()

        return kind(core, state), lower

    return twin_of(cls)(typed)


@lower_builtin("getiter", WalkType)
def _getiter(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    walk = context.make_helper(builder, signature.args[0], args[0])
    walk.turn = cgutils.alloca_once_value(builder, cgutils.intp_t(0))
    return walk._getvalue()


@lower_builtin("iternext", WalkType)
@iternext_impl(RefType.UNTRACKED)
def _iternext(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    kind = signature.args[0]
    walk = context.make_helper(builder, kind, args[0])
    turn = builder.load(walk.turn)
    step = context.get_function(*_step_of(context.typing_context, kind.cls, kind.core, kind.state))
    more, item = cgutils.unpack_tuple(builder, step(builder, [walk.core, walk.state, turn]))
    result.set_valid(more)
    result.yield_(item)
    builder.store(builder.add(turn, turn.type(1)), walk.turn)


def over_members(function: Any) -> Callable[[Any, Any], Any]:
    """Makes `apply(members, argument)`: the tuple of `function(member, argument)`, whatever the members' types."""

    def typed(typingctx: Any, members: Any, argument: Any) -> Any:
        callee = typingctx.resolve_value_type(function)
        calls = [callee.get_call_type(typingctx, (member, argument), {}) for member in members]

        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            given = zip(calls, cgutils.unpack_tuple(builder, args[0], len(calls)), strict=True)
            results = [context.get_function(callee, call)(builder, [member, args[1]]) for call, member in given]
            return context.make_tuple(builder, signature.return_type, results)

        return types.Tuple([call.return_type for call in calls])(members, argument), lower

    return twin_of(lambda members, argument: tuple(function(member, argument) for member in members))(typed)
