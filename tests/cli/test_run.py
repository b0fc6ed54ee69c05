import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import emu
from emu.cli import COMMANDS
from kernels import one_hot

ENV = os.environ | {"PYTHONPATH": str(Path(emu.__file__).parents[1])}


def test_the_digits(cli, shared_data, tmp_path):
    labels, images, out = shared_data / "digit_labels.csv", shared_data / "digit_images.npy", tmp_path / "out.npy"
    done = cli("run", "one_hot", "--input", labels, "--depth", 10, "--mask", "0x0f", "--output", out)
    assert "(1797, 10)" in done.stdout
    assert "header" in done.stderr
    assert np.array_equal(np.load(out), np.eye(10)[np.loadtxt(labels, int, skiprows=1)])
    done = cli("run", "where", "--chip", "MT7004", "--input", images, "--mask", "0x5", "--output", out)
    assert "(58736, 3)" in done.stdout
    assert np.array_equal(np.load(out), np.argwhere(np.load(images)))


def test_a_check_that_passes_says_so(cli):
    flags = "run", "one_hot", "--input", "[0,1]", "--depth", 2
    assert "matches the reference" in cli(*flags, "--check").stdout
    assert "matches" not in cli(*flags).stdout
    as_json = cli(*flags, "--check", "--json")
    assert as_json.json["op"] == "one_hot"
    assert "matches the reference" in as_json.stderr


def test_json_is_the_report_that_python_gives(cli, dev):
    flags = "--depth 3 --axis 0 --on 1+2j --off -1 --dtype c64 --neg-index --cores 0,2-3 --tile-bytes 16 --buffers 1"
    printed = cli("run", "one_hot", "--input", "[0,-1]", *flags.split(), "--background-gbps", 2, "--json").json
    tiling = emu.Tiling(16, buffers=1)
    run = one_hot(dev, [0, -1], 3, 0, 1 + 2j, -1, "cplx64", True, core_mask=0xD, tiling=tiling, background_gbps=2)
    assert printed == run.report.to_dict()
    assert printed["parameters"]["on"] == [1, 2]
    assert printed["inputs"] == {"indices": {"shape": [2], "dtype": "int32"}}


def test_the_summary_shows_the_reports_figures(cli):
    command = "run", "where", "--shape", "100x100", "--density", 0.5, "--seed", 3, "--mask", "0b101"
    report, text = cli(*command, "--json").json, cli(*command).stdout
    for figure in (f"{report['cycles']:,}", f"{report['bandwidth_gbps']:.2f} of 12.8", report["bound"], "assumed"):
        assert figure in text
    assert all(f"{core['dma_wait_cycles']:,}" in text for core in report["cores"])


@pytest.mark.parametrize(
    ("op", "flags", "dtype"), [("one_hot", "--depth 2 --dtype fp32", "i4"), ("where", "--dtype fp32", "f4")]
)
def test_a_raw_dump(cli, tmp_path, op, flags, dtype):
    np.array([0, 1], dtype).tofile(tmp_path / "dump.bin")
    cli("run", op, "--input", tmp_path / "dump.bin", "--shape", 2, *flags.split(), "--output", tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_text()) == ([[1, 0], [0, 1]] if op == "one_hot" else [[1]])


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("run nothing", "Unknown operator 'nothing'"),
        ("run absent.py:op", "Cannot read"),
        ("run one_hot", "--depth"),
        ("run one_hot --depth ten", "depth must be a number"),
        ("run one_hot --depth 2 --on 1e999", "too large"),
        ("run where --mask 1 --cores 0", "Give one of them"),
        ("run where --shape 3,-1", "not a shape"),
        ("run where --density 5", "from 0 to 1"),
        ("run where --input absent.npy", "absent.npy"),
        ("run where --output out.txt2", "out.txt2"),
        ("run where --chip MT7004 --dtype fp64", "FT78NE has fp64"),
        ("chips nothing", "neither a chip nor a file"),
    ],
)
def test_a_refusal_is_a_message_and_status_2(cli, command, cause):
    done = cli(*command.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (f"one_hot --depth {2**40}", "of DDR"),
        (f"where --shape {2**40},{2**40}", "emu's limit"),
        ("one_hot --shape 262144 --depth 1024 --tile-bytes 64", "smallest tile"),
        ("where --shape 32768,32768 --tile-bytes 64", "smallest tile"),
        ("where --shape 32768,32768 --dtype fp64", "emu's limit"),
    ],
)
def test_limits_are_refused_under_a_memory_cap(shell, flags, cause):
    done = shell(
        "-m", "emu", "run", *flags.split(), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**32,) * 2)
    )
    assert done.returncode == 2
    assert cause in done.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_each_help_has_an_example(cli, command):
    assert f"Example: emu {command}" in cli(command, "--help").stdout


