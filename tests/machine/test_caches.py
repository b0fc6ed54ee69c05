"""The caches: against a plain reference, against measurements on silicon, and the advice that they give."""

import re
from collections import Counter, OrderedDict
from dataclasses import replace

import numpy as np
import pytest

import emu
from emu.chips import load_chip

DDR, SMC, L2, KIB = 0x80000000, 0x0C000000, 0x00810000, 1024
SOURCE = """#include "78NE/utils.h"
void replay(unsigned *stream, int n) {
    for (int i = 0; i < n; i++) {
        volatile int *at = (int *)(stream[i] & ~3u);
        if (stream[i] & 1) *at = i; else *at;
    }
}
void copy(int *restrict to, const int *restrict from, int n) { for (int i = 0; i < n; i++) to[i] = from[i]; }
void fill(char *buffer, int bytes, int times) { while (times--) memset(buffer, times, bytes), TSCL; }
int walk(const int *x, int outer, int inner, int outer_step, int inner_step) {
    int sum = 0;
    for (int i = 0; i < outer; i++)
        for (int j = 0; j < inner; j++) sum += x[i * outer_step + j * inner_step];
    return sum;
}
int resize(int size, int *l2) {
    CACHE_setL2Size(size), CACHE_enableCaching(128);
    return *l2 = CACHE_getL2Size() + *(volatile int *)0x80000000 + *(volatile int *)0x81000000;
}"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    (path := tmp_path_factory.mktemp("c") / "caches.c").write_text(SOURCE)
    return emu.compile_c(path)


class Reference:
    def __init__(self, nbytes, ways, line_bytes):
        self.sets = [OrderedDict() for _ in range(nbytes // ways // line_bytes)]
        self.ways, self.line_bytes = ways, line_bytes

    def hits(self, address, allocates):
        line = address // self.line_bytes
        held = self.sets[line % len(self.sets)]
        found = line in held
        if found or allocates:
            held[line] = None
            held.move_to_end(line)
        if len(held) > self.ways:
            held.popitem(last=False)
        return found


@pytest.mark.parametrize("seed", range(6))
def test_hits_and_misses_are_those_of_a_plain_cache(library, seed):
    rng, l2_bytes = np.random.default_rng(seed), (0, 32 * KIB, 128 * KIB)[seed % 3]
    runs = [rng.integers(2**16) + rng.choice([1, 1, 16, 1024, -3]) * np.arange(rng.integers(60)) for _ in range(600)]
    addresses = np.concatenate([rng.choice([DDR, DDR, SMC]) + 4 * (run % 2**16) for run in runs])
    writes = rng.random(addresses.size) < 0.3
    l1d, l2, expected = Reference(32 * KIB, 2, 64), Reference(l2_bytes, 4, 128), Counter()
    for address, write in zip(addresses.tolist(), writes.tolist(), strict=True):
        expected["l1d_hits" if (hit := l1d.hits(address, not write)) else "l1d_misses"] += 1
        if not hit and address >= DDR and l2_bytes:
            expected["l2_hits" if l2.hits(address, True) else "l2_misses"] += 1
    dev = emu.Device(l2_cache_bytes=l2_bytes)
    dev.write(L2, (addresses + writes).astype(np.uint32).view(np.int32))
    run = dev.launch(library.replay, L2, addresses.size, core_mask=1)
    assert {name: count for name, count in run.report.cache.items() if count and name != "stall_cycles"} == expected
    assert len(run.log.events) < 5
    assert len(run.log.tallies) < 150


def test_an_uncached_copy_takes_what_a_c6678_does(library):
    report = emu.Device().launch(library.copy, L2, DDR, 10000, core_mask=1).report
    assert report.cycles / 10000 == pytest.approx(86.5, rel=0.2)
    assert (report.cache["uncached_accesses"], report.cache["l1d_hits"], report.ddr_read_bytes) == (10000, 0, 40000)
    assert emu.Device().launch(library.copy, L2, L2 + 40000, 10000, core_mask=1).report.cache is None


@pytest.mark.parametrize(
    ("kib", "measured"), [(4, 670), (64, 10_278), (512, 82_449), (1024, 1_064_632), (16384, 17_033_208)]
)
def test_memset_takes_what_a_c6678_does(library, kib, measured):
    dev = emu.Device(l2_cache_bytes=512 * KIB)
    twice, thrice = (dev.launch(library.fill, DDR, kib * KIB, times, core_mask=1).report.cycles for times in (2, 3))
    assert thrice - twice == pytest.approx(measured, rel=0.2)


def test_misses_contend_for_ddr(library):
    def run(mask, background_gbps=0.0):
        dev = emu.Device(l2_cache_bytes=32 * KIB)
        return dev.launch(library.walk, DDR, 1, 50000, 0, 32, core_mask=mask, background_gbps=background_gbps).report

    alone, together = run(1), run(0xFF)
    assert together.ddr_read_bytes == 8 * alone.ddr_read_bytes == 8 * 50000 * 128
    assert together.cycles > together.ddr_read_bytes / 12.8 > 2 * alone.cycles
    assert together.contention_cycles > together.cycles / 2 > alone.contention_cycles
    assert run(1, 12.0).cycles > 4 * alone.cycles


@pytest.mark.parametrize(
    ("words", "l2_bytes", "before", "after"),
    [
        ("4,096 bytes apart", 32 * KIB, (DDR, 64, 128, 1, 1024), (DDR, 64, 128, 1, 1024 + 32)),
        ("swapping its loops", 32 * KIB, (DDR, 96, 4000, 1, 96), (DDR, 4000, 96, 96, 1)),
        ("caching DDR", None, (DDR, 100, 1000, 0, 1), (DDR, 100, 1000, 0, 1)),
        ("each tile to L2 by DMA", 32 * KIB, (DDR, 40, 8000, 0, 8), (L2, 40, 8000, 0, 8)),
    ],
)
def test_following_the_advice_saves_what_it_says(library, words, l2_bytes, before, after):
    slow = emu.Device(l2_cache_bytes=l2_bytes).launch(library.walk, *before, core_mask=1)
    quick = emu.Device(l2_cache_bytes=32 * KIB).launch(library.walk, *after, core_mask=1).report
    assert words in slow.report.advice
    promised = int(re.search(r"\(([\d,]+) cycles\)", slow.report.advice)[1].replace(",", ""))
    assert promised == pytest.approx(slow.report.cycles - quick.cycles, rel=0.15)
    (line,) = slow.report.cache_lines
    assert (line["line"], line["stall_cycles"]) == (13, slow.report.cache["stall_cycles"])
    assert f"{line['stall_cycles']:,}" in str(slow.profile).partition("Caches")[2]


def test_a_programs_calls_change_the_state_and_cache_is_not_memory(library):
    top = 0x00900000 - 256 * KIB
    run = emu.Device().launch(library.resize, 4, top - 4, core_mask=1)
    assert (run.returned, run.report.cache["l2_misses"], run.report.cache["uncached_accesses"]) == ({0: 4}, 1, 1)
    with pytest.raises(emu.KernelFault, match="which are cache and not memory"):
        emu.Device().launch(library.resize, 4, top, core_mask=1)
    dev = emu.Device(l2_cache_bytes=256 * KIB)
    with pytest.raises(emu.KernelFault, match="which are cache and not memory"):
        dev.launch(library.copy, top - 40, L2, 11, core_mask=1)
    with pytest.raises(emu.EmuError, match="L2 that is cache"):
        dev.write(top, [1], "int32")
    assert dev.chip.l2_free_bytes == top - L2
    assert dev.launch(library.resize, 0, top, core_mask=1).returned == {0: 0}


def test_a_size_that_the_chip_lacks_is_refused():
    with pytest.raises(emu.EmuError, match="Choose from 0, 32K, 64K, 128K, 256K, 512K"):
        emu.Device(l2_cache_bytes=100_000)
    with pytest.raises(emu.EmuError, match="gives it no caches"):
        emu.Device("MT7004", l2_cache_bytes=32 * KIB)


def test_a_chip_without_caches_prices_bytes(library):
    chip = load_chip("FT78NE")
    dev = emu.Device(replace(chip, figures={n: f for n, f in chip.figures.items() if not n.startswith("cache.")}))
    near, far = (dev.launch(library.copy, L2, source, 1000, core_mask=1).report for source in (L2 + 4000, DDR))
    assert (far.cycles - near.cycles, far.cache) == (4000 * chip["far.ddr_read_cycles"], None)
