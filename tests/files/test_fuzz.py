"""Whatever the bytes, a reader returns what it promises or raises EmuError."""

import io
import math
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emu.errors import EmuError
from emu.files.arrays import read_array
from emu.files.cells import BadCell, Notation, parse_number
from emu.files.tables import read_table
from emu.files.values import parse_cells

seeded = settings(derandomize=True, max_examples=300, deadline=None, database=None)

NUMBER_PARTS = [*"0019.,+-ej_ ", "0x", "inf", "nan", "e-400", "e400", "9" * 20]
PARTS = [*NUMBER_PARTS, *'\n\n\n\r\t;|"#[[]]{}():\\ab\xa0\u2028é', "TRUE", "null", "sep=;\n", "a,b\n", "1,2\n"]


def joined(parts, longest):
    return st.lists(st.sampled_from(parts), max_size=longest).map("".join)


def saved(save):
    file = io.BytesIO()
    save(file, np.arange(6).reshape(2, 3))
    return file.getvalue()


@st.composite
def damaged(draw):
    data = bytearray(draw(st.sampled_from([saved(np.save), saved(np.savez), saved(np.savez_compressed)])))
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(data)))
        data[start : start + draw(st.integers(0, 3))] = draw(st.binary(max_size=3))
    return bytes(data)


texts = joined(PARTS, 30)
contents = st.binary() | st.builds(str.encode, texts, st.sampled_from(["utf-8", "utf-16"]))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def assert_numbers_or_refusal(source):
    with suppress(EmuError):
        assert read_array(str(source), notify=lambda _: None).dtype.kind in "biufc"


@seeded
@given(contents, st.sampled_from(["x.csv", "x.json", "x.dat", "x"]))
def test_text_files(folder, data, name):
    (folder / name).write_bytes(data)
    assert_numbers_or_refusal(folder / name)


@seeded
@given(damaged())
def test_damaged_binary_files(folder, data):
    (folder / "x.npz").write_bytes(data)
    assert_numbers_or_refusal(folder / "x.npz")


@seeded
@given(texts)
def test_literals(text):
    assert_numbers_or_refusal(f"[{text}]")


@seeded
@given(st.sampled_from(["", "a,b\n", "a;b\n", "a b\n"]), texts)
def test_tables(folder, header, text):
    (folder / "t.csv").write_bytes((header + text).encode())
    with suppress(EmuError):
        assert all(math.isfinite(values["a"]) for _, values in read_table(folder / "t.csv", ["a"], ["b"]))


@seeded
@given(joined(NUMBER_PARTS, 5), st.builds(Notation, st.sampled_from(".,"), st.booleans()))
def test_the_fast_path_agrees_with_the_careful_one(cell, notation):
    try:
        expected = parse_number(cell, notation)
    except BadCell:
        with pytest.raises(EmuError):
            parse_cells([cell], notation, str)
    else:
        np.testing.assert_equal(complex(parse_cells([cell], notation, str)[0]), complex(expected))
