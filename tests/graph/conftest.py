"""Small models, written in ONNX's own text."""

import numpy as np
import onnx
import onnx.parser
import pytest


@pytest.fixture(scope="session")
def model_of():
    """`model_of("(float[2] x) => (float[2] y) { y = Relu(x) }", w=array)`. A node is named after its output."""

    def make(text, opset=18, **weights):
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}, "mine": 1]> net {text}')
        model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(w), key) for key, w in weights.items())
        for node in model.graph.node:
            node.name = node.output[0]
        return model

    return make


@pytest.fixture(scope="session")
def floats():
    return lambda *shape: np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.fixture(scope="session")
def dense(model_of, floats):
    """Two dense layers with a Relu between them, an input, and their result."""
    x, w, v = floats(8, 16), floats(16, 32), floats(32, 4)
    text = "(float[batch, 16] x) => (float[batch, 4] y) { h = MatMul(x, w) r = Relu(h) y = MatMul(r, v) }"
    return model_of(text, w=w, v=v), x, np.maximum(x @ w, 0) @ v
