"""The vendor's functions from Python."""

import numpy as np
import pytest

import emu
from emu import cabi
from kernels import one_hot, where

IN, OUT, SMALL = 0xA0000000, 0xB0000000, 0x90000000
INDICES = np.array([[0, -1], [2, 7]], np.int32)
PARAMS = [-1, 3, 1, 2, (2, 2)]
HOT = np.array([[[1, 0, 0], [0, 0, 1]], [[0, 0, 1], [0, 0, 0]]], bool)


@pytest.fixture
def device():
    device = emu.Device("FT78NE")
    device.write(IN, INDICES)
    return device


def test_small_arguments_may_be_lists_arrays_or_addresses(device):
    device.write(SMALL, [2, 2], "int32")
    device.write(SMALL + 8, [-1, 3, 1, 2, SMALL], "int64")
    device.write(SMALL + 48, [5, 6], "fp32")
    forms = [([5, 6], PARAMS), (np.array([5.0, 6.0]), np.array([-1, 3, 1, 2, SMALL])), (SMALL + 48, SMALL + 8)]
    for place, (on_off, params) in enumerate(forms):
        run = cabi.fp_one_hot_s(device, on_off, IN, OUT + 64 * place, params, core_mask=0x3)
        assert np.array_equal(device.read(OUT + 64 * place, HOT.shape, "fp32"), np.where(HOT, 5, 6))
        assert np.array_equal(run.output, np.where(HOT, 5, 6))


def test_the_reports_are_the_operators_own(device):
    options = {"core_mask": 0x3, "output_address": OUT}
    indices = device.view(IN, (2, 2), "int32")
    direct = one_hot(device, indices, 3, on=1.0, off=0.0, support_neg_index=True, **options)
    assert cabi.fp_one_hot_s(device, [1, 0], IN, OUT, PARAMS, 0x3).report == direct.report
    direct = where(device, indices, "int32", **options)
    assert cabi.i32_nonzero_s(device, IN, OUT, SMALL, [2, 1], [2, 2], 2, 4, 0x3).report == direct.report


def test_on_and_off_keep_their_bits_and_complex_needs_only_its_parts_alignment(device):
    signalling_nan_and_minus_zero = np.array([0x7F800001, 0x80000000, 0xFFC00123, 1], np.uint32)
    cabi.fp_one_hot_s(device, signalling_nan_and_minus_zero.view(np.float32), IN, OUT, PARAMS, 1)
    assert np.array_equal(device.read(OUT, HOT.shape, "uint32"), np.where(HOT, 0x7F800001, 0x80000000))
    for dtype in (np.float32, np.complex64):
        cabi.c64_one_hot_s(device, signalling_nan_and_minus_zero.view(dtype), IN, OUT + 4, PARAMS, 1)
        expected = np.where(HOT, *signalling_nan_and_minus_zero.view(np.uint64))
        assert device.read(OUT + 4, HOT.shape, "cplx64").tobytes() == expected.tobytes()


@pytest.mark.parametrize("count", [np.zeros(1, np.int32), np.zeros((), np.int64), np.zeros(4, np.int32)])
def test_the_count_goes_to_an_array(device, count):
    run = cabi.i32_nonzero_s(device, IN, OUT, count, [2, 1], np.array([2, 2]), 2, 4, 0xFF)
    assert (count.flat[0], count.sum(), run.report.warnings) == (3, 3, [])
    assert device.read(OUT, 7, "int32").tolist() == [0, 1, 1, 0, 1, 1, 0]


@pytest.mark.parametrize(("shape", "length", "count"), [((), 1, 1), ((0, 5), 0, 0)])
def test_scalars_and_empty_shapes(device, shape, length, count):
    run = cabi.i32_nonzero_s(device, IN + 4, OUT, SMALL, [5, 1], shape, len(shape), length, 1)
    assert (run.output.shape, device.read(SMALL, (), "int32")) == ((count, len(shape)), count)
    run = cabi.fp_one_hot_p(device, [1, 0], 0x800000, 0x800100, [0, 0, 0, len(shape), shape])
    assert run.output.shape == (0, *shape)


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("fp_one_hot_s", ([1, 0], INDICES, OUT, PARAMS, 1), "indices must be a device address.*Device.write"),
        ("fp_one_hot_s", ([1], IN, OUT, PARAMS, 1), "on_off must hold 2 values"),
        ("fp_one_hot_s", (None, IN, OUT, PARAMS, 1), "on_off must be a device address, a list"),
        ("i8_one_hot_s", ([300, 0], IN, OUT, PARAMS, 1), r"int8 cannot hold on_off\[0\]=300"),
        ("fp_one_hot_s", ([1, 0], IN, OUT, PARAMS[:4], 1), "params must hold 5 values"),
        ("fp_one_hot_s", ([1, 0], IN, OUT, [0, 1, 0, 1, 64], 1), "at 0x40 is not in FT78NE's memory"),
        ("fp_one_hot_s", ([1, 0], IN, OUT, PARAMS), "missing a required argument: 'core_mask'"),
        ("fp_one_hot_s", ([1, 0], IN, OUT, PARAMS, None), "core_mask must be an integer"),
        ("fp_one_hot_s", ([1, 0], 0x12800000, OUT, PARAMS, 1), "indices at 0x12800000 is in core 2's L2.*or SMC"),
        ("fp_one_hot_p", ([1, 0], 0x12800000, 0x800000, PARAMS), "core 0's L2, but the input is in core 2's"),
        ("fp_one_hot_p", ([1, 0], 0x800000, 0x10800004, PARAMS), "output at 0x10800004.*overlaps indices at 0x800000"),
        ("fp_one_hot_p", ([1, 0], 0x800000, 0x800100, [0, 250_000, 0, 0, 0]), "output needs 1,000,000 bytes"),
        ("fp_nonzero_s", (IN, OUT, [0], [1], [4], 1, 4, 1), "non_zero_num is written to"),
        ("hp_nonzero_s", (IN, OUT, SMALL, [1], [4], 1, 4, 1), "FT78NE does not support fp16.*MT7004 has"),
    ],
)
def test_refusals(device, name, arguments, words):
    with pytest.raises(emu.EmuError, match=f"^{name}: .*{words}"):
        getattr(cabi, name)(device, *arguments)


def test_the_device_comes_first():
    with pytest.raises(emu.EmuError, match="must be an emu.Device"):
        cabi.fp_one_hot_p([1, 0], IN, OUT, PARAMS, 1)
