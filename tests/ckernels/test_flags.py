"""C cores that wait for each other by polling."""

import numpy as np
import pytest

import emu

WAYS = {
    "volatile": ("*flag = 1;", "while (!*flag) {}"),
    "a plain store": ("*(int *)flag = 1;", "while (!*flag) {}"),
    "a time-out": ("*flag = 1;", "for (int left = 1000; !*flag; left--) if (!left) return;"),
    "a function": ("*flag = 1;", "while (!is_set(flag)) {}"),
    "any of several": ("flag[2] = 1;", "for (int i = 0; !flag[i & 3]; i++) {}"),
    "a sum": ("for (int i = 0; i < n; i++) flag[i] = 1;",
              "do { s = 0; for (int i = 0; i < n; i++) s += flag[i]; } while (s < n);"),
    "the other's L2": ("*(volatile int *)(get_l2_addr(!DNUM) + 64) = 1;", "while (!((volatile int *)l2)[16]) {}"),
    "set by DMA": ("l2[0] = 1, dma_trans(l2, (void *)flag, 4);", "while (!*flag) {}"),
    "read by DMA": ("*flag = 1;", "do dma_trans((void *)flag, l2, 4); while (!l2[0]);"),
}  # fmt: skip
SOURCE = """
static __attribute__((noinline)) int is_set(volatile int *flag) { return *flag; }
void k(int *y, volatile int *flag, int setter, int n) {
    int *l2 = (int *)get_l2_addr(DNUM), s;
    l2[16] = 0;
    C6678E_SyncN(2, DNUM);
    if (DNUM == setter) {
        for (int i = 0; i < 10000 * n; i++) l2[32 + i] = i * i;
        dma_trans(l2 + 32 + 9, y, 4);
        %s
    } else {
        %s
        dma_trans(y, l2 + 1, 4), dma_trans(l2 + 1, y + 64, 4);
    }
}"""


@pytest.mark.parametrize(
    "way", [way if way == "volatile" else pytest.param(way, marks=pytest.mark.slow) for way in WAYS]
)
def test_a_polled_flag_is_a_signal_whichever_core_waits(c, way):
    kernel, cycles = c(SOURCE % WAYS[way]).k, []
    for setter, check in ((0, False), (1, False), (0, True), (1, True)):
        y, flags = np.zeros(65, np.int32), np.zeros(4, np.int32)
        report = emu.Device().launch(kernel, y, flags, setter, 3, core_mask=3, check=check).report
        assert (y[64], report.warnings) == (81, [])
        assert report.cores[1 - setter].barrier_cycles > report.cores[setter].compute_cycles - 1000 > 10000
        cycles.append(report.cycles)
    assert cycles[:2] == cycles[2:]
    assert cycles[0] == pytest.approx(cycles[1], rel=0.1)


def test_a_barrier_made_of_flags_orders_every_round(c):
    library = c("""
        void k(int *y, volatile int *arrived, int rounds, int skipped) {
            int passed = 0;
            for (int half = 0; half < 2 * rounds; half++) {
                if (half & 1) passed = y[(DNUM + 1) % 4];
                else y[DNUM] = passed + DNUM;
                arrived[DNUM] = half + 1;
                for (int other = 0; other < 4 && half != skipped; other++)
                    while (arrived[other] <= half) {}
            }
        }""")
    for check in (False, True):
        emu.Device().launch(
            library.k, y := np.zeros(4, np.int32), np.zeros(4, np.int32), 50, -1, core_mask=15, check=check
        )
        assert y.tolist() == [12 * 6 + core + (core + 1) % 4 for core in range(4)]
    with pytest.raises(emu.KernelFault, match="race"):
        emu.Device().launch(library.k, y, np.zeros(4, np.int32), 50, 20, core_mask=15, check=True)


def test_two_cores_that_wait_for_each_other_are_a_deadlock(dev, c):
    library = c("void k(volatile int *flags) {\nwhile (!flags[!DNUM]) {}\nflags[DNUM] = 1; }")
    with pytest.raises(emu.KernelFault) as raised:
        dev.launch(library.k, np.zeros(2, np.int32), core_mask=3)
    assert (raised.value.kind, raised.value.cores, raised.value.line) == ("deadlock", (0, 1), 2)


@pytest.mark.parametrize("loop", ["while (1) {}", "for (;;) y[1]++;", "while (n) dma_trans(y, y + 1, 4);"])
def test_a_loop_that_nothing_can_end(dev, c, loop):
    library = c(f"void k(int *y, int n) {{ if (!n) return;\n{loop} }}")
    with pytest.raises(emu.KernelFault, match="spins for ever") as raised:
        dev.launch(library.k, np.zeros(2, np.int32), 1, core_mask=1)
    assert (raised.value.kind, raised.value.line) == ("deadlock", 2)
    dev.launch(library.k, np.zeros(2, np.int32), 0, core_mask=1)
