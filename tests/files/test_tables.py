import pytest

from emu.errors import EmuError
from emu.files.tables import read_table


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return read_table(tmp_path / "t.csv", ["row_bytes", "cycles"], ["weight"])

    return read


@pytest.mark.parametrize(
    "text",
    [
        "row_bytes,cycles\n64,1.5\n",
        "Cycles ; Row Bytes;\n1,5;64;\n",
        'row_bytes,cycles\n64,"1,5"\n',
        "sep=;\nrow_bytes;cycles\n64;1.5\n",
        "# row_bytes  cycles\n64   15e-1\n",
        "Board 2, cycles measured\n\nnote\trow_bytes\tcycles\tweight\nv1.5, cold\t64\t1,5\t\n\t\t\t\n# end\n",
    ],
)
def test_spreadsheet_forms(read, text):
    assert [values for _, values in read(text)] == [{"row_bytes": 64, "cycles": 1.5}]


def test_rows_carry_their_line_and_their_optional_cells(read):
    assert read('row_bytes,cycles,weight,note\n\n1,2,3,"two\nlines"\n4,5\n') == [
        (3, {"row_bytes": 1, "cycles": 2, "weight": 3}),
        (5, {"row_bytes": 4, "cycles": 5}),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2\n", "has no header"),
        ("row_bytes,time\n1,2\n", "line 1: the header lacks cycles"),
        ("row_bytes,cycles,Cycles\n1,2,3\n", "two columns are named cycles"),
        ("row_bytes,cycles\n", "no rows"),
        ("row_bytes,cycles\n1,\n", "line 2, column cycles: the cell is empty"),
        ("row_bytes,cycles\n1,2,5\n", "line 2 has 3 cells"),
        ("row_bytes,cycles\n1,nan\n", "not a finite"),
        ("row_bytes;cycles\n131.072;5\n", "ambiguous"),
        ("row_bytes,cycles\n#N/A,5\n", "not a number"),
        ('row_bytes,cycles,note\n1,2,"open\n3,4,x\n', "line 2: a quote"),
    ],
)
def test_refusals(read, text, cause):
    with pytest.raises(EmuError, match=cause):
        read(text)
