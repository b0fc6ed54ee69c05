"""What `emu cc` compiles, and what it says when it cannot."""

import platform
import re
import subprocess
import sys

import pytest

from emu import cabi


def test_the_header_declares_exactly_pythons_functions_and_arguments(cli):
    declared = re.findall(r"^void (\w+)\(([^)]*)\)", cli("ops", "--header").stdout, re.MULTILINE)
    assert sum("one_hot" in name or "nonzero" in name for name, _ in declared) == 32
    assert {name: re.findall(r"(\w+)(?:,|$)", text) for name, text in declared} == {
        name: getattr(cabi, name).parameters for name in cabi.__all__
    }


@pytest.mark.parametrize(("chip", "arguments"), [("FT78NE", "0, 0, 0, 1, 0, 0"), ("MT7004", "0, 0, 0, 1")])
def test_the_header_follows_the_chip(cc, chip, arguments):
    source = f"void call(void) {{ fp_div_p({arguments}); }} int main(void) {{ return 7; }}"
    assert [cc(source, chip=each).returncode for each in ("FT78NE", "MT7004")] == [
        7 if each == chip else 2 for each in ("FT78NE", "MT7004")
    ]


def test_an_object_built_with_the_printed_header_may_call_the_library(cc, tmp_path, shell):
    (tmp_path / "vendor.h").write_text(shell("-m", "emu", "ops", "--header", "--chip", "MT7004").stdout)
    (tmp_path / "part.c").write_text('#include "vendor.h"\nvoid part(float *p) { fp_linspace_p(p, 3, 9, 3); }')
    subprocess.run("cc -Wall -Werror -fPIC -c part.c", shell=True, check=True)
    source = "void part(float *); int main(void) { float *p = (float *)0x10000000; part(p); return p[1]; }"
    assert cc(source, "part.o").returncode == 6


def test_several_sources_with_includes_macros_and_libraries(cc, tmp_path):
    (tmp_path / "my headers").mkdir()
    (tmp_path / "my headers" / "parts.h").write_text("int one(void), two(void);")
    (tmp_path / "one.c").write_text("int one(void) { return ONE; }")
    (tmp_path / "two.c").write_text("int two(void) { return 20; }")
    subprocess.run("cc -fPIC -c two.c && ar rc libtwo.a two.o", shell=True, check=True)
    source = '#include "parts.h"\nint main(void) { return one() + two(); }'
    assert cc(source, "one.c", "-I", "my headers", "-DONE=1", "-L.", "-ltwo").returncode == 21
    assert cc(source, "one.c", "two.o", "-Imy headers", "-D", "ONE=3").returncode == 23


@pytest.mark.parametrize(
    "own",
    [
        '#include "ft_dsp.h"\n#include <stdint.h>',
        "#define _GNU_SOURCE\n#include <sched.h>\nint cpus = CPU_SETSIZE;",
        "typedef _Float16 half;",
        "typedef unsigned short half; void call(half *p) { hp_one_hot_p(p, 0, p, 0); }",
        "typedef struct { short bits; } half; void call(half *p) { hp_one_hot_p(p, 0, p, 0); }",
        "#define half short\nvoid call(half *p) { hp_one_hot_p(p, 0, p, 0); }",
        "static int half(int n) { return n / 2; }",
        "extern void fp_one_hot_s(const float *, const int *, float *, long *, unsigned);",
        "void fp_nonzero_p(void) {}",
        "typedef char int8_t; void call(int8_t *p) { i8_one_hot_p(p, 0, p, 0); }",
        "typedef long int32_t; int16_t kept; half too;",
        "typedef char int8_t; static int half(int8_t n) { return n / 2; } int16_t kept;",
        "#define int16_t short",
        "typedef char int8_t; void call(int8_t *p) { i8_range_p(p, 1, 2, 3); }",
        "static float fp_add_s(float a, float b) { return a + b; } float *fp_range_p;",
        "typedef char bool; void call(bool *p) { fp_greater_equal_p(0, 0, (void *)p, 0); }",
    ],
)
def test_a_program_may_declare_the_same_names_itself(cc, own):
    done = cc(own + "\nint main(void) { return 7; }")
    assert (done.returncode, done.stderr) == (7, "")


