import sys
from dataclasses import replace

import numpy as np
import pytest

import emu
from emu.chips import load_chip

pytest.importorskip("scipy")

CHIP = load_chip("FT78NE")
HEADER = "readers,writers,rows,row_bytes,stride_bytes,includes_setup,cycles"
MAIN = ("ddr.peak_gbps", "dma.bytes_per_cycle", "dma.setup_cycles")
ONE_CORE = [(*mix, 1, size, size) for mix in ((1, 0), (0, 1)) for size in (64, 256, 1024, 16_384, 65_536, 131_072)]
ALL_CORES = [(*mix, 1, size, size) for mix in ((8, 0), (0, 8), (4, 4), (6, 0)) for size in (32_768, 131_072)]
STRIDED = [(*mix, 1024, 64, 40_000) for mix in ((8, 0), (0, 8), (4, 0), (0, 4))]


@pytest.fixture
def board(tmp_path):
    """Writes the timings of a chip with other figures, with 2% of noise."""

    def measure(transfers, truth, seed=0, includes_setup=1):
        path = tmp_path / "timings.csv"

        def write(times):
            rows = [",".join(map(str, (*row, includes_setup, t))) for row, t in zip(transfers, times, strict=True)]
            path.write_text("\n".join([HEADER, *rows]))

        write([1] * len(transfers))
        chip = CHIP.with_figures({name: replace(CHIP.figures[name], value=value) for name, value in truth.items()})
        rng = np.random.default_rng(seed)
        write([round(row["predicted_cycles"] * rng.normal(1, 0.02)) for row in emu.validate(path, chip).rows])
        return path

    return measure


@pytest.mark.parametrize(("seed", "values"), [(0, (10.7, 4.0, 150)), (1, (8.5, 7.0, 900)), (2, (21.0, 3.5, 60))])
def test_changed_figures_are_recovered(board, seed, values):
    truth = dict(zip(MAIN, values, strict=True))
    result = emu.calibrate(board(ONE_CORE + ALL_CORES + STRIDED, truth, seed))
    assert {name: figure["value"] for name, figure in result.fitted.items()} == pytest.approx(truth, rel=0.05)
    assert result.held_out.mean_error < 0.03 < result.before.mean_error
    assert result.held_out.rows != result.after.rows


def test_the_summary_counts_the_figures_that_no_transfer_shows(board):
    result = emu.calibrate(board(ONE_CORE, {}))
    unrelated = [name for name, why in result.undetermined.items() if why == "no DDR transfer depends on it"]
    assert f"{len(unrelated)} figures of core, " in str(result)
    assert "fp64.exp_cycles" in unrelated
    assert "fp64.exp_cycles" not in str(result)


def test_a_dram_timing_is_fitted_when_the_rows_reject_it(board):
    result = emu.calibrate(board(ONE_CORE + ALL_CORES + STRIDED, {"ddr.t_faw_ns": 60}))
    assert set(result.fitted) == {*MAIN, "ddr.t_faw_ns"}
    assert result.chip["ddr.t_faw_ns"] == pytest.approx(60, rel=0.05)


def test_one_core_cannot_show_ddrs_peak(board):
    result = emu.calibrate(board(ONE_CORE, {"dma.bytes_per_cycle": 4}, includes_setup=0))
    assert list(result.fitted) == ["dma.bytes_per_cycle"]
    assert "includes_setup" in result.undetermined["dma.setup_cycles"]
    for name in ("ddr.peak_gbps", "sync.barrier_cycles"):
        assert name in result.undetermined
        assert result.chip.figures[name] == CHIP.figures[name]


def test_one_row_leaves_none_to_hold_out(board):
    result = emu.calibrate(board([(1, 0, 1, 65_536, 65_536)] * 2, {"dma.bytes_per_cycle": 4}))
    assert result.held_out is None
    assert list(result.fitted) == ["dma.bytes_per_cycle"]
    assert "too few rows" in str(result)


def test_documented_figures_stay(board, toy):
    result = emu.calibrate(board(ONE_CORE, {}), toy())
    assert result.chip.digest == toy().digest
    assert "determines no figure" in result.warnings[0]


def test_one_wild_row_does_not_drag_the_fit(board):
    path = board(ONE_CORE + ALL_CORES, {})
    path.write_text(path.read_text() + "\n1,0,1,32768,32768,1,9000000")
    result = emu.calibrate(path)
    assert [result.chip[name] for name in MAIN] == pytest.approx([CHIP[name] for name in MAIN], rel=0.05)


def test_the_written_file_is_the_fitted_chip(board, cli, tmp_path):
    path, output = board(ONE_CORE + ALL_CORES, {"ddr.peak_gbps": 30}), tmp_path / "board.toml"
    done = cli("calibrate", path, "--output", output, "--json")
    chip = emu.Device(output).chip
    assert {name for name, figure in chip.figures.items() if figure.standing == "calibrated"} == set(MAIN)
    assert not set(MAIN) & set(chip.assumed)
    assert cli("validate", path, "--chip", output, "--json").json == done.json["after"]
    assert "far outside 10.7 to 12.8" in done.stderr
    assert "ddr.peak_gbps" in cli("calibrate", path, "--chip", output, "--output", output).stdout


def test_the_table_is_never_overwritten(board, cli):
    path = board(ONE_CORE, {})
    before = path.read_text()
    assert "is the table itself" in cli("calibrate", path, "--output", path).stderr
    assert path.read_text() == before


def test_without_scipy_it_says_how_to_get_it(board, cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.optimize", None)
    done = cli("calibrate", board(ONE_CORE, {}), "--output", tmp_path / "board.toml")
    assert done.returncode == 2
    assert 'pip install ".[calibrate]"' in done.stderr
    assert 'pip install "ft-emu[calibrate] @ URL"' in done.stderr
    assert not (tmp_path / "board.toml").exists()
