"""The pool hands a dead array's memory to a new one, and never that of a live one."""

import numpy as np

from emu.machine.pages import PagePool

BYTE = np.dtype(np.uint8)


def address_of(array):
    return array.ctypes.data


def test_memory_is_used_again_only_after_its_last_view_has_died():
    pool = PagePool(least_bytes=100, most_idle_bytes=10_000)
    first = pool.empty((10, 25), np.dtype(np.float32))
    assert (first.shape, first.dtype, first.flags.writeable, address_of(first) % 64) == ((10, 25), "float32", True, 0)
    address, column = address_of(first), first[2:][:, 3]
    del first
    assert not np.shares_memory(second := pool.empty((1000,), BYTE), column)
    del column
    assert address_of(pool.empty((900,), BYTE)) == address != address_of(second)


def test_a_block_serves_neither_a_larger_array_nor_a_far_smaller_one():
    pool = PagePool(least_bytes=100, most_idle_bytes=10_000)
    pool.empty((1000,), BYTE)
    idle_bytes = pool.idle_bytes
    held = [pool.empty((size,), BYTE) for size in (1001, 400)]
    assert pool.idle_bytes == idle_bytes >= 1000
    held.append(pool.empty((1000,), BYTE))
    assert pool.idle_bytes == 0


def test_it_keeps_no_more_than_its_limit_and_no_small_arrays():
    pool = PagePool(least_bytes=100, most_idle_bytes=10_000)
    for size in (99, 20_000):
        pool.empty((size,), BYTE)
        assert pool.idle_bytes == 0
    held = [pool.empty((3000,), BYTE) for _ in range(5)]
    del held
    assert 9000 <= pool.idle_bytes <= 10_000
