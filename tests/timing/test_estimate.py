"""What holds for any log, and how an estimate explains itself."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import emu
from emu.chips import load_chip
from emu.log.events import DDR, L2, SMC, STORE, WAIT
from emu.timing.estimate import Estimate
from emu.timing.rates import RATES, background_rate, rates_at, uncertain
from emu.timing.timeline import time_log
from kernels import one_hot, where
from tests.timing.logs import charge, compute, cores, load, phases, report, store, wait

CHIP = load_chip("FT78NE")
STRIDES = (0, 16, 100, 4000, 8192, 16_384, 40_000, 65_536, 66_000, -65_536)


@st.composite
def logs(draw):
    """Seeded rather than drawn event by event, which would take most of the test's time."""
    count, steps = draw(st.integers(1, 8)), draw(st.integers(1, 3))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    made, tickets = [[] for _ in range(steps)], [0] * count
    for step in made:
        for rank in range(count):
            events = []
            for _ in range(rng.integers(6)):
                dma = (load, store)[rng.integers(2)](
                    int(2 ** rng.uniform(0, 12)),
                    int(2 ** rng.uniform(0, 8)),
                    offset=rng.integers(1000) + rank * 2 ** rng.integers(14, 18),
                    tensor=rng.integers(2),
                    region=rng.choice([DDR, DDR, DDR, DDR, SMC, L2]),
                )
                ticket = tickets[rank] + len(events) + 1
                events += [dma | {"stride": rng.choice(STRIDES)}, compute(read_bytes=rng.integers(50_000))]
                events += [wait(ticket), charge(rng.integers(1000))] * rng.integers(2)
            tickets[rank] += len(events)
            step.append(events)
    return phases(*made, launched=draw(st.booleans()))


BACKGROUNDS = st.sampled_from([0.0, 0.0, 5.0, 12.0])


@given(logs(), BACKGROUNDS)
def test_a_cores_times_are_those_of_its_events(log, background_gbps):
    timed, timeline = report(log, CHIP, background_gbps), time_log(log, rates_at(CHIP), background_gbps)
    spans, kinds = np.diff(timeline.times).ravel(), log.events["kind"]
    for rank, core in enumerate(timed.cores):
        own, (started, ran_out, done) = slice(*log.bounds[[0, -1], rank]), timeline.edges[:, rank].T
        assert core.compute_cycles == spans[own][kinds[own] > WAIT].sum()
        assert core.dma_wait_cycles == spans[own][kinds[own] == WAIT].sum() + (done - ran_out).sum()
        assert core.barrier_cycles == (started[1:] - done[:-1]).sum()
        assert core.idle_cycles == 300 * len(log.cores) * log.launched + timed.cycles - done[-1]
    assert timed.floor_cycles <= timed.cycles
    assert timed == report(log, CHIP, background_gbps)


@given(logs(), BACKGROUNDS)
def test_the_ends_enclose_the_estimate_by_themselves(log, background_gbps):
    timed, share = report(log, CHIP, background_gbps), background_gbps / CHIP["ddr.peak_gbps"]
    ends = [rates_at(CHIP, tuple(uncertain(CHIP)), worst) for worst in (False, True)]
    low, high = (time_log(log, end, share * end.view(RATES)[0]["ddr_peak_gbps"]).cycles for end in ends)
    assert (timed.cycles_low, timed.cycles_high) == pytest.approx((low, high), abs=1)


@given(logs(), BACKGROUNDS)
def test_ddr_moves_every_byte_within_its_peak(log, background_gbps):
    """The curve is cut off at the peak, so bytes that went faster would be missing from it."""
    timeline = time_log(log, rates_at(CHIP), background_gbps, with_curve=True)
    cycle, rate = timeline.curve.T
    dmas = log.events[(log.events["kind"] <= STORE) & (log.events["region"] == DDR)]
    moved = (dmas["rows"].astype(np.int64) * dmas["row_bytes"]).sum()
    assert Estimate(log, CHIP, background_gbps).ddr_bytes == moved
    assert np.diff(cycle) @ rate[:-1] == pytest.approx(moved)


