"""Each scheduler here is the test's own, on the loopback interface."""

import operator
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import emu
from emu.explore.executor import open_executor, run_all
from emu.explore.serialize import pack
from emu.operators.registry import find_operator
from kernels import one_hot

distributed = pytest.importorskip("distributed")

INDICES = np.arange(5000, dtype=np.int32) % 50


def loopback(workers=0):
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


@pytest.fixture(scope="module")
def workers(tmp_path_factory):
    """A scheduler's address, and its two workers' processes."""
    with loopback() as cluster, distributed.Client(cluster, set_as_default=False) as client:
        address = cluster.scheduler_address
        flags = "--host 127.0.0.1 --nthreads 1 --no-nanny --no-dashboard --dashboard-address 127.0.0.1:0"
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, *flags.split()]
        folder = tmp_path_factory.mktemp("workers")
        processes = [subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=120)
            yield address, processes
        finally:
            for process in processes:
                process.kill()
                process.wait()


def test_a_users_operator_and_its_neighbour_reach_workers_that_lack_the_files(workers, tmp_path):
    shutil.copy(Path(__file__).with_name("users_operator.py"), tmp_path / "neighbour.py")
    (tmp_path / "mine.py").write_text("from neighbour import add\n")
    add, x = find_operator(f"{tmp_path}/mine.py:add"), INDICES.astype(np.float32)
    here = emu.sweep(add, x, x, core_mask=[1, 3])
    shutil.rmtree(tmp_path)
    assert here.best
    assert emu.sweep(add, x, x, core_mask=[1, 3], scheduler=workers[0]).to_list() == here.to_list()


def test_the_command_prints_the_same_rows(workers, cli):
    command = "sweep", "one_hot", "--depth", 50, "--mask", "1,0xf,0x100", "--tile-bytes", "4K,64K", "--json"
    assert cli(*command, "--scheduler", workers[0]).json == cli(*command).json


def test_the_rows_are_the_same_when_a_worker_dies_midway(workers):
    address, processes = workers
    grid = {"depth": 50, "core_mask": range(1, 41), "tile_bytes": [256, 4096]}

    def kill(done, planned):
        if done == 5:
            processes[0].kill()

    there = emu.sweep(one_hot, INDICES, scheduler=address, progress=kill, **grid)
    assert processes[0].wait(10)
    assert there.to_list() == emu.sweep(one_hot, INDICES, **grid).to_list()


class Counted:
    sent = 0

    def __reduce__(self):
        Counted.sent += 1
        return tuple, ([1],)


def test_what_is_shared_is_sent_once_and_tasks_arrive_as_they_are():
    with loopback(1) as cluster, open_executor(cluster.scheduler_address) as executor:
        results = dict(run_all(executor, operator.add, Counted(), [(len, "ab"), (2,), (2,)]))
    assert results == {0: (1, len, "ab"), 1: (1, 2), 2: (1, 2)}
    assert Counted.sent == 1


@pytest.mark.parametrize("listening", [False, True])
def test_a_scheduler_that_does_not_answer(listening, cli, monkeypatch):
    monkeypatch.setattr("emu.explore.cluster.CONNECT_SECONDS", 0.5)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if listening:
            held.listen()
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        done = cli("sweep", "one_hot", "--depth", 3, "--scheduler", address)
    assert done.returncode == 2
    assert done.stderr.startswith(f"error: No Dask scheduler answers at {address}")


def test_a_scheduler_with_no_workers(monkeypatch):
    monkeypatch.setattr("emu.explore.cluster.WORKERLESS_SECONDS", 0)
    with loopback() as cluster, pytest.raises(emu.EmuError, match="has no workers"):
        emu.sweep(one_hot, INDICES, depth=50, scheduler=cluster.scheduler_address)


def test_a_scheduler_that_stops_midway_leaves_the_finished_rows():
    hasty = pytest.importorskip("dask").config.set({"distributed.comm.timeouts.connect": "2s"})  # for the clean-up
    with hasty, loopback(1) as cluster, pytest.warns(UserWarning, match="stopped answering"):
        result = emu.sweep(
            one_hot,
            INDICES,
            depth=50,
            core_mask=range(1, 256),
            scheduler=cluster.scheduler_address,
            progress=lambda done, planned: done == 1 and cluster.sync(cluster.scheduler.close),
        )
    assert 0 < len(result) < result.planned


def test_the_last_worker_dies_with_results_that_are_not_yet_fetched(monkeypatch):
    monkeypatch.setattr("emu.explore.cluster.WORKERLESS_SECONDS", 0)
    monkeypatch.setattr("emu.explore.cluster.CONNECT_SECONDS", 2)
    with loopback(1) as cluster, open_executor(cluster.scheduler_address) as executor:
        results = run_all(executor, operator.add, 1, range(3))
        next(results)
        while not all(state.status == "finished" for state in executor._client.futures.values()):
            time.sleep(0.01)
        cluster.sync(cluster.workers[0].close)
        with pytest.raises(emu.EmuError, match="has no workers"):
            next(results)


@pytest.mark.parametrize(
    ("package", "version", "named"), [("python", "3.99.0.final.0", "Python 3.99,"), ("ft-emu", "9.9", "ft-emu 9.9,")]
)
def test_a_worker_with_another_version_is_refused_before_any_work(package, version, named):
    def versions(packages):
        found = distributed.versions.get_versions(packages)
        return found | {"packages": found["packages"] | {package: version}}

    with loopback(1) as cluster, open_executor(cluster.scheduler_address) as executor:
        cluster.workers[0].handlers["versions"] = versions
        with pytest.raises(emu.EmuError, match=f"The worker at tcp://.* has {named}"):
            next(run_all(executor, operator.add, 1, [1]))
        assert cluster.workers[0].state.executed_count == 0


def test_a_worker_with_other_sources_refuses_the_work(tmp_path):
    shutil.copytree(Path(emu.__file__).parent, tmp_path / "emu", ignore=shutil.ignore_patterns("__pycache__"))
    opening = [sys.executable, "-c", "import sys, emu.explore.serialize as p; print(p.unpack(sys.stdin.buffer.read()))"]
    assert subprocess.run(opening, input=pack(7), cwd=tmp_path, capture_output=True).stdout == b"7\n"
    with (tmp_path / "emu" / "limits.py").open("a") as file:
        file.write("MAX_RANK = 8\n")
    assert b"Install the same" in subprocess.run(opening, input=pack(7), cwd=tmp_path, capture_output=True).stderr
