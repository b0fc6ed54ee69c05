import io

import numpy as np
import pytest

from emu.errors import EmuError
from emu.files.arrays import read_array
from emu.values.untyped import Untyped


@pytest.fixture
def notices():
    return []


@pytest.fixture
def read(tmp_path, notices):
    def read(text, name="x.csv", **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_array(str(tmp_path / name), notify=notices.append, **options)

    return read


def assert_same(array, values):
    assert isinstance(array, Untyped)
    np.testing.assert_array_equal(np.asarray(array), np.array(values), strict=True)


@pytest.mark.parametrize(
    "text",
    [
        "1.5,0\n-2,3\n",
        "\n1.5, 0,\n\n-2,\t3,",
        '"1,5","0"\n"-2","3"\n',
        "1,5;0\n-2;3\n;\n",
        "1.5;0\n-2;3\n",
        "\t1,5\t0\n\t-2\t3\n",
        "  1.5   0\n# a remark\n \N{MINUS SIGN}2     ３\n",
        "1,5 0\n-2 3\n",
        "|15e-1|FALSE|\n|-2|0x3|\n",
    ],
)
def test_forms_of_one_matrix(read, notices, text):
    assert_same(read(text), [[1.5, 0], [-2, 3]])
    assert notices == []


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1\n2\n", [1, 2]),
        ("1,2,3", [1, 2, 3]),
        ("7", [7]),
        ("TRUE\nfalse", [True, False]),
        ("TRUE\n2", [1, 2]),
        ("3.0\n1e3\n0e-999\n5e-324", [3.0, 1000.0, 0.0, 5e-324]),
        ("nan -inf", [np.nan, -np.inf]),
        ("1+2j,(3-4j),5i,6", [1 + 2j, 3 - 4j, 5j, 6]),
        ("9223372036854775807\n-1", [2**63 - 1, -1]),
        ("18446744073709551616\n-1", [2.0**64, -1]),
        ("00000001\n00000007", [1, 7]),
        ("0x00000001\n0x00000010", [1, 16]),
        ("001\n010", [1, 10]),
        ("1,0010;2,5", [1.001, 2.5]),
        ("1.0010 1e-05 1000 10", [1.001, 1e-5, 1000, 10]),
        ("1651 1 2 3 4", [1651, 1, 2, 3, 4]),
        ("1,250;2", [1.25, 2]),
        ("1,250\t0,5", [1.25, 0.5]),
    ],
)
def test_vectors_and_their_dtypes(read, text, values):
    assert_same(read(text), values)