def test_a_plain_run_leaves_heavy_imports_alone(shell):
    command = "-X", "importtime", "-m", "emu", "run", "one_hot", "--depth", 3
    shell(*command)
    imported = {line.rpartition("|")[2].strip() for line in shell(*command).stderr.splitlines()}
    assert "numba" in imported
    assert not imported & {"emu.chips.file", "scipy.optimize", "scipy.linalg", "distributed"}
    assert "numba" not in shell("-X", "importtime", "-m", "emu", "--version").stderr
    # Typer brings pydantic to the command line by itself, but nothing brings it or rich to a run from Python.
    script = (
        "import sys, emu, kernels; kernels.one_hot(emu.Device(), [1], 3); print({'pydantic', 'rich'} & {*sys.modules})"
    )
    assert shell("-c", script).stdout == "set()\n"


def test_chips(cli, tmp_path):
    assert all(word in cli("chips").stdout for word in ("FT78NE", "MT7004", "0x80000000", "proxy", "cplx128"))
    assert [chip["name"] for chip in cli("chips", "--json").json] == ["FT78NE", "MT7004"]
    (tmp_path / "board.toml").write_text(cli("chips", "mt7004", "--toml").stdout.replace('"MT7004"', '"[bold]B"'))
    assert "[bold]B" in cli("chips", tmp_path / "board.toml").stdout
    assert "[bold]B" in cli("run", "where", "--chip", tmp_path / "board.toml").stdout


@pytest.mark.parametrize("flags", [["chips"], ["chips", "--json"]])
def test_a_closed_pipe_and_a_full_disk(flags):
    reader, writer = os.pipe()
    os.close(reader)
    closed = subprocess.run([sys.executable, "-m", "emu", *flags], stdout=writer, stderr=subprocess.PIPE, env=ENV)
    os.close(writer)
    assert (closed.returncode, closed.stderr) == (141, b"")
    if os.path.exists("/dev/full"):
        with open("/dev/full", "w") as full:
            done = subprocess.run([sys.executable, "-m", "emu", *flags], stdout=full, stderr=subprocess.PIPE, env=ENV)
        assert (done.returncode, done.stderr) == (2, b"error: No space left on device.\n")


USERS = """
import numpy as np, emu

@emu.kernel
def spin(core, x, step):
    print("spinning")
    a = core.alloc(1, np.int64)
    a[0] = 1
    while a[0] != 0:
        a[0] = (a[0] * 3 + step) % 1000003 + 1

@emu.operator(inputs=["x"], reference=lambda x: x)
def forever(job, x, step: int = 1):
    job.phase(spin, x, 10 // step)
    return x
"""


def test_a_bug_in_a_users_python_names_its_line(cli, tmp_path):
    (tmp_path / "op.py").write_text(USERS)
    done = cli("run", f"{tmp_path / 'op.py'}:forever", "--step", 0)
    assert done.returncode == 2
    assert "op.py:14: ZeroDivisionError" in done.stderr


def test_ctrl_c_ends_a_kernel_that_never_returns(tmp_path):
    (tmp_path / "op.py").write_text(USERS)
    command = [sys.executable, "-u", "-m", "emu", "run", "op.py:forever", "--mask", "1", "--output", "out.npy"]
    with subprocess.Popen(
        command, cwd=tmp_path, env=ENV, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:  # fmt: skip
        try:
            assert process.stdout.readline() == "spinning\n"
            time.sleep(0.2)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
            assert "Interrupted" in process.stderr.read()
        finally:
            process.kill()
    assert not (tmp_path / "out.npy").exists()
