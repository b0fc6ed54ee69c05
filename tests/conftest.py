"""Fixtures for all tests."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import emu
from emu.chips import load_chip
from emu.chips.figures import SPECS

ROOT = Path(__file__).parent.parent

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Tests run side by side, and OpenMP's idle threads would spin against them.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


@pytest.fixture(scope="session")
def dev():
    return emu.Device("FT78NE", poison=True)


@pytest.fixture(scope="session")
def mt():
    return emu.Device("MT7004", poison=True)


@pytest.fixture(scope="session")
def toy():
    """Makes a chip with round figures, for timings that can be checked on paper: `toy(dma_setup_cycles=0)`.

    At 1 GHz a channel moves 10 bytes a cycle after 50 cycles of set-up, and DDR moves 20 in bursts of 10. Nothing
    else in DDR takes time. Launch and barrier are free. Primitives move 10 bytes a cycle. No figure has a range.
    """
    figures = {name: 0.0 for name in SPECS if name.startswith("ddr.t_")} | {
        "core.vector_bytes": 10.0,
        "core.fill_bytes_per_cycle": 10.0,
        "core.call_cycles": 0.0,
        "core.scalar_cycles": 1.0,
        "dma.bytes_per_cycle": 10.0,
        "dma.setup_cycles": 50.0,
        "sync.launch_cycles": 0.0,
        "sync.barrier_cycles": 0.0,
        "sync.signal_cycles": 0.0,
        "ddr.peak_gbps": 20.0,
        "ddr.burst_bytes": 10,
        "ddr.page_bytes": 1000,
        "ddr.write_batch_bursts": 4096.0,
        "ddr.collision_share": 0.0,
        "ddr.t_refi_ns": 1000.0,
    }

    def make(**changes):
        base, values = load_chip("FT78NE"), figures | {key.replace("_", ".", 1): v for key, v in changes.items()}
        made = {
            n: replace(f, value=values.get(n, f.value), range=None, standing="documented")
            for n, f in base.figures.items()
        }
        return replace(base.with_figures(made), name="TOY")

    return make


@pytest.fixture(scope="session")
def shared_data():
    """Reference data that is not the project's to ship."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data in ../shared/data is absent")
    return folder


class Finished(subprocess.CompletedProcess):
    @property
    def json(self):
        assert self.returncode == 0, self.stderr
        return json.loads(self.stdout)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs `emu ARGS` in this process, which is quicker than `shell`."""
    from emu.cli import app

    def run(*args):
        monkeypatch.setenv("COLUMNS", "100")
        with pytest.raises(SystemExit) as ended:
            app([str(arg) for arg in args], prog_name="emu")
        return Finished(args, ended.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def shell(tmp_path):
    """Runs `python ARGS` as a new process in the test's folder: `shell("-m", "emu", "chips")`."""

    def run(*args, env=(), **options):
        command = [sys.executable, *map(str, args)]
        environment = os.environ | {"PYTHONPATH": str(ROOT)} | dict(env)
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600, **options
        )
        return Finished(command, done.returncode, done.stdout, done.stderr)

    return run