@pytest.mark.parametrize(
    ("text", "values", "notice"),
    [
        ("label\n1\n2\n", [1, 2], "skipped line 1, 'label'"),
        ("Run 3, board 2\n\na;b\n1;2\n3;4\n", [[1, 2], [3, 4]], "skipped line 3, 'a;b'"),
        ("a,b\n1,05\n3,4\n", [[1, 5], [3, 4]], "skipped line 1"),
        ("# 1,x,3\n4,5,6\n", [4, 5, 6], "skipped line 1"),
        ("1\n\n2\n", [1, 2], "empty rows, the first on line 2"),
        ("1,5\n2,25\n", [[1, 5], [2, 25]], "read '1,5' and the like as two values"),
        ("0,5,6\n1,7,8\n2,9,9\n", [[0, 5, 6], [1, 7, 8], [2, 9, 9]], "read column 1 as data"),
        ("a b\n7 5 6\n3 7 8\n", [[7, 5, 6], [3, 7, 8]], "read column 1 as data"),
        ("01 10\n", [1, 10], "read as decimal"),
        ("Labels of run 3\nlabel\n1\n", [1], "skipped line 2"),
        ("Results\nvalue\n1\n", [1], "skipped line 2"),
        ("sep=,\nx\n1\n", [1], "skipped line 2"),
        ("time\n[ms]\n1\n", [1], "skipped line 2"),
        ("a;b\nms;V\n4;5\n", [4, 5], "skipped line 2"),
        ("face\n1234\n", [1234], "skipped line 1"),
        ("0,1,2\n0.5,0,0\n", [[0, 1, 2], [0.5, 0, 0]], "read line 1 as data"),
    ],
)
def test_a_choice_is_announced(read, notices, text, values, notice):
    assert_same(read(text), values)
    assert notice in notices[-1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2,3\n4,,6\n", "line 2, column 2: the cell is empty"),
        ("1,2,\n4,5,6\n", "line 1, column 3: the cell is empty"),
        ("1\t\n\t2\n", "the cell is empty"),
        ("a,b,c\n1,2,\n", "line 2, column 3: the cell is empty"),
        ('x\n""\n2\n', "line 2, column 1: the cell is empty"),
        ("1,2,3\n4,5\n", "line 2 has 2 values, but line 1 has 3"),
        ("1,x,3\n4,5,6\n", "line 1 may be a header or data"),
        ("1O\n2\n", "line 1 may be a header or data"),
        ("n/a\n2\n", "line 1 may be a header or data"),
        ("1\n#N/A\n", "line 2, column 1: '#N/A' is not a number"),
        ("1\n1_0\n", "not a number"),
        ('1\n"1"2\n', "line 2"),
        (",a,b\n0,5,6\n1,7,8\n", "column 1 has no name"),
        ("Unnamed: 0,a\n4,5\n9,7\n", "column 1 has no name"),
        ("index,a\n0,5\n1,7\n", "column 1 may only number the rows"),
        ('"a" "b"\n"1" 5 6\n"2" 7 8\n"3" 9 9\n', "column 1 may only number the rows"),
        ("   a\n0  5\n1  7\n2  9\n", "column 1 may only number the rows"),
        ("00000001\n00000010\n", "'00000010' may be hex or decimal"),
        ("0000 1000\n", "'1000' may be hex or decimal"),
        ("00000000,000001E3,00000002\n", "'000001E3' may be hex or decimal"),
        ("FFFFFFFF\n00000001\n", "line 1 may be a header or data"),
        ("label\nl\n2\n", "line 2 may be a header or data"),
        ("label\nTURE\nFALSE\n", "line 2 may be a header or data"),
        ("class label\n\nO.5\n2\n", "line 3 may be a header or data"),
        ("a,1\nb,2\n", "no row that is all numbers"),
        ("x\n1,5\n2,5\n", "two values or one with a decimal comma"),
        ("1,05\n2,5\n", "two values or one with a decimal comma"),
        ("1,234\t5\n", "ambiguous"),
        ("1,5;2.5\n", "ambiguous"),
        ('1\n"1 234.5"\n', "thousands separators"),
        ("1,234.5;1.234,5\n", "thousands separators"),
        ("1,234.5\t2,5\n", "ambiguous"),
        ("2\t3\n1\t12,34.5\n", "line 2"),
        ("1,234\t5\n# of 1,000,000\n", "ambiguous"),
        ("0\n1e-400\n", "line 2, column 1: '1e-400' is too small"),
        ("0\n1+1e-400j\n", "too small"),
        ("1e400\n", "too large"),
        ("\n", "is empty"),
    ],
)
def test_what_is_ambiguous_is_refused(read, text, cause):
    with pytest.raises(EmuError, match=cause):
        read(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"1,250.5"\n3\n', [1250.5, 3]),
        ('a,b\n"-1,250.5",7\n"2,000",0.5\n', [[-1250.5, 7], [2000, 0.5]]),
        ("1,250.5\t2\n", [1250.5, 2]),
        ("1,250.5;0.25\n", [1250.5, 0.25]),
        ("1.250,5;0,25;2.000\n", [1250.5, 0.25, 2000]),
        ("1.250,5\t2\n", [1250.5, 2]),
        ("1,250,000\t1,250\n", [1250000, 1250]),
        ("1'250.5;0.5\n", [1250.5, 0.5]),
        ("1\u202f250,5;3\u00a0000\n", [1250.5, 3000]),
    ],
)
def test_thousands_are_read_where_they_have_one_meaning(read, text, expected):
    assert_same(read(text), expected)


