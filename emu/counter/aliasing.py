"""Which of a loop's loads must wait for which of its stores, as far as TI's compiler can tell."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from emu.compiler.ir import Instruction
from emu.counter.addresses import Polynomial, constant, plus, size_of
from emu.log.loops import Dependence

_MOST_DEPENDENCES = 512


class Target(NamedTuple):
    """What the compiler knows of the memory that a pointer leads to."""

    array: str
    """The pointer that the loop indexes."""
    roots: set[str]
    """The pointers that it is worked out from."""
    restricted: set[str]
    is_restricted_twice: bool
    parameters: list[Instruction]
    """The function's parameters that it may come from. What a caller passes for them is not known there."""
    is_variable: bool
    """Whether the roots are all variables, and not pointers to who knows what."""
    is_unshared: bool
    """Whether they are all constants or on the function's own stack, where no other pointer is taken to lead."""


class Access(NamedTuple):
    index: int  # type: ignore[assignment]
    """The index of its operation in the graph."""
    instruction: Instruction
    address: Polynomial
    stride: Polynomial | None
    """The bytes from one trip to the next, or None if they vary."""
    target: Target


def dependences(accesses: Sequence[Access]) -> list[Dependence]:
    stores = [each for each in accesses if each.instruction.opcode == "store"]
    is_lone_store = len(stores) == 1 and not _stands_for_several(stores[0].instruction)
    found: list[Dependence] = []
    for store in stores:
        for load in (each for each in accesses if each.instruction.opcode == "load"):
            if not (_are_apart(store.target, load.target) or _keeps_its_value(load, store, is_lone_store)):
                found += _between(store, load)
    return found if len(found) <= _MOST_DEPENDENCES else _nearest(found)


def _nearest(found: list[Dependence]) -> list[Dependence]:
    """Thins out a large loop's: a load waits for the last store before it, and a store holds up the next load."""
    nearest_last = sorted(found, key=lambda each: (-each.trips, each.source - each.target))
    of_loads = {(each.target, each.kind): each for each in nearest_last}
    of_stores = {(each.source, each.kind): each for each in nearest_last}
    return sorted({*of_loads.values(), *of_stores.values()})


def _are_apart(store: Target, load: Target) -> bool:
    if store.restricted != load.restricted or store.is_restricted_twice:
        return True
    named = (store.is_variable and load.is_variable) or store.is_unshared or load.is_unshared
    return named and store.roots.isdisjoint(load.roots)


def _is_one_pointer(store: Target, load: Target) -> bool:
    """Whether the compiler can compare the two addresses."""
    return store.roots == load.roots and store.parameters == load.parameters and len(store.parameters) < 2


def _keeps_its_value(load: Access, store: Access, is_lone_store: bool) -> bool:
    """A size or a pitch is read once if what the loop stores is of another type.

    C lets a store of bytes change anything. The published loops reload their pitches only beside two such stores.
    """
    is_same_type = load.instruction.type == store.instruction.type
    if load.stride != {} or is_same_type or _is_one_pointer(store.target, load.target):
        return False
    return size_of(store.instruction) > 1 or is_lone_store


def _stands_for_several(store: Instruction) -> bool:
    """LLVM makes one store, with no line, of those in the two arms of an `if`."""
    return bool(store.location) and store.block.function.module.position_of(str(store.location))[0] == 0


def _between(store: Access, load: Access) -> Iterator[Dependence]:
    is_earlier, distance = store.index < load.index, plus(store.address, load.address, -1)
    next_load = 0 if is_earlier else 1
    is_one_pointer, gap = _is_one_pointer(store.target, load.target), constant(distance)
    if (store.target.parameters or load.target.parameters) and not is_one_pointer:
        yield Dependence(store.index, load.index, next_load, "alias")
        return
    if gap is None:
        if distance == store.stride == load.stride:
            yield Dependence(store.index, load.index, 1, "memory")
        else:
            is_one_array = store.target.array == load.target.array or (is_one_pointer and store.target.is_variable)
            yield Dependence(store.index, load.index, next_load, "index" if is_one_array else "alias")
        return

    def overlaps(offset: int) -> bool:
        return -size_of(store.instruction) < offset < size_of(load.instruction)

    if load.instruction.is_volatile and overlaps(gap) and store.stride == {}:
        yield Dependence(store.index, load.index, next_load, "volatile")
    elif overlaps(gap) and (is_earlier or store.stride == {}):
        yield Dependence(store.index, load.index, next_load, "memory")
    elif store.stride is None:
        yield Dependence(store.index, load.index, 1, "index")
    elif (step := constant(store.stride)) and (trips := round(gap / step)) > 0 and overlaps(gap - trips * step):
        yield Dependence(store.index, load.index, trips, "memory")
