"""C as the vendor's users write it."""

import re

import numpy as np
import pytest

import emu


def ints(count):
    return np.zeros(count, np.int32)


def test_cores_know_their_places_and_reach_each_others_l2(dev, c):
    library = c("""
        static void meet(int mask) { C6678E_SyncN(GetCoreNum(mask), GetLogicCoreId(mask, get_core_id())); }
        void ring(int *y, int mask) {
            int rank = GetLogicCoreId(mask, DNUM), next = DNUM, *local = (int *)0x00810000;
            do next = (next + 1) % 8; while (GetLogicCoreId(mask, next) < 0);
            *local = DNUM;
            for (int round = 0; round < 2; round++) {
                meet(mask);
                int seen = *(int *)(L2GADDBASE + next * L2GADDOFFSET);
                meet(mask);
                *local = seen;
            }
            y += 3 * rank;
            y[0] = *(int *)get_l2_addr(DNUM), y[1] = get_l2_addr(DNUM), y[2] = l2_space_size;
        }""")
    runs = [dev.launch(library.ring, y := ints(9), 0x92, core_mask=0x92, check=check) for check in (False, True)]
    assert y.reshape(3, 3).T.tolist() == [[7, 1, 4], [0x11810000, 0x14810000, 0x17810000], [0xF0000] * 3]
    assert runs[0].report.cycles == runs[1].report.cycles > 4 * dev.chip["sync.barrier_cycles"]


def test_the_mt7004_has_the_same_names_at_its_own_addresses(mt, c):
    library = c("""
        void where(unsigned *y, int mask) {
            unsigned *l2 = (unsigned *)get_l2_addr(DNUM);
            *l2 = (unsigned)l2 + DNUM;
            C6678E_SyncN(GetCoreNum(mask), DNUM);
            dma_trans(l2, y + DNUM, 4);
        }""")
    mt.launch(library.where, y := ints(4), 0xFF, core_mask=0xFF, check=True)
    assert y.tolist() == [0x10008000 + core for core in range(4)]


@pytest.mark.parametrize("check", [False, True])
def test_addresses_pass_through_parameter_arrays_and_32_bits(c, check):
    library = c("""
        typedef struct { int count; float scale; } Parameter;
        void scale(float *y, unsigned long long *param, int signed_address) {
            float *x = (float *)(uint32_t)param[0], *again = (float *)signed_address;
            Parameter *p = (Parameter *)param[1];
            float *tile = (float *)(L2GADDBASE + 0xe1000), *to = (float *)((Uint32)y + 4), own[2] = {5, 6};
            dma_trans((void *)(int)x, tile, p->count * sizeof(float));
            for (int i = 0; i < p->count; i++) to[i] = tile[i] * p->scale;
            y[0] = again[1] + (again == x) + ((float *)(uint32_t)own)[p->count & 1];
        }""")
    dev, y = emu.Device(), np.zeros(4, np.float32)
    dev.write(0xA0000000, [1, 2, 3], "fp32")
    dev.write(0x0C000100, np.array([3, np.float32(1.5).view(np.int32)], np.int32))
    param = np.array([0xA0000000, 0x0C000100], np.uint64)
    dev.launch(library.scale, y, param, 0xA0000000, core_mask=1, check=check)
    assert y.tolist() == [9, 1.5, 3, 4.5]


def test_numbers_are_converted_as_the_prototype_says(dev, c):
    library = c("""
        void take(double *y, int8_t a, unsigned short b, bool on, float f, double d, long long big, int *none) {
            y[0] = a, y[1] = b, y[2] = on, y[3] = f, y[4] = d, y[5] = big, y[6] = !none;
        }""")
    good = [y := np.zeros(7), -3, np.uint16(65535), True, 0.1, 2, -(2**40), None]
    dev.launch(library.take, *good, core_mask=1)
    assert y.tolist() == [-3, 65535, 1, np.float32(0.1), 2, -(2**40), 1]
    for place, value, words in [
        (1, 300, "too narrow"),
        (4, y, "is a number"),
        (0, 1.5, "pointer"),
        (0, y[::2], "copy"),
    ]:
        with pytest.raises(emu.EmuError, match=words):
            dev.launch(library.take, *good[:place], value, *good[place + 1 :])
    with pytest.raises(emu.EmuError, match=r"takes \(y, a, b, on, f, d, big, none\), but got 1"):
        dev.launch(library.take, y)
    with pytest.raises(AttributeError, match="They have: take"):
        _ = library.give


