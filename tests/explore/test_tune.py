import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import emu
from benchmarks import knobs, strategies
from benchmarks.strategies import OneHot, Where
from emu.explore.search import Trial
from emu.explore.tune import choose
from emu.timing.rates import uncertain
from kernels import one_hot, where

USERS = Path(__file__).with_name("users_operator.py")
INDICES = np.arange(2000, dtype=np.int32) % 100
X, Y = np.random.default_rng(0).random((2, 5000), np.float32)
GRID = {"tile_bytes": [2**n for n in range(10, 19)], "schedule": ["block", "cyclic"], "buffers": [1, 2]}


@pytest.fixture(scope="module")
def tuning():
    return emu.tune(one_hot, INDICES, depth=100)


def test_the_best_and_the_default_are_real_runs(tuning, dev):
    assert tuning.best == one_hot(dev, INDICES, 100, tiling=tuning.tiling).report
    assert tuning.default == one_hot(dev, INDICES, 100).report
    assert tuning.gain == tuning.default.cycles / tuning.best.cycles >= 1
    assert tuning.floor_ratio == tuning.best.cycles / tuning.best.floor_cycles > 1


@pytest.mark.parametrize("workload", [OneHot((8, 64), 300, 1), Where((512, 512), 0.05, clustered=True)], ids=str)
def test_it_is_within_one_percent_of_a_whole_grid(workload):
    operator = workload.operator
    grid = emu.sweep(operator, **workload.arguments(), algorithm=operator.algorithms, **GRID)
    tuning = strategies.tuned(workload, "FT78NE")
    assert tuning.best.cycles <= 1.01 * grid.best.cycles
    assert len(list(strategies.table([(workload, tuning)]))) == 8


@pytest.mark.parametrize("work", [knobs.SUITE[3], pytest.param(knobs.SUITE[1], marks=pytest.mark.slow)], ids=str)
def test_knobs_come_within_two_percent_in_a_fifth_of_the_runs(work):
    """In both, the best has the whole depth in one block, and its neighbours are far slower."""
    for result in knobs.compare(work).values():
        assert result.cycles <= 1.02 * result.least_cycles
        assert result.runs <= result.candidates / 5


def test_given_knobs_narrow_the_search_and_those_that_do_not_fit_are_passed_over():
    a = np.ones((512, 512), np.float32)
    tuning = emu.tune(knobs.naive, a, a, rows=[512, 64], columns=512, depth=[512, 128], core_mask=1)
    assert {(each.parameters["rows"], each.parameters["depth"]) for each in tuning.tried} == {(64, 128)}
    with pytest.raises(emu.EmuError, match="of L2"):
        emu.tune(knobs.naive, a, a, rows=512, columns=512, depth=[256, 512])


def test_the_fewest_cores_come_within_five_percent_and_one_less_does_not(tuning):
    fewest, goal = tuning.fewest_cores, 1.05 * tuning.best.cycles
    assert 1 < len(fewest.cores) < 8
    assert fewest.cycles <= goal
    fewer = emu.sweep(one_hot, INDICES, depth=100, core_mask=fewest.core_mask >> 1, algorithm="scatter", **GRID)
    assert fewer.best.cycles > goal


def test_the_fewest_cores_are_among_the_masked_ones():
    assert emu.tune(one_hot, [1, 2], depth=3, core_mask=0b1100).fewest_cores.core_mask == 0b100


def test_each_end_is_the_log_under_those_figures(tuning, dev):
    for worst, end in enumerate((tuning.low, tuning.high)):
        ends = uncertain(dev.chip).items()
        chip = dev.chip.with_figures({name: replace(dev.chip.figures[name], value=e[worst]) for name, e in ends})
        for tiling, cycles in ((tuning.tiling, end.cycles), (emu.Tiling(**end.winner), end.winner_cycles)):
            assert one_hot(dev, INDICES, 100, tiling=tiling).retime(chip).report.cycles == cycles
        assert end.wins == (end.cycles <= 1.01 * end.winner_cycles)


def test_given_fields_narrow_the_search():
    tuning = emu.tune(where, X, algorithm="two_pass", tile_bytes=[256, 1024], core_mask=3)
    assert {(r.tiling["algorithm"], r.tiling["tile_bytes"]) for r in tuning.tried} == {
        ("two_pass", 256),
        ("two_pass", 1024),
    }
    assert tuning.default.tiling["algorithm"] == "one_pass"


def test_a_users_operator_is_tuned_and_checked():
    assert emu.tune(f"{USERS}:add", X, Y, core_mask=3).gain > 1
    with pytest.raises(emu.EmuError, match="differs from the reference"):
        emu.tune(f"{USERS}:wrong_on_two_cores", X, Y, core_mask=3)


