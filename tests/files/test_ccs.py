import numpy as np
import pytest

from emu.errors import EmuError
from emu.files.arrays import read_array


@pytest.fixture
def read(tmp_path):
    def read(header, words, dtype=None, shape=None):
        (tmp_path / "x.dat").write_text("\r\n".join([header, *words.split(), ""]))
        return read_array(str(tmp_path / "x.dat"), shape=shape, raw_dtype=dtype, notify=lambda _: None).tolist()

    return read


@pytest.mark.parametrize(
    ("header", "words", "values"),
    [
        ("1651 1 80000000 0 2", "0x00000010 0xFFFFFFFE", [16, -2]),
        ("1651 1 800 1 2", "00022 0FFFF", [0x22, -1]),
        ("1651 1 0 0 0", "0x0001", [1]),
        ("1651 2 c000000 0 2", "10 -3", [10, -3]),
        ("1651 4 c000000 0 2", "0.5 -1e3", [0.5, -1000]),
        ("1651 9 c000000 0 2 0", "00000010 00000020", [16, 32]),
        ("1651 9 c000000 0 a c", "7f " * 10, [127] * 10),
        ("1651 9 c000000 0 2 2", "10 20", [10, 20]),
        ("1651 9 c000000 0 2 6", "1.0e+00 2.5e-01", [1, 0.25]),
    ],
)
def test_each_format(read, header, words, values):
    assert read(header, words) == values


def test_hex_words_are_the_bits_of_the_dtype(read):
    assert read("1651 1 0 0 2", "0x3F800000 0xC0000000", np.dtype("f4")) == [1, -2]
    assert read("1651 1 0 0 1", "0x04030201", np.dtype("i1"), (2, 2)) == [[1, 2], [3, 4]]
    assert read("1651 1 0 0 2", "0x00000000 0x3FF00000", np.dtype("f8")) == [1]
    with pytest.raises(EmuError, match="do not make whole float64"):
        read("1651 1 0 0 1", "0x00000000", np.dtype("f8"))


@pytest.mark.parametrize(
    ("header", "words", "cause"),
    [
        ("1651 1 0 0 10", "0x0001 " * 10, "says 16 values .* 10 follow"),
        ("1651 1 0 0 2", "0x0001 0x00G1", "value 2: '0x00G1' is not a hex word"),
        ("1651 9 0 0 1 0", "40000000", "hex or decimal"),
    ],
)
def test_a_doubtful_dump_is_refused(read, header, words, cause):
    with pytest.raises(EmuError, match=cause):
        read(header, words)


def test_a_matrix_may_start_with_1651(read):
    assert read("1651 1 0 0 1\n5 6 7 8 9", "") == [[1651, 1, 0, 0, 1], [5, 6, 7, 8, 9]]
