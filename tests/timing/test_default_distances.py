"""The operators' default tilings keep cores out of each other's banks."""

import numpy as np
import pytest

import emu
from emu.timing.core_timeline import APART
from emu.timing.estimate import Estimate
from kernels import one_hot, where


def collided(run):
    return Estimate(run.log, run.chip, 0.0).saved_by({}, APART) / run.report.cycles


@pytest.mark.parametrize("core_mask", [0x03, 0x0F, 0xFF])
@pytest.mark.parametrize(
    ("shape", "depth", "axis"),
    [((2048,), 256, -1), ((512,), 256, -1), ((8192,), 256, -1), ((256,), 2048, 0), ((32, 128), 128, 1)],
)
def test_one_hot(dev, shape, depth, axis, core_mask):
    def run(tiling):
        return one_hot(dev, np.zeros(shape, np.int32), depth, axis, core_mask=core_mask, tiling=tiling)

    assert collided(run(emu.Tiling())) < 0.1 < collided(run(emu.Tiling("64K", "block")))


@pytest.mark.parametrize("size", [2**20, 3 * 2**19, 2**22, 6_500_000, 2**23])
def test_where(dev, size):
    def run(tiling):
        return where(dev, np.zeros(size, bool), tiling=tiling)

    assert collided(run(emu.Tiling())) < 0.1 < collided(run(emu.Tiling("64K", "cyclic")))


@pytest.mark.parametrize(("shape", "depth"), [((2**23,), 2), ((8, 16), 32_000)])
def test_one_hot_where_l2_limits_the_tile(shape, depth):
    assert collided(one_hot(emu.Device("MT7004"), np.zeros(shape, np.int32), depth)) < 0.1
