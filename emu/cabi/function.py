"""One of the vendor's functions: an operator, a dtype and a memory form. Python and C both call it here."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from emu.cabi.call import Host, VendorCall
from emu.errors import EmuError, KernelFault
from emu.values import dtypes

if TYPE_CHECKING:
    from emu.runtime.device import Device
    from emu.runtime.run import Run


class Function:
    def __init__(self, body: Callable[..., Run], dtype: dtypes.DType, private: bool) -> None:
        """`body` takes a `VendorCall`, then the vendor's arguments but for the mask."""
        self._body, self._dtype, self._private = body, dtype.numpy, private
        self.__name__ = f"{dtype.c_prefix}_{body.__name__}_{'p' if private else 's'}"
        self.__doc__ = body.__doc__
        names = list(inspect.signature(body).parameters)[1:]
        self.parameters = names if private else [*names, "core_mask"]
        self.__signature__ = inspect.Signature(
            [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in ("device", *self.parameters)]
        )

    def __repr__(self) -> str:
        return f"<Function {self.__name__}{self.__signature__}>"

    def __call__(self, *args: Any, **kwargs: Any) -> Run:
        from emu.runtime.device import Device

        usage = f"Call it as {self.__name__}{self.__signature__}."
        try:
            device, *arguments = self.__signature__.bind(*args, **kwargs).args
        except TypeError as error:
            raise EmuError(f"{self.__name__}: {error}. {usage}") from None
        if not isinstance(device, Device):
            raise EmuError(f"{self.__name__}: its first argument must be an emu.Device. {usage}")
        return self.serve(device, arguments, None)

    def serve(self, device: Device, arguments: Sequence[Any], host: Host | None) -> Run:
        """`host` is the memory of a calling C program."""
        try:
            device.chip.require(self._dtype, "Call the function for one of this chip's dtypes, or change the chip.")
            if self._private:
                return self._body(VendorCall(device, self._dtype, host), *arguments)
            return self._body(VendorCall(device, self._dtype, host).on_cores(arguments[-1]), *arguments[:-1])
        except KernelFault:
            raise
        except EmuError as error:
            raise type(error)(f"{self.__name__}: {error}") from None


def forms(body: Callable[..., Run], c_prefix: str) -> tuple[Function, Function]:
    """The `_s` function and the `_p` function."""
    dtype = next(row for row in dtypes.TABLE if row.c_prefix == c_prefix)
    return Function(body, dtype, private=False), Function(body, dtype, private=True)
