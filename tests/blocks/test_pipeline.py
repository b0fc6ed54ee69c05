"""The block pipeline, against kernels that write the same DMAs by hand."""

import numpy as np
import pytest

import emu
from emu.log.events import LOAD, STORE

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


@emu.kernel
def axpy_blocks(core, blocks, alpha):
    for _, x, y, out in core.blocks(blocks):
        for i in range(out.size):
            out[i] = alpha * x[i] + y[i]


@emu.kernel
def axpy_by_hand(core, x, y, out, alpha, tiling):
    size = tiling.tile_bytes // 4
    xs, ys, outs = core.alloc((2, size), x.dtype), core.alloc((2, size), x.dtype), core.alloc((2, size), x.dtype)
    tiles = core.tiles(x.size, size, tiling)
    core.load(xs[0, : tiles[0].size], x, tiles[0].start)
    ticket = core.load(ys[0, : tiles[0].size], y, tiles[0].start)
    for tile in tiles:
        ahead, loaded = tiles[tile.turn + 1], ticket
        core.load(xs[ahead.slot, : ahead.size], x, ahead.start)
        ticket = core.load(ys[ahead.slot, : ahead.size], y, ahead.start)
        core.wait(loaded)
        a, b, c = xs[tile.slot], ys[tile.slot], outs[tile.slot, : tile.size]
        for i in range(c.size):
            c[i] = alpha * a[i] + b[i]
        core.store(out, tile.start, c)
    core.wait_all()


@emu.operator(inputs=["x", "y"], reference=lambda x, y: 2 * x + y)
def axpy(job, x, y, by_hand=False):
    out = job.output(x.shape, x.dtype)
    if by_hand:
        job.phase(axpy_by_hand, x, y, out, np.float32(2), job.tiling())
    else:
        job.phase(axpy_blocks, job.blocks("i, i -> i", x, y, out), np.float32(2))
    return out


@emu.kernel
def product_blocks(core, blocks):
    for step, a, b, c in core.blocks(blocks):
        core.product(c, a, b, not step.first)


@emu.kernel
def product_by_hand(core, a, b, c, rows, columns, depth):
    """For shapes that the blocks divide."""
    lefts, rights = core.alloc((2, rows, depth), a.dtype), core.alloc((2, depth, columns), a.dtype)
    sums, across, deep = core.alloc((2, rows, columns), a.dtype), c.shape[1] // columns, a.shape[1] // depth
    each = len(c) // (rows * columns) // core.group_size
    ticket = 0
    for turn in range(-1, each * deep):
        loaded, (block, k) = ticket, divmod(turn + 1, deep)
        if block < each:
            i, j = divmod(core.rank * each + block, across)
            core.load_block(lefts[(turn + 1) % 2], a, (i * rows, k * depth))
            ticket = core.load_block(rights[(turn + 1) % 2], b, (k * depth, j * columns))
        if turn >= 0:
            core.wait(loaded)
            block, k = divmod(turn, deep)
            core.product(sums[block % 2], lefts[turn % 2], rights[turn % 2], k > 0)
            if k == deep - 1:
                i, j = divmod(core.rank * each + block, across)
                core.store_block(c, (i * rows, j * columns), sums[block % 2])
    core.wait_all()


SIZES = (16, 32, 64, 128, 256)


@emu.operator(
    inputs=["a", "b"], reference=np.matmul, tolerance=1e-3, knobs={"rows": SIZES, "columns": SIZES, "depth": SIZES}
)
def product(job, a, b, rows: int = 64, columns: int = 64, depth: int = 64, by_hand=False):
    c = job.output((len(a), b.shape[1]), a.dtype)
    if by_hand:
        job.phase(product_by_hand, a, b, c, rows, columns, depth)
    else:
        job.phase(product_blocks, job.blocks("m k, k n -> m n", a, b, c, sizes={"m": rows, "n": columns, "k": depth}))
    return c


def dmas(run, kind):
    events = run.log.events[run.log.events["kind"] == kind]
    return [(run.log.tensors[e["tensor"]].name, int(e["offset"]), int(e["rows"] * e["row_bytes"])) for e in events]


@pytest.mark.parametrize("mask", [0x1, 0xFF])
@pytest.mark.parametrize(
    ("op", "shapes", "options"),
    [
        (axpy, [(300_001,)] * 2, {"tiling": emu.Tiling("20K", "cyclic", 2)}),
        (product, [(256, 192), (192, 256)], {}),
    ],
)
def test_it_does_what_the_hand_written_twin_does(dev, op, shapes, options, mask):
    inputs = [normal(*shape) for shape in shapes]
    piped, by_hand = (op(dev, *inputs, by_hand=b, core_mask=mask, check=True, **options) for b in (False, True))
    assert op.judge(dev.chip, *inputs)(piped.output) is None
    assert (dmas(piped, LOAD), dmas(piped, STORE)) == (dmas(by_hand, LOAD), dmas(by_hand, STORE))
    assert piped.report.cycles == pytest.approx(by_hand.report.cycles, rel=0.02)
    assert piped.report.warnings == []


