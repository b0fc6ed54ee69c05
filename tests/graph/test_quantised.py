"""A small network, as ONNX Runtime's quantiser writes it in each of its forms."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import emu
from benchmarks.networks import by_runtime, cut_at_bytes, steps_apart

NET = """(float[1, 4, 12, 12] x) => (float[1, 10] y) {
    a = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
    r = Relu(a)
    d = Conv<pads = [1, 1, 1, 1], group = 8>(r, w2)
    s = Add(d, r)
    p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(s)
    f = Flatten(p)
    g = Gemm<transB = 1>(f, w3, b3)
    y = MatMul(g, w4)
}"""
UNSIGNED, SIGNED = QuantType.QUInt8, QuantType.QInt8
FORMS = {
    "qdq": {"per_channel": True},
    "qdq, unsigned": {"activation_type": UNSIGNED, "weight_type": UNSIGNED},
    "qdq, symmetric": {"extra_options": {"ActivationSymmetric": True}},
    "operators": {"quant_format": QuantFormat.QOperator, "activation_type": UNSIGNED, "reduce_range": True},
    "operators, by channel": {
        **{"quant_format": QuantFormat.QOperator, "per_channel": True},
        **{"activation_type": UNSIGNED, "weight_type": UNSIGNED},
    },
    "dynamic": {"weight_type": UNSIGNED},
}


@pytest.fixture
def quantised(model_of, floats, tmp_path):
    weights = {"w1": floats(8, 4, 3, 3), "b1": floats(8), "w2": floats(8, 1, 3, 3) + 0.3, "w3": floats(16, 288)}
    onnx.save(model_of(NET, **weights, b3=floats(16), w4=floats(16, 10)), source := tmp_path / "float.onnx")
    inputs = {"x": floats(1, 4, 12, 12)}

    class Samples(quantization.CalibrationDataReader):
        def __init__(self):
            self.left = [inputs]

        def get_next(self):
            return self.left.pop() if self.left else None

    def make(form):
        if form == "dynamic":
            quantization.quantize_dynamic(source, tmp_path / "q.onnx", **FORMS[form])
        else:
            quantization.quantize_static(source, tmp_path / "q.onnx", Samples(), **FORMS[form])
        return onnx.load(tmp_path / "q.onnx"), inputs

    return make


def cases():
    tiers = {("qdq", "FT78NE"): pytest.mark.slow, ("dynamic", "MT7004"): pytest.mark.slow}
    for case in ((form, chip) for form in FORMS for chip in ("FT78NE", "MT7004")):
        yield pytest.param(*case, marks=tiers.get(case, pytest.mark.exhaustive))


@pytest.mark.parametrize(("form", "chip"), list(cases()))
def test_each_layer_is_within_a_step_and_multiplies_integers(quantised, form, chip):
    model, inputs = cut_at_bytes(*quantised(form))
    run = emu.run_model(emu.Device(chip), model, inputs)
    assert steps_apart(run.output, by_runtime(model, inputs)) <= 1

    model, inputs = quantised(form)
    run, expected = emu.run_model(emu.Device(chip), model, inputs), by_runtime(model, inputs)["y"]
    assert_allclose(run.output["y"], expected, atol=0.03 * np.abs(expected).max(), strict=True)
    products = [stage["op"] for stage in run.report.stages if stage["op"].endswith(("conv2d", "matmul"))]
    assert products == ["quantised_conv2d"] * 2 + ["quantised_matmul"] * 2
    assert any("widened to int16" in warning for warning in run.report.warnings) == (chip == "MT7004")
    if form != "dynamic":
        assert {tensor.dtype for tensor in run.log.tensors if tensor.region == "smc"} <= {
            "int8" if chip == "FT78NE" else "int16",
            "int32",
        }


@pytest.mark.exhaustive
@pytest.mark.parametrize("form", FORMS)
def test_the_checker_and_the_references_agree(dev, quantised, form):
    model, inputs = quantised(form)
    assert_array_equal(*(emu.run_model(dev, model, inputs, check=check).output["y"] for check in (True, False)))


def test_unsigned_bytes_come_back_as_they_went_in(dev, model_of):
    text = "(uint8[2, 3] x) => (t, y) { t = Transpose(x) y = DequantizeLinear(x, scale) }"
    x = np.uint8([[0, 1, 127], [128, 200, 255]])
    run = emu.run_model(dev, model_of(text, scale=np.float32(0.5)), {"x": x})
    assert_array_equal(run.output["t"], x.T, strict=True)
    assert_array_equal(run.output["y"], x / np.float32(2), strict=True)


def test_arithmetic_on_unsigned_bytes_is_refused(dev, model_of):
    with pytest.raises(emu.EmuError, match="Add y: FT78NE does not support uint8"):
        emu.run_model(dev, model_of("(uint8[2] x) => (y) { y = Add(x, x) }"), {"x": np.uint8([1, 2])})


def test_weights_that_alone_are_quantised_run_in_floats_and_say_so(dev, model_of, floats):
    text = "(float[8, 16] x) => (y) { w = DequantizeLinear(q, scale) y = MatMul(x, w) }"
    q = np.arange(512).reshape(16, 32).astype(np.int8)
    run = emu.run_model(dev, model_of(text, q=q, scale=np.float32(0.5)), {"x": floats(8, 16)})
    assert_allclose(run.output["y"], floats(8, 16) @ (q / 2), atol=1e-3)
    assert run.report.warnings[0].startswith("The layer y will run in floats")


def test_fp16_is_refused_for_a_quantised_model(mt, quantised):
    with pytest.raises(emu.EmuError, match="scales of a quantised model need fp32"):
        emu.run_model(mt, *quantised("qdq"), dtype="fp16")
