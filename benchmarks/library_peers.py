"""The library's workloads in native libraries. A function takes an operator's name, inputs and parameters."""

from __future__ import annotations

from typing import Any

import numpy as np

from benchmarks.peers import Ways, onnx_call, tensorflow, torch_module


def numpy_ways(op: str, x: Any, y: Any = None, z: Any = None, axis: int = -1, padding: int = 0) -> Ways:
    def softmax() -> Any:
        terms = np.exp(x - x.max(axis, keepdims=True))
        return np.divide(terms, terms.sum(axis, keepdims=True), out=terms)

    def layer_norm() -> Any:
        centred = x - x.mean(axis, keepdims=True)
        return centred / np.sqrt((centred * centred).mean(axis, keepdims=True) + np.float32(1e-5)) * y + z

    def product() -> Any:
        """int8 has no BLAS, but these sums are exact in fp64."""
        return x @ y if x.dtype.kind == "f" else np.matmul(x, y, dtype=np.float64).astype(np.int32)

    def convolution() -> Any:
        padded = np.pad(x, [(0, 0)] * 2 + [(padding, padding)] * 2)
        windows = np.lib.stride_tricks.sliding_window_view(padded, y.shape[2:], (2, 3))
        return np.tensordot(y, windows, ((1, 2, 3), (1, 4, 5))).swapaxes(0, 1)

    ways = {
        "add": lambda: x + y,
        "exp": lambda: np.exp(x),
        "reduce_sum": lambda: x.sum(axis),
        "softmax": softmax,
        "layer_norm": layer_norm,
        "transpose": lambda: x.T.copy(),
        "gather": lambda: x.take(y, axis),
        "matmul": product,
        "conv2d": convolution,
        "fft": lambda: np.fft.fft(x),
        "fir": lambda: np.convolve(x, y, "valid"),
    }
    return [ways[op]]


def tensorflow_ways(op: str, *inputs: Any, axis: int = -1, padding: int = 0) -> Ways:
    tf = tensorflow()
    x, y, z = (*map(tf.constant, inputs), None, None)[:3]

    def layer_norm() -> Any:
        return tf.nn.batch_normalization(x, *tf.nn.moments(x, [axis], keepdims=True), z, y, 1e-5)

    ways = {
        "add": lambda: x + y,
        "exp": lambda: tf.exp(x),
        "reduce_sum": lambda: tf.reduce_sum(x, axis),
        "softmax": lambda: tf.nn.softmax(x),
        "layer_norm": layer_norm,
        "transpose": lambda: tf.transpose(x),
        "gather": lambda: tf.gather(x, y, axis=axis),
        "matmul": lambda: tf.matmul(x, y, output_type=tf.int32 if x.dtype == tf.int8 else None),
        "conv2d": lambda: tf.nn.conv2d(x, tf.transpose(y, (2, 3, 1, 0)), 1, "SAME", "NCHW"),
        "fft": lambda: tf.signal.fft(x),
        "fir": lambda: tf.nn.conv1d(x[None, :, None], y[::-1, None, None], 1, "VALID")[0, :, 0],
    }
    return [ways[op]]


def torch_ways(op: str, *inputs: Any, axis: int = -1, padding: int = 0) -> Ways:
    torch = torch_module()
    x, y, z = (*map(torch.from_numpy, inputs), None, None)[:3]
    functional = torch.nn.functional
    ways = {
        "add": lambda: x + y,
        "exp": lambda: x.exp(),
        "reduce_sum": lambda: x.sum(axis),
        "softmax": lambda: x.softmax(axis),
        "layer_norm": lambda: functional.layer_norm(x, y.shape, y, z),
        "transpose": lambda: x.T.contiguous(),
        "gather": lambda: x.index_select(axis, y),
        "matmul": lambda: torch._int_mm(x, y) if x.dtype == torch.int8 else x @ y,
        "conv2d": lambda: functional.conv2d(x, y, padding=padding),
        "fft": lambda: torch.fft.fft(x),
        "fir": lambda: functional.conv1d(x[None, None], y.flip(0)[None, None])[0, 0],
    }
    return [ways[op]]


def onnx_ways(op: str, *inputs: Any, axis: int = -1, padding: int = 0) -> Ways:
    x = inputs[0]
    if op == "fft":
        call = onnx_call("DFT", [x[..., None].view(np.float32)], np.float32, axis=1)
        return [lambda: call().view(np.complex64)[..., 0]]
    if op == "fir":
        call = onnx_call("Conv", [x[None, None], inputs[1][None, None, ::-1].copy()], x.dtype)
        return [lambda: call()[0, 0]]
    if op == "reduce_sum":
        return [onnx_call("ReduceSum", [x, np.array([axis])], x.dtype, keepdims=0)]
    if x.dtype == np.int8:
        return [onnx_call("MatMulInteger", inputs, np.int32)]
    names = {"layer_norm": "LayerNormalization", "matmul": "MatMul", "conv2d": "Conv"}
    attributes = {"gather": {"axis": axis}, "conv2d": {"pads": [padding] * 4}}
    return [onnx_call(names.get(op, op.title()), inputs, x.dtype, **attributes.get(op, {}))]


PEERS = {"NumPy": numpy_ways, "TensorFlow": tensorflow_ways, "PyTorch": torch_ways, "ONNX Runtime": onnx_ways}
