"""One table of planted faults, through both languages. Each kernel is its own mended twin when `bad` is 0."""

from pathlib import Path

import numpy as np
import pytest

import emu

SOURCE = Path(__file__).with_name("twins.c")
ALWAYS, CHECKED, WARNING = range(3)
FAULTS = {
    "long_dma": (ALWAYS, "out-of-bounds", (1, 2), "a DMA reaches x[1:65], and x has 64 elements"),
    "store_to_input": (ALWAYS, "out-of-bounds", (1, 2), "a store to x[0:1], which is read-only"),
    "skipped_barrier": (ALWAYS, "deadlock", (1,), "a barrier for 2 cores is reached by 1: core 2 ended without it"),
    "no_signal": (ALWAYS, "deadlock", (1,), "no core can go on"),
    "endless": (ALWAYS, "deadlock", (1, 2), "spins for ever, since nothing in it changes its condition"),
    "read_in_flight": (CHECKED, "missing-wait", (1, 2), "the buffer for x[3:4] is read while a DMA that writes it"),
    "written_in_flight": (CHECKED, "missing-wait", (1, 2), "buffer for y[0:1] is written while a DMA that reads it"),
    "signal_in_flight": (CHECKED, "missing-wait", (1,), "y[0:16] is read while a DMA of core 2 that writes it"),
    "write_race": (CHECKED, "race", (1, 2), "core 1 writes y[15:16], which core 2 writes"),
    "no_barrier": (CHECKED, "race", (1, 2), "core 1 writes y[0:16], which core 2 reads"),
    "early_signal": (CHECKED, "race", (1, 2), "core 1 writes y[0:16], which core 2 reads"),
    "unset_l2": (WARNING, None, (1, 2), "L2 is read, and nothing in this job has written it"),
    "unset_scratch": (WARNING, None, (1, 2), "scratch[1] is read, and nothing in this job has written it"),
    "never_waited": (WARNING, None, (1, 2), "a DMA is never waited for"),
}
NAMES = tuple(FAULTS)


@emu.kernel
def in_python(core, x, y, scratch, which, bad):
    """One kernel for all, since each would take seconds to compile. `which` is a position in FAULTS."""
    l2, one, rank = core.alloc(64, np.int32), core.alloc(1, np.int32), core.rank
    tile, one[0] = l2[:16], 1
    if 7 <= which <= 10:
        core.wait(core.load(tile, x, 0))
    if which == 0:
        core.wait(core.load(l2, x, bad))  # long_dma
    elif which == 1:
        core.wait(core.store(x if bad else y, rank, one))  # store_to_input
    elif which == 2 and not (bad and rank):
        core.barrier()  # skipped_barrier
    elif which == 3 and rank and not bad:
        core.signal(0)
    elif which == 3 and not rank:
        core.wait_signal(1)  # no_signal
    elif which == 4:
        core.wait(core.load(one, x, 1 - bad))
        while not one[0]:  # endless
            pass
    elif which == 5:
        ticket = core.load(tile, x, 0)
        core.wait(0 if bad else ticket)
        l2[16] = l2[3] + 1  # read_in_flight
        core.wait_all()
    elif which == 6:
        ticket = core.store(y, rank, one)
        core.wait(0 if bad else ticket)
        one[0] = 2  # written_in_flight
        core.wait_all()
    elif which == 7 and rank:
        ticket = core.store(y, 0, tile)
        core.wait(0 if bad else ticket)
        core.signal(0)
        core.wait_all()
    elif which == 7:
        core.wait_signal(1)
        core.wait(core.load(tile, y, 0))  # signal_in_flight
    elif which == 8:
        core.wait(core.store(y, rank * (16 - bad), tile))  # write_race
    elif which == 9:
        if not rank:
            core.wait(core.store(y, 0, tile))  # no_barrier
        if not bad:
            core.barrier()
        if rank:
            core.wait(core.load(tile, y, 0))
    elif which == 10 and not rank:
        if bad:
            core.signal(1)
        core.wait(core.store(y, 0, tile))  # early_signal
        if not bad:
            core.signal(1)
    elif which == 10:
        core.wait_signal(0)
        core.wait(core.load(tile, y, 0))
    elif which == 11:
        core.wait(core.load(l2[: 16 - bad], x, 0))
        core.wait(core.store(y, 16 * rank, tile))  # unset_l2
    elif which == 12:
        core.wait(core.store(scratch, 2 * rank, one))
        core.wait(core.load(one, scratch, 2 * rank + bad))  # unset_scratch
    elif which == 13:
        ticket = core.load(tile, x, 0)  # never_waited
        core.wait(0 if bad else ticket)


def launch(dev, language, name, bad, check):
    with dev.job(0b110, check=check) as job:
        x, y = job.input(np.arange(64, dtype=np.int32), "x"), np.zeros(64, np.int32)
        scratch = job.scratch(4, "int32")
        if language == "python":
            job.phase(in_python, x, y, scratch, NAMES.index(name), bad)
        else:
            job.phase(emu.compile_c(SOURCE).twins, x, y, scratch, np.zeros(1, np.int32), NAMES.index(name), bad)
    return job.report


def line_of(language, name):
    path, mark = (Path(__file__), f"# {name}") if language == "python" else (SOURCE, f"/* {name} */")
    return str(path), next(n for n, line in enumerate(path.read_text().splitlines(), 1) if line.endswith(mark))


@pytest.mark.parametrize("name", FAULTS)
@pytest.mark.parametrize("language", ["python", "c"])
def test_a_fault_is_named_alike_in_both_languages_and_its_twin_is_silent(dev, language, name):
    found, kind, cores, words = FAULTS[name]
    for check in (False, True) if found == ALWAYS else (True,):
        assert launch(dev, language, name, 0, check).warnings == []
        if found == WARNING:
            (warning,) = launch(dev, language, name, 1, check).warnings
            assert all(part in warning for part in (words, "cores 1, 2", "{}:{})".format(*line_of(language, name))))
            continue
        with pytest.raises(emu.KernelFault) as raised:
            launch(dev, language, name, 1, check)
        fault = raised.value
        assert words in str(fault)
        assert (fault.kind, fault.cores, (fault.file, fault.line)) == (kind, cores, line_of(language, name))


@pytest.mark.parametrize("name", FAULTS)
@pytest.mark.parametrize("language", ["python", "c"])
def test_checking_changes_no_cycle(dev, language, name):
    assert launch(dev, language, name, 0, False).cycles == launch(dev, language, name, 0, True).cycles


def test_a_c_flag_that_lacks_volatile_is_told_so(dev):
    with pytest.raises(emu.KernelFault, match="declare the flag volatile"):
        launch(dev, "c", "endless", 1, False)
