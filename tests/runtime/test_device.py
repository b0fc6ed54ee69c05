"""Typed arrays at device addresses, and operators on them."""

import pickle

import numpy as np
import pytest

import emu
from kernels import one_hot, where

DDR, SMC, L2 = 0x80000000, 0x0C000000, 0x00800000


@pytest.fixture
def device():
    return emu.Device("FT78NE")


def test_write_stores_the_logical_array_and_read_copies_it(device):
    values = np.arange(6, dtype=">i2").reshape(2, 3).T
    device.write(DDR + 2, values)
    copy, view = device.read(DDR, 8, "i16"), device.view(DDR + 2, (3, 2), np.int16)
    assert np.array_equal(view, values)
    view[...] = 9
    assert copy.tolist() == [0, 0, 3, 1, 4, 2, 5, 0]
    assert device.read(DDR + 2, (), "int16") == 9


def test_a_local_address_means_the_named_cores_l2(device):
    device.write(L2, [7], "int32", core=2)
    assert [device.read(address, (), "int32") for address in (L2, 0x10800000, 0x12800000)] == [0, 0, 7]


def test_each_device_has_its_own_memory(device):
    device.write(DDR, [7], "int32")
    for other in (emu.Device("FT78NE"), pickle.loads(pickle.dumps(device))):
        assert other.read(DDR, (), "int32") == 0


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda d: d.read(0x1000, 1, "int32"), "0x1000 is not in FT78NE's memory.*DDR"),
        (lambda d: d.write(0xFFFFFFFC, [1, 2], "int32"), "runs off the end of DDR"),
        (lambda d: d.write(0xFFFFFFFC, [1]), "no dtype of their own"),
        (lambda d: d.write(0xFFFFFFFC, [1, 300], "int8"), "would turn 300"),
        (lambda d: d.read(DDR, -1, "int32"), "negative"),
        (lambda d: d.read("0x80000000", 1, "int32"), "address must be an integer"),
        (lambda d: d.read(L2, 1, "int32", core=8), "no core 8"),
    ],
)
def test_refusals_write_nothing(device, use, words):
    with pytest.raises(emu.EmuError, match=words):
        use(device)
    assert device.read(0xFFFFFFFC, (), "int32") == 0


@pytest.mark.parametrize(("base", "memory"), [(DDR, "shared"), (SMC, "shared"), (L2, "private")])
def test_an_operator_changes_its_output_and_no_other_byte(device, base, memory):
    everything = device.view(base, 131_072, "int32")
    everything[:] = -1
    everything[:1000] = np.arange(1000) % 3
    expected, found = everything.copy(), np.flatnonzero(everything[:1000])
    expected[1000 : 1000 + found.size] = found
    run = where(device, everything[:1000], "int32", memory=memory, output_address=base + 4000)
    assert np.array_equal(everything, expected)
    everything[:] = 0
    assert np.array_equal(run.output[:, 0], found)


def test_smc_has_its_own_rate_and_no_ddr_traffic(device):
    ddr, smc = (one_hot(device, device.view(at, 4096, "int32"), 128, output_address=at + 2**20) for at in (DDR, SMC))
    assert (ddr.report.ddr_write_bytes, smc.report.ddr_write_bytes) == (2**21, 0)
    assert smc.report.effective_gbps > device.chip["ddr.peak_gbps"] > ddr.report.effective_gbps


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"output_address": DDR + 12}, "overlaps indices"),
        ({"output_address": 0xFFFFFFF0}, "runs off the end"),
        ({"output_address": L2}, "shared form takes operands in DDR or SMC"),
        ({"memory": "private"}, "private form takes operands in core 0's L2"),
    ],
)
def test_misplaced_operands_are_refused(device, options, words):
    with pytest.raises(emu.EmuError, match=words):
        one_hot(device, device.view(DDR, 4, "int32"), 4, off=1, **options)
    assert not any(device.read(address, 4, "int32").any() for address in (DDR, 0xFFFFFFF0, L2))
