"""A condensed log is timed as the log itself would be."""

import numpy as np
import pytest

from emu.chips import load_chip
from emu.log.events import WAIT_SIGNAL
from emu.timing import condensed
from emu.timing.condensed import FEWEST_BATCHES, condense
from emu.timing.rates import rates_at
from emu.timing.timeline import time_log
from tests.timing.logs import charge, compute, cores, load, report, store, wait

CHIP = load_chip("FT78NE")
LONG = 8 * FEWEST_BATCHES


def test_only_events_of_one_price_are_alike(toy):
    events = [load(100), compute(read_bytes=50), load(100, offset=20), compute(read_bytes=50), wait(1)]
    events += [
        load(100, offset=25),
        store(100),
        compute(read_bytes=51),
        compute(written_bytes=50),
        charge(7),
        charge(8),
    ]
    found = condense(cores(events), rates_at(toy()))
    assert np.delete(found.likes, 4).tolist() == [0, 1, 0, 1, 2, 3, 4, 5, 6, 7]
    assert found.distinct.tallies["amount"].tolist() == [50, 51, 50]


def test_a_batch_on_paper(toy):
    """A DMA of 25 bytes sets up for 50 cycles and flows for 2.5, and the next starts on a whole cycle."""
    log, rates = cores([load(25)] * LONG), rates_at(toy())
    assert len(condense(log, rates).log.events) == FEWEST_BATCHES
    assert time_log(log, rates).times.tolist() == [[53 * n, 53 * (n + 1)] for n in range(LONG)]
    assert report(log, toy()).ddr_read_bytes == 25 * LONG


def test_a_wait_within_a_run_of_dmas_ends_with_its_own_dma(toy):
    signal = {"kind": WAIT_SIGNAL, "tensor": 0, "count": 21}
    log = cores([*[load(100)] * 2 * LONG, wait(3), wait(1003)], [signal])
    assert len(condense(log, rates_at(toy())).log.events) < LONG
    assert time_log(log, rates_at(toy())).times[-3:, 1].tolist() == [3 * 60, 1003 * 60, 21 * 60]


@pytest.mark.parametrize("core_count", [2, 3, 8])
@pytest.mark.parametrize("row_bytes", [64, 512, 2048, 8192])
@pytest.mark.parametrize("is_gather", [False, True])
def test_batches_move_an_estimate_by_little(monkeypatch, core_count, row_bytes, is_gather):
    rng, lanes = np.random.default_rng(0), []
    for rank in range(core_count):
        rows = rng.integers(0, 2**15, LONG) if is_gather else rank * LONG + np.arange(LONG)
        events = []
        for tile, some in enumerate(rows.reshape(-1, 32)):
            events += [load(row_bytes, offset=row * row_bytes, tensor=0) for row in some]
            events += [wait(len(events)), store(32 * row_bytes, offset=(rank * 67 + tile) * 32 * row_bytes, tensor=1)]
        lanes.append(events)
    log = cores(*lanes)
    in_batches = report(log, CHIP)
    monkeypatch.setattr(condensed, "_in_batches", lambda log, burst_bytes: log)
    singly = report(log, CHIP)
    assert in_batches.cycles == pytest.approx(singly.cycles, rel=0.03)
    assert in_batches.ddr_read_bytes == singly.ddr_read_bytes
