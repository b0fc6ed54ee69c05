"""The library from the command line: several inputs, tuples, knobs, suites and refusals."""

import json
import shlex

import numpy as np
import pytest

MATMUL = shlex.split("matmul --shape a=40,96 --shape b=96,72 --mask 0x3")
CONV = shlex.split("conv2d --shape 1,4,9,12 --shape weights=6,4,3,3 --stride 2,3 --padding 1,0")


def result_of(cli, tmp_path, *words):
    done = cli("run", *words, "--check", "--output", tmp_path / "out.npy")
    assert done.returncode == 0, done.stderr
    return np.load(tmp_path / "out.npy")


def test_a_tuple_and_a_shape_for_each_input(cli, tmp_path):
    assert result_of(cli, tmp_path, *CONV).shape == (1, 6, 5, 4)
    assert result_of(cli, tmp_path, *MATMUL, "--shape", "bias=72").shape == (40, 72)


def test_a_dtype_for_each_input(cli, tmp_path):
    words = "add", "--input", "a=[1, 2]", "--input", "b=[[0.5], [1]]", "--dtype", "a=int16", "--dtype", "b=fp32"
    found = result_of(cli, tmp_path, *words)
    assert (found.dtype, found.tolist()) == (np.float32, [[1.5, 2.5], [2, 3]])
    report = cli("run", "add", "--shape", 1024, "--dtype", "a=int16", "--mask", 1, "--json").json
    assert report["ddr_read_bytes"] == 1024 * (2 + 4)


def test_the_private_form_leaves_ddr_alone(cli):
    report = cli("run", *MATMUL[:-2], "--memory", "private", "--check", "--json").json
    assert (report["ddr_read_bytes"], report["ddr_write_bytes"], len(report["cores"])) == (0, 0, 1)


def test_a_sweep_takes_lists_for_knobs(cli):
    rows = cli("sweep", *MATMUL, "--rows", "8,16", "--depth", "32,96", "--json").json
    settings = [(row["parameters"]["rows"], row["parameters"]["depth"]) for row in rows]
    assert settings == [(8, 32), (8, 96), (16, 32), (16, 96)]
    assert rows[1] == cli("run", *MATMUL, "--rows", 8, "--depth", 96, "--json").json


@pytest.mark.parametrize(
    "words", [MATMUL, [*MATMUL, "--rows", "8,16", "--chip", "MT7004"], [*CONV, "--filters", "2,3"]], ids=" ".join
)
def test_the_command_that_tune_prints_gives_the_best(cli, words):
    tuned = cli("tune", *words, "--json").json
    again = cli(*shlex.split(tuned["command"])[1:], "--json").json
    assert again == tuned["best"]
    assert again["warnings"] == []


@pytest.mark.parametrize("name", ["matmul", "softmax"])
def test_a_starting_suite_passes(cli, tmp_path, name):
    assert cli("cases", "init", name, tmp_path).returncode == 0
    assert cli("cases", "merge", tmp_path).returncode == 0
    suite = tmp_path / "S5_mapped_cases_low.json"
    cases = json.loads(suite.read_text())["cases"]
    # Each dtype is a compilation. The merge adds cases that empty one input alone, which a product rightly refuses.
    chosen = [case["id"] for case in cases if not case["params"].get("_group", "").endswith(("dtype", "_empty"))]
    assert 5 < len(chosen) < len(cases)
    done = cli("cases", "run", suite, "--op", name, "--check", "--strict", *(f"--case={each}" for each in chosen))
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("add --shape a=3,4 --shape b=5", "add: The shapes (3, 4) and (5,) do not broadcast"),
        ("softmax --shape 3,4 --axis 2", "axis is 2"),
        ("gather --input x=[1,2] --input indices=[2]", "indices holds 2 at element 0, out of range"),
        ("fft --shape 1000", "no power of two"),
        ("add --chip MT7004 --dtype b=fp64", "MT7004 does not support fp64"),
        ("add --shape c=3", "add has no input c"),
        ("conv2d --stride 1,2,3", "stride is (1, 2, 3)"),
        ("matmul --rows 0", "rows is 0"),
        ("matmul --rows 16,32", "emu sweep"),
        ("matmul --shape 1024,1024 --rows 1024 --columns 1024 --depth 1024", "of L2"),
        ("matmul --shape 1024,1024 --memory private", "L2"),
    ],
)
def test_a_bad_call_is_refused_by_name(cli, command, words):
    done = cli("run", *command.split())
    assert done.returncode == 2
    assert words in " ".join(done.stderr.split())
