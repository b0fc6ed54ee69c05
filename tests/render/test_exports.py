import json
from collections import Counter, defaultdict
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pytest

import emu
from emu.render.activity import CORE_STATES
from kernels import where


@pytest.fixture(scope="module")
def run(dev):
    return where(dev, np.random.default_rng(0).random((90, 200)) < 0.1, core_mask=0b1101)


def records_of(trace, folder):
    trace.write_perfetto(folder / "trace.json")
    return json.loads((folder / "trace.json").read_text("ascii"))["traceEvents"]


def test_perfetto_durations_and_bytes_add_up_to_the_report(run, tmp_path):
    records, report = records_of(run.trace.zoom(0, 10, [0]), tmp_path), run.report
    tracks = {r["tid"]: r["args"]["name"] for r in records if r["name"] == "thread_name"}
    microseconds, nbytes = Counter(), Counter()
    for record in (r for r in records if r["ph"] == "X"):
        microseconds[tracks[record["tid"]], record["cat"]] += record["dur"]
        nbytes[tracks[record["tid"]], record["cat"]] += record["args"].get("bytes", 0)
    for core in report.cores:
        for state in CORE_STATES:
            cycles = getattr(core, f"{state}_cycles")
            assert microseconds[f"core {core.core} compute", state] == pytest.approx(cycles / 1000)
        assert nbytes[f"core {core.core} DMA", "load"] == core.ddr_read_bytes
        assert nbytes[f"core {core.core} DMA", "store"] == core.ddr_write_bytes
    assert [r["name"] for r in records if r.get("cat") == "phase"] == list(run.log.phases)
    counter = [(r["ts"] * 1000, r["args"]["GB/s"]) for r in records if r["ph"] == "C"]
    moved = sum((later - ns) * gbps for (ns, gbps), (later, _) in pairwise(counter))
    assert moved == pytest.approx(report.ddr_read_bytes + report.ddr_write_bytes, rel=0.01)
    assert counter[0][1] == counter[-1][1] == 0


def test_perfetto_records_keep_the_formats_rules(run, toy, tmp_path):
    """At a clock whose cycles are no whole nanoseconds, since Perfetto drops slices that overlap in part."""
    records = records_of(emu.compare(run, run.retime(toy(core_clock_ghz=1.3))), tmp_path)
    slices = defaultdict(list)
    for record in records:
        assert record["ph"] in ("M", "X", "C")
        assert [type(record[key]) for key in ("name", "pid", "tid", "args")] == [str, int, int, dict]
        if record["ph"] == "X":
            slices[record["pid"], record["tid"]].append((round(record["ts"] * 1000), round(record["dur"] * 1000)))
        if record["ph"] == "C":
            assert all(type(value) is float and value >= 0 for value in record["args"].values())
    assert set(slices) == {(r["pid"], r["tid"]) for r in records if r["name"] == "thread_name"}
    assert len({tid for _, tid in slices}) == len(slices) == 2 * (1 + 2 * 3)
    for track in slices.values():
        assert all(0 <= start <= start + length <= later for (start, length), (later, _) in pairwise(track))


def test_the_svg_stands_alone_and_keeps_names_as_text(scripted):
    svg = scripted({"<script>&\x00": {0: [("load", 1000), ("wait", 1), ("charge", 150)]}}).trace.to_svg(68)
    root = ElementTree.fromstring(svg)
    assert {element.tag.partition("}")[2] for element in root} == {"title", "rect", "text", "path"}
    assert not any(word in svg.replace('xmlns="http', "") for word in ("http", "href", "url(", "@"))
    assert {"core 0", "<script>&\\x00"} <= set(root.itertext())
    assert "h200v17h-200z" in svg  # compute takes half of 50 columns, each 8 by 17 pixels


def test_an_export_that_cannot_be_made_is_refused(two_phases, tmp_path):
    for write in (two_phases.trace.write_svg, two_phases.trace.write_perfetto):
        with pytest.raises(emu.EmuError, match="Create its folder"):
            write(tmp_path / "absent" / "trace")
    with pytest.raises(emu.EmuError, match="60 to 1000"):
        two_phases.trace.to_svg(10)
