"""`@emu.kernel`: a function, and its compiled forms."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

from numba.extending import overload_method

from emu.compiler import threads
from emu.compiler.cache import DiskCache
from emu.compiler.decorators import (
    DISABLED,
    INTERNAL,
    copy_of_ufunc,
    declared_types,
    dispatcher,
    is_dispatcher,
    is_ufunc,
)
from emu.compiler.entry import BlockType, entry_function
from emu.compiler.fingerprint import Fingerprint
from emu.compiler.libraries import Wide
from emu.core import plugin_primitives
from emu.errors import EmuError
from emu.log import sites
from emu.machine.state import CORE, CoreType
from emu.runtime.arguments import Form, numba_type
from emu.runtime.pickling import importable_name

_OPTIONS = ("fastmath", "error_model", "boundscheck", "forceinline")


class Kernel:
    def __init__(
        self, function: Callable[..., Any], options: dict[str, Any] | None = None, counted: bool = True
    ) -> None:
        if not isinstance(function, FunctionType):
            raise EmuError(f"@emu.kernel takes a plain function, not {function!r}. Remove any other decorator.")
        functools.update_wrapper(self, function)
        self.name = function.__name__
        self.py_func = function
        self.targetoptions = options or {}
        self.counted = counted
        sites.encode(function.__code__.co_filename, 0)  # cached code names its files by these keys
        self._fingerprint: Fingerprint | None = None
        self._dispatcher: Any = None
        self._entries: dict[tuple[bool, tuple[Any, ...]], tuple[int, Any]] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not DISABLED:
            raise EmuError(f"{self.name} is a kernel, and runs on a device: dev.launch({self.name}, ...).")
        with contextlib.nullcontext() if self.counted else sites.pinned(sites.caller()):
            return self.py_func(*args, **kwargs)

    def __reduce__(self) -> Any:
        return importable_name(self) or (Kernel, (self.py_func, self.targetoptions, self.counted))

    @property
    def fingerprint(self) -> Fingerprint:
        if self._fingerprint is None or not self._fingerprint.is_current():
            self._fingerprint, self._dispatcher, self._entries = Fingerprint(self, _methods), None, {}
            for file in self._fingerprint.files:
                sites.encode(file, 0)  # cached code names its files by these keys
        return self._fingerprint

    @property
    def attributes(self) -> set[str]:
        """The names that its code and its helpers' used when it was last compiled."""
        return (self._fingerprint or self.fingerprint).attributes

    @property
    def dispatcher(self) -> Any:
        fingerprint = self.fingerprint
        if self._dispatcher is None:
            source = self.py_func
            copy = FunctionType(source.__code__, source.__globals__, self.name, source.__defaults__, source.__closure__)
            copy.__module__ = source.__module__ or "__main__"
            copy.__qualname__ = f"{self.name}_{fingerprint.digest}"  # symbols from different caches must not collide
            identity = fingerprint.digest if fingerprint.complete else None
            self._dispatcher = dispatcher(
                copy, identity, _helper_pipeline(self.counted), **INTERNAL, **self.targetoptions
            )
        return self._dispatcher

    def bind(self, args: tuple[Any, ...]) -> tuple[tuple[str, ...], tuple[Any, ...]]:
        """The names of the parameters after the core, and the arguments with any defaults."""
        code, defaults = self.py_func.__code__, self.py_func.__defaults__ or ()
        names = code.co_varnames[1 : code.co_argcount]
        missing = len(names) - len(args)
        if code.co_flags & inspect.CO_VARARGS or code.co_kwonlyargcount or not code.co_argcount:
            raise EmuError(f"The kernel {self.name} must take the core and then plain positional parameters.")
        if not 0 <= missing <= len(defaults):
            raise EmuError(
                f"The kernel {self.name} takes ({', '.join(names)}) after the core, but got {len(args)} arguments."
            )
        return names, args + defaults[len(defaults) - missing :]

    def awaits_caching(self, forms: tuple[Form, ...], checked: bool) -> bool:
        """Whether `entry` would have to compile, and could keep what it made."""
        if not self.fingerprint.complete or (checked, forms) in self._entries:
            return False
        name, signature = self._entry_of(forms, checked)
        return not DiskCache(name, f"{name}{signature}").is_filled()

    def _entry_of(self, forms: tuple[Form, ...], checked: bool) -> tuple[str, tuple[Any, Any]]:
        name = f"{self.name}_{self.fingerprint.digest}_entry{'_checked' if checked else ''}"
        return name, (CORE, BlockType(tuple(map(numba_type, forms))))

    def entry(self, forms: tuple[Form, ...], checked: bool) -> int:
        """The address of the machine code of `entry(core, block)`, for a block of such arguments."""
        fingerprint = self.fingerprint
        if (found := self._entries.get((checked, forms))) is None:
            threads.available()  # starts them, and so defines the symbols of a kernel that asks about its thread
            name, signature = self._entry_of(forms, checked)
            kinds = signature[1].kinds
            function = entry_function(name, lambda: self.dispatcher, kinds)
            entry = dispatcher(
                function, f"{name}{signature}" if fingerprint.complete else None, _entry_pipeline(checked), **INTERNAL
            )
            try:
                if not (fingerprint.complete and entry._cache.is_filled()):
                    self.dispatcher.compile((CORE, *kinds))  # by itself first, for an error with less around it
                address = entry.address(signature)
            except Exception as error:
                from emu.runtime.diagnosis import diagnose

                raise diagnose(self.py_func, fingerprint.files, error) from None
            found = self._entries[checked, forms] = address, entry
        return found[0]


