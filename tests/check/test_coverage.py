"""The checker decides by what is touched, however the code spells it; and it knows what nothing has written."""

import tracemalloc

import numba
import numpy as np
import pytest

import emu
from emu.machine.shadow import LINE, LINE_BYTES
from tests.check.test_checker import X, fault_and_twin, line_of


@emu.kernel
def roundabout(core, x, y, way, faulty):
    a, b = core.alloc((4, 4), np.float32), core.alloc((4, 4), np.float32)
    core.fill(b, 1)
    ticket = core.load(a, x, 0)
    if not faulty:
        core.wait(ticket)
    chosen = a if way >= 0 else None
    if way == 0 and chosen is not None:
        b[0, 0] = chosen[1, 1]
    elif way == 1:
        for each in (b, a):
            b[0, 1] += each[2, 2]
    elif way == 2:
        b[0, 2] = a.flat[5]
    elif way == 3:
        b[0, 3] = np.concatenate((b, a))[7, 0]
    else:
        for row in a:
            b[1, 0] += row[0]
    core.wait_all()


WAYS = ["= chosen[", "+= each", "a.flat", "np.concatenate", "+= row"]


@pytest.mark.parametrize("way", range(len(WAYS)), ids=WAYS)
def test_a_buffer_in_flight_is_seen_behind_any_name(dev, way):
    fault = fault_and_twin(dev, roundabout, way)
    assert (fault.kind, fault.line) == ("missing-wait", line_of(roundabout, WAYS[way]))


@emu.kernel
def rows_in_turn(core, x, y, faulty):
    """Taking a row's view touches nothing, so each row may be used as soon as its own load is done."""
    rows = core.alloc((2, 8), np.float32)
    first, second = core.load(rows[0], x, 0), core.load(rows[1], x, 8)
    for place, row in enumerate(rows):
        core.wait(first if faulty or not place else second)
        row[0] += row.flat[7]


def test_iterating_over_rows_is_no_use_of_them(dev):
    assert fault_and_twin(dev, rows_in_turn).elements == (8, 9)


@emu.kernel
def accumulate(core, x, y, slip):
    tile, sums = core.alloc(16, np.float32), core.alloc(1, np.float32)
    if slip != 1:
        core.fill(sums, 0)
    core.wait(core.load(tile[:10], x, 0))
    for i in range(10):
        sums[0] += tile[i]
    sums[0] = sums[0] + core.sum(tile if slip == 2 else tile[:10])
    core.wait(core.store(y, 0, sums))


@pytest.mark.parametrize(("slip", "line"), [(1, "+= tile"), (2, "core.sum")])
def test_a_read_of_unwritten_l2_is_named_though_the_answer_is_right(dev, slip, line):
    y = np.zeros(1, np.float32)
    assert dev.launch(accumulate, X, y, 0, core_mask=1, check=True).report.warnings == []
    (warning,) = dev.launch(accumulate, X, y, slip, core_mask=1, check=True).report.warnings
    assert y[0] == 90
    assert f":{line_of(accumulate, line)})" in warning


@emu.kernel
def move(core, x, y, count):
    buffer = core.alloc(count, np.float32)
    core.wait(core.load(buffer, x, 0))
    core.wait(core.store(y, 0, buffer))


def through_scratch(dev, first, second, host_fills=False):
    with dev.job(core_mask=1, check=True) as job:
        between = job.scratch(64, np.float32, "between")
        out = job.output(64, np.float32)
        if host_fills:
            between[first:] = 0
        job.phase(move, X, between, first)
        job.phase(move, between, out, second)
    return job.report.warnings


def test_unwritten_scratch_and_outputs(dev):
    assert through_scratch(dev, 64, 64) == through_scratch(dev, 40, 64, host_fills=True) == []
    (loaded,) = through_scratch(dev, 40, 64)
    assert "between[40]" in loaded
    assert f":{line_of(move, 'core.load')})" in loaded
    (left,) = through_scratch(dev, 64, 61)
    assert "3 of the elements of output are left unwritten, from output[61]" in left
    assert f":{line_of(through_scratch, 'job.output')})" in left


@emu.kernel
def every_other_column(core, y, slip):
    side = y.shape[0]
    column = core.alloc(side, np.float32)
    core.fill(column, 0)
    for x in range(core.rank, side, 2):
        core.wait(core.store_strided(y, x - slip * (x == side - 1), column, side, side))


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="it makes four million accesses")
def test_the_shadow_needs_less_memory_than_the_tensor(dev):
    """Each of two cores stores every other column of 16 MiB, an element a row."""
    y = np.zeros((2048, 2048), np.float32)
    dev.launch(every_other_column, y[:8, :8].copy(), 0, core_mask=3, check=True)
    tracemalloc.start()
    with pytest.raises(emu.KernelFault, match="race") as raised:
        dev.launch(every_other_column, y, 1, core_mask=3, check=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert raised.value.elements == (2046, 2047)
    mapped = y.nbytes // LINE_BYTES * LINE.itemsize  # which tracemalloc does not see
    assert peak + mapped < y.nbytes
