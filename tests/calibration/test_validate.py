from dataclasses import replace

import numpy as np
import pytest

import emu
from benchmarks.ddr import DATA
from emu.chips.file import to_toml

HEADER = "readers,writers,rows,row_bytes,stride_bytes,cycles"


@pytest.fixture
def table(tmp_path):
    def write(*rows, header=HEADER):
        (tmp_path / "timings.csv").write_text("\n".join([header, *rows]))
        return tmp_path / "timings.csv"

    return write


def test_errors_on_paper(table, toy):
    result = emu.validate(table("1,0,1,1000,1000,100", "4,0,1,1000,0,250", "0,1,100,2,30,40"), toy())
    assert [row["predicted_cycles"] for row in result.rows] == [100, 200, 50]
    assert [row["error"] for row in result.rows] == pytest.approx([0, -0.2, 0.25])
    assert (result.mean_error, result.p90_error, result.worst_error) == pytest.approx((0.15, 0.24, 0.25))
    assert [row["line"] for row in result.worst_rows] == [4, 3, 2]


def test_setup_counts_only_where_the_row_says_so(table, toy):
    rows = (f"1,0,1,1000,1000,100,{flag}" for flag in ("0", "1", ""))
    result = emu.validate(table(*rows, header=f"{HEADER},includes_setup"), toy())
    assert [row["predicted_cycles"] for row in result.rows] == [100, 150, 100]


@emu.kernel
def gather_rows(core, source):
    core.wait(core.load_strided(core.alloc(256 * 25, np.int32), source, 0, 256, 1000))


def test_a_row_takes_as_long_as_a_kernel_that_makes_the_same_transfer(table, dev):
    run = dev.launch(gather_rows, np.zeros(256_000, np.int32), core_mask=0x1F)
    # A row's cores have a buffer each, so they alone may meet in a bank by chance.
    chip = dev.chip.with_figures({"ddr.collision_share": replace(dev.chip.figures["ddr.collision_share"], value=0)})
    row = emu.validate(table("5,0,256,100,4000,1,1", header=f"{HEADER},includes_setup"), chip).rows[0]
    assert run.retime(chip).report.cycles == row["predicted_cycles"] + 5 * dev.chip["sync.launch_cycles"]


def test_the_reference_table_is_met():
    result = emu.validate(DATA / "ddr3_transfers.csv")
    assert result.mean_error <= 0.05
    assert result.p90_error <= 0.18


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("0,0,1,64,64,10,0", "has 0 readers and writers"),
        ("5,4,1,64,64,10,0", "FT78NE runs 1 to 8"),
        ("-1,2,1,64,64,10,0", "readers is -1"),
        ("1,0,0,64,64,10,0", "rows is 0"),
        ("1,0,1,6.5,64,10,0", "row_bytes is 6.5"),
        ("1,0,1e30,64,64,10,0", "rows is 1e"),
        ("1,0,2,64,32,10,0", "overlap"),
        ("1,0,1000000,100000,100000,10,0", "Time a smaller transfer"),
        ("1,0,1,64,64,0,0", "cycles is 0"),
        ("1,0,1,64,64,10,2", "includes_setup is 2"),
        ("1,0,1,64,64,soon,0", "column cycles"),
    ],
)
def test_a_bad_row_is_refused_by_its_line(table, cli, row, words):
    done = cli("validate", table("1,0,1,64,64,10,0", row, header=f"{HEADER},includes_setup"))
    assert done.returncode == 2
    assert "line 3" in done.stderr
    assert words in done.stderr


def test_the_command(table, cli, toy, tmp_path):
    (tmp_path / "toy.toml").write_text(to_toml(toy()))
    path = table(
        *(f"1,0,1,1000,1000,{cycles},90,300" for cycles in (100, 110, 120, 130, 140, 200)),
        header=f"{HEADER},min_cycles,max_cycles",
    )
    arguments = "validate", path, "--chip", tmp_path / "toy.toml"
    assert cli(*arguments, "--json").json == emu.validate(path, toy()).to_dict()
    worst, every = cli(*arguments).stdout, cli(*arguments, "--all").stdout
    assert "worst 50.0%" in worst
    assert "+0.0%" in every
    assert "+0.0%" not in worst