def _methods(attributes: set[str]) -> tuple[Kernel, ...]:
    return tuple(plugin_primitives.primitive(name) for name in plugin_primitives.NAMES if name in attributes)


@functools.cache
def _entry_pipeline(checked: bool) -> type:
    def finish(module: Any, entry: str) -> Any:
        # A run from the cache needs none of these.
        from emu.check.endless import stop_endless_loops
        from emu.check.instrument import check
        from emu.compiler.host_hints import add_host_hints
        from emu.compiler.program import Program
        from emu.counter.instrument import AddCounters

        program = Program(module, entry, CORE)
        AddCounters()(program)
        stop_endless_loops(program)
        if checked:
            check(program)
        else:
            add_host_hints(program)
        return program.link()

    return type("Entry", (Wide,), {"finish": staticmethod(finish)})


@functools.cache
def _helper_pipeline(counted: bool) -> type:
    from emu.compiler.frontend import KernelPipeline

    if counted:
        for name in plugin_primitives.NAMES:
            _add_method(name)
    return type("Helper", (KernelPipeline,), {"dispatcher_of": _dispatcher_of, "outlined": not counted})


def _add_method(name: str) -> None:
    @functools.wraps(getattr(plugin_primitives.PluginPrimitives, name))
    def choose(*args: Any, **kwargs: Any) -> Any:
        return plugin_primitives.primitive(name).py_func

    options = INTERNAL | {"pipeline_class": _helper_pipeline(False)}
    overload_method(CoreType, name, strict=False, jit_options=options)(choose)


def _dispatcher_of(value: Any) -> Any:
    if is_ufunc(value):
        return _ufunc_now(value, Fingerprint(value).digest)
    helper = as_kernel(value)
    return helper.dispatcher if helper else None


@functools.cache
def _ufunc_now(ufunc: Any, digest: str) -> Any:
    """Numba's own compiles once, with the globals of that moment."""
    return copy_of_ufunc(ufunc)


def kernel(function: Callable[..., Any]) -> Kernel:
    """Declares a function that runs on each masked core, or a helper that such a function calls.

    Its first argument is the core. NumPy arrays arrive as flat tensors, which only DMA can reach.
    """
    return Kernel(function)


def primitive(function: Callable[..., Any]) -> Kernel:
    """Declares a helper whose code is not counted, since the DSP's would look nothing like it.

    Its first argument is the core, on which it logs the chip's work with `record` and `count`.
    """
    return Kernel(function, counted=False)


@functools.cache
def _from_numba(function: Any) -> Kernel:
    options = {name: value for name, value in function.targetoptions.items() if name in _OPTIONS and value is not None}
    return Kernel(function.py_func, options | declared_types(function))


def as_kernel(value: Any) -> Kernel | None:
    """A user's `@numba.njit` helper is compiled as a kernel too, so that it is checked and never stale."""
    if is_dispatcher(value) and not str(value.py_func.__module__).startswith("numba."):
        return _from_numba(value)
    return value if isinstance(value, Kernel) else None
