import re

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import emu
from emu.errors import Unsupported
from emu.values import dtypes
from kernels import one_hot
from tests.kernels.support import DEVICES, assert_same_bits, assert_sound, options, shapes


def by_definition(indices, depth, axis, on, off, dtype, wraps):
    lines = np.full((indices.size, depth), off, dtype)
    for line, index in zip(lines, indices.ravel().tolist(), strict=True):
        index += depth if wraps and index < 0 else 0
        if 0 <= index < depth:
            line[index] = on
    return np.ascontiguousarray(np.moveaxis(lines.reshape(*indices.shape, depth), -1, axis))


def try_one(data, device, name, check):
    dtype, shape = dtypes.parse(name), data.draw(shapes)
    depth = data.draw(st.one_of(st.integers(0, 12), st.integers(0, 300 if np.prod(shape) < 200 else 12)))
    axis, wraps = data.draw(st.integers(-len(shape) - 1, len(shape))), data.draw(st.booleans())
    indices = np.random.default_rng(data.draw(st.integers(0, 99))).integers(-depth - 2, depth + 2, shape)
    values = {"i": [1, 0, -7, 127], "f": [1, 0, -0.0, np.nan, 0.1, np.inf], "c": [1, 0, 2 - 3j, complex(-0.0, np.nan)]}
    on, off = (data.draw(st.sampled_from(values[dtype.kind])) for _ in range(2))
    chosen = data.draw(options(device, one_hot.algorithms, dtype.itemsize))
    wanted = by_definition(indices, depth, axis, on, off, dtype, wraps)
    assume(chosen["memory"] == "shared" or wanted.nbytes < 100_000)

    run = one_hot(device, indices, depth, axis, on, off, name, wraps, check=check, **chosen)

    assert_same_bits(run.output, wanted)
    assert_same_bits(one_hot.expected(device.chip, indices, depth, axis, on, off, name, wraps), wanted)
    assert_sound(run, device, chosen)
    assert run.report.warnings == []


@pytest.mark.parametrize(("chip", "dtype"), [(chip, name) for chip, d in DEVICES.items() for name in d.chip.dtypes])
@settings(max_examples=60)
@given(data=st.data())
def test_any_shape_axis_mask_and_tiling(chip, dtype, data):
    try_one(data, DEVICES[chip], dtype, check=False)


@settings(max_examples=150)
@given(data=st.data())
def test_every_algorithm_passes_the_checker(data):
    try_one(data, DEVICES[data.draw(st.sampled_from(sorted(DEVICES)))], "fp32", check=True)


@pytest.mark.parametrize("algorithm", one_hot.algorithms)
@pytest.mark.parametrize(("shape", "depth", "axis"), [((3,), 400_000, -1), ((200_001,), 3, 0), ((2, 3000), 500, 1)])
def test_rows_and_depths_larger_than_l2(dev, algorithm, shape, depth, axis):
    indices = np.random.default_rng(0).integers(0, depth, shape)
    run = one_hot(dev, indices, depth, axis, tiling=emu.Tiling(algorithm=algorithm))
    assert_same_bits(run.output, by_definition(indices, depth, axis, 1, 0, np.float32, False))


def test_tiles_on_the_first_axis_keep_ddr_rows_long(dev):
    events = one_hot(dev, np.zeros(16384, np.int32), 1000, axis=0, tiling=emu.Tiling(65536)).log.events
    assert events["row_bytes"][events["rows"] > 1].min() >= 1024


@pytest.mark.parametrize(
    "indices",
    [
        np.array([2**32 + 1, 1, -(2**32) + 1]),
        np.array([2**64 - 1, 1, 2**63], np.uint64),
        np.array([2.0**32 + 1, 1.0, 1e300]),
        [2**70 + 1, 1, -(2**70)],
    ],
)
def test_a_wide_index_is_out_of_range_and_does_not_wrap(dev, indices):
    assert one_hot(dev, indices, 3, support_neg_index=True).output.tolist() == [[0, 0, 0], [0, 1, 0], [0, 0, 0]]


@pytest.mark.parametrize("dtype", ["i1", "u1", ">i4", "u8", "f2", "f8"])
def test_indices_of_any_dtype_and_stride(mt, dtype):
    indices = np.arange(12).astype(dtype).reshape(3, 4).T
    before = indices.copy()
    assert_same_bits(one_hot(mt, indices, 12).output, np.eye(12, dtype=np.float32)[before.astype(int)])
    assert_same_bits(indices, before)


