"""Runs made from logs written by hand, so that each picture can be checked on paper and nothing is compiled."""

import io

import numpy as np
import pytest
from rich.console import Console

from emu.log.events import CHARGE, DDR, EVENT, KINDS, LOAD, STORE, WAIT, Log, Placement
from emu.runtime.run import Run, Subject


def _event(kind, amount):
    event = np.zeros((), EVENT)
    event["kind"], event["tile"] = KINDS.index(kind), 7
    if event["kind"] in (LOAD, STORE):
        event["region"], event["rows"], event["row_bytes"], event["offset"] = DDR, 1, amount, 0x100
        event["l2_offset"] = 0x40
    if event["kind"] in (WAIT, CHARGE):
        event["count"] = amount
    return event


@pytest.fixture(scope="session")
def scripted(toy):
    """`scripted({phase: {core: [("load", bytes), ("wait", ticket), ("charge", cycles)]}})` is a run on the toy chip."""

    def make(phases, chip=None, tensor="x", background_gbps=0.0):
        cores = tuple(sorted({core for phase in phases.values() for core in phase})) or (0,)
        events, bounds = [], np.zeros((len(phases) + 1, len(cores)), np.int64)
        for rank, core in enumerate(cores):
            bounds[0, rank] = len(events)
            for place, phase in enumerate(phases.values(), 1):
                events += [_event(*step) for step in phase.get(core, ())]
                bounds[place, rank] = len(events)
        tensors = (Placement(tensor, "ddr", 0x8000_0000, 2**20, 1),)
        log = Log(np.array(events, EVENT), bounds, cores, tuple(phases), tensors, launched=True)
        zeros = [0] * len(cores)
        subject = Subject("demo", core_mask=sum(1 << core for core in cores), tiles=zeros, l2_peak_bytes=zeros)
        return Run(subject, log, chip or toy(), background_gbps)

    return make


@pytest.fixture(scope="session")
def two_phases(scripted):
    """1,000 cycles. In `read`, core 0 waits 400 for a load and computes 200, while core 2 computes 100.

    In `write`, core 0 computes 100, and core 2 waits 400 for a store that the kernel left in flight.
    """
    return scripted(
        {
            "read": {0: [("load", 3500), ("wait", 1), ("charge", 200)], 2: [("charge", 100)]},
            "write": {0: [("charge", 100)], 2: [("store", 3500)]},
        }
    )


@pytest.fixture(scope="session")
def draw():
    """At the default width the lanes have 50 columns."""

    def text_of(renderable, width=68, encoding="utf-8", **settings):
        file = io.TextIOWrapper(io.BytesIO(), encoding, newline="")
        Console(file=file, width=width, **{"force_terminal": False} | settings).print(renderable)
        file.seek(0)
        return file.read()

    return text_of
