"""Cores at fixed distances in one tensor, on paper. 8 banks have pages of 1,000 bytes, so they repeat every 8,000."""

import pytest

import emu
from emu.chips import load_chip
from emu.log.events import SMC
from emu.timing.bank_conflicts import find_conflicts
from emu.timing.core_timeline import APART
from emu.timing.estimate import Estimate
from emu.timing.rates import rates_at
from emu.timing.timeline import time_log
from tests.timing.logs import cores, load, phases, report, store

CHIP = load_chip("FT78NE")


def spaced(distance, count, nbytes=8000, dma=load, **fields):
    return [[dma(nbytes, offset=rank * distance, **{"tensor": 0} | fields)] for rank in range(count)]


@pytest.fixture
def conflict(toy):
    return lambda log: find_conflicts(log, rates_at(toy()))[["peers", "pages", "streams"]][0].tolist()


@pytest.mark.parametrize(
    ("distance", "pages", "streams"),
    [
        (8000, 4, 4),
        (-24_000, 4, 4),
        (4000, 2, 2),
        (9000, 1, 1),
        (8500, 2, 2),
        (8250, 3, 3),  # a page's edge parts them 4:0, 3:1, 2:2 and 1:3
        (0, 1, 4),  # one page serves all
    ],
)
def test_the_busiest_bank(conflict, distance, pages, streams):
    assert conflict(cores(*spaced(distance, 4))) == (4, pages, streams)


def test_a_change_of_distance_is_followed(toy):
    log = cores(*([load(8000, offset=rank * distance, tensor=0) for distance in (8000, 9000)] for rank in range(4)))
    assert find_conflicts(log, rates_at(toy()))["pages"][:2].tolist() == [4, 1]


def test_short_rows_are_queued_in_all_the_banks_of_their_stride(conflict):
    def rows(distance):
        return cores(*([load(10, 100, 4000, offset=rank * distance, tensor=0)] for rank in range(2)))

    assert conflict(rows(404_000)) == (2, 2, 1)  # each has half of its rows in either bank
    assert conflict(rows(401_000)) == (2, 1, 0.5)


def test_only_dmas_in_one_tensor_and_phase_of_ddr_have_a_distance(conflict):
    first, second = spaced(8000, 2)
    assert conflict(cores(first, second))[0] == 2
    assert conflict(cores(first, [second[0] | {"tensor": 1}]))[0] == 0
    assert conflict(phases([first, []], [[], second]))[0] == 0
    assert conflict(cores(*spaced(8000, 2, region=SMC)))[0] == 0


def test_cores_that_share_their_time_between_tensors_drift_out_of_step(toy):
    lanes = (
        [load(1000, offset=8000 * rank, tensor=tensor) for _ in range(4) for tensor in (0, 1)] for rank in range(2)
    )
    grip = 100 / (100 + 32 / 8)
    expected = [grip * (0.5 + 0.5 / nth) for nth in (1, 2, 3, 4)]
    assert find_conflicts(cores(*lanes), rates_at(toy()))["in_step"][:8:2] == pytest.approx(expected)


@pytest.mark.parametrize(("turn_bytes", "run"), [(10, 4), (80, 8)])
def test_a_collision_opens_a_page_for_each_run_of_bursts(toy, turn_bytes, run):
    # A queue of 32 finds 16 / 4 bursts of a page among 4 others. Their 4,000 bursts take 100 cycles for each run.
    figures = {"ddr_t_ras_ns": 90, "ddr_t_rp_ns": 10, "ddr_t_refi_ns": 1e12, "ddr_page_bytes": 10**6}
    chip = toy(dma_setup_cycles=0, ddr_turn_bytes=turn_bytes, **figures)
    together, apart = (time_log(cores(*spaced(d, 5)), rates_at(chip)).cycles for d in (8 * 10**6, 9 * 10**6))
    assert apart == 4000 / 2
    assert together == pytest.approx(4000 / run * 100, rel=0.01)


def test_the_range_shows_the_turn():
    timed = report(cores(*spaced(2**17, 8, 2**17, store)), CHIP)
    assert timed.most_uncertain["figure"] == "ddr.turn_bytes"
    assert timed.most_uncertain["cycles_low"] < timed.cycles / 3


@pytest.mark.parametrize("count", [1, 2, 3, 4, 8])
def test_a_planner_is_told_what_the_engine_finds(count):
    for distance in range(2**17, 3 * 2**16, 1024):
        estimate = Estimate(cores(*spaced(distance, count, 2**16, store)), CHIP, 0.0)
        cost = estimate.saved_by({}, APART) / estimate.cycles
        assert cost > 0.02 if emu.collides(CHIP, distance, count) else cost < 0.15


@pytest.mark.parametrize(
    ("distance", "count", "collides"),
    [(2**16, 2, True), (2**16, 1, False), (2**15, 8, True), (2**15, 2, False), (136 * 1024, 8, False), (512, 8, False)],
)
def test_distances_that_collide(distance, count, collides):
    assert emu.collides(CHIP, distance, count) == collides
