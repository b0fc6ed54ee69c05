"""One of the vendor's functions: a declaration, a dtype and a memory form. Python and C both call it here."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from emu.cabi.call import Host, VendorCall
from emu.cabi.declaration import CArgument, CFunction
from emu.chips import Chip, shipped_chips
from emu.errors import EmuError, KernelFault, Unsupported
from emu.values import dtypes
from emu.values.units import whole

if TYPE_CHECKING:
    from emu.operators.declare import Operator
    from emu.runtime.device import Device
    from emu.runtime.run import Run

_NUMBERS = {"int8_t": "int8", "int16_t": "int16", "int": "int32", "float": "fp32", "double": "fp64"}


class VendorFunction:
    def __init__(self, operator: Operator, name: str, dtype: dtypes.DType, private: bool) -> None:
        self.__name__ = f"{dtype.c_prefix}_{name}_{'p' if private else 's'}"
        self._operator, self._dtype, self._private = operator, dtype, private
        self._forms = [each for each in operator.c if each.name == name and dtype.c_prefix in each.prefixes.split()]
        self.__doc__ = self._forms[0].body.__doc__
        self.parameters = [argument.name for argument in self.arguments(shipped_chips()[0])]
        """On the default chip."""
        self.__signature__ = self._signature(shipped_chips()[0])

    def __repr__(self) -> str:
        return f"<Function {self.__name__}{self.__signature__}>"

    def __call__(self, *args: Any, **kwargs: Any) -> Run:
        from emu.runtime.device import Device

        device = args[0] if args else kwargs.get("device")
        signature = self._signature(device.chip) if isinstance(device, Device) else self.__signature__
        where = f" on {device.chip.name}" if isinstance(device, Device) and len(self._forms) > 1 else ""
        usage = f"Call it{where} as {self.__name__}{signature}."
        if not isinstance(device, Device):
            raise EmuError(f"{self.__name__}: its first argument must be an emu.Device. {usage}")
        try:
            arguments = signature.bind(*args, **kwargs).args[1:]
        except TypeError as error:
            raise EmuError(f"{self.__name__}: {error}. {usage}") from None
        return self.serve(device, arguments, None)

    def form(self, chip: Chip) -> CFunction:
        """If the chip has none, another's, so that a program compiles and its call is refused by name."""
        return next((form for form in self._forms if form.chip in (None, _library_of(chip))), self._forms[0])

    def arguments(self, chip: Chip) -> list[CArgument]:
        return self.form(chip).arguments(self._dtype.c_prefix, self._private)

    def serve(self, device: Device, values: Sequence[Any], host: Host | None) -> Run:
        """`host` is the memory of a calling C program."""
        chip, form = device.chip, self.form(device.chip)
        try:
            chip.require(self._dtype.numpy, "Call the function for one of this chip's dtypes, or change the chip.")
            if form.chip not in (None, _library_of(chip)):
                raise Unsupported(
                    f"only {form.chip}'s library is known to have it, not {chip.name}'s. "
                    f"Change the chip, or call the operator {self._operator.name} from Python."
                )
            call = VendorCall(self._operator, form.name, device, self._dtype.numpy, host)
            if not self._private:
                call.on_cores(values[-1])
            return form.body(call, *map(_converted, form.arguments(self._dtype.c_prefix, True), values))
        except KernelFault:
            raise
        except EmuError as error:
            raise type(error)(f"{self.__name__}: {error}") from None

    def _signature(self, chip: Chip) -> inspect.Signature:
        names = "device", *(argument.name for argument in self.arguments(chip))
        return inspect.Signature([inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names])


def _converted(argument: CArgument, value: Any) -> Any:
    """A number as its C type holds it."""
    if argument.is_pointer:
        return value
    number = value if argument.is_float else whole(value, argument.name)
    return dtypes.scalar(number, dtypes.parse(_NUMBERS[argument.type]), argument.name).item()


def _library_of(chip: Chip) -> str:
    """A user's chip has the library of the shipped one with its name, or else with most of its dtypes."""
    return min(shipped_chips(), key=lambda each: (each.name != chip.name, len({*each.dtypes} ^ {*chip.dtypes}))).name


@functools.cache
def installed_functions() -> dict[str, VendorFunction]:
    """By name."""
    from emu.operators.registry import installed_operators  # it imports Numba

    found = (
        VendorFunction(operator, form.name, row, private)
        for operator in installed_operators().values()
        for form in operator.c
        for row in dtypes.TABLE
        if row.c_prefix in form.prefixes.split()
        for private in (False, True)
    )
    return {function.__name__: function for function in found}
