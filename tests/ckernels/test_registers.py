"""The clock, the semaphores, and registers that are not modelled."""

import numpy as np
import pytest

import emu


def test_the_clock_gives_the_cores_cycles_so_far(c):
    library = c("""
        void k(unsigned *times, int *x, int n) {
            int *l2 = (int *)get_l2_addr(DNUM);
            unsigned start = TSCL;
            for (int i = 0; i < n << DNUM; i++) l2[i] = l2[i] * 3 + i;
            unsigned worked = TSCL;
            dma_trans(x, l2, 4 * n);
            unsigned moved = TSCL;
            C6678E_SyncN(2, DNUM);
            unsigned met = TSCL;
            times += 3 * DNUM, times[0] = worked - start, times[1] = moved - worked, times[2] = met;
        }""")
    dev, times = emu.Device(), np.zeros((2, 3), np.uint32)
    report = dev.launch(library.k, times, np.zeros(10000, np.int32), 10000, core_mask=3).report
    assert times[:, 0] == pytest.approx([core.compute_cycles for core in report.cores], rel=0.02)
    assert times[:, 1] == pytest.approx([630 + 40000 * 3 / 16] * 2, rel=0.02)
    assert times[:, 2] == pytest.approx([report.cycles] * 2, rel=0.01)
    assert report.warnings == []


def test_a_delay_loop_ends_after_its_time(dev, c):
    library = c("void k(unsigned cycles) { unsigned start = TSCL; while (TSCL - start < cycles) {} }")
    for cycles in (5_000, 3_000_000_000):
        run = dev.launch(library.k, cycles, core_mask=1)
        assert cycles < run.report.cycles < 1.005 * cycles + 500
        assert len(run.log.events) < 10_000


QUEUE = """
    #include <ti/csl/csl_semAux.h>
    void k(volatile int *next, int *done_by, int jobs, int lock) {
        int *l2 = (int *)get_l2_addr(DNUM);
        for (;;) {
            while (lock && !CSL_semAcquireDirect(3)) {}
            int job = (*next)++;
            if (lock == 1) CSL_semReleaseSemaphore(3);
            if (job >= jobs) return;
            for (int i = 0; i < 10000 * (DNUM + 1); i++) l2[i] = i;
            done_by[job] = DNUM;
        }
    }"""


def test_semaphores_order_cores_and_serve_them_by_their_clocks(c):
    def launch(lock, check):
        arguments = np.zeros(1, np.int32), done_by, 30, lock
        return emu.Device().launch(c(QUEUE).k, *arguments, core_mask=3, check=check).report

    done_by = np.zeros(30, np.int32)
    report = launch(1, True)
    assert (np.bincount(done_by).tolist(), report.warnings) == ([20, 10], [])
    assert report.cycles == launch(1, False).cycles
    with pytest.raises(emu.KernelFault, match="race"):
        launch(0, True)
    with pytest.raises(emu.KernelFault, match="deadlock"):
        launch(2, False)


def test_other_registers_get_one_warning_and_cannot_be_polled(dev, c):
    library = c("""int k(int waits) {
        volatile unsigned *pll = (unsigned *)0x02310100, *ddr = (unsigned *)0x21000008;
        *pll = 5, *ddr |= 2;
        while (waits && !(pll[15] & 1)) {}
        return *pll + *ddr;
    }""")
    run = dev.launch(library.k, 0, core_mask=3)
    (warning,) = run.report.warnings
    assert (run.returned[1], "0x02310100" in warning, "0x21000008" in warning) == (7, True, True)
    with pytest.raises(emu.KernelFault, match="register at 0x231013c") as raised:
        dev.launch(library.k, 1, core_mask=1)
    assert (raised.value.kind, raised.value.line) == ("deadlock", 4)


def test_a_boards_program_may_end_in_a_loop_with_no_way_out(c):
    source = """void k(int *y, int waits) {
        for (int i = 0; i < 1000; i++) y[DNUM] += i * y[2];
        if (waits) while (!y[3]) {}
        while (1) {}
    }"""
    y = np.array([0, 0, 1, 0], np.int32)
    report = emu.Device().launch(c(source, board=True).k, y, 0, core_mask=3).report
    assert (y[1], report.operations["int32_multiply"]) == (499500, 2000)
    assert ["no way out" in warning for warning in report.warnings] == [True]
    with pytest.raises(emu.KernelFault, match="volatile"):
        emu.Device().launch(c(source, board=True).k, y, 1, core_mask=3)
