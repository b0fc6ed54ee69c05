"""The bugs that caches cause. Each case is its own mended twin when `bad` is 0. Cores 0 and 1 run each step in turn."""

import pytest

import emu

CASES = {
    "a stale line": (
        "Call CACHE_invL2", 3, 2,
        ["ON(1) l2[0] = y[0];", "ON(0) y[0] = 5, WB(y, 4);", "ON(1) { if (!bad) INV(y, 4); l2[0] = y[0]; }"],
    ),
    "stale in L2 alone": (
        "Call CACHE_invL2", 3, 2,
        ["ON(1) l2[0] = y[0];", "ON(0) y[0] = 5, WB(y, 4);",
         "ON(1) { if (bad) CACHE_invL1d((void *)y, 4, CACHE_WAIT); else INV(y, 4); l2[0] = y[0]; }"],
    ),
    "stale after a DMA": (
        "a DMA of core 0 has written it", 3, 2,
        ["ON(0) l2[0] = y[0];", "ON(0) dma_trans(l2, (void *)y, 4);", "ON(0) { if (!bad) INV(y, 4); l2[0] = y[0]; }"],
    ),
    "not written back": (
        "Call CACHE_wbL2", 2, 1, ["ON(0) { y[1] = 5; if (!bad) WB(y + 1, 4); }", "ON(1) l2[0] = y[1];"],
    ),
    "written back from L1D alone": (
        "Call CACHE_wbL2", 2, 1,
        ["ON(0) { y[1] += 5; CACHE_wbL1d((void *)y, 8, CACHE_WAIT); if (!bad) WB(y, 8); }", "ON(1) l2[0] = y[1];"],
    ),
    "a DMA from dirty data": (
        "is read by a DMA", 2, 1, ["ON(0) { y[1] = 5; if (!bad) WB(y, 8); }", "ON(0) dma_trans((void *)y, l2, 8);"],
    ),
    "two writers": ("the same line", 1, 1, ["y[DNUM * (bad ? 31 : 32)] = 1;"]),
    "two writers that write back": ("the same line", 1, 1, ["y[DNUM * (bad ? 1 : 32)] = 1, WB(y, 256);"]),
    "a writer with an old copy": (
        "stale bytes then overwrite", 3, 2,
        ["ON(1) l2[0] = y[0];", "ON(0) y[0] = 5, WB(y, 4);", "ON(1) { if (!bad) INV(y, 4); y[1] = 6, WB(y, 8); }"],
    ),
    "a neighbour dropped": ("also drops y[31:32]", 2, 1, ["ON(0) y[31] = 5;", "ON(0) INV(y + 32 * !bad, 64);"]),
    "an invalidate for a write-back": (
        "invalidate dropped", 2, 1, ["ON(0) { y[0] = 5; if (bad) INV(y, 128); else WB(y, 128); }", "ON(1) l2[0] = *y;"],
    ),
}  # fmt: skip
HEAD = """#define ON(core) if (DNUM == core)
#define WB(at, bytes) CACHE_wbL2((void *)(at), bytes, CACHE_WAIT)
#define INV(at, bytes) CACHE_invL2((void *)(at), bytes, CACHE_WAIT)
#define SYNC C6678E_SyncN(2, DNUM);
void k(volatile int *y, int which, int bad) { int *l2 = (int *)get_l2_addr(DNUM);
"""


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """Each case's steps start at its number times 10."""
    cases = "".join(
        f"\n#line {10 * number + 1}\n" + "".join(f"if (which == {number}) {{ {step} SYNC }}\n" for step in case[3])
        for number, case in enumerate(CASES.values())
    )
    (path := tmp_path_factory.mktemp("c") / "stale.c").write_text(f'#include "78NE/utils.h"\n{HEAD}{cases}}}')
    return emu.compile_c(path).k


@pytest.mark.parametrize("name", CASES)
def test_the_checker_names_both_lines_and_the_missing_call(kernel, name):
    def launch(bad, check=True):
        dev, number = emu.Device(l2_cache_bytes=64 * 1024), list(CASES).index(name)
        y = dev.view(0x80000000, 64, "int32")
        return dev.launch(kernel, y, number, bad, core_mask=3, check=check).report

    words, line, other_line, _ = CASES[name]
    first = 10 * list(CASES).index(name)
    assert launch(0).warnings == []
    assert launch(0).cycles == launch(0, check=False).cycles
    with pytest.raises(emu.KernelFault) as raised:
        launch(1)
    assert (raised.value.kind, raised.value.line) == ("stale-cache", first + line)
    assert all(part in str(raised.value) for part in (words, f"stale.c:{first + other_line}"))


@pytest.mark.parametrize("setter", [0, 1])
def test_in_the_smc_it_is_a_warning_until_caching_is_turned_on(c, setter):
    library = c("""void k(int setter, int bad) {
        volatile int *flag = (int *)0x0C000000;
        if (DNUM == setter) *flag = 1;
        else if (bad) while (!*flag) {}
        else
            while (!*flag) CACHE_invL1d((void *)flag, 4, CACHE_WAIT);
    }""")

    def warnings(bad, **state):
        return emu.Device(**state).launch(library.k, setter, bad, core_mask=3, check=True).report.warnings

    assert warnings(0) == warnings(0, l2_cache_bytes=0) == []
    (warning,) = warnings(1)
    assert all(part in warning for part in ("if L1D caches the SMC", "CACHE_invL1d", "kernel.c:3", "kernel.c:4"))
    with pytest.raises(emu.KernelFault, match="stale-cache"):
        warnings(1, l2_cache_bytes=0)
