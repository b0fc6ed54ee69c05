"""One step of a core's pipeline: store what is finished, prefetch, wait, and give the kernel its blocks.

A block moves only when it differs from the one before, which is all that accumulation and reuse need.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from emu.blocks.space import ABSENT, INPUT, MOST_TERMS, OUTPUT
from emu.blocks.table import AXIS, DIMENSION, HEADER, OPERAND
from emu.compiler.decorators import inlined, routine
from emu.compiler.pointers import address_of, copy_bytes, end_of, stack_words, view
from emu.compiler.prebuilt import Prebuilt
from emu.core.blocks import FIRST, LAST
from emu.core.counting import record
from emu.core.dma import reserve
from emu.core.tensor import tensor_at
from emu.core.tiles import KernelTiling, share_of
from emu.core.transfer import MOST_AXES, move_box
from emu.log.events import LOAD, PRIMITIVE, STORE
from emu.machine.buffers import keep_input, touch
from emu.machine.dma import wait_for
from emu.machine.state import CORE, State

_HEADER_BYTES = HEADER.itemsize
_LOCATED = 2


def _advance(core: State, address: int, turn: int) -> int:
    header = view(address - _HEADER_BYTES, 1, HEADER)[0]
    box = view(address, (2, header["axes"]), np.int64)
    views = view(end_of(box), header["view_words"], np.int64)
    operands = view(end_of(views), header["operands"], OPERAND)
    axes = view(end_of(operands), header["axes"], AXIS)
    dimensions = view(end_of(axes), header["dimensions"], DIMENSION)
    core._site = header["site"]
    if turn == 0:
        _begin(core, header, operands)
    more, double = turn < header["turns"], header["buffers"] == 2
    prefetched = double and turn > 0  # the step before has started this one's loads

    tile = _locate_step(header, axes, box, turn) if more else -1
    for operand in operands:
        own_dimensions = dimensions[operand["first"] : operand["stop"]]
        if operand["role"] == INPUT and prefetched:
            operand["is_new"] = operand["changes"]
        else:
            operand["is_new"] = not more or _locate_block(header, operand, own_dimensions, box) or turn == 0
        if operand["role"] == OUTPUT and operand["is_new"] and turn:
            _move(core, STORE, operand, own_dimensions, operand["slot"], core._tile)
    if not more:
        wait_for(core, core._issued, 0)
        core._tile = -1
        return 0

    core._tile, core._tiles = tile, max(core._tiles, turn + 1)
    for operand in operands:
        own_dimensions = dimensions[operand["first"] : operand["stop"]]
        if operand["is_new"]:
            operand["slot"] = (operand["slot"] + 1) % operand["slots"]
            if operand["role"] != INPUT or not prefetched:
                _fill_slot(core, operand, own_dimensions, operand["slot"], tile)
    # The queue is in order, so this also waits for the last store from each buffer that is about to be written.
    awaited = header["loaded"] if prefetched else core._issued
    if double and turn + 1 < header["turns"]:
        ahead = _locate_step(header, axes, box, turn + 1)
        for operand in operands:
            own_dimensions = dimensions[operand["first"] : operand["stop"]]
            operand["changes"] = operand["role"] == INPUT and _locate_block(header, operand, own_dimensions, box)
            if operand["changes"]:
                _fill_slot(core, operand, own_dimensions, (operand["slot"] + 1) % operand["slots"], ahead)
        _locate_step(header, axes, box, turn)
    header["loaded"] = core._issued
    wait_for(core, awaited, 0)

    for operand in operands:
        _publish(core, operand, dimensions[operand["first"] : operand["stop"]], box, views[operand["view"] :])
    inner = turn % header["inner_steps"]
    return 1 + FIRST * (inner == 0) + LAST * (inner == header["inner_steps"] - 1)


ADVANCE = Prebuilt(_advance, CORE)


@routine
def _begin(core: State, header: Any, operands: Any) -> None:
    share = share_of(core, header["outer_steps"], 1, KernelTiling(1, header["buffers"], header["cyclic"]))
    header["first"], header["stride"], header["turns"] = share.first, share.step, share.turns * header["inner_steps"]
    if not share.turns:
        return
    for operand in operands:
        operand["l2"] = reserve(core, float(operand["slots"] * operand["slot_bytes"]), 0)
        operand["broadcast"] = reserve(core, float(operand["broadcast_bytes"]), 0)
        operand["slot"] = operand["slots"] - 1


@routine
def _locate_step(header: Any, axes: Any, box: Any, turn: int) -> int:
    """Sets each axis's start and size for one of this core's steps, and returns its number among all cores' steps."""
    inner_steps = header["inner_steps"]
    tile = rest = (header["first"] + turn // inner_steps * header["stride"]) * inner_steps + turn % inner_steps
    for index in range(len(axes) - 1, -1, -1):
        axis = axes[index]
        start, rest = rest % axis["pieces"] * axis["size"], rest // axis["pieces"]
        box[0, axis["axis"]], box[1, axis["axis"]] = start, min(axis["size"], axis["extent"] - start)
    return tile


@routine
def _locate_block(header: Any, operand: Any, own_dimensions: Any, box: Any) -> bool:
    """Works out the operand's block at the located step, and tells whether it differs from the one in use."""
    differs = False
    for each in own_dimensions:
        start, size = each["constant"], 1
        for term in range(0 if each["broadcast"] else MOST_TERMS):
            factor = each["factors"][term]
            if factor:
                first, count = box[0, each["axes"][term]], box[1, each["axes"][term]]
                start += factor * (first if factor > 0 else first + count - 1)
                size = size + abs(factor) * (count - 1) if size and count else 0
        if not header["padded"] or operand["role"] != INPUT:
            start, size = max(start, 0), max(min(start + size, each["extent"]) - max(start, 0), 0)
        each["start"][_LOCATED], each["size"][_LOCATED] = start, size
        differs |= start != each["start"][operand["slot"]] or size != each["size"][operand["slot"]]
    return differs


@routine
def _fill_slot(core: State, operand: Any, own_dimensions: Any, slot: int, tile: int) -> None:
    """Gives a slot the block last located, and starts its load if it is an input's."""
    for each in own_dimensions:
        each["start"][slot], each["size"][slot] = each["start"][_LOCATED], each["size"][_LOCATED]
    if operand["role"] == INPUT:
        _move(core, LOAD, operand, own_dimensions, slot, tile)


@routine
def _move(core: State, kind: int, operand: Any, own_dimensions: Any, slot: int, tile: int) -> None:
    buffer, itemsize = operand["l2"] + slot * operand["slot_bytes"], operand["itemsize"]
    box, skipped, start, held, inside = stack_words(MOST_AXES, 3), 0, 0, 1, 1
    for index in range(len(own_dimensions) - 1, -1, -1):
        each = own_dimensions[index]
        corner, size = each["start"][slot], each["size"][slot]
        first, stop = max(corner, 0), min(corner + size, each["extent"])
        box[index, 0], box[index, 1], box[index, 2] = stop - first, held, each["stride"]
        skipped, start = skipped + (first - corner) * held, start + first * each["stride"]
        held, inside = held * size, inside * max(stop - first, 0)
    if inside < held:
        _log_write(core, PRIMITIVE.fill, buffer, held * itemsize, 0)
        copy_bytes(buffer, address_of(operand["pad"]), itemsize)
        _repeat(buffer, itemsize, held)
    tensor = tensor_at(address_of(operand["tensor"]))
    move_box(core, kind, buffer + skipped * itemsize, tensor, start, box[: len(own_dimensions)], tile)


@routine
def _publish(core: State, operand: Any, own_dimensions: Any, box: Any, published: Any) -> None:
    """Writes the address and the extents of the kernel's buffer."""
    slot, stale, held, count = operand["slot"], operand["is_new"] != 0, 1, 1
    published[0] = buffer = operand["l2"] + slot * operand["slot_bytes"]
    for axis in range(operand["rank"]):
        published[1 + axis] = operand["role"] != ABSENT
    for each in own_dimensions:
        size = box[1, each["axes"][0]] if each["broadcast"] else each["size"][slot]
        published[1 + each["buffer_axis"]] *= size
        held, count = held * each["size"][slot], count * size
        stale, each["published"] = stale or each["published"] != size, size
    if count > held:
        published[0] = operand["broadcast"]
        if stale:
            _log_write(core, PRIMITIVE.copy, published[0], count * operand["itemsize"], held * operand["itemsize"])
            _broadcast(published[0], buffer, held, operand["itemsize"], own_dimensions, slot)
    if core._shadow and operand["role"] == INPUT and not (stale if count > held else operand["is_new"]):
        keep_input(core, published[0], count * operand["itemsize"])


@routine
def _broadcast(target: int, source: int, held: int, itemsize: int, own_dimensions: Any, slot: int) -> None:
    """Repeats the block along each broadcast axis, from the innermost outwards and from the end backwards."""
    copy_bytes(target, source, held * itemsize)
    run_bytes, runs = itemsize, held
    for index in range(len(own_dimensions) - 1, -1, -1):
        each = own_dimensions[index]
        if not each["broadcast"]:
            run_bytes, runs = run_bytes * each["size"][slot], runs // each["size"][slot]
        else:
            copies = each["published"]
            for run in range(runs - 1, -1, -1):
                if run and copies > 1:
                    copy_bytes(target + run * copies * run_bytes, target + run * run_bytes, run_bytes)
                _repeat(target + run * copies * run_bytes, run_bytes, copies)
            run_bytes *= copies


@inlined
def _repeat(address: int, nbytes: int, copies: int) -> None:
    done = nbytes
    while done < nbytes * copies:
        copy_bytes(address + done, address, min(done, nbytes * copies - done))
        done *= 2


@inlined
def _log_write(core: State, primitive: int, address: int, nbytes: int, read_bytes: int) -> None:
    record(core, primitive, read_bytes, nbytes, 0)
    if core._shadow:
        touch(core, address, nbytes, 1, 0)
