"""A model's later runs repeat the recorded phases of its first, and must give what a first run would."""

import numpy as np
import onnx
import pytest

import emu
from emu.graph.execution import Execution
from tests.graph.test_meaning import OTHERS, SERVED, cases


@pytest.fixture
def set_ups(monkeypatch):
    """Gets an entry for each run that sets its layers up."""
    runs, run = [], Execution.run
    monkeypatch.setattr(Execution, "run", lambda *args: runs.append(1) or run(*args))
    return runs


def later_run(dev, set_ups, model, first, second, **options):
    """Holds a later run against one on a poisoned device, which never records. Says whether it was a replay."""
    plain = emu.Device(dev.chip)
    earlier = emu.run_model(plain, model, first, **options)
    kept = {name: each.copy() for name, each in earlier.output.items()}
    set_ups.clear()
    later = emu.run_model(plain, model, second, **options)
    is_replay = not set_ups
    fresh = emu.run_model(dev, model, second, **options)
    assert later.report == fresh.report
    for name, expected in fresh.output.items():
        np.testing.assert_array_equal(later.output[name], expected, strict=True)
        np.testing.assert_array_equal(earlier.output[name], kept[name])
    return is_replay


def test_a_later_run_sets_up_no_layer(dev, set_ups, dense):
    model, x, _ = dense
    assert later_run(dev, set_ups, model, {"x": x}, {"x": -2 * x})
    assert later_run(dev, set_ups, model, {"x": x}, {"x": x[::-1]}, core_mask=0x06)


def test_other_shapes_or_options_are_set_up_anew(dev, set_ups, dense):
    model, x, expected = dense
    assert not later_run(dev, set_ups, model, {"x": x}, {"x": x[:4]})
    plain = emu.Device("FT78NE")
    runs = [emu.run_model(plain, model, {"x": x}, core_mask=mask) for mask in (0x01, 0x03, 0x01)]
    assert [len(run.report.cores) for run in runs] == [1, 2, 1]
    np.testing.assert_allclose(runs[2].output["y"], expected, 1e-4, 1e-4)


def test_a_change_to_one_report_stays_out_of_the_next(dense):
    plain, (model, x, _) = emu.Device("FT78NE"), dense
    reports = [emu.run_model(plain, model, {"x": x}).report for _ in range(2)]
    for report in reports:
        report.stages[0]["input_shapes"].clear()
    assert emu.run_model(plain, model, {"x": x}).report.stages[0]["input_shapes"] == [[8, 16], [16, 32]]


def test_padded_weights_stay_padded(dev, set_ups, model_of, floats):
    model = model_of("(float[512, 16] x) => (y) { y = MatMul(w, x) }", w=floats(512, 512))
    x = floats(512, 16)
    assert later_run(dev, set_ups, model, {"x": x}, {"x": -x})
    assert emu.run_model(emu.Device("FT78NE"), model, {"x": x}).report.model["padded_weights"] == 1


def test_indices_that_vary_are_checked_in_every_run(dev, set_ups, model_of, floats):
    model = model_of("(int32[4] i) => (y) { y = Gather(table, i) }", table=floats(5, 3))
    assert later_run(dev, set_ups, model, {"i": np.int32([0, 1, 2, 3])}, {"i": np.int32([4, 4, 0, 1])})
    with pytest.raises(emu.EmuError, match="out of range"):
        emu.run_model(emu.Device("FT78NE"), model, {"i": np.int32([0, 1, 2, 5])})


@pytest.mark.slow
def test_computed_indices_are_checked_in_every_run(dev, set_ups, model_of, floats):
    model = model_of("(int32[4] i) => (y) { j = Add(i, i) y = Gather(table, j) }", table=floats(5, 3))
    assert not later_run(dev, set_ups, model, {"i": np.int32([0, 1, 2, 0])}, {"i": np.int32([2, 2, 0, 1])})


def test_a_bound_that_varies_is_read_in_every_run(dev, set_ups, model_of, floats):
    model, x = model_of("(float[6] x, float least) => (y) { y = Clip(x, least) }"), floats(6)
    assert not later_run(dev, set_ups, model, {"x": x, "least": np.float32(-1)}, {"x": x, "least": np.float32(0.5)})


@pytest.mark.slow
def test_a_table_from_the_host_outlasts_later_layers(dev, set_ups, model_of, floats):
    """Without a bias, layer_norm is given a zero that the host has written."""
    text = "(float[4, 16] x) => (y) { n = LayerNormalization(x, s) h = MatMul(n, w) y = MatMul(h, v) }"
    model, x = model_of(text, s=floats(16), w=floats(16, 8), v=floats(8, 2)), floats(4, 16)
    assert later_run(dev, set_ups, model, {"x": x}, {"x": x[::-1]})


@pytest.mark.exhaustive
@pytest.mark.parametrize("all_vary", [False, True])
@pytest.mark.parametrize("kind", [kind for kind in SERVED | OTHERS if kind != "LpNormalization"])
def test_every_kind_of_node(dev, set_ups, kind, all_vary):
    """LpNormalization is refused, because ONNX's reference gets it wrong."""
    for model, inputs, _ in list(cases(kind, are_constant=False))[-3:]:
        for weight in [each for each in model.graph.initializer if all_vary and kind != "Resize"]:
            if weight.data_type == onnx.TensorProto.FLOAT:
                inputs[weight.name] = onnx.numpy_helper.to_array(weight)
                model.graph.input.append(onnx.helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims))
                model.graph.initializer.remove(weight)
        changed = {name: np.flip(x) * 2 if x.dtype.kind == "f" else np.flip(x) for name, x in inputs.items()}
        later_run(dev, set_ups, model, inputs, changed, host_fallback=True)
