"""Windows at their limits."""

import numpy as np
import pytest

import emu
from kernels import average_pool, max_pool

X = np.arange(25, dtype=np.float16).reshape(1, 1, 5, 5)


@pytest.fixture(scope="module")
def dev():
    return emu.Device("MT7004", poison=True)


def test_with_ceil_mode_a_window_may_overhang_by_less_than_its_stride(dev):
    assert max_pool(dev, X, 32, stride=28, ceil_mode=True, check=True).output.tolist() == [[[[24]]]]
    for settings in ({"stride": 27, "ceil_mode": True}, {"stride": 28}):
        with pytest.raises(emu.EmuError, match="spans 32 elements"):
            max_pool(dev, X, 32, **settings)


def test_taps_that_read_only_padding_take_no_time(dev):
    call = {"x": X, "window": 10**9, "padding": 10**9 // 2}
    run = max_pool(dev, **call, check=True)
    assert run.output.tolist() == [[[[24]]]]
    assert max_pool.judge(dev.chip, **call)(run.output) is None
    assert run.report.cycles == max_pool(dev, X, 5, check=True).report.cycles
    with pytest.raises(emu.EmuError, match="Use a smaller one"):
        max_pool(dev, X, 10**9, 10**8, 10**9)


@pytest.mark.exhaustive
def test_a_mean_still_counts_the_padding_that_it_skips(dev):
    assert average_pool(dev, X, 10, padding=(5, 5, 0, 0), count_padding=True).output.tolist() == [[[[3]]]]
    assert average_pool(dev, X, 32, ceil_mode=True, count_padding=True).output.tolist() == [[[[12]]]]