def test_an_array_of_another_type_gets_a_warning(dev, c):
    library = c("typedef float real; void k(const real *restrict x, Uint32 n[], double (*z)[2], void *any) {}")

    def warnings(*dtypes):
        return dev.launch(library.k, *(np.zeros(2, each) for each in dtypes), core_mask=1).report.warnings

    assert warnings("f4", "i4", "c16", "f8") == warnings("c8", "u1", "f8", "i2") == []
    x, n, z = warnings("f8", "f4", "i8", "f8")
    assert "x points to float, and gets an array of float64. Convert it to float32" in x
    assert "n points to unsigned int" in n
    assert "z points to double" in z


def test_a_structured_array_is_a_struct(dev, c):
    library = c("struct P { char on; double by; int n; }; void k(struct P *p) { p->n = p->on * p->by; }")
    record = np.array((3, 2.5, 0), np.dtype([("on", "i1"), ("by", "f8"), ("n", "i4")], align=True))
    dev.launch(library.k, record, core_mask=1)
    assert record["n"] == 7


PLAIN_C = r"""
    #include <complex.h>
    #include <float.h>
    #include <limits.h>
    typedef struct { short tag; double weight; int cells[5]; unsigned low : 3, high : 5; } Record;
    typedef struct { float re, im; } Pair;
    static const char *const names[] = {"zero", "one", "three"};
    static int primes[] = {2, 3, 5, 7}, *second = &primes[1];
    int calls;
    static int add(int a, int b) { return calls++, a + b; }
    static int times(int a, int b) { return calls++, a * b; }
    static int (*const table[])(int, int) = {add, times};
    static int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
    static __attribute__((noinline)) Record bumped(Record r, int n) { r.cells[n] += 9, r.high = 33; return r; }
    static __attribute__((noinline)) Pair turned(Pair p) { return (Pair){-p.im, p.re}; }
    inline int counter(void) { static int count = 10; return count++; }
    float (*functions[])(float) = {sqrtf, expf};
    static int days(int month) {
        switch (month) { case 2: return 28; case 4: case 6: case 9: case 11: return 30; case 1: case 3: return 31; }
        return -1;
    }
    void plain(int *y, int n) {
        Record r = {1, 2.5, {1, 2, 3, 4, 5}}, s = bumped(r, n);
        int line[n + 2], *heap = calloc(n, sizeof(int)), exponent;
        double whole;
        *y++ = table[n & 1](n, 5) + table[~n & 1](n, 5) + calls;
        *y++ = fibonacci(5 * n);
        *y++ = 100 * s.cells[n] + 10 * r.cells[n] + s.high;
        *y++ = turned((Pair){1, n}).re;
        counter(), *y++ = counter();
        *y++ = days(n - 1) + days(n) + days(3 * n) + days(20 * n);
        *y++ = strlen(names[n - 1]) + second[n - 1];
        memset(line, 0, sizeof line), memcpy(line + 1, primes, n * sizeof(int)), memmove(line, line + 1, n * 4);
        *y++ = 1000 * line[0] + 100 * line[1] + 10 * line[2] + line[3];
        heap[n - 1] = 4, *y++ = heap[0] + heap[n - 1], free(heap);
        *y++ = (INT_MIN + 3 - n) / (2 - n);
        *y++ = lroundf(100 * (sqrtf(n + 1) + powf(n, 1.5f) + fmodf(7, n) + tanhf(n) + sin(n) * cos(n)));
        *y++ = 100 * frexpf(n, &exponent) + 10 * modf(n + 0.5, &whole), *y++ = exponent + whole;
        float complex z = (n + 4 * I) * conjf(n + I) / (n - 2);
        *y++ = 100 * crealf(z) + cimagf(z) + cabsf(n + 4 * I);
        *y++ = functions[n & 1](n) + atoi(" 329");
        if (n == 3) goto out;
        *y = -1;
    out:
        printf("%d %5.2f %s %#x %lld %c%%\n", -n, FLT_EPSILON + n, names[n - 2], 255, 1LL << 40, 'a' + n);
    }"""


