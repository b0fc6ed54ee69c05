"""What a C kernel costs: beside its Python twin, on paper, and in the manual's examples."""

from pathlib import Path

import numpy as np
import pytest

import emu
from emu.log.events import STORE

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
TILE, TAPS = 2048, 32


@emu.kernel
def filtered(core, x, y, taps):
    h, out = core.alloc(TAPS, np.float32), core.alloc(TILE, np.float32)
    tiles = core.alloc((2, TILE + TAPS), np.float32)
    count = y.size // TILE // core.group_size
    first = core.rank * count * TILE
    core.wait(core.load(h, taps, 0))
    ticket = core.load(tiles[0], x, first)
    for t in range(count):
        core.wait(ticket)
        if t + 1 < count:
            ticket = core.load(tiles[(t + 1) & 1], x, first + (t + 1) * TILE)
        tile = tiles[t & 1]
        for i in range(TILE):
            total = np.float32(0)
            for k in range(TAPS):
                total += tile[i + k] * h[k]
            out[i] = total
        core.wait(core.store(y, first + t * TILE, out))


@emu.kernel
def scaled(core, x, y, taps):
    tile = core.alloc(TILE, np.float32)
    for at in range(core.rank * TILE, y.size, core.group_size * TILE):
        core.wait(core.load(tile, x, at))
        for i in range(TILE):
            tile[i] = max(tile[i] * np.float32(3) + np.float32(1), np.float32(0))
        core.wait(core.store(y, at, tile))


TWINS = """
    void filtered(float *x, float *y, float *taps, int n, int mask) {
        float *h = (float *)get_l2_addr(DNUM), *out = h + TAPS, *tiles = out + TILE;
        int count = n / TILE / GetCoreNum(mask), first = GetLogicCoreId(mask, DNUM) * count * TILE;
        EdmaMgr_Handle load = EdmaMgr_alloc(1);
        dma_trans(taps, h, 4 * TAPS);
        EdmaMgr_copy1D1D(load, x + first, tiles, 4 * (TILE + TAPS));
        for (int t = 0; t < count; t++) {
            float *tile = tiles + (t & 1) * (TILE + TAPS), *next = tiles + (~t & 1) * (TILE + TAPS);
            EdmaMgr_wait(load);
            if (t + 1 < count) EdmaMgr_copy1D1D(load, x + first + (t + 1) * TILE, next, 4 * (TILE + TAPS));
            for (int i = 0; i < TILE; i++) {
                float total = 0;
                for (int k = 0; k < TAPS; k++) total += tile[i + k] * h[k];
                out[i] = total;
            }
            dma_trans(out, y + first + t * TILE, 4 * TILE);
        }
    }
    void scaled(float *x, float *y, float *taps, int n, int mask) {
        float *tile = (float *)get_l2_addr(DNUM);
        for (int at = GetLogicCoreId(mask, DNUM) * TILE; at < n; at += GetCoreNum(mask) * TILE) {
            dma_trans(x + at, tile, 4 * TILE);
            for (int i = 0; i < TILE; i++) tile[i] = fmaxf(tile[i] * 3 + 1, 0);
            dma_trans(tile, y + at, 4 * TILE);
        }
    }"""


def dma_events(run):
    events = run.log.events
    return events[events["kind"] <= STORE][["kind", "tensor", "offset", "rows", "row_bytes", "l2_offset"]].tolist()


@pytest.mark.parametrize("twin", [pytest.param(filtered, marks=pytest.mark.slow), scaled], ids=lambda twin: twin.name)
def test_c_and_python_give_the_same_dmas_and_nearly_the_same_cycles(dev, c, twin):
    rng, size = np.random.default_rng(0), 16 * TILE
    x, taps = rng.standard_normal(size + TAPS, np.float32), rng.standard_normal(TAPS, np.float32)
    ours, theirs = np.zeros(size, np.float32), np.zeros(size, np.float32)
    function = c(TWINS, define={"TILE": TILE, "TAPS": TAPS})[twin.name]
    in_c = dev.launch(function, x, ours, taps, size, 0x35, core_mask=0x35)
    in_python = dev.launch(twin, x, theirs, taps, core_mask=0x35)
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
    assert dma_events(in_c) == dma_events(in_python) != []
    assert in_c.report.cycles_tuned == pytest.approx(in_python.report.cycles, rel=0.1)
    assert in_c.report.cycles == pytest.approx(in_python.report.cycles_as_written, rel=0.1)
    assert in_c.report.operations["fp32_multiply"] == in_python.report.operations["fp32_multiply"]


def test_a_dma_takes_its_time_on_paper_and_loads_the_bus_twice_from_ddr_to_ddr(toy, c):
    library = c("void copy(char *from, char *to) { dma_trans(from, to, 1000); }")
    dev, x, y = emu.Device(toy()), np.arange(1000).astype(np.int8), np.zeros(1000, np.int8)
    assert dev.launch(library.copy, x, 0x00810000, core_mask=1).report.cycles == 150
    report = dev.launch(library.copy, 0x00810000, 0x0C000000, core_mask=1).report
    assert (report.ddr_read_bytes, report.smc_write_bytes) == (0, 1000)
    assert dev.read(0x0C000000, 1000, "int8").tolist() == x.tolist()
    report = dev.launch(library.copy, x, y, core_mask=1).report
    assert (report.ddr_read_bytes, report.ddr_write_bytes, y.tolist()) == (1000, 1000, x.tolist())


@pytest.fixture(scope="module")
def cacheless():
    """A release's chip file, from before there were caches."""
    return emu.Device(Path(__file__).parents[1] / "release" / "59dc9c9" / "chip.toml")


