"""How emu declares compiled code. With NUMBA_DISABLE_JIT=1, each decorator leaves plain Python."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import config, errors, types
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic
from numba.np.ufunc.dufunc import DUFunc

from emu.compiler import machine_code
from emu.compiler.cache import DiskCache
from emu.compiler.libraries import Routine, compiling
from emu.log import loops

F = TypeVar("F", bound=Callable[..., Any])

DISABLED = bool(config.DISABLE_JIT)
INTERNAL = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
"""Options of a function that only compiled code calls."""


_NOT_INHERITED = {"nopython": True, "forceinline": False, "fastmath": False}
"""Numba would take these from whichever function first calls it."""


class Misuse(errors.TypingError):
    """A mistake in a kernel that its types show. The marks let the message be found inside Numba's."""

    def __init__(self, message: str, *args: Any, **kwargs: Any) -> None:
        super().__init__(message if "<<emu " in message else f"<<emu {message}>>", *args, **kwargs)


def is_dispatcher(value: Any) -> bool:
    return isinstance(value, CPUDispatcher)


def declared_types(value: Any) -> dict[str, Any]:
    """What a user's `@numba.njit` states of its arguments, result and locals, as options for `dispatcher`."""
    if not is_dispatcher(value):
        return {}
    return {"declared": () if value._can_compile else tuple(value.nopython_signatures), "locals": value.locals}


def is_ufunc(value: Any) -> bool:
    """Whether it is a user's `@numba.vectorize`."""
    return isinstance(value, DUFunc) and not str(value._dispatcher.py_func.__module__).startswith("numba.")


def copy_of_ufunc(ufunc: Any) -> Any:
    signatures = [list(ufunc._dispatcher.overloads)] if ufunc._frozen else []
    return numba.vectorize(*signatures, identity=ufunc.identity)(ufunc._dispatcher.py_func)


class Dispatcher(CPUDispatcher):
    declared: tuple[Any, ...] = ()
    """Signatures to which a call's arguments are converted, if they can be."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        # Numba would compile the function again for each constant that it is called with.
        args = tuple(map(types.unliteral, args))
        if self.declared:
            given = self._compiler.fold_argument_types(args, kws)[1]
            if signature := self.typingctx.resolve_overload(self.py_func, self.declared, given, {}):
                self.compile(signature)
                args, kws = signature.args, {}
        return super().get_call_template(args, kws)

    def compile(self, signature: Any) -> Any:
        with compiling():
            return super().compile(signature)

    def address(self, signature: tuple[Any, ...]) -> int:
        """The address of its machine code, which lasts as long as the dispatcher."""
        self.compile(signature)
        library, name = self.overloads[signature].library, self.overloads[signature].fndesc.llvm_func_name
        address = library.get_pointer_to_function(name)
        register_loops(name)
        return address


def register_loops(entry: str) -> None:
    """Tells the log about the loops of a kernel that has been loaded."""
    if graphs := machine_code.address_of(loops.symbol_for(entry)):
        loops.register(ctypes.string_at(graphs))


def dispatcher(function: Any, identity: str | None, pipeline_class: Any = Compiler, **options: Any) -> Any:
    """`function` compiled on demand, and cached on disk under `identity` if it has one."""
    declared, own = options.pop("declared", ()), options.pop("locals", {})
    result = Dispatcher(function, own, targetoptions=_NOT_INHERITED | options, pipeline_class=pipeline_class)
    result.declared = declared
    if identity:
        result._cache = DiskCache(function.__name__, identity)
    return result


def jit(function: F, **options: Any) -> F:
    """Compiles one of emu's own functions."""
    identity = repr((function.__module__, function.__qualname__, options))
    return function if DISABLED else cast(F, dispatcher(function, identity, error_model="numpy", **options))


def compiled(function: F) -> F:
    """A function that Python calls. It allocates nothing, so it counts no references."""
    return jit(function, nogil=True, no_cfunc_wrapper=True, _nrt=False)


def routine(function: F) -> F:
    """A function that only compiled code calls. It may neither allocate nor return an array."""
    return jit(function, _nrt=False, pipeline_class=Routine, **INTERNAL)


def inlined(function: F) -> F:
    """A routine of an inner loop, whose arguments would cost more to pass than its work."""
    return jit(function, _nrt=False, forceinline=True, **INTERNAL)


def twin_of(plain: F) -> Callable[[Callable[..., Any]], F]:
    """Declares an intrinsic, with the plain function that says what it does and replaces it when the JIT is off."""
    return lambda definition: plain if DISABLED else cast(F, intrinsic(definition))
