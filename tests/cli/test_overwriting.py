"""No output takes the place of an input, under whatever name."""

import os

import pytest

from emu.chips import load_chip
from emu.chips.file import to_toml

OPERATOR = "from kernels import where\n"


@pytest.mark.parametrize(
    "line",
    [
        "run where --input x.csv --output ./x.csv",
        "run where --input x.csv --output link.csv",
        "run where --input hard.csv --svg x.csv",
        "run where --input - --output x.csv",
        "run where --chip chip.toml --perfetto chip.toml",
        "run mine.py:where --svg mine.py",
        "sweep where --input x.csv --csv x.csv",
        "cases run cases.json --op where --junit cases.json",
    ],
)
def test_an_input_is_not_overwritten(tmp_path, shell, line):
    files = {"x.csv": "0\n1\n", "chip.toml": to_toml(load_chip(None)), "mine.py": OPERATOR, "cases.json": "{}"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "link.csv").symlink_to("x.csv")
    os.link(tmp_path / "x.csv", tmp_path / "hard.csv")
    with (tmp_path / "x.csv").open() as stdin:
        done = shell("-m", "emu", *line.split(), stdin=stdin)
    assert (done.returncode, "would overwrite an input" in done.stderr) == (2, True), done.stderr
    assert {name: (tmp_path / name).read_text() for name in files} == files


def test_an_earlier_output_is_replaced(tmp_path, shell):
    (tmp_path / "x.csv").write_text("0\n1\n")
    (tmp_path / "y.json").write_text("earlier")
    assert shell("-m", "emu", "run", "where", "--input", "x.csv", "--output", "y.json").returncode == 0
    assert (tmp_path / "y.json").read_text() == "[[1]]\n"
