import tomllib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import emu
from emu.chips import load_chip, shipped_chips
from emu.chips.figures import SPECS
from emu.chips.file import read_chip, to_toml, validate
from kernels import one_hot

TEXT = to_toml(load_chip("FT78NE"))


@pytest.mark.parametrize("chip", shipped_chips(), ids=lambda chip: chip.name)
def test_a_shipped_chip_is_valid_and_survives_a_round_trip(chip):
    shipped = read_chip(Path(emu.__file__).parent / "chips" / f"{chip.name.lower()}.toml")
    assert shipped.to_dict() == chip.to_dict() == tomllib.loads(to_toml(chip))
    assert shipped.digest == chip.digest
    assert all(figure.source for figure in chip.figures.values())
    assert all(f.range[0] <= f.value <= f.range[1] for f in chip.figures.values() if f.range)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_third_chip_needs_no_code(tmp_path, encoding):
    text = TEXT.replace('"FT78NE"', '"Mine"').replace("value = 8\n", "value = 3\n", 1).replace('"int8"', '"hp"')
    (tmp_path / "mine.toml").write_text(text, encoding, newline="\r\n")
    run = one_hot(emu.Device(tmp_path / "mine.toml"), [1], 2, dtype="fp16")
    assert (run.output.dtype, run.report.chip, run.report.core_mask) == (np.float16, "Mine", 0b111)
    assert run.report.chip_digest != load_chip().digest


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[ddr.peak_gbps]", "[ddr.peek_gbps]", "unknown key ddr.peek_gbps; did you mean ddr.peak_gbps"),
        ("value = 12.8", "value = -1", "ddr.peak_gbps.value = -1"),
        ("value = 12.8", "value = nan", "ddr.peak_gbps.value = nan"),
        ("value = 12.8", 'value = "fast"', "ddr.peak_gbps.value = 'fast'"),
        ("value = 12.8", "value = 12.8\nunit = 1", "unknown key ddr.peak_gbps.unit"),
        ("range = [10.7, 12.8]", "range = [12.8, 10.7]", "ddr.peak_gbps.range.*low to high"),
        ("range = [10.7, 12.8]", "", "ddr.peak_gbps.range is missing"),
        ("value = 8\n", "value = 0\n", "core.count.value = 0"),
        ("value = 8\n", "value = 2.5\n", "core.count.value = 2.5"),
        ('"documented"', '"certain"', "dtypes.standing = 'certain'"),
        ('"int8"', '"int4"', "dtypes has 'int4'"),
        ("value = 65536", "value = 1048576", "l2.reserved_bytes must be less"),
        ("0x0C000000", "0x80000000", "overlaps"),
        ("version = 1", "version = 2", "Upgrade emu"),
        ("version = 1", "", "version is missing"),
        ("version = 1", "version = = 1", "not valid TOML.*line 1"),
    ],
)
def test_a_bad_chip_file_is_refused_by_name(tmp_path, old, new, cause):
    assert old in TEXT
    (tmp_path / "bad.toml").write_text(TEXT.replace(old, new, 1))
    with pytest.raises(emu.EmuError, match=cause):
        emu.Device(tmp_path / "bad.toml")


def test_an_unknown_chip_lists_the_known_ones():
    assert emu.Device("mt7004").chip.name == "MT7004"
    with pytest.raises(emu.EmuError, match="FT78NE, MT7004"):
        emu.Device("MT9000")


anything = st.one_of(st.integers(), st.floats(), st.text(max_size=3), st.lists(st.floats(), max_size=3), st.just({}))


@given(name=st.sampled_from(sorted(SPECS)), key=st.sampled_from(["value", "range", "standing"]), value=anything)
def test_any_edit_is_refused_or_runs(name, key, value):
    document = tomllib.loads(TEXT)
    table, figure = name.split(".")
    document[table][figure][key] = value
    try:
        run = one_hot(
            emu.Device(validate(document, "edited")), np.eye(40, dtype=int), 30, axis=0, tiling=emu.Tiling(256)
        )
    except emu.EmuError:
        return
    assert run.output.sum() == 1600
    assert run.report.cycles >= run.report.floor_cycles


def test_a_file_of_format_version_1_opens_whole():
    """Users keep such files, so this one is never edited."""
    path = Path(__file__).parents[1] / "release" / "28bb234" / "chip.toml"
    stored, chip = tomllib.loads(path.read_text()), read_chip(path)
    loaded = chip.to_dict()
    for key, value in stored.items():
        assert ({name: loaded[key][name] for name in value} if isinstance(value, dict) else loaded[key]) == value
    assert chip.figures["fp32.multiply_per_cycle"].standing == "assumed"
    assert one_hot(emu.Device(chip), [1], 2).output.tolist() == [[0, 1]]
