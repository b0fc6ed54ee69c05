"""Cores that wait for each other: what it costs on paper, and how the trace shows it."""

import json

import numpy as np
import pytest

import emu


@emu.kernel
def relay(core, x, y, first, meet):
    """Each core in turn, from the rank `first` on, works for 1,000 cycles and adds to what the last one stored."""
    tile = core.alloc(250, np.int32)
    turn = (core.rank - first) % core.group_size
    if turn:
        core.wait_signal((core.rank - 1) % core.group_size)
    core.wait(core.load(tile, y if turn else x, 0))
    tile += 1
    core.charge(1000)
    core.wait(core.store(y, 0, tile))
    core.signal((core.rank + 1) % core.group_size)
    if meet:
        core.barrier()
        core.wait(core.load(tile, y, 0))
        core.wait(core.store(x, 0, tile[: 250 * (turn == 1)]))


@pytest.mark.parametrize("check", [False, True])
@pytest.mark.parametrize("first", [0, 1, 2])
def test_signals_order_cores_whichever_runs_first(toy, first, check):
    """A turn is 150 cycles to load, 1,000 of work and 150 to store, and a signal takes 7."""
    x, y = np.zeros(250, np.int32), np.zeros(250, np.int32)
    dev = emu.Device(toy(sync_signal_cycles=7))
    report = dev.launch(relay, x, y, first, False, core_mask=0b10101, check=check).report
    assert (set(y), report.cycles) == ({3}, 3 * 1300 + 2 * 7)
    assert [core.barrier_cycles for core in report.cores] == np.roll([0, 1307, 2614], first).tolist()


def test_a_barrier_inside_a_kernel_costs_as_one_between_phases(toy):
    x, y = np.zeros(250, np.int32), np.zeros(250, np.int32)
    run = emu.Device(toy(sync_barrier_cycles=40)).launch(relay, x, y, 1, True, core_mask=0b11)
    assert (set(x), run.log.phases, run.report.cycles) == ({2}, ("relay", "relay 2"), 2 * 1300 + 40 + 2 * 150)


def test_the_trace_and_perfetto_show_the_wait(toy, tmp_path):
    run = emu.Device(toy()).launch(relay, *np.zeros((2, 250), np.int32), 1, False, core_mask=0b1010)
    (wait,) = [event for event in run.trace.events() if event.state == "barrier"]
    assert (wait.core, wait.name, wait.start, wait.cycles) == (1, "signal from core 3", 0, 1300)
    run.trace.write_perfetto(tmp_path / "trace.json")
    records = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [each["args"]["cycles"] for each in records if each["name"] == "signal from core 3"] == [1300]


def test_a_stage_that_waits_has_its_own_cycles(toy):
    with emu.Device(toy()).job(0b11) as job:
        for name in ("one", "two"):
            with job.stage(name):
                job.phase(relay, *np.zeros((2, 250), np.int32), 1, False)
    assert [stage["cycles"] for stage in job.report.stages] == [2600, 2600]


@emu.kernel
def to_nobody(core):
    core.signal(core.rank + 1)


def test_a_signal_needs_a_masked_core(dev):
    with pytest.raises(emu.KernelFault, match="no core has the rank 2") as raised:
        dev.launch(to_nobody, core_mask=0b110)
    assert raised.value.cores == (2,)


@emu.kernel
def doubling(core, blocks, in_place):
    for _, x, w, out in core.blocks(blocks):
        for column in range(out.shape[1]):
            if in_place:
                w[column] *= np.float32(2)  # the faulty line
            out[0, column] = x[0, column] * w[column]


def test_a_write_to_an_inputs_block_is_named_if_the_block_is_used_again(dev):
    def warnings(rows, in_place):
        with dev.job(1, check=True) as job:
            operands = np.ones((rows, 8), "f"), np.ones(8, "f"), job.output((rows, 8), "fp32")
            job.phase(doubling, job.blocks("r c, c -> r c", *operands, sizes={"r": 1}), in_place)
        return job.report.warnings

    assert warnings(2, False) == warnings(1, True) == []
    (warning,) = warnings(2, True)
    assert "an input's block is written" in warning
    assert f":{doubling.py_func.__code__.co_firstlineno + 5})" in warning
