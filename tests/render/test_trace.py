import io
import re
from dataclasses import replace

import pytest
from rich.cells import cell_len

import emu
from emu.render.window import parse_window


def lanes(text, name):
    """The 50 columns of each line that has this name."""
    return [line[8:58].rstrip() for line in text.splitlines() if line[:8].strip() == name]


def shares(text, name):
    return [line[58:].split() for line in text.splitlines() if line[:8].strip() == name]


def test_each_state_is_drawn_where_it_happened(two_phases, draw):
    text = draw(two_phases.trace)  # 20 cycles to a column
    assert lanes(text, "core 0") == ["░" * 20 + "█" * 15 + "·" * 15]
    assert lanes(text, "core 2") == ["█" * 5 + "═" * 25 + "░" * 20]
    assert lanes(text, "DMA") == ["◄" * 20, " " * 30 + "►" * 20]
    assert lanes(text, "phase") == ["├ read ".ljust(30, "─") + "├ write ".ljust(20, "─")]
    assert [lanes(text, f"core {core}") for core in (1, 3, 7)] == [["off"]] * 3
    assert shares(text, "core 0") == [["30%", "40%"]]
    assert shares(text, "DMA") == [["40%"], ["40%"]]
    assert all(word in text for word in ("compute", "waiting on DMA", "at a barrier", "idle", "load", "store"))


def test_ddr_is_drawn_against_its_peak(two_phases, draw):
    text = draw(two_phases.trace)
    _, *rows = text[text.index("   peak") :].splitlines()[:5]
    assert [row.ljust(58)[18] for row in rows] == [" ", " ", "█", "█"]  # 10 of 20 GB/s
    assert lanes(text, "DDR")[0][:3] == "  █"  # nothing flows during set-up
    assert "7.00 of 20 GB/s" in text
    assert shares(text, "DDR") == [["35%"]]


def test_the_axis_has_cycles_and_time(scripted, toy, draw):
    text = draw(scripted({"p": {0: [("charge", 50_000)]}}, toy(core_clock_ghz=2.0)).trace)
    assert lanes(text, "cycles") == ["0         10k       20k       30k       40k"]
    assert lanes(text, "time") == ["0         5 us      10 us     15 us     20 us"]


def test_labels_stay_apart_deep_in_a_long_run(scripted, draw):
    text = draw(scripted({"p": {0: [("charge", 10**10)]}}).trace.zoom(9_000_000_000, 9_000_000_050))
    assert lanes(text, "cycles")[0].split() == ["9,000,000,000", "9,000,000,020", "9,000,000,"]
    assert "9,000,000,020 ns" in text


@pytest.mark.parametrize(("compute_cycles", "mark"), [(1, "▁"), (20, "▂"), (60, "▄"), (180, "▆")])
def test_crowded_columns_are_shaded_by_share(scripted, draw, compute_cycles, mark):
    """Each column holds 20 whole rounds, so that any sample would see one state only."""
    steps = [step for i in range(1000) for step in (("load", 100), ("wait", 3 * i + 1), ("charge", compute_cycles))]
    assert lanes(draw(scripted({"p": {0: steps}}).trace), "core 0") == [mark * 50]


def test_dma_is_shaded_by_share_and_direction(scripted, draw):
    def lane(kinds, pause):
        steps = [step for i in range(200) for step in ((kinds[i % 2], 100), ("wait", 3 * i + 1), ("charge", pause))]
        return set(lanes(draw(scripted({"p": {0: steps}}).trace), "DMA")[0])

    assert lane(("load", "load"), 30) == {"«"}
    assert lane(("store", "store"), 6000) == {"›"}
    assert lane(("load", "store"), 0) == {"◆"}


def test_zoom_shows_a_window_of_chosen_cores(two_phases, draw):
    text = draw(two_phases.trace.zoom(300, 500).zoom(cores=[0]))
    assert lanes(text, "core 0") == ["░" * 25 + "█" * 25]
    assert shares(text, "core 0") == [["50%", "50%"]]
    assert not any(word in text for word in ("core 2", "off", "write"))
    assert draw(two_phases.trace.zoom(900, 10**30)) == draw(two_phases.trace.zoom(900))
    assert "core 2" in draw(two_phases.trace)


def test_zoom_goes_below_a_cycle_to_a_column(two_phases, draw):
    assert lanes(draw(two_phases.trace.zoom(399, 401)), "core 0") == ["░" * 25 + "█" * 25]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"start": -1}, "Start at 0"),
        ({"start": 5, "stop": 5}, "stop after"),
        ({"start": 1000}, "over at 1,000"),
        ({"stop": "9"}, "integer"),
        ({"cores": [8]}, "0 to 7"),
        ({"cores": []}, "0 to 7"),
    ],
)
def test_a_bad_zoom_is_refused(two_phases, arguments, message):
    with pytest.raises(emu.EmuError, match=message):
        two_phases.trace.zoom(**arguments)


