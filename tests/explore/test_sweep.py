import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import emu
from kernels import one_hot, where

USERS = Path(__file__).with_name("users_operator.py")
INDICES = np.arange(600, dtype=np.int32) % 50
X, Y = np.random.default_rng(0).random((2, 5000), np.float32)


def test_each_row_is_the_report_of_that_run(dev):
    result = emu.sweep(one_hot, INDICES, depth=50, core_mask=[1, 0xF], tile_bytes=["4K", 1000], buffers=1)
    assert result.to_list() == [
        one_hot(dev, INDICES, 50, core_mask=mask, tiling=emu.Tiling(size, buffers=1)).report.to_dict()
        for mask in (1, 0xF)
        for size in (4096, 1000)
    ]
    assert result.best.cycles == min(row.report.cycles for row in result)


def test_with_no_list_it_tries_core_counts_algorithms_and_sizes():
    records = emu.sweep("one_hot", INDICES, depth=50, chip="MT7004").records()
    assert {record["core_mask"] for record in records} == {1, 3, 0xF}
    assert {record["algorithm"] for record in records} == set(one_hot.algorithms)
    assert len({record["tile_bytes"] for record in records}) > 3


def test_masks_that_clip_to_the_same_cores_are_one_row():
    result = emu.sweep(one_hot, INDICES, depth=50, chip=["MT7004", "mt7004", "FT78NE"], core_mask=[0xFF, 0xF, None])
    assert [(row.report.chip, row.report.core_mask) for row in result] == [
        ("MT7004", 0xF),
        ("FT78NE", 0xFF),
        ("FT78NE", 0xF),
    ]
    assert "clipped" in result.warnings[0]


def test_a_refusal_is_a_row_and_the_rest_run():
    result = emu.sweep(one_hot, INDICES, depth=50, chip="MT7004", dtype=["fp64", "fp32"], core_mask=[0x10, 1])
    assert [row.error and row.error[:22] for row in result] == [
        "The core mask 0x10 sel",
        "MT7004 does not suppor",
        "The core mask 0x10 sel",
        None,
    ]
    assert not any(row.failed for row in result)
    assert result.to_list()[0].keys() >= {"error", "core_mask", "tiling"}


def test_speed_up_and_efficiency_are_against_the_fewest_cores():
    result = emu.sweep(one_hot, INDICES, depth=50, core_mask=[0xF, 0x3], buffers=[1, 2])
    cycles = {(row.report.core_mask, row.report.tiling["buffers"]): row.report.cycles for row in result}
    for record in result.records():
        speedup = cycles[0x3, record["buffers"]] / record["cycles"]
        assert (record["speedup"], record["efficiency"]) == pytest.approx((speedup, speedup * 2 / record["cores"]))
    assert [record["cycles"] for record in result.records()] == sorted(cycles.values())


def test_a_wrong_output_fails_its_row_only():
    assert not any(row.error for row in emu.sweep(f"{USERS}:add", X, y=Y, core_mask=[1, 3]))
    right, wrong = emu.sweep(f"{USERS}:wrong_on_two_cores", X, Y, core_mask=[1, 3])
    assert (right.failed, wrong.failed, wrong.report) == (False, True, None)
    assert "element [0]" in wrong.error


def test_background_load_and_the_private_form_reach_the_runs():
    quiet, loaded = (emu.sweep(where, X, core_mask=0xFF, background_gbps=load).best for load in (0, 10))
    assert loaded.cycles > quiet.cycles
    assert {(row.report.core_mask, row.report.ddr_read_bytes) for row in emu.sweep(where, X, memory="private")} == {
        (1, 0)
    }


def test_ctrl_c_keeps_the_finished_rows():
    def interrupt(done, planned):
        if done == 2:
            raise KeyboardInterrupt

    with pytest.warns(UserWarning, match="2 of 4 candidates"):
        result = emu.sweep(one_hot, INDICES, depth=50, core_mask=[1, 3, 7, 15], progress=interrupt)
    assert [row.report.core_mask for row in result] == [1, 3]
    assert "2 of 4" in str(result)


def test_threads_give_the_same_rows():
    grid = {"core_mask": [1, 3, 0xFF], "chip": ["FT78NE", "MT7004"], "algorithm": where.algorithms}
    with ThreadPoolExecutor(3) as pool:
        assert emu.sweep(where, X, executor=pool, **grid).to_list() == emu.sweep(where, X, **grid).to_list()


def test_it_is_plain_data_that_a_notebook_shows():
    result = emu.sweep(one_hot, INDICES, depth=50, core_mask=np.array([1, 3]))
    assert json.loads(json.dumps(result.to_list(), allow_nan=False)) == result.to_list()
    assert "Efficiency" in result._repr_mimebundle_()["text/html"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"core_mask": range(1, 200), "tile_bytes": range(64, 164)}, "19,900 candidates"),
        ({"tile_bytes": range(1, 10**12)}, "more than 10,000 candidates"),
        ({"core_mask": []}, "lists nothing"),
        ({"core_mask": [1.5]}, "must be an integer"),
        ({"schedule": ["block", "blok"]}, "Unknown schedule"),
        ({"algorithm": "two_pass"}, "has no algorithm"),
        ({"tiling": emu.Tiling()}, "is for one run"),
        ({"memory": "l3"}, "Unknown memory form"),
        ({"executor": 4}, "concurrent.futures.Executor"),
    ],
)
def test_a_slip_is_refused_before_anything_runs(options, message):
    with pytest.raises(emu.EmuError, match=message):
        emu.sweep(one_hot, INDICES, depth=50, **options)
