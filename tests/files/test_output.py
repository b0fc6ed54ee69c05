import csv
import errno
import io
import json
import os

import numpy as np
import pytest

from emu.errors import EmuError
from emu.files.arrays import read_array
from emu.files.output import ARRAY_SUFFIXES, atomic, check_array_path, write_array, write_csv, write_text

ARRAYS = [
    np.array([0.1, -0.0, np.nan, -np.inf, 1e-45], np.float32),
    np.array([[1 + 2j, complex(np.inf, -0.5)], [0, -1j]]),
    np.array([[True, False], [False, True]]),
    np.array([[2**63 - 1], [-(2**63)]]),
    np.arange(24, dtype=">i2").reshape(2, 3, 4).T,
    np.arange(70_000, dtype=np.int32),
    np.array(0.1, np.float16),
    np.array(np.nan),
    np.empty((0, 2)),
    np.empty((1, 0)),
]


@pytest.mark.parametrize("suffix", ARRAY_SUFFIXES)
@pytest.mark.parametrize("array", ARRAYS, ids=lambda array: f"{array.dtype}{array.shape}")
def test_an_array_reads_back_or_its_shape_is_announced(tmp_path, array, suffix):
    path, notices = tmp_path / f"x{suffix}", []
    write_array(path, array, notify=notices.append)
    shape = array.shape if notices else None
    found = read_array(str(path), shape=shape, raw_dtype=array.dtype.newbyteorder("<"), notify=notices.append)
    assert found.shape == array.shape
    assert np.asarray(found).astype(array.dtype).tobytes() == array.tobytes()


def test_other_programs_read_our_files(tmp_path):
    array = np.array([[1, np.inf], [2, 3]])
    for name in "x.npy", "x.csv", "x.json":
        write_array(tmp_path / name, array, notify=pytest.fail)
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), array)
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "x.csv", delimiter=","), array)
    assert json.loads((tmp_path / "x.json").read_text()) == [[1, "inf"], [2, 3]]


def test_a_path_is_checked_without_a_trace(tmp_path):
    check_array_path(tmp_path / "x.NPY")
    assert os.listdir(tmp_path) == []
    (tmp_path / "folder.npy").mkdir()
    for name, cause in ("x.xlsx", ".npy, .csv"), ("absent/x.npy", "Create its folder"), ("folder.npy", "a folder"):
        with pytest.raises(EmuError, match=cause):
            check_array_path(tmp_path / name)


@pytest.mark.parametrize(
    ("fault", "raised"), [(OSError(errno.ENOSPC, "No space"), EmuError), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_a_fault_leaves_the_earlier_file_whole(tmp_path, fault, raised):
    def write_half():
        with atomic(tmp_path / "x") as file:
            file.write(b"half")
            raise fault

    write_text(tmp_path / "x", "earlier")
    with pytest.raises(raised):
        write_half()
    assert os.listdir(tmp_path) == ["x"]
    assert (tmp_path / "x").read_text() == "earlier"


def test_permissions_are_normal_and_then_kept(tmp_path):
    path, plain = tmp_path / "x", tmp_path / "plain"
    plain.touch()
    write_text(path, "")
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)
    write_text(path, "")
    assert path.stat().st_mode & 0o777 == 0o640


def test_a_link_is_followed(tmp_path):
    (tmp_path / "link").symlink_to("target")
    write_text(tmp_path / "link", "text")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "target").read_text() == "text"


def test_a_pipe_is_written_directly(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_text(tmp_path / "pipe", "text")
        assert reader.read() == b"text"


def test_redirected_standard_output_is_appended_to(capfd):
    os.write(1, b"first ")
    write_text("/dev/stdout", "second")
    assert capfd.readouterr().out == "first second"


def test_text_cannot_become_a_formula(tmp_path):
    write_csv(tmp_path / "x.csv", ["@a"], [["=1+1", " -x", "a;+b", "a-b", -1, -0.5, None]])
    with (tmp_path / "x.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [["'@a"], ["'=1+1", "' -x", "a;'+b", "a-b", "-1", "-0.5", ""]]


def test_npy_goes_through_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe.npy")
    with open(os.open(tmp_path / "pipe.npy", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_array(tmp_path / "pipe.npy", np.arange(3))
        assert np.load(io.BytesIO(reader.read())).tolist() == [0, 1, 2]
