"""The estimator on a chip with round figures, and the search that uses it."""

from dataclasses import replace

import numpy as np
import pytest

import emu
from emu.library import Estimator, Traffic, even_cuts, quickest_blocks

FIGURES = {"dma.setup_cycles": 50, "dma.bytes_per_cycle": 10, "ddr.peak_gbps": 20, "ddr.burst_bytes": 50}
FIGURES |= {"core.vector_bytes": 10, "core.scalar_cycles": 3, "fp32.multiply_per_cycle": 2, "sync.barrier_cycles": 7}


@pytest.fixture
def chip(dev):
    return dev.chip.with_figures({name: replace(dev.chip.figures[name], value=v) for name, v in FIGURES.items()})


def test_units_overlap_and_steps_add(chip):
    assert Estimator(chip, 1).compute_cycles(read_bytes=1000, multiply=100, step=1) == pytest.approx(100 + 3)
    assert Estimator(chip, 1).compute_cycles(read_bytes=1000, multiply=300, step=1) == pytest.approx(150 + 3)


def test_a_first_load_waits_for_its_channel_or_for_the_other_cores(chip):
    """1,000 bytes take 100 cycles of a channel. With two wasted bursts, they take 55 of the bus."""
    assert Estimator(chip, 1).phase_cycles([Traffic(1000, 1000, 1, 0, 0)], 400) == pytest.approx(50 + 100 + 400)
    assert Estimator(chip, 4).phase_cycles([Traffic(1000, 1000, 1, 0, 0)], 400) == pytest.approx(50 + 220 + 400 + 7)


def test_the_search_shares_the_work_and_stays_inside_l2(dev):
    x = np.zeros(1 << 22, np.float32)
    with dev.job() as job:
        found = quickest_blocks(job, "i -> i", x, x, choices={"i": even_cuts(x.size)}, work={"i": 100})
        too_large = quickest_blocks(job, "i -> i", x, x, choices={"i": (x.size,)}, work={"i": 100})
    assert found.fits
    assert not too_large.fits
    assert found.cycles == pytest.approx(100 * x.size / 8, 0.02)


def test_a_specification_takes_its_inner_axes_as_a_list_too(dev):
    x = np.zeros((4, 4), np.float32)
    with dev.job() as job:
        assert job.blocks("t i -> t i", x, x, inner=["t"]).sizes == job.blocks("t i -> t i", x, x, inner="t").sizes
        for mistake, cause in (
            ({"inner": ["u"]}, "no axis"),
            ({"sizes": [4]}, "by its name"),
            ({"inner": 3}, "no axis"),
        ):
            with pytest.raises(emu.EmuError, match=cause):
                job.blocks("t i -> t i", x, x, **mistake)
