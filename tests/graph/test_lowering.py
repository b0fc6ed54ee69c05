"""Folding, fusing, narrowing and the plan of memory, seen in a run's values and report."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import emu
from benchmarks.networks import by_runtime

KIB = 1024


def names(run):
    return [stage["name"] for stage in run.report.stages]


def apart(dev, model, inputs, **options):
    """Runs each element-wise node as a layer of its own."""
    return emu.run_model(dev, model, inputs, no_fuse="chains", **options)


def chain(model_of, layers):
    """Of Relus, whose tensors have 64 KiB each."""
    nodes = " ".join(f"t{i + 1} = Relu(t{i})" for i in range(layers))
    return model_of(f"(float[16384] t0) => (t{layers}) {{ {nodes} }}")


def test_a_model_is_the_stages_of_one_job(dev, dense):
    model, x, expected = dense
    run = emu.run_model(dev, model, {"x": x}, core_mask=0x3)
    assert_allclose(run.output["y"], expected, atol=1e-4, strict=True)
    first, second = run.report.stages
    assert (first["name"], first["node"], first["op"], first["fused"]) == ("h", "MatMul", "matmul", ["r"])
    assert (first["start_cycle"], second["start_cycle"]) == (0, first["cycles"])
    assert (run.report.core_mask, first["core_mask"]) == (0x3, 0x3)
    assert run.report.model["weight_bytes"] == 4 * (16 * 32 + 32 * 4)


def test_constants_and_shapes_are_folded_and_views_move_nothing(dev, model_of, floats):
    model = model_of(
        """(float[batch, 2, 3] x) => (y) {
            zero = Constant<value = int64[1] {0}>()
            one = Constant<value = int64[1] {1}>()
            rest = Neg(one)
            shape = Shape(x)
            rows = Gather(shape, zero)
            flat = Concat<axis = 0>(rows, rest)
            a = Reshape(x, flat)
            b = Unsqueeze(a, zero)
            c = Squeeze(b, zero)
            d = Dropout(c)
            e = Relu(d)
            f = Identity(e)
            y = Flatten(f)
            idle = Exp(x)
        }"""
    )
    run = emu.run_model(dev, model, {"x": (x := floats(5, 2, 3))})
    assert_array_equal(run.output["y"], np.maximum(x, 0).reshape(5, 6), strict=True)
    counts = {"nodes": 14, "layers": 1, "fused": 0, "views": 6, "folded": 6, "unused": 1}
    assert run.report.model == counts | {"weight_bytes": 0}
    assert (run.report.ddr_read_bytes, run.report.ddr_write_bytes) == (x.nbytes, x.nbytes)


def test_an_output_shares_no_bytes_with_an_input(dev, model_of, floats):
    run = emu.run_model(dev, model_of("(float[4] x) => (y) { y = Identity(x) }"), {"x": (x := floats(4))})
    assert_array_equal(run.output["y"], x)
    assert not np.shares_memory(run.output["y"], x)


@pytest.mark.parametrize("layers", [2, 9])
def test_the_peak_is_the_input_and_two_live_tensors_however_long_the_chain(dev, model_of, floats, layers):
    report = apart(dev, chain(model_of, layers), {"t0": floats(16384)}, smc=False).report
    assert report.peak_bytes == {"ddr": 3 * 64 * KIB}


def test_a_tensor_lives_until_its_last_reader(dev, model_of, floats):
    text = "(float[16384] x) => (y, z) { a = Relu(x) b = Relu(a) c = Relu(b) y = Relu(c) z = Relu(a) }"
    assert apart(dev, model_of(text), {"x": floats(16384)}, smc=False).report.peak_bytes["ddr"] == 4 * 64 * KIB


def test_intermediates_stay_in_the_smc_unless_that_is_switched_off(dev, model_of, floats):
    model, inputs = chain(model_of, 4), {"t0": floats(16384)}
    on, off = (apart(dev, model, inputs, smc=smc) for smc in (True, False))
    assert_array_equal(on.output["t4"], off.output["t4"])
    assert (on.report.ddr_write_bytes, on.report.smc_write_bytes) == (64 * KIB, 3 * 64 * KIB)
    assert (off.report.ddr_write_bytes, off.report.smc_write_bytes) == (4 * 64 * KIB, 0)
    assert on.report.cycles < off.report.cycles


def test_what_the_smc_cannot_hold_goes_to_ddr(dev, model_of):
    x = np.ones(dev.chip["smc.bytes"] // 4 + 1, np.float32)
    report = apart(dev, model_of("(float[n] x) => (y) { a = Relu(x) y = Relu(a) }"), {"x": x}).report
    assert (report.ddr_write_bytes, report.smc_write_bytes) == (2 * x.nbytes, 0)


def test_an_activation_is_folded_unless_that_is_switched_off(dev, dense):
    model, x, expected = dense
    on, off = (emu.run_model(dev, model, {"x": x}, fold_activations=fold) for fold in (True, False))
    assert (names(on), names(off)) == (["h", "y"], ["h", "r", "y"])
    assert_allclose(off.output["y"], expected, atol=1e-4)
    assert on.report.cycles < off.report.cycles


def test_nothing_is_folded_over_a_value_that_is_needed(dev, model_of, floats):
    x, w = floats(8, 16), floats(16, 32)
    run = emu.run_model(dev, model_of("(float[8, 16] x) => (h, r) { h = MatMul(x, w) r = Relu(h) }", w=w), {"x": x})
    assert names(run) == ["h", "r"]
    assert_allclose(run.output["h"], x @ w, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "stages"),
    [({}, "c"), ({"fold_activations": False}, "cy"), ({"fold_norms": False}, "cny")],
)
def test_a_normalisation_is_folded_unless_that_is_switched_off(dev, model_of, floats, options, stages):
    model = model_of(
        """(float[1, 3, 8, 8] x) => (float[1, 4, 8, 8] y) {
            c = Conv<pads = [1, 1, 1, 1]>(x, w)
            n = BatchNormalization(c, scale, bias, mean, variance)
            y = Relu(n)
        }""",
        w=floats(4, 3, 3, 3),
        **dict(zip(("scale", "bias", "mean", "variance"), (*floats(3, 4), 1 + floats(4) ** 2), strict=True)),
    )
    run = emu.run_model(dev, model, inputs := {"x": floats(1, 3, 8, 8)}, **options)
    assert names(run) == list(stages)
    assert_allclose(run.output["y"], by_runtime(model, inputs)["y"], atol=1e-4)


def test_int64_is_narrowed_on_the_chip_and_comes_back_wide(dev, model_of):
    model = model_of("(int64[64] x) => (int64[64] y) { y = Add(x, x) }")
    run = emu.run_model(dev, model, {"x": (x := np.arange(64) - 2**30)})
    assert_array_equal(run.output["y"], 2 * x, strict=True)
    assert run.report.ddr_write_bytes == 64 * 4
    with pytest.raises(emu.EmuError, match="Add y: Its result, y, holds 2147483648"):
        emu.run_model(dev, model, {"x": np.full(64, 2**30)})


def test_floats_are_converted_as_the_refusal_suggests(mt, model_of):
    model = model_of("(double[2] x) => (double[2] y) { y = Relu(x) }")
    run = emu.run_model(mt, model, {"x": np.array([-1, 0.1])}, dtype="fp32")
    assert_array_equal(run.output["y"], np.array([0, np.float32(0.1)], float), strict=True)


@pytest.mark.slow
def test_a_shape_that_depends_on_values(dev, model_of):
    model = model_of("(float[2, 3] x) => (y, n) { found = NonZero(x) y = Add(found, found) n = Shape(found) }")
    for x in (np.eye(2, 3, dtype=np.float32), np.ones((2, 3), np.float32), np.zeros((2, 3), np.float32)):
        run = emu.run_model(dev, model, {"x": x})
        assert_array_equal(run.output["y"], 2 * np.array(np.nonzero(x)), strict=True)
        assert run.output["n"].tolist() == [2, np.count_nonzero(x)]


@pytest.mark.parametrize("as_file", [False, True])
def test_a_model_that_changes_is_read_again(dev, model_of, floats, tmp_path, as_file):
    model, path = model_of("(float[1] x) => (y) { y = Identity(w) }", w=floats(1)), tmp_path / "net.onnx"
    for value in np.float32([1, 2]):
        model.graph.initializer[0].raw_data = value.tobytes()
        onnx.save(model, path)
        assert emu.run_model(dev, path if as_file else model, {"x": floats(1)}).output["y"] == value


def test_progress_counts_the_steps(dev, model_of, floats):
    told = []
    apart(dev, chain(model_of, 2), {"t0": floats(16384)}, progress=lambda *each: told.append(each))
    assert told[-3:] == [("Running", done, 2) for done in range(3)]


def test_a_product_that_fills_the_multipliers_and_the_adders_gets_no_idle_advice(dev, model_of, floats):
    model = model_of("(float[768, 768] x) => (y) { y = MatMul(x, w) }", w=floats(768, 960))
    report = emu.run_model(dev, model, {"x": floats(768, 768)}).report
    assert (report.bound, report.advice) == ("compute", None)
