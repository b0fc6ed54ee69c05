"""The pointers of one call: what each points at, and the rules that a board would not enforce."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from emu.chips import masks
from emu.chips.chip import Window
from emu.errors import EmuError
from emu.machine.memory import span_of
from emu.runtime.memory import tensor_bytes
from emu.runtime.options import Options, Request
from emu.values import dtypes
from emu.values.units import whole

if TYPE_CHECKING:
    from emu.operators.declare import Operator
    from emu.runtime.device import Device
    from emu.runtime.run import Run


class Host(Protocol):
    """A C program's own memory: its stack, heap and globals."""

    def read(self, address: int, nbytes: int) -> bytes | None:
        """None if the program could not read it either."""

    def write(self, address: int, data: bytes) -> bool:
        """False if it is read-only."""


@dataclass
class Pointee:
    label: str
    """The argument's name and, if it has one, its address."""
    array: NDArray[Any]
    host_address: int | None = None
    """Where in a C program the array was copied from."""


class VendorCall:
    """What a `CFunction`'s body reads its arguments with. It is of the private form until `on_cores`."""

    def __init__(self, operator: Operator, name: str, device: Device, dtype: np.dtype[Any], host: Host | None) -> None:
        self.dtype = dtype
        """Of the function's prefix."""
        self._operator, self._name = operator, name
        self._outputs: list[int] = []
        self._device, self._chip, self._host = device, device.chip, host
        self._private = True
        self._core_mask: int | None = None
        self._pointees: list[Pointee] = []

    def on_cores(self, core_mask: Any) -> None:
        self._private, self._core_mask = False, whole(core_mask, "core_mask")
        try:
            masks.resolve(self._chip, self._core_mask)
        except EmuError as error:
            raise EmuError(f"core_mask: {error}") from None

    @staticmethod
    def within(what: str, value: int, least: int = 0, most: int = 2**31 - 1) -> int:
        if not least <= value <= most:
            raise EmuError(f"{what} is {value}. Use {least} to {most}.")
        return value

    def operand(self, name: str, pointer: Any, shape: tuple[int, ...], dtype: Any = None) -> NDArray[Any]:
        """A tensor to read, which DMA must be able to reach. By default it has the prefix's dtype."""
        return self._tensor(name, pointer, shape, dtype).array

    def output(self, name: str, pointer: Any, shape: tuple[int, ...], dtype: Any = None) -> None:
        """Where the operator's next output goes. It must lie apart from the arguments so far, so it comes last."""
        self._require_apart(self._tensor(name, pointer, shape, dtype))
        self._outputs.append(int(pointer))

    def _tensor(self, name: str, pointer: Any, shape: tuple[int, ...], dtype: Any) -> Pointee:
        if not _is_address(pointer):
            raise EmuError(
                f"{name} must be a device address, not a {type(pointer).__name__} in host memory. "
                f"Put the data in {self._homes()}, with Device.write, and pass that address."
            )
        address = int(pointer)
        label, window = f"{name} at {address:#x}", self._chip.window_at(address)
        if window is None:
            where = f"is in host memory or unmapped, outside {self._chip.name}'s memory"
            raise EmuError(f"{label} {where}. Put it in {self._homes()}.")
        if not self._admits(window):
            this, other = ("_p", "_s") if self._private else ("_s", "_p")
            raise EmuError(
                f"{label} is in {window.label}, but {this} operands must be in {self._homes()}. "
                f"Move it, or call the {other} function."
            )
        if self._private:
            self._take_core(label, window.core or 0)
        return self._at(name, address, shape, self.dtype if dtype is None else np.dtype(dtype))

    def values(self, name: str, pointer: Any, count: int, dtype: np.dtype[Any]) -> Pointee:
        """A few values, which may lie anywhere."""
        if not count:
            return Pointee(name, np.empty(0, dtype))
        if _is_address(pointer):
            return self._at(name, int(pointer), (count,), dtype)
        return self._keep(Pointee(name, _from_python(name, pointer, count, dtype)))

    def fields(
        self, name: str, pointer: Any, count: int, dtype: Any, pointers: Sequence[int] = ()
    ) -> tuple[str, list[Any]]:
        """An array of parameters, and its label. At the places of `pointers`, Python may pass the lists themselves."""
        own = {}
        if isinstance(pointer, list | tuple):
            own = {index: each for index, each in enumerate(pointer) if index in pointers}
            pointer = [0 if index in own else each for index, each in enumerate(pointer)]
        found = self.values(name, pointer, count, np.dtype(dtype))
        return found.label, [own.get(index, number) for index, number in enumerate(found.array.tolist())]

    def shape(self, name: str, pointer: Any, rank: int) -> tuple[int, ...]:
        """From an array of ints."""
        found = self.values(name, pointer, rank, np.dtype(np.int32))
        extents = tuple(found.array.tolist())
        if min(extents, default=0) < 0:
            raise EmuError(f"{found.label} is {extents}. No dimension may be negative.")
        return extents

    def counter(self, name: str, pointer: Any) -> Pointee:
        """One int that the call will write."""
        if _is_address(pointer):
            counter = self._at(name, int(pointer), (1,), np.dtype(np.int32))
        elif _holds_a_count(pointer):
            counter = self._keep(Pointee(name, pointer[(*[slice(1)] * pointer.ndim, ...)]))
        else:
            raise EmuError(f"{name} is written to. Pass a device address, or an array as in np.zeros(1, np.int32).")
        self._require_apart(counter)
        self.write_back(counter)  # unchanged, to find a read-only pointer before the output is written
        return counter

    def write_back(self, pointee: Pointee) -> None:
        address = pointee.host_address
        if self._host and address is not None and not self._host.write(address, pointee.array.tobytes()):
            raise EmuError(f"{pointee.label} is read-only. Pass the address of a variable.")

    def _require_apart(self, written: Pointee) -> None:
        for other in self._pointees:
            if other is not written and _overlap(written, other):
                raise EmuError(
                    f"{written.label} ({written.array.nbytes:,} bytes) overlaps {other.label} "
                    f"({other.array.nbytes:,} bytes). Move one of them."
                )

    def run(self, *inputs: Any, variant: Operator | None = None, **parameters: Any) -> Run:
        """Runs the operator that declares the function; or in its place a variant, under the function's name."""
        from emu.runtime.job import Job  # it imports Numba

        operator = self._operator
        if variant:
            operator = copy.copy(variant)
            operator.name = self._name
        job = Job(self._device, Options(self._core_mask, "private" if self._private else "shared"))
        return operator.run(job, Request(output_addresses=tuple(self._outputs)), inputs, parameters)

    def _at(self, name: str, address: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Pointee:
        address %= 2**64  # params holds its pointer with a sign
        label = f"{name} at {address:#x}"
        nbytes = tensor_bytes(shape, dtype, label)
        alignment = dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize
        if address % alignment:
            raise EmuError(f"{label} is misaligned. For {dtypes.name_of(dtype)}, use a multiple of {alignment}.")
        if self._host is None or self._chip.window_at(address):
            data = self._device.memory.bytes_at(address, nbytes, 0, name)
            return self._keep(Pointee(label, data.view(dtype).reshape(shape)))
        if (copied := self._host.read(address, nbytes)) is None:
            raise EmuError(
                f"{label} cannot be read ({nbytes} bytes). Pass a valid pointer, and do not cast it through int: "
                "the host's pointers have 64 bits."
            )
        return self._keep(Pointee(label, np.frombuffer(copied, dtype).copy(), address))

    def _keep(self, pointee: Pointee) -> Pointee:
        self._pointees.append(pointee)
        return pointee

    def _take_core(self, label: str, core: int) -> None:
        """The private form runs on the core in whose L2 its first operand lies."""
        if self._core_mask not in (None, 1 << core):
            first = masks.cores_of(self._core_mask or 0)[0]
            raise EmuError(
                f"{label} is in core {core}'s L2, but the input is in core {first}'s. Put both in one core's L2."
            )
        self._core_mask = 1 << core

    def _admits(self, window: Window) -> bool:
        return (window.region == "l2") == self._private

    def _homes(self) -> str:
        windows = [window for window in self._chip.windows if window.core is None and self._admits(window)]
        return " or ".join(map(span_of, reversed(windows)))


def _is_address(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _holds_a_count(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.size > 0 and value.flags.writeable and value.dtype in ("i4", "i8")


def _overlap(one: Pointee, other: Pointee) -> bool:
    if one.host_address is None or other.host_address is None:
        return np.may_share_memory(one.array, other.array)
    return -one.array.nbytes < one.host_address - other.host_address < other.array.nbytes


def _from_python(name: str, given: Any, count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """The first `count` values, as C would read them from a longer array."""
    if not isinstance(given, list | tuple | np.ndarray):
        raise EmuError(f"{name} must be a device address, a list or an array, not {given!r}.")
    values = given.reshape(-1) if isinstance(given, np.ndarray) else given
    if dtype.kind == "c" and len(values) >= 2 * count and not any(map(np.iscomplexobj, values[: 2 * count])):
        return _from_python(name, values, 2 * count, np.finfo(dtype).dtype).view(dtype)
    if len(values) < count:
        raise EmuError(f"{name} must hold {count} values, but it has {len(values)}.")
    if isinstance(values, np.ndarray) and values.dtype == dtype:
        return np.ascontiguousarray(values[:count])
    return np.array([dtypes.scalar(values[i], dtype, f"{name}[{i}]") for i in range(count)], dtype)
