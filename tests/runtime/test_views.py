"""An array in any layout is reached where it lies, so that aliases, races and the host's edits are all seen."""

import numpy as np
import pytest

import emu

LAYOUTS = {
    "C": lambda: np.zeros((8, 8), "f4"),
    "Fortran": lambda: np.zeros((8, 8), "f4", order="F"),
    "strided": lambda: np.zeros((16, 24), "f4")[::-2, ::3],
    "swapped": lambda: np.zeros((8, 8), ">f4"),
}


@emu.kernel
def halves(core, x, y):
    buffer = core.alloc(32, np.float32)
    core.wait(core.load(buffer, x, 32 * core.rank))
    core.wait(core.store(y, 32 * core.rank, buffer))


@emu.kernel
def through_both(core, first, second):
    """What goes out through one name comes back through the other."""
    buffer = core.alloc(32, np.float32)
    core.fill(buffer, 1)
    core.wait(core.store(first, 0, buffer))
    core.fill(buffer, 0)
    core.wait(core.load(buffer, second, 0))
    core.wait(core.store(second, 32, buffer))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_elements_are_in_row_major_order_both_ways(dev, layout):
    x, y, plain = LAYOUTS[layout](), LAYOUTS[layout](), np.zeros((8, 8), "f4")
    x[...] = np.arange(64).reshape(8, 8)
    dev.launch(halves, x, plain, core_mask=3)
    dev.launch(halves, plain, y, core_mask=3)
    assert plain.ravel().tolist() == y.ravel().tolist() == list(range(64))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_two_names_for_one_array_lose_no_store(dev, layout):
    array = LAYOUTS[layout]()
    dev.launch(through_both, array, array[:], core_mask=1)
    assert (array == 1).all()


def test_a_transpose_in_place_is_a_race_and_disjoint_columns_are_none(dev):
    square, wide = np.zeros((8, 8), "f4"), np.zeros((8, 16), "f4")
    assert dev.launch(halves, wide[:, ::2], wide[:, 1::2], core_mask=3, check=True).report.warnings == []
    with pytest.raises(emu.KernelFault, match="race"):
        dev.launch(halves, square.T, square, core_mask=3, check=True)


def test_the_hosts_edits_between_phases_are_seen(dev):
    base, y = np.zeros((8, 16), "f4"), np.zeros((8, 8), "f4")
    x = base[:, :8]
    x.flags.writeable = False
    with dev.job(core_mask=3) as job:
        job.phase(halves, x, y)
        base[:] = 7
        job.phase(halves, x, y)
    assert (y == 7).all()


@emu.kernel
def window(core, x, y, top, left):
    if not x.ndim == len(x.shape) == 3:
        raise ValueError("The rank is wrong.")
    _, rows, columns = y.shape
    block = core.alloc((2, rows + 1, columns + 2), x.dtype)
    core.fill(block, -1)
    inner = block[:, :rows, 1:-1]
    core.wait(core.load_block(inner, x, (1, top, left)))
    core.wait(core.store_block(y, (0, 0, 0), inner))


@pytest.mark.parametrize(("top", "left", "loads"), [(1, 1, [3, 3]), (3, -2, [2, 2]), (4, 5, [2]), (9, 0, [])])
def test_a_block_is_clipped_at_the_edges_and_takes_a_dma_for_each_plane(dev, top, left, loads):
    x, y = np.arange(3 * 5 * 6, dtype="i4").reshape(3, 5, 6), np.zeros((2, 3, 4), "i4")
    run = dev.launch(window, x, y, top, left, core_mask=1, check=True)
    padded = np.pad(x, [(0, 0), (0, 9), (2, 9)], constant_values=-1)
    assert np.array_equal(y, padded[1:, top : top + 3, left + 2 : left + 6])
    assert run.log.events["rows"][run.log.events["kind"] == 0].tolist() == loads
    assert run.report.warnings == []
