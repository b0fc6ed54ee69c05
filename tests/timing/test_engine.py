"""Timings that can be checked on paper. On the toy chip a channel moves 10 bytes a cycle after 50, and DDR 20."""

import numpy as np
import pytest

from emu.log.events import L2, SMC
from emu.timing.estimate import Estimate
from emu.timing.rates import rates_at
from emu.timing.timeline import time_log
from tests.timing.logs import charge, compute, cores, load, phases, report, store, wait


def spent(core):
    return core.compute_cycles, core.dma_wait_cycles, core.barrier_cycles, core.idle_cycles


@pytest.mark.parametrize(("nbytes", "cycles"), [(1000, 150), (990, 149), (991, 150), (1001, 151)])
def test_a_dma_takes_its_setup_and_its_bytes(toy, nbytes, cycles):
    assert report(cores([load(nbytes)]), toy()).cycles == cycles


def test_a_queue_serves_its_dmas_in_order(toy):
    timeline = time_log(cores([load(1000), store(500)]), rates_at(toy()))
    assert timeline.times.tolist() == [[0, 150], [150, 250]]


def test_compute_hides_behind_a_dma_only_before_the_wait(toy):
    assert spent(report(cores([load(1000), charge(100), wait(1)]), toy()).cores[0]) == (100, 50, 0, 0)
    assert spent(report(cores([load(1000), wait(1), charge(100)]), toy()).cores[0]) == (100, 150, 0, 0)
    assert spent(report(cores([load(1000), charge(200), wait(1)]), toy()).cores[0]) == (200, 0, 0, 0)


def test_a_primitive_pays_for_its_call_loads_stores_and_steps(toy):
    chip = toy(core_call_cycles=7, core_fill_bytes_per_cycle=5, core_scalar_cycles=3)
    assert report(cores([compute(read_bytes=100, written_bytes=100, call=1, step=4)]), chip).cycles == 7 + 10 + 20 + 12


@pytest.mark.parametrize(("count", "cycles", "bound"), [(1, 150, "dma"), (2, 150, "dma"), (4, 250, "ddr")])
def test_ddr_serves_two_channels_at_full_rate(toy, count, cycles, bound):
    timed = report(cores(*[[load(1000)]] * count), toy())
    assert (timed.cycles, timed.bound, timed.floor_cycles) == (cycles, bound, cycles - 50)
    assert (timed.contention_cycles, timed.inefficiency_cycles) == (cycles - 150, 0)


def test_a_small_transfer_gets_its_share_and_then_frees_it(toy):
    # Four flows get 5 bytes a cycle each for 20 cycles. The other three then move 29,700 bytes at 20 a cycle.
    timeline = time_log(cores([load(100)], *[[load(10_000)]] * 3), rates_at(toy()), with_curve=True)
    assert timeline.times[:, 1].tolist() == [70, 1555, 1555, 1555]
    cycle, rate = timeline.curve.T
    assert np.diff(cycle) @ rate[:-1] == pytest.approx(30_100)


@pytest.mark.parametrize("pause", [0, 1000])
def test_cores_that_have_queued_fill_some_of_ddrs_idle_time(toy, pause):
    # The first loads queue for 100 cycles. That earns 3 of drift, beside the controller's 32 bursts of 0.5 cycles.
    lane = [load(1000), wait(1), charge(pause), load(1000)]
    assert report(cores(*[lane] * 4), toy()).cycles == 250 + pause + 250 - (16 + 3)


def test_only_part_of_a_short_idle_time_is_filled(toy):
    assert report(cores(*[[load(1000)] * 2] * 4), toy(dma_setup_cycles=10)).cycles == 2 * 210 - 7


def test_a_barrier_puts_cores_back_in_step(toy):
    assert report(phases(*[[[load(1000)]] * 4] * 2), toy()).cycles == 2 * 250


def test_launch_and_barrier(toy):
    log = phases([[charge(100)], [charge(40)]], [[charge(10)], [charge(30)]], launched=True)
    timed = report(log, toy(sync_launch_cycles=5, sync_barrier_cycles=1000))
    assert (timed.cycles, timed.bound) == (10 + 100 + 1000 + 30, "sync")
    assert [spent(core) for core in timed.cores] == [(110, 0, 1000, 30), (70, 0, 1060, 10)]


@pytest.mark.parametrize(("count", "cycles"), [(1, 3), (2, 5 + 2 * 11), (3, 8 + 2 * 11)])
def test_the_engine_and_the_estimate_round_launch_and_barriers_alike(toy, count, cycles):
    log = phases(*[[[]] * count] * 3, launched=True)
    estimate = Estimate(log, toy(sync_launch_cycles=2.5, sync_barrier_cycles=10.5), 0.0)
    assert estimate.cycles == estimate.limits["sync"] == cycles


def test_one_core_needs_no_barrier_but_a_phase_waits_for_its_dma(toy):
    assert report(phases([[store(1000)]], [[charge(10)]]), toy(sync_barrier_cycles=1000)).cycles == 160


@pytest.mark.parametrize(("background_gbps", "cycles"), [(0, 150), (10, 150), (15, 250), (18, 550)])
def test_a_run_gets_what_the_background_leaves(toy, background_gbps, cycles):
    timed = report(cores([load(1000)]), toy(), background_gbps)
    assert (timed.cycles, timed.contention_cycles) == (cycles, cycles - 150)


def test_the_smc_has_a_rate_of_its_own(toy):
    in_smc, in_ddr = [[load(1000, region=SMC)]] * 4, [[load(1000)]] * 2
    log, chip = cores(*in_smc, *in_ddr), toy(smc_peak_gbps=10)
    assert time_log(log, rates_at(chip)).times[:, 1].tolist() == [450] * 4 + [150] * 2
    assert [core.ddr_read_bytes for core in report(log, chip).cores] == [0] * 4 + [1000] * 2


def test_copies_within_l2_share_nothing(toy):
    timed = report(cores(*[[load(1000, region=L2)]] * 8), toy(), background_gbps=19)
    assert (timed.cycles, timed.ddr_read_bytes) == (150, 0)


def test_a_faster_clock_leaves_ddr_as_slow_as_it_was(toy):
    timed = report(cores(*[[load(1000)]] * 4), toy(core_clock_ghz=2))
    assert timed.cycles == 50 + 400
    assert timed.seconds == pytest.approx(225e-9)


def test_an_empty_log_takes_no_time(toy):
    timed = report(cores([], []), toy())
    assert (timed.cycles, timed.bandwidth_gbps, timed.advice, timed.most_uncertain) == (0, 0, None, None)
