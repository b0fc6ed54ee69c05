"""Threads, processes and long use."""

import concurrent.futures
import functools
import gc
import pickle
import sys
import tracemalloc

import numpy as np
import pytest

import emu
from kernels import one_hot, where


def test_threads_share_one_device(dev):
    def work(seed):
        condition = np.random.default_rng(seed).random((60, 70)) < 0.3
        return np.array_equal(where(dev, condition, tiling=emu.Tiling(64)).output, np.argwhere(condition))

    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(120)))


WORKERS = """
import concurrent.futures, functools, multiprocessing, sys, emu
from kernels import one_hot
if __name__ == "__main__":
    encode = functools.partial(one_hot, emu.Device(), depth=3)
    encode([0])
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        list(threads.map(encode, [[0]] * 40))
    with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
        print([run.output.tolist() for run in pool.map(encode, [1, 2])])
"""


@pytest.mark.parametrize(("start", "layer"), [("fork", "default"), ("fork", "workqueue"), ("spawn", "default")])
def test_multiprocessing_after_a_run(shell, tmp_path, start, layer):
    (tmp_path / "main.py").write_text(WORKERS)
    assert shell("main.py", start, env={"NUMBA_THREADING_LAYER": layer}).json == [[0, 1, 0], [0, 0, 1]]


def test_an_operator_travels_by_name():
    assert pickle.loads(pickle.dumps(one_hot)) is one_hot


def test_ten_thousand_runs_leak_nothing(dev):
    run = functools.partial(one_hot, dev, np.eye(3, dtype=np.int32), 4)
    first = run().report

    def held_after(runs):
        for _ in range(runs):
            run()
        gc.collect()
        sys._clear_type_cache()  # it keeps the names that NumPy looks up, to a fixed number
        return tracemalloc.get_traced_memory()[0]

    held_after(8900)
    tracemalloc.start()  # it sees the event logs too, which come from Python's raw allocator
    try:
        before, after = held_after(100), held_after(1000)
    finally:
        tracemalloc.stop()
    assert after - before < 8000
    assert run().report == first


THREADS = """
import numba, numpy as np, emu

@emu.kernel
def note_thread(core, out):
    value = core.alloc(1, np.int64)
    core.fill(value, numba.get_thread_id())
    core.wait(core.store(out, core.rank, value))

used = []
for size in (8, 100_000):
    emu.Device().launch(note_thread, out := np.zeros(size, np.int64))
    used.append(len(set(out[:8])))
print([*used, numba.get_num_threads()])
"""


def test_cores_spread_over_host_threads_unless_the_data_is_tiny(shell):
    assert shell("-c", THREADS, env={"NUMBA_NUM_THREADS": "2"}).json == [1, 2, 2]
