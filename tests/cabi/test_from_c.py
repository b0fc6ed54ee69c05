"""one_hot and nonzero, called from real C."""

import numpy as np
import pytest

import emu
from emu import cabi
from emu.chips import shipped_chips
from emu.cli.terminal import console
from emu.values import dtypes

C_TYPES = {"i8": "int8_t", "i16": "int16_t", "i32": "int", "hp": "half", "fp": "float", "dp": "double"}
C_TYPES |= {"c64": "float", "c128": "double"}
INDICES = np.array([[0, 1, 2], [3, -1, 4], [2, 0, 3]], np.int32)
# With depth 4 at axis 1.
HOT = INDICES[:, None, :] == np.arange(4)[:, None]

EXAMPLE = """#include <stdio.h>
int main(void) {
    int *indices = (int *)%s;
    float *output = (float *)%s;
    float on_off[2] = {1.0f, 0.0f};
    int shape[2] = {3, 3}, values[9] = {0, 1, 2, 3, -1, 4, 2, 0, 3};
    long long params[5] = {1, 4, 0, 2, (long long)shape};
    for (int i = 0; i < 9; i++) indices[i] = values[i];
    %s;
    for (int i = 0; i < 37; i++) printf("%%g ", output[i]);
}"""


@pytest.mark.parametrize(
    ("indices", "output", "name", "mask"),
    [(0xA0000000, 0xB0000000, "fp_one_hot_s", [0xFF]), (0x10000000, 0x10001000, "fp_one_hot_p", [])],
)
def test_the_vendors_examples_give_pythons_output_and_report(cc, indices, output, name, mask):
    call = f"{name}(on_off, indices, output, params{''.join(f', {m}' for m in mask)})"
    done = cc(EXAMPLE % (hex(indices), hex(output), call))
    assert done.returncode == 0, done.stderr
    assert [float(word) for word in done.stdout.split()] == [*HOT.flat, 0]
    assert done.stderr.startswith(f"{name}:\none_hot fp32 on MT7004")
    assert ("clipped to 0xf" in done.stderr) == bool(mask)

    device = emu.Device("MT7004")
    device.write(indices, INDICES)
    run = getattr(cabi, name)(device, [1, 0], indices, output, [1, 4, 0, 2, (3, 3)], *mask)
    assert done.reports == [run.report.to_dict()]


BOTH_OPERATORS = """#include <stdio.h>
#define DUMP(p, n) for (unsigned i = 0; i < (n); i++) printf("%02x", ((unsigned char *)(p))[i]); puts("")
#define BOTH(T, one_hot, nonzero, base, ...) { \\
    int *indices = (int *)base, *found = (int *)(base + 0x2000L), count = 0; \\
    T *hot = (T *)(base + 0x1000L), on_off[] = {ON_OFF}; \\
    int shape[] = {3, 3}, values[] = {0, 1, 2, 3, -1, 4, 2, 0, 3}, wide[] = {3, 4, 3}, strides[] = {12, 3, 1}; \\
    long long params[] = {1, 4, 0, 2, (long long)shape}; \\
    for (int i = 0; i < 9; i++) indices[i] = values[i]; \\
    one_hot(on_off, indices, hot, params, ##__VA_ARGS__); \\
    nonzero(hot, found, &count, strides, wide, 3, 36, ##__VA_ARGS__); \\
    DUMP(hot, 18 * sizeof on_off); DUMP(found, 12u * count); }
int main(void) { CALLS }"""


@pytest.mark.parametrize(
    ("chip", "row"),
    [(chip, row) for chip in shipped_chips() for row in dtypes.TABLE if row.name in chip.dtypes],
    ids=lambda value: value.name,
)
def test_every_function_on_each_chip_that_has_its_dtype(cc, chip, row):
    prefix = row.c_prefix
    on, literals = {"i": (-7, "-7, 0"), "f": (1.5, "1.5, -0.0"), "c": (2.5j, "0, 2.5, -0.0, 0")}[row.numpy.kind]
    calls = "".join(
        f"BOTH({C_TYPES[prefix]}, {prefix}_one_hot_{form}, {prefix}_nonzero_{form}, {chip[base]:#x}{mask})"
        for form, base, mask in (("s", "ddr.address", ", 0xd"), ("p", "l2.address", ""))
    )
    done = cc(BOTH_OPERATORS, f"-DCALLS={calls}", "-D", f"ON_OFF={literals}", chip=chip.name)
    assert done.returncode == 0, done.stderr
    expected = np.where(HOT, on, -0.0).astype(row.numpy), np.argwhere(HOT).astype(np.int32)
    assert done.stdout.split() == [array.tobytes().hex() for array in expected] * 2
    assert [(r["op"], r["dtype"], r["memory"], r["core_mask"]) for r in done.reports] == [
        (op, row.name, *form) for form in (("shared", 0xD), ("private", 1)) for op in ("one_hot", "where")
    ]


