import multiprocessing
import operator
import os
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

import emu
from emu.explore.executor import open_executor, run_all


def test_in_process_runs_no_more_than_is_consumed():
    calls = []
    with open_executor(None) as executor:
        results = run_all(executor, list.append, calls, "abc")
        assert next(results) == (0, None)
        assert executor.submit(operator.add, 1, 2).result() == 3
        assert isinstance(executor.submit(operator.truediv, 1, 0).exception(), ZeroDivisionError)
    assert calls == ["a"]


def test_each_result_has_its_tasks_position():
    with ThreadPoolExecutor(4) as pool:
        assert dict(run_all(pool, operator.mul, 3, range(1000))) == {n: 3 * n for n in range(1000)}


def test_the_rest_is_cancelled_when_the_consumer_stops():
    calls, gate = [], threading.Event()

    def note(shared, task):
        calls.append(task)
        return task and gate.wait(30)

    with ThreadPoolExecutor(1) as pool:
        results = run_all(pool, note, None, range(50))
        next(results)
        results.close()
        gate.set()
    assert len(calls) <= 2


def test_a_process_pool_works_until_a_process_dies():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert dict(run_all(pool, operator.getitem, "abc", [2, 0])) == {0: "c", 1: "a"}
        with pytest.raises(emu.EmuError, match="cannot be sent"):
            list(run_all(pool, operator.getitem, threading.Lock(), [0]))
        with pytest.raises(emu.EmuError, match="executor is broken"):
            list(run_all(pool, operator.call, os._exit, [1]))
