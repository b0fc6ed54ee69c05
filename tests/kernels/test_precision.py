"""The bounds that the manual states, on inputs whose roundings all go one way; and what no host may change."""

import math

import numpy as np
import pytest

import emu
import kernels

EPS = float(np.finfo(np.float32).eps)
SETTINGS = [{}, {"core_mask": 1}, {"core_mask": 0b101, "tiling": emu.Tiling(100)}]
CHECKS = [False, pytest.param(True, marks=pytest.mark.exhaustive)]


def hard_terms(n):
    """Equal terms, and terms that a total of 1 would each just lose."""
    return np.full(n, 0.1, np.float32), np.float32([1, *[0.49 * EPS] * (n - 1)])


def assert_within_bound(found, exact, terms):
    assert np.abs(found - exact).max() <= (8 + math.sqrt(terms) / 2) * EPS * np.abs(exact).max()


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("n", [16, 135, 256, 2000, 100_000])
def test_a_sum_keeps_its_digits_on_any_axis_mask_and_tiling(dev, n, check):
    for line in hard_terms(n):
        for settings in SETTINGS:
            for x, axis in ((np.stack([line, line], 1), 0), (np.stack([line, line]), 1)):
                found = kernels.reduce_sum(dev, x, axis, check=check, **settings).output
                assert_within_bound(found, line.sum(dtype=float), n)


def test_the_tree_of_a_sum_is_paid_for(dev):
    """Its first pass writes an eighth of the row, which a maximum need not."""
    x = np.ones((8, 8192), np.float32)
    total, largest = (op(dev, x, 1, core_mask=1) for op in (kernels.reduce_sum, kernels.reduce_max))
    assert total.report.cores[0].compute_cycles > x.nbytes / 16 + x.nbytes / 8 / dev.chip["core.fill_bytes_per_cycle"]
    assert total.report.ddr_read_bytes == largest.report.ddr_read_bytes == x.nbytes


@pytest.mark.exhaustive
def test_a_running_sum_and_a_pool_keep_their_digits(dev):
    for line in hard_terms(90_000):
        assert_within_bound(kernels.cumsum(dev, line).output, line.cumsum(dtype=float), 1)
        mean = kernels.average_pool(dev, line.reshape(1, 1, 300, 300), 300).output
        assert_within_bound(mean, line.mean(dtype=float), line.size)
    assert kernels.cumsum(dev, np.float32([1, np.inf, 1])).output.tolist() == [1, np.inf, np.inf]


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize(("n", "distance"), [(768, 1e3), (100_000, 1e6)])
def test_a_row_far_from_zero_keeps_its_spread(dev, n, distance, check):
    x = (np.random.default_rng(0).standard_normal((2, n)) + distance).astype(np.float32)
    centred = x - x.mean(1, float, keepdims=True)
    exact = centred / np.sqrt((centred**2).mean(1, keepdims=True) + 1e-5)
    for settings in SETTINGS:
        assert np.abs(kernels.layer_norm(dev, x, check=check, **settings).output - exact).max() < 2e-5
    assert np.abs(kernels.instance_norm(dev, x[None], check=check).output - exact).max() < 2e-5


@pytest.mark.exhaustive
def test_softmax_tells_large_integers_apart(dev):
    found = kernels.softmax(dev, np.int32([2**30, 2**30 + 1, -(2**31)])).output
    np.testing.assert_allclose(found, [1 / (1 + math.e), math.e / (1 + math.e), 0], 1e-6)


def test_a_number_too_small_for_fp16_stays_in_fp32():
    dev, x = emu.Device("MT7004"), np.float16([60_000, -1024])
    for factor in (1e-8, 1e-7):  # in fp16 they would be 0 and 1.19e-7
        found = kernels.multiply(dev, x, factor).output
        np.testing.assert_array_equal(found, (x.astype(float) * factor).astype(np.float16), strict=True)


@pytest.mark.exhaustive
def test_an_epsilon_and_a_products_scale_stay_in_fp32():
    dev, x = emu.Device("MT7004"), np.full((2, 2), 4096, np.float16)
    assert not kernels.layer_norm(dev, x, epsilon=1e-12).output.any()
    assert (kernels.matmul(dev, x, x, alpha=2.0**-30).output == 2.0**-5).all()


ON_ANOTHER_HOST = """
import json, numpy as np, emu, kernels
x, runs = np.random.default_rng(0).standard_normal((33, 700)).astype(np.float32), {}
for name, inputs in (("gelu", [x]), ("reduce_sum", [x]), ("matmul", [x, x.T])):
    operator = getattr(kernels, name)
    run = operator(emu.Device(), *inputs)
    assert operator.judge(emu.Device().chip, *inputs)(run.output) is None
    runs[name] = run.report.cycles, run.output.tobytes().hex() if name == "reduce_sum" else None
print(json.dumps(runs))
"""


@pytest.mark.slow
def test_another_host_gives_the_same_cycles_and_sums_and_the_rest_within_the_bound(shell, tmp_path):
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "EMU_CACHE_DIR": str(tmp_path)}
    assert shell("-c", ON_ANOTHER_HOST, env=generic).json == shell("-c", ON_ANOTHER_HOST).json
