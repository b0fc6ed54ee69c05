"""The families as users declare them, and the library's edges that seeded data does not reach."""

import math

import numpy as np
import pytest

import emu
import emu.math
import kernels

RNG = np.random.default_rng(1)


@emu.elementwise
def swish(x, beta=1.0):
    return x / (1 + math.exp(-beta * x))


@emu.reduction(
    initial=0,
    term=lambda x: x * x,
    finish=lambda total, count: math.sqrt(total),
    reference=lambda x, **axes: np.sqrt((x * x).sum(**axes)),
)
def norm(total, x):
    return total + x


@emu.rowwise(term=lambda x: x * x, reference=lambda x, axis: x / np.sqrt((x * x).mean(axis, keepdims=True)))
def rms_norm(x, term, total, count):
    return x / math.sqrt(total / count)


def passes(op, dev, *args, **kwargs):
    run = op(dev, *args, **kwargs, check=True)
    assert (op.judge(dev.chip, *args, **kwargs)(run.output), run.report.warnings) == (None, [])
    return run


def test_a_scalar_function_is_its_own_reference_and_its_numbers_stay_in_fp32(mt):
    x = RNG.standard_normal((3, 50)).astype(np.float16)
    run = passes(swish, mt, x, beta=1.5)
    assert run.output.dtype == np.float16
    assert run.output[0, 0] == pytest.approx(float(x[0, 0]) / (1 + math.exp(-1.5 * x[0, 0])), rel=1e-3)
    assert not any(name.startswith("fp64") for name in run.report.operations)


def test_a_reduction_applies_its_term_once_though_the_cores_share_the_axis(dev):
    assert passes(norm, dev, np.full(2**16, 3, "f4")).output == 768


@pytest.mark.parametrize(("length", "loads"), [(1000, 1), (300_000, 2)])
def test_a_row_is_loaded_again_only_if_it_is_longer_than_l2(dev, length, loads):
    x = RNG.standard_normal((2, length), np.float32)
    assert passes(rms_norm, dev, x).report.ddr_read_bytes == loads * x.nbytes


@pytest.mark.parametrize("op", [kernels.softmax, kernels.layer_norm])
@pytest.mark.parametrize("length", [100, 300_000])
def test_rows_are_stable_for_large_inputs(dev, op, length):
    small = RNG.integers(-8, 8, (2, length)).astype("f4")
    assert np.allclose(passes(op, dev, small + 10_000).output, op.expected(dev.chip, small), atol=2e-3)


@pytest.mark.parametrize(
    ("op", "shapes", "parameters"),
    [
        (kernels.fft, [(2**17,)], {}),
        (kernels.fir, [(300_100,), (300_000,)], {}),
        (kernels.average_pool, [(1, 1, 601, 600)], {"window": 600, "stride": 1}),
        (kernels.conv2d, [(1, 1, 3, 300_000), (1, 1, 2, 3)], {}),
    ],
)
def test_a_row_or_a_window_larger_than_l2(dev, op, shapes, parameters):
    report = passes(op, dev, *(RNG.standard_normal(shape, np.float32) for shape in shapes), **parameters).report
    assert op is not kernels.fft or all(core.compute_cycles for core in report.cores)


@pytest.mark.parametrize("name", ["exp", "log", "tanh", "erf"])
def test_the_fp32_functions_are_good_to_a_few_ulps_over_all_magnitudes(dev, name):
    x = np.append(np.arange(0, 2**32, 40_009, np.uint32).view("f4"), np.float32([np.inf, -np.inf, 0, -0.0, 1]))
    op = getattr(kernels, name)
    got, wanted = op(dev, x).output, op.expected(dev.chip, x)
    assert np.allclose(got, wanted, rtol=4 * 2**-23, atol=2**-148, equal_nan=True)


@pytest.mark.slow
def test_integers_truncate_wrap_and_widen_as_in_c(dev):
    a, b = np.int8([7, -7, 7, -128, 5]), np.int8([2, 2, -2, -1, 0])
    assert kernels.divide(dev, a, b).output.tolist() == [3, -3, -3, -128, 0]
    assert kernels.matmul(dev, np.full(3000, -128, "i1"), np.full(3000, -128, "i1")).output == np.int32(3000 * 128**2)
    assert kernels.reduce_mean(dev, np.int32([-(2**31), -(2**31), 1])).output == -1431655765


def test_a_python_number_takes_the_other_inputs_dtype(dev):
    assert kernels.add.plan(dev, np.zeros(3, "i1"), 5).dtype == np.int8
    assert kernels.add.plan(dev, np.zeros(3, "f8"), [0.1]).dtype == np.float64
    assert kernels.exp.plan(dev, [1, 2]).dtype == np.float32


F = np.zeros((2, 6), "f4")


@pytest.mark.parametrize(
    ("name", "args", "words"),
    [
        ("add", (F, F.T), r"add: The shapes \(2, 6\) and \(6, 2\) do not broadcast"),
        ("reduce_sum", (F, 2), "axis is 2"),
        ("reduce_max", (F[:0], 0), "nothing to choose"),
        ("gather", (F, np.int32([0, -3])), "holds -3 at element 1, out of range"),
        ("fft", (F,), "no power of two"),
        ("exp", (F.astype("f2"),), "FT78NE does not support fp16"),
        ("less", (F.astype("c8"), F.astype("c8")), "cplx64, which has no meaning"),
        ("matmul", (F, F), "have no product"),
        ("conv2d", (F[None, None], F[None, None], None, 1, 0, 2), "window spans 3"),
        ("transpose", (F, (0, 0)), "name one twice"),
        ("concat", ([F, F.T],), "cannot be joined"),
    ],
)
def test_a_bad_call_is_refused_by_name(dev, name, args, words):
    with pytest.raises(emu.EmuError, match=words):
        getattr(kernels, name)(dev, *args)
