"""Runs as Chrome trace JSON, which Perfetto opens: a process for each run, and two threads for each core."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from emu.render.activity import CORE_STATES, DMA_STATES, Activity, Floats

Record = dict[str, Any]

_STAGES_TID, _PHASES_TID = 1, 2


def chrome_json(runs: Iterable[tuple[str, Activity]]) -> Iterator[bytes]:
    """Yields the file in pieces, since the JSON of a long run is far larger than its log."""
    yield b'{"displayTimeUnit":"ns","traceEvents":['
    encode, comma = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode, ""
    for pid, (title, activity) in enumerate(runs, 1):
        # Perfetto takes a thread's id to be unique among all processes.
        for record in _records(title, activity):
            yield f"{comma}\n{encode(record | {'pid': pid, 'tid': 1000 * pid + record.get('tid', 0)})}".encode()
            comma = ","
    yield b"\n]}\n"


def _records(title: str, activity: Activity) -> Iterator[Record]:
    yield {"ph": "M", "name": "process_name", "args": {"name": title}}
    if activity.stages:
        yield from _track(_STAGES_TID, "stages")
    for stage in activity.stages:
        facts = {key: value for key, value in stage.items() if key != "name" and value is not None}
        start = facts.pop("start_cycle")
        yield _slice(activity, _STAGES_TID, "stage", stage["name"], start, start + stage["cycles"], facts)
    yield from _track(_PHASES_TID, "phases")
    spans = zip(activity.log.phases, activity.phase_starts.tolist(), activity.phase_ends.tolist(), strict=True)
    for name, start, end in spans:
        yield _slice(activity, _PHASES_TID, "phase", name, start, end, {})
    for core in activity.spans:
        for index, (lane, states) in enumerate((("compute", CORE_STATES), ("DMA", DMA_STATES)), 1):
            tid = _PHASES_TID + 2 * core + index
            yield from _track(tid, f"core {core} {lane}")
            yield from _lane(activity, tid, core, states)
    yield from _counter("DDR", *activity.ddr_curve, activity.clock_ghz)
    if activity.report.smc_read_bytes or activity.report.smc_write_bytes:
        yield from _counter("SMC", *activity.smc_curve, activity.clock_ghz)


def _track(tid: int, name: str) -> Iterator[Record]:
    yield {"ph": "M", "name": "thread_name", "tid": tid, "args": {"name": name}}
    yield {"ph": "M", "name": "thread_sort_index", "tid": tid, "args": {"sort_index": tid}}


def _lane(activity: Activity, tid: int, core: int, states: tuple[str, ...]) -> Iterator[Record]:
    spans = [activity.spans[core][state] for state in states]
    rows = np.concatenate(
        [np.c_[s.starts, s.ends, s.log_indices, np.full(s.starts.size, i)] for i, s in enumerate(spans)]
    )
    for row in rows[np.argsort(rows[:, 0])]:
        start, end, index, state = row.tolist()
        name, facts = activity.describe(core, states[state], index)
        facts |= {end: f"{facts[end]:#010x}" for end in ("source", "target") if end in facts}
        yield _slice(activity, tid, states[state], name, start, end, facts)


def _slice(activity: Activity, tid: int, category: str, name: str, start: int, end: int, facts: Record) -> Record:
    # Perfetto counts whole nanoseconds. Were a start and a length rounded apart, neighbours could overlap.
    first_ns, last_ns = round(start / activity.clock_ghz), round(end / activity.clock_ghz)
    times = {"ts": first_ns / 1000, "dur": (last_ns - first_ns) / 1000}
    return {"ph": "X", "name": name, "cat": category, "tid": tid, **times, "args": {"cycles": end - start, **facts}}


def _counter(name: str, cycles: Floats, gbps: Floats, clock_ghz: float) -> Iterator[Record]:
    nanoseconds = np.rint(cycles / clock_ghz)
    last = np.diff(nanoseconds, append=np.inf) > 0
    for ns, rate in zip(nanoseconds[last].tolist(), gbps[last].tolist(), strict=True):
        yield {"ph": "C", "name": name, "ts": ns / 1000, "args": {"GB/s": round(rate, 6)}}