def test_a_nan_keeps_its_payload(dev):
    signalling = np.array(0x7FA00001, np.uint32).view(np.float32)[()]
    assert one_hot(dev, [0], 1, on=signalling).output.view(np.uint32) == 0x7FA00001


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"dtype": "fp16"}, "FT78NE does not support fp16. It has int8, .* MT7004 has fp16"),
        ({"dtype": "f8"}, "Unknown dtype 'f8'"),
        ({"dtype": "int8", "on": 300}, "int8 cannot hold on=300"),
        ({"dtype": "int32", "off": 0.5}, "int32 cannot hold off=0.5"),
        ({"on": 1e39}, "fp32 cannot hold"),
        ({"on": 1j}, "fp32 cannot hold"),
        ({"on": "1"}, "on must be a number"),
        ({"axis": 2}, "axis is 2.*-2 to 1"),
        ({"depth": -1}, "depth is -1"),
        ({"depth": 2.5}, "depth must be an integer"),
        ({"depth": 2**40}, "output needs .* of DDR"),
        ({"depth": 2**70}, "output needs .* of DDR"),
        ({"indices": [0.5]}, "element 0 is 0.5"),
        ({"indices": [np.nan]}, "whole numbers"),
        ({"indices": [[1], [1, 2]]}, "not a rectangular array"),
        ({"indices": np.broadcast_to(0, (2**20, 2**20))}, "emu's limit"),
        ({"indices": np.zeros((1,) * 32, int)}, "rank 33"),
        ({"core_mask": 0}, "selects no core"),
        ({"core_mask": 0x100}, "selects no core"),
        ({"core_mask": -1}, "negative"),
        ({"core_mask": 3, "memory": "private"}, "one core"),
        ({"memory": "private", "depth": 200_000}, "needs 1,600,000 bytes.*983,040 bytes"),
        ({"memory": "l2"}, "Unknown memory form"),
        ({"tiling": emu.Tiling(3)}, "holds no element"),
        ({"tiling": emu.Tiling(algorithm="magic")}, "Use compare or scatter or patch"),
        ({"tiling": 4096}, "must be an emu.Tiling"),
        ({"background_gbps": 13}, "under FT78NE's DDR peak"),
        ({"dept": 3}, "unexpected keyword argument 'dept'"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_the_device_usable(dev, arguments, cause):
    with pytest.raises(emu.EmuError, match=cause):
        one_hot(dev, **{"indices": [0, 1], "depth": 2} | arguments)
    assert one_hot(dev, [1], 2).output.tolist() == [[0, 1]]


def test_the_tilings_that_an_l2_refusal_suggests_work(dev):
    indices = np.arange(1000)
    with pytest.raises(Unsupported, match="needs .* of L2.*960 KiB.*or --buffers 1") as refusal:
        one_hot(dev, indices, 1000, tiling=emu.Tiling(800 * 1024, buffers=2))
    suggested = re.search(r"--tile-bytes (\w+)", str(refusal.value))[1]
    for tiling in (emu.Tiling(suggested, buffers=2), emu.Tiling(800 * 1024, buffers=1)):
        assert_same_bits(one_hot(dev, indices, 1000, tiling=tiling).output, np.eye(1000, dtype=np.float32))


def test_too_many_tiles_are_refused_with_the_smallest_that_would_do(dev):
    with pytest.raises(emu.EmuError, match=r"smallest tile that would do is --tile-bytes \d+"):
        one_hot(dev, np.zeros(2**18, np.int32), 1024, tiling=emu.Tiling(64))


def test_a_mask_past_the_last_core_is_clipped_with_a_warning(mt):
    report = one_hot(mt, [0], 2, core_mask=0xFF).report
    assert report.core_mask == 0xF
    assert "vendor's own example" in report.warnings[0]


def test_all_cores_fill_ddr_and_one_core_is_bound_by_its_channel(dev):
    indices = np.random.default_rng(0).integers(0, 1000, 65536)
    every, one = (one_hot(dev, indices, 1000, core_mask=mask).report for mask in (0xFF, 0x1))
    assert every.bandwidth_gbps >= 0.75 * every.peak_bandwidth_gbps
    assert (every.bound, one.bound) == ("ddr", "dma")
    assert (every.ddr_read_bytes, every.ddr_write_bytes) == (65536 * 4, 65536 * 4000)


def test_a_tiny_input_is_fastest_on_one_core(dev):
    cycles = [one_hot(dev, np.ones((3, 3), int), 4, core_mask=(1 << cores) - 1).report.cycles for cores in range(1, 9)]
    assert cycles[0] < min(cycles[1:])


def test_an_output_outlives_later_runs(dev):
    first = one_hot(dev, [0, 1], 2, memory="private").output
    one_hot(dev, [1, 0], 2, on=5, memory="private")
    assert first.tolist() == [[1, 0], [0, 1]]
