"""Masks, sizes and dtypes as people type them."""

import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import emu
from emu.chips.masks import parse_cores, parse_mask
from emu.values import dtypes
from emu.values.units import parse_size, size_flag


def test_spellings():
    assert [parse_mask(text) for text in ("0xff", "0XFF", "0b1010", " 255", "all", "ALL")] == [
        255,
        255,
        10,
        255,
        None,
        None,
    ]
    assert parse_cores("0,2-3") == 0b1101
    assert {parse_size(text) for text in ("64K", "64k", "64KiB", "64 KB", "65536", "0.0625M")} == {65536}
    assert {dtypes.parse(spec) for spec in ("i8", "int8", "INT8", np.int8, np.dtype("i1"))} == {np.dtype(np.int8)}
    assert {dtypes.parse(spec) for spec in ("c64", "cplx64", "complex64", np.dtype(">c8"))} == {np.dtype(np.complex64)}


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (parse_mask, "ff"),
        (parse_mask, "0011"),
        (parse_cores, "3-1"),
        (parse_cores, "0,"),
        (parse_size, "1.5"),
        (parse_size, "-1"),
    ],
)
def test_what_could_be_misread_is_refused(parse, text):
    with pytest.raises(emu.EmuError, match=f"'{text}' is not"):
        parse(text)


@given(st.integers(1, 2**40))
def test_a_printed_size_reads_back(nbytes):
    assert parse_size(size_flag(nbytes)) == nbytes


@given(st.one_of(st.text(), st.text("0123456789xXbBK_,-. ")))
def test_only_refusals_come_out(text):
    for parse, kind in ((parse_mask, int | None), (parse_cores, int), (parse_size, int), (dtypes.parse, np.dtype)):
        with contextlib.suppress(emu.EmuError):
            assert isinstance(parse(text), kind)


@pytest.mark.parametrize("fields", [{"tile_bytes": 0}, {"tile_bytes": 1.5}, {"schedule": "random"}, {"buffers": 3}])
def test_a_bad_tiling_is_refused_by_field(fields):
    with pytest.raises(emu.EmuError, match=next(iter(fields))):
        emu.Tiling(**fields)


def test_a_scalar_rounds_to_nearest_but_does_not_overflow():
    assert dtypes.scalar(65519, np.dtype(np.float16), "on") == 65504
    with pytest.raises(emu.EmuError, match="fp16 cannot hold"):
        dtypes.scalar(65520, np.dtype(np.float16), "on")
