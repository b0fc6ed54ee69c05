"""The model against whole kernels that the DRAM simulator DRAMsim3 timed."""

import numpy as np
import pytest

import emu
from benchmarks import ddr
from emu.timing.rates import rates_at
from emu.timing.timeline import time_log
from kernels import one_hot


@pytest.fixture(scope="module")
def kernels():
    return ddr.read(ddr.DATA / "dma_programs.json")


def test_a_program_becomes_the_log_that_it_describes(toy):
    steps = [[0, 0, 0, 1000], [1, 1, 0, 100, 5, 200], [2, 0], [3, 500]]
    log = ddr.log_of({"cores": 1, "phases": [[steps], [steps]]})
    assert time_log(log, rates_at(toy())).times[:, 1].tolist() == [150, 250, 150, 650, 800, 900, 800, 1300]


def test_whole_kernels(kernels):
    errors = ddr.errors(kernels)
    assert errors.mean() <= 0.1
    assert np.quantile(errors, 0.9) <= 0.25
    assert ddr.share_in_range(kernels) >= 0.9


def test_whole_kernels_with_long_turns(kernels):
    assert ddr.errors_with_long_turns(kernels).mean() <= 0.1


def test_the_tiling_that_is_ranked_first_is_near_the_best():
    regrets = ddr.regrets(ddr.read(ddr.DATA / "dma_sweeps.json"))
    assert len(regrets) == 4
    assert max(regrets.values()) <= 0.1


def test_more_load_or_a_slower_figure_gains_nothing(kernels, dev):
    labels, tiling = np.arange(3000, dtype=np.int32) % 100, {"tile_bytes": 4096, "schedule": "block", "buffers": 1}
    for program in kernels:
        assert ddr.gain_from_slowing(program["estimate"].log, program["estimate"].chip) <= 0.02
    for algorithm in "scatter", "compare":
        run = one_hot(dev, labels, 100, core_mask=0xBD, tiling=emu.Tiling(**tiling, algorithm=algorithm))
        assert ddr.gain_from_slowing(run.log, dev.chip) <= 0.02
