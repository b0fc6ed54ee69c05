"""The steps in time of a recurrent layer. The cores share its hidden units, and trade their results through memory.

If each core has one slice of the units, its weights stay in L2 from the first step to the last.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import emu
from emu.library import map_elements, working_dtype
from emu.library.primitives import scalar_kernel
from emu.math import put
from kernels.functions import same
from kernels.movement import Array, copy_blocks
from kernels.products.epilogue import plain_epilogue
from kernels.products.matmul import multiply_into
from kernels.sizing import aligned

_MOST_SEQUENCES = 32
"""In L2 at a time."""


class Stage(NamedTuple):
    """One exchange between the cores. A step in time has one, or for a GRU that resets first, two."""

    cell: Callable[..., Any]
    """Takes a unit's sums from the input and from the state, by gate, its peepholes, its hidden value and its memory.
    It gives what the next stage multiplies, and the new hidden value and memory."""
    gates: range


class Inputs(NamedTuple):
    """An operator's inputs, in ONNX's layouts."""

    x: Array
    weights: Array
    recurrent: Array
    bias: Array | None
    peepholes: Array | None
    lengths: Array | None
    initial: tuple[Array | None, ...]
    """The hidden state, and for an LSTM also the cell."""


class Layer(NamedTuple):
    """The tensors that the steps use. Each is in the working dtype, but `y` and the lengths."""

    projected: Any
    """(time, sequence, direction, gate, unit): the input times its weights."""
    weights: Any
    """(direction, gate, unit, unit of the state)"""
    constants: Any
    """(direction, 3, gate, unit): the input's bias, the state's bias, and the peepholes."""
    lengths: Any
    shared: Any
    """(2, direction, sequence, unit): a stage multiplies one half, and writes the other."""
    own: Any
    """(2, direction, sequence, unit): the hidden values and the memories."""
    y: Any


class Turn(NamedTuple):
    """What one phase does."""

    times: tuple[int, int]
    """By direction."""
    half: int
    loads_weights: bool
    writes_y: bool
    units: int
    sequences: int


@emu.kernel
def _carved(room: Array, shape: tuple[int, ...]) -> Array:
    """A buffer of that shape, at the start of a larger one."""
    size = 1
    for extent in shape:
        size *= extent
    return room[:size].reshape(shape)


@functools.cache
def _kernel(stage: Stage, narrow: bool) -> Any:
    cell, first_gate, stop_gate = scalar_kernel(stage.cell, narrow), stage.gates.start, stage.gates.stop

    @emu.kernel
    def advance(core: emu.Core, layer: Layer, turn: Turn) -> None:
        _, batch, directions, gates, hidden = layer.projected.shape
        dtype, most = layer.weights.dtype, turn.sequences * turn.units
        weight_room = core.alloc(gates * turn.units * hidden, dtype)
        constant_room = core.alloc(3 * gates * turn.units, dtype)
        state_room = core.alloc(turn.sequences * hidden, dtype)
        lengths = core.alloc(turn.sequences, layer.lengths.dtype)
        input_room, sum_room = core.alloc(gates * most, dtype), core.alloc(gates * most, dtype)
        own_room, passed_room = core.alloc(2 * most, dtype), core.alloc(most, dtype)
        y_room = core.alloc(most, layer.y.dtype)
        slices = -(-hidden // turn.units)
        for work in range(core.rank, directions * slices, core.group_size):
            direction, first = work // slices, work % slices * turn.units
            units, time = min(turn.units, hidden - first), turn.times[direction]
            constants = _carved(constant_room, (1, 3, gates, units))
            weights = _carved(weight_room[first_gate * units * hidden :], ((stop_gate - first_gate) * units, hidden))
            if turn.loads_weights:
                core.load_block(
                    _carved(weight_room, (1, gates, units, hidden)), layer.weights, (direction, 0, first, 0)
                )
                core.load_block(constants, layer.constants, (direction, 0, 0, first))
            for start in range(0, batch, turn.sequences):
                count = min(turn.sequences, batch - start)
                state, sums = _carved(state_room, (count, hidden)), _carved(sum_room, (len(weights), count))
                inputs, own = _carved(input_room, (count, 1, gates, units)), _carved(own_room, (2, 1, count, units))
                passed, y = _carved(passed_room, (1, 1, count, units)), _carved(y_room, (1, 1, count, units))
                arrived = core.load(
                    state, layer.shared, ((turn.half * directions + direction) * batch + start) * hidden
                )
                core.load_block(inputs, layer.projected, (time, start, direction, 0, first))
                core.load_block(own, layer.own, (0, direction, start, first))
                if layer.lengths.size:
                    core.load(lengths[:count], layer.lengths, start)
                core.wait(arrived)
                core.product(sums, weights, state.T)
                core.wait_all()
                for b in range(count):
                    values, memories, results = own[0, 0, b], own[1, 0, b], y[0, 0, b]
                    if layer.lengths.size and time >= lengths[b]:  # this sequence has ended, or is yet to begin
                        for u in range(units):
                            passed[0, 0, b, u] = values[u]
                            put(results, u, dtype.type(0))
                        continue
                    for u in range(units):
                        x, r, peepholes = _sums_of(inputs[b, 0], sums[:, b], constants[0], first_gate, stop_gate, u)
                        passed[0, 0, b, u], values[u], memories[u] = cell(x, r, peepholes, values[u], memories[u])
                        put(results, u, values[u])
                core.store_block(layer.shared, (1 - turn.half, direction, start, first), passed)
                core.store_block(layer.own, (0, direction, start, first), own)
                if turn.writes_y:
                    core.store_block(layer.y, (time, direction, start, first), y)
                core.wait_all()

    return advance


@emu.kernel
def _sums_of(inputs: Array, sums: Array, constants: Array, first: int, stop: int, unit: int) -> Any:
    """For a cell: four sums from the input, four from the state, and three peepholes. Its last gate fills them up."""
    units, last = inputs.shape[1], stop - 1
    a, b, c, d = first, min(first + 1, last), min(first + 2, last), last
    from_input = (
        inputs[a, unit] + constants[0, a, unit],
        inputs[b, unit] + constants[0, b, unit],
        inputs[c, unit] + constants[0, c, unit],
        inputs[d, unit] + constants[0, d, unit],
    )
    from_state = (
        sums[unit] + constants[1, a, unit],
        sums[(b - first) * units + unit] + constants[1, b, unit],
        sums[(c - first) * units + unit] + constants[1, c, unit],
        sums[(d - first) * units + unit] + constants[1, d, unit],
    )
    return from_input, from_state, (constants[2, a, unit], constants[2, b, unit], constants[2, c, unit])


def run_steps(job: emu.Job, stages: Sequence[Stage], backwards: Sequence[bool], inputs: Inputs) -> tuple[Array, ...]:
    """Runs a whole layer. Returns y, and then a final state for each initial one."""
    x, weights, recurrent, bias, peepholes, lengths, initial = inputs
    (time, batch, features), (directions, rows, hidden) = x.shape, recurrent.shape
    if lengths is not None and lengths.size and not 0 <= lengths.min() <= lengths.max() <= time:
        raise emu.EmuError(f"lengths holds {lengths.min()} to {lengths.max()}. Use from 0 to the {time} steps of x.")
    outputs = tuple(job.output(name=name) for name in ("y", "y_h", "y_c")[: 1 + len(initial)])
    if not outputs[1].size:
        return outputs
    dtype, gates = working_dtype(x.dtype), stages[-1].gates.stop
    projected = job.scratch((time * batch, directions * rows), dtype, "projected")
    factors = x.reshape(time * batch, features), weights.reshape(directions * rows, features)
    multiply_into(job, *factors, projected, plain_epilogue(), transpose_b=True)

    if recurrent.dtype != dtype:
        recurrent = map_elements(job, same, [recurrent], job.scratch(recurrent.shape, dtype, "weights"))
    layer = Layer(
        projected.reshape(time, batch, directions, gates, hidden),
        recurrent.reshape(directions, gates, hidden, hidden),
        _cleared(job, (directions, 3, gates, hidden), dtype, "constants"),
        job.scratch(0, np.int32, "lengths") if lengths is None else lengths,
        job.scratch((2, directions, batch, hidden), dtype, "shared"),
        _cleared(job, (2, directions, batch, hidden), dtype, "state"),
        outputs[0],
    )
    for given, start in ((bias, 0), (peepholes, 2 * rows)):
        if given is not None:
            job.phase(
                copy_blocks, job.blocks(f"(d i) -> (d i+{start})", given, layer.constants.reshape(directions, -1))
            )
    for given, target in zip(initial, layer.own, strict=False):
        if given is not None:
            map_elements(job, same, [given], target)
    map_elements(job, same, [layer.own[0]], layer.shared[0])

    units, sequences = _slice_sizes(job, layer)
    is_resident, half = directions * -(-hidden // units) <= len(job.cores), 0
    for step in range(time):
        times = [time - 1 - step if each else step for each in backwards]
        for stage in stages:
            loads_weights = not (is_resident and (step or stage is not stages[0]))
            turn = Turn((times[0], times[-1]), half, loads_weights, stage is stages[-1], units, sequences)
            job.phase(_kernel(stage, dtype == np.float32), layer, turn, name="step")
            half = 1 - half
    for final, target in zip(layer.own, outputs[1:], strict=False):
        map_elements(job, same, [final], target)
    return outputs


def _cleared(job: emu.Job, shape: tuple[int, ...], dtype: np.dtype[Any], name: str) -> Array:
    """Zeros, which the host prepares as it does weights."""
    tensor = job.scratch(shape, dtype, name)
    tensor[...] = 0
    return tensor


def _slice_sizes(job: emu.Job, layer: Layer) -> tuple[int, int]:
    """The units and the sequences that a core takes at a time: an even share of the units, or as many as L2 holds."""
    _, batch, directions, gates, hidden = layer.projected.shape
    size, cores = layer.weights.itemsize, len(job.cores)
    sequences = min(batch, _MOST_SEQUENCES, max(job.l2_free_bytes // (4 * hidden * size), 1))

    def l2_bytes(units: int) -> int:
        most = sequences * units * size
        constant = gates * units * hidden * size, 3 * gates * units * size
        return aligned(
            *constant, sequences * hidden * size, 8 * sequences, gates * most, gates * most, 2 * most, most, most
        )

    rounds = 1
    while (units := -(-hidden // max(rounds * cores // directions, 1))) > 1 and l2_bytes(units) > job.l2_free_bytes:
        rounds += 1
    job.require_l2(l2_bytes(units))
    return units, sequences
