"""What release 0.1.0 named and stored. The files beside this one are its own output, and are never made again."""

import json
import pkgutil
from pathlib import Path

import numpy as np
import pytest

import emu
from emu.moved import MOVED
from tests.release.surface import surface

HERE = Path(__file__).parent
PRIVATE = ("emu.operators.declare:Operator.rehearse",)
"""No page named these."""


def stored(name):
    return json.loads((HERE / name).read_text())


def shape_of(value):
    """The keys at every depth, with the types of their values."""
    if isinstance(value, dict):
        return {(key, *path): kind for key, member in value.items() for path, kind in shape_of(member).items()}
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return shape_of(value[0])
    return {(): type(value)} if value is not None else {}


def test_every_released_call_still_works():
    now = surface()["calls"]
    for name, old in stored("surface.json")["calls"].items():
        if name not in PRIVATE:
            new = now[name]
            assert [each for each in new or () if each in (old or ())] == list(old or ()), name
            assert all(new[each] == default for each, default in (old or {}).items() if default != "required"), name
            assert old is None or all(default != "required" for each, default in new.items() if each not in old), name


def test_every_released_flag_is_still_there():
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
def test_json_keeps_its_keys_and_their_types(cli, command):
    old = stored(f"{command}.json")
    new = cli(command, "one_hot", "--shape", 512, "--depth", 10, "--mask", "0x3", "--json").json
    missing = {path: kind for path, kind in shape_of(old).items() if shape_of(new).get(path) is not kind}
    assert {path: kind for path, kind in missing.items() if "advice" not in path} == {}


def test_the_stored_chip_file_runs_with_its_own_figures():
    from kernels import one_hot

    dev = emu.Device(HERE / "chip.toml")
    run = one_hot(dev, [2, 0], 3)
    assert np.array_equal(run.output, [[0, 0, 1], [1, 0, 0]])
    assert (dev.chip["l2.bytes"], dev.chip["dma.setup_cycles"]) == (512 * 1024, 400)
    assert dev.chip.figures["fp32.multiply_per_cycle"].standing == "assumed"


def test_the_stored_case_result_is_a_baseline_for_the_stored_cases(cli):
    options = "cases", "run", HERE / "cases.json", "--op", "one_hot", "--json"
    old, new = stored("case_result.json"), cli(*options, "--chip", HERE / "chip.toml").json
    assert shape_of(old).items() <= shape_of(new).items()
    slower = cli(*options, "--baseline", HERE / "case_result.json")  # set-up takes longer now
    assert slower.returncode == 1
    assert "slower" in slower.stdout + slower.stderr
