"""A kernel that crashes the host's process, and a command whose streams are closed."""

import csv
import json
import os
import signal
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other hosts do not fork")

OPERATOR = """
import numpy as np
import emu

@emu.kernel
def poke(core, y, index):
    buffer = core.alloc(1, np.float32)
    core.fill(buffer, 0)
    buffer[index] = 0
    if core.rank == 0:
        core.wait(core.store(y, 0, buffer))

@emu.operator(inputs=["x"], reference=lambda x, far: np.zeros_like(x), example=lambda rng: np.ones(1, "f4"))
def stray(job, x, far=4096):
    y = job.output(x.shape, x.dtype)
    tile_bytes = job.tiling().tile_bytes
    job.phase(poke, y, 2**58 if tile_bytes == far else 0 // (tile_bytes - 32))
    return y
"""


@pytest.fixture
def emu(shell, tmp_path):
    (tmp_path / "mine.py").write_text(OPERATOR)
    return lambda line, **options: shell("-m", "emu", *line.split(), **options)


def test_a_crash_is_explained_and_the_advice_works(emu):
    done = emu("run mine.py:stray --tile-bytes 4096")
    assert done.returncode == 1
    assert done.stderr.count("crashed with SIGSEGV") == 1
    assert "--check" in done.stderr
    assert "mine.py:9" in emu("run mine.py:stray --tile-bytes 4096 --check").stderr
    assert emu("run mine.py:stray --tile-bytes 64").returncode == 0


def test_a_script_explains_the_crash_of_a_kernel_and_no_other(emu, shell):
    start = "import ctypes, emu, mine, numpy as np; mine.stray(emu.Device(), np.ones(1, 'f4'), tiling=emu.Tiling({}))"
    done = shell("-c", start.format(4096))
    assert (done.returncode, done.stderr.count("check=True")) == (-signal.SIGSEGV, 1)
    done = shell("-c", start.format(64) + "; ctypes.string_at(8)")
    assert (done.returncode, done.stderr) == (-signal.SIGSEGV, "")


def test_a_long_overrun_is_stopped_before_it_spoils_the_interpreter(shell):
    kernel = "def run_on(core, n):\n  b = core.alloc(1, np.int32)\n  for i in range(n): b[i] = 1\n"
    done = shell(
        "-c", f"import emu, numpy as np\n{kernel}emu.Device().launch(emu.kernel(run_on), 10**6, core_mask=128)"
    )
    assert (done.returncode, done.stderr.count("check=True")) == (-signal.SIGSEGV, 1)


def test_a_sweep_keeps_the_rows_on_both_sides_of_a_crash(emu, tmp_path):
    done = emu("sweep mine.py:stray --mask 1 --tile-bytes 64,4096,8192 --csv rows.csv")
    assert done.returncode == 1
    with (tmp_path / "rows.csv").open() as file:
        errors = {row["tile_bytes"]: row["error"] for row in csv.DictReader(file)}
    assert "--check" in errors.pop("4096")
    assert errors == {"64": "", "8192": ""}


def test_an_exception_in_a_sweep_still_names_the_users_line(emu):
    done = emu("sweep mine.py:stray --mask 1 --tile-bytes 32")
    assert (done.returncode, "mine.py:17: ZeroDivisionError" in done.stderr) == (2, True), done.stderr


def test_a_suite_carries_on_after_a_crash(emu, tmp_path):
    tensors = {"inputs": {"x": {"shape": [1], "dtype": "float32"}}, "outputs": {}}
    params = [{"far": far, "tiling": {"tile_bytes": 64}} for far in (64, 0)]
    cases = [{"id": f"case{place}", "params": given, "tensors": tensors} for place, given in enumerate(params)]
    (tmp_path / "cases.json").write_text(json.dumps({"cases": cases}))
    crashed, passed = json.loads(emu("cases run cases.json --op mine.py:stray --json").stdout)["cases"]
    assert (crashed["status"], passed["status"]) == ("failed", "passed")
    assert "--check" in crashed["reason"]


@pytest.mark.parametrize(
    "line", ["chips", "chips --json", "--version", "--help", "run where --input 0,1 --output y.json"]
)
def test_a_closed_standard_output_is_a_message(emu, tmp_path, line):
    done = emu(line, preexec_fn=lambda: os.close(1))
    assert done.returncode == 2
    assert done.stderr.splitlines()[-1].startswith("error: Standard output is closed")
    assert "Traceback" not in done.stderr
    if "--output" in line:
        assert (tmp_path / "y.json").read_text() == "[[1]]\n"


def test_a_closed_standard_error_keeps_messages_out_of_the_output(emu):
    done = emu("run where --input absent.csv", preexec_fn=lambda: os.close(2))
    assert (done.returncode, done.stdout) == (2, "")
