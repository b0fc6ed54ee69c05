"""The program as a process: its streams, its status, and the ways in which it ends."""

import os
import signal
import subprocess
import sys

import pytest

HEADERS = "#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\n"


@pytest.fixture
def start(compiler, tmp_path):
    """Starts `emu cc` in a session of its own, with the test's `tmp` for temporary files."""
    (tmp_path / "tmp").mkdir()
    started = []

    def run(source, *args, python=(), **env):
        (tmp_path / "program.c").write_text(HEADERS + source)
        process = subprocess.Popen(
            [sys.executable, *python, "-m", "emu", "cc", "program.c", *args],
            cwd=tmp_path,
            env=os.environ | {"TMPDIR": str(tmp_path / "tmp")} | env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
        )
        started.append(process)
        return process

    yield run
    for process in started:
        process.kill()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["program.c", "tmp"]


def output_of(process, text=None):
    """The pipe ends only once every process that could write to it has."""
    return process.communicate(text, timeout=300)[0]


def test_input_arguments_and_status_pass_through_without_numba(start):
    source = 'int main(int n, char **v) { printf("<%c %d %s|%s|%s>", getchar(), n, v[1], v[2], v[3]); return 42; }'
    process = start(source, "--", "--trace", "a b", "--", python=["-X", "importtime"])
    output = output_of(process, "x")
    assert "<x 4 --trace|a b|-->" in output
    assert process.returncode == 42
    assert "emu.runtime.memory" in output
    assert "numba" not in output


def test_output_and_reports_come_in_order(start):
    call = "fp_one_hot_s((float[]){1, 0}, (int *)0xA0000000, (float *)0xB0000000, (long long[]){0, 2, 0, 0, 0}, 1);"
    output = output_of(start(f'int main(void) {{ puts("first"); {call} puts("second"); {call} puts("third"); }}'))
    marks = [line.split()[0] for line in output.splitlines() if line.startswith(("first", "second", "third", "Cycles"))]
    assert marks == ["first", "Cycles", "second", "Cycles", "third"]


def test_memory_starts_zeroed_and_costs_only_what_is_touched(cc):
    source = """int main(void) {
        long pages;
        int sum = *(int *)0x80000000 + *(int *)0xFFFFFFFC + *(int *)0x1007FFFC;
        fscanf(fopen("/proc/self/statm", "r"), "%*d %ld", &pages);
        return sum != 0 || pages * getpagesize() > 32 << 20;
    }"""
    assert cc(HEADERS + source).returncode == 0


@pytest.mark.parametrize(
    ("code", "number", "words"),
    [
        ("*(int *)0x0C000000 = 1", signal.SIGSEGV, "no memory at 0xc000000. MT7004 has L2 (0x10000000"),
        ("abort()", signal.SIGABRT, "crashed in its own code with SIGABRT"),
        ("raise(SIGKILL)", signal.SIGKILL, "was ended by SIGKILL"),
    ],
)
def test_a_crash_is_named(start, code, number, words):
    process = start(f"#include <signal.h>\nint main(void) {{ {code}; }}", "--chip", "MT7004")
    assert words in output_of(process)
    assert process.returncode == 128 + number


STUBBORN = """#include <signal.h>
int main(void) {
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    if (!fork()) { puts("ready"); fflush(stdout); }
    sleep(600);
}"""


@pytest.mark.parametrize(
    ("number", "status", "said"),
    [(signal.SIGINT, 130, "Interrupted.\n"), (signal.SIGTERM, 143, ""), (signal.SIGKILL, -9, "")],
)
def test_ending_emu_ends_the_program_and_its_children(start, number, status, said):
    process = start(STUBBORN, "--report", "calls.json")
    assert process.stdout.readline() == "ready\n"
    process.send_signal(number)
    assert (output_of(process), process.returncode) == (said, status)


def test_a_forked_child_does_not_outlive_the_run(start):
    process = start("int main(void) { if (!fork()) sleep(600); return 3; }")
    assert (output_of(process), process.returncode) == ("", 3)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_compiling_ends_the_compiler(start, tmp_path_factory, number):
    fifo = tmp_path_factory.mktemp("compiler") / "alive"
    os.mkfifo(fifo)
    process = start("", CC=f"sh -c 'touch $TMPDIR/part; sleep 600 >{fifo} & wait'")
    with open(fifo) as alive:
        process.send_signal(number)
        assert alive.read() == ""
    output_of(process)
    assert process.returncode == 128 + number


def test_a_program_that_closes_every_descriptor_is_told_so(cc):
    done = cc(HEADERS + "int main(void) { for (int i = 3; i < 4096; i++) close(i); fp_one_hot_p(0, 0, 0, 0); }")
    assert done.returncode == 2
    assert "closed its link" in done.stderr