SCENE = """#include <stdio.h>
#include <stdlib.h>
int *in = (int *)0xA0000000, shape[] = {3, 3}, strides[] = {3, 1}, count, on_host[64];
const int constant = 0;
float *out = (float *)0xB0000000, *data = (float *)0xA0001000, on_off[] = {5, 6};
long long params[5] = {1, 4, 0, 2};
void show(void) { printf("%%g %%d %%d %%d", *out, *in, count, *(int *)0xFFFFFFF0); }
#define ONE_HOT fp_one_hot_s(on_off, in, out, params, 1)
#define NONZERO(output, count, rank, length) fp_nonzero_s(data, (int *)(output), count, strides, shape, rank, length, 1)
int main(void) {
    params[4] = (long long)shape;
    for (int i = 0; i < 9; i++) data[i] = 1;
    atexit(show);
    %s;
    printf("went on ");
}"""


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("dp_one_hot_s((double *)on_off, in, (double *)out, params, 1)", "dp_one_hot_s: MT7004 does not support fp64"),
        ("fp_one_hot_s(on_off, (int *)0x10000000, out, params, 1)", "fp_one_hot_s: indices at 0x10000000 is in L2"),
        ("fp_one_hot_p(on_off, (int *)0x10000000, out, params)", "fp_one_hot_p: output at 0xb0000000 is in DDR"),
        ("fp_one_hot_s(on_off, on_host, out, params, 1)", "indices at 0x|host memory|Put it in DDR (0x80000000"),
        ("fp_one_hot_p(on_off, on_host, out, params)", "indices at 0x|host memory|Put it in L2 (0x10000000"),
        ("fp_one_hot_s(on_off, in, (float *)0xFFFFFFF0, params, 1)", "output at 0xfffffff0 runs off the end of DDR"),
        ("fp_one_hot_s(on_off, in, (float *)in - 1, params, 1)", "output at 0x9ffffffc|overlaps indices at 0xa0000000"),
        ("fp_one_hot_s(out + 35, in, out, params, 1)", "output at 0xb0000000|overlaps on_off at 0xb000008c"),
        ("fp_one_hot_s(on_off, (int *)0xA0000002, out, params, 1)", "indices at 0xa0000002 is misaligned"),
        ("fp_one_hot_s(on_off, in, out, (long long *)8, 1)", "params at 0x8 cannot be read"),
        ("fp_one_hot_s(NULL, in, out, params, 1)", "on_off at 0x0 cannot be read"),
        ("fp_one_hot_s(on_off, in, out, params, 0xf0)", "core_mask|0xf0 selects no core"),
        ("fp_one_hot_s(on_off, in, out, params, -1)", "core_mask|-1 is negative"),
        ("params[4] = -4; ONE_HOT", "shape (params[4]) at 0xfffffffffffffffc cannot be read|through int"),
        ("params[0] = 3; ONE_HOT", "params at 0x|axis|is 3. Use -3 to 2"),
        ("params[1] = -1; ONE_HOT", "params at 0x|depth (params[1]) is -1"),
        ("params[2] = 2; ONE_HOT", "support_neg_index (params[2]) is 2"),
        ("params[3] = 1LL << 40; ONE_HOT", "rank (params[3]) is 1099511627776"),
        ("shape[1] = -3; ONE_HOT", "shape (params[4]) at 0x|is (3, -3)"),
        ("NONZERO(out, &count, -1, 9)", "fp_nonzero_s: input_rank is -1"),
        ("NONZERO(out, &count, 2, 8)", "length is 8|9 elements"),
        ("strides[0] = 12; NONZERO(out, &count, 2, 9)", "dim_strides at 0x|is [12, 1]|[3, 1]"),
        ("NONZERO(0xFFFFFFF0, &count, 2, 9)", "output at 0xfffffff0 runs off|72 bytes"),
        ("NONZERO(data + 8, &count, 2, 9)", "output at 0xa0001020|overlaps input at 0xa0001000"),
        ("NONZERO(out, (int *)out + 17, 2, 9)", "output at 0xb0000000|overlaps non_zero_num at 0xb0000044"),
        ("NONZERO(out, shape + 1, 2, 9)", "non_zero_num at 0x|overlaps shape at 0x"),
        ("NONZERO(out, (int *)&constant, 2, 9)", "non_zero_num at 0x|is read-only"),
    ],
)
def test_a_refused_call_stops_the_program_and_writes_nothing(cc, code, words):
    done = cc(SCENE % code)
    assert (done.returncode, done.stdout, done.reports) == (2, "0 0 0 0", [])
    assert all(part in done.stderr for part in words.split("|")), done.stderr


