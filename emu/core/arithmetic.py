"""Element-wise primitives and reductions."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.compiler.decorators import routine
from emu.compiler.pointers import flat, view
from emu.compiler.vector import GROUP, count_ones, nonzero_bits
from emu.core.counting import count, count_chain, dtype_code, record
from emu.core.elements import apart, bytes_of, comparable, get, like, put, require_contiguous, wide
from emu.core.summation import total
from emu.limits import MAX_CHARGED_CYCLES
from emu.log.counts import OP
from emu.log.events import CHARGE, EVENT, PRIMITIVE
from emu.machine.state import FAULT, State, append, fail, writes

Buffer = NDArray[Any]


class Arithmetic(State):
    """Each primitive does its work on contiguous buffers of equal size, and logs its bytes and its operations.

    `a` and `b` are buffers or scalars, and all share one dtype. `out` may overlap them.
    """

    def lanes(self, buffer: Buffer) -> int:
        """How many of `buffer`'s elements one vector holds."""
        return max(1, self._vector_bytes // buffer.itemsize)

    def charge(self, cycles: float) -> None:
        """Adds cycles for work done outside the vector primitives. A fraction is rounded up."""
        add_charge(self, np.ceil(np.float64(cycles)))

    @writes("out")
    def fill(self, out: Buffer, value: Any) -> None:
        """`out[:] = value`"""
        require_contiguous(self, out=out)
        _copy(self, PRIMITIVE.fill, flat(out), like(value, out))

    @writes("out")
    def copy(self, out: Buffer, source: Buffer) -> None:
        """`out[:] = source`, converting between dtypes. A float past an integer's range saturates, and NaN gives 0."""
        require_contiguous(self, out=out, source=source)
        _copy(self, PRIMITIVE.copy, flat(out), flat(source))
        into, out_of = dtype_code(out.dtype), dtype_code(source.dtype)
        if into != out_of or out.itemsize != source.itemsize:
            count(self, OP.convert, out.size, max(into, out_of))

    @writes("out")
    def add(self, out: Buffer, a: Any, b: Any) -> None:
        require_contiguous(self, out=out, a=a, b=b)
        _apply(self, PRIMITIVE.add, np.add, flat(out), like(flat(a), out), like(flat(b), out))
        count(self, OP.add, out.size, dtype_code(out.dtype))

    @writes("out")
    def subtract(self, out: Buffer, a: Any, b: Any) -> None:
        require_contiguous(self, out=out, a=a, b=b)
        _apply(self, PRIMITIVE.subtract, np.subtract, flat(out), like(flat(a), out), like(flat(b), out))
        count(self, OP.add, out.size, dtype_code(out.dtype))

    @writes("out")
    def multiply(self, out: Buffer, a: Any, b: Any) -> None:
        require_contiguous(self, out=out, a=a, b=b)
        _apply(self, PRIMITIVE.multiply, np.multiply, flat(out), like(flat(a), out), like(flat(b), out))
        count(self, OP.multiply, out.size, dtype_code(out.dtype))

    @writes("out")
    def divide(self, out: Buffer, a: Any, b: Any) -> None:
        """True division, for floats."""
        require_contiguous(self, out=out, a=a, b=b)
        like(1.0, out)  # refuses an integer buffer
        _apply(self, PRIMITIVE.divide, np.divide, flat(out), like(flat(a), out), like(flat(b), out))
        count(self, OP.divide, out.size, dtype_code(out.dtype))

    @writes("out")
    def minimum(self, out: Buffer, a: Any, b: Any) -> None:
        require_contiguous(self, out=out, a=a, b=b)
        _apply(self, PRIMITIVE.minimum, np.minimum, flat(out), like(flat(a), out), like(flat(b), out))
        count(self, OP.compare, out.size, dtype_code(out.dtype))

    @writes("out")
    def maximum(self, out: Buffer, a: Any, b: Any) -> None:
        require_contiguous(self, out=out, a=a, b=b)
        _apply(self, PRIMITIVE.maximum, np.maximum, flat(out), like(flat(a), out), like(flat(b), out))
        count(self, OP.compare, out.size, dtype_code(out.dtype))

    @writes("mask")
    def equal(self, mask: Buffer, a: Buffer, b: Any) -> None:
        """`mask[:] = a == b`. The mask may be of any dtype, here and in the other comparisons."""
        require_contiguous(self, mask=mask, a=a, b=b)
        _apply(self, PRIMITIVE.equal, np.equal, flat(mask), flat(a), comparable(flat(b), a))
        count(self, OP.compare, mask.size, dtype_code(a.dtype))

    @writes("mask")
    def not_equal(self, mask: Buffer, a: Buffer, b: Any) -> None:
        require_contiguous(self, mask=mask, a=a, b=b)
        _apply(self, PRIMITIVE.not_equal, np.not_equal, flat(mask), flat(a), comparable(flat(b), a))
        count(self, OP.compare, mask.size, dtype_code(a.dtype))

    @writes("mask")
    def less(self, mask: Buffer, a: Buffer, b: Any) -> None:
        require_contiguous(self, mask=mask, a=a, b=b)
        _apply(self, PRIMITIVE.less, np.less, flat(mask), flat(a), comparable(flat(b), a))
        count(self, OP.compare, mask.size, dtype_code(a.dtype))

    @writes("mask")
    def less_equal(self, mask: Buffer, a: Buffer, b: Any) -> None:
        require_contiguous(self, mask=mask, a=a, b=b)
        _apply(self, PRIMITIVE.less_equal, np.less_equal, flat(mask), flat(a), comparable(flat(b), a))
        count(self, OP.compare, mask.size, dtype_code(a.dtype))

    @writes("mask")
    def greater(self, mask: Buffer, a: Buffer, b: Any) -> None:
        require_contiguous(self, mask=mask, a=a, b=b)
        _apply(self, PRIMITIVE.greater, np.greater, flat(mask), flat(a), comparable(flat(b), a))
        count(self, OP.compare, mask.size, dtype_code(a.dtype))

    @writes("mask")
    def greater_equal(self, mask: Buffer, a: Buffer, b: Any) -> None:
        require_contiguous(self, mask=mask, a=a, b=b)
        _apply(self, PRIMITIVE.greater_equal, np.greater_equal, flat(mask), flat(a), comparable(flat(b), a))
        count(self, OP.compare, mask.size, dtype_code(a.dtype))

    @writes("out")
    def select(self, out: Buffer, mask: Buffer, a: Any, b: Any) -> None:
        """`out[:] = np.where(mask, a, b)`"""
        require_contiguous(self, out=out, mask=mask, a=a, b=b)
        _select(self, flat(out), flat(mask), like(flat(a), out), like(flat(b), out))

    @writes()
    def sum(self, buffer: Buffer) -> Any:
        """Integers add up in 64 bits. Real floats add up in NumPy's order, so that the bits are `np.sum`'s."""
        require_contiguous(self, buffer=buffer)
        record(self, PRIMITIVE.sum, buffer.size * buffer.itemsize, 0, 0)
        count(self, OP.add, buffer.size, dtype_code(buffer.dtype))
        return _sum(flat(buffer))

    @writes()
    def min(self, buffer: Buffer) -> Any:
        require_contiguous(self, buffer=buffer)
        return _reduce(self, PRIMITIVE.min, np.minimum, flat(buffer))

    @writes()
    def max(self, buffer: Buffer) -> Any:
        require_contiguous(self, buffer=buffer)
        return _reduce(self, PRIMITIVE.max, np.maximum, flat(buffer))

    @writes()
    def count_nonzero(self, buffer: Buffer) -> int:
        """NaN and subnormals are non-zero; -0.0 is zero; a complex value is non-zero if either part is."""
        require_contiguous(self, buffer=buffer)
        return _count_nonzero(self, flat(buffer))

    @writes("buffer")
    def prefix_sum(self, buffer: Buffer, carry: int) -> int:
        """Replaces each integer by `carry` plus the sum of those before it, and returns the carry for the next."""
        require_contiguous(self, buffer=buffer)
        return _prefix_sum(self, flat(buffer), carry)


@routine
def _count_nonzero(core: State, buffer: Buffer) -> int:
    record(core, PRIMITIVE.count_nonzero, buffer.size * buffer.itemsize, 0, 0)
    whole = buffer.size // GROUP
    hits = count_ones(nonzero_bits(buffer, whole * GROUP, buffer.size - whole * GROUP))
    for group in range(whole):
        hits += count_ones(nonzero_bits(buffer, group * GROUP, GROUP))
    return hits


@routine
def _prefix_sum(core: State, values: Buffer, carry: int) -> int:
    for i in range(values.size):
        value = wide(values[i])
        put(values, i, wide(carry))
        carry = wide(carry) + value
    nbytes = values.size * values.itemsize
    record(core, PRIMITIVE.prefix_sum, nbytes, nbytes, 0)
    count_chain(core, values.size)
    count(core, OP.add, values.size, dtype_code(values.dtype))
    return carry


@routine
def _sum(buffer: Buffer) -> Any:
    return total(buffer)


@routine
def add_charge(core: State, amount: float) -> None:
    if not abs(amount) <= MAX_CHARGED_CYCLES - core._charged:
        fail(core, FAULT.bad_charge, 0, 0, 0)
    cycles = int(amount)
    if cycles < 0:
        fail(core, FAULT.negative, cycles, 0, 0)
    core._charged += cycles
    if core._logged:  # a charge for each element must not cost an event for each
        last = view(core._log, core._logged, EVENT)[core._logged - 1]
        if last["kind"] == CHARGE and last["phase"] == core._phase and last["tile"] == core._tile:
            last["count"] += cycles
            return
    append(core, CHARGE)["count"] = cycles


@routine
def _copy(core: State, primitive: int, out: Buffer, source: Any) -> None:
    record(core, primitive, bytes_of(core, source, out.size), out.size * out.itemsize, 0)
    values = apart(core, source, out, 0)
    for i in range(out.size):
        put(out, i, get(values, i))


@routine
def _apply(core: State, primitive: int, ufunc: Any, out: Buffer, a: Any, b: Any) -> None:
    read_bytes = bytes_of(core, a, out.size) + bytes_of(core, b, out.size)
    record(core, primitive, read_bytes, out.size * out.itemsize, 0)
    x, y = apart(core, a, out, 0), apart(core, b, out, 1)
    for i in range(out.size):
        put(out, i, ufunc(get(x, i), get(y, i)))


@routine
def _select(core: State, out: Buffer, mask: Buffer, a: Any, b: Any) -> None:
    read_bytes = bytes_of(core, mask, out.size) + bytes_of(core, a, out.size) + bytes_of(core, b, out.size)
    record(core, PRIMITIVE.select, read_bytes, out.size * out.itemsize, 0)
    chosen, x, y = apart(core, mask, out, 0), apart(core, a, out, 1), apart(core, b, out, 2)
    for i in range(out.size):
        put(out, i, get(x, i) if get(chosen, i) != 0 else get(y, i))


@routine
def _reduce(core: State, primitive: int, ufunc: Any, buffer: Buffer) -> Any:
    if buffer.size == 0:
        fail(core, FAULT.sizes_differ, 1, 0, 0)
    record(core, primitive, buffer.size * buffer.itemsize, 0, 0)
    count(core, OP.compare, buffer.size, dtype_code(buffer.dtype))
    result = get(buffer, 0)
    for i in range(1, buffer.size):
        result = ufunc(result, get(buffer, i))
    return result
