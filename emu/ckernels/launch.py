"""Loads a C function, and has the scheduler run it on the masked cores."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.ckernels.core import CCore
from emu.ckernels.layout import Layout
from emu.ckernels.libc import host
from emu.ckernels.libc.folder import Folder
from emu.ckernels.loader import Image, Loader
from emu.ckernels.services import SERVICES
from emu.ckernels.toolchain.linker import overlap
from emu.ckernels.unit import Unit
from emu.compiler.pointers import host_address, plain_view
from emu.errors import EmuError
from emu.log.events import STORE
from emu.machine import faults
from emu.machine.faults import FAULT, Finding
from emu.machine.machine import Machine
from emu.machine.memory import Allocation, Placed
from emu.machine.scheduler import Scheduler, Service
from emu.machine.windows import Argument, Windows
from emu.runtime.foreign import Launch
from emu.runtime.launcher import run_in_turns
from emu.values.units import exact_bytes


class Executable(NamedTuple):
    """A function as machine code."""

    entry: int
    values: Sequence[tuple[int, NDArray[np.uint8]]]
    """The first values of variables, by their addresses."""
    polls: bool

    @classmethod
    def at(cls, entry: int, table: int) -> Executable:
        """Reads the table that emu.ckernels.rewrite leaves beside the entry."""
        polls, count = plain_view(table, 2, np.int64).tolist()
        rows = plain_view(table + 16, (count, 3), np.int64).tolist()
        return cls(
            entry, [(address, plain_view(data, nbytes, np.uint8)) for address, data, nbytes in rows], bool(polls)
        )


def run(
    launch: Launch, unit: Unit, executable: Executable, folder: Folder, argv: Sequence[bytes] | None = None
) -> tuple[list[str], list[CCore]]:
    """Gives the warnings, and the cores as they ended. With `argv`, the function is `main`."""
    machine, first_phase = launch.machine, launch.machine.phases
    machine.use_addresses(launch.operands.lie_in_the_devices_l2)
    loader = machine.programs = machine.programs or Loader(machine, launched=launch.operands.home.region != "l2")
    if loader.caches and loader.phases != first_phase:
        loader.caches.forget_lines()
    if unit.digest not in loader.images:
        loader.images[unit.digest] = Image(machine, unit, loader.objects)
    image = loader.images[unit.digest]
    image.load(executable.values)
    loader.contexts["port"]["polls"] = executable.polls

    arguments = _arguments(launch, loader, unit)
    windows = Windows(machine, arguments, loader.registers.ranges)
    cores = {index: CCore(machine, unit, image, windows, index) for index in launch.active}
    blocks = {index: _block(launch, arguments, core, argv) for index, core in cores.items()}
    scheduler = Scheduler(machine, launch.active, loader.clock.cycles)
    loader.registers.serve(scheduler)
    scheduler.services |= {service: _bound(serve, cores) for service, serve in SERVICES.items()}
    callers = {index: host.Caller(core, unit.pointer_bytes, loader.streams, folder) for index, core in cores.items()}
    scheduler.services |= {number: _of_the_library(name, callers) for name, number in host.NUMBERS.items()}
    run_in_turns(launch, scheduler, executable.entry, lambda index: host_address(blocks[index]))
    loader.streams.flush()
    loader.phases = machine.phases
    loader.registers.name_polled()
    if unit.board:
        _park(machine, unit, scheduler)

    _name_memories(launch, loader, windows, first_phase)
    verdict = launch.verdict(faults.C)
    verdict.enforce({})
    for core in cores.values():
        reach = min(core.context["l2_reach"] + launch.operands.l2_bytes, launch.chip.l2_free_bytes)
        core.state["_l2_peak"] = max(core.state["_l2_peak"], reach)
    ended = list(cores.values())
    return [*verdict.warnings(), *loader.registers.warnings(), *_outgrown(launch, unit, ended)], ended


def _park(machine: Machine, unit: Unit, scheduler: Scheduler) -> None:
    """A board's program often ends in a loop with no way out. That is no deadlock, unless a core waits otherwise."""
    stuck = {core: fault for core in range(len(machine.cores)) if (fault := machine.fault_of(core)).fault}
    spins = all(fault.fault in (FAULT.endless, FAULT.no_flag) for fault in stuck.values())
    if not (stuck and spins and scheduler.waits.keys() <= stuck.keys()):
        return
    if {fault.site for fault in stuck.values()} <= unit.sites_without_exit():
        for core, fault in stuck.items():
            machine.fail(core, Finding(FAULT.none, 0))
            machine.warn(core, Finding(FAULT.parked, fault.site))


def _bound(serve: Callable[[CCore, int, int], int], cores: dict[int, CCore]) -> Service:
    return lambda index, a, b: serve(cores[index], a, b)