def test_the_refused_calls_twins_pass_and_a_stale_count_is_a_warning(cc):
    done = cc(SCENE % "ONE_HOT; NONZERO(0xFFFFFFB8, &count, 2, 9); NONZERO(data + 9, &count, 2, 9)", "--quiet")
    assert (done.returncode, done.stdout) == (0, "went on 5 0 9 2")
    assert [len(report["warnings"]) for report in done.reports] == [0, 0, 1]
    assert done.stderr.startswith("warning: fp_nonzero_s: non_zero_num at 0x")
    assert "was 9, not 0" in done.stderr


def test_a_refusal_keeps_the_reports_before_it(cc):
    done = cc(SCENE % "ONE_HOT; params[0] = 9; ONE_HOT")
    assert (done.returncode, len(done.reports)) == (2, 1)


def test_local_and_global_l2_are_the_same_bytes_and_smc_serves_the_shared_form(cc):
    source = """#include <stdio.h>
    int main(void) {
        float on_off[] = {5, 6};
        long long params[] = {0, 2, 0, 0, 0};
        *(int *)0x00800000 = 1;
        fp_one_hot_p(on_off, (int *)0x10800000, (float *)0x00800100, params);
        fp_one_hot_p(on_off, (int *)0x13800000, (float *)0x13800100, params);
        fp_one_hot_s(on_off, (int *)0x0C000000, (float *)0x0C000100, params, 0xff);
        printf("%g %g %g", *(float *)0x10800100, *(float *)0x13800100, *(float *)0x0C000100);
    }"""
    done = cc(source, chip="FT78NE")
    assert done.stdout == "6 5 5", done.stderr
    assert [(report["core_mask"], report["ddr_write_bytes"]) for report in done.reports] == [(1, 0), (8, 0), (0xFF, 0)]


def test_threads_and_forked_processes_may_call_at_once(cc):
    source = """#include <pthread.h>
    #include <stdio.h>
    #include <sys/wait.h>
    #include <unistd.h>
    void *work(void *number) {
        long n = (long)number;
        int *index = (int *)0xA0000000 + n, on_off[] = {n + 1, 0};
        long long params[] = {0, 1, 0, 0, 0};
        for (int i = 0; i < 5; i++) i32_one_hot_s(on_off, index, (int *)0xB0000000 + n, params, 1);
        return NULL;
    }
    int main(void) {
        pthread_t threads[3];
        long first = fork() ? 0 : 3;
        for (long i = 0; i < 3; i++) pthread_create(&threads[i], NULL, work, (void *)(first + i));
        for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
        if (first) return 0;
        wait(NULL);
        for (int i = 0; i < 6; i++) printf("%d", ((int *)0xB0000000)[i]);
    }"""
    done = cc(source, "--quiet")
    assert (done.stdout, len(done.reports)) == ("123456", 30)


def test_trace_shows_the_timeline_of_each_call(cc, capfd):
    plain, traced = (cc(SCENE % "ONE_HOT", *flags).stderr for flags in ([], ["--trace"]))
    assert traced.startswith(plain)
    device = emu.Device("MT7004")
    run = cabi.fp_one_hot_s(device, [5, 6], 0xA0000000, 0xB0000000, [1, 4, 0, 2, (3, 3)], 1)
    console(stderr=True).print(run.trace, "")
    assert traced.removeprefix(plain) == capfd.readouterr().err != ""