def test_windows_are_typed_as_the_axis_spells_them():
    assert parse_window("20k:1.5M") == (20_000, 1_500_000)
    assert parse_window("1,200:") == (1200, None)
    assert parse_window(":7") == (None, 7)


def test_compared_runs_share_a_scale_of_time_not_of_cycles(scripted, toy, draw):
    work = {"p": {0: [("charge", 1000)]}}
    slow, fast = scripted(work), scripted(work, toy(core_clock_ghz=2.0))
    text = draw(emu.compare(slow, fast))
    assert lanes(text, "core 0") == ["█" * 50, "█" * 25]
    assert shares(text, "core 0") == [["100%", "0%"]] * 2
    assert "2.00 times as fast" in text
    text = draw(emu.compare(fast, slow, labels=["new", "old"]))
    assert lanes(text, "core 0") == ["█" * 25, "█" * 50]
    assert "old: demo" in text
    assert "2.00 times as slow" in text
    assert "has ended" in draw(emu.compare(slow, fast).zoom(600))


def test_compare_refuses_what_is_not_two_runs(two_phases):
    for runs in ([two_phases], [two_phases, two_phases.report]):
        with pytest.raises(emu.EmuError, match="two or more runs"):
            emu.compare(*runs)
    with pytest.raises(emu.EmuError, match="one name for each"):
        emu.compare(two_phases, two_phases, labels=["a"])


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
@pytest.mark.parametrize("width", [60, 61, 80, 160, 200])
def test_it_fits_and_names_stay_text(scripted, toy, draw, width, encoding):
    steps = {0: [("load", 5000), ("charge", 900)]}
    chip = replace(toy(), name="[/bold]:smile:")
    run = scripted({"[red]x": steps, "阶段\x1b[2J\n": steps}, chip, "[/]é", background_gbps=3)
    text = draw(run.trace, width, encoding) + draw(run.trace.events(), width, encoding)
    assert max(map(cell_len, text.splitlines())) == width
    assert all(name in text for name in ("[/bold]:smile:", "[red]x", "[/]", "3 GB/s of background load"))
    assert "\x1b" not in text
    assert [cell_len(line) for line in text.splitlines() if line.endswith("busy wait")] == [width]


def test_without_colour_the_marks_are_the_same_and_all_differ(two_phases, draw):
    coloured, plain = (
        draw(two_phases.trace, force_terminal=True, color_system="truecolor", no_color=off) for off in (False, True)
    )
    assert "38;2;" in coloured
    assert "38;2;" not in plain
    assert re.sub(r"\x1b\[[0-9;]*m", "", coloured) == draw(two_phases.trace)
    text = draw(two_phases.trace, encoding="ascii")
    assert lanes(text, "core 0") == ["~" * 20 + "#" * 15 + "." * 15]
    assert lanes(text, "core 2") == ["#" * 5 + "=" * 25 + "~" * 20]
    assert lanes(text, "DMA") == ["L" * 20, " " * 30 + "S" * 20]


@pytest.mark.parametrize("phases", [{}, {"empty": {0: []}}])
def test_a_run_of_no_cycles_says_so(scripted, two_phases, draw, phases):
    run = scripted(phases)
    assert "Nothing took any time" in draw(run.trace.zoom(0, 10))
    assert "Nothing took any time" in draw(emu.compare(run, two_phases))
    assert "No events" in draw(run.trace.events())


def test_a_launch_alone_is_idle(scripted, toy, draw):
    text = draw(scripted({}, toy(sync_launch_cycles=300)).trace)
    assert lanes(text, "core 0") == ["·" * 50]
    assert "launch" in lanes(text, "phase")[0]
    assert lanes(text, "DDR") == ["no traffic"]


def test_short_phases_are_named_above_or_counted_below(scripted, draw):
    long, short = {0: [("charge", 1000)]}, {0: [("charge", 1)]}
    assert " " * 32 + "┌ blink\n" in draw(scripted({"a": long, "blink": short, "b": long}).trace)
    text = draw(scripted({f"step{i}": short for i in range(500)}).trace)
    assert lanes(text, "phase") == ["├" * 50]
    assert f"({500 - text.count('┌')})" in text


def test_a_long_stretch_of_cores_that_are_off_takes_one_line(scripted, toy, draw):
    work = [("charge", 10)]
    text = draw(scripted({"p": {0: work, 63: work}}, toy(core_count=64)).trace)
    assert lanes(text, "cores") == ["1 to 62 off"]
    assert lanes(text, "core 63") == ["█" * 50]


def test_it_shows_in_a_notebook_and_in_print(two_phases, monkeypatch):
    bundle = two_phases.trace._repr_mimebundle_()
    assert "█" in bundle["text/plain"]
    assert bundle["text/html"].startswith("<pre")
    monkeypatch.setenv("COLUMNS", "68")
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert lanes(str(two_phases.trace), "DMA")[0] == "L" * 20
