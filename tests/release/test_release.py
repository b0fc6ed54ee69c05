"""What each release named and stored. Its folder, named after its commit, holds its own output, never made again."""

import json
import pkgutil
import re
from pathlib import Path

import numpy as np
import pytest

import emu
from emu.moved import MOVED
from tests.release.surface import surface

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/surface.json"))
PRIVATE = ("emu.operators.declare:Operator.rehearse",)
"""No page named these."""


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def stored(release):
    return lambda name: json.loads((release / name).read_text())


def missing_from(new, old):
    return {path: kind for path, kind in shape_of(old).items() if shape_of(new).get(path) is not kind}


def shape_of(value):
    """The keys at every depth, with the types of their values."""
    if isinstance(value, dict):
        return {(key, *path): kind for key, member in value.items() for path, kind in shape_of(member).items()}
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return shape_of(value[0])
    return {(): type(value)} if value is not None else {}


def test_every_released_call_still_works(stored):
    now = surface()["calls"]
    for name, old in stored("surface.json")["calls"].items():
        if name not in PRIVATE:
            new = now[name]
            assert [each for each in new or () if each in (old or ())] == list(old or ()), name
            assert all(new[each] == default for each, default in (old or {}).items() if default != "required"), name
            assert old is None or all(default != "required" for each, default in new.items() if each not in old), name


def test_every_released_flag_is_still_there(stored):
    now = surface()["flags"]
    assert {
        words: set(old) - set(now[words])
        for words, old in stored("surface.json")["flags"].items()
        if set(old) - set(now[words])
    } == {}


@pytest.mark.parametrize("old", MOVED)
def test_a_moved_module_is_the_same_module_at_its_old_path(old):
    assert pkgutil.resolve_name(old) is pkgutil.resolve_name(MOVED[old])


@pytest.mark.parametrize("command", ["run", "sweep", "tune"])
def test_json_keeps_its_keys_and_their_types(cli, stored, command):
    old = stored(f"{command}.json")
    new = cli(command, "one_hot", "--shape", 512, "--depth", 10, "--mask", "0x3", "--json").json
    assert [path for path in missing_from(new, old) if "advice" not in path] == []


def test_a_models_json_keeps_its_keys_and_their_types(cli, tmp_path):
    import onnx.parser

    text = '<ir_version: 8, opset_import: ["": 18]> net (float[4,8] x) => (float[4,8] y) { y = Relu(x) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "relu.onnx")
    old = json.loads((Path(__file__).parent / "59dc9c9" / "model.json").read_text())
    new = cli("model", tmp_path / "relu.onnx", "--json").json
    assert [path for path in missing_from(new, old) if "advice" not in path] == []


def test_the_stored_chip_file_runs_with_its_own_figures(release):
    from kernels import one_hot

    dev = emu.Device(release / "chip.toml")
    run = one_hot(dev, [2, 0], 3)
    assert np.array_equal(run.output, [[0, 0, 1], [1, 0, 0]])
    figures = dev.chip["l2.bytes"], dev.chip["dma.setup_cycles"], dev.chip.figures["fp32.multiply_per_cycle"].standing
    assert figures == {"28bb234": (512 * 1024, 400, "assumed"), "59dc9c9": (1024 * 1024, 630, "proxy")}[release.name]


def test_the_stored_case_result_is_a_baseline_for_the_stored_cases(cli, release, stored, tmp_path):
    options = "cases", "run", release / "cases.json", "--op", "one_hot", "--json"
    old, new = stored("case_result.json"), cli(*options, "--chip", release / "chip.toml").json
    assert shape_of(old).items() <= shape_of(new).items()
    slow_chip = re.sub(r"(\[dma.setup_cycles].*\nvalue = )\d+", r"\g<1>1400", (release / "chip.toml").read_text())
    (tmp_path / "slow.toml").write_text(slow_chip)
    slower = cli(*options, "--baseline", release / "case_result.json", "--chip", tmp_path / "slow.toml")
    assert slower.returncode == 1
    assert "slower" in slower.stdout + slower.stderr
