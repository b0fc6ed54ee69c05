"""ONNX's node tests have each operator's newest form. These are the older ones, against ONNX Runtime."""

import numpy as np
import pytest

import emu
from benchmarks.networks import by_runtime

FORMS = [
    (9, "y = Softmax(x)"),
    (11, "y = Softmax<axis = 0>(x)"),
    (13, "y = Softmax(x)"),
    (9, "y = Clip<min = -0.5>(x)"),
    (11, "y = Clip(x, , half)"),
    (9, "y = Slice<starts = [1], ends = [9223372036854775807], axes = [2]>(x)"),
    (9, "y, z = Split<axis = 2, split = [1, 3]>(x)"),
    (13, "y, z = Split<axis = 2>(x)"),
    (9, "y = ReduceSum<axes = [2], keepdims = 0>(x)"),
    (13, "y = ReduceMean<axes = [-1]>(x)"),
    (9, "wide = Unsqueeze<axes = [0, 4]>(x) y = Squeeze<axes = [0]>(wide)"),
    (9, "y = Dropout<ratio = 0.3>(x)"),
    (9, "y = BatchNormalization<epsilon = 0.1>(x, three, three, three, three)"),
    (9, "y = AveragePool<kernel_shape = [2], pads = [1, 0]>(x)"),
]


@pytest.mark.exhaustive
@pytest.mark.parametrize(("opset", "nodes"), FORMS)
def test_an_older_form(dev, model_of, floats, opset, nodes):
    weights = {"half": np.float32(0.5), "three": np.float32([1, 2, 3])}
    model = model_of(f"(float[2, 3, 4] x) => (y) {{ {nodes} }}", opset, **weights)
    found = emu.run_model(dev, model, inputs := {"x": floats(2, 3, 4)}).output["y"]
    np.testing.assert_allclose(found, by_runtime(model, inputs)["y"], atol=1e-6, strict=True)