def test_a_search_writes_over_its_outputs_but_checks_fresh_ones():
    made = []

    @emu.operator(inputs=["x"], reference=lambda x: (x, -x))
    def both_signs(job, x):
        job.tiling()
        made.append(outputs := (job.output(x.shape, x.dtype), job.output(x.shape, x.dtype)))
        outputs[0][:], outputs[1][:] = x, -x
        return outputs

    emu.tune(both_signs, X, core_mask=1, tile_bytes=[256, 512, 1024])
    *searched, checked = [tuple(map(id, outputs)) for outputs in made]
    assert len(searched) > 3
    assert len(set(searched)) == 1
    assert len({*searched[0], *checked}) == 4


@emu.kernel
def copying(core, x, out, tiling):
    size = tiling.tile_bytes // 4
    values, _spare = core.alloc(size, np.float32), core.alloc(size, np.float32)
    for tile in core.tiles(x.size, size, tiling):
        core.wait(core.load(values[: tile.size], x, tile.start))
        core.wait(core.store(out, tile.start, values[: tile.size]))


@emu.operator(inputs=["x"], reference=lambda x: x)
def copy(job, x):
    out = job.output(x.shape, x.dtype)
    job.phase(copying, x, out, job.tiling(emu.Tiling(buffers=1), element_bytes=4))
    return out


def test_a_tiling_that_overflows_l2_as_it_runs_is_passed_over():
    tuning = emu.tune(copy, X, tile_bytes=["600K", "4K"], buffers=1)
    assert {report.tiling["tile_bytes"] for report in tuning.tried} == {4096}
    with pytest.raises(emu.KernelFault, match="L2"):
        emu.tune(copy, X, tile_bytes="600K", buffers=1)


@pytest.mark.parametrize(
    ("others", "chosen"),
    [
        ([(500, 995, 2000)], 0),  # a tie
        ([(500, 980, 2000)], 1),
        ([(600, 900, 1800)], 0),  # loses at the best figures
        ([(400, 900, 2100)], 0),  # loses at the worst
        ([(400, 830, 2056)], 1),  # gains 17%, and may lose 2.8%
        ([(400, 700, 2198)], 1),
        ([(400, 700, 2202)], 0),  # over a third of the gain
        ([(400, 800, 2200), (450, 900, 1900)], 2),
        ([(400, 800, 1900), (400, 805, 1700)], 2),  # the sturdier of a tie
        ([(400, 800, 1900), (400, 815, 1700)], 1),
    ],
)
def test_the_default_is_left_only_for_a_gain_that_holds(tuning, others, chosen):
    trials = [
        Trial(emu.Tiling(), replace(tuning.best, cycles_low=low, cycles=cycles, cycles_high=high))
        for low, cycles, high in [(500, 1000, 2000), *others]
    ]
    assert choose(trials, trials[0]) is trials[chosen]
    assert choose(trials[1:], trials[0]) is not trials[0]


def test_a_quicker_run_that_is_passed_over_is_named(tuning):
    quicker = replace(tuning.best, cycles=tuning.best.cycles // 2)
    assert "Passed over" not in str(replace(tuning, tried=[tuning.best]))
    assert re.search(f"Passed over +{quicker.cycles:,} cycles", str(replace(tuning, tried=[quicker, tuning.best])))


def test_nothing_to_move_is_no_error():
    tuning = emu.tune(one_hot, np.zeros(0, np.int32), depth=3)
    assert tuning.to_dict()["floor_ratio"] is None
    assert tuning.gain == 1
    assert "None: this is the default." in str(tuning)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"depth": -1}, "depth is -1"), ({"core_mask": [1, 3]}, "one mask"), ({"tile_bytes": 2}, "holds no element")],
)
def test_refusals(options, message):
    with pytest.raises(emu.EmuError, match=message):
        emu.tune(one_hot, INDICES, **{"depth": 100} | options)


@pytest.mark.parametrize("chip", strategies.CHIPS)
def test_the_default_is_near_the_best_of_a_grid(chip):
    ratios = []
    for workload in strategies.SUITE:
        if workload.nbytes <= 2**20 and workload.dtype == "fp32" and np.prod(workload.shape) > 100:
            call = workload.arguments() | {"core_mask": workload.core_mask}
            default = workload.operator(emu.Device(chip), **call).report
            grid = GRID | {"tile_bytes": ["2K", "8K", "32K", "128K"], "buffers": 2}
            best = emu.sweep(workload.operator, chip=chip, algorithm=workload.operator.algorithms[:2], **call, **grid)
            ratios.append(default.cycles / best.best.cycles)
    assert max(ratios) < 2
    assert np.mean(np.array(ratios) <= 1.1) >= 0.9


def test_the_default_does_not_look_at_the_values(dev):
    assert where(dev, X).report.tiling == where(dev, np.zeros_like(X)).report.tiling
