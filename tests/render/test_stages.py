"""Stages in the report's table, in the trace and in Perfetto, and the SMC in all three."""

import json
from dataclasses import replace
from itertools import pairwise

import pytest

from emu.log.events import SMC
from emu.runtime.run import Run
from emu.runtime.stages import Stage


@pytest.fixture(scope="module")
def staged(scripted):
    """`staged({name: steps})` has a stage of one phase for each name, on one core."""

    def make(steps, in_smc=False):
        run = scripted({f"phase{place}": {0: each} for place, each in enumerate(steps.values())})
        stages = [Stage(name, "op", place, 1, place + 1) for place, name in enumerate(steps)]
        log = run.log
        if in_smc:
            log.events["region"] = SMC
            log = replace(log, tensors=(log.tensors[0]._replace(region="smc"),))
        return Run(replace(run._subject, stages=stages, peak_bytes={"ddr": 2048}), log, run.chip, 0.0)

    return make


@pytest.fixture(scope="module")
def hundreds(staged):
    return staged({f"layer{place}": [("charge", 3000 if place == 150 else 10)] for place in range(300)})


def line_of(text, start):
    return next(line for line in text.splitlines() if line.strip().startswith(start))


def test_a_row_has_its_cycles_share_and_bar(staged, draw):
    text = draw(staged({"small": [("charge", 250)], "[red]big\x1b": [("charge", 750)]}).report, 100)
    assert line_of(text, "small").split()[:5] == ["small", "op", "250", "25.0%", "███▍"]
    assert line_of(text, "[red]").split()[:5] == ["[red]big\\x1b", "op", "750", "75.0%", "█" * 10]
    assert line_of(text, "Total").split()[:3] == ["Total", "1,000", "100.0%"]


@pytest.mark.parametrize("width", [60, 80, 200])
def test_no_name_or_number_is_cut(staged, draw, width):
    name = "/encoder/layer.0/attention/output/LayerNorm/Add_1"
    text = draw(staged({name: [("charge", 123_456_789)], "next": [("load", 5000)]}).report, width, "ascii")
    table = text[text.index("Stage") :]
    assert name in table
    assert table.count("123,456,789") == 1
    assert max(map(len, text.splitlines())) <= width


def test_a_long_table_ends_with_the_costliest(hundreds, draw):
    after = draw(hundreds.report, 100).partition("The costliest 5 of 300 stages take 50.8%:\n")[2]
    assert after.split()[:3] == ["layer150", "op", "3,000"]


def test_the_trace_marks_stages_above_their_phases(staged, draw):
    text = draw(staged({"first": [("charge", 400)], "second": [("charge", 600)]}).trace)
    assert line_of(text, "stage")[8:] == "├ first ".ljust(20, "─") + "├ second ".ljust(30, "─")
    assert "├ phase1" in line_of(text, "phase")


def test_hundreds_of_stages_take_a_few_lines_and_name_the_longest(hundreds, draw):
    text = draw(hundreds.trace)
    assert "┄┄├ layer150 ─" in line_of(text, "stage")
    assert len(text.splitlines()) < 30
    assert "layer149" in draw(hundreds.trace.zoom(1480, 1500))


def test_the_smc_has_a_line_a_lane_and_a_counter(staged, draw, tmp_path):
    """4,500 bytes take 50 + 450 cycles of the 1,000."""
    steps = {"read": [("load", 4500), ("wait", 1)], "work": [("charge", 500)]}
    run = staged(steps, in_smc=True)
    assert line_of(draw(run.report), "SMC").split()[1:4] == ["4.4", "KiB", "read,"]
    assert line_of(draw(run.trace), "SMC")[8:58] == "▂" * 25 + " " * 25
    assert "SMC" not in draw(staged(steps).trace) + draw(staged(steps).report)

    run.trace.write_perfetto(tmp_path / "trace.json")
    records = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    counter = [(r["ts"] * 1000, r["args"]["GB/s"]) for r in records if r["name"] == "SMC"]
    assert sum((later - ns) * gbps for (ns, gbps), (later, _) in pairwise(counter)) == pytest.approx(4500)
    slices = [(r["name"], r["ts"], r["dur"]) for r in records if r.get("cat") == "stage"]
    assert slices == [("read", 0, 0.5), ("work", 0.5, 0.5)]
