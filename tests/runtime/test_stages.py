"""Operators as the stages of one job."""

import numpy as np
import pytest

import emu
from kernels import add, one_hot, relu, where

LABELS = np.arange(1000, dtype=np.int32) % 500
X = np.arange(2**18, dtype=np.float32) - 100


def chain(dev, **options):
    with dev.job(core_mask=0xFF, check=True) as job:
        hot = one_hot(job, LABELS, depth=500, **options)
        found = where(job, hot, tiling=emu.Tiling(algorithm="one_pass"), core_mask=0b110)
    assert np.array_equal(found, np.c_[np.arange(1000), LABELS])
    return job.report


def test_each_stage_has_its_own_tiling_cores_bytes_and_cycles(dev):
    report = chain(dev)
    first, second = report.stages
    assert [(s["op"], s["core_mask"]) for s in report.stages] == [("one_hot", 0xFF), ("where", 0b110)]
    assert second["tiling"]["algorithm"] == "one_pass"
    assert (first["ddr_read_bytes"], first["ddr_write_bytes"]) == (4000, 2_000_000)
    assert first["cycles"] == one_hot(dev, LABELS, depth=500).report.cycles
    assert (second["start_cycle"], second["cycles"]) == (first["cycles"], report.cycles - first["cycles"])
    assert [core.core for core in report.cores if core.ddr_read_bytes > 4000] == [1, 2]
    assert report.warnings == []


def test_a_result_in_the_smc_is_read_from_there(dev):
    report = chain(dev, output_region="smc")
    assert (report.smc_write_bytes, report.smc_read_bytes) == (2_000_000, 2_000_000)
    assert report.ddr_read_bytes + report.ddr_write_bytes < 30_000
    assert report.stages[0]["cycles"] < chain(dev).stages[0]["cycles"]


@pytest.mark.parametrize("options", [{"output_region": "smc"}, {"output_address": 0x0C000000}])
def test_and_so_it_is_by_the_devices_next_run(dev, options):
    assert where(dev, one_hot(dev, LABELS, depth=500, **options).output).report.smc_read_bytes == 2_000_000


def test_dead_tensors_give_their_room_back(dev):
    with dev.job() as job:
        x = X
        for _ in range(10):
            x = relu(job, x, output_region="smc")
    assert job.report.peak_bytes["smc"] == 2 * X.nbytes
    assert np.array_equal(x, np.maximum(X, 0))
    with pytest.raises(emu.EmuError, match="4 MiB.* of SMC"), dev.job() as job:
        _kept = [relu(job, X, output_region="smc") for _ in range(5)]


def test_a_named_stage_is_one_row(dev):
    with dev.job() as job, job.stage("residual"):
        add(job, relu(job, X), X)
    (stage,) = job.report.stages
    assert (stage["name"], stage["ddr_read_bytes"]) == ("residual", 3 * X.nbytes)


def test_a_free_rearrangement_on_the_host_is_not_silent(dev):
    with dev.job() as job:
        relu(job, relu(job, X.reshape(512, 512)).T)
    assert "at no cost in cycles" in job.report.warnings[0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"core_mask": 0x30}, "its job has only 0xf"),
        ({"memory": "private"}, "for a whole job"),
        ({"output_region": "sram"}, "Unknown region"),
    ],
)
def test_bad_options(dev, options, words):
    with pytest.raises(emu.EmuError, match=words), dev.job(core_mask=0xF) as job:
        relu(job, X, **options)


def test_a_chip_without_an_smc_refuses_it(mt):
    with pytest.raises(emu.errors.Unsupported, match="has no SMC"):
        relu(mt, X, output_region="smc")


def test_a_chain_is_planned_and_refused_before_anything_runs(dev):
    huge = np.broadcast_to(np.float32(1), (20_000, 1))
    planned = relu.plan(dev, add.plan(dev, huge, huge.T))
    assert (planned.shape, planned.dtype, planned.base.nbytes) == ((20_000, 20_000), np.float32, 4)
    with pytest.raises(emu.EmuError, match="do not broadcast"):
        add.plan(dev, planned, np.zeros(3, "f4"))
