"""Runs a C function on the masked cores, in turn from barrier to barrier, so that no result depends on luck."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.ckernels.access import end_stretch
from emu.ckernels.board import Board
from emu.ckernels.context import STRETCH
from emu.ckernels.core import CCore
from emu.ckernels.findings import Findings
from emu.ckernels.unit import Unit
from emu.ckernels.windows import Windows
from emu.compiler import threads
from emu.machine.state import Stop
from emu.runtime.foreign import Launch


class Returned(NamedTuple):
    warnings: list[str]
    results: list[int]
    """What each core returned, if the function returns an int."""


def run(launch: Launch, unit: Unit, entry: int, argv: Sequence[bytes] | None = None) -> Returned:
    """With `argv`, the function's first two arguments are those of `main`."""
    group = launch.group
    board = group.foreign = group.foreign or Board(launch.chip, launch.memory, len(group.cores), group.checked)
    windows, first_phase = Windows(launch, board, unit), len(group.ends)
    places = [place for place, core in enumerate(group.cores) if launch.core_mask >> core & 1]
    cores = [CCore(group, board, unit, windows, place) for place in places]
    for core in cores:
        block = _block(launch, windows)
        if argv is not None:
            block[:2] = len(argv), _put_strings(core, unit, argv)
        core.prepare(entry, block)
    findings = Findings(launch, board, unit, windows, cores)
    with threads.exclusive():  # another thread's kernel would work in the same L2
        try:
            _take_turns(launch, cores, findings)
        finally:
            board.contexts["stop"] = 1
            for core in cores:
                core.turn.end()
                del core.turn  # it refers to the core, and so to the arguments
    windows.name_memories(group.last_phase_events(len(group.ends) - first_phase))
    warnings = list(findings.warnings())
    for core in cores:
        _finish(launch, board, core)
    return Returned(warnings, [int(core.result[0]) for core in cores])


def _block(launch: Launch, windows: Windows) -> NDArray[np.int64]:
    addresses, words = iter(windows.addresses), []
    for value in launch.arguments.values:
        if isinstance(value, float):
            (value,) = struct.unpack("q", struct.pack("d", value))
        words.append(next(addresses) if isinstance(value, np.ndarray) else value)
    return np.array([*words, 0, 0], np.int64)


def _put_strings(core: CCore, unit: Unit, strings: Sequence[bytes]) -> int:
    def put(data: bytes) -> int:
        address = core.private.heap.allocate(len(data), 0)
        core.private.pages[address - unit.map.private :][: len(data)] = np.frombuffer(data, np.uint8)
        return address

    return put(np.array([*(put(each + b"\0") for each in strings), 0], np.int64).tobytes())


def _take_turns(launch: Launch, cores: list[CCore], findings: Findings) -> None:
    group, states, running = launch.group, launch.group.states, cores
    while running:
        states["_phase"], states["_tile"], states["_phase_tallied"] = len(group.ends) - 1, -1, states["_tallied"]
        states["_waited"] = states["_issued"]  # the timing of a phase's end waits for all DMA
        for core in running:
            core.barrier = None
            core.context["stretch"] += STRETCH
            core.turn.take()
            findings.enforce(core)
            if core.context["far_count"]:
                try:
                    end_stretch(core.address)
                except Stop:
                    findings.enforce(core)
        group.end_phase()
        running = [core for core in cores if not core.turn.done]
        findings.at_barrier(running)


def _finish(launch: Launch, board: Board, core: CCore) -> None:
    """As with a Python kernel, the end of the call waits for all DMA."""
    handles = core.context["handles"]
    for act in handles["act"][handles["act"] != 0].tolist():
        while act and board.acts is not None:
            board.acts[act]["pending"], act = 0, board.acts[act]["earlier"]
    handles["act"] = handles["ticket"] = 0
    reach = min(core.context["l2_reach"] + launch.operands.l2_bytes, launch.chip.l2_free_bytes)
    core.state["_l2_peak"] = max(core.state["_l2_peak"], reach)