def test_plain_accesses_outside_l2_are_traffic_with_a_price(cacheless, c):
    library = c("void add(int *x, int *y, int n) {\n for (int i = 0; i < n; i++)\n y[i] = x[i] + 1; }")
    x, y = np.arange(10000, dtype=np.int32), np.zeros(10000, np.int32)
    near = cacheless.launch(library.add, 0x00810000, 0x10820000, x.size, core_mask=1).report
    run = cacheless.launch(library.add, x, y, x.size, core_mask=1)
    assert np.array_equal(y, x + 1)
    assert (near.ddr_read_bytes, run.report.ddr_read_bytes, run.report.ddr_write_bytes) == (0, 40000, 40000)
    price = cacheless.chip["far.ddr_read_cycles"] + cacheless.chip["far.ddr_write_cycles"]
    assert run.report.cycles - near.cycles == pytest.approx(40000 * price, rel=0.001)
    assert (run.report.profile[0]["line"], run.report.profile[0]["limit"]) == (3, "no_dma")
    elsewhere = cacheless.launch(library.add, 0x0C000000, 0x11810000, x.size, core_mask=1).report
    price = cacheless.chip["far.smc_read_cycles"] + cacheless.chip["far.l2_write_cycles"]
    assert elsewhere.cycles - near.cycles == pytest.approx(40000 * price, rel=0.001)
    assert elsewhere.smc_read_bytes == 40000


def test_the_profile_shows_plain_accesses_beside_costlier_work(cacheless, c):
    library = c("void k(float *y, int n) {\n for (int i = 0; i < n; i++)\n y[i] = expf(i); }")
    run = cacheless.launch(library.k, np.zeros(50, np.float32), 50, core_mask=1)
    call, far = (line for line in run.profile if line.line == 3)
    assert (call.limit, far.limit, far.cycles) == (
        "scalar",
        "no_dma",
        round(200 * cacheless.chip["far.ddr_write_cycles"]),
    )
    assert "no_dma" in str(run.profile)


def test_a_parameter_is_read_anew_after_each_store_that_might_change_it(cacheless, c):
    library = c("void k(int *y, int *param) { for (int i = 0; i < param[0]; i++) y[i] = 7; }")
    report = cacheless.launch(library.k, np.zeros(9, np.int32), np.array([9], np.int32), core_mask=1).report
    assert (report.ddr_read_bytes, report.ddr_write_bytes) == (40, 36)
    cacheless.launch(library.k, (y := np.array([0, 0, 9, *[0] * 6], np.int32)), y[2:], core_mask=1)
    assert y.tolist() == [7] * 7 + [0, 0]


def test_one_line_may_reach_several_memories_between_dmas(cacheless, c):
    library = c("""
        void k(int *x, int *y) {
            for (int i = 0; i < 3000; i++) {
                int *from = i % 10 ? x : (int *)0x0C000000;
                y[i] = from[i];
                if (i % 7 == 0) dma_trans((void *)0x810000, (void *)0x820000, 4);
            }
        }""")
    for check in (False, True):
        report = cacheless.launch(library.k, *np.zeros((2, 3000), np.int32), core_mask=1, check=check).report
        assert (report.ddr_read_bytes, report.smc_read_bytes, report.ddr_write_bytes) == (10800, 1200, 12000)


def test_work_behind_a_function_pointer_is_counted(dev, c):
    library = c("""
        static int square(int x) { return x * x; }
        int (*action)(int) = square;
        void k(int *l2, int n) { for (int i = 0; i < n; i++) l2[i] = action(l2[i]); }""")
    report = dev.launch(library.k, 0x00810000, 1000, core_mask=1).report
    assert report.operations["int32_multiply"] == 1000
    assert report.cycles > 2000 * dev.chip["core.branch_cycles"]


def softmax(dev, source, shape, check=False, **macros):
    x = np.random.default_rng(0).standard_normal(shape, np.float32) * 4
    y, sums = np.zeros_like(x), np.zeros((shape[0], shape[2]), np.float32)
    param = np.array([1, 3, shape[2], shape[0], shape[1]], np.int32)
    kernel = emu.compile_c(EXAMPLES / source, define=macros).fp_softmax_s
    run = dev.launch(kernel, x, y, sums, param, 0x0F, core_mask=0x0F, check=check)
    powers = np.exp(x - x.max(1, keepdims=True))
    rtol = 1e-5 + shape[1] * 1e-8  # the kernel adds in order, in fp32
    np.testing.assert_allclose(sums, powers.sum(1), rtol=rtol)
    np.testing.assert_allclose(y, powers / powers.sum(1, keepdims=True), rtol=rtol)
    assert run.report.warnings == []
    return run


@pytest.mark.slow
@pytest.mark.parametrize("source", ["softmax.c", "softmax_overlapped.c"])
def test_the_examples_are_right_and_clean(dev, source):
    for shape in [(301, 100, 1), (3, 7, 5), (9, 9000, 1)]:
        softmax(dev, source, shape, check=True)


def test_double_buffers_hide_the_examples_dma(dev):
    blocking, overlapped = (softmax(dev, source, (1024, 512, 1)) for source in ("softmax.c", "softmax_overlapped.c"))
    assert overlapped.report.ddr_read_bytes == blocking.report.ddr_read_bytes
    assert overlapped.report.cycles < 0.85 * blocking.report.cycles


def test_the_maths_library_costs_its_scalar_routine(dev):
    run = softmax(dev, "softmax.c", (16, 512, 1), EXP="expf")
    beside_the_call = run.profile[0].cycles / (16 * 512) - dev.chip["fp32.exp_call_cycles"]
    assert beside_the_call == pytest.approx(5 + 3 + 3, abs=0.1)  # its line loads, subtracts and adds
