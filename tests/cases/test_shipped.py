"""The shipped suites pass on both chips, and catch planted bugs. `EMU_CASES=all` runs the high suites whole."""

import functools
import os
from dataclasses import replace

import numpy as np
import pytest

import kernels
from emu import cases
from emu.cases import layout
from emu.chips import load_chip
from emu.values import dtypes
from kernels.onehot.plan import Problem
from tests.cases.support import by_id

OPERATORS = ("one_hot", "where")
SAMPLE = None if os.environ.get("EMU_CASES") == "all" else 60


@pytest.fixture(scope="module")
def suites(tmp_path_factory):
    folders = {op: tmp_path_factory.mktemp(op) for op in OPERATORS}
    for op, folder in folders.items():
        cases.init(op, folder)
        merged = cases.merge(folder)
        assert (merged.warnings, merged.dropped, len(merged.added) >= 3) == ([], {}, True)
        cases.expand(folder)
    return folders


@pytest.mark.parametrize(("name", "sample"), [(layout.LOW_FILE, None), (layout.HIGH_FILE, SAMPLE)], ids=["low", "high"])
@pytest.mark.parametrize("chip", ["FT78NE", "MT7004"])
@pytest.mark.parametrize("op", OPERATORS)
def test_the_suites_pass(op, chip, name, sample, suites):
    results = cases.run(suites[op] / name, op, chip, sample=sample)
    assert results.ok, str(results)
    lacking = set(dtypes.NAMES.values()) - set(load_chip(chip).dtypes)
    for outcome in results.cases:
        if outcome.status == "unsupported":
            assert not outcome.id.endswith("_empty")
            assert any(f"does not support {dtype}." in outcome.reason for dtype in lacking), outcome


@pytest.mark.parametrize(("op", "side"), [("one_hot", "outputs"), ("where", "inputs")])
def test_path_cases_have_every_dtype_and_each_algorithm_has_each_branch(op, side, suites):
    path = by_id(suites[op] / layout.PATH_FILE).values()
    assert {dtypes.parse(t["dtype"]) for case in path for t in case["tensors"][side].values()} >= set(dtypes.NAMES)
    reached = {(case["params"].get("tiling", {}).get("algorithm"), case["params"]["_group"]) for case in path}
    branches = "tile_edge", "row_over_l2", "few_tiles", "scalar", "private"
    assert {(algorithm, branch) for algorithm in getattr(kernels, op).algorithms for branch in branches} <= reached


def test_init_replaces_nothing_unasked(tmp_path, cli):
    folder = tmp_path / "new" / "suite"
    assert cli("cases", "init", "where", folder).returncode == 0
    (folder / layout.PATH_FILE).unlink()
    (folder / layout.MODEL_FILE).write_text("mine")
    assert "--force" in cli("cases", "init", "where", folder).stderr
    assert ((folder / layout.MODEL_FILE).read_text(), (folder / layout.PATH_FILE).exists()) == ("mine", False)
    assert cli("cases", "init", "where", folder, "--force").returncode == 0
    assert cases.merge(folder).warnings == []
    cases.init(replace(kernels.where, cases=None), tmp_path / "starting")
    assert cases.merge(tmp_path / "starting").warnings == []
    cases.init(kernels.lstm, tmp_path / "optional indices")
    assert cases.merge(tmp_path / "optional indices").warnings == []


def test_a_plain_run_imports_only_the_hooks(shell):
    listing = "print(*(m for m in sys.modules if m.startswith(('emu.cases', 'emu.operators.hooks'))))"
    printed = shell("-c", f"import sys, kernels; kernels.one_hot, kernels.where; {listing}").stdout
    assert printed.split() == ["emu.operators.hooks"]


def no_wrap(real, job, indices, **parameters):
    return real(job, indices, **parameters | {"support_neg_index": False})


def always_wraps(real, job, indices, **parameters):
    return real(job, indices, **parameters | {"support_neg_index": True})


def depth_is_in_range(real, job, indices, **parameters):
    return real(job, job.input(np.asarray(indices - (indices == parameters["depth"])), "clamped"), **parameters)


def last_output_tile_dropped(real, job, indices, **parameters):
    layout_of = Problem.layout
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Problem, "layout", lambda *args: (whole := layout_of(*args))._replace(tiles=whole.tiles - 1))
        return real(job, indices, **parameters)


def last_part_tile_dropped(real, job, condition, **parameters):
    kept, tile = condition.copy(), (job.requested.tile_bytes or condition.itemsize) // condition.itemsize
    kept.reshape(-1)[kept.size // tile * tile :] = 0
    return real(job, job.input(kept, "kept"), **parameters)


def minus_zero_counts(real, job, condition, **parameters):
    return real(job, condition.view(np.int32) if condition.dtype == np.float32 else condition, **parameters)


def imaginary_part_ignored(real, job, condition, **parameters):
    return real(job, job.input(condition.real, "real"), **parameters)


def two_cores_rows_swapped(real, job, operand, **parameters):
    output = real(job, operand, **parameters)
    if len(job.cores) > 1:
        rows = len(output) // len(job.cores)
        output[: 2 * rows] = np.roll(output[: 2 * rows], rows, axis=0)
    return output


@pytest.mark.parametrize(
    ("op", "bug"),
    [
        ("one_hot", no_wrap),
        ("one_hot", always_wraps),
        ("one_hot", depth_is_in_range),
        ("one_hot", last_output_tile_dropped),
        ("one_hot", two_cores_rows_swapped),
        ("where", last_part_tile_dropped),
        ("where", minus_zero_counts),
        ("where", imaginary_part_ignored),
        ("where", two_cores_rows_swapped),
    ],
)
def test_the_path_cases_catch_a_planted_bug(op, bug, suites):
    operator = getattr(kernels, op)
    faulty = functools.wraps(operator.function)(lambda *args, **named: bug(operator.function, *args, **named))
    results = cases.run(suites[op] / layout.PATH_FILE, replace(operator, function=faulty))
    reasons = [outcome.reason for outcome in results.cases if outcome.status == "failed"]
    assert reasons
    assert [reason for reason in reasons if not reason.startswith(("element [", "shape ("))] == []
