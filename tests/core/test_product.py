"""The host has other code for each kind of factor, and cuts it into panels and tiles whose edges these shapes cross."""

import numpy as np
import pytest

import emu

SHAPES = [(1, 1, 1), (6, 4, 64), (7, 0, 3), (13, 519, 65), (97, 258, 130), (5, 3, 17), (8, 9, 40), (2, 5, 48)]


@emu.kernel
def twice(core, a, b, a_transposed, b_transposed, c):
    left, right, sums = core.alloc(a.shape, a.dtype), core.alloc(b.shape, b.dtype), core.alloc(c.shape, c.dtype)
    core.load(left, a, 0)
    core.load(right, b, 0)
    core.wait_all()
    core.product(sums, left, right)
    left, right = left.reshape(a_transposed.shape), right.reshape(b_transposed.shape)
    core.load(left, a_transposed, 0)
    core.load(right, b_transposed, 0)
    core.wait_all()
    core.product(sums, left.T, right.T, accumulate=True)
    core.wait(core.store(c, 0, sums))


@pytest.mark.parametrize(("dtype", "sums"), [(np.int8, np.int32), (np.int16, np.int32), (np.complex64, np.complex64)])
def test_whole_numbers_give_exact_sums(dev, dtype, sums):
    rng = np.random.default_rng(0)
    for m, k, n in SHAPES:
        if dtype == np.complex64:
            a, b = (rng.integers(-9, 9, (*shape, 2)) @ [1, 1j] for shape in ((m, k), (k, n)))
        else:
            limits = np.iinfo(dtype)
            a, b = (rng.choice([limits.min, -1, 0, 5, limits.max], shape) for shape in ((m, k), (k, n)))
        c = np.ones((m, n), sums)
        dev.launch(twice, *(each.astype(dtype, order="C") for each in (a, b, a.T, b.T)), c, core_mask=1)
        assert np.array_equal(c, (2 * a @ b).astype(sums)), (m, k, n)
