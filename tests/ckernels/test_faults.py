"""Each faulty kernel of faults.c beside its clean twin."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import emu

SOURCE = Path(__file__).with_name("faults.c")
MASK = 0b0110
ALWAYS = {
    "wild_load": ("out-of-bounds", "0x2700000 is outside"),
    "null_store": ("out-of-bounds", "0x0 is outside"),
    "off_l2": ("out-of-bounds", "0x11900000"),
    "wild_dma": ("out-of-bounds", "a DMA of 64 bytes at 0x70000000"),
    "long_dma": ("out-of-bounds", r"x\[0:65\], and x has 64"),
    "negative_dma": ("out-of-bounds", "-4 is too small"),
    "long_memset": ("out-of-bounds", "run past 0x11900000"),
    "off_local": ("out-of-bounds", "byte 32 runs off a variable of 32"),
    "off_global": ("out-of-bounds", "byte 32 runs off a variable of 32"),
    "divide": ("exception", "division by zero"),
    "modulo": ("exception", "division by zero"),
    "pitch": ("out-of-bounds", "pitch 32,768"),
    "freed_handle": ("out-of-bounds", "no open EdmaMgr handle"),
    "skipped_barrier": ("deadlock", "core 2 ended without it"),
    "spin": ("deadlock", "spins"),
    "assertion": ("exception", "assertion"),
    "recursion": ("out-of-bounds", "stack overflows"),
    "wild_call": ("out-of-bounds", "no function"),
    "double_free": ("out-of-bounds", "no block from malloc"),
}
CHECKED = {
    "read_too_soon": ("missing-wait", "is read while a DMA that writes it"),
    "wrong_handle": ("missing-wait", "is read while a DMA that writes it"),
    "written_too_soon": ("missing-wait", "is written while a DMA that reads it"),
    "two_readers": ("missing-wait", "is written while a DMA that reads it"),
    "plain_race": ("race", r"y\[0:1\]"),
    "dma_race": ("race", r"y\[8:9\]"),
    "l2_race": ("race", "core 1's L2"),
    "smc_race": ("race", "0xc000000 in SMC"),
    "far_off_argument": ("out-of-bounds", r"x\[-5000:-4999\]"),
    "just_off_argument": ("out-of-bounds", r"x\[64:65\]"),
}


def line_of(name):
    return next(n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if line.endswith(f"/* {name} */"))


def launch(dev, name, bad, check):
    x, y = np.arange(64, dtype=np.int32), np.zeros(64, np.int32)
    return dev.launch(emu.compile_c(SOURCE)[name], x, y, bad, MASK, core_mask=MASK, check=check)


def expect_fault(dev, name, check):
    kind, words = (ALWAYS | CHECKED)[name]
    with pytest.raises(emu.KernelFault, match=words) as raised:
        launch(dev, name, 1, check)
    fault = raised.value
    assert (fault.kind, fault.core, fault.file, fault.line) == (kind, 1, str(SOURCE), line_of(name))
    assert f"/* {name} */" in str(fault)
    return launch(dev, name, 0, check)


@pytest.mark.parametrize("name", ALWAYS)
def test_faults_that_are_always_found(dev, name):
    assert expect_fault(dev, name, check=False).report.warnings == []


@pytest.mark.slow
@pytest.mark.parametrize("name", ALWAYS)
def test_the_checker_finds_them_too(dev, name):
    expect_fault(dev, name, check=True)


@pytest.mark.parametrize("name", CHECKED)
def test_faults_that_the_checker_finds(dev, name):
    assert expect_fault(dev, name, check=True).report.warnings == []


@pytest.mark.parametrize(
    ("name", "words"), [("unwritten", "nothing in this job has written"), ("never_waited", "never")]
)
def test_the_checkers_warnings(dev, name, words):
    (warning,) = launch(dev, name, 1, check=True).report.warnings
    assert words in warning
    assert "cores 1, 2" in warning
    assert f"faults.c:{line_of(name)}" in warning
    assert launch(dev, name, 0, check=True).report.warnings == []


@pytest.mark.parametrize(
    "loop",
    [
        "while (!y[1]) {}",
        "while (!flags[1]) flags[0]++;",
        "volatile int seen = 0; while (seen != 1) seen = flags[1] & 1;",
        "int sum; do { sum = 0; for (int i = 0; i < n; i++) sum += flags[i]; } while (sum < n);",
        "int *l2 = (int *)get_l2_addr(0); do dma_trans(y, l2, 4); while (!*l2);",
    ],
)
def test_each_way_to_spin_is_stopped(dev, c, loop):
    kernel = c(f"void k(int *y, int n) {{ volatile int *flags = y;\n{loop} }}").k
    with pytest.raises(emu.KernelFault, match="spins") as raised:
        dev.launch(kernel, np.zeros(3, np.int32), 3, core_mask=1)
    assert (raised.value.kind, raised.value.line) == ("deadlock", 2)
    dev.launch(kernel, np.ones(3, np.int32), 3, core_mask=1)


@pytest.mark.parametrize(("first", "kind"), [(39, "missing-wait"), (64, "race")])
def test_a_fault_is_found_late_in_a_loop_that_was_safe_until_then(dev, c, first, kind):
    library = c("""
        void k(int *y, int first) {
            EdmaMgr_Handle handle = EdmaMgr_alloc(1);
            if (!DNUM && first < 64) EdmaMgr_copy1D1D(handle, (void *)0x0C000000, y + first, 4);
            if (DNUM) y[first < 64 ? 63 : 39] = 1;
            else for (int i = 0; i < 40; i++) y[i] += 2;
            EdmaMgr_wait(handle);
        }""")
    with pytest.raises(emu.KernelFault, match=r"y\[39:40\]") as raised:
        dev.launch(library.k, np.zeros(64, np.int32), first, core_mask=3, check=True)
    assert raised.value.kind == kind
    dev.launch(library.k, np.zeros(64, np.int32), 40, core_mask=3, check=True)


def test_a_long_loop_on_a_flag_of_its_own_is_no_spin(dev, c):
    library = c("""
        void k(volatile int *y, volatile int *same) {
            int count = 0;
            while (!*y) *y = ++count >> 19;
            for (*y = count; *y; --*same) count++;
            y[1] = count;
        }""")
    dev.launch(library.k, y := np.zeros(2, np.int32), y, core_mask=1)
    assert y.tolist() == [0, 2**20]


def test_like_calls_on_two_lines_keep_their_lines(dev, c):
    library = c("void k(int *y) {\nif (DNUM)\ndma_trans(y, (void *)4, 4);\nelse\ndma_trans(y, y + 1, 4); }")
    with pytest.raises(emu.KernelFault) as raised:
        dev.launch(library.k, np.zeros(2, np.int32), core_mask=3)
    assert (raised.value.core, raised.value.line) == (1, 3)


def test_a_read_only_array_takes_no_store(dev):
    y = np.zeros(2, np.int32)
    y.flags.writeable = False
    with pytest.raises(emu.KernelFault, match="read-only"):
        dev.launch(emu.compile_c(SOURCE).null_store, None, y, 0, 1, core_mask=1)


@pytest.mark.slow
def test_ctrl_c_stops_an_endless_kernel_and_the_device_goes_on(tmp_path):
    (tmp_path / "k.c").write_text(r"""
        #include "78NE/utils.h"
        void count(unsigned *y, unsigned step) {
            C6678E_SyncN(2, DNUM);
            fprintf(stderr, "running\n");
            for (unsigned i = 0; i != 6; i += step) ++*(volatile unsigned *)get_l2_addr(DNUM);
            y[DNUM] = 1;
        }""")
    script = """if True:
        import signal, sys, emu, numpy as np
        signal.signal(signal.SIGINT, signal.default_int_handler)
        dev, kernel, y = emu.Device(), emu.compile_c(sys.argv[1]).count, np.zeros(2, np.uint32)
        try:
            dev.launch(kernel, y, 4, core_mask=3)
        except KeyboardInterrupt:
            dev.launch(kernel, y, 2, core_mask=3)
            print(y)"""
    command, pipe = [sys.executable, "-c", script, tmp_path / "k.c"], subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, cwd=Path(emu.__file__).parents[1]) as process:
        try:
            assert process.stderr.readline() == "running\n"
            time.sleep(0.1)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0] == "[1 1]\n"
        finally:
            process.kill()
