import numpy as np
import pytest

import emu
from emu.log.events import LOAD, WAIT


@emu.kernel
def gather_rows(core, x, y, size, start, rows, stride):
    buffer = core.alloc(size, x.dtype)
    if core.rank == core.group_size - 1:
        core.wait(core.load_strided(buffer, x, start, rows, stride))
        core.wait(core.store(y, 0, buffer))


X = np.arange(100, dtype=np.float32)


@pytest.mark.parametrize(
    ("start", "stride", "wanted"),
    [
        (3, 10, [3, 4, 13, 14, 23, 24]),
        (78, 10, [78, 79, 88, 89, 98, 99]),
        (20, -10, [20, 21, 10, 11, 0, 1]),
        (5, 0, [5, 6] * 3),
    ],
)
def test_strided_loads_up_to_the_tensors_edges(dev, start, stride, wanted):
    y = np.zeros(6, np.float32)
    report = dev.launch(gather_rows, X, y, 6, start, 3, stride).report
    assert y.tolist() == wanted
    assert (report.ddr_read_bytes, report.ddr_write_bytes) == (24, 24)


@pytest.mark.parametrize(
    ("start", "stride"), [(79, 10), (-1, 10), (19, -10), (0, 2**62), (2**63 - 1, 1), (0, -(2**63))]
)
def test_a_dma_outside_its_tensor_faults_before_it_moves_anything(dev, start, stride):
    with pytest.raises(emu.KernelFault, match="x has 100 elements") as caught:
        dev.launch(gather_rows, X, np.zeros(6, np.float32), 6, start, 3, stride, core_mask=0b100100)
    fault = caught.value
    assert (fault.kind, fault.core, fault.tensor, fault.phase) == ("out-of-bounds", 5, "x", "gather_rows")
    assert "core.load_strided" in str(fault)


def test_l2_holds_exactly_its_free_bytes(dev):
    size = 960 * 1024 // 4
    x = np.ones(size + 1, np.float32)
    assert dev.launch(gather_rows, x, x.copy(), size, 0, 1, 0).report.cores[0].l2_peak_bytes == 960 * 1024
    for too_many in (size + 1, 2**62):
        with pytest.raises(emu.KernelFault, match="has 983,040 bytes") as caught:
            dev.launch(gather_rows, x, x.copy(), too_many, 0, 1, 0, core_mask=0b1100)
        assert (caught.value.kind, caught.value.core, caught.value.cores) == ("l2-overflow", 2, (2, 3))


def test_private_operands_take_their_room_out_of_l2(dev):
    x, y = np.ones((2, 80 * 1024), np.float32)
    report = dev.launch(gather_rows, x, y, x.size, 0, 1, 0, memory="private").report
    assert (report.cores[0].l2_peak_bytes, report.ddr_read_bytes) == (960 * 1024, 0)
    with pytest.raises(emu.KernelFault, match="l2-overflow"):
        dev.launch(gather_rows, x, y, x.size + 1, 0, 1, 0, memory="private")


def test_uneven_rows_and_read_only_targets_fault(dev):
    y = np.zeros(6, np.float32)
    with pytest.raises(emu.KernelFault, match="cannot cut 6 elements into 4"):
        dev.launch(gather_rows, X, y, 6, 0, 4, 10)
    y.flags.writeable = False
    with pytest.raises(emu.KernelFault, match="read-only"):
        dev.launch(gather_rows, X, y, 6, 0, 1, 0)


def test_an_array_with_strides_or_another_byte_order_is_written_in_place(dev):
    y = np.zeros((6, 2), ">f4")
    dev.launch(gather_rows, X[::-1], y[:, 1], 6, 0, 1, 0)
    assert y.tolist() == [[0, 99 - i] for i in range(6)]


@emu.kernel
def misuse(core, x, which):
    buffer = core.alloc((4, 4), np.float32)
    if which == 0:
        core.load(np.empty(4, np.float32), x, 0)
    elif which == 1:
        core.load(buffer[:, :2], x, 0)
    elif which == 2:
        core.wait(7)
    elif which == 3:
        try:  # noqa: SIM105
            core.load(buffer, x, 99)
        except Exception:
            pass
    else:
        core.wait(core.load(buffer[:2, :], x, 0))


@pytest.mark.parametrize(
    ("which", "cause"), list(enumerate(["not in L2", "contiguous", "names no DMA", "a DMA reaches"]))
)
def test_misuse_faults_even_inside_try(dev, which, cause):
    with pytest.raises(emu.KernelFault, match=cause):
        dev.launch(misuse, X, which)
    assert dev.launch(misuse, X, 4, core_mask=1).report.ddr_read_bytes == 32


@emu.kernel
def list_tiles(core, out, total, size, tiling):
    row = core.alloc(5, np.int64)
    tiles = core.tiles(total, size, tiling)
    for tile in tiles:
        row[0], row[1], row[2], row[3], row[4] = core.id, tile.slot, tile.start, tile.size, tiles[tile.turn + 1].size
        core.wait(core.store(out, 5 * tile.index, row))


@pytest.mark.parametrize(
    ("tiling", "cores", "slots", "next_sizes"),
    [
        (emu.Tiling(schedule="block", buffers=2), [1, 1, 1, 4, 4], [0, 1, 0, 0, 1], [10, 10, 0, 3, 0]),
        (emu.Tiling(schedule="cyclic", buffers=1), [1, 4, 1, 4, 1], [0] * 5, [10, 10, 3, 0, 0]),
    ],
)
def test_tiles_follow_the_schedule(dev, tiling, cores, slots, next_sizes):
    out = np.zeros((5, 5), np.int64)
    report = dev.launch(list_tiles, out, 43, 10, tiling, core_mask=0b10010).report
    assert out.T.tolist() == [cores, slots, [0, 10, 20, 30, 40], [10, 10, 10, 10, 3], next_sizes]
    assert [core.tiles for core in report.cores] == [3, 2]
    assert report.tiling["schedule"] == tiling.schedule


@pytest.mark.parametrize("size", [128, 129, 1000])
def test_a_store_to_a_large_tensor_writes_its_bytes_and_no_others(dev, size):
    x, y = np.arange(1, 1001, dtype=np.float32), np.zeros(2**23 + 32, np.float32)
    for offset in range(1, 18):
        y[:1100] = 0
        dev.launch(gather_rows, x, y[offset:], size, 0, 1, 0)
        assert y[:1100].tolist() == [0] * offset + x[:size].tolist() + [0] * (1100 - offset - size)


@emu.kernel
def wait_for_the_last(core, x):
    buffer, last = core.alloc(10, x.dtype), None
    core.wait(None)
    for start in range(0, 30, 10):
        core.wait(last)
        last = core.load(buffer, x, start)
    core.wait(last)


def test_none_stands_for_no_dma(dev):
    assert dev.launch(wait_for_the_last, X, core_mask=1).log.events["kind"].tolist() == [LOAD, WAIT] * 3


@emu.kernel
def every_other_row(core, y, length):
    row = core.alloc(length, np.int32)
    core.fill(row, core.rank + 1)
    for start in range(2 * length * core.rank, y.size - length, 2 * length * core.group_size):
        core.store(y, start + 1, row)
    core.wait_all()


def test_scattered_stores_to_a_large_tensor_leave_the_rest_alone(dev):
    """There the host asks for all pages at once, and writes past its caches."""
    y, wanted = np.full((2, 1100, 2, 4001), -1, np.int32)
    wanted.reshape(1100, -1)[:, 1:4002] = np.arange(1100)[:, None] % 8 + 1
    dev.launch(every_other_row, y, 4001)
    assert np.array_equal(y, wanted)
