"""one_hot and where in native libraries, and the host's own limit. Each call allocates a fresh output.

A peer's function takes an operator's name, its input and its parameters, and returns its ways to do the work.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

Ways = list[Callable[[], Any]]
THREADS = numba.config.NUMBA_NUM_THREADS


def numpy_ways(op: str, x: Any, depth: int = 0, axis: int = -1, off: Any = 0, dtype: Any = None) -> Ways:
    def by_flat_positions() -> Any:
        rest = np.flatnonzero(x if x.dtype == bool else x != 0)
        if x.ndim == 1:
            return rest[:, None]
        columns = np.empty((x.ndim, rest.size), np.int64)
        for axis in range(x.ndim - 1, 0, -1):
            quotient = np.floor_divide(rest, x.shape[axis], out=columns[axis - 1])
            np.subtract(rest, quotient * x.shape[axis], out=columns[axis])
            rest = quotient
        return columns.T

    if op == "where":
        return [by_flat_positions, lambda: np.argwhere(x)]
    axis %= x.ndim + 1
    shape, inner = (*x.shape[:axis], depth, *x.shape[axis:]), math.prod(x.shape[axis:])

    def by_scatter() -> Any:
        out = np.full(shape, off, dtype) if off else np.zeros(shape, dtype)
        if inner == 1:
            out.reshape(-1)[np.arange(0, out.size, depth) + x.reshape(-1)] = 1
        else:
            np.put_along_axis(out, np.expand_dims(x, axis), 1, axis)
        return out

    def by_table() -> Any:
        return np.where(np.eye(depth, dtype=bool), 1, off).astype(dtype).take(x, 0)

    return [by_scatter, *[by_table] * (inner == 1 and depth <= 1000)]


def tensorflow() -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    import tensorflow as tf

    if not tf.config.threading.get_intra_op_parallelism_threads():
        tf.config.threading.set_intra_op_parallelism_threads(THREADS)
    return tf


def tensorflow_ways(op: str, x: Any, depth: int = 0, axis: int = -1, off: Any = 0, dtype: Any = None) -> Ways:
    tf = tensorflow()
    tensor = tf.constant(x)
    if op == "where":
        return [lambda: tf.raw_ops.Where(condition=tensor)]
    given = {"depth": tf.constant(depth), "on_value": tf.constant(dtype(1)), "off_value": tf.constant(dtype(off))}
    return [lambda: tf.raw_ops.OneHot(indices=tensor, axis=axis, **given)]


def torch_module() -> Any:
    import torch

    torch.set_num_threads(THREADS)
    return torch


def torch_ways(op: str, x: Any, depth: int = 0, axis: int = -1, off: Any = 0, dtype: Any = None) -> Ways:
    torch = torch_module()
    if op == "where":
        return [lambda: torch.nonzero(torch.from_numpy(x))]
    axis %= x.ndim + 1
    index, kind = torch.from_numpy(x).long().unsqueeze(axis), torch.from_numpy(np.zeros(1, dtype)).dtype
    return [lambda: torch.full((*x.shape[:axis], depth, *x.shape[axis:]), off, dtype=kind).scatter_(axis, index, 1)]


def onnx_call(op: str, arrays: Any, result: Any, **attributes: Any) -> Callable[[], Any]:
    import onnxruntime
    from onnx import helper

    feeds = {f"x{place}": array for place, array in enumerate(arrays)}
    node = helper.make_node(op, list(feeds), ["y"], **attributes)

    def described(name: str, dtype: Any, shape: Any) -> Any:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)

    inputs = [described(name, value.dtype, value.shape) for name, value in feeds.items()]
    graph = helper.make_graph([node], op, inputs, [described("y", result, None)])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = THREADS, 4
    options.enable_cpu_mem_arena = False  # the arena would hand back the last run's output
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return lambda: session.run(None, feeds)[0]


def onnx_ways(op: str, x: Any, depth: int = 0, axis: int = -1, off: Any = 0, dtype: Any = None) -> Ways:
    if op == "where":
        call = onnx_call("NonZero", [x], np.int64)
        return [lambda: call().T]
    return [onnx_call("OneHot", [x.astype(np.int64), np.array([depth]), np.array([off, 1], dtype)], dtype, axis=axis)]


PEERS = {"NumPy": numpy_ways, "TensorFlow": tensorflow_ways, "PyTorch": torch_ways, "ONNX Runtime": onnx_ways}


@numba.njit(parallel=True)
def _read_and_fill(source: Any, target: Any) -> Any:
    total = 0
    for i in numba.prange(source.size):
        total += source[i]
    for i in numba.prange(target.size):
        target[i] = 1
    return total


def host_limit(x: Any, output_bytes: int) -> Callable[[], Any]:
    """Reads the input and fills a fresh output, on all threads."""
    source = x.reshape(-1).view(np.int64)

    def touch() -> Any:
        target = np.empty(output_bytes // 8, np.int64)
        return _read_and_fill(source, target), target

    return touch