@pytest.mark.slow
@pytest.mark.parametrize("check", [False, True])
def test_plain_c(dev, c, capsys, check):
    y = ints(16)
    run = dev.launch(c(PLAIN_C).plain, y, 3, core_mask=1, check=check)
    assert y.tolist() == [25, 610, 1341, -3, 11, 88, 12, 2355, 4, -(2**31), 905, 80, 5, 1314, 349, 0]
    assert capsys.readouterr().out == "-3  3.00 one 0xff 1099511627776 d%\n"
    assert run.report.warnings == []
    assert run.report.operations["fp32_exp"] == 1


def test_a_programs_own_names_come_before_the_librarys(dev, c):
    library = c("int index = 1; float expf(float x) { return x + index; } void k(int *y, int n) { *y = expf(n); }")
    dev.launch(library.k, y := ints(1), 3, core_mask=1)
    assert y[0] == 4


def test_each_core_keeps_its_own_globals_through_a_job(dev, c):
    library = c("int total = 100; void add(int n) { total += n * DNUM; } void tell(int *y) { y[DNUM] = total; }")
    with dev.job(0x7) as job:
        job.phase(library.add, 2)
        job.phase(library.add, 3)
        job.phase(library.tell, y := ints(3))
    assert y.tolist() == [100, 105, 110]
    dev.launch(library.tell, y, core_mask=0x7)
    assert y.tolist() == [100] * 3


def test_the_four_shapes_of_edmamgr(dev, c):
    library = c("""
        void shapes(int *x, int *y) {
            EdmaMgr_Handle h = EdmaMgr_alloc(1);
            int *l2 = (int *)get_l2_addr(DNUM);
            EdmaMgr_copy2D1D(h, x + 1, l2, 8, 3, 16), EdmaMgr_wait(h);
            EdmaMgr_copy1D2D(h, l2, y, 8, 3, 16), EdmaMgr_wait(h);
            EdmaMgr_copy2D2D(h, x, y + 2, 4, 3, 16), EdmaMgr_wait(h);
            EdmaMgr_copy2D2DSep(h, x + 11, y + 3, 4, 3, -4, 16), EdmaMgr_wait(h);
            EdmaMgr_free(h);
        }""")
    run = dev.launch(library.shapes, np.arange(12, dtype=np.int32), y := ints(12), core_mask=1, check=True)
    assert y.reshape(3, 4).tolist() == [[1, 2, 0, 11], [5, 6, 4, 10], [9, 10, 8, 9]]
    assert (run.report.ddr_read_bytes, run.report.ddr_write_bytes) == (48, 48)


def test_hints_are_accepted_and_what_is_not_modelled_is_said(dev, c):
    library = c("""
        #pragma DATA_SECTION(buffer, ".shared")
        #pragma DATA_ALIGN(buffer, 128)
        Int32 buffer[32768];
        void timed(Uint32 *restrict y, int n) {
            TSCL = 0;
            unsigned long long start = _itoll(TSCH, TSCL);
            _nassert(n % 2 == 0);
            #pragma MUST_ITERATE(2, , 2)
            #pragma UNROLL(2)
            for (int i = 0; i < n; i++) buffer[i] = i;
            CACHE_wbInvL1d(buffer, 4 * n, CACHE_WAIT), _mfence();
            y[0] = buffer[n - 1], y[1] = _itoll(TSCH, TSCL) > start;
        }""")
    run = dev.launch(library.timed, y := ints(2), 8, core_mask=1)
    assert y.tolist() == [7, 1]
    for words in ("section is not modelled", "L2 keeps"):
        assert any(words in warning for warning in run.report.warnings)