def test_bare_commas_that_may_separate_thousands_are_delimiters_with_a_notice(read, notices):
    assert_same(read("1,250.5\n2,30.5\n"), [[1, 250.5], [2, 30.5]])
    assert not notices
    assert_same(read("1,250.5\n2,300.5\n"), [[1, 250.5], [2, 300.5]])
    assert "separates thousands" in notices[0]


def test_a_long_file_widens_late_and_knows_its_lines(read):
    assert_same(read("1\n" * 100_000 + "0.5\n"), [1] * 100_000 + [0.5])
    with pytest.raises(EmuError, match="line 100001,"):
        read("1\n" * 100_000 + "x\n")


@pytest.mark.parametrize(
    ("source", "values"),
    [
        ("[[1,0],[0,1]]", [[1, 0], [0, 1]]),
        ("[true, false]", [True, False]),
        ("[True, nan, (1+2j), .5,]", [1, np.nan, 1 + 2j, 0.5]),
        ('["inf", 1]', [np.inf, 1]),
        ("[[], []]", np.empty((2, 0), np.int64)),
        ("1,0,2", [1, 0, 2]),
        ("1 0 2", [1, 0, 2]),
        ("-7", -7),
    ],
)
def test_literals(source, values):
    assert_same(read_array(source, notify=pytest.fail), values)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("[[1,0],[0]]", r"element \[1\] is a list of 1, but the first is a list of 2"),
        ("[1,[0]]", r"element \[1\] is a list"),
        ("[[1,null]]", r"element \[0\]\[1\] is null"),
        ("[1e-400]", "too small"),
        ("[1,,2]", "column 4"),
        ('{"a": [1]}', "JSON object"),
        ("[" * 33 + "]" * 33, "more than 32 dimensions"),
        ("[old] labels.csv", "does not exist"),
    ],
)
def test_bad_literals(source, cause):
    with pytest.raises(EmuError, match=cause):
        read_array(source, notify=pytest.fail)


@pytest.mark.parametrize("data", [b"1 0\n0 1\n", "[[1,0],[0,1]]".encode("utf-16")])
def test_standard_input(monkeypatch, data):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert_same(read_array("-", notify=pytest.fail), [[1, 0], [0, 1]])


def test_a_dat_file_may_be_text(read):
    assert_same(read("1 2\n", name="x.dat"), [1, 2])


def test_shape_reshapes_or_is_refused(read):
    assert_same(read("1 2 3 4", shape=(2, 1, 2)), [[[1, 2]], [[3, 4]]])
    with pytest.raises(EmuError, match="holds 4 values .* needs 6"):
        read("1 2 3 4", shape=(2, 3))
    with pytest.raises(EmuError, match="negative"):
        read("1 2 3 4", shape=(-2, -2))


@pytest.mark.parametrize("name", ["x.dat", "x.bin"])
@pytest.mark.parametrize(
    "data", [b"1.0\n2.0\n", b"1.0, 2.0", b"\xef\xbb\xbf1\r\n2\n", "1\n2".encode("utf-16"), "值\n1\n2\n".encode()]
)
def test_text_is_not_raw_bytes_because_its_length_fits(tmp_path, notices, name, data):
    assert len(data) == 8
    (tmp_path / name).write_bytes(data)
    found = read_array(str(tmp_path / name), shape=(2,), raw_dtype=np.dtype("f4"), notify=notices.append)
    assert found.tolist() == [1, 2]


def test_bytes_that_look_like_other_text_are_raw_only_as_bin(read, notices):
    options = {"shape": (4,), "raw_dtype": np.dtype("i1")}
    with pytest.raises(EmuError, match="holds 2 values .* name it .bin"):
        read("1\n2\n", "x.dat", **options)
    assert read("1\n2\n", "x.bin", **options).tolist() == [49, 10, 50, 10]
    assert "looks like text" in notices[-1]
