"""Each term of the DDR model on paper: bursts of 10 bytes take 0.5 cycles, and 8 banks have pages of 1,000 bytes."""

import itertools
import math

import numpy as np
import pytest

from emu.timing.rates import rates_at
from emu.timing.timeline import time_log
from tests.timing.logs import cores, load, report, store

ONE_BANK = {"ddr_t_ras_ns": 30, "ddr_t_rp_ns": 10, "ddr_t_refi_ns": 1e12}


@pytest.fixture
def ddr_cycles(toy):
    """The time that DDR alone needs: channels are instant."""

    def time(*dmas, **figures):
        chip = toy(dma_setup_cycles=0, dma_bytes_per_cycle=1e6, **figures)
        return time_log(cores(*([dma] for dma in dmas)), rates_at(chip)).cycles

    return time


@pytest.mark.parametrize(
    ("dma", "bursts"),
    [
        (load(10, 100, 30), 100),
        (load(2, 100, 30), 100),
        (load(11, 100, 30), 200),
        (load(10, 100, 35), 150),  # every other row straddles two bursts
        (load(10, 100, 30, offset=3), 200),
        (load(10, 100, 30, offset=7770), 100),
        (load(10, 100, -30), 100),
        (load(1, 96, 2), 20),  # five rows share a burst
    ],
)
def test_a_burst_counts_whole(ddr_cycles, dma, bursts):
    assert ddr_cycles(dma) == bursts / 2


@pytest.mark.parametrize(
    ("offset", "row_bytes", "stride"), list(itertools.product((0, 4, 9), (1, 7, 24), (41, 45, 48, 50)))
)
def test_bursts_are_those_that_a_count_row_by_row_finds(ddr_cycles, offset, row_bytes, stride):
    starts = offset + stride * np.arange(100)
    bursts = ((starts + row_bytes - 1) // 10 - starts // 10 + 1).sum()
    assert ddr_cycles(load(row_bytes, 100, stride, offset=offset)) == math.ceil(bursts / 2)


def test_four_pages_open_in_a_window(ddr_cycles):
    assert ddr_cycles(load(10, 100, 3000), ddr_t_faw_ns=40) == 100 * 10
    assert ddr_cycles(load(10, 100, 3000), ddr_t_faw_ns=40, ddr_t_rrd_ns=12) == 100 * 12
    assert ddr_cycles(load(10, 100, 3000), load(10, 100, 3000), ddr_t_faw_ns=40) == 200 * 10


def test_rows_that_lie_close_share_an_opening(ddr_cycles):
    assert ddr_cycles(load(10, 101, 500), ddr_t_faw_ns=40) == 51 * 10


@pytest.mark.parametrize(("stride", "banks"), [(8000, 1), (24_000, 1), (4000, 2), (12_000, 2), (2000, 4)])
def test_a_stride_keeps_to_few_banks(ddr_cycles, stride, banks):
    assert ddr_cycles(load(10, 100, stride), **ONE_BANK) == 100 * 40 / banks


def test_padding_a_stride_frees_it_from_its_bank(ddr_cycles):
    cycles = [ddr_cycles(load(10, 100, 8000 + pad), **ONE_BANK) for pad in (0, 10, 20, 40, 1000)]
    assert cycles == sorted(set(cycles), reverse=True)
    assert cycles[-1] == 50


def test_a_write_holds_its_bank_until_it_has_recovered(ddr_cycles):
    figures = ONE_BANK | {"ddr_t_rcd_ns": 10, "ddr_t_cwl_ns": 9.5, "ddr_t_wr_ns": 20}
    assert ddr_cycles(load(10, 100, 8000), **figures) == 100 * (30 + 10)
    assert ddr_cycles(store(10, 100, 8000), **figures) == 100 * (10 + 9.5 + 0.5 + 20 + 10)


def test_streams_in_one_bank_each_cost_what_the_busiest_bank_does_on_average(ddr_cycles):
    placements = itertools.product(range(8), repeat=4)
    busiest = np.mean([max(map(banks.count, banks)) for banks in placements])
    assert ddr_cycles(*[load(10, 100, 8000)] * 4, **ONE_BANK) == pytest.approx(4000 * busiest, rel=0.02)


def test_the_bus_turns_only_between_reads_and_writes(ddr_cycles):
    # 100 written bursts are 10 batches, and each costs 4.75 + 5 + half a burst.
    figures = {"ddr_write_batch_bursts": 10, "ddr_t_wtr_ns": 4.75, "ddr_t_cl_ns": 5}
    assert ddr_cycles(load(1000), load(1000), **figures) == ddr_cycles(store(1000), store(1000), **figures) == 100
    assert ddr_cycles(load(1000), store(1000), **figures) == 100 + 10 * 10


def test_refresh_takes_its_share(ddr_cycles):
    assert ddr_cycles(load(8000), ddr_t_rfc_ns=200) == 400 / 0.8


def test_long_rows_collide_only_with_other_streams(ddr_cycles):
    assert ddr_cycles(load(100_000), ddr_collision_share=0.2) == 5000
    assert ddr_cycles(load(100_000), load(100_000), ddr_collision_share=0.2) == pytest.approx(12_000, rel=0.002)


def test_waste_is_reported_apart_from_contention(toy):
    # Four cores each read 200 bytes in 100 bursts: 20 cycles alone, 40 if contiguous, and 200 as it is.
    timed = report(cores(*[[load(2, 100, 30)]] * 4), toy())
    assert (timed.cycles, timed.inefficiency_cycles, timed.contention_cycles) == (250, 160, 20)


@pytest.mark.parametrize("slow", [load(16, 4096, 4000), load(64, 1024, 40_000), load(100, 656, 40_000)])
def test_a_slow_pattern_takes_more_of_the_bus_than_its_bytes(dev, slow):
    def victim(neighbour):
        return time_log(cores([load(65_536)], [neighbour], [neighbour]), rates_at(dev.chip)).times[0, 1]

    assert victim(slow) > 1.1 * victim(load(65_536))


def test_a_stream_that_keeps_to_one_bank_delays_others_for_longer_than_its_bytes_would(dev):
    def victim(neighbour):
        return time_log(cores([load(2**18)], [load(2**18)], [neighbour]), rates_at(dev.chip)).times[0, 1]

    assert victim(load(64, 1024, 65_536)) > victim(load(65_536))


@pytest.mark.parametrize("hog", [store(2**18), store(16, 2**14, 4000), load(64, 4096, 65_536)])
def test_a_small_transfer_is_not_starved(dev, hog):
    alone = time_log(cores([load(4096)]), rates_at(dev.chip)).cycles
    assert alone < time_log(cores([load(4096)], *[[hog]] * 7), rates_at(dev.chip)).times[0, 1] < 8 * alone