def test_several_sources_with_crlf_and_gbk_comments(dev, tmp_path):
    (folder := tmp_path / "头 文件").mkdir()
    (folder / "sizes.h").write_bytes("/* 步长 */\r\n#define STEP \\\r\n 3\r\nextern int base;\r\n".encode("gbk"))
    first = '#include "sizes.h"\n// 算子\nint part(int);\nstatic int own(void) { return 1; }\n'
    first += "void k(int *y, int n) { *y = own() + part(n) + base + EXTRA; }\n"
    second = "#include <sizes.h>\nint base = 100;\nstatic int own(void) { return 20; }\n"
    second += "int part(int n) {\n  return own() + STEP / n; // 除以零\n}"
    for name, text in (("a.c", first), ("b.c", second)):
        (folder / name).write_bytes(text.replace("\n", "\r\n").encode("gbk"))
    library = emu.compile_c([folder / "a.c", folder / "b.c"], include=[folder], define={"EXTRA": 1000})
    dev.launch(library.k, y := ints(1), 1, core_mask=1)
    assert y[0] == 1124
    with pytest.raises(emu.KernelFault, match=re.escape("b.c:5: return own() + STEP / n; // 除以零")):
        dev.launch(library.k, y, 0, core_mask=1)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("void k(int *y) { y[0] = 1 }", "kernel.c:1:26: error: expected ';'"),
        ('void k(void) { __asm__(" NOP 5"); }', "Assembly is not supported"),
        ('void k(void) { asm(" NOP 5"); }', "Assembly is not supported"),
        ("typedef int v __attribute__((vector_size(16))); void k(v *y) { *y += *y; }", "Vector types"),
        ("void k(float *y) { float4 quad; }", "no vector types"),
        ("extern volatile unsigned CSR; void k(void) { CSR = 1; }", "CSR is defined nowhere"),
        ("int system(char *); void k(char *y) { system(y); }", "system is defined nowhere"),
        ("void k(int *y) { __sync_fetch_and_add(y, 1); }", "Atomics"),
    ],
)
def test_refusals(c, source, words):
    with pytest.raises(emu.EmuError, match=re.escape(words)):
        c(source)


LOOPS = {
    "for (int i = 0; i < n; i++) b[i] = a[i] + i;": lambda a, n: {i: a[i] + i for i in range(n)},
    "for (int i = n; i >= 0; i -= 3) b[i] = a[n - i];": lambda a, n: {i: a[n - i] for i in range(n, -1, -3)},
    "for (int *p = b; p <= b + n; p += 2) *p = *a++ * 2;": lambda a, n: {2 * i: 2 * a[i] for i in range(n // 2 + 1)},
    "for (int i = 0; i < n; i++) b[(uint8_t)(i + 250)] = i;": lambda a, n: {(i + 250) % 256: i for i in range(n)},
    "for (int i = 0; i < 1 << 29 && a[i] != n; i++) b[i] = 7;": lambda a, n: dict.fromkeys(range(a.index(n)), 7),
    "for (int i = 0; i < n; i++) if (a[i] & 1) b[a[i]] = i;": lambda a, n: {a[i]: i for i in range(n) if a[i] & 1},
}


@pytest.mark.slow
def test_loops_whose_checks_are_hoisted_do_what_they_say(dev, c):
    cases = "".join(f"case {place}: {loop} break;\n" for place, loop in enumerate(LOOPS))
    library = c(f"""
        void loops(int *x, int *y, int which, int n) {{
            int *a = (int *)get_l2_addr(0), *b = a + 256;
            dma_trans(x, a, 1024), dma_trans(y, b, 1024);
            switch (which) {{ {cases} }}
            dma_trans(b, y, 1024);
        }}""")
    x = np.random.default_rng(0).permutation(256).astype(np.int32)
    for which, expected in enumerate(LOOPS.values()):
        for n in (0, 1, 7, 100):
            dev.launch(library.loops, x, y := ints(256), which, n, core_mask=1)
            assert y.tolist() == [expected(x.tolist(), n).get(i, 0) for i in range(256)], (which, n)