def test_a_block_that_stays_is_not_loaded_again_and_needs_one_buffer(dev):
    run = product(dev, normal(100, 48), normal(48, 64), rows=32, core_mask=1)
    assert [name for name, _, _ in dmas(run, LOAD)] == ["a", "b", "a", "a", "a"]
    assert run.report.cores[0].l2_peak_bytes == 4 * (2 * 32 * 48 + 48 * 64 + 2 * 32 * 64)


def test_blocks_that_do_not_fit_are_refused_with_what_they_need(dev):
    with pytest.raises(emu.errors.Unsupported, match="needs 1,572,864 bytes.*--buffers 1"):
        product(dev, normal(512, 512), normal(512, 512), 256, 256, 256, tiling=emu.Tiling(buffers=2))
    assert product(dev, normal(512, 512), normal(512, 512), 256, 256, 256).report.tiling["buffers"] == 1


@emu.kernel
def blur_blocks(core, blocks):
    for _, x, out in core.blocks(blocks):
        for row in range(out.shape[0]):
            for column in range(out.shape[1]):
                out[row, column] = x[row : row + 3, column : column + 3].sum()


@emu.operator(inputs=["x"], reference=None)
def blur(job, x):
    out, window = job.output(x.shape, x.dtype), {"r": 3, "s": 3}
    job.phase(blur_blocks, job.blocks("y+r-1 x+s-1 -> y x", x, out, sizes=window, extents=window, pad=7))
    return out


@pytest.mark.parametrize("tile_bytes", [36, 100, 4096])
def test_halos_are_padded_at_the_edges(dev, tile_bytes):
    x = RNG.integers(0, 9, (13, 11), np.int32)
    run = blur(dev, x, tiling=emu.Tiling(tile_bytes), core_mask=0b111, check=True)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, 1, constant_values=7), (3, 3))
    assert np.array_equal(run.output, windows.sum((2, 3)))
    assert run.report.warnings == []


@pytest.mark.parametrize(
    ("spec", "more", "words"),
    [
        ("i, i", {}, "inputs -> outputs"),
        ("i j -> i", {}, "does not fit its entry"),
        ("i -> i", {}, "both 5 and 4 long"),
        ("i/2 -> j", {}, "is no index"),
        ("i+t -> i", {}, "how long the axis t"),
        ("j -> i", {"sizes": {"k": 2}}, "the axis k"),
        ("j -> i", {"sizes": {"i": 0}}, "0 long"),
    ],
)
def test_a_bad_specification(dev, spec, more, words):
    with pytest.raises(emu.EmuError, match=words), dev.job() as job:
        job.blocks(spec, normal(4), normal(5), **more)


def test_a_flag_that_the_operator_ignores_gets_a_warning(dev):
    a, x = normal(64, 64), normal(4096)
    (warning,) = product(dev, a, a, tiling=emu.Tiling("4K", buffers=1)).report.warnings
    assert "product ignores --tile-bytes 4K" in warning
    assert len(product(dev, a, a, by_hand=True, core_mask=1, tiling=emu.Tiling("4K", "cyclic", 1)).report.warnings) == 3
    assert axpy(dev, x, x, by_hand=True, tiling=emu.Tiling("4K", "cyclic")).report.warnings == []


def test_knobs_are_swept_and_those_that_do_not_fit_are_passed_over():
    sweep = emu.sweep(
        product, normal(512, 512), normal(512, 512), rows=[32, 256], columns=256, depth=[64, 256], buffers=2
    )
    assert [(row["rows"], row["depth"]) for row in sweep.records() if row["error"]] == [(256, 256)]
    assert len(sweep) == 4
    assert f"--rows {sweep.best.parameters['rows']} --columns 256" in sweep.flags


@pytest.mark.parametrize("shape", [(384, 320, 448), pytest.param((100, 1500, 200), marks=pytest.mark.slow)])
def test_the_tuner_comes_near_an_exhaustive_search_in_a_fifth_of_the_runs(dev, shape):
    a, b = normal(*shape[:2]), normal(*shape[1:])
    tuned, everything = emu.tune(product, a, b), emu.tune(product, a, b, exhaustive=True)
    assert tuned.best.cycles <= 1.02 * everything.tried[0].cycles
    assert len(tuned.tried) <= len(everything.tried) / 5
    again = product(dev, a, b, tiling=tuned.tiling, **tuned.knobs).report
    assert (again.cycles, again.warnings) == (tuned.best.cycles, [])


def test_a_loop_that_leaves_out_the_step_is_told_so(dev):
    @emu.kernel
    def copy(core, blocks):
        for x, out in core.blocks(blocks):
            out[:] = x

    x = np.ones(8, np.float32)
    with pytest.raises(emu.EmuError, match="unpacks 3 values into 2 names"), dev.job() as job:
        job.phase(copy, job.blocks("i -> i", x, job.output(x.shape, x.dtype)))