def test_a_call_through_the_programs_own_prototype_and_half_works(cc):
    source = """typedef unsigned short half;
    void hp_one_hot_p(const half *, const int *, half *, const long *);
    int main(void) {
        half on_off[] = {0x7C01, 0x8000}, *out = (half *)0x10001000;
        hp_one_hot_p(on_off, (int *)0x10000000, out, (long[]){0, 2, 0, 0, 0});
        return out[0] != 0x7C01 || out[1] != 0x8000;
    }"""
    assert cc(source).returncode == 0


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("int main(void) { return missing; }", "program.c:1|missing|program.c did not compile"),
        ("int main(void) { fp_one_hot_s(0, 0); }", "too few arguments|did not compile"),
        ('#include "absent.h"', "absent.h|did not compile"),
        ("void fp_odd_s(void); int main(void) { fp_odd_s(); }", "fp_odd_s|did not link"),
    ],
)
def test_a_compile_error_is_shown_and_nothing_runs(cc, source, words):
    done = cc(source)
    assert (done.returncode, done.reports) == (2, None)
    assert all(part in done.stderr for part in words.split("|")), done.stderr


@pytest.mark.parametrize(
    ("source", "is_for_the_cores"),
    [
        ("#include <c6x.h>\nint main(void) { return 0; }", True),
        ("#include <ti/csl/csl_chip.h>\nint main(void) { return 0; }", True),
        ("int main(void) { return DNUM; }", True),
        ("int get_core_id(void); int main(void) { return get_core_id(); }", True),
        ("int main(void) { int DNUM = 0; return DNUM + missing; }", False),
        ('#include "multi/absent.h"', False),
    ],
)
def test_a_program_for_the_cores_is_pointed_to_them(cc, source, is_for_the_cores):
    done = cc(source)
    assert done.returncode == 2
    assert ("--board" in done.stderr) == is_for_the_cores, done.stderr


def test_a_folder_is_not_a_source(cc, tmp_path):
    (tmp_path / "src").mkdir()
    assert "src is a folder. Name the sources in it, as in src/*.c." in cc("", "src").stderr


def test_an_error_beside_the_programs_own_half_is_the_only_one_shown(cc):
    done = cc("typedef short half; half f(void) { return missing; }")
    assert "missing" in done.stderr
    assert "ft_dsp.h" not in done.stderr


def test_macros_on_the_command_line_leave_the_prototypes_alone(cc):
    source = "void call(void) { fp_matmulfusion_p(0, 0, 0, 0, M, N, 1, 0); } int main(void) { return M + N; }"
    assert cc(source, "-DM=3", "-DN=4").returncode == 7


def test_cc_may_carry_flags(cc, monkeypatch):
    monkeypatch.setenv("CC", "cc -std=c89 -pedantic -Wall -Werror -O2 -DSTATUS=7")
    done = cc("int main(void) { return STATUS; }")
    assert (done.returncode, done.stderr) == (7, "")


@pytest.mark.parametrize(("value", "words"), [("absent-cc -O2", "C compiler 'absent-cc'"), ("'cc", "not a command")])
def test_a_missing_compiler(cc, monkeypatch, value, words):
    monkeypatch.setenv("CC", value)
    done = cc("int main(void) {}")
    assert done.returncode == 2
    assert words in done.stderr


def test_a_host_that_is_not_linux(cc, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    done = cc("int main(void) {}")
    assert done.returncode == 2
    assert "needs Linux" in done.stderr


@pytest.mark.parametrize(
    ("args", "words"),
    [(["64"], "no file 64"), (["--report", "program.c"], "overwrite"), (["--report", "a/b.json"], "Cannot write")],
)
def test_bad_paths_are_refused_before_the_program_runs(cc, args, words):
    done = cc('#include <stdio.h>\nint main(void) { puts("ran"); }', *args)
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr


def test_a_program_may_define_the_names_of_the_c_library(cc):
    source = """int read, close, open, mmap, fcntl, getpid, sigaction, setrlimit, raise, socketpair;
    int send(int n) { return n; } int recv(int n) { return n + 1; } void sendmsg(void) {}
    int main(void) {
        float on_off[] = {5, 0}, *out = (float *)0x10001000;
        fp_one_hot_p(on_off, (int *)0x10000000, out, (long long[]){0, 2, 0, 0, 0});
        return recv(send(out[0]));
    }"""
    assert cc(source).returncode == 6


def test_address_sanitizer_is_explained_and_the_other_works(cc, monkeypatch):
    monkeypatch.setenv("CC", "cc -fsanitize=address")
    done = cc("int main(void) { return 7; }")
    if "did not link" in done.stderr or platform.machine() != "x86_64":
        pytest.skip("this needs AddressSanitizer, with its addresses as on x86-64")
    assert (done.returncode, "AddressSanitizer's own addresses collide" in done.stderr) == (2, True)
    monkeypatch.setenv("CC", "cc -fsanitize=undefined")
    assert cc("int main(void) { return 7; }").returncode == 7


def test_a_report_does_not_overwrite_a_header(cc, tmp_path):
    (tmp_path / "mine.h").write_text("int x;")
    assert "overwrite" in cc('#include "mine.h"\nint main(void) {}', "--report", "mine.h").stderr
    assert (tmp_path / "mine.h").read_text() == "int x;"
