"""The help, and each error on the command line, lead to the next step."""

import io
import re
import shlex
import sys
from pathlib import Path

import pytest

import emu
from emu.cli import COMMANDS
from emu.cli.lists import progress_bar
from emu.cli.terminal import notify

ROOT = Path(emu.__file__).parents[1]
HELPS = ["", *COMMANDS, "run conv2d", "sweep matmul", "tune where", "compare add", "cases init", "cases run"]


@pytest.mark.parametrize("command", HELPS)
def test_a_help_fits_the_terminal_and_names_only_pages_that_exist(cli, command):
    done = cli(*command.split(), "--help")
    assert done.returncode == 0
    assert [line for line in done.stdout.splitlines() if len(line) > 100 or line.endswith("...")] == []
    assert all((ROOT / page).exists() for page in re.findall(r"docs/[\w-]+\.md", done.stdout))
    assert cli("help", *command.split()).stdout == done.stdout


def test_the_first_help_gives_each_reader_a_command(cli):
    start = cli("--help").stdout.partition("To start:")[2]
    assert all(command in start for command in ("emu run matmul", "emu cc --mask", "my.py:NAME", "emu model"))


def test_an_operators_own_flags_come_first(cli):
    own, _, common = cli("run", "one_hot", "--help").stdout.partition("\nInput:\n")
    assert ("--depth" in own, "--mask" in own, "--mask" in common) == (True, False, True)


@pytest.mark.parametrize(
    ("mistake", "next_step"),
    [
        ("rnu add", "Did you mean run?"),
        ("frobnicate", "`emu --help` lists the commands"),
        ("add", "`emu run add`"),
        ("main.c", "`emu cc --mask 0x1 main.c`"),
        ("run net.onnx", "`emu model net.onnx`"),
        ("run mine.py", "`emu run mine.py:NAME`"),
        ("cc mine.py", "`emu run mine.py:NAME`"),
        ("run matmull", "Did you mean matmul?"),
        ("run frobnicate", "`emu ops` lists the operators"),
        ("--chip MT7004 run add", "Write `emu COMMAND [FLAGS]`"),
        ("run --chip MT7004 add", "Write `emu run OP [FLAGS]`"),
        ("run add --chps MT7004", "Unknown flag --chps. Did you mean --chip?"),
        ("run add --frobnicate", "`emu run add --help` lists the flags"),
        ("run add x.npy", "Put --input before each input"),
        ("run add --input a=1,2", "Add --input b=FILE"),
        ("run add --buffers two", "'--buffers': Input should be a valid integer."),
        ("run add --mask 0,1", "with --cores"),
        ("ops add", "`emu run OP --help`"),
        ("cc -O3 main.c", "it takes -I, -D, -L and -l"),
        ("model", "Example: emu model net.onnx"),
        ("cases runn", "Did you mean run?"),
        ("cases merge suite", "`emu cases init OP suite`"),
        ("cases run . --op add", "such as S5_mapped_cases_low.json"),
    ],
)
def test_a_mistake_names_the_next_step(cli, tmp_path, monkeypatch, mistake, next_step):
    monkeypatch.chdir(tmp_path)
    done = cli(*mistake.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("error: ")
    assert next_step in done.stderr
    assert len(done.stderr) < 300


def test_the_example_that_follows_a_missing_parameter_runs(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = re.search(r"Example: emu (.*)", cli("run", "one_hot").stderr)[1]
    assert cli(*shlex.split(example)).returncode == 0


def test_each_step_of_a_case_suite_names_the_next(cli, tmp_path):
    words = ["cases", "init", "where", tmp_path / "my suite"]
    for step in ("merge", "expand", "run"):
        words = shlex.split(cli(*words).stdout.partition("Next: emu ")[2].replace("--op OP", "--op where"))
        assert words[:2] == ["cases", step]
    assert cli(*words, "--sample", 1).returncode == 0


def test_a_host_program_that_never_reaches_the_chip_says_so(shell, tmp_path):
    (tmp_path / "main.c").write_text("int main(void) { return 0; }\n")
    assert "add --mask 0x1" in shell("-m", "emu", "cc", "main.c").stderr
    assert shell("-m", "emu", "cc", "main.c", "--quiet").stderr == ""


def test_c_without_a_main_is_told_how_else_to_run(cli, tmp_path):
    pytest.importorskip("ziglang")
    (tmp_path / "twice.c").write_text("int twice(int x) { return 2 * x; }\n")
    assert "with emu.compile_c" in cli("cc", tmp_path / "twice.c", "--mask", 1).stderr


def test_tune_says_so_if_it_keeps_the_default(cli):
    assert "None: this is the default" in cli("tune", "one_hot", "--input", "0,1", "--depth", 2, "--mask", 1).stdout


def test_a_workers_notice_erases_the_progress_bar(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")  # which makes rich take any stream for a terminal
    monkeypatch.setattr(sys, "stderr", terminal := io.StringIO())
    with progress_bar("Sweeping"):
        sys.stderr = terminal  # as in a forked worker
        notify("during")
    notify("after")
    assert "\r\x1b[Kduring\n" in terminal.getvalue()
    assert "\r\x1b[Kafter" not in terminal.getvalue()


def test_ops_says_what_each_operator_does_and_takes(cli):
    listing = cli("ops", "--chip", "MT7004").stdout
    assert re.search(r"(?m)^erf +float +The error function", listing)
    assert re.search(r"(?m)^float +fp16 fp32 *$", listing)


def test_chips_breaks_no_figures_name(cli):
    for words in ([], ["FT78NE"]):
        listing = cli("chips", *words).stdout
        assert all(f"\n{name} " in listing for name in emu.Device().chip.figures if name != "dtypes")
