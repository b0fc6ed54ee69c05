import pytest

from emu.errors import EmuError
from emu.files.text import read_json, read_text
from emu.limits import MAX_JSON_DEPTH, MAX_TEXT_BYTES


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_every_encoding_gives_the_same_text(path, encoding, newline):
    path.write_bytes(f"Größe = 1{newline}b = 2{newline}".encode(encoding))
    assert read_text(path) == "Größe = 1\nb = 2\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["", "1\n"])
def test_a_mark_and_the_end_of_a_dos_file_are_not_text(path, text, encoding):
    for ending in "", "\x1a":
        path.write_bytes((text + ending).encode(encoding))
        assert read_text(path) == text


def test_chinese_windows_text(path):
    path.write_bytes("标签\n1\n".encode("gbk"))
    assert read_text(path) == "标签\n1\n"


@pytest.mark.parametrize("data", [b"PK\x03\x04\x14\x00\x06\x00", "ab".encode("utf-16")[:-1], bytes(64)])
def test_binary_data_is_refused(path, data):
    path.write_bytes(data)
    with pytest.raises(EmuError, match="not text"):
        read_text(path)


def test_a_huge_file_is_refused_unread(path, monkeypatch):
    with path.open("wb") as file:
        file.truncate(MAX_TEXT_BYTES + 1)
    monkeypatch.delattr("emu.files.text.read_up_to")
    with pytest.raises(EmuError, match="larger than 256 MiB"):
        read_text(path)


def test_an_endless_device_is_refused(monkeypatch):
    monkeypatch.setattr("emu.files.text.MAX_TEXT_BYTES", 1024)
    with pytest.raises(EmuError, match="larger than 1 KiB"):
        read_text("/dev/zero")


@pytest.mark.parametrize(
    ("name", "cause"), [("absent", "does not exist"), (".", "is a folder"), ("a\0b", "not a file name")]
)
def test_a_bad_path_is_refused(tmp_path, name, cause):
    with pytest.raises(EmuError, match=cause):
        read_text(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n  "a": ,\n}', "file, line 2, column 8: not valid JSON"),
        ("", "empty"),
        ('{"a": 1, "a": 2}', "'a' two different values"),
        ("9" * 5000, "thousands of digits"),
        ("[" * (MAX_JSON_DEPTH + 1) + "]" * (MAX_JSON_DEPTH + 1), "levels deep"),
    ],
    ids=["syntax", "empty", "duplicate", "digits", "depth"],
)
def test_broken_json_is_refused(path, text, cause):
    path.write_text(text)
    with pytest.raises(EmuError, match=cause):
        read_json(path)


def test_brackets_in_strings_are_not_nesting(path):
    path.write_text("[" * MAX_JSON_DEPTH + r'"\"[[{{"' + "]" * MAX_JSON_DEPTH)
    value = read_json(path)
    for _ in range(MAX_JSON_DEPTH):
        (value,) = value
    assert value == '"[[{{'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["-89", "(1+2j)\n" * 3, "[[-.5],[-.5]]", "Метка\n0x375, 0xB1", "−7.3e−01\n", ""])
def test_text_unlike_prose_keeps_its_encoding(path, text, encoding):
    path.write_bytes(text.encode(encoding))
    assert read_text(path) == text
