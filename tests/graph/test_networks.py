"""ONNX's own node tests, and whole networks against ONNX Runtime."""

import pytest

import emu
from benchmarks import networks


@pytest.mark.exhaustive
def test_onnxs_node_tests(dev):
    outcomes = {case.name: networks.outcome_of(dev, case) for case in networks.node_cases(dev.chip)}
    assert {name: why for name, (outcome, why) in outcomes.items() if outcome == "wrong"} == {}
    assert sum(outcome == "passed" for outcome, _ in outcomes.values()) >= 0.9 * len(outcomes) > 300


def assert_matches_on_both_chips(model, inputs):
    expected = networks.by_runtime(model, inputs)
    for chip in ("FT78NE", "MT7004"):
        assert networks.error_of(emu.run_model(emu.Device(chip), model, inputs).output, expected) <= 1e-3


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.slow if name == "resnet50" else pytest.mark.exhaustive)
        for name in networks.LIGHT_MODELS
    ],
)
def test_light_graphs(name):
    assert_matches_on_both_chips(*networks.light_model(name))


@pytest.mark.exhaustive
def test_minilm():
    try:
        model, inputs = networks.minilm()
    except OSError as error:
        pytest.skip(f"all-MiniLM-L6-v2 cannot be downloaded: {error}")
    assert_matches_on_both_chips(model, inputs)