def _of_the_library(name: str, callers: dict[int, host.Caller]) -> Service:
    return lambda index, a, b: callers[index].serve(name, a, b)


def _arguments(launch: Launch, loader: Loader, unit: Unit) -> list[Argument]:
    """The arrays, in order. The job's tensors learn the addresses that they get."""
    tensors, layout = launch.arguments.tensors, unit.layout
    arrays = [value for value in launch.arguments.values if isinstance(value, np.ndarray)]
    placed = loader.addresses_of(tensors, [layout.stack, layout.heap, *layout.variables.values()])
    for tensor, (address, _) in zip(tensors, placed, strict=True):
        if tensor.allocation.region == "l2" and not launch.machine.memory.locate(tensor.host):
            _require_clear(tensor.placement.name, range(address, address + tensor.allocation.nbytes), layout)
        launch.operands.tensors[tensor.index] = tensor._replace(placement=tensor.placement._replace(address=address))
    return [
        Argument(address, address + array.nbytes, guard, tensor, array.flags.writeable)
        for (address, guard), tensor, array in zip(placed, tensors, arrays, strict=True)
    ]


def _require_clear(name: str, addresses: range, layout: Layout) -> None:
    """A private operand is shown over what lies at its address, so it would hide a variable."""
    taken = {**layout.variables, "the stack": layout.stack, "the heap": layout.heap}
    if other := next((other for other, each in taken.items() if overlap(each, addresses)), None):
        raise EmuError(
            f"The private operand {name} would lie over {other}, at {addresses.start:#x} in L2. Move the program's "
            "sections with a linker command file, or pass the operand in shared memory."
        )


def _block(launch: Launch, arrays: list[Argument], core: CCore, argv: Sequence[bytes] | None) -> NDArray[np.int64]:
    addresses, words = (array.start for array in arrays), []
    for value in launch.arguments.values:
        if isinstance(value, float):
            (value,) = struct.unpack("q", struct.pack("d", value))
        words.append(next(addresses) if isinstance(value, np.ndarray) else value)
    if argv is not None and words:
        words[:2] = len(argv), _put_strings(core, argv)
    return np.array([*words, 0], np.int64)


def _put_strings(core: CCore, strings: Sequence[bytes]) -> int:
    """They lie at the end of the room for tables, since a board's heap may be too small for them."""
    word_bytes, tables = core.unit.pointer_bytes, core.unit.layout.tables
    *offsets, nbytes = itertools.accumulate(
        (len(each) + 1 for each in strings), initial=word_bytes * (len(strings) + 1)
    )
    if nbytes > len(tables) // 2:
        raise EmuError(f"The program's arguments take over {exact_bytes(len(tables) // 2)}. Pass them in a file.")
    start = tables.stop - nbytes - -nbytes % 8
    pointers = np.array([*(start + offset for offset in offsets), 0], f"u{word_bytes}")
    core.write(start, pointers.tobytes() + b"".join(each + b"\0" for each in strings))
    return start


def _name_memories(launch: Launch, loader: Loader, windows: Windows, first_phase: int) -> None:
    """Each memory that a DMA has reached outside any argument becomes a tensor of the job."""
    tensors = launch.operands.tensors
    for index in launch.active:
        events = launch.machine.events(index, first_phase)
        is_unnamed = (events["kind"] <= STORE) & (events["tensor"] < 0)
        for number in np.unique(events["tensor"][is_unnamed]).tolist():
            name, region, address, nbytes, *_ = placement = windows.memories[~number]
            if name not in loader.memories:
                loader.memories[name] = len(tensors)
                allocation = Allocation(name, region, address, nbytes, 0, False)
                tensors.append(Placed(len(tensors), placement, allocation, 0, (), (0, 0)))
            events["tensor"][is_unnamed & (events["tensor"] == number)] = loader.memories[name]


def _outgrown(launch: Launch, unit: Unit, cores: Sequence[CCore]) -> Iterator[str]:
    """What lies outside the chip's map is priced as L2, where a board keeps only so much for it."""
    layout, kept = unit.layout, launch.chip["l2.reserved_bytes"]
    nbytes = sum(len(each) for each in layout.variables.values() if each.start in layout.private)
    if layout.stack.start in layout.private:
        nbytes += max(layout.stack.stop - int(core.context["stack_low"]) for core in cores)
    if layout.heap.start in layout.private:
        nbytes += max(core.heap.peak_bytes for core in cores)
    if nbytes > kept:
        yield (
            f"In phase {launch.phase!r}, globals, stack and heap take {exact_bytes(nbytes)} on a core, and L2 keeps "
            f"{exact_bytes(kept)} for them. They are priced as L2 all the same: on a board, leave them room there."
        )
