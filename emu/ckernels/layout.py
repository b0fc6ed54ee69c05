"""Where a program's variables, stack and heap lie."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from emu.ckernels.addresses import PRIVATE_BYTES, Map
from emu.ckernels.toolchain.linker import HEAP, STACK
from emu.compiler.ir import Variable
from emu.errors import EmuError
from emu.values.units import exact_bytes

STACK_BYTES = 2**20
HEAP_BYTES = 2**26
FUNCTION_BYTES = 16
"""A pointer to a function is its number times this, from `Layout.functions` on."""
_TABLE_BYTES = 2**20


class Layout(NamedTuple):
    """Ranges of the chip's addresses. What lies at a local address of L2, or in `private`, is each core's own."""

    variables: dict[str, range]
    stack: range
    heap: range
    private: range
    """A window that each core has outside the chip's map, and that is priced as its L2."""
    tables: range
    """A part of that, for the constant tables that the optimiser makes."""
    functions: int


def packed(variables: Iterable[Variable], start: int) -> dict[str, range]:
    """One after another, from that address on."""
    found = {}
    for variable in variables:
        start += -start % max(variable.alignment, 8)
        found[variable.name] = range(start, start := start + variable.nbytes)
    return found


def laid_out(variables: Sequence[Variable], addresses: Map, on_chip: Mapping[str, range]) -> Layout:
    """`on_chip` has what a linker has placed, which may include STACK and HEAP. The rest is in the private window."""
    rest = _off_the_map([each for each in variables if each.name not in on_chip], addresses)
    placed = rest.variables | {each.name: on_chip[each.name] for each in variables if each.name in on_chip}
    return rest._replace(variables=placed, stack=on_chip.get(STACK, rest.stack), heap=on_chip.get(HEAP, rest.heap))


def _off_the_map(variables: Iterable[Variable], addresses: Map) -> Layout:
    """The stack, then the variables, then the heap."""
    stack = range(addresses.private, addresses.private + STACK_BYTES)
    placed = packed(variables, stack.stop)
    end = max((each.stop for each in placed.values()), default=stack.stop)
    tables = range(end + -end % 64, end + -end % 64 + _TABLE_BYTES)
    heap = range(tables.stop, tables.stop + HEAP_BYTES)
    if heap.stop - stack.start > PRIVATE_BYTES:
        raise EmuError(
            f"The globals take {exact_bytes(end - stack.stop)} on each core, which is more than emu keeps. "
            "Pass large arrays as arguments, or put them at addresses in DDR."
        )
    return Layout(placed, stack, heap, range(stack.start, heap.stop), tables, addresses.private + PRIVATE_BYTES)
