import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import emu
from emu.errors import Unsupported
from emu.values import dtypes
from kernels import where
from tests.kernels.support import DEVICES, assert_same_bits, assert_sound, options, shapes


def condition_of(dtype, shape, density, seed):
    """Every kind of zero and of non-zero that the dtype has."""
    rng = np.random.default_rng(seed)
    if dtype.kind == "b":
        return np.asarray(rng.choice([1, 2, 128], shape) * (rng.random(shape) < density)).astype(np.uint8).view(bool)
    zeros, others = [0], [1, -1]
    if dtype.kind == "i":
        others += [np.iinfo(dtype).min]
    else:
        zeros, others = [0, -0.0], [*others, np.nan, -np.inf, np.finfo(dtype).smallest_subnormal]
    if dtype.kind == "c":
        zeros, others = [*zeros, complex(-0.0, -0.0)], [*others, *(complex(-0.0, value) for value in others)]
    pick = [rng.choice(np.array(values, dtype), shape) for values in (others, zeros)]
    return np.where(rng.random(shape) < density, *pick)


def try_one(data, device, name, index_dtypes, check):
    density = data.draw(st.sampled_from([0, 0.02, 0.5, 1]))
    condition = condition_of(dtypes.parse(name), data.draw(shapes), density, data.draw(st.integers(0, 99)))
    index_dtype = data.draw(st.sampled_from(index_dtypes))
    chosen = data.draw(options(device, where.algorithms, condition.itemsize))
    assume(chosen["memory"] == "shared" or condition.size < 3000)

    run = where(device, condition, index_dtype, check=check, **chosen)

    assert_same_bits(run.output, np.argwhere(condition).astype(index_dtype))
    assert_same_bits(where.expected(device.chip, condition, index_dtype), run.output)
    assert_sound(run, device, chosen)
    assert run.report.ddr_read_bytes >= condition.nbytes * (chosen["memory"] == "shared")
    assert run.report.warnings == []


@pytest.mark.parametrize("dtype", ["bool", *dtypes.NAMES.values()])
@settings(max_examples=100)
@given(data=st.data())
def test_any_shape_mask_and_tiling(dtype, data):
    device = data.draw(st.sampled_from([d for d in DEVICES.values() if dtype in (*d.chip.dtypes, "bool")]))
    # Each pair of dtypes is a compilation, and the two do not meet in any primitive.
    try_one(data, device, dtype, ["int64", "int32"] if dtype in ("bool", "fp32") else ["int64"], check=False)


def test_the_reference_is_argwhere_across_its_blocks(dev):
    condition = condition_of(np.dtype(bool), (70, 33, 101), 0.3, 0).transpose(2, 0, 1)
    assert_same_bits(where.expected(dev.chip, condition), np.argwhere(condition))


@settings(max_examples=150)
@given(data=st.data())
def test_every_algorithm_passes_the_checker(data):
    try_one(data, DEVICES[data.draw(st.sampled_from(sorted(DEVICES)))], "bool", ["int64"], check=True)


@pytest.mark.parametrize("check", [False, True])
@pytest.mark.parametrize("buffers", [1, 2])
@pytest.mark.parametrize("schedule", ["block", "cyclic"])
@pytest.mark.parametrize("tile_bytes", [1000, 100_000])
def test_one_pass_spills_once_l2_is_full(dev, tile_bytes, schedule, buffers, check):
    condition = condition_of(np.dtype(bool), (4000, 2500), 0.1, 0)
    condition[700:800] = False
    tiling = emu.Tiling(tile_bytes, schedule, buffers, "one_pass")
    run = where(dev, condition, core_mask=0b101, tiling=tiling, check=check)
    assert_same_bits(run.output, np.argwhere(condition))
    assert run.report.ddr_write_bytes > run.output.nbytes + 200_000
    assert run.report.warnings == []


def test_one_pass_reads_the_input_once_and_two_pass_twice(dev):
    condition = condition_of(np.dtype(bool), (1000, 1000), 0.01, 0)
    reads = [where(dev, condition, tiling=emu.Tiling(algorithm=a)).report.ddr_read_bytes for a in where.algorithms]
    assert [round(read / condition.nbytes, 1) for read in reads] == [2, 1]


def test_order_is_that_of_the_logical_array(dev):
    condition = condition_of(np.dtype(np.float32), (20, 30, 4), 0.3, 0)
    for other in (
        condition.T,
        condition[::-1, ::2],
        condition.astype(">f4"),
        np.broadcast_to(condition[0], (3, 30, 4)),
    ):
        assert_same_bits(where(dev, other).output, np.argwhere(other))


def test_the_highest_rank(dev):
    condition = np.ones((2,) * 8 + (1,) * 24, bool)
    assert_same_bits(where(dev, condition).output, np.argwhere(condition))


@pytest.mark.parametrize(
    ("values", "dtype"),
    [([0, 2**40], "fp32"), ([0.0, 1e-60], "bool"), ([0, 3], "int32"), ([False, True], "bool"), ([0, 1e-60j], "bool")],
)
def test_a_list_gets_a_dtype_that_keeps_its_non_zeros(mt, values, dtype):
    run = where(mt, values)
    assert (run.output.tolist(), run.report.dtype) == ([[1]], dtype)


def test_a_dtype_that_the_chip_lacks_is_converted_only_on_request(mt):
    with pytest.raises(Unsupported, match="MT7004 does not support fp64.*FT78NE has fp64.*dtype="):
        where(mt, np.array([0, 0.5]))
    assert where(mt, np.array([0, 0.5]), dtype="fp32").output.tolist() == [[1]]


@pytest.mark.parametrize(("value", "dtype"), [(1e-60, "fp32"), (0.5, "int32"), (65536, "int16"), (1j, "fp32")])
def test_a_conversion_that_would_lose_a_non_zero_is_refused(mt, value, dtype):
    with pytest.raises(emu.EmuError, match=r"would turn .*\(element 1\)"):
        where(mt, np.array([0, value]), dtype=dtype)


def test_an_output_larger_than_ddr_is_refused_after_the_count(dev):
    condition = np.ones((2**24,) + (1,) * 15, bool)
    with pytest.raises(Unsupported, match="output needs 2,147,483,648 bytes"):
        where(dev, condition)
    condition[1:] = False
    assert where(dev, condition).output.tolist() == [[0] * 16]


def test_the_private_form_is_limited_by_the_real_output(dev):
    condition = np.zeros(400_000, bool)
    condition[::100] = True
    assert_same_bits(where(dev, condition, memory="private").output, np.argwhere(condition))
    with pytest.raises(Unsupported, match="output needs 3,200,000 bytes.*983,040 bytes"):
        where(dev, ~np.zeros(400_000, bool), memory="private")


def test_an_unknown_index_dtype_is_refused(dev):
    with pytest.raises(emu.EmuError, match="Use int64 or int32"):
        where(dev, [1], index_dtype="int16")


def test_the_report_does_not_depend_on_host_threads(shell):
    command = ("-m", "emu", "run", "where", "--shape", "700,900", "--tile-bytes", "1K", "--json")
    one, two = (shell(*command, env={"NUMBA_NUM_THREADS": threads}).json for threads in "12")
    assert one == two
