import gzip
import io
import pickle
import tracemalloc
import zipfile

import numpy as np
import pytest

from emu.errors import EmuError
from emu.files.arrays import read_array

MATRIX = np.arange(6, dtype=np.int16).reshape(2, 3)


def read(source, **options):
    return read_array(str(source), notify=pytest.fail, **options)


def header(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "<i2", "fortran_order": False, "shape": shape})
    return file.getvalue()


@pytest.fixture
def peak_bytes():
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("array", [MATRIX, MATRIX.T, MATRIX.astype(">f4"), MATRIX > 2, MATRIX[:0], np.array(1j)])
def test_npy_keeps_dtype_and_shape(tmp_path, monkeypatch, array, version):
    path = tmp_path / "x.npy"
    with path.open("wb") as file:
        np.lib.format.write_array(file, array, version)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    for found in read(path), read("-"):
        assert type(found) is np.ndarray
        np.testing.assert_array_equal(found, array, strict=True)


@pytest.mark.parametrize(
    ("array", "cause"),
    [(np.array([{}]), "pickled objects"), (np.array(["a"]), "dtype '<U1'"), (np.zeros(1, "i4,i4"), "records")],
)
def test_npy_of_other_things_is_refused(tmp_path, array, cause):
    np.save(tmp_path / "x.npy", array)
    with pytest.raises(EmuError, match=cause):
        read(tmp_path / "x.npy")


@pytest.mark.parametrize(
    ("shape", "cause"),
    [((2**30,), "the file has 4 bytes"), ((1,), "does not match"), ((2**40, 2**40), "limit"), ((0, 2**70), "limit")],
)
def test_a_lying_header_takes_no_memory(tmp_path, peak_bytes, shape, cause):
    (tmp_path / "x.npy").write_bytes(header(shape) + bytes(4))
    with zipfile.ZipFile(tmp_path / "x.npz", "w") as archive:
        archive.write(tmp_path / "x.npy", "x.npy")
    for name in "x.npy", "x.npz":
        with pytest.raises(EmuError, match=cause):
            read(tmp_path / name)
    assert peak_bytes() < 2**23


def test_a_large_npy_is_held_once(tmp_path, peak_bytes):
    with (tmp_path / "x.npy").open("wb") as file:
        file.truncate(file.write(header((2**23,))) + 2**24)
    assert read(tmp_path / "x.npy").nbytes == 2**24
    assert peak_bytes() < 1.1 * 2**24


def test_npz_needs_a_key_only_among_several(tmp_path):
    path = tmp_path / "x.npz"
    np.savez_compressed(path, a=MATRIX)
    np.testing.assert_array_equal(read(path), MATRIX, strict=True)
    np.savez(path, a=MATRIX, b=MATRIX.T)
    with pytest.raises(EmuError, match="several arrays. It has a, b. .*x.npz:a"):
        read(path)
    with pytest.raises(EmuError, match="no array 'c'"):
        read(f"{path}:c")
    np.testing.assert_array_equal(read(f"{path}:b"), MATRIX.T, strict=True)


def test_npz_with_a_flipped_bit_is_refused(tmp_path):
    path = tmp_path / "x.npz"
    np.savez(path, a=MATRIX)
    path.write_bytes(path.read_bytes().replace(MATRIX.tobytes(), (MATRIX ^ 1).tobytes()))
    with pytest.raises(EmuError, match="damaged"):
        read(path)


def test_a_workbook_is_refused_with_the_way_out(tmp_path):
    with zipfile.ZipFile(tmp_path / "x.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", "")
    with pytest.raises(EmuError, match="save it as CSV"):
        read(tmp_path / "x.xlsx")


@pytest.mark.parametrize("name", ["x.bin", "x.RAW", "x.dat"])
def test_raw_dump(tmp_path, name):
    path = tmp_path / name
    MATRIX.tofile(path)
    np.testing.assert_array_equal(read(path, shape=(2, 3), raw_dtype=MATRIX.dtype), MATRIX, strict=True)
    with pytest.raises(EmuError, match="--shape and --dtype"):
        read(path, shape=(2, 3))
    with pytest.raises(EmuError, match="takes 8 bytes, but the file has 12"):
        read(path, shape=(4,), raw_dtype=MATRIX.dtype)


@pytest.mark.parametrize("descr", ["int16", "h", "=i2"])
def test_npy_may_spell_its_dtype_in_any_way_that_numpy_loads(tmp_path, descr):
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": descr, "fortran_order": False, "shape": (2, 3)})
        file.write(MATRIX.tobytes())
    np.testing.assert_array_equal(read(tmp_path / "x.npy"), MATRIX, strict=True)


@pytest.mark.parametrize(
    ("name", "data", "advice"),
    [
        ("x.mat", b"MATLAB 5.0 MAT-file".ljust(116) + bytes(8) + b"\0\1IM", "writematrix"),
        ("version4.mat", np.array([0, 2, 3, 0, 2], "i4").tobytes(), "loadmat"),
        ("x.h5", b"\x89HDF\r\n\x1a\n" + bytes(8), "h5py"),
        ("x.csv.gz", gzip.compress(b"1,2\n", mtime=0), "unpack"),
        ("x.pkl", pickle.dumps([1, 2]), "numpy.save"),
        ("x.f32", np.linspace(0, 1, 50, dtype="f4").tobytes(), "name it .bin"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_binary_file_gets_advice_for_its_kind(tmp_path, name, data, advice):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(EmuError, match=advice):
        read(tmp_path / name)
