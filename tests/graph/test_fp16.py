"""A constant that fp16 cannot hold is kept in fp32, or named."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import emu
from emu.graph.storage import underflows


def in_fp16(mt, model, x):
    return emu.run_model(mt, model, {"x": x}, dtype="fp16")


@pytest.mark.slow
def test_a_spelt_out_layer_norm_keeps_its_epsilon(mt, model_of):
    text = """(float[1, 4] x) => (y) {
        mean = ReduceMean<axes = [1]>(x) d = Sub(x, mean) square = Mul(d, d) variance = ReduceMean<axes = [1]>(square)
        sum = Add(variance, epsilon) root = Sqrt(sum) y = Div(d, root) }"""
    run = in_fp16(mt, model_of(text, 13, epsilon=np.float32(1e-12)), np.full((1, 4), 2, np.float32))
    assert (run.output["y"].tolist(), run.report.warnings) == ([[0, 0, 0, 0]], [])


@pytest.mark.parametrize(("value", "is_named"), [(1e-12, True), (1e-7, True), (1e-5, False), (0, False)])
def test_a_constant_that_underflows_is_named(mt, model_of, floats, value, is_named):
    run = in_fp16(mt, model_of("(float[4] x) => (y) { y = Add(x, tiny) }", tiny=np.float32(value)), floats(4))
    assert any("the constant tiny" in warning for warning in run.report.warnings) == is_named


def test_a_lost_channel_counts_and_a_few_small_weights_do_not(floats):
    weights, half = floats(8, 3, 3, 3), np.dtype(np.float16)
    weights[0, 0] = 1e-9
    assert not underflows(weights, half)
    weights[0] = 1e-9
    assert underflows(weights, half)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(("scale", "layers"), [(1e-4, 2), (0.5, 1)])
def test_a_scale_is_not_folded_into_weights_that_it_would_ruin(mt, model_of, dtype, scale, layers):
    x, w = np.full((2, 8), 1000, dtype), np.full((8, 4), 1e-4, dtype)
    text = f"({'float' if dtype is np.float32 else 'float16'}[2, 8] x) => (y) {{ h = MatMul(x, w) y = Mul(h, s) }}"
    run = in_fp16(mt, model_of(text, w=w, s=dtype(scale)), x)
    assert_allclose(run.output["y"], 0.8 * scale, 3e-3)
    assert len(run.report.stages) == layers


@pytest.mark.parametrize("lowest", [np.finfo(np.float32).min, -1e9, -1e5])
def test_an_attention_mask_is_saturated(mt, model_of, lowest):
    model = model_of("(float[2] x) => (y) { y = Add(x, mask) }", mask=np.float32([0, lowest]))
    run = in_fp16(mt, model, np.ones(2, np.float32))
    assert_array_equal(run.output["y"], [1, -65504])
    assert run.report.warnings == [f"fp16 cannot hold {lowest:.3g} in mask. Such values are saturated at -65504."]


def test_a_weight_that_is_merely_too_large_is_refused(mt, model_of, floats):
    with pytest.raises(emu.EmuError, match="w holds 100000.0, which fp16 cannot"):
        in_fp16(mt, model_of("(float[2] x) => (y) { y = Add(x, w) }", w=np.float32([1, 1e5])), floats(2))
