"""Writes cnn.onnx, a small residual network with random weights, and image.npy, an input for it."""

import numpy as np
import onnx
import onnx.parser

model = onnx.parser.parse_model("""
<ir_version: 8, opset_import: ["": 18]>
cnn (float[batch, 3, 64, 64] image) => (float[batch, 10] scores) {
    [stem]      a = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (image, stem_weight)
    [stem_norm] b = BatchNormalization (a, scale, shift, mean, variance)
    [stem_relu] c = Relu (b)
    [conv1]     d = Conv <pads = [1, 1, 1, 1]> (c, conv1_weight)
    [relu1]     e = Relu (d)
    [conv2]     f = Conv <pads = [1, 1, 1, 1]> (e, conv2_weight)
    [skip]      g = Add (f, c)
    [relu2]     h = Relu (g)
    [pool]      i = GlobalAveragePool (h)
    [flatten]   j = Flatten (i)
    [classify]  scores = Gemm (j, classify_weight)
}
""")

rng = np.random.default_rng(0)
weights = {
    "stem_weight": rng.normal(0, 0.2, (32, 3, 3, 3)),
    "conv1_weight": rng.normal(0, 0.06, (32, 32, 3, 3)),
    "conv2_weight": rng.normal(0, 0.06, (32, 32, 3, 3)),
    "classify_weight": rng.normal(0, 0.2, (32, 10)),
    **{name: rng.uniform(0.5, 1.5, 32) for name in ("scale", "shift", "mean", "variance")},
}
for name, values in weights.items():
    model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(np.float32), name))

onnx.save(model, "cnn.onnx")
np.save("image.npy", rng.random((1, 3, 64, 64), np.float32))