@settings(max_examples=50)
@given(logs())
def test_no_figure_matters_more_than_the_most_uncertain(log):
    estimate = Estimate(log, CHIP, 0.0)
    spans = {name: estimate.span(name) for name in uncertain(CHIP)}
    widest = max(high - low for low, high in spans.values())
    if estimate.most_uncertain() is None:
        assert widest == 0
    else:
        name, low, high = estimate.most_uncertain()
        assert (low, high) == spans[name]
        assert high - low == widest


def test_reach_on_paper(toy):
    """Two phases, each with another core the busiest: three DMAs and then one, of 1,000 bytes."""
    chip = toy()
    ranges = {"dma.setup_cycles": (10, 70), "ddr.peak_gbps": (10, 20), "sync.barrier_cycles": (0, 500)}
    chip = chip.with_figures({name: replace(chip.figures[name], range=span) for name, span in ranges.items()})
    estimate = Estimate(phases([[load(1000)] * 3, []], [[], [load(1000)]]), chip, 0.0)
    expected = {"dma.setup_cycles": 4 * 60, "ddr.peak_gbps": 4000 / 10 - 4000 / 20, "sync.barrier_cycles": 500}
    assert estimate.reach == pytest.approx(expected)


def test_a_figure_whose_work_is_hidden_loses_to_one_of_shorter_reach(toy):
    chip = toy()
    ranges = {"core.vector_bytes": (5, 10), "dma.setup_cycles": (40, 60)}
    chip = chip.with_figures({name: replace(chip.figures[name], range=span) for name, span in ranges.items()})
    estimate = Estimate(cores([load(10_000), compute(read_bytes=3000)]), chip, 0.0)
    assert estimate.reach == pytest.approx({"core.vector_bytes": 300, "dma.setup_cycles": 20})
    assert estimate.most_uncertain() == ("dma.setup_cycles", 1040, 1060)


def test_the_range_on_paper(toy):
    chip = toy()
    ranges = {"dma.setup_cycles": (10, 70), "dma.bytes_per_cycle": (5, 20), "core.clock_ghz": (1, 2)}
    chip = chip.with_figures({name: replace(chip.figures[name], range=span) for name, span in ranges.items()})
    long, short = report(cores([load(1000)]), chip), report(cores([load(100)]), chip)
    assert (long.cycles_low, long.cycles_high) == (10 + 50, 70 + 200)
    assert long.most_uncertain == {"figure": "dma.bytes_per_cycle", "cycles_low": 100, "cycles_high": 250}
    assert short.most_uncertain == {"figure": "dma.setup_cycles", "cycles_low": 20, "cycles_high": 80}


def test_a_background_above_the_slowest_ddr_leaves_the_range_useful():
    timed = report(cores([load(65_536)]), CHIP, background_gbps=12)
    assert timed.cycles_high < 1.5 * timed.cycles


@pytest.mark.parametrize("gbps", [-1, 12.8, float("nan"), float("inf"), "3", True])
def test_a_background_that_ddr_cannot_carry_is_refused(gbps):
    with pytest.raises(emu.EmuError, match="at least 0 and under FT78NE's DDR peak of 12.8"):
        background_rate(CHIP, gbps)


@pytest.fixture(scope="module", params=["one_hot", "where"])
def operator(request, dev):
    values = np.random.default_rng(0).integers(0, 40, (64, 1000), np.int32)
    if request.param == "one_hot":
        return lambda **options: one_hot(dev, values[:8], depth=40, axis=0, **options)
    return lambda **options: where(dev, values < 10, **options)


def test_masks_of_equal_size_give_equal_cycles(operator):
    assert len({operator(core_mask=mask).report.cycles for mask in (0x07, 0xE0, 0x91, 0x2A)}) == 1


def test_background_load_slows_a_run_as_it_does_its_log(operator):
    quiet, busy = operator(), operator(background_gbps=10)
    assert busy.report.cycles > quiet.report.cycles
    assert quiet.retime(background_gbps=10).report == busy.report
