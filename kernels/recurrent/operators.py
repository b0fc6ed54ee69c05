"""lstm and gru, with ONNX's layouts and orders of gates."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import emu
from emu.library import CaseHooks, dtypes, seeded, summing, widened
from emu.math import exp, tanh
from kernels.movement import Array, transpose
from kernels.recurrent.stepping import Inputs, Stage, run_steps

_BACKWARDS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}


@emu.kernel
def _sigmoid(x: Any) -> Any:
    return type(x)(1) / (type(x)(1) + exp(-x))


def _lstm_cell(from_input: Any, from_state: Any, peepholes: Any, hidden: Any, cell: Any) -> Any:
    """The gates are input, output, forget and cell."""
    (x_i, x_o, x_f, x_c), (r_i, r_o, r_f, r_c), (p_i, p_o, p_f) = from_input, from_state, peepholes
    cell = _sigmoid(x_f + r_f + p_f * cell) * cell + _sigmoid(x_i + r_i + p_i * cell) * tanh(x_c + r_c)
    hidden = _sigmoid(x_o + r_o + p_o * cell) * tanh(cell)
    return hidden, hidden, cell


def _gru_cell(from_input: Any, from_state: Any, peepholes: Any, hidden: Any, memory: Any) -> Any:
    """The gates are update (z), reset and hidden."""
    (x_z, x_r, x_h, _), (r_z, r_r, r_h, _) = from_input, from_state
    candidate = tanh(x_h + _sigmoid(x_r + r_r) * r_h)
    hidden = candidate + _sigmoid(x_z + r_z) * (hidden - candidate)
    return hidden, hidden, memory


def _gru_reset(from_input: Any, from_state: Any, peepholes: Any, hidden: Any, memory: Any) -> Any:
    """The next stage multiplies the state after its reset, and finds the update gate in the memory."""
    (x_z, x_r, _, _), (r_z, r_r, _, _) = from_input, from_state
    return _sigmoid(x_r + r_r) * hidden, hidden, _sigmoid(x_z + r_z)


def _gru_update(from_input: Any, from_state: Any, peepholes: Any, hidden: Any, update: Any) -> Any:
    (x_h, _, _, _), (r_h, _, _, _) = from_input, from_state
    candidate = tanh(x_h + r_h)
    hidden = candidate + update * (hidden - candidate)
    return hidden, hidden, update


def _outputs(gates: int, x: Array, weights: Array, recurrent: Array, direction: str, **optional: Any) -> Any:
    """Checks the inputs. Returns the shape and the dtype of y, and of a final state for each initial one."""
    if direction not in tuple(_BACKWARDS):
        raise emu.EmuError(f"direction is {direction!r}. Use one of {', '.join(_BACKWARDS)}.")
    if x.ndim != 3 or recurrent.ndim != 3:
        raise emu.EmuError(
            f"x is {x.shape} and recurrent {recurrent.shape}. Give them three axes each, time first in x."
        )
    (time, batch, features), hidden, count = x.shape, recurrent.shape[2], len(_BACKWARDS[direction])
    state = count, batch, hidden
    shapes = {
        "weights": (count, gates * hidden, features),
        "recurrent": (count, gates * hidden, hidden),
        "bias": (count, 2 * gates * hidden),
        "lengths": (batch,),
        "initial_h": state,
        "initial_c": state,
        "peepholes": (count, 3 * hidden),
    }
    for name, array in ({"weights": weights, "recurrent": recurrent} | optional).items():
        if array is None:
            continue
        if array.shape != shapes[name]:
            raise emu.EmuError(f"{name} has the shape {array.shape}. With x of {x.shape}, give it {shapes[name]}.")
        suits = array.dtype.kind in "iu" if name == "lengths" else array.dtype.name == x.dtype.name
        if not suits:
            raise emu.EmuError(f"{name} is {array.dtype}. Give lengths an integer dtype, and the rest x's.")
    return [((time, *state), x.dtype), *((state, x.dtype) for name in optional if name.startswith("initial"))]


def _lstm_outputs(
    x: Any, w: Any, r: Any, bias: Any, lengths: Any, h: Any, c: Any, peepholes: Any, direction: str
) -> Any:
    return _outputs(4, x, w, r, direction, bias=bias, lengths=lengths, initial_h=h, initial_c=c, peepholes=peepholes)


def _gru_outputs(x: Any, w: Any, r: Any, bias: Any, lengths: Any, h: Any, direction: str) -> Any:
    return _outputs(3, x, w, r, direction, bias=bias, lengths=lengths, initial_h=h)


def _logistic(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _unrolled(
    step: Callable[..., Any],
    x: Array,
    weights: Array,
    recurrent: Array,
    bias: Any,
    lengths: Any,
    initial: Any,
    direction: str,
) -> tuple[Array, ...]:
    """For a reference. `step` takes the direction's number, its input's sums, its weights and bias, and its state."""
    (time, batch, _), (count, rows, hidden) = x.shape, recurrent.shape
    bias = np.zeros((count, 2 * rows)) if bias is None else widened(bias)
    states = np.array([np.zeros((count, batch, hidden)) if each is None else widened(each) for each in initial])
    y = np.zeros((time, count, batch, hidden))
    for number, backwards in enumerate(_BACKWARDS[direction]):
        projected = widened(x) @ widened(weights[number]).T + bias[number, :rows]
        for t in reversed(range(time)) if backwards else range(time):
            is_running = np.full((batch, 1), True) if lengths is None else t < lengths[:, None]
            after = step(number, projected[t], widened(recurrent[number]), bias[number, rows:], *states[:, number])
            states[:, number] = np.where(is_running, after, states[:, number])
            y[t, number] = np.where(is_running, after[0], 0)
    return tuple(each.astype(x.dtype) for each in (y, *states))


def _expected_lstm(
    x: Any, w: Any, r: Any, bias: Any, lengths: Any, h: Any, c: Any, peepholes: Any, direction: str
) -> Any:
    def step(number: int, projected: Array, weights: Array, bias: Array, h: Array, c: Array) -> tuple[Array, Array]:
        i, o, f, candidate = np.split(projected + h @ weights.T + bias, 4, -1)
        peep_i, peep_o, peep_f = (0, 0, 0) if peepholes is None else np.split(widened(peepholes[number]), 3)
        c = _logistic(f + peep_f * c) * c + _logistic(i + peep_i * c) * np.tanh(candidate)
        return _logistic(o + peep_o * c) * np.tanh(c), c

    return _unrolled(step, x, w, r, bias, lengths, (h, c), direction)


def _expected_gru(
    x: Any, w: Any, r: Any, bias: Any, lengths: Any, h: Any, direction: str, linear_before_reset: bool
) -> Any:
    def step(number: int, projected: Array, weights: Array, bias: Array, h: Array) -> tuple[Array]:
        (x_z, x_r, x_h), (r_z, r_r, r_h) = np.split(projected, 3, -1), np.split(h @ weights.T + bias, 3, -1)
        update, reset = _logistic(x_z + r_z), _logistic(x_r + r_r)
        r_h = reset * r_h if linear_before_reset else np.split(reset * h @ weights.T + bias, 3, -1)[2]
        return ((1 - update) * np.tanh(x_h + r_h) + update * h,)

    return _unrolled(step, x, w, r, bias, lengths, (h,), direction)


def _tolerance(expected: tuple[Array, ...], x: Array, weights: Array, recurrent: Array, *_: Any) -> Any:
    """Each step may add the error of its sums. This does not allow for weights that magnify earlier errors."""
    x, weights, recurrent = (np.nan_to_num(np.abs(widened(each)), posinf=0) for each in (x, weights, recurrent))
    magnitude = 1 + x.max(initial=0) * weights.sum(-1).max(initial=0) + recurrent.sum(-1).max(initial=0)
    return summing(expected[0], x.shape[2] + recurrent.shape[2], magnitude * math.sqrt(len(x) + 1))


def _small_weights(rng: np.random.Generator, shape: tuple[int, ...], dtype: Any, _: Any = None) -> Array:
    """As small as a trained layer's. Standard normal ones would magnify each step's rounding in the next."""
    return (seeded(rng, shape) / math.sqrt(max(shape[-1], 1))).astype(dtypes.parse(dtype or "fp32"))


def _example(gates: int) -> Callable[..., Any]:
    def example(rng: np.random.Generator, direction: str, dtype: Any = None, shape: Any = (32, 1, 128)) -> Any:
        """It has as many units as features."""
        units, count = shape[-1] if shape else 1, 2 if direction == "bidirectional" else 1
        weights = {name: _small_weights(rng, (count, gates * units, units), dtype) for name in ("weights", "recurrent")}
        return {"x": shape, **weights}

    return example


def _node(
    job: emu.Job, x: Any, *inputs: Any, operator: Any, direction: str, hidden_size: int = 0, layout: int = 0,
    activations: Any = None, linear_before_reset: int = 0,
) -> Any:  # fmt: skip
    """With `layout`, the sequences come first in x, in the states and in y."""
    usual = ("Sigmoid", "Tanh", "Tanh") if operator is lstm else ("Sigmoid", "Tanh")
    names = tuple(each.decode() if isinstance(each, bytes) else each for each in activations or usual)
    if names not in (usual, usual * 2):
        raise emu.EmuError(f"activations is {', '.join(names)}, and {operator.name} has only {', '.join(usual)}.")
    named = dict(zip(operator.inputs, (x, *inputs), strict=False))
    if layout:
        swapped = (name for name in ("x", "initial_h", "initial_c") if named.get(name) is not None)
        named |= {name: transpose(job, named[name], (1, 0, 2)) for name in swapped}
    resets = {"linear_before_reset": True} if linear_before_reset else {}
    y, *finals = operator(job, **named, direction=direction, **resets)
    if layout:
        return transpose(job, y, (2, 0, 1, 3)), *(transpose(job, each, (1, 0, 2)) for each in finals)
    return y, *finals


_SHARED: dict[str, Any] = {
    "tolerance": _tolerance,
    "kinds": "f",
    "indices": ["lengths"],
    "cases": CaseHooks(normal={"weights": _small_weights, "recurrent": _small_weights}),
}


@emu.operator(
    inputs=["x", "weights", "recurrent", "bias", "lengths", "initial_h", "initial_c", "peepholes"],
    reference=_expected_lstm,
    output=_lstm_outputs,
    example=_example(4),
    onnx={"LSTM": _node},
    **_SHARED,
)
def lstm(
    job: emu.Job,
    x: Array,
    weights: Array,
    recurrent: Array,
    bias: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    initial_c: Array | None = None,
    peepholes: Array | None = None,
    direction: str = "forward",
) -> tuple[Array, ...]:
    """ONNX's LSTM of x, which is (time, batch, features): every hidden state, the last one, and the last cell."""
    inputs = Inputs(x, weights, recurrent, bias, peepholes, lengths, (initial_h, initial_c))
    return run_steps(job, [Stage(_lstm_cell, range(4))], _BACKWARDS[direction], inputs)


@emu.operator(
    inputs=["x", "weights", "recurrent", "bias", "lengths", "initial_h"],
    reference=_expected_gru,
    output=_gru_outputs,
    example=_example(3),
    onnx={"GRU": _node},
    **_SHARED,
)
def gru(
    job: emu.Job,
    x: Array,
    weights: Array,
    recurrent: Array,
    bias: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    direction: str = "forward",
    linear_before_reset: bool = False,
) -> tuple[Array, ...]:
    """ONNX's GRU of x, which is (time, batch, features): every hidden state, and the last one."""
    if linear_before_reset:
        stages = [Stage(_gru_cell, range(3))]
    else:
        stages = [Stage(_gru_reset, range(2)), Stage(_gru_update, range(2, 3))]
    inputs = Inputs(x, weights, recurrent, bias, None, lengths, (initial_h,))
    return run_steps(job, stages, _BACKWARDS[direction], inputs)
