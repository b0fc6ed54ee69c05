"""Cases from the tests of TensorFlow, TensorFlow Lite and ONNX, and from public bug reports."""

import json

import numpy as np
import pytest

import emu
from kernels import one_hot, where


def condition_of(case):
    dtype = np.dtype("int32" if case["dtype"] == "int64" else case["dtype"])
    if "bool_bytes" in case:
        return np.array(case["bool_bytes"], np.uint8).view(bool).reshape(case["shape"])
    values = [complex(*value) if isinstance(value, list) else value for value in case["condition"]]
    return np.array(values, dtype).reshape(case["shape"])


@pytest.mark.parametrize("chip", ["FT78NE", "MT7004"])
def test_public_vectors(shared_data, chip):
    device = emu.Device(chip, poison=True)
    cases = json.loads((shared_data / "vectors.json").read_text())
    assert cases
    for case in cases:
        if case["op"] == "where":
            output = where(device, condition_of(case)).output
        else:
            indices = np.array(case["indices"], case.get("indices_dtype", "int64")).reshape(case["indices_shape"])
            output = one_hot(
                device, indices, **{k: case[k] for k in ("depth", "axis", "on", "off", "support_neg_index")}
            ).output
        assert (list(output.shape), output.ravel().tolist()) == (case["expected_shape"], case["expected"]), case[
            "source"
        ]
