"""What the checker knows of C's objects and values. Each case is its own mended twin when `bad` is 0."""

import numpy as np
import pytest

import emu

OVERRUN, UNSET = "out-of-bounds", None
CASES = [
    (OVERRUN, "block of 64", "int *p = malloc(64), *q = malloc(64); q[0] = 5; F(16 + bad) p[i] = i; y[0] = q[0];"),
    (OVERRUN, "at byte -4 runs off a block", "int *p = calloc(4, 4); y[0] = p[-bad];"),
    (OVERRUN, "runs off a block of 64", "int *p = malloc(64); dma_trans(x, p, 64 + 4 * bad);"),
    (OVERRUN, "after its block was freed", "int *p = calloc(1, 4); if (bad) free(p); y[1] = !malloc(4); y[0] = *p;"),
    (OVERRUN, "variable of 64 bytes", "int t[16], u[16]; fill(u, 16); fill(t, 16 + bad); y[0] = u[bad] + t[bad];"),
    (OVERRUN, "variable of 32 bytes", "fill(table, 8 + bad);"),
    (OVERRUN, "in no variable or block", "int *p = local(); y[0] = bad ? *p : 0;"),
    (OVERRUN, "outside the mask", "*(int *)get_l2_addr(bad ? 0 : DNUM) = 1;"),
    (OVERRUN, "counts of 16 bits", "H EdmaMgr_copy2D2D(h, DDR, L2, 1, 65535 + bad, 2); EdmaMgr_wait(h);"),
    ("missing-wait", "still busy", "H EdmaMgr_copy1D1D(h, x, L2, 4); if (!bad) EdmaMgr_wait(h); "
     "EdmaMgr_copy1D1D(h, x, L2 + 1, 4); EdmaMgr_wait(h);"),
    ("misaligned", "multiple of 4", "y[0] = *(int *)((char *)x + 4 + 2 * bad);"),
    ("undefined", "float that does not fit", "y[0] = (short)(x[1] * 32767.5f + bad);"),
    ("undefined", "float that does not fit", "y[0] = (unsigned)(x[1] * -0.5f - bad);"),
    ("undefined", "shift's count", "y[0] = x[1] << (31 + bad);"),
    ("undefined", "shift's count", "int n = x[40]; y[0] = n < 32 + 9 * bad ? x[1] << n : 0;"),
    (UNSET, "", "int *p = malloc(64); p[0] = 1; y[0] = p[bad];"),
    (UNSET, "", "int t[32]; fill(t, 32 - bad); F(32) y[0] += t[i];"),
    (UNSET, "a variable is used", "int sum; if (!bad) sum = 0; F(x[9]) sum += x[i]; y[0] = sum;"),
    (UNSET, "a variable is used", "struct Padded s; set(&s, !bad); if (s.v > 3) y[x[1]] = s.c;"),
    (UNSET, "in SMC is read", "int *smc = (int *)0x0C000040; smc[0] = 0; y[0] = smc[bad];"),
    (UNSET, "", "int *p = malloc(64), *q = malloc(64); p[0] = 1; memcpy(q, p, 16 * x[4]); y[0] = q[bad] + 1;"),
    (UNSET, "", "struct Padded *p = (void *)L2, *q = p + 9; F(8) p[i].c = p[i].v = 2; F(8) q[i] = p[i]; "
     "dma_trans(q, y, 64 + 8 * bad);"),
]  # fmt: skip
HEAD = """#define F(n) for (int i = 0; i < (n); i++)
#define H EdmaMgr_Handle h = EdmaMgr_alloc(1);
#define L2 ((int *)get_l2_addr(DNUM))
#define DDR ((int *)0x80000000)
struct Padded { char c; int v; };
int table[8], *kept;
static __attribute__((noinline)) void fill(int *p, int n) { F(n) p[i] = i; }
static __attribute__((noinline)) int *local(void) { int t[4]; fill(kept = t, 4); return kept; }
static void set(struct Padded *s, int all) { s->c = 1; if (all) s->v = 4; }
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    kernels = "".join(f"void k{n}(int *x, int *y, int bad) {{ {case[2]} }}\n" for n, case in enumerate(CASES))
    path = tmp_path_factory.mktemp("c") / "objects.c"
    path.write_text(f'#include "78NE/utils.h"\n#line 1\n{HEAD}{kernels}')
    return emu.compile_c(path)


@pytest.mark.parametrize("number", range(len(CASES)))
def test_the_checker_names_it(library, number):
    def launch(bad):
        x, y = np.arange(64, dtype=np.int32), np.zeros(64, np.int32)
        return emu.Device().launch(library[f"k{number}"], x, y, bad, core_mask=0b10, check=True).report.warnings

    kind, words, text = CASES[number]
    line = 7 if "fill(t, 16 + bad)" in text or "table" in text else HEAD.count("\n") + 1 + number
    if "set(&s" in text:
        line = 9  # The optimiser merges the kernel's test of s.v with the helper's own test.
    assert launch(0) == []
    if kind is UNSET:
        (warning,) = launch(1)
        assert all(part in warning for part in (words, "uninitialised", f"objects.c:{line})"))
    else:
        with pytest.raises(emu.KernelFault, match=words) as raised:
            launch(1)
        assert (raised.value.kind, raised.value.line) == (kind, line)


def test_the_smc_has_what_the_host_or_an_earlier_run_left(c):
    dev, library = emu.Device(), c("int get(int *p) { return *p; } void put(int *p) { *p = 7; }")
    dev.write(0x0C000000, [0], "int32")
    dev.launch(library.put, 0x0C001000, core_mask=1)
    runs = [dev.launch(library.get, 0x0C000000 + at, core_mask=1, check=True) for at in (0, 0x1000, 0x2000)]
    assert [(run.returned, len(run.report.warnings)) for run in runs] == [({0: 0}, 0), ({0: 7}, 0), ({0: 0}, 1)]


@emu.kernel
def fill_l2(core, y, value):
    tile = core.alloc(4, np.int32)
    if value:
        core.fill(tile, value)
    else:
        core.wait(core.store(y, 4 * core.rank, tile))


@pytest.mark.parametrize("check", [False, True])
def test_python_and_c_phases_share_one_l2(c, check):
    library, y = c("void k(void) { ((int *)get_l2_addr(DNUM))[1] += DNUM; }"), np.zeros(8, np.int32)
    with emu.Device().job(0b110, check=check) as job:
        job.phase(fill_l2, y, 3)
        job.phase(library.k)
        job.phase(fill_l2, y, 0)
    assert (y.tolist(), job.report.warnings) == ([3, 4, 3, 3, 3, 5, 3, 3], [])


def test_a_c_store_counts_as_written_whatever_its_value(dev, c):
    library = c("void k(signed char *y, int n) { for (int i = 0; i < n; i++) y[i] = -91; }")
    for count, expected in ((64, 0), (63, 1)):
        with dev.job(1, check=True) as job:
            job.phase(library.k, job.output(64, "int8"), count)
        assert len(job.report.warnings) == expected


def test_a_function_returns_its_number_and_its_work_is_counted(dev, c):
    library = c("""
        float dot(const float *a, int n) { float s = 0; for (int i = 0; i < n; i++) s += a[i] * a[i]; return s + DNUM; }
        unsigned most(void) { return ~0u; }
        signed char least(void) { return -128; }
        int *pointer(int *p) { return p; }""")
    run = dev.launch(library.dot, np.full(1000, 0.5, np.float32), 1000, core_mask=0b101)
    assert (run.returned, run.report.operations["fp32_multiply"]) == ({0: 250.0, 2: 252.0}, 2000)
    assert [dev.launch(library[name], core_mask=1).returned for name in ("most", "least")] == [
        {0: 2**32 - 1},
        {0: -128},
    ]
    assert dev.launch(library.pointer, None, core_mask=1).returned == {}
    with pytest.raises(emu.KernelFault, match=r"a\[1000:1001\]"):
        dev.launch(library.dot, np.ones(1000, np.float32), 1001, core_mask=1, check=True)


def test_an_address_survives_arithmetic_in_an_int(dev, c):
    library = c("int k(int *x) { int address = (int)x; return *(int *)(address + 2 * sizeof(int)); }")
    assert dev.launch(library.k, np.arange(3, dtype=np.int32), core_mask=1).returned == {0: 2}
