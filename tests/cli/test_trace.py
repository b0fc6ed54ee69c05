import json
import re
import shlex
from pathlib import Path

import pytest

WHERE = ("where", "--shape", "100,200")
DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_trace_follows_the_report(cli):
    plain, traced = cli("run", *WHERE, "--mask", "0x3").stdout, cli("run", *WHERE, "--mask", "0x3", "--trace").stdout
    assert traced.startswith(plain)
    assert "core 2 off" in traced
    assert "core 2 off" not in plain


def test_with_json_the_trace_goes_to_standard_error(cli):
    done = cli("run", *WHERE, "--json", "--trace", "--events")
    assert f"{done.json['cycles']:,} cycles" in done.stderr
    assert "load condition" in done.stderr


def test_zoom_and_chosen_cores_ask_for_a_trace(cli):
    text = cli("run", *WHERE, "--zoom", "3k:5k", "--trace-cores", "1-2", "--trace-width", "70").stdout
    assert "cycles 3,000 to 5,000" in text
    assert [(line[:7], len(line)) for line in re.findall(r"(?m)^ core .*", text)] == [(" core 1", 70), (" core 2", 70)]


def test_files_are_written_without_drawing(cli):
    done = cli("run", *WHERE, "--perfetto", "t.json", "--svg", "t.svg", "--zoom", ":5k")
    assert done.stdout == cli("run", *WHERE).stdout
    assert any(record["ph"] == "X" for record in json.loads(Path("t.json").read_text())["traceEvents"])
    assert "cycles 0 to 5,000" in Path("t.svg").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--zoom", "5k"], "START:STOP"),
        (["--zoom", "9:3"], "stop after"),
        (["--trace-cores", "x"], "0,2-3"),
        (["--trace-width", "5"], "60 to 1000"),
        (["--event-limit", "0"], "1 or more"),
        (["--svg", "absent/t.svg"], "Create its folder"),
        (["--perfetto", "out.json"], "its own file"),
    ],
)
def test_bad_flags_are_refused_before_the_run(cli, flags, message):
    done = cli("run", *WHERE, "--output", "out.json", *flags)
    assert (done.returncode, done.stdout, list(Path().iterdir())) == (2, "", [])
    assert message in done.stderr


def test_a_window_past_the_end_is_refused_but_the_result_is_kept(cli):
    done = cli("run", *WHERE, "--output", "out.npy", "--zoom", "9G:", "--json")
    assert (done.returncode, done.stdout) == (2, "")
    assert Path("out.npy").exists()


def test_an_ascii_locale_and_a_pipe_get_plain_text(shell):
    done = shell("-m", "emu", "run", *WHERE, "--trace", env={"LC_ALL": "C", "COLUMNS": "80"})
    assert "~~ waiting on DMA" in done.stdout
    assert done.stdout.isascii()
    assert not {"\x1b", "\\"} & set(done.stdout)


def test_compare_gives_each_run_its_value(cli):
    done = cli("compare", *WHERE, "--mask", "0x1,0xf", "--buffers", "1,2", "--tile-bytes", "1K", "--json", "--events")
    for report, (mask, buffers) in zip(done.json, [("0x1", 1), ("0xf", 2)], strict=True):
        assert report == cli("run", *WHERE, "--mask", mask, "--buffers", buffers, "--tile-bytes", "1K", "--json").json
        assert done.stderr.count(f"--mask {mask} --buffers {buffers}") == 2  # over its lanes and over its events
    assert len(set(re.findall(r"(?m)^ cycles .*", done.stderr))) == 1


def test_compare_takes_chips_and_forms(cli):
    text = cli("compare", "where", "--input", "[true,false]", "--chip", "ft78ne,mt7004", "--memory", "shared,private")
    assert "on FT78NE, mask 0xff\n" in text.stdout
    assert "on MT7004, mask 0x1, private" in text.stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--mask", "0x1"], "nothing to compare"),
        (["--mask", "1,2,4", "--buffers", "1,2"], "--mask has 3 values and --buffers has 2"),
        (["--buffers", "1,two"], "cannot be 'two'"),
        (["--mask", "0x1,"], "not a core mask"),
    ],
)
def test_compare_refuses_what_names_no_runs(cli, flags, message):
    done = cli("compare", *WHERE, *flags)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_the_picture_in_the_docs_is_what_its_command_makes(cli):
    command = re.search(r"(?m)^emu (.* --svg trace\.svg.*)$", (DOCS / "report.md").read_text("utf-8"))[1]
    assert cli(*shlex.split(command)).returncode == 0
    assert Path("trace.svg").read_text("utf-8") == (DOCS / "trace.svg").read_text("utf-8"), (
        f"Run in docs/: emu {command}"
    )
