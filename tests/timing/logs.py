"""Event logs written by hand, so that the engine is tested without compiling a kernel."""

import numpy as np

from emu.chips import load_chip
from emu.log.counts import MEASURES, TALLY
from emu.log.events import CHARGE, COMPUTE, DDR, EVENT, LOAD, STORE, WAIT, Log
from emu.runtime.run import Run, Subject


def load(row_bytes, rows=1, stride=None, **fields):
    return {"kind": LOAD, "region": DDR, "rows": rows, "row_bytes": row_bytes, "stride": stride or row_bytes} | fields


def store(*args, **fields):
    return load(*args, **fields) | {"kind": STORE}


def wait(ticket):
    """A ticket is the DMA's place among its core's events, from 1."""
    return {"kind": WAIT, "count": ticket}


def charge(cycles):
    return {"kind": CHARGE, "count": cycles}


def compute(**fields):
    """One piece, with an amount for each measure."""
    return {"kind": COMPUTE, "measures": fields}


def phases(*steps, launched=False):
    """Each phase is a list with each core's events. A core's DMAs are in a tensor of its own, unless they name one."""
    count = len(steps[0])
    flat, bounds = [], np.zeros((len(steps) + 1, count), np.int64)
    for rank in range(count):
        bounds[0, rank] = len(flat)
        for phase, step in enumerate(steps):
            flat += [{"tensor": rank} | event for event in step[rank]]
            bounds[phase + 1, rank] = len(flat)
    events = np.zeros(len(flat), EVENT)
    events["tile"] = -1
    tallies, ends = [], [0]
    for event, fields in zip(events, flat, strict=True):
        for name, value in fields.items():
            if name == "measures":
                event["offset"], event["count"] = len(tallies), len(value)
                tallies += [(MEASURES.index(measure), 0, 0, 0, amount) for measure, amount in value.items()]
            else:
                event[name] = value
        ends.append(len(tallies))
    counts = np.array(tallies, TALLY), np.array(ends)[bounds]
    return Log(events, bounds, tuple(range(count)), tuple(map(str, range(len(steps)))), (), launched, *counts)


def cores(*lanes, launched=False):
    return phases(lanes, launched=launched)


def report(log, chip=None, background_gbps=0.0):
    nothing = [0] * len(log.cores)
    return Run(Subject(tiles=nothing, l2_peak_bytes=nothing), log, load_chip(chip), background_gbps).report
